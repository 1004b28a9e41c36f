"""n independent draws with the density (x/b)·exp(−x²/2b). The target `sigma` is √b."""

import numpy as np

from estilab.compiler import Lanes, fma, log, reals, sqrt
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws import rayleigh
from estilab.laws.densities import summed
from estilab.laws.gamma import standard_gamma
from estilab.laws.law import Law, iid, law_of_family
from estilab.laws.norm import normal_pair
from estilab.models import COUNT, POSITIVE, Divergence, Information, Likelihood, Model, Statistic, Target
from estilab.models.parts import LaneSampler


def observe(stream: Stream, data: Sink, n: int, b: float) -> tuple[Lanes, Lanes]:
    energy = total = reals(0.0)
    for i in range(n):
        data[i] = x = rayleigh.with_squared_scale(stream, b)
        energy, total = fma(x, x, energy), total + x
    return energy, total


def draw_statistic(stream: Stream, n: int, b: float) -> Lanes:
    return 2 * b * standard_gamma(stream, n, normal_pair(stream)[0])


def same_law(n: int, b: float) -> Law:
    return iid(law_of_family("rayleigh", scale=np.sqrt(b)), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    if np.any(x < 0):
        raise InputError("Rayleigh data cannot be negative")
    return {"n": len(x), "energy": np.sum(x**2), "total": x.sum()}


_summed = summed(rayleigh.family)


def log_likelihood(x: np.ndarray, b: float) -> float:
    return _summed(x, 0.0, sqrt(b))


def fisher(n: int, b: float) -> list[list[float]]:
    return [[n / b**2]]


def score(energy: Lanes, n: int, b: float) -> Lanes:
    return energy / (2 * b**2) - n / b


def kl(b_hat: Lanes, b: float) -> Lanes:
    return log(b_hat / b) + b / b_hat - 1


def entropy(b: float) -> float:
    return 1 + np.log(b / 2) / 2 + np.euler_gamma / 2


model = Model("rayleigh", __doc__, {"n": COUNT, "b": POSITIVE}, ["b"], LaneSampler(observe, summarise), vectorised=True)
model.same_law = same_law
model.statistic = Statistic(("energy",), draw_statistic, others=("total",))  # Σx² and Σx
model.divergences, model.entropy = [Divergence(kl, ("b",))], entropy
model.likelihood, model.information = Likelihood(log_likelihood), Information(fisher, score)
model.targets["sigma"] = Target(lambda b: np.sqrt(b), gradient=lambda b: [0.5 / np.sqrt(b)])
model.estimator("mle", "Σx²/2n, with the Wald interval")
model.estimator("moments", "(2/π)·x̄², with the delta method's interval")
_MEAN_CV = np.sqrt(4 / np.pi - 1)  # a Rayleigh variable's standard deviation over its mean


@model.formula("mle", "b")
def _(energy: Lanes, n: int) -> Estimate:
    b = energy / (2 * n)
    return Estimate(b, se=b / sqrt(n))


@model.formula("mle", "sigma")
def _(energy: Lanes, n: int) -> Estimate:
    sigma = sqrt(energy / (2 * n))
    return Estimate(sigma, se=sigma / (2 * sqrt(n)))


@model.formula("moments", "b")
def _(total: Lanes, n: int) -> Estimate:
    b = 2 / np.pi * (total / n) * (total / n)
    return Estimate(b, se=b * (2 * _MEAN_CV / sqrt(n)))


@model.formula("moments", "sigma")
def _(total: Lanes, n: int) -> Estimate:
    sigma = sqrt(2 / np.pi) * (total / n)
    return Estimate(sigma, se=sigma * (_MEAN_CV / sqrt(n)))
