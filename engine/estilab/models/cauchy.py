"""n independent Cauchy draws, with the location loc and a known scale."""

from math import inf, nan
from typing import Any

import numpy as np

from estilab.estimates import Estimate
from estilab.kernels.compiler import inline, jitable
from estilab.kernels.continuous import standard_cauchy
from estilab.kernels.lanes import LANES, Lanes, fma, lane_numbers, mask_bits, minimum, reals, sqrt, total, where
from estilab.kernels.maths import log, to_reals, to_words
from estilab.kernels.memory import array_start, gather, lanes_below, load_some
from estilab.kernels.streams import Stream
from estilab.models.interface import COUNT, REAL, Model, Parameter
from estilab.models.location import median_of

model = Model(
    "cauchy",
    __doc__,
    {"n": COUNT, "loc": REAL, "scale": Parameter(low=0, open=True, default=1.0)},
    unknown=["loc"],
    location="loc",
)
_FEW = 40  # observations, up to which a second peak is too likely to ignore


@model.hook
def observe(stream: Stream, data: Any, n: int, loc: float, scale: float) -> None:
    for i in range(n):
        data[i] = fma(scale, standard_cauchy(stream), loc)


@model.hook
def summarise(x: np.ndarray) -> dict[str, Any]:
    return {"n": len(x)}


@inline
def _heights(x: np.ndarray, locs: Lanes, scale: float) -> Lanes:
    """The log-likelihood at several places, less its constant. One logarithm serves a run of factors."""
    logs, product = reals(0.0), reals(1.0)
    for y in x:
        d = (y - locs) * (1 / scale)
        product *= fma(d, d, 1.0)
        if mask_bits(product > 1e150):
            logs, product = logs + log(product), reals(1.0)
    return -(logs + log(product))


@model.log_likelihood
def _(x: np.ndarray, loc: float, scale: float) -> float:
    return _heights(x, reals(loc), scale)[0] - len(x) * log(np.pi * scale)


@model.fisher
def _(n: int, scale: float) -> Any:
    return [[n / (2 * scale**2)]]


@model.hook
def kl(loc_hat: Lanes, loc: float, scale: float) -> Lanes:
    return log(1 + (loc_hat - loc) * (loc_hat - loc) / (4 * scale**2))


@model.hook
def entropy(scale: float) -> float:
    return np.log(4 * np.pi * scale)


@jitable
def _climb(x: np.ndarray, loc: float, scale: float) -> tuple[float, float, int]:
    """The nearest peak, its curvature (NaN if none was reached) and the iterations.

    Newton's step is taken where it is short. Otherwise the step is EM's, which always climbs.
    """
    for iteration in range(1, 2000):
        slopes = bends = weights = reals(0.0)
        for i in range(0, len(x), LANES):
            d = (load_some(array_start(x), i, len(x) - i) - loc) * (1 / scale)
            w = where(lanes_below(len(x) - i), 1 / fma(d, d, 1.0), 0.0)
            slopes, bends, weights = fma(w, d, slopes), fma(w, 2 * w - 1, bends), weights + w
        slope, bend = total(slopes), total(bends)
        step = slope / bend if abs(slope) < 0.3 * bend else slope / total(weights)
        loc += scale * step
        if abs(step) < 1e-8 + 2.0**-52 * abs(loc) / scale:
            return loc, 2 * bend / scale**2 if bend > 0 else nan, iteration
    return loc, nan, 2000


def mle(x: np.ndarray, scale: float) -> Estimate:
    """Climb from the median. Every peak lies within a scale of an observation, so try those that are high."""
    loc, information, iterations = _climb(x, median_of(x), scale)
    if len(x) <= _FEW or not information > len(x) / (8 * scale**2):
        best = _heights(x, reals(loc), scale)[0] if information > 0 else -inf
        spacing = max(len(x) / (2 * _FEW), 1.0)
        for first in range(0, min(len(x), 2 * _FEW), LANES):
            starts = gather(array_start(x), to_words(minimum(to_reals(lane_numbers(first)) * spacing, len(x) - 1)))
            heights = _heights(x, starts, scale)
            for lane in range(min(len(x) - first, LANES)):
                if heights[lane] > best - 1 and abs(starts[lane] - loc) > scale / 2:
                    other, curvature, more = _climb(x, starts[lane], scale)
                    height, iterations = _heights(x, reals(other), scale)[0], iterations + more
                    if curvature > 0 and height > best + 1e-9:
                        loc, information, best = other, curvature, height
    return Estimate(loc, se=1 / sqrt(information), converged=information > 0, iterations=iterations)


model.estimator(
    "mle", "the highest peak of the likelihood, with the Wald interval from its curvature", "loc", function=mle
)
