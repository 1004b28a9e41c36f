"""The lognormal law: log z is normal, with the standard deviation s."""

import numpy as np

from estilab.compiler import Lanes, exp, inline
from estilab.kernels import Source
from estilab.laws import norm
from estilab.laws.family import HALF_LINE, POSITIVE, Family, Triangle, Values
from estilab.laws.formulas import given, just_below, with_unknown_end
from estilab.laws.jets import Value


def log_density(z: Value, s: Value) -> Value:
    logs = np.log(z)
    return norm.log_density(logs / s) - logs - np.log(s)


def tails(z: Value, s: Value) -> tuple[Value, Value]:
    return norm.tails(np.log(z) / s)


def quantile(p: Value, q: Value, s: Value) -> Value:
    return np.exp(s * norm.quantile(p, q))


def information(s: Value) -> Triangle:
    mean = np.exp(s * s / 2)
    return [[2 / s**2], [-2 * mean / s, mean**4 * (1 + 1 / s**2)], [0, mean / s**2, 1 / s**2]]


def moments(s: Value) -> Values:
    spread = np.expm1(s * s)
    return np.exp(s * s / 2), spread * (spread + 1), (spread + 3) * np.sqrt(spread)


def start(x: Value, s: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, just_below(x))
    centre, s = norm.start(np.log(x - loc), None if scale is None else np.log(scale), s)
    return s, loc, np.exp(centre)


@inline
def draw(source: Source, s: float) -> Lanes:
    return exp(s * source.normal)


family = Family(
    "lognorm",
    {"s": POSITIVE},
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
