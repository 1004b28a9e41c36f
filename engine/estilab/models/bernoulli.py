"""n independent trials, each a success with probability p."""

import numpy as np
from scipy import special

from estilab.compiler import Floats, Lanes, maximum, minimum, sqrt
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws import bernoulli
from estilab.laws.counts import binomial
from estilab.laws.densities import summed
from estilab.laws.law import Law, iid, law_of_family
from estilab.models import counting
from estilab.models.counting import Outcomes, bernoulli_kl, observe_successes, wilson
from estilab.models.interface import COUNT, PROBABILITY, Model
from estilab.models.parts import Divergence, Information, LaneSampler, Likelihood, Statistic, Support


def observe(stream: Stream, data: Sink, n: int, p: float) -> Lanes:
    return observe_successes(stream, data, 0, n, p)


def draw_statistic(stream: Stream, room: Floats, n: int, p: float) -> Lanes:
    return binomial(stream, n, p, room)


def same_law(n: int, p: float) -> Law:
    return iid(law_of_family("bernoulli", p), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    return dict(zip(("n", "successes"), counting.count_ones(x), strict=True))


def outcomes(n: int, p: float) -> list[Outcomes]:
    return [counting.binomial_support(n, p)]


_summed = summed(bernoulli.family)


def log_likelihood(x: np.ndarray, p: float) -> float:
    return _summed(x, p, 0.0)


def fisher(n: int, p: float) -> list[list[float]]:
    return [[n / (p * (1 - p))]]


def score(successes: Lanes, n: int, p: float) -> Lanes:
    return (successes - n * p) / (p * (1 - p))


def kl(p_hat: Lanes, p: float) -> Lanes:
    return bernoulli_kl(p, p_hat)


def entropy(p: float) -> float:
    return special.entr(p) + special.entr(1 - p)


_SAMPLER = LaneSampler(observe, summarise)
model = Model("bernoulli", __doc__, {"n": COUNT, "p": PROBABILITY}, ["p"], _SAMPLER, vectorised=True, location="p")
model.same_law = same_law
model.statistic = Statistic(("successes",), draw_statistic)
model.divergences, model.entropy = [Divergence(kl, ("p",))], entropy
model.likelihood, model.information = Likelihood(log_likelihood), Information(fisher, score)
model.support = Support(outcomes, window=lambda n, p: counting.likely_counts(n * p, n * p * (1 - p), n))
model.estimator("mle", "the share of successes, with the Wald interval")
model.estimator("wilson", "Wilson's score interval")
model.estimator("agresti_coull", "the Wald interval after adding z²/2 successes and failures, cut to [0, 1]")
model.estimator("clopper_pearson", "the exact interval, from beta quantiles")
model.estimator("jeffreys", "the equal-tailed interval under the prior Beta(½, ½), reaching 0 or 1 at the extremes")
model.estimator("mean", "the same as mle")


@model.formula("mean", "p")
@model.formula("mle", "p")
def _(successes: Lanes, n: int) -> Estimate:
    p = successes / n
    return Estimate(p, se=sqrt(p * (1 - p) * (1 / n)))


@model.formula("wilson", "p")
def _(successes: Lanes, n: int, z: float) -> Estimate:
    lower, upper = wilson(successes, n, z)
    return Estimate(successes / n, lower=lower, upper=upper)


@model.formula("agresti_coull", "p")
def _(successes: Lanes, n: int, z: float) -> Estimate:
    centre = (successes + z * z / 2) / (n + z * z)
    half = z * sqrt(centre * (1 - centre) / (n + z * z))
    return Estimate(successes / n, lower=maximum(centre - half, 0.0), upper=minimum(centre + half, 1.0))


def _beta_interval(k: np.ndarray, n: int, level: float, prior: float) -> Estimate:
    lower = special.betaincinv(k + prior, n - k + 1 - prior, (1 - level) / 2)
    upper = special.betaincinv(k + 1 - prior, n - k + prior, (1 + level) / 2)
    return Estimate(k / n, lower=np.where(k > 0, lower, 0.0), upper=np.where(k < n, upper, 1.0))


@model.formula("clopper_pearson", "p", looked_up=True)
def _(successes: np.ndarray, n: int, level: float) -> Estimate:
    return _beta_interval(successes, n, level, prior=0)


@model.formula("jeffreys", "p", looked_up=True)
def _(successes: np.ndarray, n: int, level: float) -> Estimate:
    return _beta_interval(successes, n, level, prior=0.5)
