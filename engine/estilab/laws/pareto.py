"""Pareto's law: P(Z > z) = z^−b, from 1 up."""

from math import inf, nan

import numpy as np

from estilab.laws.family import POSITIVE, Family, Final, Triangle, Values
from estilab.laws.formulas import from_survival, given, half_spread, log_share, with_unknown_end
from estilab.laws.jets import Value

_ROUNDING = 2.0**-50  # keeps the least observation inside the support


def log_density(z: Value, b: Value) -> Value:
    return np.log(b) - (b + 1) * np.log(z)


def tails(z: Value, b: Value) -> tuple[Value, Value]:
    return from_survival(-b * np.log(z))


def quantile(p: Value, q: Value, b: Value) -> Value:
    return np.exp(-log_share(q, p) / b)


def information(b: Value) -> Triangle:
    return [[1 / b**2], [0, inf], [0, 0, inf]]


def moments(b: Value) -> Values:
    variance, skewness = b / ((b - 1) ** 2 * (b - 2)), 2 * (b + 1) / (b - 3) * np.sqrt((b - 2) / b)
    return np.where(b > 1, b / (b - 1), nan), np.where(b > 2, variance, nan), np.where(b > 3, skewness, nan)


def start(x: Value, b: Value, loc: Value, scale: Value) -> Values:
    """The support starts at the least observation, whichever parameter moves it there."""
    least = x.min()
    if loc is None:
        scale = given(scale, 2 * half_spread(x))
        return 1 / np.log1p((x - least) / scale).mean(), Final(least - _ROUNDING * abs(least), -1 - _ROUNDING), scale
    scale = given(scale, least - loc)
    return 1 / np.log((x - loc) / scale).mean(), loc, Final(scale)


family = Family(
    "pareto",
    {"b": POSITIVE},
    (1.0, inf),
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    rough=("loc", "scale"),
    has_rivals=with_unknown_end,
    takes_logarithm=True,
)
