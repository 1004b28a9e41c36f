"""The chi-square law: a gamma of shape df/2 and scale 2."""

import numpy as np

from estilab.compiler import Lanes, inline
from estilab.kernels import Source
from estilab.laws import gamma
from estilab.laws.family import HALF_LINE, POSITIVE, Family, Triangle, Values
from estilab.laws.formulas import with_unknown_end
from estilab.laws.jets import Value


def log_density(z: Value, df: Value) -> Value:
    return gamma.log_density(z / 2, df / 2) - np.log(2)


def tails(z: Value, df: Value) -> tuple[Value, Value]:
    return gamma.tails(z / 2, df / 2)


def quantile(p: Value, q: Value, df: Value) -> Value:
    return 2 * gamma.quantile(p, q, df / 2)


def information(df: Value) -> Triangle:
    factors = (0.5, 0.5, 1.0)
    return [[x * factors[i] * factors[j] for j, x in enumerate(row)] for i, row in enumerate(gamma.information(df / 2))]


def moments(df: Value) -> Values:
    return df, 2 * df, np.sqrt(8 / df)


def start(x: Value, df: Value, loc: Value, scale: Value) -> Values:
    a, loc, twice = gamma.start(x, None if df is None else df / 2, loc, None if scale is None else 2 * scale)
    return 2 * a, loc, twice / 2


@inline
def draw(source: Source, df: float) -> Lanes:
    return 2 * gamma.draw(source, df / 2)


family = Family(
    "chi2",
    {"df": POSITIVE},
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
)
