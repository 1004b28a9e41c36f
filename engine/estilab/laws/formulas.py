"""Pieces of the laws' formulas, in forms that keep their digits, and their derivatives', at extreme parameters."""

from collections.abc import Collection
from math import factorial, log, pi, prod

import numpy as np

from estilab.laws.jets import Value

LOG_ROOT_TWO_PI = log(2 * pi) / 2
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)  # B₂ₖ/(2k(2k − 1)), last first
_SHIFT = 8  # from which that series is exact in float64
_NEAR_ZERO = 0.05
_LOG1P_OVER = tuple((-1) ** k / (k + 1) for k in range(14, -1, -1))
_EXPM1_OVER = tuple(1 / factorial(k + 1) for k in range(9, -1, -1))
_BESSEL_TURN = 20.0  # from the power series of I₀ to the asymptotic one
_BESSEL_POWERS = tuple(1 / factorial(k) ** 2 for k in range(36, -1, -1))
_BESSEL_ASYMPTOTIC = tuple(prod(range(1, 2 * k, 2)) ** 2 / (factorial(k) * 8**k) for k in range(22, -1, -1))


def stirling_rest(a: Value) -> Value:
    """log Γ(a), less (a − ½)·log a − a + log √2π."""
    is_small = a < _SHIFT
    shifted = np.where(is_small, a + _SHIFT, a)
    inverse, rising = 1 / shifted, prod(shifted - i for i in range(1, _SHIFT))
    steps = (shifted - 0.5) * np.log(shifted) - (a + 0.5) * np.log(a) - np.log(rising) - _SHIFT
    return inverse * np.polyval(_STIRLING, inverse * inverse) + np.where(is_small, steps, 0.0)


def log_gamma(a: Value) -> Value:
    return stirling_rest(a) + (a - 0.5) * np.log(a) - a + LOG_ROOT_TWO_PI


def excess(ratio: Value) -> Value:
    """r − 1 − log r."""
    return ratio - 1 - np.log(ratio)


def log_poisson(x: Value, mean: Value) -> Value:
    """log(meanˣ·e^−mean/x!) for any real x above 0, in Loader's (2000) form, where no large terms cancel."""
    return -x * excess(mean / x) - (np.log(x) / 2 + LOG_ROOT_TWO_PI + stirling_rest(x))


def log_poisson_from_zero(x: Value, mean: Value) -> Value:
    return np.where(x > 0, log_poisson(x, mean), -mean)


def log_binomial(x: Value, y: Value, p: Value, q: Value) -> Value:
    """The log of the chance of x successes and y failures: two Poisson counts, given their sum."""
    n = x + y
    return log_poisson_from_zero(x, n * p) + log_poisson_from_zero(y, n * q) - log_poisson_from_zero(n, n)


def log1p_over(t: Value) -> Value:
    """log(1 + t)/t."""
    return np.where(abs(t) < _NEAR_ZERO, np.polyval(_LOG1P_OVER, t), np.log1p(t) / t)


def expm1_over(t: Value) -> Value:
    """(eᵗ − 1)/t."""
    return np.where(abs(t) < _NEAR_ZERO, np.polyval(_EXPM1_OVER, t), np.expm1(t) / t)


def log_i0e(x: Value) -> Value:
    """log I₀(x) − x, for x from 0 up."""
    is_near = x < _BESSEL_TURN
    near, far = np.polyval(_BESSEL_POWERS, x * x / 4), np.polyval(_BESSEL_ASYMPTOTIC, 1 / x) / np.sqrt(2 * pi * x)
    return np.log(np.where(is_near, near, far)) - np.where(is_near, x, 0.0)


def log_share(p: Value, q: Value) -> Value:
    """log p, precise even where p has been rounded to nearly 1 and q = 1 − p has not."""
    return np.log(p) + ((1 - p) - q)


def log_of_rest(log_p: Value) -> Value:
    """log(1 − p)."""
    return np.where(log_p < -0.7, np.log1p(-np.exp(log_p)), np.log(-np.expm1(log_p)))


def from_survival(log_survival: Value) -> tuple[Value, Value]:
    return log_of_rest(log_survival), log_survival


def given(known: Value | None, otherwise: Value) -> Value:
    return otherwise if known is None else known


def just_below(x: Value) -> Value:
    """A start for the lower end of the support."""
    return x.min() - x.std() / np.sqrt(x.size)


def half_spread(x: Value) -> Value:
    """Half the distance between the quartiles, unless they are tied."""
    half = (np.quantile(x, 0.75) - np.quantile(x, 0.25)) / 2
    return np.where(half > 0, half, x.std())


def with_unknown_end(unknown: Collection[str]) -> bool:
    """For `has_rivals`: a law on a half-line has one peak, unless its `loc` is unknown."""
    return "loc" in unknown
