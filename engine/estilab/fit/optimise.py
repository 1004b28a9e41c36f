"""The numerical MLE of one data set: a start, a climb, and standard errors for every target."""

from math import inf, nan

import numpy as np
from numba import types

from estilab.compiler import Floats, fetch, lean, maximum, minimum, sqrt
from estilab.compiler.memory import address_of, array_start, call, floats, keep_alive, local, offset, pointer_cast
from estilab.estimates import Estimate
from estilab.fit.climb import Climb
from estilab.fit.search import SEARCH_ROOM, search
from estilab.fit.surface import Surface, output_at
from estilab.kernels import FIELDS, Block, Step, inner, readers, series
from estilab.kernels.linear import forward
from estilab.kernels.trial_stages import put_numbers

SEARCH, FROM_SERIES, FROM_WORDS = range(3)
_LIKELIHOOD, _CLIMBER, _TARGETS = range(3)  # the inner steps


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
    value, se = value if abs(value) < inf else nan, se if se < inf else nan
    estimate = Estimate(value, se, converged=climb.converged != 0, iterations=climb.iterations)
    return put_numbers(block, step, number, estimate)


@lean
def _report(surface: Surface, step: Step, slopes: Floats) -> None:
    """Write the parameters, then the targets, with errors by the delta method."""
    block, climb = surface.block[0], surface.climb[0]
    point, number = climb.point, climb.k
    for i in range(climb.k):
        for j in range(climb.k):
            slopes[j] = 1.0 if j == i else 0.0
        _put(block, step, i, climb, point[i], slopes)
    for which in range(_TARGETS, step.inner_count):
        target = inner(step, which)
        for component in range(target.outputs):
            out = target.out + component * FIELDS
            if climb.smooth:
                for j in range(climb.k):
                    middle = point[j]
                    point[j] = middle + climb.h[j]
                    up = output_at(surface, target, out, point)
                    point[j] = middle - climb.h[j]
                    slopes[j] = (up - output_at(surface, target, out, point)) / (2 * climb.h[j])
                    point[j] = middle
            number = _put(block, step, number, climb, output_at(surface, target, out, point), slopes)


_read = fetch(readers(("places", "places", "lookup", "int", "int", "int", "float", "int")))
_blocks, _steps = pointer_cast(Block.many), pointer_cast(Step.many)
_climbs, _surface = pointer_cast(Climb.many), pointer_cast(Surface.one)
_climb_room, _surface_room = (local(types.int64, record.dtype.itemsize // 8) for record in (Climb, Surface))


def maximise(block: Block, step: Step) -> int:
    """A stage. It is not told where the truth lies, unless that is its start."""
    places, starts, limits, k, origin, method, tolerance, limit = _read(block, step.slots, 0, 0)
    memory = np.empty(k * (2 + 2 * k + SEARCH_ROOM))
    room, low, high = array_start(memory), limits, offset(limits, k)
    surface, climber = _surface(_surface_room()), inner(step, _CLIMBER)
    surface.block, surface.likelihood = _blocks(block), _steps(inner(step, _LIKELIHOOD))
    surface.climber, surface.climb = climber.stage, _climbs(_climb_room())
    surface.k, surface.places, surface.low, surface.high = k, places, low, high
    climb = surface.climb[0]
    climb.step, climb.k, climb.places, climb.low, climb.high = address_of(climber), k, places, low, high
    climb.method, climb.tolerance, climb.limit = method, tolerance, limit
    climb.point, climb.h, climb.factor = room, offset(room, k), offset(room, 2 * k)
    room = offset(room, k * (2 + k))
    if origin == SEARCH:
        search(surface, room)
    else:
        for j in range(k):
            place = starts[j]
            start = series(block, place)[block.index] if origin == FROM_SERIES else floats(block.cell)[place]
            climb.point[j] = minimum(high[j], maximum(low[j], start))
        call(surface.climber, block, climb)
    _report(surface, step, room)
    keep_alive(memory)
    return 0
