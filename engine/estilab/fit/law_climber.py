"""The climber for a law: Newton's method on its own derivatives.

A peak may lie on a kink, or on a wall: the end of a parameter's range, or of the support. It is then followed from
that of a softened likelihood, as an interior-point method does. Where both ways fail, differences have a try.
"""

from math import inf, nan

from estilab.compiler import address_of, call, fetch, keep_alive, local_record, pointer_cast, reals
from estilab.compiler.memory import Floats, offset
from estilab.compiler.options import unoptimised
from estilab.fit.climb import Climb
from estilab.fit.mapped import ASIDE, Mapped, go, lay_out_mapped, whitened_axis
from estilab.fit.newton import ACTIVE, CONVERGED, ITERATIONS, VALUE, Ascent, entry, lay_out, room_for
from estilab.fit.surface import copy
from estilab.kernels import Block, Step, forget_steps, inner, readers, steps_noted
from estilab.laws.layout import Work, work_at
from estilab.laws.stages import log_likelihood

SMOOTH, WALLED, ROUGH = range(3)  # a law has no walls; or may peak on one; or is sure to peak on a wall or a kink
_NO_PEAK, _PEAK, _LEVEL = range(3)
_MOST_ITERATIONS = 100  # of one ascent
_SOFTEST, _DECADES = 0.3, 8
_SURE_DECADES = 3  # beyond them, a flat top or rounding may keep an ascent from ending
_CONTENDING = 10.0  # a climb that ends so far under the highest peak yet is given up
_AT_REST = 30  # of a `Climb`'s h: how far the peak may move after them

_step_at, _steps_at, _works_at = pointer_cast(Step.one), pointer_cast(Step.many), pointer_cast(Work.many)
_new_mapped, _new_ascent = local_record(Mapped), local_record(Ascent)
_read = fetch(readers(("int", "int", "int", "int")))


@unoptimised
def _value_beside(block: Block, a: Ascent, m: Mapped, by: float) -> float:
    """Along `moved`. It is NaN out of bounds."""
    return log_likelihood(block, m.writer[0], m.work[0]) if go(block, a, m, m.moved, by) else nan


@unoptimised
def _is_peak(block: Block, a: Ascent, m: Mapped) -> bool:
    """Whether the likelihood falls each way as its curvature foretells, which on a plateau or a kink it does not."""
    value = a.marks[VALUE][0]
    for i in range(a.k):
        whitened_axis(a, a.factor, i, m.moved)
        reach, agrees = ASIDE, not a.free[i][0]
        while not agrees:  # a skewed peak is a parabola only closer in
            if reach < ASIDE / 1000 or (reach < ASIDE and reach**2 < 1e-12 * abs(value)):
                return False
            agrees = True
            for by in (reach, -reach):
                fall = (value - _value_beside(block, a, m, by)) / reach**2
                agrees &= not (fall < 0.3 or fall > 0.8)
            reach /= 8
    return True


@unoptimised
def _ascend(block: Block, c: Climb, a: Ascent, m: Mapped, stage: int) -> bool:
    call(stage, block, a)
    c.iterations += int(a.marks[ITERATIONS][0])
    for j in range(a.k):
        m.point[j] = a.point[j][0]
    return bool(a.marks[CONVERGED][0])


@unoptimised
def _from_the_start(block: Block, c: Climb, a: Ascent, m: Mapped, stage: int) -> bool:
    """Whether that ends on a peak, whose h it then notes."""
    for j in range(a.k):
        a.point[j], a.longest[j], m.h[j] = reals(c.point[j]), inf, 1e-4 * (abs(c.point[j]) or 1.0)
    if not (_ascend(block, c, a, m, stage) and _is_peak(block, a, m)):
        return False
    for j in range(a.k):
        c.h[j] = 1e-3 / a.factor[entry(j, j)][0]
    return True


@unoptimised
def _finish_on_wall(block: Block, c: Climb, a: Ascent, m: Mapped) -> None:
    """Go on along the last decade's move as far as there is a likelihood, and put on 0 what is as good as there."""
    value, reached, step = _value_beside(block, a, m, 0.0), 0.0, 0.125
    for _ in range(40):
        if _value_beside(block, a, m, reached + step) >= value - 1e-13 * abs(value):
            reached += step
        step /= 2
    for j in range(a.k):
        m.point[j] += reached * m.moved[j]
    for j in range(a.k):
        kept = m.point[j]
        if abs(kept) < 1e-4 * c.h[j]:
            m.point[j] = 0.0
            if not _value_beside(block, a, m, 0.0) >= value - 1e-8:
                m.point[j] = kept


@unoptimised
def _runs_off(block: Block, c: Climb, a: Ascent, m: Mapped, earlier: Floats) -> bool:
    """Whether the peak has come far from an earlier place, and could go on at no loss, as under separation."""
    has_moved = False
    for j in range(a.k):
        m.moved[j] = m.point[j] - earlier[j]
        has_moved |= abs(m.moved[j]) > _AT_REST * c.h[j]
    return has_moved and _value_beside(block, a, m, 2.0) > _value_beside(block, a, m, 0.0) - 1e-5


@unoptimised
def _from_soft(block: Block, c: Climb, a: Ascent, m: Mapped, stage: int) -> int:
    """Follow the peak as the softness falls."""
    work, when_sure, before_last = m.work[0], m.earlier, offset(m.earlier, a.k)
    work.softness = _SOFTEST
    if not _from_the_start(block, c, a, m, stage):
        return _NO_PEAK
    for decade in range(1, _DECADES + 1):
        work.softness /= 10
        copy(m.point, before_last, a.k)
        has_converged = _ascend(block, c, a, m, stage)
        if decade <= _SURE_DECADES:
            if not has_converged:
                return _NO_PEAK
            copy(m.point, when_sure, a.k)
    work.softness = 0.0
    if _runs_off(block, c, a, m, when_sure):
        return _LEVEL
    for j in range(a.k):
        m.moved[j] = m.point[j] - before_last[j]
    _finish_on_wall(block, c, a, m)
    return _PEAK


@unoptimised
def _take_smooth_peak(c: Climb, a: Ascent) -> None:
    """On a bound it has no standard errors, unless that bound stands for infinity."""
    c.smooth = 1
    for i in range(a.k):
        if not a.free[i][0] and a.point[i][0] < c.limitless[i]:
            c.smooth = 0
        for j in range(i + 1):
            c.factor[i * a.k + j] = a.factor[entry(i, j)][0]


def climb(block: Block, c: Climb) -> int:
    """A CLIMBER for the `Work` at its step's word. Its inner steps are η's writer, and the differencing climber."""
    step, a, m, k = _step_at(c.step), _new_ascent(), _new_mapped(), c.k
    work, noted = work_at(block.cell[step.word]), steps_noted(block)
    ascend, a.objective, a.note, kind = _read(block, step.slots, 0, 0)
    m.writer, m.work, m.places = _steps_at(inner(step, 0)), _works_at(work), c.places
    a.subject, a.k, a.low, a.high = address_of(m), k, c.low, c.high
    a.tolerance, a.limit = c.tolerance, min(c.limit, _MOST_ITERATIONS)
    room, lanes = lay_out_mapped(a, m, work, k), room_for(k)
    lay_out(a, lanes)
    a.marks[ACTIVE], c.iterations, c.smooth, ending = reals(1.0), 0, 0, _NO_PEAK
    if kind != ROUGH and _from_the_start(block, c, a, m, ascend):
        ending = _PEAK
        _take_smooth_peak(c, a)
    elif kind != SMOOTH:
        forget_steps(block, noted, steps_noted(block))
        ending, work.softness = _from_soft(block, c, a, m, ascend), 0.0
    if ending == _NO_PEAK and not a.marks[VALUE][0] < c.to_beat - _CONTENDING:
        forget_steps(block, noted, steps_noted(block))
        c.step, iterations = address_of(inner(step, 1)), c.iterations
        call(inner(step, 1).stage, block, c)
        c.step, c.iterations = address_of(step), c.iterations + iterations
    else:
        c.value = a.marks[VALUE][0] if c.smooth else _value_beside(block, a, m, 0.0)
        c.converged, c.levels_off = ending == _PEAK, ending == _LEVEL
        for j in range(k):
            c.point[j] = m.point[j]
    keep_alive((room, lanes))
    return 0
