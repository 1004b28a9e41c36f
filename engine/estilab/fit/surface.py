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
    low: Floats
    high: Floats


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
def copy(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
