"""Rayleigh's law, with the density z·exp(−z²/2)."""

from math import inf, pi

import numpy as np

from estilab.compiler import Lanes, inline, sqrt
from estilab.kernels import Source, Stream
from estilab.laws.expon import exponential
from estilab.laws.family import HALF_LINE, Family, Triangle, Values
from estilab.laws.formulas import from_survival, given, just_below, log_share
from estilab.laws.jets import Value


def log_density(z: Value) -> Value:
    return np.log(z) - z * z / 2


def tails(z: Value) -> tuple[Value, Value]:
    return from_survival(-z * z / 2)


def quantile(p: Value, q: Value) -> Value:
    return np.sqrt(-2 * log_share(q, p))


def information() -> Triangle:
    return [[inf], [0, 4]]


def moments() -> Values:
    return np.sqrt(pi / 2), 2 - pi / 2


def start(x: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, just_below(x))
    return loc, np.sqrt(((x - loc) ** 2).mean() / 2)


@inline
def with_squared_scale(stream: Stream, squared_scale: float) -> Lanes:
    return sqrt(2 * squared_scale * exponential(stream))


@inline
def draw(source: Source) -> Lanes:
    return with_squared_scale(source.stream, 1.0)


family = Family(
    "rayleigh", {}, HALF_LINE, log_density, tails, quantile, information, moments, start, draw, takes_logarithm=True
)
