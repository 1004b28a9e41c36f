"""n independent Poisson counts with mean lam. The target `tail` is P(X > lam)."""

import numpy as np
from scipy import special

from estilab.compiler import Floats, Lanes, maximum, reals, sqrt, x_log_ratio
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws import poisson
from estilab.laws.counts import draw_count, poisson_law
from estilab.laws.densities import summed
from estilab.laws.law import Law, iid, law_of_family
from estilab.models.counting import Outcomes, likely_counts
from estilab.models.interface import COUNT, MAX_N, NON_NEGATIVE, Model, Target
from estilab.models.parts import Divergence, Information, LaneSampler, Likelihood, Rules, Statistic, Support


def _tail_slope(lam: np.ndarray) -> np.ndarray:
    """P(X = ⌊lam⌋)."""
    return special.gammainc(np.floor(lam), lam) - tail(lam)


def tail(lam: np.ndarray) -> np.ndarray:
    return special.gammainc(np.floor(lam) + 1, lam)


def check(n: np.ndarray, lam: np.ndarray) -> None:
    if np.any(n * lam > MAX_N):
        raise InputError(f"n × lam is {np.max(n * lam):g}, and counts are exact only up to {MAX_N:g}")


def observe(stream: Stream, data: Sink, room: Floats, n: int, lam: float) -> Lanes:
    law, total = poisson_law(room, lam), reals(0.0)
    for i in range(n):
        data[i] = x = draw_count(stream, law)
        total += x
    return total


def draw_statistic(stream: Stream, room: Floats, n: int, lam: float) -> Lanes:
    return draw_count(stream, poisson_law(room, n * lam))


def same_law(n: int, lam: float) -> Law:
    return iid(law_of_family("poisson", lam), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    if np.any((x < 0) | (x % 1 != 0)):
        raise InputError("the data must be counts: whole numbers from 0 up")
    return {"n": len(x), "total": x.sum()}


def outcomes(n: int, lam: float) -> list[Outcomes]:
    from scipy import stats

    low, high = likely_counts(n * lam, n * lam, np.inf, deviations=9)
    return [(range(low, high + 1), lambda k: stats.poisson.pmf(k, n * lam))]


_summed = summed(poisson.family)


def log_likelihood(x: np.ndarray, lam: float) -> float:
    return _summed(x, lam, 0.0)


def fisher(n: int, lam: float) -> list[list[float]]:
    return [[n / lam]]


def score(total: Lanes, n: int, lam: float) -> Lanes:
    return total / lam - n


def kl(lam_hat: Lanes, lam: float) -> Lanes:
    return x_log_ratio(lam, lam_hat) + lam_hat - lam


def entropy(lam: np.ndarray) -> np.ndarray:
    from scipy import stats

    large = np.maximum(lam, 500)  # from there on the series of Evans and Boersma (1988) is exact in float64
    series = (1 + np.log(2 * np.pi * large)) / 2 - 1 / (12 * large) - 1 / (24 * large**2) - 19 / (360 * large**3)
    small = [special.entr(stats.poisson.pmf(np.arange(800), one)).sum() for one in np.minimum(lam, 500)]
    return np.where(lam < 500, small, series)


_SAMPLER = LaneSampler(observe, summarise)
model = Model("poisson", __doc__, {"n": COUNT, "lam": NON_NEGATIVE}, ["lam"], _SAMPLER, vectorised=True, location="lam")
model.same_law = same_law
model.statistic = Statistic(("total",), draw_statistic)
model.divergences, model.entropy = [Divergence(kl, ("lam",))], entropy
model.likelihood, model.information = Likelihood(log_likelihood), Information(fisher, score)
model.support = Support(outcomes, window=lambda n, lam: likely_counts(n * lam, n * lam, np.inf))
model.rules = Rules(check)
model.targets["tail"] = Target(tail, lambda lam: [np.where(lam % 1 == 0, np.nan, _tail_slope(lam))])  # it jumps there
model.estimator("mle", "the sample mean and the tail that it implies, with Wald intervals")
model.estimator("score", "the score interval")
model.estimator("garwood", "Garwood's exact interval, from gamma quantiles")
model.estimator("mean", "the same as mle, for lam")


@model.formula("mean", "lam")
@model.formula("mle", "lam")
def _(total: Lanes, n: int) -> Estimate:
    return Estimate(total / n, se=sqrt(total) * (1 / n))


@model.formula("mle", "tail", looked_up=True, smooth=False)
def _(total: np.ndarray, n: int) -> Estimate:
    return Estimate(tail(total / n), se=np.where(total > 0, _tail_slope(total / n) * np.sqrt(total) / n, 0.0))


@model.formula("score", "lam")
def _(total: Lanes, n: int, z: float) -> Estimate:
    centre, half = total + z * z / 2, z * sqrt(total + z * z / 4)
    return Estimate(total / n, lower=maximum(centre - half, 0.0) / n, upper=(centre + half) / n)


@model.formula("garwood", "lam", looked_up=True)
def _(total: np.ndarray, n: int, level: float) -> Estimate:
    lower = np.where(total > 0, special.gammaincinv(total, (1 - level) / 2), 0.0)
    return Estimate(total / n, lower=lower / n, upper=special.gammaincinv(total + 1, (1 + level) / 2) / n)
