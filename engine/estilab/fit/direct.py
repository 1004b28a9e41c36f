"""Fitting independent draws from one family whose own parameters are the unknowns. It needs no search for a start.

The data sets may lie side by side, one in each lane, or one may be spread over all lanes.
"""

from math import inf, nan

import numpy as np
from numba import types

from estilab.compiler import (
    REALS,
    Floats,
    Ints,
    LaneArray,
    Lanes,
    Pointer,
    Record,
    any_lane,
    call,
    fetch,
    inline,
    keep_alive,
    local,
    offset,
    pointer_cast,
    reals,
    sqrt,
    store,
    where,
)
from estilab.compiler.lanes import LANES
from estilab.compiler.memory import address_of, floats, lane_array, local_record
from estilab.estimates import Estimate
from estilab.fit.climb import Climb
from estilab.fit.newton import ACTIVE, CONVERGED, ITERATIONS, VALUE, Ascent, entry, lay_out, room_for, solve_lower
from estilab.fit.optimise import report_targets
from estilab.kernels import FIELD, FIELDS, Block, Columns, Outputs, Step, forget_steps, log_step, readers, steps_noted
from estilab.kernels.answers import put_numbers
from estilab.kernels.arguments import put_estimate
from estilab.laws.layout import MOST_PARAMETERS, SLOTS, layout_at, slot, work_at
from estilab.tally import ESTIMATED, FAILED

ESTIMATES, RATES, FINALS, MEMO = 0, MOST_PARAMETERS, 2 * MOST_PARAMETERS, 3 * MOST_PARAMETERS  # in a fit's `numbers`
_NUMBERS = MEMO + 2 + entry(MOST_PARAMETERS + 1, 0)
_FEW, _SOME = 100, 1000  # observations, beyond which a likelihood is ever less likely to have a second peak
_HIGHER = 1e-9
_RIVALS_LIMIT = 100  # iterations
_ITERATIONS, _UNCONVERGED, _STATUS = (FIELD[name] for name in ("iterations", "unconverged", "status"))


class Fitter(Record):
    """What is the same for all data sets. The first five are addresses of stages."""

    ascend: int
    start: int  # writes a start, and whatever else the objective wants of the data
    objective: int
    finish: int  # writes the ESTIMATES, and the RATES at which they change with the coordinates
    note: int
    unknown: int  # how many estimates
    k: int  # and how many of them are climbed
    coordinates: Ints  # for each estimate: its coordinate, or −1
    numbers_each: int  # in the data, for an observation
    keeps_logarithms: int
    starts: int  # 0 leaves it to the count of observations,
    most_starts: int  # within this
    least_value: float  # that counts as an answer. Where it is finite, the first answer will do
    tolerance: float
    limit: int
    low: Floats
    high: Floats
    longest: Floats
    limitless: Floats  # for each coordinate: the value from which its estimate is infinite
    finals: Floats  # the limits of each estimate that is not climbed


class Fit(Record):
    fitter: Pointer[Fitter]
    layout: Ints
    x: Floats  # the fields of a `Sample`
    stride: int
    size: int  # of a data set, flags included
    alone: int
    n: int
    logarithms: Floats  # room for a number for each observation, laid out as they are
    known: Floats  # by slot
    share: float  # from 0 to 1 over the starts after the first, which has −1
    numbers: LaneArray
    values: LaneArray  # out, by estimate
    errors: LaneArray
    factor: LaneArray  # of the curvature, by coordinate
    rates: LaneArray
    marks: LaneArray  # as an `Ascent`'s


ON_FIT = types.int64(Block.one, Fit.one)
fit_at, _fitters_at = pointer_cast(Fit.one), pointer_cast(Fitter.many)
_new_fit, _new_ascent = local_record(Fit), local_record(Ascent)
_new_numbers, _new_known, _new_row = local(REALS, _NUMBERS), local(types.float64, SLOTS), local(REALS, MOST_PARAMETERS)
_new_results = local(REALS, 3 * MOST_PARAMETERS + entry(MOST_PARAMETERS, 0) + ACTIVE)


@inline
def _keep(fit: Fit, a: Ascent, is_best: Lanes) -> None:
    """An estimate on a bound leaves none with a standard error. An infinite one, or an edge, only has none itself."""
    fitter, row, is_inside = fit.fitter[0], _new_row(), is_best
    for j in range(a.k):
        is_inside &= (a.free[j] > 0.0) | (a.point[j] >= fitter.limitless[j])
    for i in range(fitter.unknown):
        value, error, j = fit.numbers[ESTIMATES + i], reals(nan), fitter.coordinates[i]
        if j >= 0:
            for m in range(a.k):
                row[m] = reals(1.0 if m == j else 0.0)
            rate, variance = fit.numbers[RATES + j], solve_lower(a.factor, row, a.k)
            error = where(is_inside & (a.free[j] > 0.0), rate * sqrt(variance), nan)
            value = where(a.point[j] >= fitter.limitless[j], inf, value)
            fit.rates[j] = where(is_best, rate, fit.rates[j])
        fit.values[i], fit.errors[i] = where(is_best, value, fit.values[i]), where(is_best, error, fit.errors[i])
    for i in range(entry(a.k, 0)):
        fit.factor[i] = where(is_best, a.factor[i], fit.factor[i])


@inline
def _count_of_starts(fitter: Fitter, n: int) -> int:
    if fitter.starts:
        return fitter.starts
    return min(fitter.most_starts, n + 8 if n <= _FEW else 6 if n <= _SOME else 4)


def climb_from_each_start(block: Block, fit: Fit) -> int:
    """A stage. The highest peak wins. A climb that finds none, as towards an infinite likelihood, does not count."""
    fitter, a, layout = fit.fitter[0], _new_ascent(), layout_at(fit.layout)
    fit.n, fit.numbers, fit.known = fit.size // fitter.numbers_each, _new_numbers(), _new_known()
    for j in range(SLOTS):
        fit.known[j] = slot(layout.parts[0], layout.eta, j)[0]
    a.objective, a.note, a.subject, a.k = fitter.objective, fitter.note, address_of(fit), fitter.k
    a.tolerance, a.low, a.high, a.longest = fitter.tolerance, fitter.low, fitter.high, fitter.longest
    room, starts = room_for(a.k), _count_of_starts(fitter, fit.n)
    lay_out(a, room)
    logarithms = np.empty((fit.n * fit.stride if fitter.keeps_logarithms else 0) + 2 * LANES)
    fit.logarithms = floats(lane_array(logarithms))
    best, iterations, a.marks[ACTIVE] = reals(-inf), reals(0.0), reals(1.0)
    for attempt in range(starts):
        fit.share = (attempt - 0.5) / (starts - 1) if attempt else -1.0
        a.limit, noted = min(fitter.limit, _RIVALS_LIMIT) if attempt else fitter.limit, steps_noted(block)
        call(fitter.start, block, a)
        call(fitter.ascend, block, a)
        call(fitter.finish, block, a)
        value, iterations = a.marks[VALUE], iterations + a.marks[ITERATIONS]
        is_answer = (a.marks[CONVERGED] > 0.0) & (value > fitter.least_value)
        is_best = is_answer & (value > best + _HIGHER + 1e-14 * abs(value))
        best = where(is_best, value, best)
        _keep(fit, a, is_best | (attempt == 0))
        if any_lane(is_best):
            forget_steps(block, 0, noted)
        elif attempt:
            forget_steps(block, noted, steps_noted(block))
        if fitter.least_value > -inf:
            a.marks[ACTIVE] = where(best > -inf, 0.0, 1.0)
            if not any_lane(best == -inf):
                break
    is_its_size = layout.size == 0 or layout.size == fit.size
    fit.marks[ITERATIONS], fit.marks[CONVERGED] = iterations, where((best > -inf) & is_its_size, 1.0, 0.0)
    keep_alive((room, logarithms))
    return 0


def note_step(block: Block, a: Ascent) -> int:
    """A stage: add the first lane's point to the trace."""
    fit = fit_at(a.subject)
    call(fit.fitter[0].finish, block, a)
    point = np.empty(fit.fitter[0].unknown)
    for i in range(len(point)):
        point[i] = fit.numbers[ESTIMATES + i][0]
    log_step(block, a.marks[VALUE][0], point)
    return 0


@inline
def _set_up(fit: Fit, fitter: Ints, layout: Ints, results: LaneArray) -> None:
    fit.fitter, fit.layout = _fitters_at(fitter), layout
    fit.values, fit.errors, fit.rates = results, offset(results, MOST_PARAMETERS), offset(results, 2 * MOST_PARAMETERS)
    fit.marks, fit.factor = offset(results, 3 * MOST_PARAMETERS), offset(results, 3 * MOST_PARAMETERS + ACTIVE)


def side_by_side(block: Block, sample: Columns, out: Outputs, stage: int, fitter: Ints, layout: Ints) -> None:
    """An estimator on lanes. `stage` is the address of `climb_from_each_start`."""
    fit = _new_fit()
    _set_up(fit, fitter, layout, _new_results())
    fit.x, fit.stride, fit.size, fit.alone = sample.start, sample.stride, sample.size, 0
    call(stage, block, fit)
    converged = fit.marks[CONVERGED]
    for i in range(fit.fitter[0].unknown):
        put_estimate(out, i, Estimate(fit.values[i], fit.errors[i]))
        first, is_estimate = offset(out.start, i * FIELDS * out.stride), (converged > 0.0) & (abs(fit.values[i]) < inf)
        store(first, _ITERATIONS * out.stride, fit.marks[ITERATIONS])
        store(first, _UNCONVERGED * out.stride, 1 - converged)
        store(first, _STATUS * out.stride, where(is_estimate, ESTIMATED, FAILED))


_read = fetch(readers(("int", "places", "places", "places")))
_new_point = local(types.float64, MOST_PARAMETERS * (3 + MOST_PARAMETERS))
_new_climb = local_record(Climb)


def alone(block: Block, step: Step) -> int:
    """A stage for the data of the `Work` at its word. Its inner steps are further targets."""
    stage, fitter, layout, places = _read(block, step.slots, 0, 0)
    work, fit, climb, room = work_at(block.cell[step.word]), _new_fit(), _new_climb(), _new_point()
    _set_up(fit, fitter, layout, _new_results())
    fit.x, fit.stride, fit.size, fit.alone = work.x, 1, work.size, 1
    call(stage, block, fit)
    k = fit.fitter[0].unknown
    climb.k, climb.places, climb.point, climb.h, climb.factor = k, places, room, offset(room, k), offset(room, 3 * k)
    climb.converged, climb.iterations, climb.smooth = int(fit.marks[CONVERGED][0]), int(fit.marks[ITERATIONS][0]), 1
    for i in range(k):
        value, error = fit.values[i][0], fit.errors[i][0]
        estimate = Estimate(value, error, converged=climb.converged != 0, iterations=climb.iterations)
        put_numbers(block, step, i, estimate, nan)
        climb.point[i], climb.smooth = value, climb.smooth and error == error
    if climb.smooth:  # the coordinates are then in the estimates' order
        for i in range(k):
            for j in range(i + 1):
                climb.factor[i * k + j] = fit.factor[entry(i, j)][0] / fit.rates[i][0]
            climb.h[i] = 1e-3 / climb.factor[i * k + i]
    report_targets(block, step, 0, climb, offset(room, 2 * k))
    return 0
