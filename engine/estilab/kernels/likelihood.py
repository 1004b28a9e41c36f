"""A log-likelihood and its derivatives, by central differences.

Steps are in units of each parameter's standard error, read from the curvature, so no scaling is asked of the user.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from estilab.kernels.arguments import reader
from estilab.kernels.block import Block, Step, inner, series
from estilab.kernels.compiler import lean
from estilab.kernels.lanes import maximum, minimum, sqrt
from estilab.kernels.memory import call, floats

STEP = 1e-3  # of a difference: its bias and its rounding are both near 1e-7 standard errors


class Problem(NamedTuple):
    """The step's first inner step is the log-likelihood, and reads the point from `places` of the cell."""

    block: Block
    step: Step
    places: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Local(NamedTuple):
    """What is known at the current point."""

    point: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray  # minus the Hessian
    h: np.ndarray
    free: np.ndarray  # 0 for a parameter that is pressed against its bound
    trial: np.ndarray
    factor: np.ndarray


@lean
def height(problem: Problem, point: np.ndarray) -> float:
    block, likelihood = problem.block, inner(problem.step, 0)
    for j in range(len(point)):
        floats(block.cell)[int(problem.places[j])] = point[j]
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
def differentiate(problem: Problem, at: Local, f: float) -> None:
    """The gradient and the curvature's diagonal. Each h adapts until f falls by about _STEP² over it."""
    wanted = STEP**2 * maximum(1.0, sqrt(abs(f) * 1e-4))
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
    k, problem = len(places), Problem(block, step, places, places, places)
    point = np.empty(k)
    for row in range(int(offsets[0])):
        for j in range(k):
            point[j] = floats(block.cell)[int(true_places[j])] + offsets[1 + row * k + j]
        series(block, step.out + row)[block.index] = height(problem, point)
    return 0
