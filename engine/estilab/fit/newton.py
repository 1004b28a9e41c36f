"""Newton's method within bounds, for an objective that gives its own derivatives.

It runs on lanes. Each lane has a problem of its own, and takes the steps that it would take alone. The same code
also runs on floats, for a single problem.
"""

from math import inf
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    REALS,
    Floats,
    LaneArray,
    Lanes,
    Record,
    any_lane,
    by_type,
    call,
    every_lane,
    inline,
    lane_array,
    lean,
    maximum,
    minimum,
    offset,
    reals,
    sqrt,
    where,
)
from estilab.functions import Function
from estilab.kernels import Block

VALUE, NEEDED, ITERATIONS, CONVERGED, ACTIVE = range(5)
_ARMIJO = 1e-4
_NEARLY = 1e-4  # squared standard errors to go, within which rounding may end a climb
_ROUNDING = 1e-14  # of the value, under which a gain may not show
_SHORT = 0.01  # of the longest step. Towards infinity the gains dwindle, but the steps do not
_SINGULAR = 1e-13  # a pivot's share of its diagonal entry
_MOST_HALVINGS = 60


class Ascent(Record):
    """Matrices are lower triangles, row by row."""

    objective: int  # the address of a stage. At `trial` it gives the VALUE and, if that is over NEEDED, the derivatives
    note: int  # and of one that adds `point` and the VALUE to the trace
    subject: int  # for the objective
    k: int
    tolerance: float
    limit: int
    low: Floats
    high: Floats
    longest: Floats  # step in each coordinate
    marks: LaneArray  # by the names above. ACTIVE says which lanes are to climb
    point: LaneArray  # the start, and then the end
    trial: LaneArray
    gradient: LaneArray
    curvature: LaneArray  # minus the Hessian
    safe: LaneArray  # what to use where that is not positive definite
    free: LaneArray  # 0 for a coordinate that ended pressed against its bound
    factor: LaneArray  # Cholesky's, of the curvature at the end. A pressed coordinate has a row of the identity
    slope: LaneArray
    direction: LaneArray
    spare: LaneArray


class SingleAscent(Record):
    __annotations__ = {name: Floats if kind == LaneArray else kind for name, kind in Ascent.__annotations__.items()}


ON_ASCENT, ON_SINGLE_ASCENT = types.int64(Block.one, Ascent.one), types.int64(Block.one, SingleAscent.one)


@inline
def entry(i: int, j: int) -> int:
    return (i * (i + 1) >> 1) + j


@inline
def places_for(k: int) -> int:
    return ACTIVE + 1 + 7 * k + 4 * entry(k, 0)


@inline
def room_for(k: int) -> np.ndarray:
    return np.empty(LANES * (places_for(k) + 1))


@inline
def lay_out(a: Ascent, room: np.ndarray) -> None:
    lay_out_from(a, lane_array(room))


@lean
def lay_out_from(a: Ascent, lanes: LaneArray) -> None:
    k, triangle = a.k, entry(a.k, 0)
    a.marks, a.point = lanes, offset(lanes, ACTIVE + 1)
    a.trial, a.gradient, a.free = offset(a.point, k), offset(a.point, 2 * k), offset(a.point, 3 * k)
    a.slope, a.direction, a.curvature = offset(a.point, 4 * k), offset(a.point, 5 * k), offset(a.point, 6 * k)
    a.safe, a.factor = offset(a.curvature, triangle), offset(a.curvature, 2 * triangle)
    a.spare = offset(a.curvature, 3 * triangle)  # a triangle, and then a row


@by_type
def _for_each(array: Any, value: Any) -> Function:
    """A number or a truth value, for each of the problems whose numbers are in that array."""
    if array.dtype != REALS:
        return (lambda array, value: bool(value)) if isinstance(value, types.Boolean) else lambda array, value: value
    return (
        (lambda array, value: every_lane(value))
        if isinstance(value, types.Boolean)
        else lambda array, value: reals(value)
    )


@lean
def factorise(a: Ascent, matrix: LaneArray, damping: float, wanted: Lanes) -> Lanes:
    """Into `spare`, for the wanted lanes and the free coordinates. It says where the matrix is positive definite."""
    factor, free, is_proper = a.spare, a.free, _for_each(a.marks, True)
    for i in range(a.k):
        own, given, is_free = offset(factor, entry(i, 0)), offset(matrix, entry(i, 0)), free[i] > 0.0
        diagonal, earlier = where(is_free, given[i], 1.0), factor
        if damping:
            diagonal = where(diagonal == 0.0, 1.0, abs(diagonal)) * (1 + damping)
        left = diagonal
        for j in range(i):
            rest = where(is_free & (free[j] > 0.0), given[j], 0.0)
            for m in range(j):
                rest -= own[m] * earlier[m]
            rest *= 1 / earlier[j]
            own[j], left, earlier = where(wanted, rest, own[j]), left - rest * rest, offset(earlier, j + 1)
        is_proper &= (left > maximum(_SINGULAR * diagonal, 0.0)) & (left < inf)
        own[i] = where(wanted, sqrt(left), own[i])
    return is_proper


@lean
def solve_lower(factor: LaneArray, x: LaneArray, k: int) -> Lanes:
    """Replace x by L⁻¹x, and return its squared length."""
    length = _for_each(x, 0.0)
    for i in range(k):
        rest = x[i]
        for j in range(i):
            rest -= factor[entry(i, j)] * x[j]
        x[i] = rest = rest * (1 / factor[entry(i, i)])  # the division need not wait for the sum
        length += rest * rest
    return length


@lean
def solve_upper(factor: LaneArray, x: LaneArray, k: int) -> None:
    """Replace x by L⁻ᵀx."""
    for i in range(k - 1, -1, -1):
        rest = x[i]
        for j in range(i + 1, k):
            rest -= factor[entry(j, i)] * x[j]
        x[i] = rest * (1 / factor[entry(i, i)])


@lean
def find_free(a: Ascent, wanted: Lanes) -> None:
    for j in range(a.k):
        x, slope = a.trial[j], a.gradient[j]
        is_pressed = ((x <= a.low[j]) & (slope <= 0.0)) | ((x >= a.high[j]) & (slope >= 0.0))
        a.free[j] = where(wanted, where(is_pressed, 0.0, 1.0), a.free[j])


@inline
def _move(a: Ascent, moved: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Take the trial point, and find the next step. Returns its squared length in standard errors, whether it is
    Newton's own, and its greatest share of the longest step allowed."""
    find_free(a, moved)
    is_newtons = is_solved = factorise(a, a.curvature, 0.0, moved)
    damping = 0.0
    while any_lane(moved & ~is_solved) and damping < 1e9:
        lacking = moved & ~is_solved
        is_solved |= lacking & factorise(a, a.safe, damping, lacking)
        damping = max(10 * damping, 1e-6)
    step, reach = offset(a.spare, entry(a.k, 0)), _for_each(a.marks, 0.0)
    for j in range(a.k):
        step[j] = where(a.free[j] > 0.0, a.gradient[j], 0.0)
        a.point[j], a.slope[j] = where(moved, a.trial[j], a.point[j]), where(moved, step[j], a.slope[j])
    to_go = solve_lower(a.spare, step, a.k)
    solve_upper(a.spare, step, a.k)
    for j in range(a.k):
        a.direction[j], reach = where(moved, step[j], a.direction[j]), maximum(abs(step[j]) / a.longest[j], reach)
    for i in range(entry(a.k, 0)):
        a.factor[i] = where(moved, a.spare[i], a.factor[i])
    return where(is_solved, to_go, inf), is_newtons, reach


@lean
def _try_step(a: Ascent, length: Lanes, active: Lanes) -> Lanes:
    """Set the trial point, and return the gain that the slope promises there."""
    promised = _for_each(a.marks, 0.0)
    for j in range(a.k):
        reached = where(active, a.point[j] + length * a.direction[j], a.point[j])
        a.trial[j] = minimum(a.high[j], maximum(a.low[j], reached))
        promised += a.slope[j] * (a.trial[j] - a.point[j])
    return maximum(promised, 0.0)


@inline
def _slope_onward(a: Ascent) -> Lanes:
    """At the trial point, along the step that led there."""
    slope = _for_each(a.marks, 0.0)
    for j in range(a.k):
        slope += a.gradient[j] * a.direction[j]
    return slope


def ascend(block: Block, a: Ascent) -> int:
    """A stage. A step is halved until it gains enough (Armijo), and lengthened while the slope keeps up."""
    marks, active = a.marks, a.marks[ACTIVE] > 0.0
    zero = _for_each(marks, 0.0)
    f, to_go, iterations, halvings = zero - inf, zero + inf, zero - 1, zero
    length = stride = zero + 1
    is_settled = converged = _for_each(a.marks, False)
    for j in range(a.k):
        a.direction[j] = a.slope[j] = a.free[j] = zero
    marks[NEEDED] = f
    _try_step(a, length, active)
    while any_lane(active):
        call(a.objective, block, a)
        moved = active & (marks[VALUE] > marks[NEEDED]) & (marks[VALUE] < inf)
        if any_lane(moved):
            keeps_up = (halvings == 0.0) & (_slope_onward(a) > 0.2 * to_go)
            left, is_newtons, reach = _move(a, moved)
            is_close = is_newtons & (left < maximum(_NEARLY, _ROUNDING * abs(marks[VALUE]))) & (reach < _SHORT)
            gained_nothing = is_settled & (left >= to_go) & (marks[VALUE] - f < 0.1 * to_go)  # so the rest is rounding
            has_arrived = is_newtons & (reach < _SHORT) & ((left < a.tolerance**2) | (is_close & gained_nothing))
            f, iterations = where(moved, marks[VALUE], f), where(moved, iterations + 1, iterations)
            is_settled, converged = (moved & is_close) | (~moved & is_settled), converged | (moved & has_arrived)
            active &= ~(moved & (has_arrived | ~(left < inf) | (iterations >= a.limit)))
            stride = where(moved, where(keeps_up, 2 * stride, 1.0), stride)
            to_go, length = where(moved, left, to_go), where(moved, minimum(1 / reach, stride), length)
            if block.tracing:
                call(a.note, block, a)
        halvings = where(moved, 0.0, halvings + 1)
        length = where(moved, length, length / where(halvings <= 4.0, 2.0, 8.0))
        is_hopeless = (f == -inf) | (halvings > _MOST_HALVINGS) | (length * to_go < 1e-15 * (1 + abs(f)))
        is_stuck = active & ~moved & is_hopeless
        converged, active = converged | (is_stuck & is_settled), active & ~is_stuck
        is_trusted = is_settled & (halvings == 0.0)  # its gain may be lost in the rounding of the value
        marks[NEEDED] = where(is_trusted, f - 1e-7 - _ROUNDING * abs(f), f + _ARMIJO * _try_step(a, length, active))
    marks[VALUE], marks[ITERATIONS], marks[CONVERGED] = f, maximum(iterations, 0.0), where(converged, 1.0, 0.0)
    return 0
