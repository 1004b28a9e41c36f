"""Points to climb from, found with no knowledge of the parameters' units."""

from math import inf, sqrt

from estilab.compiler import Floats, lean
from estilab.fit.anchors import ANCHORS, CENTRE, PER_ARRAY, SPREAD
from estilab.fit.surface import Surface, copy, exceeds, log_likelihood, origin_of, value_with

_RUNG = 4.0  # the ratio of one magnitude to the next
_RUNGS, _LEVEL_RUNGS = 250, 24  # at most: in all, and over ground that is level or has no likelihood
_FAR = 10.0  # a change of magnitude after which the other parameters must be placed again
_SWEEPS = 12
_FEW = 6  # parameters, of which every pair can be tried
_GRID = 12  # points across a finite span


@lean
def share(number: int, j: int) -> float:
    """For parameter j of point `number`, a number between 0 and 1. The points cover a cube evenly (Weyl, 1916)."""
    turns = 0.5 + (number + 1) * sqrt(4.0 * j + 2.0 + j % 2)  # no such number is a square
    return turns - int(turns)


@lean
def _offer(surface: Surface, point: Floats, j: int, x: float, value: float, f: float) -> float:
    """Move a parameter to x, where the log-likelihood is `value`, if that gains on f. Returns the new f.

    Where large terms cancel, rounding can feign any gain. But it does not survive a nudge.
    """
    if not exceeds(value, f):
        return f
    if not abs(point[j]) / _FAR < abs(x) < abs(point[j]) * _FAR or abs(x) > 1e9 or abs(x) < 1e-9:
        for nudge in range(1, 4):
            if not abs(value_with(surface, point, j, x * (1 - nudge * nudge * 1e-13)) - value) < 0.02 * (value - f):
                return f
    point[j] = x
    return value


@lean
def _walk(surface: Surface, point: Floats, j: int, reach: float, factor: float, f: float) -> float:
    """Multiply a parameter's distance from its origin until that stops gaining. Level ground before a gain is crossed."""
    origin, before = origin_of(surface, j), f
    for rung in range(_RUNGS):
        reach *= factor
        if not surface.first[j] < origin + reach < surface.last[j]:
            break
        value, last = value_with(surface, point, j, origin + reach), f
        f = _offer(surface, point, j, origin + reach, value, f)
        if f == last:
            if f > before or exceeds(f, value) or rung == _LEVEL_RUNGS:
                break
            reach *= factor
    return f


@lean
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


@lean
def place(surface: Surface, point: Floats, j: int, f: float) -> float:
    """Give one parameter its rough value, with the others held. It takes and returns the log-likelihood."""
    bound_at_pole(surface, point, j)
    first, last, origin = surface.first[j], surface.last[j], origin_of(surface, j)
    if last - first < inf:
        for i in range(_GRID):
            x = first + (last - first) * (i + 0.5) / _GRID
            f = _offer(surface, point, j, x, value_with(surface, point, j, x), f)
    for side in range(2):
        reach = point[j] - origin
        if f == -inf:
            reach = (abs(reach) if reach else 1.0) * (1 - 2 * side)
        elif side or not reach:
            break
        before, f = f, _walk(surface, point, j, reach, _RUNG, f)
        if f == before:
            f = _walk(surface, point, j, reach, 1 / _RUNG, f)
    for i in range(1, ANCHORS):
        x = surface.anchors[i]
        value = value_with(surface, point, j, x) if x and first < x < last else -inf
        if value > f + 1:  # more than a walk leaves to gain on a plateau, where a climb would be lost
            f = _offer(surface, point, j, x, value, f)
    return f


@lean
def _sweep(surface: Surface, point: Floats, f: float, backwards: int) -> tuple[float, int]:
    """Place each parameter in turn, until none moves far. It also returns the number of sweeps."""
    for sweeps in range(1, _SWEEPS):
        far = False
        for turn in range(surface.k):
            j = surface.k - 1 - turn if backwards else turn
            before, f = point[j], place(surface, point, j, f)
            far |= point[j] != before and not 1 / _FAR < point[j] / before < _FAR
        if not far or surface.k == 1:
            return f, sweeps
    return f, _SWEEPS


@lean
def _inside(surface: Surface, j: int, x: float) -> float:
    """A guess, or one in its stead that lies in the parameter's span."""
    first, last = surface.first[j], surface.last[j]
    if first < x < last:
        return x
    if last - first < inf:
        return (first + last) / 2
    step = (abs(x) if x else 1.0) + abs(origin_of(surface, j))
    return first + step if first > -inf else last - step


@lean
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


@lean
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


@lean
def fresh_start(surface: Surface, point: Floats, number: int, spare: Floats) -> float:
    """Put a start in `point`, another for each number, and return its log-likelihood, which may be −inf."""
    f = _other_guess(surface, point, number) if number else _best_guess(surface, point, spare)
    copy(point, spare, surface.k)
    forwards, sweeps = _sweep(surface, point, f, number % 2)
    if sweeps > 1:  # the first parameter to move may have made up for another's units
        backwards, _ = _sweep(surface, spare, f, 1 - number % 2)
        if backwards > forwards:
            copy(spare, point, surface.k)
            return backwards
    return forwards
