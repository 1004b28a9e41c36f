"""An objective for any law: the law's own derivatives, carried to the unknowns θ by the chain rule.

Only the model's map from θ to the law's parameters η is differenced, and that has no noise and no data in it.
"""

from math import inf, nan

import numpy as np
from numba import carray

from estilab.compiler import (
    LANES,
    Floats,
    Ints,
    Lanes,
    Pointer,
    Record,
    call,
    every_lane,
    floats,
    inline,
    lane_array,
    lanes_below,
    lean,
    load,
    load_padded,
    offset,
    pointer_cast,
    reals,
    sqrt,
    store,
    total,
    where,
)
from estilab.fit.newton import NEEDED, VALUE, Ascent, entry, factorise, find_free, solve_lower, solve_upper
from estilab.fit.surface import copy
from estilab.kernels import Block, Step, log_step
from estilab.laws.layout import MOST_PARAMETERS, Part, Work, elements
from estilab.laws.stages import fill_parameters, log_likelihood

_BEND = 1e-4  # of η over a difference's step, as a share of its rise
ASIDE = 0.03  # standard errors, for second differences of η and for the test of a peak
_MOST_TERMS = 1 + MOST_PARAMETERS + entry(MOST_PARAMETERS, 0)


class Mapped(Record):
    writer: Pointer[Step]
    work: Pointer[Work]
    places: Ints
    point: Floats
    moved: Floats
    h: Floats
    bends: Floats  # for each unknown, η's bend over its rise: NaN if there was no law a step away
    axes: Floats  # k × k
    along: Floats  # k × k: the map's part of the curvature, along those
    earlier: Floats  # two points, for the climber
    middle: Floats  # η
    other: Floats
    slopes: Floats  # of the log-likelihood by η
    jacobian: Floats  # k × η
    weighted: Floats  # two rows, by element


_mapped_at = pointer_cast(Mapped.one)


@lean
def go(block: Block, a: Ascent, m: Mapped, direction: Floats, by: float) -> bool:
    """Put a point near the current one where the model reads it. False if it is out of bounds."""
    is_inside = True
    for j in range(a.k):
        floats(block.cell)[m.places[j]] = x = m.point[j] + by * direction[j] if by else m.point[j]
        is_inside &= a.low[j] <= x <= a.high[j]
    return is_inside


@lean
def _eta_beside(block: Block, a: Ascent, m: Mapped, direction: Floats, by: float) -> bool:
    return go(block, a, m, direction, by) and fill_parameters(block, m.writer[0], m.work[0])


@lean
def _difference(block: Block, a: Ascent, m: Mapped, j: int) -> float:
    """Fill a row of the Jacobian. Beside a bound both steps go the other way. Returns the entry for `bends`."""
    work, x = m.work[0], m.point[j]
    layout, h = work.layout[0], (x + min(max(m.h[j], 1e-15 * abs(x)), (a.high[j] - a.low[j]) / 4)) - x
    side, row = 1 if x - h < a.low[j] else -1 if x + h > a.high[j] else 0, offset(m.jacobian, j * layout.eta_size)
    m.h[j] = h
    for i in range(a.k):
        m.moved[i] = 1.0 if i == j else 0.0
    if not _eta_beside(block, a, m, m.moved, side * h if side else h):
        return nan
    copy(work.eta, m.other, layout.eta_size)
    if not _eta_beside(block, a, m, m.moved, 2 * side * h if side else -h):
        return nan
    worst = 0.0
    for number in range(layout.part_count):
        part = layout.parts[number]
        for moving in range(part.moving_count):
            first, most_rise, most_bend = part.places[part.moving[moving]], 0.0, 0.0
            for i in range(first, first + (part.count if part.steps[part.moving[moving]] else 1)):
                near, far = m.other[i] - m.middle[i], work.eta[i] - m.middle[i]
                rise, bend = (side * (2 * near - far / 2), far - 2 * near) if side else ((near - far) / 2, near + far)
                if not abs(bend) < inf:
                    return nan
                row[i], most_rise, most_bend = rise / h, max(most_rise, abs(rise)), max(most_bend, abs(bend))
            worst = max(worst, most_bend / most_rise) if most_bend else worst
    return worst


@inline
def _change(m: Mapped, part: Part, j: int, moving: int, place: int, count: int) -> Lanes:
    """Of a slot with unknown j, for some elements. Beyond the last it is 0."""
    slot = part.moving[moving]
    row = offset(m.jacobian, j * m.work[0].layout[0].eta_size + part.places[slot])
    if part.steps[slot]:
        return load_padded(row, place, count, 0.0)
    return where(lanes_below(count - place), row[0], 0.0)


@inline
def _times(change: Lanes, derivative: Lanes) -> Lanes:
    """A derivative by a parameter that does not move need not exist."""
    return where(change == 0.0, 0.0, change * derivative)


@lean
def _add_part(a: Ascent, m: Mapped, part: Part) -> None:
    """The safe curvature keeps each element's own, without its sign or its cross terms."""
    work, moving_count = m.work[0], part.moving_count
    count = 1 if part.is_pooled else elements(part, work)
    work.stride = stride = (count + LANES - 1) // LANES * LANES
    call(part.soft_derivatives if work.softness else part.derivatives, part, work)
    bends, exact, safe = offset(work.rows, (1 + moving_count) * stride), m.weighted, offset(m.weighted, stride)
    for one in range(moving_count):
        slopes, slot = offset(work.rows, (1 + one) * stride), part.moving[one]
        for i in range(count):
            m.slopes[part.places[slot] + i * part.steps[slot]] += slopes[i]
        for j in range(a.k):
            gradient = reals(0.0)
            for place in range(0, count, LANES):
                change, slope, across = _change(m, part, j, one, place, count), load(slopes, place), reals(0.0)
                for other in range(moving_count):
                    bend = load(bends, entry(max(one, other), min(one, other)) * stride + place)
                    across += _times(_change(m, part, j, other, place, count), bend)
                own = abs(load(bends, entry(one, one) * stride + place))
                gradient += _times(change, slope)
                store(exact, place, across)
                store(safe, place, _times(change, where(own > 0.0, own, slope * slope)))
            a.gradient[j] += total(gradient)
            for i in range(j + 1):
                curvature = firm = reals(0.0)
                for place in range(0, count, LANES):
                    change = _change(m, part, i, one, place, count)
                    curvature, firm = curvature - _times(change, load(exact, place)), firm + change * load(safe, place)
                a.curvature[entry(j, i)] += total(curvature)
                a.safe[entry(j, i)] += total(firm)


@lean
def _next_step(a: Ascent, m: Mapped, j: int) -> bool:
    """The longest over which η is nearly straight, so that rounding costs least. Returns whether the last would do."""
    h, bend, se = m.h[j], m.bends[j], 1 / sqrt(a.safe[entry(j, j)][0])
    if bend != bend or not se > 0:
        m.h[j] = h / 32
        return False
    if se == inf:  # nothing changed
        m.h[j] = h * 1e3
        return h > 1e3 * (1 + abs(m.point[j]))
    shortest = min(max(1e-6 * abs(m.point[j]), 1e-7 * se), 1e-3 * se)
    m.h[j] = min(max(h * min(max(_BEND / bend, 0.01), 100.0), shortest), 1e3 * se)
    return shortest / 30 < h < 30 * m.h[j]


@lean
def _bend_along(block: Block, a: Ascent, m: Mapped, direction: Floats) -> float:
    """The slopes times η's second derivative. It is NaN where a step leaves the bounds."""
    size, eta, bend = m.work[0].layout[0].eta_size, m.work[0].eta, 0.0
    for by in (ASIDE, -ASIDE):
        if not _eta_beside(block, a, m, direction, by):
            return nan
        for i in range(size):
            bend += m.slopes[i] * (eta[i] - m.middle[i]) if eta[i] != m.middle[i] else 0.0
    return bend / ASIDE**2


@lean
def whitened_axis(a: Ascent, factor: Pointer[Lanes], number: int, axis: Floats) -> None:
    """A step of one standard error, by which no pressed coordinate moves."""
    row = offset(a.spare, entry(a.k, 0))
    for j in range(a.k):
        row[j] = a.free[j] * (1.0 if j == number else 0.0)
    solve_upper(factor, row, a.k)
    for j in range(a.k):
        axis[j] = row[j][0]


@lean
def _add_bend_of_map(block: Block, a: Ascent, m: Mapped) -> None:
    """Near a peak, and unless the map is straight. It is differenced along whitened axes, where no ridge hides it."""
    k, row = a.k, offset(a.spare, entry(a.k, 0))
    find_free(a, every_lane(True))
    is_proper = factorise(a, a.safe, 0.0, every_lane(True))
    for j in range(k):
        row[j], m.moved[j] = a.free[j] * a.gradient[j], 0.0
    if not (is_proper[0] and solve_lower(a.spare, row, k)[0] < 10 * k):
        return
    for i in range(k):
        whitened_axis(a, a.spare, i, offset(m.axes, i * k))
        for j in range(k):
            m.moved[j] += m.axes[i * k + j] / sqrt(i + 1.3)
    if abs(_bend_along(block, a, m, m.moved)) < 1e-7:
        return
    for i in range(k):
        for j in range(i, -1, -1):
            for place in range(k):
                m.moved[place] = m.axes[i * k + place] + (m.axes[j * k + place] if j < i else 0.0)
            bend = _bend_along(block, a, m, m.moved)
            bend = bend if i == j else (bend - m.along[i * k + i] - m.along[j * k + j]) / 2
            m.along[i * k + j] = m.along[j * k + i] = bend if abs(bend) < inf else 0.0
    for i in range(k):  # back to the unknowns' own units: L·along·Lᵀ
        for place in range(k):
            m.moved[place] = 0.0
            for j in range(i + 1):
                m.moved[place] += a.spare[entry(i, j)][0] * m.along[j * k + place]
        for j in range(i + 1):
            for place in range(j + 1):
                a.curvature[entry(i, j)] -= m.moved[place] * a.spare[entry(j, place)]


def objective(block: Block, a: Ascent) -> int:
    """A stage, for which every lane holds the same problem."""
    m = _mapped_at(a.subject)
    work, k = m.work[0], a.k
    layout = work.layout[0]
    for j in range(k):
        m.point[j] = a.trial[j][0]
    go(block, a, m, m.point, 0.0)
    a.marks[VALUE] = value = reals(log_likelihood(block, m.writer[0], work))
    if not a.marks[NEEDED][0] < value[0] < inf:
        return 0
    copy(work.eta, m.middle, layout.eta_size)
    for _ in range(12):
        for j in range(k):
            m.bends[j], a.gradient[j] = _difference(block, a, m, j), reals(0.0)
        for i in range(entry(k, 0)):
            a.curvature[i] = a.safe[i] = reals(0.0)
        for i in range(layout.eta_size):
            work.eta[i], m.slopes[i] = m.middle[i], 0.0
        for number in range(layout.part_count):
            _add_part(a, m, layout.parts[number])
        will_do = True
        for j in range(k):
            will_do &= _next_step(a, m, j)
        if will_do:
            break
    _add_bend_of_map(block, a, m)
    return 0


def note_step(block: Block, a: Ascent) -> int:
    log_step(block, a.marks[VALUE][0], carray(_mapped_at(a.subject).point, a.k))
    return 0


@inline
def lay_out_mapped(a: Ascent, m: Mapped, work: Work, k: int) -> np.ndarray:
    """Returns the memory, which must be kept alive."""
    size, stride = work.layout[0].eta_size, work.size + LANES
    room = np.zeros(LANES + stride * (_MOST_TERMS + 2) + size * (3 + k) + k * (7 + 2 * k))
    work.rows = floats(lane_array(room))
    m.weighted, m.middle = offset(work.rows, stride * _MOST_TERMS), offset(work.rows, stride * (_MOST_TERMS + 2))
    m.other, m.slopes, m.jacobian = offset(m.middle, size), offset(m.middle, 2 * size), offset(m.middle, 3 * size)
    m.point = offset(m.jacobian, k * size)
    m.moved, m.h, m.bends = offset(m.point, k), offset(m.point, 2 * k), offset(m.point, 3 * k)
    a.longest, m.axes, m.along = offset(m.point, 4 * k), offset(m.point, 5 * k), offset(m.point, k * (5 + k))
    m.earlier = offset(m.along, k * k)
    return room
