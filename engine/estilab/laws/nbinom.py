"""The negative binomial law: the failures before success number n, which may be any positive number."""

from math import inf, nan

import numpy as np
from scipy import special

from estilab.compiler import Lanes, inline
from estilab.kernels import Source
from estilab.laws import poisson
from estilab.laws.family import HALF_LINE, POSITIVE, Family, Range, Triangle, Values
from estilab.laws.formulas import given, log_binomial
from estilab.laws.gamma import standard_gamma
from estilab.laws.jets import Value


def log_density(k: Value, n: Value, p: Value) -> Value:
    return np.where(k > 0, log_binomial(n, k, p, 1 - p) - np.log1p(k / n), n * np.log(p))


def tails(k: Value, n: Value, p: Value) -> tuple[Value, Value]:
    return np.log(special.betainc(n, k + 1, p)), np.log(special.betaincc(n, k + 1, p))


def information(n: Value, p: Value) -> Triangle:
    return [[nan], [-1 / p, n / (p * p * (1 - p))], [0, 0, inf]]


def moments(n: Value, p: Value) -> Values:
    return n * (1 - p) / p, n * (1 - p) / p**2


def start(x: Value, n: Value, p: Value, loc: Value) -> Values:
    mean = (x - loc).mean()
    n = given(n, mean / np.maximum(x.var() / mean - 1, 0.1) if p is None else mean * p / (1 - p))
    return n, n / (n + mean), loc


@inline
def draw(source: Source, n: float, p: float) -> Lanes:
    """A Poisson count whose mean is a gamma."""
    return poisson.draw(source, standard_gamma(source.stream, n, source.normal) * ((1 - p) / p))


family = Family(
    "nbinom",
    {"n": POSITIVE, "p": Range(0, 1, "(]", fitted_as="logit")},
    HALF_LINE,
    log_density,
    tails,
    None,
    information,
    moments,
    start,
    draw,
    takes_normal=True,
    discrete=True,
)
