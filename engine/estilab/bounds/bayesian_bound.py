"""Van Trees's bound on the MSE: E[∇g]ᵀ·J⁻¹·E[∇g], where J is the mean Fisher information plus that of the prior.

Unknowns without a prior make it the hybrid bound (Rockah and Schultheiss, 1987). Parameters that are drawn but have no
place in J are held at each of their draws, and the bound is averaged over those.
"""

from typing import TYPE_CHECKING

import numpy as np

from estilab.bounds.bound import Bound, Limits, always, cell_by_cell, error_of_mean
from estilab.bounds.inverting import invert
from estilab.bounds.priors import NO_DENSITY, evenly
from estilab.errors import Irregular
from estilab.functions import arguments
from estilab.models import needs
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.models.priors import Drawn
    from estilab.theory.at_cell import AtCell

_REPLICATES = 8
_EXACT, _SIMULATED = 1e-4, 3e-3  # the relative error at which it stops, without and with random data or held draws
_ROUGH = 0.01  # that of the bound at one held draw
_UNSETTLED = 0.1
_LEAST_DRAWS = 2048  # of held parameters, where they are cheap: fewer could all miss a rare state, and then agree
_UNSEEN = 10  # times the greatest information at any node: a peak that the nodes have missed
_LOST = 1e-3  # the share of the prior at which the information may be out of reach


class _Means:
    """Of J and the gradients, over the priors."""

    def __init__(self, at: "AtCell") -> None:
        self.at, self.design, self.drawer = at, at.design, at.drawer("bayesian")
        model = at.model
        self.laws = {name: law for name in model.unknown if (law := self.drawer.law(name))}
        self.held = [name for name in model.priors if name not in self.laws]
        if not self.laws:
            raise Irregular(NO_DENSITY.format(next(name for name in model.unknown if name in model.priors)))
        for name in self.held:
            if behind := [other for other in arguments(model.priors[name]) if other in model.unknown]:
                raise Irregular(
                    f"{name} is drawn from the unknown {behind[0]}, so it must be unknown too, with a law as its prior"
                )
        self.of_priors = at.prior_information(self.drawer, self.laws)
        self.reasons = np.full(sum(map(self.design.size, self.design.targets)), "", object)
        self._first_held = self.drawer.draws(1, names=self.held)
        self._steepest: Array | None = None  # the information about each unknown, where the likelihood changes fastest
        self._greatest = np.zeros(self.design.unknown_count)  # and at the latest nodes

    @property
    def misses_a_peak(self) -> bool:
        return self._steepest is not None and bool(np.any(self._steepest > _UNSEEN * self._greatest))

    def at_first_draw(self, nodes: int) -> Array:
        return self._bounds(self._first_held, 1, _REPLICATES, nodes)[0]

    def at_draws(self, draws: int, nodes: int) -> Array:
        return self._bounds(self.drawer.draws(draws, names=self.held), draws, 2, nodes).mean(axis=1)

    def _bounds(self, held: "Drawn", draws: int, replicates: int, nodes: int) -> Array:
        """For each of so many held draws, the jackknife's pseudo-values: draws × replicates × components."""
        shares, weights = evenly(
            self.drawer.rng, draws * replicates, nodes, {name: law.count for name, law in self.laws.items()}
        )
        points = self.drawer.points(
            weights.size, {name: np.repeat(x, replicates * nodes, axis=0) for name, x in held.items()}, shares
        )
        if self._steepest is None:
            self._check(points)
        information = self._mean_information(points, weights)
        axes = np.diag(1 / np.sqrt(np.maximum(np.einsum("rii->i", information) / len(information), 1e-300)))
        gradients = self._mean_gradients(points, weights, axes)
        both = [x.reshape(draws, replicates, *x.shape[1:]) for x in (information, gradients)]
        whole = _quadratic(*(x.mean(axis=1, keepdims=True) for x in both))
        return replicates * whole - (replicates - 1) * _quadratic(
            *((x.sum(axis=1, keepdims=True) - x) / (replicates - 1) for x in both)
        )

    def _mean_information(self, points: Array, weights: Array) -> Array:
        found, self._greatest[:] = [], 0
        for some in np.array_split(np.arange(len(weights)), min(self.at.parts(points), len(weights))):
            own = points.reshape(*weights.shape, -1)[some].reshape(-1, points.shape[1])
            information, reasons = self.at.information(own, self.drawer.rng)
            kept = np.where(reasons.reshape(len(some), -1) == "", weights[some], 0.0)
            if kept.sum() < (1 - _LOST) * len(some):
                raise Irregular(f"within the prior, {reasons.max()}")
            information = np.where((reasons == "")[:, None, None], information + self.of_priors(own), 0.0)
            self._greatest = np.maximum(self._greatest, np.einsum("nii->ni", information).max(axis=0))
            found.append(
                np.einsum(
                    "rn,rnij->rij",
                    kept / kept.sum(axis=1, keepdims=True),
                    information.reshape(*kept.shape, *information.shape[1:]),
                )
            )
        return np.concatenate(found)

    def _mean_gradients(self, points: Array, weights: Array, axes: Array) -> Array:
        gradients, reasons = self.at.gradients(points, axes)
        gradients = gradients.reshape(*weights.shape, *gradients.shape[1:])
        is_lost = np.einsum("rn,rnc->c", weights, np.isnan(gradients[..., 0])) > _LOST * len(weights)
        self.reasons = np.where(is_lost & (self.reasons == ""), reasons, self.reasons)
        return np.einsum("rn,rnck->rck", weights, np.nan_to_num(gradients))

    def _check(self, points: Array) -> None:
        """Note the targets whose errors it does not bind."""
        design, model, rng = self.design, self.at.model, self.drawer.rng
        information, reasons = self.at.information(self.at.steepest(points, rng), rng)
        self._steepest = np.einsum("nii->ni", information)[reasons == ""].max(axis=0, initial=0)
        self.reasons[self.at.jumping_targets(points, rng)] = "the target jumps within the prior"
        places, truths = design.places(design.varied), self.at.targets(points)
        for target, own in design.places(design.targets).items():
            truth = model.targets[target].truth if target in model.targets else None
            behind = [
                name
                for name in (arguments(truth) if truth else [target])
                if name in model.unknown and name in model.priors
            ]
            spans = [(name, points[:, places[name]]) for name in behind] + [(target, truths[:, own])] * bool(behind)
            wide = [name for name, x in spans if np.ptp(x, axis=0).max() > model.period.get(name, np.inf) / 2]
            if wide:
                self.reasons[own] = (
                    f"the prior of {wide[0]} spans over half its period, "
                    "and the bound does not allow for errors that wrap"
                )
            if any(target in names for names in model.unordered):
                self.reasons[own] = (
                    "matching an unordered vector to its truth lowers its errors, which the bound does not allow for"
                )
            for name in (name for name in behind if name in self.held):
                self.reasons[own] = NO_DENSITY.format(name)


def _quadratic(information: Array, gradients: Array) -> Array:
    inverse, reasons = invert(information)
    if reason := reasons.max():
        raise Irregular(reason)
    return np.sum(gradients @ inverse * gradients, axis=-1)


def _relative_error(replicates: Array, means: _Means) -> float:
    value = replicates.mean(axis=0)
    return float(
        np.max(error_of_mean(replicates) / np.abs(value), where=(means.reasons == "") & (value != 0), initial=0)
    )


def _of_cell(at: "AtCell") -> Limits:
    means, most = _Means(at), at.most_informations
    precision = _ROUGH if means.held else _SIMULATED if at.simulates_information else _EXACT
    nodes = 16 if most >= 64 * _REPLICATES and not means.held else 2
    while True:
        replicates = means.at_first_draw(nodes)
        is_precise = _relative_error(replicates, means) < precision and not means.misses_a_peak
        if is_precise or 4 * nodes * _REPLICATES > most:
            break
        nodes *= 4
    if means.misses_a_peak:
        raise Irregular("the information lies in too narrow a part of the prior for its mean to be found")
    if means.held:
        most //= 2 * nodes
        replicates = means.at_draws(int(np.clip(most // 8, 16, _LEAST_DRAWS)), nodes)
        while (error := _relative_error(replicates, means)) > _SIMULATED and len(replicates) < most:
            more = np.clip(
                len(replicates) * ((error / _SIMULATED) ** 2 - 1), 16, min(8 * len(replicates), most - len(replicates))
            )
            replicates = np.vstack([replicates, means.at_draws(int(more), nodes)])
    value, mcse, reasons = replicates.mean(axis=0), error_of_mean(replicates), means.reasons
    reasons[(reasons == "") & (value == 0)] = "the target's mean derivative is zero"
    reasons[(reasons == "") & ~(mcse < _UNSETTLED * value)] = (
        "its means over the prior do not settle: the information may be infinite, or the target's mean derivative zero"
    )
    return Limits(np.where(reasons == "", value, np.nan), mcse, reasons)


bound = Bound(
    lambda at: cell_by_cell(at, _of_cell),
    "Bayesian bound",
    [needs.priors, needs.information],
    drawn_with=("mse",),
    simulates=always,
    judges_mse=True,
)
