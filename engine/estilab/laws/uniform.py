"""The uniform law, from loc to loc + scale."""

from math import inf

import numpy as np

from estilab.compiler import Lanes, inline
from estilab.compiler.library.generator import word
from estilab.kernels import Stream
from estilab.kernels.streams import unit
from estilab.laws.family import Family, Final, Triangle, Values
from estilab.laws.formulas import given
from estilab.laws.jets import Value


def log_density(z: Value) -> Value:
    return 0 * z


def tails(z: Value) -> tuple[Value, Value]:
    return np.log(z), np.log1p(-z)


def quantile(p: Value, q: Value) -> Value:
    return p


def information() -> Triangle:
    return [[inf], [0, inf]]


def moments() -> Values:
    return 0.5, 1 / 12


def start(x: Value, loc: Value, scale: Value) -> Values:
    """With a known scale, every place that holds the data is as likely. It takes the middle one."""
    loc = given(loc, x.min() if scale is None else (x.min() + x.max() - scale) / 2)
    return Final(loc), Final((x - loc).max())


@inline
def uniform(stream: Stream) -> Lanes:
    return unit(word(stream))


family = Family(
    "uniform",
    {},
    (0.0, 1.0),
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    rough=("loc", "scale"),
)
