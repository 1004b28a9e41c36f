"""Points to climb from, found with no knowledge of the parameters' units."""

from math import inf, sqrt

from estilab.compiler import Floats
from estilab.compiler.options import unoptimised
from estilab.fit.anchors import ANCHORS, CENTRE, PER_ARRAY, SPREAD
from estilab.fit.surface import Surface, copy, exceeds, log_likelihood, origin_of, value_with

_RUNG = 4.0  # the ratio of one magnitude to the next
_RUNGS, _LEVEL_RUNGS = 250, 24  # at most: in all, and over ground that is level or has no likelihood
_FAR = 10.0  # a change of magnitude after which the other parameters must be placed again
_SWEEPS = 12
_FEW = 6  # parameters, of which every pair can be tried
_GRID = 12  # points across a finite span


@unoptimised
def share(number: int, j: int) -> float:
    """For parameter j of point `number`, a number between 0 and 1. The points cover a cube evenly (Weyl, 1916)."""
    turns = 0.5 + (number + 1) * sqrt(4.0 * j + 2.0 + j % 2)  # no such number is a square
    return turns - int(turns)


@unoptimised
def _is_real(surface: Surface, point: Floats, j: int, x: float, value: float, change: float, width: float) -> bool:
    """Whether a change in the log-likelihood, to `value` at x, is far more than its roughness over a relative width.

    Where large terms cancel, rounding can feign any change.
    """
    for nudge in range(1, 3):
        by = x * width * nudge
        bend = value_with(surface, point, j, x + by) + value_with(surface, point, j, x - by) - 2 * value
        if abs(change) * 0.02 < abs(bend) < inf:
            return False
    return True


@unoptimised
def _walk(surface: Surface, point: Floats, j: int, reach: float, factor: float, f: float) -> float:
    """Multiply a parameter's distance from its origin until that stops gaining, and return the log-likelihood.

    A climb is lost on level ground, so a walk that starts there goes on to its edge.
    """
    origin, start, level, before = origin_of(surface, j), f, 0, f
    for _ in range(_RUNGS):
        last, reach = origin + reach, reach * (factor * factor if level else factor)
        x = origin + reach
        if not surface.first[j] < x < surface.last[j]:
            break
        value = value_with(surface, point, j, x)
        if exceeds(value, f):
            if level and not (
                _is_real(surface, point, j, last, before, 0.1, 0.01)
                and _is_real(surface, point, j, x, value, value - f, 0.01)
            ):
                break
            point[j], f, level = x, value, 0
        elif f > start or level == _LEVEL_RUNGS:
            break
        elif exceeds(f, value):
            if level > 2 and value > -inf and _is_real(surface, point, j, last, before, 0.1, 0.01):
                point[j], f = last, before
            break
        else:
            level, before = level + 1, value
    return f


@unoptimised
def find_magnitude(surface: Surface, point: Floats, j: int, f: float) -> float:
    """Give one parameter the right magnitude, with the others held. It takes and returns the log-likelihood."""
    x, origin = point[j], origin_of(surface, j)
    for walk in range(4):  # outward and inward, and then so on the other side if there is no likelihood yet
        reach = x - origin if x != origin or f > -inf else 1.0
        if point[j] != x or not reach or (walk == 2 and f > -inf):
            break
        f = _walk(surface, point, j, reach if walk < 2 else -reach, 1 / _RUNG if walk % 2 else _RUNG, f)
    return f


@unoptimised
def bound_at_pole(surface: Surface, point: Floats, j: int) -> None:
    """Make 0 a bound if the log-likelihood has a term in the parameter's logarithm.

    What a formula gives beyond it, as at a gamma's negative shape, is no likelihood, however high.
    """
    climb, x = surface.climb[0], point[j]
    if climb.low[j] < 0 < climb.high[j] and surface.period[j] == inf and value_with(surface, point, j, 0.0) == -inf:
        middle = value_with(surface, point, j, 1e-8 * x)
        before, after = (
            value_with(surface, point, j, 1e-4 * x) - middle,
            middle - value_with(surface, point, j, 1e-12 * x),
        )
        if after > 1 and 0.7 < before / after < 1.4:
            if x > 0:
                climb.low[j] = surface.first[j] = 0.0
            else:
                climb.high[j] = surface.last[j] = 0.0


@unoptimised
def _place(surface: Surface, point: Floats, j: int, f: float) -> float:
    """Give one parameter its rough value, with the others held. It takes and returns the log-likelihood."""
    bound_at_pole(surface, point, j)
    first, last = surface.first[j], surface.last[j]
    for i in range(_GRID if last - first < inf else 0):
        x = first + (last - first) * (i + 0.5) / _GRID
        value = value_with(surface, point, j, x)
        if exceeds(value, f):
            point[j], f = x, value
    f = find_magnitude(surface, point, j, f)
    for i in range(1, ANCHORS):
        x = surface.anchors[i]
        value = value_with(surface, point, j, x) if x and first < x < last else -inf
        if exceeds(value, f + 1):  # more than a walk leaves to gain on a plateau
            is_near = 1 / _FAR < x / point[j] < _FAR
            if is_near or _is_real(surface, point, j, x, value, value - f, 1e-12):
                point[j], f = x, value
    return f


@unoptimised
def _sweep(surface: Surface, point: Floats, f: float, backwards: int) -> tuple[float, int]:
    """Place each parameter in turn, until none moves far. It also returns the number of sweeps."""
    for sweeps in range(1, _SWEEPS):
        far = False
        for turn in range(surface.k):
            j = surface.k - 1 - turn if backwards else turn
            before, f = point[j], _place(surface, point, j, f)
            far |= point[j] != before and not 1 / _FAR < point[j] / before < _FAR
        if not far or surface.k == 1:
            return f, sweeps
    return f, _SWEEPS


@unoptimised
def _inside(surface: Surface, j: int, x: float) -> float:
    """A guess, or one in its stead that lies in the parameter's span."""
    first, last = surface.first[j], surface.last[j]
    if first < x < last:
        return x
    if last - first < inf:
        return (first + last) / 2
    step = (abs(x) if x else 1.0) + abs(origin_of(surface, j))
    return first + step if first > -inf else last - step


@unoptimised
def _best_guess(surface: Surface, point: Floats, spare: Floats) -> float:
    """Of zeros, ones, and each way to read two parameters as the data's location and scale, with the rest small."""
    k, best = surface.k, -inf
    for number in range(-2, k * k if k <= _FEW and surface.anchors[1 + SPREAD] else 0):
        location, scale = number // k, number % k
        if number >= 0 and location == scale:
            continue
        for j in range(k):
            x = surface.anchors[1 + CENTRE] if j == location else surface.anchors[1 + SPREAD] if j == scale else 0.1
            spare[j] = _inside(surface, j, x if number >= 0 else number + 2.0)
        value = log_likelihood(surface, spare)
        if value > best or number == -2:
            best = value
            copy(spare, point, k)
    return best


@unoptimised
def _other_guess(surface: Surface, point: Floats, number: int) -> float:
    """Ones, zeros, and then mixtures of small numbers and the data's anchors."""
    for j in range(surface.k):
        u, span = share(number, j), surface.last[j] - surface.first[j]
        pick = int(2 * PER_ARRAY * u)
        x = surface.anchors[1 + pick] if pick < PER_ARRAY else 0.0
        if number < 3:
            x = 2.0 - number
        elif span < inf:
            x = surface.first[j] + u * span
        elif not x:
            x = (2 * PER_ARRAY * u - pick - 0.3) * (10 if pick % PER_ARRAY == 0 else 1)
        point[j] = _inside(surface, j, x)
    return log_likelihood(surface, point)


@unoptimised
def fresh_start(surface: Surface, point: Floats, number: int, spare: Floats) -> float:
    """Put a start in `point`, another for each number, and return its log-likelihood, which may be −inf."""
    f = _other_guess(surface, point, number) if number else _best_guess(surface, point, spare)
    if number == 2:  # placing has twice led nowhere, so try a guess as it is
        return f if f > -inf else _best_guess(surface, point, spare)
    copy(point, spare, surface.k)
    forwards, sweeps = _sweep(surface, point, f, number % 2)
    if sweeps > 1:  # the first parameter to move may have made up for another's units
        backwards, _ = _sweep(surface, spare, f, 1 - number % 2)
        if backwards > forwards:
            copy(spare, point, surface.k)
            return backwards
    return forwards
