"""The binomial law: the successes in n trials."""

from math import inf

import numpy as np
from numba import types
from scipy import special

from estilab.compiler import REALS, Lanes, by_type, minimum, reals, where
from estilab.functions import Function
from estilab.kernels import Source
from estilab.laws.counts import binomial, own_counts
from estilab.laws.family import COUNT, PROBABILITY, Family, Triangle, Values
from estilab.laws.formulas import log_binomial
from estilab.laws.jets import Value


def log_density(k: Value, n: Value, p: Value) -> Value:
    return log_binomial(k, n - k, p, 1 - p)


def tails(k: Value, n: Value, p: Value) -> tuple[Value, Value]:
    return np.log(special.betaincc(k + 1, n - k, p)), np.log(special.betainc(k + 1, n - k, p))


def information(n: Value, p: Value) -> Triangle:
    return [[inf], [0, np.where(n > 0, n / (p * (1 - p)), 0)], [0, 0, inf]]


def moments(n: Value, p: Value) -> Values:
    return (n * p,)


def start(x: Value, n: Value, p: Value, loc: Value) -> Values:
    return n, (x - loc).mean() / n, loc


@by_type
def draw(source: types.Type, n: types.Type, p: types.Type) -> Function:
    def each_its_own(source: Source, n: Lanes, p: Lanes) -> Lanes:
        rarer = reals(minimum(p, 1.0 - p))
        count = own_counts(source.stream, reals(n), rarer, n * rarer)
        return where(p > 0.5, n - count, count)

    return each_its_own if REALS in (n, p) else lambda source, n, p: binomial(source.stream, n, p, source.room)


family = Family(
    "binom",
    {"n": COUNT, "p": PROBABILITY},
    lambda n, p: (0.0, n),
    log_density,
    tails,
    None,
    information,
    moments,
    start,
    draw,
    discrete=True,
    nodes=lambda n, p: ([n * p], [1.0]),
)
