"""The sandwich A⁻¹·B·A⁻¹ of an `mle` that fits another model (Huber, 1967; White, 1982; Vuong, 1986).

The pseudo-truth maximises the mean of the fitted log-likelihood over the true law. There A is minus its mean curvature,
and B is the covariance of its score.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from estilab.bounds.bound import Bound, Limits, always, blank, cell_by_cell, error_of_mean
from estilab.errors import Irregular
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.theory.at_cell import AtCell
    from estilab.theory.model_at import ModelAt
    from estilab.theory.wrong_fit import Outcomes, WrongFit

_STEPS = tuple(4.0 ** np.arange(-3, 4))  # in standard errors. The longer ones span kinks, or rounding
_SCORE_STEP = 2.0**-12
_SMOOTH, _ROUGH = 1e-4, 0.1  # how far the curvatures at a step and at half of it differ
_MOST_ITERATIONS = 60
_LEAST_REPLICATES, _MOST_REPLICATES, _PRECISION, _UNSETTLED = 8, 64, 5e-3, 0.1
_NO_PEAK = (
    "the fitted model's mean log-likelihood has no smooth peak: "
    "it is flat, or highest on a boundary or at an edge of its support"
)
_INFINITE = "the fitted model's score has no finite variance under the true law"


class _Local(NamedTuple):
    """The mean log-likelihood near a point, along some axes."""

    gradient: Array
    curvature: Array
    roughness: float


def _at_step(outcomes: "Outcomes", point: Array, axes: Array, h: float) -> _Local:
    k, (i, j) = len(axes), np.triu_indices(len(axes))
    steps = h * np.array([1, -1, 0.5, -0.5])[:, None, None]
    rises = outcomes.rises(point, point + (steps * (axes[i] + axes[j]) / 2).reshape(-1, k)).reshape(4, -1)
    slopes, bends = (rises[::2] - rises[1::2]) / (2 * steps[::2, 0]), -(rises[::2] + rises[1::2]) / steps[::2, 0] ** 2
    curvatures, own = np.empty((2, k, k)), bends[:, i == j]
    curvatures[:, i, j] = curvatures[:, j, i] = 2 * bends - (own[:, i] + own[:, j]) / 2
    roughness = np.abs(curvatures[0] - curvatures[1]).max() / np.abs(curvatures[1]).max()
    return _Local(
        ((4 * slopes[1] - slopes[0]) / 3)[i == j],
        (4 * curvatures[1] - curvatures[0]) / 3,
        np.nan_to_num(roughness, nan=np.inf),
    )


def _local(outcomes: "Outcomes", point: Array, axes: Array, steps: tuple[float, ...]) -> tuple[_Local, float]:
    """At the smoothest of the steps, and that step."""
    found = []
    for h in steps:
        found.append((_at_step(outcomes, point, axes, h), h))
        if found[-1][0].roughness < _SMOOTH or (
            found[-1][0].roughness == np.inf and np.isnan(found[-1][0].gradient).any()
        ):
            break
    return min(found, key=lambda pair: pair[0].roughness)


def _peak(outcomes: "Outcomes", point: Array, axes: Array) -> tuple[Array, Array]:
    """By Newton's method. It returns the point, and axes along which A is the identity."""
    steps, shrunk = _STEPS, 0
    for _ in range(_MOST_ITERATIONS):
        local, h = _local(outcomes, point, axes, steps)
        if not np.isfinite(local.curvature).all():
            axes, shrunk = axes / 8, shrunk + 1
            if shrunk > 3:
                break
            continue
        values, vectors = np.linalg.eigh(local.curvature)
        whiten = vectors / np.sqrt(np.maximum(np.abs(values), 1e-6))
        move, axes = whiten.T @ local.gradient, whiten.T @ axes
        is_whitened = bool(np.all(np.abs(values - 1) < 0.3))
        steps = (h,) if is_whitened else _STEPS
        rises = outcomes.rises(point, point + 0.5 ** np.arange(12)[:, None] * (move @ axes))
        is_there = np.linalg.norm(move) < max(1e-8, 1e-4 * local.roughness) or not np.any(rises > 0)
        if is_there and is_whitened and np.linalg.norm(move) < 0.05 and local.roughness < _ROUGH:
            return point + move @ axes, axes
        if np.any(rises > 0):
            point = point + 0.5 ** np.nanargmax(rises) * (move @ axes)
    raise Irregular(_NO_PEAK)


def _sandwich(fit: "WrongFit", outcomes: "Outcomes", point: Array, axes: Array) -> Array:
    """Each component's pseudo-truth and bound."""
    values, gradients = fit.targets(point, axes)
    along = gradients @ axes.T
    sizes = np.linalg.norm(along, axis=1)
    influences = np.nan_to_num(along / sizes[:, None]) @ axes  # the directions A⁻¹∇g, a standard error long
    rounding = np.max(np.abs(np.spacing(point)) / np.linalg.norm(axes, axis=0))  # in standard errors
    if (step := max(_SCORE_STEP, rounding / _SCORE_STEP)) > _STEPS[-1]:
        raise Irregular("the fit's standard errors are too small for the rounding of its parameters")
    value, of_remote = outcomes.score_variances(point, step * influences) * (sizes / step) ** 2
    return np.array([values, np.where(of_remote > 1e-4 * value, np.inf, value)])


def _of_cell(number: int, at: "AtCell") -> Limits:
    if drawn := [name for name in at.model.unknown if name in at.model.priors]:
        raise Irregular(f"the pseudo-truth would change with each draw of the unknown {drawn[0]}")
    fit, found, replicates = at.wrong_fit(number), blank(at), list[Array]()
    point, axes = fit.start()
    while len(replicates) < (1 if fit.is_exact else _MOST_REPLICATES):
        outcomes = fit.outcomes(len(replicates))
        point, axes = _peak(outcomes, point, axes)
        replicates.append(_sandwich(fit, outcomes, point, axes))
        (truth, value), (truth_mcse, mcse) = np.mean(replicates, axis=0), error_of_mean(np.array(replicates))
        if len(replicates) >= _LEAST_REPLICATES and not np.any(mcse > _PRECISION * value):
            break
    is_sound = (mcse < _UNSETTLED * value) & (value < np.inf)
    found.reason[:] = "the fitted model does not estimate this target"
    found.value[fit.components], found.mcse[fit.components] = np.where(is_sound, value, np.nan), mcse
    found.reason[fit.components] = np.where(
        value > 0, _INFINITE, "the target has no derivative at the pseudo-truth, or one of zero"
    )
    beside = {name: np.full(len(found.value), np.nan) for name in bound.beside}
    beside["pseudo_truth"][fit.components], beside["pseudo_truth_mcse"][fit.components] = truth, truth_mcse
    return Limits(*found, beside=beside)


def _of_fit(at: "ModelAt", number: int) -> Limits:
    return cell_by_cell(at, partial(_of_cell, number))


bound = Bound(
    lambda at: Limits(np.array(np.nan), reason="it is for the row of an mle that fits another model"),
    "sandwich",
    simulates=always,
    of_fit=_of_fit,
    beside=("pseudo_truth", "pseudo_truth_mcse"),
)
