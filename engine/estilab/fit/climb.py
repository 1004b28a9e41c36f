"""What a search for the highest peak asks of a climber, which is a stage of its own."""

from numba import types

from estilab.compiler import Floats, Ints, Record
from estilab.kernels import Block


class Climb(Record):
    """One climb, from `point` to the nearest peak."""

    step: int  # the address of the climber's own step
    k: int
    places: Ints  # of the words from which the log-likelihood's step reads a point
    low: Floats
    high: Floats
    limitless: Floats  # a value from which an estimate counts as infinite
    method: int
    tolerance: float
    limit: int  # on the iterations
    to_beat: float  # the highest peak so far, or −inf
    point: Floats  # the start, and then the end
    h: Floats  # out: for each parameter, about a thousandth of its standard error with the others held
    factor: Floats  # out, where `smooth`: k × k, whose lower triangle is the Cholesky factor of the curvature
    value: float  # out: the log-likelihood there
    iterations: int  # out
    converged: int  # out: whether that is a peak, if only on a bound or a kink
    smooth: int  # out: whether it has standard errors
    levels_off: int  # out: whether it is no peak because the likelihood only levels off, as under separation


CLIMBER = types.int64(Block.one, Climb.one)
