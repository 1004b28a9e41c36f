"""Barankin's bound on an unbiased estimator's variance, from test points as McAulay and Seidman (1969) have it.

Let Lᵢ be the likelihood ratio of test point i against the truth, and dᵢ the target's change there. Any weights a give
the bound (aᵀd)² / Var(aᵀL). So rounding in the choice of points and weights can only lower it. What it may do to that
last quotient is taken off.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from estilab.bounds.bound import Bound, Limits, always, blank, cell_by_cell, error_of_mean
from estilab.bounds.rays import Rays
from estilab.errors import Irregular
from estilab.models import needs
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.theory.at_cell import AtCell
    from estilab.theory.model_at import ModelAt

_MOST_POINTS = 32
_LEAST_GAIN = 1e-6  # for which a point is added
_LEAST_DRAWS, _MOST_DRAWS, _PRECISION = 4, 64, 0.01  # of drawn parameters: the least if they give that relative error
_ALIKE = 0.1  # how far the bound at an extreme draw may then be from their mean
_RUNAWAY = 1e6  # times the bound from the best single point
_SURE = 3.0  # MCSEs by which it must pass the CRLB, which it otherwise is
_UNBOUNDED = "it grows without limit: points with next to the same law give the target different values"


def _weights(correlation: Array, changes: Array, least_share: Array) -> tuple[Array, bool]:
    """Cholesky's method, pivoting on the greatest gain. And whether the bound seems to grow without limit.

    A point is passed over unless that share of its variance is not yet accounted for.
    """
    variances, left, chosen = np.ones(len(changes)), changes.copy(), list[int]()
    factor, total = np.zeros((len(changes), 0)), 0.0
    while len(chosen) < _MOST_POINTS:
        gains = np.where(variances > least_share, left**2 / variances, 0.0)
        if not gains[best := int(np.argmax(gains))] > _LEAST_GAIN * total:
            break
        column = (correlation[:, best] - factor @ factor[best]) / np.sqrt(variances[best])
        left, total = left - column * left[best] / np.sqrt(variances[best]), total + gains[best]
        factor, variances = np.column_stack([factor, column]), variances - column**2
        chosen.append(best)
    weights = np.zeros(len(changes))
    weights[chosen] = np.linalg.lstsq(correlation[np.ix_(chosen, chosen)], changes[chosen])[0]
    return weights, max(total, np.max(left**2 / np.maximum(variances, 1e-9))) > _RUNAWAY * np.max(changes**2)


def _of_component(rays: Rays, component: int, has_crlb: bool) -> tuple[float, float]:
    ratios, points, changes = rays.candidates(component)
    if not len(points):
        return 0.0, 0.0
    gram = ratios.gram(points)
    variances = np.diag(gram.covariance)
    if not has_crlb and np.any((variances == 0) & (changes != 0)):
        raise Irregular(_UNBOUNDED)
    usable = (variances > 0) & np.isfinite(variances)
    if not usable.any():
        return 0.0, 0.0
    spreads = np.sqrt(variances[usable])
    doubts = gram.doubts[usable] + rays.rounding * np.sqrt(1 + 1 / variances[usable])
    correlation = gram.covariance[np.ix_(usable, usable)] / np.outer(spreads, spreads)
    weights, is_unbounded = _weights(
        correlation, changes[usable] / spreads, np.maximum(ratios.least_share, (100 * doubts) ** 2)
    )
    if is_unbounded and not has_crlb:
        raise Irregular(_UNBOUNDED)
    if not (used := weights != 0).any():
        return 0.0, 0.0
    on_ratios, changes = (weights / spreads)[used], changes[usable][used]
    variance, error = ratios.variance(points[usable][used], on_ratios)
    covariance = on_ratios @ changes - np.abs(on_ratios) @ rays.rounding_of_changes(component, changes)
    value = (max(covariance, 0) / (np.sqrt(variance) + np.abs(weights) @ doubts)) ** 2
    return (value, value * error / variance) if value > 0 else (0.0, 0.0)


def _over_draws(drawn: Iterator[float], extremes: Iterator[float]) -> tuple[float, float]:
    """Their mean and its MCSE. A few that agree may all have missed a rare state, unless extreme draws agree too."""
    values = np.fromiter(drawn, float, _LEAST_DRAWS)
    mean = values.mean()
    if error_of_mean(values) <= _PRECISION * mean and all(abs(x - mean) <= _ALIKE * mean for x in extremes):
        return mean, float(error_of_mean(values))
    values = np.append(values, np.fromiter(drawn, float, _MOST_DRAWS - _LEAST_DRAWS))
    return values.mean(), max(float(error_of_mean(values)), values.mean() / _MOST_DRAWS)


def _of_cell(least: Array, at: "AtCell") -> Limits:
    """`least` is the CRLB and its MCSE, by cell and component."""
    (floor, floor_mcse), found, drawer = least[:, at.number], blank(at), at.drawer("barankin")
    at_draw = cache(lambda _: Rays(at, drawer.points(1)[0], drawer.rng))
    at_extremes = cache(lambda: [Rays(at, point, drawer.rng) for point in drawer.extremes()])
    for component, target in enumerate(np.repeat(at.design.targets, list(map(at.design.size, at.design.targets)))):
        if reason := at.why_fixed(target):
            found.reason[component] = reason
            continue
        of_rays = partial(_of_component, component=component, has_crlb=floor[component] > 0)
        try:
            if at.model.priors:
                value, mcse = _over_draws(
                    (of_rays(at_draw(i))[0] for i in count()), (of_rays(rays)[0] for rays in at_extremes())
                )
            else:
                value, mcse = of_rays(at_draw(0))
        except Irregular as why:
            found.reason[component] = str(why)
            continue
        if value - _SURE * mcse <= floor[component] * (1 + 1e-7) + _SURE * floor_mcse[component]:
            value, mcse = floor[component], floor_mcse[component]
        if value > at.period_of(component) ** 2 / 12:
            found.reason[component] = "it would pass the variance of a blind guess, since the errors wrap"
        elif value > 0:
            found.value[component], found.mcse[component] = value, mcse
        else:
            found.reason[component] = "no test point changes the target and has a likelihood ratio of finite variance"
    return Limits(*found)


def _values(at: "ModelAt") -> Limits:
    least = at.crlb()
    return cell_by_cell(at, partial(_of_cell, np.array([least.value, least.mcse])))


bound = Bound(_values, "Barankin bound", [needs.unknowns, needs.comparisons], simulates=always)
