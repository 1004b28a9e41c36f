"""n normal pairs with the mean theta. X1 has variance 1; X2 has variance 2 if theta ≥ 0, and 1 otherwise."""

import numpy as np

from estilab.compiler import Lanes, inline, reals, sqrt, where
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws.law import Law, iid, law_of_family
from estilab.laws.norm import normal_pair
from estilab.models import COUNT, REAL, Information, Model, Statistic
from estilab.models.parts import LaneSampler


@inline
def _variance2(theta: float) -> Lanes:
    return where(theta >= 0.0, 2.0, 1.0)


def observe(stream: Stream, data: Sink, n: int, theta: float) -> tuple[Lanes, Lanes]:
    total1 = total2 = reals(0.0)
    sd2 = sqrt(_variance2(theta))
    for i in range(n):
        y, z = normal_pair(stream)
        data[2 * i], data[2 * i + 1] = theta + y, theta + sd2 * z
        total1, total2 = total1 + y, total2 + z
    return theta + total1 / n, theta + sd2 * total2 / n


def view(values: np.ndarray, n: int) -> np.ndarray:
    return values.reshape(n, 2)


def draw_statistic(stream: Stream, n: int, theta: float) -> tuple[Lanes, Lanes]:
    y, z = normal_pair(stream)
    return theta + y / sqrt(n), theta + z * sqrt(_variance2(theta) / n)


def same_law(n: int, theta: float) -> Law:
    return iid(law_of_family("norm", theta, np.sqrt([1.0, 2.0 if theta >= 0 else 1.0])), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    if x.shape[1:] != (2,):
        raise InputError("the data must be pairs: an array of shape (n, 2)")
    return {"n": len(x), "mean1": x[:, 0].mean(), "mean2": x[:, 1].mean()}


def fisher(n: int, theta: float) -> list[list[float]]:
    return [[where(theta == 0, np.nan, n * (1 + 1 / _variance2(theta)))]]  # the density jumps at 0


def score(mean1: Lanes, mean2: Lanes, n: int, theta: float) -> Lanes:
    return n * (mean1 - theta + (mean2 - theta) / _variance2(theta))


_SAMPLER = LaneSampler(observe, summarise, size=lambda n: 2 * n, view=view)
model = Model("switching_variance", __doc__, {"n": COUNT, "theta": REAL}, ["theta"], _SAMPLER, vectorised=True)
model.same_law = same_law
model.statistic = Statistic(("mean1", "mean2"), draw_statistic)  # sufficient for these estimators, which are linear
model.information = Information(fisher, score)
model.estimator("equal", "the weights ½ and ½: the best where theta < 0")
model.estimator("weighted", "the weights ⅔ and ⅓: the best where theta ≥ 0")


@inline
def _combined(mean1: Lanes, mean2: Lanes, n: int, weight: float) -> Estimate:
    theta = weight * mean1 + (1 - weight) * mean2
    return Estimate(theta, se=sqrt((weight**2 + (1 - weight) ** 2 * _variance2(theta)) / n))


@model.formula("equal", "theta")
def _(mean1: Lanes, mean2: Lanes, n: int) -> Estimate:
    return _combined(mean1, mean2, n, 1 / 2)


@model.formula("weighted", "theta")
def _(mean1: Lanes, mean2: Lanes, n: int) -> Estimate:
    return _combined(mean1, mean2, n, 2 / 3)
