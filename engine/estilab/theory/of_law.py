"""The exact Fisher information of a model that returns a law: Jᵀ·I(η)·J, with J = ∂η/∂θ.

The whitened J is factored, and never squared, so closely tied parameters keep half as many digits again.
"""

from typing import NamedTuple

import numpy as np

from estilab.errors import Irregular, some
from estilab.models.of_law import LawOf
from estilab.programs import Cells, Design
from estilab.programs.tabulated import LawTable, law_tables
from estilab.tally import Array
from estilab.theory.draws import Drawer
from estilab.theory.information import Derived
from estilab.theory.slopes import CALLS, EPSILON, USABLE, Slopes, slopes, why_none

_OVER_ERROR = 1e3  # times J's error: the least singular value that is taken to be there
_PRECISION = 0.002  # the bound's relative error, at which no more parameters are drawn
_FIRST_DRAWS, _LEAST_DRAWS = 64, 2048  # the first could all miss a rare state, so they do only if extreme ones agree
_MOST_DRAWS = 20_000  # shared out among the unknowns
_NEXT_TO_NOTHING = 1e-3  # of the mean slope over some points
NO_LAW = "the model has no law at some values of the drawn parameters"


class Factored(NamedTuple):
    """By point."""

    axes: Array  # one to a row, along which the information is the identity
    scales: Array  # of each parameter
    reasons: Array


def _factor(found: Slopes, names: list[str]) -> Factored:
    whitened, k, reasons = found.columns.whitened, len(names), why_none(found, names)
    sizes = np.sqrt(np.einsum("pkl,pkl->pk", whitened, whitened))
    for i, j in np.argwhere(~(sizes > 0)):
        reasons[i] = (
            reasons[i] or f"the Fisher matrix is singular: to first order the law does not change with {names[j]}"
        )
    unit = np.where((reasons == "")[:, None, None], whitened / sizes[..., None], 0.0).mT
    padded = np.pad(unit, [(0, 0), (0, max(k - unit.shape[1], 0)), (0, 0)])
    _, strengths, directions = np.linalg.svd(np.linalg.qr(padded, mode="r"))
    errors = np.linalg.norm(directions * np.maximum(found.columns.error, EPSILON)[:, None], axis=2)
    is_weak = (strengths < _OVER_ERROR * errors) & (reasons == "")[:, None]
    for i in np.flatnonzero(is_weak.any(axis=1)):
        shares = np.linalg.norm(directions[i, is_weak[i]], axis=0)
        tied = some([name for name, share in zip(names, shares, strict=True) if share > 1e-3], 6)
        reasons[i] = f"the Fisher matrix is singular: the parameters are not identified ({tied})"
    is_sound = (reasons == "")[:, None]
    axes = np.where(is_sound[..., None], directions / strengths[..., None] / sizes[:, None], np.eye(k))
    return Factored(axes, np.where(is_sound, 1 / sizes, 1.0), reasons)


def _blank(count: int, k: int) -> Factored:
    return Factored(np.tile(np.eye(k), (count, 1, 1)), np.ones((count, k)), np.full(count, NO_LAW, object))


def _put(whole: Factored, places: Array, part: Factored) -> None:
    for array, own in zip(whole, part, strict=True):
        array[places] = own


@np.errstate(all="ignore")
def _at_points(table: LawTable, owners: Array, points: Array) -> Factored:
    whole = _blank(len(points), table.design.unknown_count)
    for found in slopes(table, owners, points):
        _put(whole, found.which, _factor(found, table.design.unknown_names))
    return whole


def information_at(table: LawTable, points: Array) -> tuple[Array, Array]:
    """Each point's matrix, which may be singular; and why it has none. A slope that is next to nothing counts as 0."""
    k = table.design.unknown_count
    information, reasons = np.zeros((len(points), k, k)), np.full(len(points), NO_LAW, object)
    for found in slopes(table, np.zeros(len(points), np.int64), points):
        columns, whitened = found.columns, found.columns.whitened
        sizes, is_usable = np.linalg.norm(whitened, axis=2), (columns.error < USABLE) & ~columns.has_kink
        least = _NEXT_TO_NOTHING * np.where(is_usable, sizes, 0).mean(axis=0)
        is_nothing = ~is_usable & (np.minimum(sizes, columns.first_size) <= least)
        whitened[is_nothing], columns.has_kink[is_nothing] = 0, False
        information[found.which] = whitened @ whitened.mT
        reasons[found.which] = why_none(found, table.design.unknown_names)
    return information, reasons


def of_cells(design: Design, cells: Cells) -> Factored:
    """For a law that no drawn parameter enters."""
    k = design.unknown_count
    whole = _blank(len(cells), k)
    for numbers, table in law_tables(design, LawOf(design.model), cells, design.cell_count * k * CALLS):
        _put(whole, numbers, _at_points(table, np.arange(len(numbers)), design.points(table.cells)))
    return whole


def _is_alike_at(table: LawTable, points: Array, axes: Array) -> bool:
    """Whether the information at each point is within a tenth of that which the axes whiten."""
    found = _at_points(table, np.zeros(len(points), np.int64), points)
    variances = np.sum(np.linalg.solve(axes.T, found.axes.mT) ** 2, axis=2)
    return not found.reasons.max() and bool(np.all(np.abs(variances - 1) < 0.1))


def over_draws(design: Design, cell: Cells) -> Derived:
    """Each draw's inverse information is given along the first one's axes."""
    k, drawer, law_of = design.unknown_count, Drawer(design, cell, "information"), LawOf(design.model)
    most = min(max(_MOST_DRAWS // k, 16), drawer.most)
    count, first, inverses, points = most if design.has_random_function else min(_FIRST_DRAWS, most), None, [], []
    while True:
        points.append(drawer.points(count))
        ((_, table),) = law_tables(design, law_of, cell, design.cell_count * count * k * CALLS)
        found = _at_points(table, np.zeros(count, np.int64), points[-1])
        if reason := found.reasons.max():
            raise Irregular(reason)
        axes, scales = first = first or (found.axes[0], found.scales[0])
        turned = np.linalg.solve(axes.T, found.axes.mT)
        inverses.append(turned @ turned.mT)
        diagonals = np.einsum("rii->ri", np.concatenate(inverses))
        error, drawn = (diagonals.std(axis=0) / diagonals.mean(axis=0)).max() / np.sqrt(len(diagonals)), len(diagonals)
        is_enough = error < _PRECISION and (drawn >= _LEAST_DRAWS or _is_alike_at(table, drawer.extremes(), axes))
        if is_enough or drawn >= most:
            if error > 0.1:
                raise Irregular("the mean of the bound over the drawn parameters does not settle: it may be infinite")
            return Derived(np.concatenate(inverses), axes, scales, points=np.concatenate(points))
        count = min(max(min(int(drawn * ((error / _PRECISION) ** 2 - 1)), 8 * drawn), _LEAST_DRAWS), most - drawn)
