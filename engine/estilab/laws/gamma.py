"""The gamma law, with the density z^(a − 1)·exp(−z)/Γ(a)."""

from math import inf

import numpy as np
from scipy import special

from estilab.compiler import (
    Lanes,
    any_lane,
    every_lane,
    exp,
    fma,
    inline,
    jitable,
    log,
    mask_bits,
    minimum,
    reals,
    sqrt,
    where,
)
from estilab.compiler.lanes import polynomial
from estilab.compiler.maths import log_positive
from estilab.kernels import Source, Stream
from estilab.kernels.streams import unit, word_where
from estilab.laws.family import HALF_LINE, POSITIVE, Family, Triangle, Values
from estilab.laws.formulas import excess, given, just_below, log_poisson, with_unknown_end
from estilab.laws.jets import Value
from estilab.laws.norm import box_muller
from estilab.laws.uniform import uniform

_LOG_TAIL = tuple((-1) ** (k + 1) / k for k in range(4, 14))  # log(1 + t) from t⁴ on, over t⁴


def log_density(z: Value, a: Value) -> Value:
    return log_poisson(a, z) + np.log(a) - np.log(z)


def tails(z: Value, a: Value) -> tuple[Value, Value]:
    return np.log(special.gammainc(a, z)), np.log(special.gammaincc(a, z))


def quantile(p: Value, q: Value, a: Value) -> Value:
    return np.where(p < q, special.gammaincinv(a, p), special.gammainccinv(a, q))


def information(a: Value) -> Triangle:
    return [[special.polygamma(1, a)], [1 / (a - 1), np.where(a > 2, 1 / (a - 2), inf)], [1, 1, a]]


def moments(a: Value) -> Values:
    return a, a, 2 / np.sqrt(a)


def start(x: Value, a: Value, loc: Value, scale: Value) -> Values:
    """Minka's (2002) approximations, to the root of log a − ψ(a) = s and to the inverse of ψ."""
    loc = given(loc, just_below(x))
    mean = (x - loc).mean()
    if scale is None:
        s = excess((x - loc) / mean).mean()
        a = given(a, (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s))
        return a, loc, mean / a
    s = np.log((x - loc) / scale).mean()
    return np.where(s > -2.22, np.exp(s) + 0.5, -1 / (s + np.euler_gamma)), loc, scale


@inline
def _from_one_up(stream: Stream, shape: float, z: Lanes) -> Lanes:
    """A gamma of that shape, or of one more if it is under 1 (Marsaglia and Tsang, 2000).

    `z` is a fresh standard normal to try first. With t = z/√(9d), their test is log u < 3d·R(t), where R is
    log(1 + t) less its first three terms. In that form nothing cancels at large shapes, and R's bound makes
    logarithms rare.
    """
    d = where(shape < 1.0, shape + 1.0, shape) - 1 / 3
    c = 1 / sqrt(9 * d)
    result, pending, u = reals(0.0), every_lane(True), uniform(stream)
    while True:
        t = c * z
        root, square = 1.0 + t, t * t
        result = where(pending, d * root * (root * root), result)
        pending &= ~((1.0 - u) * minimum(root, 1.0) > 0.75 * d * (square * square))
        if not mask_bits(pending):
            break
        direct = log_positive(root) - t * fma(t, fma(t, 1 / 3, -0.5), 1.0)
        rest = where(abs(t) < 0.03, square * square * polynomial(t, _LOG_TAIL), direct)
        pending &= ~((root > 0.0) & (log_positive(u) < 3 * d * rest))
        if not mask_bits(pending):
            break
        first = word_where(stream, pending)
        z = box_muller(first, word_where(stream, pending))[0]
        u = unit(word_where(stream, pending))
    return result


@inline
def _log_shrinkage(stream: Stream, shape: float) -> Lanes:
    """G(a) = G(a + 1)·U^(1/a), which is 0 at a = 0."""
    is_small = every_lane(shape < 1.0)
    return where(is_small, log_positive(unit(word_where(stream, is_small))) / shape, 0.0)


@inline
def standard_gamma(stream: Stream, shape: float, z: Lanes) -> Lanes:
    result = _from_one_up(stream, shape, z)
    return result * exp(_log_shrinkage(stream, shape)) if any_lane(shape < 1.0) else result


@jitable
def log_standard_gamma(stream: Stream, shape: Lanes, z: Lanes) -> Lanes:
    """For ratios of gammas, which at small shapes would be 0/0."""
    result = log(_from_one_up(stream, shape, z))
    return result + _log_shrinkage(stream, shape) if any_lane(shape < 1.0) else result


@inline
def draw(source: Source, a: float) -> Lanes:
    return standard_gamma(source.stream, a, source.normal)


family = Family(
    "gamma",
    {"a": POSITIVE},
    HALF_LINE,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    draw,
    takes_normal=True,
    has_rivals=with_unknown_end,
    takes_logarithm=True,
)
