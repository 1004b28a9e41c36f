"""n independent draws from Uniform(0, theta). There is no bound, since the support moves with theta."""

from math import inf
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels.continuous import root_of_uniform, uniform
from estilab.kernels.lanes import Lanes, maximum, reals, sqrt, where
from estilab.kernels.maths import log
from estilab.kernels.streams import Stream
from estilab.models.interface import COUNT, POSITIVE, Model

model = Model(
    "uniform",
    __doc__,
    {"n": COUNT, "theta": POSITIVE},
    unknown=["theta"],
    statistic=["largest", "total"],
    sufficient=["largest"],
    irregular="the support depends on the parameter",
)


@model.hook
def observe(stream: Stream, data: Any, n: int, theta: float) -> tuple[Lanes, Lanes]:
    largest = total = reals(0.0)
    for i in range(n):
        data[i] = x = theta * uniform(stream)
        largest, total = maximum(x, largest), total + x
    return largest, total


@model.hook
def draw_statistic(stream: Stream, n: int, theta: float) -> Lanes:
    return theta * root_of_uniform(stream, n)


@model.hook
def summarise(x: np.ndarray) -> dict[str, Any]:
    if np.any(x < 0):
        raise InputError("data from Uniform(0, theta) cannot be negative")
    return {"n": len(x), "largest": x.max(), "total": x.sum()}


@model.hook
def kl(theta_hat: Lanes, theta: float) -> Lanes:
    return where(theta_hat < theta, inf, log(theta_hat / theta))


@model.hook
def entropy(theta: float) -> float:
    return np.log(theta)


@model.constant
def stretch(n: int, level: float) -> float:
    """The shortest exact interval runs from the largest observation to this multiple of it."""
    return (1 - level) ** (-1 / n)


model.estimator("mle", "the largest observation, with the exact interval")
model.estimator("unbiased", "(n + 1)/n times the largest, with the exact interval")
model.estimator("moments", "2x̄, with the Wald interval")


@model.formula("mle", "theta")
def _(largest: Lanes, stretch: float) -> Estimate:
    return Estimate(largest, lower=largest, upper=largest * stretch)


@model.formula("unbiased", "theta")
def _(largest: Lanes, n: int, stretch: float) -> Estimate:
    theta = largest * (1 + 1 / n)
    return Estimate(theta, theta / sqrt(n * (n + 2.0)), largest, largest * stretch)


@model.formula("moments", "theta")
def _(total: Lanes, n: int) -> Estimate:
    return Estimate(2 * total / n, se=2 * total / n / sqrt(3 * n))
