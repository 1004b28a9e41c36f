"""One regression's climb, by the Newton's method that `mle` uses."""

from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    Floats,
    Record,
    address_of,
    array_start,
    call,
    inline,
    keep_alive,
    lean,
    local_record,
    offset,
    pointer_cast,
    store,
)
from estilab.compiler.linking import NEW_MATRIX, NEW_VECTOR, address_of_stage
from estilab.compiler.memory import FLOATS, scratch
from estilab.fit import newton
from estilab.fit.newton import ON_SINGLE_ASCENT, SingleAscent, entry
from estilab.fit.regression.tables import copy_vector, fitting, invert, row, table_shape, weighted_rows
from estilab.kernels import Block

TOLERANCE = 3e-4  # standard errors. The next step squares it for the covariance, and a last one again for the point
_LIMIT, _WHOLE_STEPS = 100, 8  # on the iterations, and on those that go unguarded
_SHRINKING = 0.25  # of a step's squared length. Towards infinity it is 1/e or more


class Height(Record):
    """What an objective is asked. It is a stage that takes its subject's address, and this."""

    objective: int
    subject: int
    k: int
    point: Floats
    needed: float  # at this value or under it, no one reads the derivatives
    value: float
    gradient: Floats
    curvature: Floats  # minus the Hessian: the lower triangle of a k × k matrix


class Limits(NamedTuple):
    tolerance: float
    longest: float  # step in each coordinate but the last
    longest_last: float
    lowest_last: float


class Summit(NamedTuple):
    iterations: int  # 0 if it reached no peak
    value: float  # −inf if the start has none
    table: np.ndarray  # k rows of the inverse of the curvature, and then the last step
    greatest_curvature: float


USUAL = Limits(TOLERANCE, inf, inf, -inf)
OBJECTIVE = types.int64(types.int64, Height.one)
_SUMMIT = types.NamedTuple((types.int64, types.float64, NEW_MATRIX, types.float64), Summit)
_LIMITS = types.NamedUniTuple(types.float64, 4, Limits)
_heights = pointer_cast(Height.many)
_new_height, _new_ascent, _new_block = local_record(Height), local_record(SingleAscent), local_record(Block)


@fitting(ON_SINGLE_ASCENT)
def _ask_objective(block: Block, a: Any) -> int:
    height = _heights(a.subject)[0]
    height.needed = a.marks[newton.NEEDED]
    call(height.objective, height.subject, height)
    a.marks[newton.VALUE] = height.value
    for i in range(a.k):
        for j in range(i + 1):
            a.curvature[entry(i, j)] = height.curvature[i * a.k + j]
    return 0


_asker, _ascend = address_of_stage(_ask_objective), lean(newton.ascend)


@fitting(types.int64(Height.one, FLOATS, _LIMITS))
def _climb_with_care(height: Height, point: Floats, limits: Limits) -> int:
    """It returns the iterations, or 0 if it reached no peak."""
    k, a, block, asked = height.k, _new_ascent(), _new_block(), _new_height()
    room = scratch((3 * k + newton.places_for(k),))
    a.objective, a.subject, a.k, a.tolerance, a.limit = _asker(), address_of(asked), k, limits.tolerance, _LIMIT
    a.low, a.high, a.longest = array_start(room), offset(array_start(room), k), offset(array_start(room), 2 * k)
    newton.lay_out_from(a, offset(a.longest, k))
    a.safe, a.marks[newton.ACTIVE], block.tracing = a.curvature, 1.0, 0
    asked.objective, asked.subject, asked.k = height.objective, height.subject, k
    asked.point, asked.gradient, asked.curvature = a.trial, a.gradient, height.curvature
    for j in range(k):
        a.point[j], a.high[j] = point[j], inf
        a.low[j], a.longest[j] = (limits.lowest_last, limits.longest_last) if j == k - 1 else (-inf, limits.longest)
    _ascend(block, a)
    for j in range(k):
        point[j] = a.point[j] + a.direction[j]
    height.value = a.marks[newton.VALUE]
    iterations = int(a.marks[newton.ITERATIONS]) + 1 if a.marks[newton.CONVERGED] else 0
    keep_alive(room)
    return iterations


@lean
def _find_step(height: Height, table: np.ndarray) -> float:
    """Fill a summit's table, at the height's point. It returns the step's squared length in standard errors."""
    k, step, to_go = height.k, row(table, height.k), 0.0
    height.needed = -inf
    call(height.objective, height.subject, height)
    invert(height.curvature, k, table)
    for i in range(0, table.shape[1], LANES):
        store(step, i, weighted_rows(offset(row(table, 0), i), k, table.shape[1], height.gradient, 1))
    for j in range(k):
        to_go += step[j] * height.gradient[j]
    return to_go if abs(height.value) < inf else nan


@inline
def _take_whole_steps(height: Height, point: Floats, table: np.ndarray, tolerance: float) -> int:
    """For as long as each is far shorter than the last. It returns the iterations, or 0 if they do not suffice."""
    before, value = inf, -inf
    for iteration in range(_WHOLE_STEPS):
        to_go = _find_step(height, table)
        if before < tolerance**2 and to_go < tolerance**2:
            return iteration
        if not (to_go < _SHRINKING * before and height.value > value):
            break
        before, value = to_go, height.value
        for j in range(height.k):
            point[j], height.point[j] = height.point[j], height.point[j] + row(table, height.k)[j]
    return 0


@fitting(_SUMMIT(types.int64, types.int64, NEW_VECTOR, _LIMITS))
def climb(objective: int, subject: int, point: np.ndarray, limits: Limits) -> Summit:
    """It moves the point, and last calls the objective within the square of the tolerance of where it ends."""
    k, height = len(point), _new_height()
    room, table = scratch((k + 2, k)), np.empty(table_shape(k + 1, k))
    height.objective, height.subject, height.k = objective, subject, k
    height.point, height.gradient, height.curvature = row(room, 0), row(room, 1), row(room, 2)
    copy_vector(point, height.point)
    is_free = limits.longest == inf and limits.longest_last == inf
    iterations = _take_whole_steps(height, array_start(point), table, limits.tolerance) if is_free else 0
    is_settled = iterations > 0
    if not is_settled:
        iterations = _climb_with_care(height, array_start(point), limits)
        if not iterations:
            return Summit(0, height.value, table, nan)
        copy_vector(point, height.point)
        is_settled = _find_step(height, table) < limits.tolerance**2 and point[k - 1] > limits.lowest_last
    greatest_curvature = 0.0
    for j in range(k):
        point[j] = height.point[j] + (table[k, j] if is_settled else 0.0)
        greatest_curvature = max(greatest_curvature, height.curvature[j * k + j])
    keep_alive(room)
    return Summit(iterations if abs(height.value) < inf else 0, height.value, table, greatest_curvature)
