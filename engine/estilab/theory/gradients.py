"""How each target changes with the unknown parameters."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from estilab.bounds.crlb import NOT_UNKNOWN
from estilab.fit.derivatives import along, extrapolated
from estilab.functions import Function, apply, arguments
from estilab.programs import Cells, Design
from estilab.theory.truths import over_cells

_STEPS = 2.0 ** -np.arange(1, 17)  # in standard errors
_ACCURACY = 1e-3  # of a target's own standard error. A gap in its slope beyond that is a kink


def _best_slope(slopes: np.ndarray, bends: np.ndarray, rounding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From steps × components, the slope with the least error that no shorter step contradicts; and that error."""
    found, h = extrapolated(slopes[:-2], slopes[1:-1]), _STEPS[1:, None]
    gaps = np.maximum(np.abs(np.diff(slopes, axis=0)), 2 * h * np.abs(np.diff(bends, axis=0)))  # a jump, or a kink
    errors = np.nan_to_num(np.maximum(gaps[:-1], gaps[1:]) + rounding[2:], nan=np.inf, posinf=np.inf)
    disagree = np.abs(found[:, None] - found) > 8 * (errors[:, None] + errors)
    errors[(disagree & np.tri(len(found), dtype=bool).T[..., None]).any(axis=1)] = np.inf
    slope, error = (np.take_along_axis(x, errors.argmin(axis=0)[None], 0)[0] for x in (found, errors))
    negligible = np.fmax(1e-6 * gaps[0], np.nan_to_num(rounding, posinf=0).max(axis=0))
    vanishes = (np.abs(slope) <= error) & (error <= negligible)  # as for x³ at 0
    return np.where(vanishes, 0.0, slope), np.where(vanishes, 0.0, error)


def _by_differences(design: Design, function: Function, cell: Mapping[str, Any], axes: np.ndarray) -> np.ndarray:
    """Components × parameters, NaN where the target jumps or has a kink. Along `axes`, a ridge magnifies no error."""
    places, shapes, middle = design.places(design.model.unknown), design.shapes, np.ravel(apply(function, cell))
    point = np.concatenate([np.ravel(cell.get(name, 0.0)) for name in places], dtype=float)

    def target(moved: np.ndarray) -> np.ndarray:
        given = {n: moved[own].reshape(shapes[n]) if shapes[n] else moved[own].item() for n, own in places.items()}
        try:
            return np.ravel(apply(function, {**cell, **given})).astype(float, casting="same_kind")
        except (ArithmeticError, ValueError, TypeError):
            return np.full(len(middle), np.nan)

    found, room = [], np.empty(len(point))
    for axis in axes:
        ladder = np.array([along(target, point, middle, axis, h, room) for h in _STEPS])
        moves = np.any(np.abs(_STEPS[:, None] * axis) > 64 * np.spacing(np.abs(point)), axis=1, keepdims=True)
        rounding = np.where(moves, 2.0**-50 * np.abs(middle) / _STEPS[:, None], np.inf)
        found.append(_best_slope(ladder[:, 0], ladder[:, 1], rounding))
    slopes, errors = np.swapaxes(found, 0, 1)
    smooth = errors.max(axis=0) <= _ACCURACY * np.linalg.norm(slopes, axis=0)
    return np.where(smooth, np.linalg.solve(axes, np.nan_to_num(slopes)), np.nan).T


def gradients(design: Design, name: str, cells: Cells, axes: Callable[[int], np.ndarray]) -> tuple[np.ndarray, str]:
    """Cells × components × parameters, and why it is NaN if it is."""
    model, k = design.model, design.unknown_count
    target, nothing = model.targets.get(name), np.full((len(cells), design.size(name), k), np.nan)
    if name in model.unknown:
        return np.broadcast_to(np.eye(k)[design.places(model.unknown)[name]], nothing.shape), ""
    if target is None or target.truth is None or not set(arguments(target.truth)) & set(model.unknown):
        return nothing, NOT_UNKNOWN
    if "rng" in arguments(target.truth):
        return nothing, "a simulated truth has no derivative"
    if target.gradient:
        found = np.array(over_cells(model, target.gradient, cells.values, len(cells)), float).reshape(nothing.shape)
    else:
        found = np.array([_by_differences(design, target.truth, cells.one(i), axes(i)) for i in range(len(cells))])
    return found, "the target has no derivative here"
