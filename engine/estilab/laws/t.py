"""Student's t law."""

from math import nan

import numpy as np
from scipy import special

from estilab.compiler import Lanes, exp, inline, reals, sqrt
from estilab.kernels import Source
from estilab.laws.family import DEGREES, LINE, Family, Triangle, Values
from estilab.laws.formulas import LOG_ROOT_TWO_PI, half_spread, stirling_rest
from estilab.laws.gamma import log_standard_gamma
from estilab.laws.jets import Value
from estilab.laws.norm import normal_pair


def log_density(z: Value, df: Value) -> Value:
    half = df / 2
    constant = stirling_rest(half + 0.5) - stirling_rest(half) + (half * np.log1p(1 / df) - 0.5) - LOG_ROOT_TWO_PI
    return constant - (half + 0.5) * np.log1p(z * z / df)


def tails(z: Value, df: Value) -> tuple[Value, Value]:
    return np.log(special.stdtr(df, z)), np.log(special.stdtr(df, -z))


def quantile(p: Value, q: Value, df: Value) -> Value:
    return np.where(p < q, 1.0, -1.0) * special.stdtrit(df, np.minimum(p, q))


def information(df: Value) -> Triangle:
    trigammas = (special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)) / 4
    of_df = trigammas - (df + 5) / (2 * df * (df + 1) * (df + 3))
    series = np.polyval([727 / 2, -119, 79 / 2, -13, 7 / 2, 0, 0, 0, 0], 1 / df)  # for where those terms cancel
    with_scale = -2 / ((df + 1) * (df + 3))
    return [[np.where(df < 200, of_df, series)], [0, (df + 1) / (df + 3)], [with_scale, 0, 2 * df / (df + 3)]]


def moments(df: Value) -> Values:
    return [np.where(df > order, x, nan) for order, x in enumerate((0.0, df / (df - 2), 0.0, 6 / (df - 4)), 1)]


def start(x: Value, df: Value, loc: Value, scale: Value) -> Values:
    return 5.0, np.quantile(x, 0.5), half_spread(x) / 0.73


@inline
def draw(source: Source, df: float) -> Lanes:
    y, z = normal_pair(source.stream)
    return y * sqrt(df / 2) * exp(-log_standard_gamma(source.stream, reals(df / 2), z) / 2)


family = Family(
    "t",
    {"df": DEGREES},
    LINE,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    draw,
    symmetric=True,
    has_rivals=lambda unknown: len(unknown) > 1 or "loc" in unknown,
)
