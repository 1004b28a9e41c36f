"""The geometric law: the trials up to and with the first success."""

from math import inf

import numpy as np

from estilab.laws.family import Family, Range, Triangle, Values
from estilab.laws.formulas import from_survival, log_share
from estilab.laws.jets import Value


def log_density(k: Value, p: Value) -> Value:
    return np.log(p) + np.where(k > 1, (k - 1) * np.log1p(-p), 0.0)


def tails(k: Value, p: Value) -> tuple[Value, Value]:
    return from_survival(k * np.log1p(-p))


def quantile(below: Value, above: Value, p: Value) -> Value:
    return np.maximum(np.ceil(log_share(above, below) / np.log1p(-p)), 1.0)


def information(p: Value) -> Triangle:
    return [[1 / (p * p * (1 - p))], [0, inf]]


def moments(p: Value) -> Values:
    return (1 / p,)


def start(x: Value, p: Value, loc: Value) -> Values:
    return 1 / (x - loc).mean(), loc


family = Family(
    "geom",
    {"p": Range(0, 1, "(]")},
    (1.0, inf),
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    discrete=True,
    nodes=lambda p: ([1 / p], [1.0]),
)
