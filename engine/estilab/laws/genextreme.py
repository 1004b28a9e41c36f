"""The generalised extreme value law: P(Z ≤ z) = exp(−(1 − cz)^(1/c)). SciPy's c is the usual −ξ."""

from math import inf, nan, pi

import numpy as np
from scipy import special

from estilab.laws import gumbel_r
from estilab.laws.family import REAL, Family, Triangle, Values
from estilab.laws.formulas import expm1_over, given, log1p_over, log_gamma
from estilab.laws.jets import Value

_ORDERS = np.arange(32, 1, -1)
_LOG_GAMMA = special.zeta(_ORDERS) * (-1.0) ** _ORDERS / _ORDERS  # log Γ(1 + c), from c² on
_CIRCLE = np.exp(2j * pi * (np.arange(32) + 0.5) / 32) / 8


def support(c: Value) -> tuple[Value, Value]:
    return np.where(c < 0, 1 / c, -inf), np.where(c > 0, 1 / c, inf)


def _gumbel(z: Value, c: Value) -> Value:
    return z * log1p_over(-c * z)


def log_density(z: Value, c: Value) -> Value:
    y = _gumbel(z, c)
    return gumbel_r.log_density(y) + c * y


def tails(z: Value, c: Value) -> tuple[Value, Value]:
    return gumbel_r.tails(_gumbel(z, c))


def quantile(p: Value, q: Value, c: Value) -> Value:
    y = gumbel_r.quantile(p, q)
    return y * expm1_over(-c * y)


def _prescott_walden(c: Value) -> Value:
    """Their (1980) information, whose terms cancel near c = 0."""
    g = special.gamma(2 - c)
    p, q, slope = (
        (1 - c) ** 2 * special.gamma(1 - 2 * c),
        g * (special.digamma(1 - c) - (1 - c) / c),
        1 - np.euler_gamma,
    )
    of_shape = (pi**2 / 6 + (slope - 1 / c) ** 2 + 2 * q / c + p / c**2) / c**2
    with_scale = (slope - (1 - g) / c - q - p / c) / c**2
    return np.array([of_shape, -(q + p / c) / c, p, with_scale, (p - g) / c, (1 - 2 * g + p) / c**2])


def information(c: Value) -> Triangle:
    """Near 0 it is the mean over a circle in the complex plane, as any analytic function is."""
    around = _prescott_walden(np.add.outer(c, _CIRCLE)).mean(axis=-1).real
    entries = np.where(c < 0.5, np.where(abs(c) < 0.06, around, _prescott_walden(c)), inf)
    return [list(entries[:1]), list(entries[1:3]), list(entries[3:])]


def power_moments(c: Value) -> Values:
    """Of Eᶜ, for an exponential E: log(mean)/c, variance/(c·mean)², and the skewness times the sign of c."""
    first, second, third = (log_gamma(1 + order * c) for order in (1, 2, 3))
    is_near = abs(c) < 0.08
    log_mean = np.where(is_near, c * np.polyval(_LOG_GAMMA, c) - np.euler_gamma, first / c)
    two = np.where(is_near, np.polyval(_LOG_GAMMA * (2.0**_ORDERS - 2), c), (second - 2 * first) / c**2)
    series = (_LOG_GAMMA * (3.0**_ORDERS - 3 * 2.0**_ORDERS + 3))[:-1]
    three = np.where(is_near, np.polyval(series, c), (third - 3 * second + 3 * first) / c**3)
    spread, ratio = two * expm1_over(two * c**2), np.exp(two * c**2)
    return log_mean, spread, (ratio**3 * three * expm1_over(three * c**3) + c * spread**2 * (ratio + 2)) / spread**1.5


def moments(c: Value) -> Values:
    log_mean, spread, skewness = power_moments(c)
    found = -log_mean * expm1_over(c * log_mean), spread * np.exp(2 * c * log_mean), -skewness
    return [np.where(order * c > -1, x, nan) for order, x in enumerate(found, 1)]


def start(x: Value, c: Value, loc: Value, scale: Value) -> Values:
    """Gumbel's law, whose support holds any data. For a known shape it is widened or moved until it does too."""
    centre, width = gumbel_r.start(x, loc, scale)
    if c is None:
        return 0.0, centre, width
    reach = (c * (x - given(loc, centre))).max()
    if scale is None:
        return c, centre, np.maximum(width, 1.5 * reach)
    return c, np.where(reach > 0.7 * scale, centre + (reach - 0.7 * scale) / c, centre), scale


family = Family(
    "genextreme",
    {"c": REAL},
    support,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    has_rivals=lambda unknown: True,
)
