"""One regression's climb, by the Newton's method that `mle` uses."""

from math import inf, nan
from typing import NamedTuple

import numpy as np
from numba import types

from estilab.compiler import (
    Floats,
    Record,
    address_of,
    array_start,
    call,
    keep_alive,
    local_record,
    offset,
    pointer_cast,
    reals,
)
from estilab.compiler.linking import NEW_MATRIX, NEW_VECTOR, address_by, address_of_stage, linked
from estilab.fit import newton
from estilab.fit.newton import ON_ASCENT, Ascent, entry
from estilab.kernels import Block
from estilab.kernels.block import fixed_stage
from estilab.kernels.linear import cholesky, solve

_TOLERANCE = 3e-5  # standard errors. One more step follows, which squares it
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


class Summit(NamedTuple):
    iterations: int  # 0 if it reached no peak
    value: float  # −inf if the start has none
    step: np.ndarray  # the last one
    curvature: np.ndarray


OBJECTIVE = types.int64(types.int64, Height.one)
_SUMMIT = types.NamedTuple((types.int64, types.float64, NEW_VECTOR, NEW_MATRIX), Summit)
_heights = pointer_cast(Height.many)
_new_height, _new_ascent, _new_block = local_record(Height), local_record(Ascent), local_record(Block)


@linked(ON_ASCENT)
def _in_every_lane(block: Block, a: Ascent) -> int:
    height = _heights(a.subject)[0]
    for j in range(a.k):
        height.point[j] = a.trial[j][0]
    height.needed = a.marks[newton.NEEDED][0]
    call(height.objective, height.subject, height)
    a.marks[newton.VALUE] = reals(height.value)
    for i in range(a.k):
        a.gradient[i] = reals(height.gradient[i])
        for j in range(i + 1):
            a.curvature[entry(i, j)] = reals(height.curvature[i * a.k + j])
    return 0


def _newtons_address() -> int:
    return fixed_stage(newton.ascend, ON_ASCENT)


_adapter, _newtons = address_of_stage(_in_every_lane), address_by(_newtons_address, [()])


@linked(_SUMMIT(types.int64, types.int64, NEW_VECTOR, types.float64))
def climb(objective: int, subject: int, point: np.ndarray, longest: float) -> Summit:
    """It moves the point, and last calls the objective where it ends. `longest` limits the last coordinate's steps."""
    k, a, height, block = len(point), _new_ascent(), _new_height(), _new_block()
    room, ranges, step, curvature = newton.room_for(k), np.empty(3 * k), np.empty(k), np.empty((k, k))
    height.objective, height.subject, height.k = objective, subject, k
    height.point, height.gradient, height.curvature = array_start(point), array_start(step), array_start(curvature)
    a.objective, a.subject, a.k, a.tolerance, a.limit = _adapter(), address_of(height), k, _TOLERANCE, _LIMIT
    a.low, a.high, a.longest = array_start(ranges), offset(array_start(ranges), k), offset(array_start(ranges), 2 * k)
    newton.lay_out(a, room)
    a.safe, a.marks[newton.ACTIVE], block.tracing = a.curvature, reals(1.0), 0
    for j in range(k):
        a.point[j], a.low[j], a.high[j], a.longest[j] = reals(point[j]), -inf, inf, longest if j == k - 1 else inf
    call(_newtons(0), block, a)
    if not a.marks[newton.CONVERGED][0]:
        return Summit(0, a.marks[newton.VALUE][0], step, curvature)
    for j in range(k):
        point[j] = a.point[j][0] + a.direction[j][0]
    height.needed = -inf
    call(objective, subject, height)
    for j in range(k):
        step[j] = a.direction[j][0]
    iterations = int(a.marks[newton.ITERATIONS][0]) + 1 if abs(height.value) < inf else 0
    keep_alive((room, ranges, point))
    return Summit(iterations, height.value, step, curvature)


@linked(NEW_MATRIX(NEW_MATRIX))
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
