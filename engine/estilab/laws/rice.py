"""Rice's law: the length of a standard normal vector in the plane, whose mean has the length b."""

from math import inf, nan, pi

import numpy as np
from scipy import special

from estilab.compiler import Lanes, inline, sqrt
from estilab.kernels import Source
from estilab.laws.family import HALF_LINE, NON_NEGATIVE, Family, Triangle, Values
from estilab.laws.formulas import given, just_below, log_i0e
from estilab.laws.jets import Value
from estilab.laws.norm import normal_pair


def log_density(z: Value, b: Value) -> Value:
    return np.log(z) - (z - b) ** 2 / 2 + log_i0e(z * b)


def tails(z: Value, b: Value) -> tuple[Value, Value]:
    lower = special.chndtr(z * z, 2.0, b * b)
    return np.log(lower), np.log1p(-lower)


def information(b: Value) -> Triangle:
    return [[nan], [nan, inf], [nan, nan, nan]]


def moments(b: Value) -> Values:
    """The odd moments are Laguerre functions of half order."""
    square = b * b
    even, odd = special.i0e(square / 4), special.i1e(square / 4)
    mean = np.sqrt(pi / 8) * ((2 + square) * even + square * odd)
    cube = np.sqrt(pi / 8) * ((6 + 6 * square + square * square) * even + square * (4 + square) * odd)
    variance = 2 + square - mean * mean
    return mean, variance, (cube - 3 * mean * variance - mean**3) / variance**1.5


def start(x: Value, b: Value, loc: Value, scale: Value) -> Values:
    """From the second and the fourth moment."""
    loc = given(loc, just_below(x))
    squares = (x - loc) ** 2
    power = squares.mean()
    if scale is None:
        spread = np.minimum((squares / power).var(), 1.0)
        noise = spread / (1 + np.sqrt(1 - spread)) if b is None else 2 / (2 + b * b)
        return np.sqrt(2 * (1 - noise) / noise), loc, np.sqrt(power * noise / 2)
    return np.sqrt(np.maximum(power / scale**2 - 2, 0.0)), loc, scale


@inline
def draw(source: Source, b: float) -> Lanes:
    y, z = normal_pair(source.stream)
    return sqrt((b + y) * (b + y) + z * z)


family = Family(
    "rice",
    {"b": NON_NEGATIVE},
    HALF_LINE,
    log_density,
    tails,
    None,
    information,
    moments,
    start,
    draw,
    has_rivals=lambda unknown: len(unknown) > 1,
    takes_logarithm=True,
)
