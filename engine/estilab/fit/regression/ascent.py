"""One regression's climb, by the Newton's method that `mle` uses."""

from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numba import types

from estilab.compiler import (
    Floats,
    Record,
    address_of,
    array_start,
    call,
    lean,
    local_record,
    offset,
    pointer_cast,
)
from estilab.compiler.linking import NEW_MATRIX, NEW_VECTOR, address_of_stage
from estilab.fit import newton
from estilab.fit.newton import ON_SINGLE_ASCENT, SingleAscent, entry
from estilab.fit.regression.tables import fitting
from estilab.kernels import Block
from estilab.kernels.linear import cholesky, solve

TOLERANCE = 3e-5  # standard errors. One more step follows, which squares it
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
    step: np.ndarray  # the last one
    curvature: np.ndarray


USUAL = Limits(TOLERANCE, inf, inf, -inf)
OBJECTIVE = types.int64(types.int64, Height.one)
_SUMMIT = types.NamedTuple((types.int64, types.float64, NEW_VECTOR, NEW_MATRIX), Summit)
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
    """It moves the point, and last calls the objective where it ends."""
    k, a, height, block = len(point), _new_ascent(), _new_height(), _new_block()
    room, curvature = np.empty(3 * k + newton.places_for(k)), np.empty((k, k))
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
        return Summit(0, a.marks[newton.VALUE], room[:k], curvature)
    for j in range(k):
        point[j] = a.trial[j] = a.point[j] + a.direction[j]
        room[j] = a.direction[j]
    height.needed = -inf
    call(objective, subject, height)
    iterations = int(a.marks[newton.ITERATIONS]) + 1 if abs(height.value) < inf else 0
    return Summit(iterations, height.value, room[:k], curvature)


@fitting(NEW_MATRIX(NEW_MATRIX))
def inverted(matrix: np.ndarray) -> np.ndarray:
    """From its lower triangle. All NaN unless it is positive definite."""
    k = len(matrix)
    factor, inverse = np.empty((k, k)), np.empty((k, k))
    is_proper = cholesky(matrix, factor)
    for i in range(k):
        for j in range(k):
            inverse[i, j] = (1.0 if i == j else 0.0) if is_proper else nan
        solve(factor, inverse[i])
    return inverse
