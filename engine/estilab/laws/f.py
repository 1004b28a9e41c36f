"""Fisher and Snedecor's F law."""

from math import inf, nan

import numpy as np

from estilab.compiler import Lanes, exp, inline, reals
from estilab.kernels import Source
from estilab.laws import beta
from estilab.laws.family import DEGREES, HALF_LINE, Family, Triangle, Values
from estilab.laws.formulas import given, just_below, log_binomial
from estilab.laws.gamma import log_standard_gamma
from estilab.laws.jets import Value
from estilab.laws.norm import normal_pair


def log_density(z: Value, dfn: Value, dfd: Value) -> Value:
    a, b = dfn / 2, dfd / 2
    return log_binomial(a, b, a * z / (a * z + b), b / (a * z + b)) + np.log(a * b / (a + b)) - np.log(z)


def tails(z: Value, dfn: Value, dfd: Value) -> tuple[Value, Value]:
    a, b = dfn / 2, dfd / 2
    share, rest = a * z / (a * z + b), b / (a * z + b)
    pairs = zip(beta.tails(share, a, b), beta.tails(rest, b, a)[::-1], strict=True)
    lower, upper = (np.where(share < rest, *pair) for pair in pairs)  # the smaller of the two has all its digits
    return lower, upper


def quantile(p: Value, q: Value, dfn: Value, dfd: Value) -> Value:
    return dfd / dfn * beta.quantile(p, q, dfn / 2, dfd / 2) / beta.quantile(q, p, dfd / 2, dfn / 2)


def information(dfn: Value, dfd: Value) -> Triangle:
    return [[nan], [nan, nan], [nan, nan, np.where(dfn > 4, nan, inf)], [nan, nan, nan, nan]]


def moments(dfn: Value, dfd: Value) -> Values:
    mean, total = dfd / (dfd - 2), dfn + dfd - 2
    variance = 2 * mean * mean * total / (dfn * (dfd - 4))
    skewness = (total + dfn) / (dfd - 6) * np.sqrt(8 * (dfd - 4) / (dfn * total))
    kurtosis = 3 * (8 + skewness * skewness * (dfd - 6)) / (2 * (dfd - 8))
    return [np.where(dfd > 2 * order, x, nan) for order, x in enumerate((mean, variance, skewness, kurtosis), 1)]


def start(x: Value, dfn: Value, dfd: Value, loc: Value, scale: Value) -> Values:
    """The variance of log z is about 2/(dfn − 1) + 2/(dfd − 1)."""
    loc = given(loc, just_below(x))
    logs = np.log(x - loc)
    df = 1 + 4 / logs.var()
    return df, df, loc, np.exp(logs.mean())


@inline
def draw(source: Source, dfn: float, dfd: float) -> Lanes:
    y, z = normal_pair(source.stream)
    first = log_standard_gamma(source.stream, reals(dfn / 2), y)
    return dfd / dfn * exp(first - log_standard_gamma(source.stream, reals(dfd / 2), z))


family = Family(
    "f",
    {"dfn": DEGREES, "dfd": DEGREES},
    HALF_LINE,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    draw,
    has_rivals=lambda unknown: len(unknown) > 1 or "loc" in unknown,
    takes_logarithm=True,
)
