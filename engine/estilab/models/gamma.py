"""n independent gamma draws, with the density x^(shape − 1)·exp(−x/scale) / (Γ(shape)·scale^shape)."""

from math import lgamma, nan

import numpy as np
from scipy import special

from estilab.compiler import Lanes, fma, inline, log, reals, sqrt, where
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws import gamma
from estilab.laws.densities import summed
from estilab.laws.gamma import standard_gamma
from estilab.laws.law import Law, iid, law_of_family
from estilab.laws.norm import normal_pair
from estilab.models import COUNT, POSITIVE, Divergence, Information, Likelihood, Model, Statistic
from estilab.models.parts import LaneSampler

_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)  # B₂ₖ/2k
_SHIFT = 8


def observe(stream: Stream, data: Sink, n: int, shape: float, scale: float) -> tuple[Lanes, Lanes, Lanes]:
    total = squares = logs = spare = reals(0.0)
    for i in range(n):
        z, spare = (spare, spare) if i % 2 else normal_pair(stream)
        data[i] = x = scale * standard_gamma(stream, shape, z)
        gap = x - shape * scale
        total, squares, logs = total + x, fma(gap, gap, squares), logs + log(x)
    gap = total / n - shape * scale
    return total / n, squares / n - gap * gap, logs / n


def same_law(n: int, shape: float, scale: float) -> Law:
    return iid(law_of_family("gamma", shape, scale=scale), n)


def summarise(x: np.ndarray) -> dict[str, object]:
    if np.any(x <= 0):
        raise InputError("gamma data must be above 0")
    return {"n": len(x), "mean": x.mean(), "spread": x.var(), "mean_log": np.log(x).mean()}


@inline
def _digamma_gap(a: float) -> tuple[Lanes, Lanes]:
    """log a − ψ(a), and a·ψ′(a) − 1: by recurrence up to a + 8 where a is small, then the asymptotic series."""
    small = a < _SHIFT
    b = where(small, a + _SHIFT, a)
    gap, slope, power = 0.5 / b, 0.5 / (b * b), 1 / (b * b)
    for k in range(len(_SERIES)):
        gap, slope, power = gap + _SERIES[k] * power, slope + (2 * k + 2) * _SERIES[k] * power / b, power / (b * b)
    near_gap, near_slope = log(a / b), 1 / b - 1 / a
    for i in range(_SHIFT):
        step = 1 / (a + i)
        near_gap, near_slope = near_gap + step, near_slope + step * step
    return gap + where(small, near_gap, 0.0), a * (slope + where(small, near_slope, 0.0))


_summed = summed(gamma.family)


def log_likelihood(x: np.ndarray, shape: float, scale: float) -> float:
    return _summed(x, shape, 0.0, scale)


def fisher(n: int, shape: float, scale: float) -> list[list[float]]:
    return [[n * special.polygamma(1, shape), n / scale], [n / scale, n * shape / scale**2]]


def score(mean: Lanes, mean_log: Lanes, n: int, shape: float, scale: float) -> tuple[Lanes, Lanes]:
    return n * (mean_log - log(shape * scale) + _digamma_gap(shape)[0]), n * (mean / scale - shape) / scale


def kl(shape_hat: float, scale_hat: float, shape: float, scale: float) -> float:
    digamma = log(shape) - _digamma_gap(shape)[0]
    shapes = (shape - shape_hat) * digamma + lgamma(shape_hat) - lgamma(shape)
    return shapes + shape_hat * log(scale_hat / scale) + shape * (scale / scale_hat - 1)


def entropy(shape: float, scale: float) -> float:
    return shape + np.log(scale) + special.gammaln(shape) + (1 - shape) * special.digamma(shape)


_PARAMETERS = {"n": COUNT, "shape": POSITIVE, "scale": POSITIVE}
model = Model("gamma", __doc__, _PARAMETERS, ["shape", "scale"], LaneSampler(observe, summarise), vectorised=True)
model.same_law = same_law
model.statistic = Statistic(others=("mean", "spread", "mean_log"))  # spread is the variance, with the divisor n
model.divergences, model.entropy = [Divergence(kl, ("shape", "scale"), on_lanes=False)], entropy
model.likelihood, model.information = Likelihood(log_likelihood), Information(fisher, score)
model.estimator("mle", "the root of the likelihood equation, by Newton's method, with Wald intervals")
model.estimator("moments", "x̄²/v and v/x̄, where v has the divisor n, with the delta method's intervals")


@inline
def _shape(mean: Lanes, mean_log: Lanes, n: int) -> tuple[Lanes, Lanes]:
    """Solve log a − ψ(a) = s. Minka's (2002) start is within 1.5%, and his step converges quadratically."""
    s = log(mean) - mean_log
    a = where((s > 0.0) & (n > 1), (3 - s + sqrt((s - 3) * (s - 3) + 24 * s)) / (12 * s), nan)
    gap, excess = _digamma_gap(a)
    for _ in range(3):
        a = a / (1 + (s - gap) / excess)
        gap, excess = _digamma_gap(a)
    return a, excess


@model.formula("mle", "shape")
def _(mean: Lanes, mean_log: Lanes, n: int) -> Estimate:
    a, excess = _shape(mean, mean_log, n)
    return Estimate(a, se=sqrt(a / (n * excess)))


@model.formula("mle", "scale")
def _(mean: Lanes, mean_log: Lanes, n: int) -> Estimate:
    a, excess = _shape(mean, mean_log, n)
    return Estimate(mean / a, se=mean / a * sqrt((1 + excess) / (n * a * excess)))


@model.formula("moments", "shape")
def _(mean: Lanes, spread: Lanes, n: int) -> Estimate:
    a = where(n > 1, mean * mean / spread, nan)
    return Estimate(a, se=sqrt(2 * a * (a + 1) / n))


@model.formula("moments", "scale")
def _(mean: Lanes, spread: Lanes, n: int) -> Estimate:
    scale = where(n > 1, spread / mean, nan)
    return Estimate(scale, se=scale * sqrt((2 + 3 * scale / mean) / n))
