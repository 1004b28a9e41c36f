"""Von Mises' law of angles, with a density in proportion to exp(kappa·cos z). Its data lie within ±π."""

from math import inf, pi

import numpy as np
from scipy import special

from estilab.compiler import Lanes, any_lane, every_lane, exp, inline, reals, sqrt, where
from estilab.compiler.tracing import traced
from estilab.kernels import Source
from estilab.kernels.streams import unit, word_where
from estilab.laws.cauchy import cauchy_from
from estilab.laws.family import LINE, NON_NEGATIVE, Family, Range, Triangle, Values
from estilab.laws.formulas import LOG_ROOT_TWO_PI, given, log_i0e
from estilab.laws.jets import Value

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


def log_density(z: Value, kappa: Value) -> Value:
    return -2 * kappa * np.sin(z / 2) ** 2 - (2 * LOG_ROOT_TWO_PI + log_i0e(kappa))


def tails(z: Value, kappa: Value) -> tuple[Value, Value]:
    """Within ±π, by Gauss's rule over the nearer tail, as far as the density matters."""
    angle = np.minimum(abs(z), pi)
    reach = np.sin(angle / 2) ** 2 + 20 / kappa  # sin² of half the angle at which the density is e^40 times less
    half = np.where(reach < 1, np.arctan2(np.sqrt(reach), np.sqrt(1 - reach)), pi / 2) - angle / 2
    terms = (w * np.exp(log_density(angle + half * (1 + x), kappa)) for x, w in zip(_NODES, _WEIGHTS, strict=True))
    outer = half * sum(terms)
    return np.log(np.where(z < 0, outer, 1 - outer)), np.log(np.where(z < 0, 1 - outer, outer))


def information(kappa: Value) -> Triangle:
    length = special.i1e(kappa) / special.i0e(kappa)
    of_kappa = np.where(kappa > 0, 1 - length / kappa - length**2, 0.5)
    series = np.polyval([25 / 32, 3 / 8, 1 / 4, 1 / 2, 0, 0], 1 / kappa)  # for where those terms cancel
    return [[np.where(kappa < 1000, of_kappa, series)], [0, kappa * length], [0, 0, inf]]


def start(x: Value, kappa: Value, loc: Value, scale: Value) -> Values:
    """The mean direction, and Banerjee's (2005) approximation from the mean length."""
    loc = given(loc, np.arctan2(np.sin(x).mean(), np.cos(x).mean()))
    lack = np.minimum(2 * (np.sin((x - loc) / 2) ** 2).mean(), 1.0)
    return (1 - lack) * (2 - (1 - lack) ** 2) / (lack * (2 - lack)), loc, 1.0


_angle = traced(lambda tangent: 2 * np.arctan(tangent))


@inline
def draw(source: Source, kappa: float) -> Lanes:
    """Best and Fisher's (1979) rejection from a wrapped Cauchy, by the half angle's tangent: nothing cancels."""
    root = sqrt(1 + 4 * kappa * kappa)
    narrowness = 1 / (2 * kappa + root)
    result, pending = reals(0.0), every_lane(True)
    while any_lane(pending):
        tangent = sqrt(narrowness) * cauchy_from(word_where(source.stream, pending))
        c = (1 + root) * narrowness / (1 + narrowness) + 2 * kappa / (1 + 1 / (tangent * tangent))
        result = where(pending, tangent, result)
        pending &= unit(word_where(source.stream, pending)) > c * exp(1 - c)
    return _angle((result,))


family = Family(
    "vonmises",
    {"kappa": NON_NEGATIVE},
    LINE,
    log_density,
    tails,
    None,
    information,
    None,
    start,
    draw,
    period=2 * pi,
    own_ranges={"scale": Range(1, 1, "[]")},
)
