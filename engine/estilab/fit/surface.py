"""A log-likelihood as a search sees it: values at points, and climbs. It takes no derivative."""

from math import inf

from estilab.compiler import Floats, Ints, Pointer, Record, call, floats, lean
from estilab.fit.climb import Climb
from estilab.kernels import Block, Step, series


class Surface(Record):
    block: Pointer[Block]
    likelihood: Pointer[Step]
    climber: int  # the address of its stage
    climb: Pointer[Climb]
    k: int
    places: Ints
    first: Floats  # of each parameter's span, which is what its bounds allow, or one period
    last: Floats
    period: Floats  # inf where there is none
    anchors: Floats  # see anchors.py
    given: int  # whether the climb's point holds a start
    starts: int  # the least number of climbs, or 0 to leave that to the search. With 1 it looks for no rival


@lean
def output_at(surface: Surface, step: Step, out: int, point: Floats) -> float:
    """What a step writes to a series, with the unknown parameters at a point."""
    block = surface.block[0]
    for j in range(surface.k):
        floats(block.cell)[surface.places[j]] = point[j]
    call(step.stage, block, step)
    return series(block, out)[block.index]


@lean
def log_likelihood(surface: Surface, point: Floats) -> float:
    """It is −inf wherever it is not finite."""
    value = output_at(surface, surface.likelihood[0], surface.likelihood[0].out, point)
    return value if abs(value) < inf else -inf


@lean
def value_with(surface: Surface, point: Floats, j: int, x: float) -> float:
    """The log-likelihood with one parameter changed. It is −inf beyond the bounds."""
    if not surface.climb[0].low[j] <= x <= surface.climb[0].high[j]:
        return -inf
    kept, point[j] = point[j], x
    value, point[j] = log_likelihood(surface, point), kept
    return value


@lean
def exceeds(value: float, other: float) -> bool:
    """Whether one log-likelihood is noticeably above another: by a tenth, and by more than their rounding."""
    return value > other + 0.1 + 1e-10 * abs(value)


@lean
def origin_of(surface: Surface, j: int) -> float:
    """Zero, or the end of a parameter's span that is nearest to it."""
    return surface.first[j] if surface.first[j] > 0 else surface.last[j] if surface.last[j] < 0 else 0.0


@lean
def copy(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
