"""How each target changes with the unknown parameters."""

from collections.abc import Callable

import numpy as np

from estilab.bounds.crlb import NOT_UNKNOWN
from estilab.fit.derivatives import extrapolated
from estilab.functions import arguments
from estilab.programs import Cells, Design
from estilab.programs.tabulated import TargetTable
from estilab.theory.truths import over_cells

_STEPS = 2.0 ** -np.arange(1, 17)  # in standard errors
_ACCURACY = 1e-3  # of a target's own standard error. A gap in its slope beyond that is a kink
_NUMBERS_AT_ONCE = 1 << 12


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


def _by_differences(table: TargetTable, owners: np.ndarray, points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Points × components × parameters, NaN at a jump or a kink. Along `axes`, a ridge magnifies no error."""
    (count, k, _), h = axes.shape, _STEPS[:, None, None, None]
    shifts = h * np.pad(axes, [(0, 0), (0, 0), (0, points.shape[1] - k)])  # steps × points × axes × numbers
    moved = np.moveaxis(points[:, None] + np.array([shifts, -shifts]), 2, 0)
    found = table(np.repeat(owners, 2 * len(_STEPS) * k), moved.reshape(-1, points.shape[1]))
    (up, down), middle = np.moveaxis(found.reshape(count, 2, len(_STEPS), k, -1), 0, 2), table(owners, points)[:, None]
    moves = np.any(np.abs(shifts) > 64 * np.spacing(np.abs(points))[:, None], axis=3, keepdims=True)
    ladders = (
        (up - down) / (2 * h),
        ((middle - up) + (middle - down)) / h**2,
        np.where(moves, 2.0**-50 * np.abs(middle) / h, np.inf),
    )
    slopes, errors = (x.reshape(count, k, -1) for x in _best_slope(*(x.reshape(len(_STEPS), -1) for x in ladders)))
    smooth = errors.max(axis=1) <= _ACCURACY * np.linalg.norm(slopes, axis=1)
    return np.where(smooth[:, None], np.linalg.solve(axes, np.nan_to_num(slopes)), np.nan).mT


def why_fixed(design: Design, name: str) -> str:
    """Why no bound applies to a target, whatever the cell."""
    model, target = design.model, design.model.targets.get(name)
    if name in model.unknown:
        return ""
    if target is None or target.truth is None or not set(arguments(target.truth)) & set(model.unknown):
        return NOT_UNKNOWN
    return "a simulated truth has no derivative" if "rng" in arguments(target.truth) else ""


def _of_target(
    design: Design, name: str, cells: Cells, owners: np.ndarray, points: np.ndarray, axes: Callable[[], np.ndarray]
) -> tuple[np.ndarray, str]:
    """Points × components × parameters, and why it is NaN if it is. `axes` gives those of each point, or of all."""
    model, k = design.model, design.unknown_count
    shape = len(points), design.size(name), k
    if name in model.unknown:
        return np.broadcast_to(np.eye(k)[design.places(model.unknown)[name]], shape), ""
    if reason := why_fixed(design, name):
        return np.full(shape, np.nan), reason
    if gradient := model.targets[name].gradient:
        found = np.array(over_cells(model, gradient, cells.values, len(cells)), float).reshape(-1, *shape[1:])[owners]
    else:
        calls = design.cell_count * len(points) / len(cells) * k * 2 * len(_STEPS)
        table, own = TargetTable(design, name, cells, calls), np.broadcast_to(axes(), (len(points), k, k))
        parts = min(len(points) * k * max(table.size, points.shape[1]) // _NUMBERS_AT_ONCE + 1, len(points))
        some = np.array_split(np.arange(len(points)), parts)
        found = np.concatenate([_by_differences(table, owners[part], points[part], own[part]) for part in some])
    return found, "the target has no derivative here"


def of_targets(
    design: Design, cells: Cells, owners: np.ndarray, points: np.ndarray, axes: Callable[[], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of all the targets' components, and for each why it may be NaN."""
    found, reasons = zip(
        *(_of_target(design, name, cells, owners, points, axes) for name in design.targets), strict=True
    )
    return np.concatenate(found, axis=1), np.repeat(np.array(reasons, object), list(map(design.size, design.targets)))
