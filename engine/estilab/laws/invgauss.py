"""The inverse Gaussian law, with the mean mu and the shape 1."""

from math import nan

import numpy as np
from scipy import special

from estilab.compiler import Lanes, inline, sqrt, where
from estilab.kernels import Source
from estilab.laws.family import HALF_LINE, POSITIVE, Family, Triangle, Values
from estilab.laws.formulas import LOG_ROOT_TWO_PI, given, just_below, log_of_rest, with_unknown_end
from estilab.laws.jets import Value
from estilab.laws.uniform import uniform


def log_density(z: Value, mu: Value) -> Value:
    return -((z / mu - 1) ** 2) / (2 * z) - 1.5 * np.log(z) - LOG_ROOT_TWO_PI


def tails(z: Value, mu: Value) -> tuple[Value, Value]:
    root = np.sqrt(z)
    near, mirrored = (z / mu - 1) / root, 2 / mu + special.log_ndtr(-(z / mu + 1) / root)
    lower, upper = special.log_ndtr(near), special.log_ndtr(-near)
    return lower + np.log1p(np.exp(mirrored - lower)), upper + log_of_rest(mirrored - upper)


def information(mu: Value) -> Triangle:
    return [[1 / mu**3], [nan, nan], [1 / mu**2, nan, 1 / mu + 0.5]]


def moments(mu: Value) -> Values:
    return mu, mu**3, 3 * np.sqrt(mu)


def start(x: Value, mu: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, just_below(x))
    mean = (x - loc).mean()
    scale = given(scale, mean / (((x - loc) / mean - 1) ** 2 * mean / (x - loc)).mean() if mu is None else mean / mu)
    return mean / scale, loc, scale


@inline
def draw(source: Source, mu: float) -> Lanes:
    """Michael, Schucany and Haas (1976): one of the two roots of a chi-square, whose product is mu²."""
    half = mu / 2 * source.normal * source.normal
    ratio = 1 + half + sqrt(half * (half + 2))
    return where(uniform(source.stream) * (1 + ratio) < 1.0, mu * ratio, mu / ratio)


family = Family(
    "invgauss",
    {"mu": POSITIVE},
    HALF_LINE,
    log_density,
    tails,
    None,
    information,
    moments,
    start,
    draw,
    takes_normal=True,
    has_rivals=with_unknown_end,
    takes_logarithm=True,
)
