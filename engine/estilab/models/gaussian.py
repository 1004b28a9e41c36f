"""n independent draws from N(mu, sigma²)."""

import numpy as np
from scipy import special

from estilab.compiler import Lanes, fma, inline, log, maximum, reals, sqrt
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws import norm
from estilab.laws.densities import summed
from estilab.laws.gamma import standard_gamma
from estilab.laws.law import Law, iid, law_of_family
from estilab.laws.norm import normal_pair
from estilab.models.interface import COUNT, NON_NEGATIVE, REAL, Model, Parameter, Target
from estilab.models.parts import Divergence, Information, LaneSampler, Likelihood, Statistic


def observe(stream: Stream, data: Sink, n: int, mu: float, sigma: float) -> tuple[Lanes, Lanes]:
    total = squares = reals(0.0)
    for i in range(0, n, 2):
        y, z = normal_pair(stream)
        data[i] = fma(sigma, y, mu)
        total, squares = total + y, fma(y, y, squares)
        if i + 1 < n:
            data[i + 1] = fma(sigma, z, mu)
            total, squares = total + z, fma(z, z, squares)
    return fma(sigma, total / n, mu), sigma**2 * maximum(squares - total * total / n, 0.0)


def draw_statistic(stream: Stream, n: int, mu: float, sigma: float) -> tuple[Lanes, Lanes]:
    y, z = normal_pair(stream)
    return fma(sigma / sqrt(n), y, mu), 2 * sigma**2 * standard_gamma(stream, (n - 1) / 2, z)


def same_law(n: int, mu: float, sigma: float) -> Law:
    return iid(law_of_family("norm", mu, sigma), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    return {"n": len(x), "mean": x.mean(), "squares": np.sum((x - x.mean()) ** 2)}


_summed = summed(norm.family)


def log_likelihood(x: np.ndarray, mu: float, sigma: float) -> float:
    return _summed(x, mu, sigma)


def fisher(n: int, sigma: float) -> list[list[float]]:
    return [[n / sigma**2, 0], [0, 2 * n / sigma**2]]


def score(mean: Lanes, squares: Lanes, n: int, mu: float, sigma: float) -> tuple[Lanes, Lanes]:
    return n * (mean - mu) / sigma**2, (squares + n * (mean - mu) * (mean - mu)) / sigma**3 - n / sigma


@inline
def kl(mu_hat: Lanes, variance_hat: Lanes, mu: float, sigma: float) -> Lanes:
    return (log(variance_hat / sigma**2) + (sigma**2 + (mu_hat - mu) * (mu_hat - mu)) / variance_hat - 1) / 2


def kl_from_sigma(mu_hat: Lanes, sigma_hat: Lanes, mu: float, sigma: float) -> Lanes:
    return kl(mu_hat, sigma_hat * sigma_hat, mu, sigma)


_PARAMETERS = {"n": COUNT, "mu": REAL, "sigma": NON_NEGATIVE}
_SAMPLER = LaneSampler(observe, summarise)
model = Model("gaussian", __doc__, _PARAMETERS, ["mu", "sigma"], _SAMPLER, vectorised=True, location="mu")
model.same_law = same_law
model.statistic = Statistic(("mean", "squares"), draw_statistic)  # the sum of squares about the mean
model.likelihood, model.information = Likelihood(log_likelihood), Information(fisher, score)
model.divergences = [Divergence(kl, ("mu", "variance")), Divergence(kl_from_sigma, ("mu", "sigma"))]
model.entropy = lambda sigma: (1 + np.log(2 * np.pi * sigma**2)) / 2
model.constants = {
    "t": lambda n, level: special.stdtrit(n - 1, (1 + level) / 2),
    "chi2_low": lambda n, level: special.chdtri(n - 1, (1 + level) / 2),
    "chi2_high": lambda n, level: special.chdtri(n - 1, (1 - level) / 2),
    "c4": lambda n: special.poch((n - 1) / 2, 0.5) / np.sqrt((n - 1) / 2),  # E[s]/sigma
}
model.targets["variance"] = Target(lambda sigma: sigma**2, gradient=lambda sigma: [0, 2 * sigma])
model.targets["sigma"] = model.targets.pop("sigma")  # listed last
model.estimator("mle", "the maximum likelihood estimates, with Wald intervals")
model.estimator("unbiased", "x̄, s² and s/c₄, with t and chi-square intervals")
model.estimator("known_sigma", "x̄, with the z interval from the true sigma")
model.estimator("constant", "always `value`, whatever the data", options={"value": Parameter(default=0.0)})
model.estimator("mean", "the sample mean, with the t interval")


@model.formula("mle", "mu")
def _(mean: Lanes, squares: Lanes, n: int) -> Estimate:
    return Estimate(mean, se=sqrt(squares) * (1 / n))


@model.formula("mle", "variance")
def _(squares: Lanes, n: int) -> Estimate:
    return Estimate(squares / n, se=squares * (sqrt(2 / n) / n))


@model.formula("mle", "sigma")
def _(squares: Lanes, n: int) -> Estimate:
    sigma = sqrt(squares / n)
    return Estimate(sigma, se=sigma * sqrt(0.5 / n))


@model.formula("mean", "mu")
@model.formula("unbiased", "mu")
def _(mean: Lanes, squares: Lanes, n: int, t: float) -> Estimate:
    se = sqrt(squares * (1 / (n - 1) / n))
    return Estimate(mean, se, mean - t * se, mean + t * se)


@model.formula("unbiased", "variance")
def _(squares: Lanes, n: int, chi2_low: float, chi2_high: float) -> Estimate:
    s2 = squares * (1 / (n - 1))
    return Estimate(s2, s2 * sqrt(2 / (n - 1)), squares * (1 / chi2_high), squares * (1 / chi2_low))


@model.formula("unbiased", "sigma")
def _(squares: Lanes, n: int, c4: float, chi2_low: float, chi2_high: float) -> Estimate:
    root = sqrt(squares)
    sigma = root * (1 / (c4 * sqrt(n - 1)))
    excess = 1 / c4**2 - 1 if n < 10**6 else 1 / (2 * (n - 1)) + 1 / (8.0 * (n - 1) * (n - 1))  # without cancelling
    return Estimate(sigma, sigma * sqrt(excess), root * (1 / sqrt(chi2_high)), root * (1 / sqrt(chi2_low)))


@model.formula("known_sigma", "mu")
def _(mean: Lanes, n: int, sigma: float) -> Estimate:
    return Estimate(mean, se=sigma / sqrt(n))


@model.formula("constant", "mu")
def _(value: float) -> Estimate:
    return Estimate(value)
