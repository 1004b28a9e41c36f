"""n independent draws from Uniform(0, theta). There is no bound, since the support moves with theta."""

from math import inf

import numpy as np

from estilab.compiler import Lanes, log, maximum, reals, sqrt, where
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws.expon import root_of_uniform
from estilab.laws.law import Law, iid, law_of_family
from estilab.laws.uniform import uniform
from estilab.models import COUNT, POSITIVE, Divergence, Model, Statistic
from estilab.models.parts import LaneSampler


def observe(stream: Stream, data: Sink, n: int, theta: float) -> tuple[Lanes, Lanes]:
    largest = total = reals(0.0)
    for i in range(n):
        data[i] = x = theta * uniform(stream)
        largest, total = maximum(x, largest), total + x
    return largest, total


def draw_statistic(stream: Stream, n: int, theta: float) -> Lanes:
    return theta * root_of_uniform(stream, n)


def same_law(n: int, theta: float) -> Law:
    return iid(law_of_family("uniform", scale=theta), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    if np.any(x < 0):
        raise InputError("data from Uniform(0, theta) cannot be negative")
    return {"n": len(x), "largest": x.max(), "total": x.sum()}


def kl(theta_hat: Lanes, theta: float) -> Lanes:
    return where(theta_hat < theta, inf, log(theta_hat / theta))


def stretch(n: int, level: float) -> float:
    """The shortest exact interval runs from the largest observation to this multiple of it."""
    return (1 - level) ** (-1 / n)


def equal_tailed(largest: Lanes, n: int, level: float) -> Estimate:
    lower, upper = ((1 + level) / 2) ** (-1 / n), ((1 - level) / 2) ** (-1 / n)
    return Estimate(largest, lower=largest * lower, upper=largest * upper)


_SAMPLER = LaneSampler(observe, summarise)
model = Model("uniform", __doc__, {"n": COUNT, "theta": POSITIVE}, ["theta"], _SAMPLER, vectorised=True)
model.same_law = same_law
model.statistic = Statistic(("largest",), draw_statistic, others=("total",))
model.divergences, model.entropy = [Divergence(kl, ("theta",))], lambda theta: np.log(theta)
model.irregular = "the support depends on the parameter"
model.constants = {"stretch": stretch}
model.estimator("mle", "the largest observation, with the exact interval")
model.estimator("unbiased", "(n + 1)/n times the largest, with the exact interval")
model.estimator("moments", "2x̄, with the Wald interval")


@model.formula("mle", "theta", equal_tailed=equal_tailed)
def _(largest: Lanes, stretch: float) -> Estimate:
    return Estimate(largest, lower=largest, upper=largest * stretch)


@model.formula("unbiased", "theta", equal_tailed=equal_tailed)
def _(largest: Lanes, n: int, stretch: float) -> Estimate:
    theta = largest * (1 + 1 / n)
    return Estimate(theta, theta / sqrt(n * (n + 2.0)), largest, largest * stretch)


@model.formula("moments", "theta")
def _(total: Lanes, n: int) -> Estimate:
    return Estimate(2 * total / n, se=2 * total / n / sqrt(3 * n))
