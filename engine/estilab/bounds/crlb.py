"""The Cramér–Rao bound of each target: ∇gᵀ I⁻¹ ∇g, with I over all the unknown parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from estilab.bounds.bound import Bound, Limits, error_of_mean
from estilab.models import Model, needs

if TYPE_CHECKING:
    from estilab.theory.model_at import ModelAt

NOT_UNKNOWN = "the target does not depend on the unknown parameters"


def _values(at: "ModelAt") -> Limits:
    given = at.model.information
    if given and given.inverse and not (at.wants_matrices and given.fisher):
        return _from_inverse(at, at.evaluate(given.inverse))
    information, (gradient, no_gradient) = at.information(), at.gradients()
    axes = np.eye(gradient.shape[2])[None] if information.axes is None else information.axes
    gradient = gradient if information.axes is None else gradient @ axes.mT
    variance, mcse = np.sum(gradient @ information.inverse * gradient, axis=2), np.zeros(gradient.shape[:2])
    matrix = gradient @ information.inverse @ gradient.mT if at.wants_matrices else None
    for i in range(len(at.cells) if information.replicates or at.design.has_random_function else 0):
        if drawn := at.over_draws(i):
            inverses, own = drawn[0], drawn[1] @ axes[i % len(axes)].T
        else:
            inverses = information.replicates[i] if information.replicates else information.inverse[[i]]
            own = gradient[i]
        replicates = np.sum(own @ inverses * own, axis=2)
        variance[i], mcse[i] = replicates.mean(axis=0), error_of_mean(replicates)
        if drawn and matrix is not None:
            matrix[i] = np.mean(own @ inverses @ own.mT, axis=0)
    reason = np.where(information.reason[:, None] != "", information.reason[:, None], no_gradient)
    reason[variance == 0] = "the target's derivative is zero here"
    return Limits(np.where(variance == 0, np.nan, variance), mcse, reason, matrix)


def _from_inverse(at: "ModelAt", found: Sequence[np.ndarray]) -> Limits:
    """For each cell, replicates of the bound over the unknown parameters: diagonals, or matrices."""
    design, places, square = at.design, at.design.places(at.model.unknown), found[0].ndim == 3
    chosen = np.concatenate([places.get(name, np.full(design.size(name), -1)) for name in design.targets])
    diagonals = np.array([np.einsum("rii->ri", one) if square else one for one in found])[:, :, chosen]
    variance = np.where((diagonals.mean(axis=1) > 0) & (chosen >= 0), diagonals.mean(axis=1), np.nan)
    reason = np.where(chosen >= 0, "the Fisher matrix is singular, or not finite", NOT_UNKNOWN)
    matrix = np.array([one.mean(axis=0)[np.ix_(chosen, chosen)] for one in found]) if square else None
    if matrix is not None:
        matrix[:, chosen < 0] = matrix[:, :, chosen < 0] = np.nan
    return Limits(variance, error_of_mean(diagonals, 1), reason, matrix)


def _simulates(model: Model) -> bool:
    closed_form = model.law or (model.information and model.information.fisher)
    return bool(model.priors) if closed_form else not model.information


_NEEDS = [needs.regularity, needs.unknowns, needs.information]
bound = Bound(_values, "CRLB", _NEEDS, simulates=_simulates)
