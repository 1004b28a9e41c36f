"""The beta law, with a density in proportion to z^(a − 1)·(1 − z)^(b − 1)."""

from math import inf

import numpy as np
from scipy import special

from estilab.compiler import Lanes, exp, inline, reals
from estilab.kernels import Source
from estilab.laws.family import POSITIVE, Family, Triangle, Values
from estilab.laws.formulas import given, just_below, log_binomial
from estilab.laws.gamma import log_standard_gamma
from estilab.laws.jets import Value
from estilab.laws.norm import normal_pair


def log_density(z: Value, a: Value, b: Value) -> Value:
    return log_binomial(a, b, z, 1 - z) + np.log(a * b / (a + b)) - np.log(z) - np.log1p(-z)


def tails(z: Value, a: Value, b: Value) -> tuple[Value, Value]:
    return np.log(special.betainc(a, b, z)), np.log(special.betaincc(a, b, z))


def quantile(p: Value, q: Value, a: Value, b: Value) -> Value:
    return np.where(p < q, special.betaincinv(a, b, p), special.betainccinv(a, b, q))


def information(a: Value, b: Value) -> Triangle:
    """`loc` moves both ends of the support, and `scale` the upper one."""
    both, across = special.polygamma(1, a + b), a + b - 1
    lower, upper = np.where(a > 2, b * across / (a - 2), inf), np.where(b > 2, a * across / (b - 2), inf)
    return [
        [special.polygamma(1, a) - both],
        [-both, special.polygamma(1, b) - both],
        [b / (a - 1) + 1, -a / (b - 1) - 1, lower + 2 * across + upper],
        [1, -a / (b - 1), across + upper, upper],
    ]


def moments(a: Value, b: Value) -> Values:
    n = a + b
    skewness = 2 * (b - a) * np.sqrt((n + 1) / (a * b)) / (n + 2)
    kurtosis = 6 * ((a - b) ** 2 * (n + 1) / (a * b) - (n + 2)) / ((n + 2) * (n + 3))
    return a / n, a * b / (n * n * (n + 1)), skewness, kurtosis


def start(x: Value, a: Value, b: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, just_below(x) if scale is None else (x.min() + x.max() - scale) / 2)
    scale = given(scale, -just_below(loc - x))
    z = (x - loc) / scale
    mean, rest = z.mean(), (1 - z).mean()
    if a is None and b is None:
        size = (z * (1 - z)).mean() / z.var()
        return mean * size, rest * size, loc, scale
    return given(b, 1.0) * mean / rest, given(a, 1.0) * rest / mean, loc, scale


@inline
def draw(source: Source, a: float, b: float) -> Lanes:
    y, z = normal_pair(source.stream)
    first = log_standard_gamma(source.stream, reals(a), y)
    return 1 / (1 + exp(log_standard_gamma(source.stream, reals(b), z) - first))


family = Family(
    "beta",
    {"a": POSITIVE, "b": POSITIVE},
    (0.0, 1.0),
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    draw,
    has_rivals=lambda unknown: "loc" in unknown or "scale" in unknown,
    takes_logarithm=True,
)
