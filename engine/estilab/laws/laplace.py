"""Laplace's law, with the density exp(−|z|)/2."""

import numpy as np

from estilab.laws.family import LINE, Family, Final, Triangle, Values
from estilab.laws.formulas import given
from estilab.laws.jets import Value


def log_density(z: Value) -> Value:
    return -abs(z) - np.log(2)


def softened(width: Value, z: Value) -> Value:
    return log_density(np.sqrt(z * z + width * width))


def tails(z: Value) -> tuple[Value, Value]:
    outer = -abs(z) - np.log(2)
    inner = np.log1p(-np.exp(outer))
    return np.where(z < 0, outer, inner), np.where(z < 0, inner, outer)


def quantile(p: Value, q: Value) -> Value:
    return np.where(p < q, 1.0, -1.0) * np.log(2 * np.minimum(p, q))


def information() -> Triangle:
    return [[1], [0, 1]]


def moments() -> Values:
    return 0.0, 2.0


def start(x: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, np.quantile(x, 0.5))
    return Final(loc), abs(x - loc).mean()


family = Family(
    "laplace",
    {},
    LINE,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    symmetric=True,
    rough=("loc",),
    softened=softened,
)
