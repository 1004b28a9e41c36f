"""The logistic law: P(Z ≤ z) = 1/(1 + exp(−z))."""

from math import pi

import numpy as np

from estilab.laws.family import LINE, Family, Triangle, Values
from estilab.laws.formulas import given
from estilab.laws.jets import Value


def tails(z: Value) -> tuple[Value, Value]:
    shared = -np.log1p(np.exp(-abs(z)))
    return shared + np.where(z < 0, z, 0.0), shared - np.where(z < 0, 0.0, z)


def log_density(z: Value) -> Value:
    lower, upper = tails(z)
    return lower + upper


def quantile(p: Value, q: Value) -> Value:
    return np.log(p / q)


def information() -> Triangle:
    return [[1 / 3], [0, (3 + pi**2) / 9]]


def moments() -> Values:
    return 0.0, pi**2 / 3


def start(x: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, x.mean())
    return loc, abs(x - loc).mean() / np.log(4)


family = Family("logistic", {}, LINE, log_density, tails, quantile, information, moments, start, symmetric=True)
