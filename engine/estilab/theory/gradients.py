"""How each target changes with the unknown parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from estilab.bounds.crlb import NOT_UNKNOWN
from estilab.fit.derivatives import along, extrapolated
from estilab.functions import Function, apply, arguments
from estilab.programs import Cells, Design
from estilab.theory.truths import over_cells

_STEP, _WIDE_STEP = 2.0**-10, 2.0**-2  # in each parameter's scale


def _by_differences(design: Design, function: Function, cell: Mapping[str, Any], scales: np.ndarray) -> np.ndarray:
    """Components × parameters, NaN where the target jumps or has a kink."""
    places, shapes, middle = design.places(design.model.unknown), design.shapes, np.ravel(apply(function, cell))
    point = np.concatenate([np.ravel(cell.get(name, 0.0)) for name in places], dtype=float)

    def target(moved: np.ndarray) -> np.ndarray:
        given = {n: moved[own].reshape(shapes[n]) if shapes[n] else moved[own].item() for n, own in places.items()}
        try:
            return np.ravel(apply(function, {**cell, **given})).astype(float, casting="same_kind")
        except (ArithmeticError, ValueError, TypeError):
            return np.full(len(middle), np.nan)

    slopes, room = [], np.empty(len(point))
    for axis, x, scale in zip(np.eye(len(point)), point, scales, strict=True):
        h, far = (x + _STEP * scale) - x, _WIDE_STEP * scale  # that step is exact, even at a large offset
        fine, coarse, wide = (along(target, point, middle, axis, step, room) for step in (h, 2 * h, far))
        jump, kink = np.abs(fine[0] - coarse[0]), 2 * h * np.abs(fine[1] - coarse[1])  # each as a gap in the slope
        steepness = np.abs(fine[0]) + np.nan_to_num(np.abs(wide[0]) + far * np.abs(wide[1]), posinf=0)
        smooth = np.maximum(jump, kink) <= 1e-3 * steepness + 1e-10 * np.abs(middle) / scale
        slopes.append(np.where(smooth, extrapolated(coarse[0], fine[0]), np.nan))
    return np.transpose(slopes)


def gradients(design: Design, name: str, cells: Cells, scales: np.ndarray) -> tuple[np.ndarray, str]:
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
        found = np.array([_by_differences(design, target.truth, cells.one(i), own) for i, own in enumerate(scales)])
    return found, "the target has no derivative here"
