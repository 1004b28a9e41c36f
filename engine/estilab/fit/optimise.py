"""The numerical MLE of one data set: a start, a climb, and standard errors for every target."""

from math import inf, nan

import numpy as np

from estilab.compiler import Floats, Ints, fetch, lean, sqrt
from estilab.compiler.memory import (
    address_of,
    array_start,
    call,
    floats,
    keep_alive,
    local_record,
    offset,
    pointer_cast,
)
from estilab.compiler.options import unoptimised
from estilab.estimates import Estimate
from estilab.fit.climb import Climb
from estilab.fit.starts import find_magnitude
from estilab.fit.surface import Surface, copy, log_likelihood
from estilab.kernels import FIELDS, Block, Step, inner, readers, series
from estilab.kernels.answers import put_numbers

SEARCH, FROM_SERIES, FROM_WORDS = range(3)
_LIKELIHOOD, _CLIMBER, _SEARCHER, _TARGETS = range(4)  # the inner steps
_RANGES = 6  # numbers for each parameter: its bounds, its span, its period and what counts as infinite


@lean
def _standard_error(climb: Climb, slopes: Floats) -> float:
    """Of a function with those slopes, which it overwrites: the length of L⁻¹·slopes."""
    squares = 0.0
    for i in range(climb.k):
        for j in range(i):
            slopes[i] -= climb.factor[i * climb.k + j] * slopes[j]
        slopes[i] /= climb.factor[i * climb.k + i]
        squares += slopes[i] * slopes[i]
    return sqrt(squares)


@lean
def _put(block: Block, step: Step, number: int, climb: Climb, value: float, slopes: Floats) -> int:
    se = _standard_error(climb, slopes) if climb.smooth else nan
    se = se if se < inf and abs(value) < inf else nan
    estimate = Estimate(value, se, converged=climb.converged != 0, iterations=climb.iterations)
    return put_numbers(block, step, number, estimate, nan)


@lean
def _target_at(block: Block, target: Step, out: int, climb: Climb) -> float:
    for j in range(climb.k):
        floats(block.cell)[climb.places[j]] = climb.point[j]
    call(target.stage, block, target)
    return series(block, out)[block.index]


@lean
def report_targets(block: Block, step: Step, first: int, climb: Climb, slopes: Floats) -> None:
    """Those of the inner steps from `first` on, after the parameters. Their errors are by the delta method."""
    point, number = climb.point, climb.k
    for which in range(first, step.inner_count):
        target = inner(step, which)
        for out in range(target.out, target.out + target.outputs * FIELDS, FIELDS):
            for j in range(climb.k if climb.smooth else 0):
                middle = point[j]
                point[j] = middle + climb.h[j]
                up = _target_at(block, target, out, climb)
                point[j] = middle - climb.h[j]
                slopes[j], point[j] = (up - _target_at(block, target, out, climb)) / (2 * climb.h[j]), middle
            number = _put(block, step, number, climb, _target_at(block, target, out, climb), slopes)


@lean
def _report(block: Block, step: Step, climb: Climb, slopes: Floats) -> None:
    for i in range(climb.k):
        for j in range(climb.k):
            slopes[j] = 1.0 if j == i else 0.0
        _put(block, step, i, climb, climb.point[i] if climb.point[i] < climb.limitless[i] else inf, slopes)
    report_targets(block, step, _TARGETS, climb, slopes)


@unoptimised
def _take_start(surface: Surface, sources: Ints, origin: int) -> None:
    """One beyond a bound is put on it, or well inside if there is no likelihood on it."""
    block, climb = surface.block[0], surface.climb[0]
    for j in range(climb.k):
        start = series(block, sources[j])[block.index] if origin == FROM_SERIES else floats(block.cell)[sources[j]]
        climb.point[j] = climb.low[j] if start < climb.low[j] else climb.high[j] if start > climb.high[j] else start
    for j in range(climb.k):
        on_bound = climb.point[j] == climb.low[j] or climb.point[j] == climb.high[j]
        if on_bound and log_likelihood(surface, climb.point) == -inf:
            find_magnitude(surface, climb.point, j, -inf)


_read = fetch(readers(("places", "places", "lookup", "int", "int", "int", "int", "float", "int")))
_blocks, _steps = pointer_cast(Block.many), pointer_cast(Step.many)
_climbs, _new_climb, _new_surface = pointer_cast(Climb.many), local_record(Climb), local_record(Surface)


def maximise(block: Block, step: Step) -> int:
    """A stage. It is not told where the truth lies, unless that is its start.

    Its searcher has no stage if all that is wanted is one climb from a given start.
    """
    places, sources, declared, k, origin, starts, method, tolerance, limit = _read(block, step.slots, 0, 0)
    memory = np.empty(k * (_RANGES + 3 + k))
    ranges, slopes = array_start(memory), offset(array_start(memory), _RANGES * k)
    copy(declared, ranges, _RANGES * k)  # the search may narrow them for this data set
    surface, climber, searcher = _new_surface(), inner(step, _CLIMBER), inner(step, _SEARCHER)
    surface.block, surface.likelihood = _blocks(block), _steps(inner(step, _LIKELIHOOD))
    surface.climber, surface.climb, surface.k, surface.places = climber.stage, _climbs(_new_climb()), k, places
    surface.first, surface.last, surface.period = offset(ranges, 2 * k), offset(ranges, 3 * k), offset(ranges, 4 * k)
    surface.given, surface.starts = origin != SEARCH, starts
    climb = surface.climb[0]
    climb.step, climb.k, climb.places, climb.low, climb.high = address_of(climber), k, places, ranges, offset(ranges, k)
    climb.method, climb.tolerance, climb.limit, climb.limitless = method, tolerance, limit, offset(ranges, 5 * k)
    climb.point, climb.h, climb.factor = offset(slopes, k), offset(slopes, 2 * k), offset(slopes, 3 * k)
    climb.to_beat = -inf
    if surface.given:
        _take_start(surface, sources, origin)
    if searcher.stage:
        call(searcher.stage, surface, searcher)
    else:
        call(climber.stage, block, climb)
    _report(block, step, climb, slopes)
    keep_alive(memory)
    return 0
