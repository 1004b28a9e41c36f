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
    keep_alive,
    lean,
    local_record,
    offset,
    pointer_cast,
    store,
)
from estilab.compiler.linking import NEW_MATRIX, NEW_VECTOR, address_of_stage
from estilab.compiler.memory import scratch
from estilab.fit import newton
from estilab.fit.newton import ON_SINGLE_ASCENT, SingleAscent, entry
from estilab.fit.regression.tables import fitting, invert, row, table_shape, weighted_rows
from estilab.kernels import Block

TOLERANCE = 3e-4  # standard errors. The next step squares it for the covariance, and a last one again for the point
_LIMIT = 100  # on the iterations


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


@fitting(_SUMMIT(types.int64, types.int64, NEW_VECTOR, types.NamedUniTuple(types.float64, 4, Limits)))
def climb(objective: int, subject: int, point: np.ndarray, limits: Limits) -> Summit:
    """It moves the point, and last calls the objective within the square of the tolerance of where it ends."""
    k, a, height, block = len(point), _new_ascent(), _new_height(), _new_block()
    room, curvature, table = scratch((3 * k + newton.places_for(k),)), scratch((k, k)), np.empty(table_shape(k + 1, k))
    a.objective, a.subject, a.k, a.tolerance, a.limit = _asker(), address_of(height), k, limits.tolerance, _LIMIT
    a.low, a.high, a.longest = array_start(room), offset(array_start(room), k), offset(array_start(room), 2 * k)
    newton.lay_out_from(a, offset(a.longest, k))
    a.safe, a.marks[newton.ACTIVE], block.tracing = a.curvature, 1.0, 0
    height.objective, height.subject, height.k = objective, subject, k
    height.point, height.gradient, height.curvature = a.trial, a.gradient, array_start(curvature)
    for j in range(k):
        a.point[j], a.high[j] = point[j], inf
        a.low[j], a.longest[j] = (limits.lowest_last, limits.longest_last) if j == k - 1 else (-inf, limits.longest)
    _ascend(block, a)
    if not a.marks[newton.CONVERGED]:
        return Summit(0, a.marks[newton.VALUE], table, nan)
    for j in range(k):
        point[j] = a.trial[j] = a.point[j] + a.direction[j]
    height.needed, greatest_curvature, step = -inf, 0.0, row(table, k)
    call(objective, subject, height)
    invert(height.curvature, k, table)
    for i in range(0, table.shape[1], LANES):
        store(step, i, weighted_rows(offset(row(table, 0), i), k, table.shape[1], a.gradient, 1))
    to_go = 0.0
    for j in range(k):
        to_go, greatest_curvature = to_go + step[j] * a.gradient[j], max(greatest_curvature, curvature[j, j])
    for j in range(k if to_go < limits.tolerance**2 and a.free[k - 1] else 0):
        point[j] += step[j]
    iterations = int(a.marks[newton.ITERATIONS]) + 1 if abs(height.value) < inf else 0
    keep_alive(room)
    return Summit(iterations, height.value, table, greatest_curvature)
