"""Weibull's law: P(Z > z) = exp(−zᶜ)."""

from math import inf, pi

import numpy as np
from scipy import special

from estilab.laws.family import HALF_LINE, POSITIVE, Family, Triangle, Values
from estilab.laws.formulas import from_survival, given, just_below, log_share, with_unknown_end
from estilab.laws.genextreme import power_moments
from estilab.laws.jets import Value

_SLOPE = 1 - np.euler_gamma  # Γ′(2)


def log_density(z: Value, c: Value) -> Value:
    logs = np.log(z)
    power = c * logs
    return np.log(c) + (power - logs) - np.exp(power)


def tails(z: Value, c: Value) -> tuple[Value, Value]:
    return from_survival(-(z**c))


def quantile(p: Value, q: Value, c: Value) -> Value:
    return (-log_share(q, p)) ** (1 / c)


def information(c: Value) -> Triangle:
    moment = special.gamma(2 - 1 / c)
    with_loc = moment * (1 / (c - 1) - special.digamma(2 - 1 / c))
    of_loc = np.where(c > 2, (c - 1) ** 2 * special.gamma(1 - 2 / c), inf)
    return [[(pi**2 / 6 + _SLOPE**2) / c**2], [with_loc, of_loc], [-_SLOPE, c * c * moment, c * c]]


def moments(c: Value) -> Values:
    log_mean, spread, skewness = power_moments(1 / c)
    mean = np.exp(log_mean / c)
    return mean, spread * (mean / c) ** 2, skewness


def start(x: Value, c: Value, loc: Value, scale: Value) -> Values:
    """From the mean and the spread of the logarithms, which follow Gumbel's law."""
    loc = given(loc, just_below(x))
    logs = np.log(x - loc)
    centre = logs.mean() if scale is None else np.log(scale)
    c = given(c, pi / np.sqrt(6 * ((logs - centre) ** 2).mean()))
    return c, loc, np.exp(centre + np.euler_gamma / c)


family = Family(
    "weibull_min",
    {"c": POSITIVE},
    HALF_LINE,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    has_rivals=with_unknown_end,
    takes_logarithm=True,
)
