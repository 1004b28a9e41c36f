"""n independent Cauchy draws, with the location loc and a known scale."""

from math import inf, nan

import numpy as np

from estilab.compiler import REALS, Floats, Lanes, every_lane, fma, inline, local, log, mask_bits, reals, sqrt, where
from estilab.compiler.library.selection import median_of
from estilab.compiler.samples import Sample, alone, observation, places, pooled, read, side_by_side, unpadded
from estilab.estimates import Estimate
from estilab.kernels import Columns, Sink, Stream
from estilab.laws import cauchy
from estilab.laws.cauchy import standard_cauchy
from estilab.laws.densities import summed
from estilab.laws.law import Law, iid, law_of_family
from estilab.models import COUNT, REAL, Divergence, Information, Likelihood, Model, Parameter
from estilab.models.location import median_on_lanes, middle
from estilab.models.parts import LaneSampler

_FEW = 40  # observations, up to which a second peak is too likely to ignore
_STARTS = 2 * _FEW
_MOST_STEPS = 2000
_for_each_start = local(REALS, _STARTS)


def observe(stream: Stream, data: Sink, n: int, loc: float, scale: float) -> None:
    for i in range(n):
        data[i] = fma(scale, standard_cauchy(stream), loc)


@inline
def _log_likelihood(x: Sample, loc: Lanes, scale: float) -> Lanes:
    """The log-likelihood, less its constant. One logarithm serves a run of factors."""
    logs, product = reals(0.0), reals(1.0)
    for i in places(x):
        d = (read(x, i, loc) - loc) * (1 / scale)
        product *= fma(d, d, 1.0)
        full = product > 1e150
        if mask_bits(full):
            logs, product = where(full, logs + log(product), logs), where(full, 1.0, product)
    return -pooled(x, logs + log(product))


_summed = summed(cauchy.family)


def log_likelihood(x: np.ndarray, loc: float, scale: float) -> float:
    return _summed(x, loc, scale)


def fisher(n: int, scale: float) -> list[list[float]]:
    return [[n / (2 * scale**2)]]


def kl(loc_hat: Lanes, loc: float, scale: float) -> Lanes:
    return log(1 + (loc_hat - loc) * (loc_hat - loc) / (4 * scale**2))


@inline
def _climb(x: Sample, loc: Lanes, scale: float, pending: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For the pending lanes: the nearest peak, its curvature (NaN if none was reached) and the iterations.

    Newton's step is taken where it is short. Otherwise the step is EM's, which always climbs.
    """
    curvature, iterations = reals(nan), reals(0.0)
    for _ in range(_MOST_STEPS):
        slope = bend = weight = reals(0.0)
        for i in places(x):
            d = (read(x, i, loc) - loc) * (1 / scale)
            w = where(unpadded(x, i), 1 / fma(d, d, 1.0), 0.0)
            slope, bend, weight = fma(w, d, slope), fma(w, 2 * w - 1, bend), weight + w
        slope, bend, weight = pooled(x, slope), pooled(x, bend), pooled(x, weight)
        step = slope / where(abs(slope) < 0.3 * bend, bend, weight)
        loc, iterations = where(pending, fma(scale, step, loc), loc), where(pending, iterations + 1, iterations)
        arrived = pending & (abs(step) < 1e-8 + 2.0**-52 / scale * abs(loc))
        curvature, pending = where(arrived & (bend > 0.0), 2 / scale**2 * bend, curvature), pending & ~arrived
        if not mask_bits(pending):
            break
    return loc, curvature, iterations


@inline
def _start(x: Sample, j: int) -> Lanes:
    """Each observation in turn, or some that are spread over a large data set."""
    return observation(x, j * max(x.n, _STARTS) // _STARTS)


@inline
def _highest_peak(x: Sample, median: Lanes, scale: float) -> tuple[Lanes, Lanes, Lanes]:
    """Climb from the median. Every peak lies within a scale of an observation, so try those that are high."""
    loc, information, iterations = _climb(x, median, scale, every_lane(True))
    doubtful = every_lane(x.n <= _FEW) | ~(information > x.n / (8 * scale**2))
    starts, at_start = min(x.n, _STARTS) if mask_bits(doubtful) else 0, _for_each_start()
    best = where(information > 0.0, _log_likelihood(x, loc, scale), -inf) if starts else reals(inf)
    for j in range(starts):
        at_start[j] = _log_likelihood(x, _start(x, j), scale)
    for _ in range(starts):
        top, start = best - 1, loc
        for j in range(starts):
            higher = doubtful & (at_start[j] > top) & (abs(_start(x, j) - loc) > scale / 2)
            top, start = where(higher, at_start[j], top), where(higher, _start(x, j), start)
        if not mask_bits(start != loc):
            break
        for j in range(starts):
            at_start[j] = where(_start(x, j) == start, -inf, at_start[j])
        other, curvature, more = _climb(x, start, scale, start != loc)
        reached, iterations = _log_likelihood(x, other, scale), iterations + more
        better = (curvature > 0.0) & (reached > best + 1e-9)
        loc, information = where(better, other, loc), where(better, curvature, information)
        best = where(better, reached, best)
    return loc, information, iterations


def mle(x: np.ndarray, scale: float) -> Estimate:
    loc, information, iterations = _highest_peak(alone(x), reals(median_of(x)), scale)
    return Estimate(loc[0], 1 / sqrt(information[0]), converged=information[0] > 0, iterations=iterations[0])


def mle_on_lanes(sample: Columns, middle: Floats, scratch: Floats, scale: float) -> Estimate:
    median = median_on_lanes(sample, middle, scratch).value
    loc, information, iterations = _highest_peak(side_by_side(sample), median, scale)
    return Estimate(loc, 1 / sqrt(information), converged=where(information > 0.0, 1.0, 0.0), iterations=iterations)


def same_law(n: int, loc: float, scale: float) -> Law:
    return iid(law_of_family("cauchy", loc, scale), n)


_PARAMETERS = {"n": COUNT, "loc": REAL, "scale": Parameter(low=0, open=True, default=1.0)}
model = Model(
    "cauchy",
    __doc__,
    _PARAMETERS,
    ["loc"],
    LaneSampler(observe, summarise=lambda x: {"n": len(x)}),
    vectorised=True,
    location="loc",
)
model.divergences, model.entropy = [Divergence(kl, ("loc",))], lambda scale: np.log(4 * np.pi * scale)
model.same_law = same_law
model.likelihood, model.information = Likelihood(log_likelihood), Information(fisher)
_MLE = "the highest peak of the likelihood, with the Wald interval from its curvature"
model.estimator("mle", _MLE, "loc", function=mle, on_lanes=mle_on_lanes, lookups={"middle": middle})
