"""Bernoulli's law: 1 with the probability p, and otherwise 0."""

from math import inf

import numpy as np

from estilab.compiler import Lanes, inline, mask_bits, where, words
from estilab.kernels import Source, Stream
from estilab.kernels.streams import word_where
from estilab.laws.family import PROBABILITY, Family, Triangle, Values
from estilab.laws.jets import Value
from estilab.laws.uniform import uniform


def log_density(k: Value, p: Value) -> Value:
    return np.log(np.where(k > 0, p, 1 - p))


def tails(k: Value, p: Value) -> tuple[Value, Value]:
    return np.log1p(-p), np.log(p)


def quantile(below: Value, above: Value, p: Value) -> Value:
    return np.where(above < p, 1.0, 0.0)


def information(p: Value) -> Triangle:
    return [[1 / (p * (1 - p))], [0, inf]]


def moments(p: Value) -> Values:
    return (p,)


def start(x: Value, p: Value, loc: Value) -> Values:
    return (x - loc).mean(), loc


@inline
def bernoulli(stream: Stream, p: float) -> Lanes:
    return where(uniform(stream) < p, 1.0, 0.0)


@inline
def bernoulli_bits(stream: Stream, p: float, wanted: int) -> Lanes:
    """Independent Bernoulli(p) draws in the bits that `wanted` sets.

    Each bit position compares a uniform with p, one binary digit at a time, and is decided at the
    first digit that differs. That takes about eight words for 64 draws, and is exact for any float.
    """
    if p >= 1.0:
        return words(wanted)
    ones, undecided, rest = words(0), words(wanted), p
    while rest > 0.0:
        pending = undecided != 0
        if not mask_bits(pending):
            break
        digits = word_where(stream, pending)
        rest *= 2.0
        if rest >= 1.0:
            rest -= 1.0
            ones |= undecided & ~digits
        undecided &= digits
    return ones


@inline
def draw(source: Source, p: float) -> Lanes:
    return bernoulli(source.stream, p)


family = Family(
    "bernoulli",
    {"p": PROBABILITY},
    (0.0, 1.0),
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    draw,
    discrete=True,
    nodes=lambda p: ([0.0, 1.0], [1 - p, p]),
)
