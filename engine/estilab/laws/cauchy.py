"""Cauchy's law, which has no moments."""

from math import pi

import numpy as np

from estilab.compiler import Lanes, inline, where
from estilab.compiler.library.generator import word
from estilab.compiler.maths import sine_cosine
from estilab.kernels import Source, Stream
from estilab.kernels.streams import unit
from estilab.laws.family import LINE, Family, Triangle, Values
from estilab.laws.formulas import half_spread
from estilab.laws.jets import Value


def log_density(z: Value) -> Value:
    return -np.log(1 + z * z) - np.log(pi)


def tails(z: Value) -> tuple[Value, Value]:
    return np.log(np.arctan2(1.0, -z) / pi), np.log(np.arctan2(1.0, z) / pi)


def quantile(p: Value, q: Value) -> Value:
    angle = pi * np.minimum(p, q)
    return np.where(p < q, -1.0, 1.0) * np.cos(angle) / np.sin(angle)


def information() -> Triangle:
    return [[0.5], [0, 0.5]]


def start(x: Value, loc: Value, scale: Value) -> Values:
    return np.quantile(x, 0.5), half_spread(x)


@inline
def cauchy_from(bits: Lanes) -> Lanes:
    """The tangent of a uniform angle. Half the draws are reciprocals, which keeps the tails precise."""
    sine, cosine = sine_cosine(unit(bits) - 0.5)
    far = (bits & 1) == 1
    return where(far, cosine, sine) / where(far, sine, cosine)


@inline
def standard_cauchy(stream: Stream) -> Lanes:
    return cauchy_from(word(stream))


@inline
def draw(source: Source) -> Lanes:
    return standard_cauchy(source.stream)


family = Family(
    "cauchy",
    {},
    LINE,
    log_density,
    tails,
    quantile,
    information,
    None,
    start,
    draw,
    symmetric=True,
    has_rivals=lambda unknown: "scale" not in unknown,
)
