"""Poisson's law, with the mean mu."""

from math import inf

import numpy as np
from numba import types
from scipy import special

from estilab.compiler import REALS, by_type, reals
from estilab.functions import Function
from estilab.laws.counts import draw_count, own_counts, poisson_law
from estilab.laws.family import COUNT, HALF_LINE, Family, Range, Triangle, Values
from estilab.laws.formulas import log_poisson_from_zero
from estilab.laws.jets import Value


def log_density(k: Value, mu: Value) -> Value:
    return log_poisson_from_zero(k, mu)


def tails(k: Value, mu: Value) -> tuple[Value, Value]:
    return np.log(special.gammaincc(k + 1, mu)), np.log(special.gammainc(k + 1, mu))


def information(mu: Value) -> Triangle:
    return [[1 / mu], [0, inf]]


def log_products(true: Values, one: Values, other: Values) -> Value | None:
    if np.any(one[1] != true[1]) or np.any(other[1] != true[1]):
        return None
    product = (one[0] - true[0]) * (other[0] - true[0])
    return np.where(product == 0, 0.0, product / true[0])


def moments(mu: Value) -> Values:
    return (mu,)


def start(x: Value, mu: Value, loc: Value) -> Values:
    return (x - loc).mean(), loc


@by_type
def draw(source: types.Type, mu: types.Type) -> Function:
    if mu == REALS:
        return lambda source, mu: own_counts(source.stream, reals(inf), reals(0.0), mu)
    return lambda source, mu: draw_count(source.stream, poisson_law(source.room, mu))


family = Family(
    "poisson",
    {"mu": Range(0, COUNT.high, "[]")},
    HALF_LINE,
    log_density,
    tails,
    None,
    information,
    moments,
    start,
    draw,
    discrete=True,
    log_products=log_products,
    nodes=lambda mu: ([mu], [1.0]),
)
