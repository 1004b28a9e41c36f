"""Logarithm, exponential and conversions on lanes, which Numba lacks. Accurate to two ulps."""

from math import factorial, inf, nan, pi
from math import log as scalar_log
from typing import Any

import numpy as np

from estilab.compiler.lanes import REALS, Lanes, as_reals, as_words, floor, fma, maximum, polynomial, reals, where
from estilab.compiler.options import compiled_form, inline

_TWO_52 = 2.0**52  # adding it leaves a whole number in the low bits of the mantissa
_TWO_52_BITS = 0x4330000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
ONE_BITS = 0x3FF0000000000000
MANTISSA = 0x000FFFFFFFFFFFFF
_LN2 = scalar_log(2.0)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k times the first is exact

# Chebyshev fits, made with mpmath.chebyfit, on the range that each use below reduces to.
_TWICE_ATANH = (  # from s³ on
    *(0.666666666666667, 0.39999999999899444, 0.2857142862600327),
    *(0.22222211130259878, 0.18182889455674947, 0.15331710618210773, 0.14616585424888623),
)
_EXP = (
    *(1.0, 1.0, 0.5000000000000019, 0.1666666666666668, 0.04166666666648795, 0.008333333333319589),
    *(0.0013888888952352863, 0.00019841269890076403, 2.4801485441561313e-05, 2.755724088722987e-06),
    *(2.763265472252779e-07, 2.5110049204818658e-08),
)
_EXPM1 = tuple(1 / factorial(k) for k in range(1, 15))  # Taylor's series, over x
_SINE = (
    *(1.5707963267948966, -0.6459640975062443, 0.07969262624604301, -0.004681754132340976),
    *(0.0001604411507421909, -3.59864335298231e-06, 5.633933781537854e-08),
)
_COSINE = (
    *(1.0, -1.2337005501361513, 0.25366950789986475, -0.02086348073494657),
    *(0.000919259950041661, -2.520013526428479e-05, 4.6552961874867623e-07),
)


@inline
def to_reals(whole: Lanes) -> Lanes:
    """Words under 2⁵² as floats."""
    return as_reals(whole | _TWO_52_BITS) - _TWO_52


@inline
def to_words(x: Lanes) -> Lanes:
    """Floats from 0 to 2⁵², rounded to words."""
    return as_words(x + _TWO_52) & MANTISSA


@inline
def split_binary(x: Lanes) -> tuple[Lanes, Lanes]:
    """For normal positive floats: k and m, where x = 2ᵏ·m and m lies from √½ to √2."""
    shifted = as_words(x) + (ONE_BITS - _ROOT_HALF_BITS)
    k = as_reals((shifted >> 52) | _TWO_52_BITS) - (_TWO_52 + 1023)
    return k, as_reals((shifted & MANTISSA) + _ROOT_HALF_BITS)


@inline
def log_positive(x: Lanes) -> Lanes:
    """log x for normal positive floats: x = 2ᵏ·m, and log m = 2 atanh((m − 1)/(m + 1))."""
    k, m = split_binary(x)
    f = m - 1.0
    s = f / (m + 1.0)
    rest = fma(s * s, polynomial(s * s, _TWICE_ATANH), -f)  # 2s = f − s·f, and f has no rounding error
    return fma(k, _LN2, fma(s, rest, f))


@inline
def sine_cosine(quarters: Lanes) -> tuple[Lanes, Lanes]:
    """Of an angle in quarter turns, from −½ to ½."""
    square = quarters * quarters
    return quarters * polynomial(square, _SINE), polynomial(square, _COSINE)


@inline
def exp_bounded(x: Lanes) -> Lanes:
    """eˣ, held at 1e-307 or above. It does not guard against overflow."""
    held = maximum(-707.0, x)
    shifted = fma(held, 1 / _LN2, 1.5 * _TWO_52)
    k = shifted - 1.5 * _TWO_52
    rest = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, held))
    return as_reals((as_words(shifted) << 52) + ONE_BITS) * polynomial(rest, _EXP)


def log(x: float) -> Any:
    """log x for any x: lanes, a float or an array."""
    return np.log(x)


@compiled_form(log)
def _log(x: Any) -> Any:
    def on_lanes(x: Any) -> Any:
        tiny = x < 2.0**-1022
        ordinary = log_positive(where(tiny, x * _TWO_52, x)) - where(tiny, 52 * _LN2, 0.0)
        return where(x > 0.0, where(x < inf, ordinary, inf), where(x == 0.0, reals(-inf), nan))

    return on_lanes if x == REALS else lambda x: scalar_log(x)


@inline
def exp(x: Lanes) -> Lanes:
    """eˣ for any x. It is 0 where that is under 1e-307."""
    return where(x < -707.0, 0.0, where(x > 709.0, inf, exp_bounded(x)))


@inline
def log1p(x: Lanes) -> Lanes:
    """log(1 + x): the logarithm of the rounded sum, and a first-order term for what rounding lost."""
    rounded = 1.0 + x
    return log(rounded) + where((rounded > 0.0) & (x < 1.0), (x - (rounded - 1.0)) / rounded, 0.0)


@inline
def expm1(x: Lanes) -> Lanes:
    return where(abs(x) < 0.35, x * polynomial(x, _EXPM1), exp(x) - 1.0)


@inline
def sine_and_cosine(x: Lanes) -> tuple[Lanes, Lanes]:
    """Of an angle in radians. The error is about that of the angle's own last bit."""
    quarters = x * (2 / pi)
    whole = floor(quarters + 0.5)
    sine, cosine = sine_cosine(quarters - whole)
    quadrant = whole - 4 * floor(whole / 4)
    is_odd, sign = (quadrant == 1.0) | (quadrant == 3.0), where(quadrant > 1.5, -1.0, 1.0)
    return sign * where(is_odd, cosine, sine), sign * where(is_odd, -sine, cosine)


@inline
def x_log_ratio(x: float, y: float) -> Lanes:
    """x·log(x/y), which is 0 at x = 0."""
    return where(x == 0.0, 0.0, x * log(x / y))
