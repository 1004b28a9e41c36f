"""Stages for the two GLMs that can have several peaks. After a first climb, each leaves the best start in the point."""

from math import inf, log

import numpy as np
from numba import types

from estilab.compiler import address_of, call, inline
from estilab.compiler.linking import address_of_stage
from estilab.fit.regression import firth, predictors
from estilab.fit.regression.ascent import TOLERANCE, USUAL, Limits, climb
from estilab.fit.regression.predictors import BEND, SLOPE, TERM, Predictor, Y, named
from estilab.fit.regression.tables import fitting, sum_of

IN_LOG_ALPHA = Limits(TOLERANCE, inf, 2.0, -inf)
_SEEKER = types.int64(Predictor.one, types.float64)  # it also takes the first climb's value
_OUTLYING = 0.3  # an observation's part in an orthonormal column
_PULLS = (inf, 1.0, 0.2, 0.02)  # in units of k/n, which is brglm2's start
_NEARLY_POISSON = 0.01  # α times the greatest mean
_plain, _penalised = address_of_stage(predictors.log_likelihood), address_of_stage(firth.penalised)


@inline
def _keep(model: Predictor, point: np.ndarray) -> None:
    for j in range(len(point)):
        model.point[j] = point[j]


@fitting(_SEEKER)
def of_overdispersion(model: Predictor, _: float) -> int:
    """From Poisson's fit, it climbs from the α of the moments and from α = 1, and keeps the highest peak.

    The first has the sign of the slope at α = 0. But one large count that the fit passes through can hide all the
    others' spread there.
    """
    k, excess, squares, greatest = model.k, 0.0, 0.0, 0.0
    for i in range(model.n):
        mean = named(model, BEND)[i]
        excess, squares = excess + named(model, SLOPE)[i] ** 2 - named(model, Y)[i], squares + mean * mean
        greatest = max(greatest, mean)
    call(model.stage, model, predictors.DENSITY)
    best = -inf if excess > 0 else sum_of(named(model, TERM), model.size)
    starts, model.has_extra, has_extra = np.empty((2, k + 1)), 1, excess > 0
    for j in range(k):
        starts[0, j] = starts[1, j] = model.point[j]
    starts[0, k], starts[1, k] = log(abs(excess) / squares), 0.0
    model.point[k], lowest = starts[0, k], log(_NEARLY_POISSON / greatest)
    for which in range(0 if excess > 0 else 1, 2):
        limits = Limits(TOLERANCE, inf, IN_LOG_ALPHA.longest_last, lowest if which else -inf)
        summit = climb(_plain(), address_of(model), starts[which], limits)
        if summit.iterations and summit.value > best and starts[which, k] > limits.lowest_last:
            best, has_extra = summit.value, True
            _keep(model, starts[which])
    model.has_extra = has_extra
    return 0


@inline
def _fit_drawn_in(model: Predictor, point: np.ndarray, pull: float) -> None:
    """The MLE of data that are drawn in from the ends of their range, which always exists."""
    given, y = np.empty(model.n), named(model, Y)
    for i in range(model.n):
        given[i], y[i] = y[i], (y[i] + pull / 2) / (1 + pull if model.top == 1 else 1.0)
    climb(_plain(), address_of(model), point, USUAL)
    for i in range(model.n):
        y[i] = given[i]


@fitting(_SEEKER)
def of_firths_penalty(model: Predictor, best: float) -> int:
    """Each outlier adds a peak at which it still has weight. So the starts run from 0 to nearly the plain MLE."""
    point, furthest = np.empty(model.k), 0.0
    for i in range(model.k * model.size):
        furthest = max(furthest, abs(model.basis[i]))
    for pull in _PULLS:
        if furthest < _OUTLYING and pull != _PULLS[-1]:
            continue
        for j in range(model.k):
            point[j] = 0.0 if pull == inf else model.point[j]
        if pull < inf:
            _fit_drawn_in(model, point, pull * model.k / model.n)
        longest = 1 / furthest if pull == inf else inf  # so that it does not stride over a peak
        summit = climb(_penalised(), address_of(model), point, Limits(TOLERANCE, longest, longest, -inf))
        if summit.iterations and summit.value > best:
            best = summit.value
            _keep(model, point)
    return 0
