"""Every derivative that estilab takes: for the optimiser, the information, the score and the delta method.

They are central differences. Steps are in units of each parameter's standard error, so no scaling is asked of the user.
"""

from collections.abc import Callable
from math import expm1, inf
from typing import Any, NamedTuple, TypeVar

import numpy as np

from estilab.compiler.calls import fetch
from estilab.compiler.lanes import maximum, minimum, sqrt
from estilab.compiler.memory import Floats, Ints, call, floats, offset
from estilab.compiler.options import compiled_form, inline, jitable, lean
from estilab.kernels import Block, Step, inner, readers, series

Number = TypeVar("Number", float, np.ndarray)
STEP = 1e-3  # of a difference: its bias and its rounding are both near 1e-7 standard errors
_OVER_NOISE = 10_000
_LONGEST = 1e120  # step, whose square must not overflow


class Turn(NamedTuple):
    """Where `used`, a point stands for the origin `shifted` by Σ pointᵢ·axesᵢ, which must lie between low and high."""

    used: bool
    origin: Floats
    axes: Floats
    geometric: Floats  # 1 for each parameter that moves by factors
    low: Floats
    high: Floats


class Problem(NamedTuple):
    """A function of the unknown parameters: a step that reads them from the cell's words, and writes a series."""

    block: Block
    step: Step
    series: int
    places: Ints  # of those words
    low: np.ndarray
    high: np.ndarray
    turn: Turn


@inline
def unturned() -> Turn:
    return Turn(False, floats(0), floats(0), floats(0), floats(0), floats(0))


class Local(NamedTuple):
    """What is known at the current point."""

    point: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray  # minus the Hessian
    h: np.ndarray
    free: np.ndarray  # 0 for a parameter that is pressed against its bound
    trial: np.ndarray
    factor: np.ndarray
    noise: np.ndarray  # one number: the log-likelihood's rounding error, once that is measured


@jitable
def new_local(k: int) -> Local:
    square = (k, k)
    point, gradient, h, free, trial = np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k)
    return Local(point, gradient, np.zeros(square), h, free, trial, np.zeros(square), np.zeros(1))


@lean
def shifted(turn: Turn, j: int, point: np.ndarray) -> float:
    """The parameter j that a turned point stands for."""
    shift, origin = 0.0, turn.origin[j]
    for i in range(len(point)):
        shift += turn.axes[i * len(point) + j] * point[i]
    return origin + (origin * expm1(shift / origin) if turn.geometric[j] else shift)


@lean
def value_at(problem: Problem, point: np.ndarray) -> float:
    """It is −inf wherever the function is not finite."""
    block, turn, k = problem.block, problem.turn, len(point)
    for j in range(k):
        x = point[j]
        if turn.used:
            x = shifted(turn, j, point)
            if not turn.low[j] <= x <= turn.high[j]:
                return -inf
        floats(block.cell)[problem.places[j]] = x
    call(problem.step.stage, block, problem.step)
    value = series(block, problem.series)[block.index]
    return value if abs(value) < inf else -inf


@lean
def value_beside(problem: Problem, point: np.ndarray, i: int, by_i: float, j: int, by_j: float) -> float:
    old_i, old_j = point[i], point[j]
    point[i] += by_i
    point[j] += by_j
    value = value_at(problem, point)
    point[i], point[j] = old_i, old_j
    return value


def _evaluate(function: Problem | Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> Any:
    """A Problem in compiled code, and any function of a point in Python."""
    return value_at(function, point) if isinstance(function, Problem) else function(point)


compiled_form(_evaluate)(lambda function, point: lambda function, point: value_at(function, point))


@inline
def difference(up: float, middle: float, down: float) -> tuple[float, float]:
    """From values a step apart: the rise over one step, and the fall of the two ends from the middle."""
    return (up - down) / 2, 2 * middle - up - down


@inline
def mixed(fall: Number, first: Number, second: Number, a: float, b: float) -> Number:
    """The curvature across two axes: from the fall over steps of a and b together, and the curvature along each."""
    return (fall - first * a * a - second * b * b) / (2 * a * b)


@inline
def extrapolated(coarse: Number, fine: Number, ratio: float = 2.0) -> Number:
    """Richardson's estimate at no step at all, from those at two steps in that ratio."""
    return (ratio * ratio * fine - coarse) / (ratio * ratio - 1)


@lean
def along(function: Any, point: np.ndarray, middle: Any, direction: Any, h: float, moved: np.ndarray) -> Any:
    """The slope and minus the second derivative along a direction, at the step h. `moved` is room for a point."""
    for j in range(len(point)):
        moved[j] = point[j] + h * direction[j]
    up = _evaluate(function, moved)
    for j in range(len(point)):
        moved[j] = point[j] - h * direction[j]
    rise, fall = difference(up, middle, _evaluate(function, moved))
    return rise / h, fall / (h * h)


@lean
def _surprise(problem: Problem, at: Local, f: float, steps: float) -> float:
    """The log-likelihood less its tangent, so many steps away. A step is too short for any curvature to show."""
    for j in range(len(at.point)):
        x = at.point[j]
        step = steps * minimum(maximum(1e-5 * at.h[j], 1e-14 * abs(x)), 1e-2 * at.h[j])
        at.trial[j] = x + step if problem.low[j] < x - abs(step) and x + abs(step) < problem.high[j] else x
        f += at.gradient[j] * (at.trial[j] - x)
    surprise = value_at(problem, at.trial) - f
    return surprise if abs(surprise) < inf else 0.0


@lean
def noise(problem: Problem, at: Local, f: float) -> float:
    """The rounding error. Terms that cancel inside a log-likelihood can make it far more than an ulp of f."""
    first = second = third = 0.0
    for steps in (0.7, -1.1, 1.9, -2.3):
        first = maximum(abs(_surprise(problem, at, f, steps)), first)
    if first * _OVER_NOISE < STEP**2:
        return first
    first = before = here = behind = 0.0
    place = -11.0
    for i in range(20):  # a kink shows in only two second differences, so take the third largest
        ahead = 0.5 + i * 0.618 % 1  # even steps could keep time with the rounding
        place += ahead
        after = _surprise(problem, at, f, place)
        bend = abs((before * ahead + after * behind) / (behind + ahead) - here) if i > 1 else 0.0
        first, second, third = max(first, bend), max(second, min(first, bend)), max(third, min(second, bend))
        before, here, behind = here, after, ahead
    return third


@lean
def wanted_fall(at: Local, f: float) -> float:
    """Of the log-likelihood over a difference's step. Under much noise, the step's bias and rounding are balanced."""
    least = maximum(STEP**2 * maximum(1.0, sqrt(abs(f) * 1e-4)), 1e-13 * abs(f))
    return maximum(least, minimum(_OVER_NOISE * at.noise[0], 10 * sqrt(at.noise[0])))


@lean
def margin(at: Local, f: float, j: int, slope: float) -> float:
    """A distance from a bound that is as good as none. Nearer, a likelihood may be all rounding, or undefined."""
    return minimum(at.h[j], 4 * sqrt(wanted_fall(at, f)) / abs(slope))


@lean
def differentiate(problem: Problem, at: Local, f: float) -> None:
    """The gradient and the curvature's diagonal. Each h adapts until f falls about as wanted."""
    wanted, measured = wanted_fall(at, f), False
    for j in range(len(at.point)):
        x, slope, bend, foretold = at.point[j], 0.0, 0.0, inf
        ceiling = minimum((problem.high[j] - problem.low[j]) / 4, _LONGEST)
        for attempt in range(12):
            h = (x + maximum(minimum(at.h[j], ceiling), abs(x) * 1e-15)) - x
            side = 1 if x - 1.5 * h < problem.low[j] else -1 if x + 1.5 * h > problem.high[j] else 0
            up = value_beside(problem, at.point, j, (side + 1) * h, j, 0.0) if side >= 0 else f
            down = value_beside(problem, at.point, j, (side - 1) * h, j, 0.0) if side <= 0 else f
            middle = value_beside(problem, at.point, j, side * h, j, 0.0) if side else f
            rise, fall = difference(up, middle, down)
            if not abs(fall) < inf:
                at.h[j] = ceiling = h / 8
                continue
            bend = fall / (h * h)
            slope = rise / h + side * h * bend
            at.h[j] = h
            if 4 * foretold < abs(fall) < 1 and not measured:  # a shorter step would only go deeper into any noise
                at.noise[0], measured = maximum(at.noise[0], noise(problem, at, f)), True
                wanted = wanted_fall(at, f)
            window = 16.0 if wanted > _OVER_NOISE * at.noise[0] else 3.0
            if wanted / window < abs(fall) < wanted * 16 or attempt == 11 or (h >= ceiling and abs(fall) < wanted):
                break
            factor = minimum(maximum(sqrt(wanted / abs(fall)), 1e-3), 30.0)
            at.h[j], foretold = h * factor, abs(fall) * factor**2 if factor < 1 else inf
        gap = x - problem.low[j] if slope < 0 else problem.high[j] - x
        pressed = gap < inf and abs(slope) > maximum(bend * gap, 0.0) and gap <= margin(at, f, j, slope)
        at.free[j], at.gradient[j] = not pressed, 0.0 if pressed else slope
        at.curvature[j, j] = bend if bend != 0 and not pressed else wanted / at.h[j] ** 2


@lean
def cross_terms(problem: Problem, at: Local, f: float, central: bool) -> None:
    """The curvature off its diagonal. Far from the peak a difference on one side does, at half the cost."""
    for i in range(len(at.point)):
        for j in range(i):
            term = 0.0
            if at.free[i] and at.free[j]:
                a, b = at.h[i], at.h[j]
                up = value_beside(problem, at.point, i, a, j, b)
                if central:
                    fall = difference(up, f, value_beside(problem, at.point, i, -a, j, -b))[1]
                else:
                    fall = 2 * (f - up + at.gradient[i] * a + at.gradient[j] * b)
                term = mixed(fall, at.curvature[i, i], at.curvature[j, j], a, b)
            at.curvature[i, j] = at.curvature[j, i] = term if abs(term) < inf else 0.0


def directions_for_probe(directions: np.ndarray, steps: float | np.ndarray) -> np.ndarray:
    """Their count and length, then each one's step and elements."""
    rows = np.column_stack([np.broadcast_to(steps, len(directions)), directions])
    return np.concatenate([directions.shape, rows.ravel()])


_read_probe = fetch(readers(("places", "places", "lookup")))


def probe(block: Block, step: Step) -> int:
    """A stage. Its series are the log-likelihood at the truth, then its slope and its bend along each direction."""
    places, true_places, directions = _read_probe(block, step.slots, 0, 0)
    count, k, likelihood = int(directions[0]), int(directions[1]), inner(step, 0)
    point, moved = np.empty(k), np.empty(k)
    for j in range(k):
        point[j] = floats(block.cell)[true_places[j]]
    problem = Problem(block, likelihood, likelihood.out, places, point, point, unturned())
    series(block, step.out)[block.index] = middle = value_at(problem, point)
    for number in range(count):
        row = offset(directions, 2 + number * (k + 1))
        slope, bend = along(problem, point, middle, offset(row, 1), row[0], moved)
        series(block, step.out + 1 + 2 * number)[block.index] = slope
        series(block, step.out + 2 + 2 * number)[block.index] = bend
    return 0
