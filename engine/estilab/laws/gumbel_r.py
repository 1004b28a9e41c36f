"""Gumbel's law of maxima: P(Z ≤ z) = exp(−exp(−z))."""

from math import pi

import numpy as np

from estilab.laws.family import LINE, Family, Triangle, Values
from estilab.laws.formulas import from_survival, given, log_share
from estilab.laws.jets import Value

_SLOPE = 1 - np.euler_gamma  # Γ′(2)


def log_density(z: Value) -> Value:
    return -z - np.exp(-z)


def tails(z: Value) -> tuple[Value, Value]:
    return from_survival(-np.exp(-z))[::-1]


def quantile(p: Value, q: Value) -> Value:
    return -np.log(-log_share(p, q))


def information() -> Triangle:
    return [[1], [-_SLOPE, pi**2 / 6 + _SLOPE**2]]


def moments() -> Values:
    return np.euler_gamma, pi**2 / 6


def start(x: Value, loc: Value, scale: Value) -> Values:
    """The best location for a rough scale."""
    scale, least = given(scale, abs(x - given(loc, x.mean())).mean()), x.min()
    return least - scale * np.log(np.exp((least - x) / scale).mean()), scale


family = Family("gumbel_r", {}, LINE, log_density, tails, quantile, information, moments, start)
