"""A log-likelihood and its derivatives, by central differences.

Steps are in units of each parameter's standard error, read from the curvature, so no scaling is asked of the user.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from estilab.kernels.arguments import reader
from estilab.kernels.block import Block, Step, inner, series
from estilab.kernels.compiler import inline, jitable, lean
from estilab.kernels.lanes import maximum, minimum, sqrt
from estilab.kernels.memory import Floats, call, floats

STEP = 1e-3  # of a difference: its bias and its rounding are both near 1e-7 standard errors
_OVER_NOISE = 10_000


class Turn(NamedTuple):
    """Where `used`, a point stands for origin + Σ pointᵢ·axesᵢ, which must lie between low and high."""

    used: bool
    origin: Floats
    axes: Floats
    low: Floats
    high: Floats


class Problem(NamedTuple):
    """The step's first inner step is the log-likelihood, and reads the point from `places` of the cell."""

    block: Block
    step: Step
    places: np.ndarray
    low: np.ndarray
    high: np.ndarray
    turn: Turn


@inline
def unturned() -> Turn:
    return Turn(False, floats(0), floats(0), floats(0), floats(0))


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
    return Local(
        np.zeros(k), np.zeros(k), np.zeros(square), np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(square), np.zeros(1)
    )


@lean
def height(problem: Problem, point: np.ndarray) -> float:
    block, likelihood, turn, k = problem.block, inner(problem.step, 0), problem.turn, len(point)
    for j in range(k):
        x = point[j]
        if turn.used:
            x = turn.origin[j]
            for i in range(k):
                x += turn.axes[i * k + j] * point[i]
            if not turn.low[j] <= x <= turn.high[j]:
                return -inf
        floats(block.cell)[int(problem.places[j])] = x
    call(likelihood.stage, block, likelihood)
    value = series(block, likelihood.out)[block.index]
    return value if abs(value) < inf else -inf


@lean
def height_beside(problem: Problem, point: np.ndarray, i: int, by_i: float, j: int, by_j: float) -> float:
    old_i, old_j = point[i], point[j]
    point[i] += by_i
    point[j] += by_j
    value = height(problem, point)
    point[i], point[j] = old_i, old_j
    return value


@lean
def _surprise(problem: Problem, at: Local, f: float, steps: float) -> float:
    """The log-likelihood less its tangent, so many steps away. A step is too short for any curvature to show."""
    for j in range(len(at.point)):
        x = at.point[j]
        step = steps * minimum(1e-5 * at.h[j], 1e-13 * abs(x))
        at.trial[j] = x + step if problem.low[j] < x - abs(step) and x + abs(step) < problem.high[j] else x
        f += at.gradient[j] * (at.trial[j] - x)
    surprise = height(problem, at.trial) - f
    return surprise if abs(surprise) < inf else 0.0


@lean
def noise(problem: Problem, at: Local, f: float) -> float:
    """The rounding error. Terms that cancel inside a log-likelihood can make it far more than an ulp of f."""
    first = second = third = 0.0
    for steps in (0.7, -1.1, 1.9, -2.3):
        first = maximum(abs(_surprise(problem, at, f, steps)), first)
    if first * _OVER_NOISE < STEP**2:
        return first
    first, before, here = 0.0, _surprise(problem, at, f, -11.0), _surprise(problem, at, f, -10.0)
    for place in range(-9, 12):  # a kink shows in only two second differences, so take the third largest
        after = _surprise(problem, at, f, float(place))
        bend, before, here = abs(before - 2 * here + after), here, after
        first, second, third = max(first, bend), max(second, min(first, bend)), max(third, min(second, bend))
    return third / 2


@inline
def wanted_fall(at: Local, f: float) -> float:
    """Of the log-likelihood over a difference's step."""
    return maximum(STEP**2 * maximum(1.0, sqrt(abs(f) * 1e-4)), minimum(_OVER_NOISE * at.noise[0], 0.01))


@lean
def differentiate(problem: Problem, at: Local, f: float) -> None:
    """The gradient and the curvature's diagonal. Each h adapts until f falls about as wanted."""
    wanted = wanted_fall(at, f)
    for j in range(len(at.point)):
        x, slope, bend = at.point[j], 0.0, 0.0
        ceiling = (problem.high[j] - problem.low[j]) / 4
        for attempt in range(12):
            h = (x + minimum(maximum(at.h[j], abs(x) * 1e-15), ceiling)) - x
            side = 1 if x - h < problem.low[j] else -1 if x + h > problem.high[j] else 0
            up = height_beside(problem, at.point, j, (side + 1) * h, j, 0.0) if side >= 0 else f
            down = height_beside(problem, at.point, j, (side - 1) * h, j, 0.0) if side <= 0 else f
            middle = height_beside(problem, at.point, j, side * h, j, 0.0) if side else f
            fall = 2 * middle - up - down
            if not abs(fall) < inf:
                at.h[j] = ceiling = h / 8
                continue
            bend = fall / (h * h)
            slope = (up - down) / (2 * h) + side * h * bend
            at.h[j] = h
            if wanted / 16 < abs(fall) < wanted * 16 or attempt == 11 or (h >= ceiling and abs(fall) < wanted):
                break
            at.h[j] = h * minimum(maximum(sqrt(wanted / abs(fall)), 1e-3), 30.0)
        pressed = (x <= problem.low[j] and slope < 0) or (x >= problem.high[j] and slope > 0)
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
                fall = f - height_beside(problem, at.point, i, a, j, b)
                if central:
                    fall += f - height_beside(problem, at.point, i, -a, j, -b)
                else:
                    fall = 2 * (fall + at.gradient[i] * a + at.gradient[j] * b)
                term = (fall - at.curvature[i, i] * a * a - at.curvature[j, j] * b * b) / (2 * a * b)
            at.curvature[i, j] = at.curvature[j, i] = term if abs(term) < inf else 0.0


PROBE_KINDS = ("array1", "array1", "table")
_read_probe = reader(PROBE_KINDS)


def probe(block: Block, step: Step) -> int:
    """A stage: the log-likelihood at the truth plus each row of a table, into one series each.

    The table starts with its count of rows.
    """
    places, true_places, offsets = _read_probe(block, step.slots, 0, 0)
    k, problem = len(places), Problem(block, step, places, places, places, unturned())
    point = np.empty(k)
    for row in range(int(offsets[0])):
        for j in range(k):
            point[j] = floats(block.cell)[int(true_places[j])] + offsets[1 + row * k + j]
        series(block, step.out + row)[block.index] = height(problem, point)
    return 0
