"""The generalised Pareto law: P(Z > z) = (1 + cz)^(−1/c)."""

from math import inf, nan

import numpy as np

from estilab.laws.family import REAL, Family, Final, Triangle, Values
from estilab.laws.formulas import expm1_over, from_survival, given, log1p_over, log_share
from estilab.laws.jets import Value


def support(c: Value) -> tuple[Value, Value]:
    return 0.0, np.where(c < 0, -1 / c, inf)


def log_density(z: Value, c: Value) -> Value:
    return -(1 + c) * z * log1p_over(c * z)


def tails(z: Value, c: Value) -> tuple[Value, Value]:
    return from_survival(-z * log1p_over(c * z))


def quantile(p: Value, q: Value, c: Value) -> Value:
    exponential = -log_share(q, p)
    return exponential * expm1_over(c * exponential)


def information(c: Value) -> Triangle:
    unit = np.where(c > -0.5, 1 / ((1 + c) * (1 + 2 * c)), inf)
    return [[2 * unit], [0, inf], [unit, 0, np.where(c > -0.5, 1 / (1 + 2 * c), inf)]]


def moments(c: Value) -> Values:
    found = 1 / (1 - c), 1 / ((1 - c) ** 2 * (1 - 2 * c)), 2 * (1 + c) * np.sqrt(1 - 2 * c) / (1 - 3 * c)
    return [np.where(order * c < 1, x, nan) for order, x in enumerate(found, 1)]


def start(x: Value, c: Value, loc: Value, scale: Value) -> Values:
    """An exponential, whose support holds any data."""
    loc, c = given(loc, x.min()), given(c, 0.0)
    return c, Final(loc), np.maximum((x - loc).mean(), -1.1 * c * (x - loc).max())


family = Family(
    "genpareto",
    {"c": REAL},
    support,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    rough=("loc",),
    has_rivals=lambda unknown: "c" in unknown,
)
