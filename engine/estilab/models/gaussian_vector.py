"""n independent draws of a vector of `dim` components from N(mu, sigma²·I), with sigma known.

mu is a list, or one number for every component.
"""

from typing import Any

import numpy as np

from estilab.compiler import Lanes, fma, inline, maximum, reals, sqrt
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Columns, Outputs, Sink, Stream, component
from estilab.laws.law import Law, iid, law_of_family
from estilab.laws.norm import normal_pair
from estilab.models import COUNT, NON_NEGATIVE, Divergence, Information, Model, Parameter, Rules, Statistic
from estilab.models.parts import LaneSampler

MAX_DIM = 10_000


def complete(dim: int | None, mu: np.ndarray) -> dict[str, Any]:
    if dim is None and not mu.ndim:
        raise InputError("grid: give dim, or give mu as a list")
    if mu.size > MAX_DIM or (dim and mu.size not in (1, dim)):
        wrong = f"but dim is {dim}" if dim else f"over {MAX_DIM:,}"
        raise InputError(f"grid: mu has {mu.size:,} components, {wrong}")
    return {"dim": dim or mu.size, "mu": np.broadcast_to(mu, dim or mu.size)}


def observe(stream: Stream, data: Sink, mean: Columns, n: int, dim: int, mu: np.ndarray, sigma: float) -> None:
    spare = reals(0.0)
    for j in range(dim):
        total = reals(0.0)
        for i in range(n):
            z, spare = (spare, spare) if (j * n + i) % 2 else normal_pair(stream)
            data[i * dim + j] = fma(sigma, z, mu[j])
            total += z
        mean[j] = fma(sigma / n, total, mu[j])


def view(values: np.ndarray, n: int, dim: int) -> np.ndarray:
    return values.reshape(n, dim)


def draw_statistic(stream: Stream, mean: Columns, n: int, dim: int, mu: np.ndarray, sigma: float) -> None:
    spare = reals(0.0)
    for j in range(dim):
        z, spare = (spare, spare) if j % 2 else normal_pair(stream)
        mean[j] = fma(sigma / sqrt(n), z, mu[j])


def same_law(n: int, mu: np.ndarray, sigma: float) -> Law:
    return iid(law_of_family("norm", mu, sigma), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    if x.ndim not in (1, 2):
        raise InputError("the data must be one vector, or an array of shape (n, dim)")
    x = np.atleast_2d(x)
    return {"n": len(x), "dim": x.shape[1], "mean": x.mean(axis=0)}


def fisher(n: int, dim: int, sigma: float) -> np.ndarray:
    return np.eye(dim) * n / sigma**2


def inverse_information(n: int, dim: int, sigma: float) -> np.ndarray:
    return np.full((1, dim), sigma**2 / n)


def score(out: Columns, mean: Columns, n: int, dim: int, mu: np.ndarray, sigma: float) -> None:
    for j in range(dim):
        out[j] = (component(mean, j) - mu[j]) * (n / sigma**2)


def kl(mu_hat: Columns, dim: int, mu: np.ndarray, sigma: float) -> Lanes:
    squares = reals(0.0)
    for j in range(dim):
        error = component(mu_hat, j) - mu[j]
        squares += error * error
    return squares / (2 * sigma**2)


def entropy(dim: int, sigma: float) -> float:
    return dim * (1 + np.log(2 * np.pi * sigma**2)) / 2


_DIM, _MU = Parameter("int", 1, MAX_DIM, optional=True), Parameter("array", dimensions=(0, 1))
_PARAMETERS = {"n": COUNT, "dim": _DIM, "mu": _MU, "sigma": NON_NEGATIVE}
model = Model(
    "gaussian_vector",
    __doc__,
    _PARAMETERS,
    ["mu"],
    LaneSampler(observe, summarise, size=lambda n, dim: n * dim, view=view),
)
model.same_law = same_law
model.statistic = Statistic(("mean",), draw_statistic, vectors={"mean": "mu"})
model.divergences, model.entropy = [Divergence(kl, ("mu",))], entropy
model.information = Information(fisher, score, inverse_information)
model.rules = Rules(complete=complete)
model.estimator("mle", "the sample mean, with the z interval")
_SHRUNK = "the mean shrunk towards 0 by 1 − (dim − 2)·sigma²/(n·‖x̄‖²); the mean itself under dim 3"
model.estimator("james_stein", _SHRUNK)
model.estimator("james_stein_plus", "the same, with the factor held at 0 or above")
model.estimator("constant", "always `value` in every component", options={"value": Parameter(default=0.0)})
model.estimator("mean", "the same as mle")


@inline
def _shrinkage(mean: Columns, n: int, dim: int, sigma: float) -> float:
    squares = 0.0
    for j in range(dim):
        squares += component(mean, j) * component(mean, j)
    return 1 - max(dim - 2, 0) * sigma**2 / (n * squares)


@model.formula("mean", "mu")
@model.formula("mle", "mu")
def _(out: Outputs, mean: Columns, n: int, dim: int, sigma: float) -> None:
    for j in range(dim):
        out[j] = Estimate(component(mean, j), se=sigma / sqrt(n))


@model.formula("james_stein", "mu")
def _(out: Outputs, mean: Columns, n: int, dim: int, sigma: float) -> None:
    factor = _shrinkage(mean, n, dim, sigma)
    for j in range(dim):
        out[j] = Estimate(factor * component(mean, j))


@model.formula("james_stein_plus", "mu")
def _(out: Outputs, mean: Columns, n: int, dim: int, sigma: float) -> None:
    factor = maximum(_shrinkage(mean, n, dim, sigma), 0.0)
    for j in range(dim):
        out[j] = Estimate(factor * component(mean, j))


@model.formula("constant", "mu")
def _(out: Outputs, dim: int, value: float) -> None:
    for j in range(dim):
        out[j] = Estimate(value)
