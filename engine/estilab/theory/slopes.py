"""How a law changes with the unknown parameters: J = ∂η/∂θ, whitened so that JᵀJ is the Fisher information.

η is a smooth function with no noise in it, so differences give J to ten digits or more. Many points are taken at once.
Each column of each finds its own step, so no cell's answer depends on the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estilab.fit.derivatives import extrapolated
from estilab.laws.information import Whitener
from estilab.programs.tabulated import LawTable
from estilab.tally import Array

CALLS = 14  # of the model, for a column
USABLE = 1e-5  # the relative error of a column,
_GOOD, _EXACT = 1e-11, 1e-14  # and those at which the search for a step ends
EPSILON = 2.0**-52
_MOST_STEPS, _STEP_DIGITS = 14, 79 / 64
_FIRST_STEP, _WHERE_FLAT = 2e-3, 2.0**12  # of the value; and the factor by which a step grows that changes nothing
_PROBES = (1e-7, 1e-3, -0.1)  # relative changes of the unknowns, by which to see which slots move
_NUMBERS_AT_ONCE = 1 << 15  # which stay in the cache
_WHITENED_AT_ONCE = 1 << 22


@dataclass
class Columns:
    """Some columns of the whitened J."""

    whitened: Array
    exists: Array  # whether the model has a law on both sides
    error: Array
    has_kink: Array
    step: Array
    rounding: Array  # of η, whitened
    first_size: Array  # at the first step. Where the law is flat, a later one may reach a far slope

    def improve(self, places: Array, others: "Columns") -> None:
        """Take those of the others that are better."""
        error, has_kink = self.error[places], self.has_kink[places]
        is_better = (others.error < error) | ((others.error == error) & others.has_kink & ~has_kink)
        taken = others.exists & (is_better | ~self.exists[places])
        for name, array in vars(self).items():
            array[places[taken]] = getattr(others, name)[taken]


@dataclass
class Slopes:
    """At some of the points. The columns' arrays go points × unknowns."""

    which: Array
    columns: Columns
    reasons: Array  # why a point has no information, where the law itself tells


def _norms(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _exact_step(h: Array, theta: Array) -> Array:
    """About h, in so few digits that θ moves by exactly its quarter. It is no power of 2, as a period may be."""
    return _STEP_DIGITS * 2.0 ** np.floor(np.log2(np.maximum(h, 2.0**12 * np.abs(np.spacing(theta)))))


def _difference(moved: Array, eta: Array) -> Array:
    return np.where(moved == eta, 0.0, moved - eta)


class _Near:
    """A law near some points, at all of which the same slots move. An item is one unknown at one point."""

    def __init__(
        self, table: LawTable, owners: Array, points: Array, eta: Array, moving: list[tuple[int, ...]]
    ) -> None:
        self._table, self._owners, self._points, self._eta = table, owners, points, eta
        is_one_cell = len(table.cells) == 1
        self._whiteners = [Whitener(part, eta, own, is_one_cell) for part, own in zip(table.parts, moving, strict=True)]
        self._k = table.design.unknown_count
        self._theta = points[:, : self._k].ravel()
        self.reasons = np.maximum.reduce([whitener.reasons for whitener in self._whiteners])
        self._has_reason = self.reasons != ""

    def _changes(self, items: Array, steps: Array) -> Array:
        """Of η: steps × items × numbers. It is NaN where the model fails or gives a law of another form."""
        which, axis = np.divmod(items, self._k)
        moved = np.repeat(self._points[which][None], len(steps), axis=0)
        moved[:, np.arange(len(items)), axis] += steps
        by_item = moved.swapaxes(0, 1).reshape(-1, moved.shape[-1])  # so that each cell's calls come together
        found = self._table(np.repeat(self._owners[which], len(steps)), by_item).reshape(len(items), len(steps), -1)
        return _difference(np.ascontiguousarray(found.swapaxes(0, 1)), self._eta[which])

    def _whitened(self, which: Array, change: Array) -> Array:
        return np.hstack([whiten(which, change) for whiten in self._whiteners])

    def _note_faults(self, which: Array, change: Array) -> None:
        for whitener in self._whiteners:
            for row, reason in whitener.faults(which, change):
                if not self._has_reason[which[row]]:
                    self.reasons[which[row]], self._has_reason[which[row]] = reason, True

    def _at_step(self, items: Array, h: Array) -> tuple[Columns, Array]:
        """Richardson's rule at h and at h/2, which tell each other's error. And the factor for a better step."""
        which, steps = items // self._k, h / np.array([1.0, 2.0, 4.0])[:, None]
        changes = self._changes(items, np.vstack([steps, -steps]))
        exists = np.isfinite(changes.sum(axis=0)).all(axis=1)
        changes[:, ~exists] = 0.0
        up, down = changes[:3], changes[3:]
        slopes, bends = (up - down) / (2 * steps[..., None]), (up + down) / steps[..., None]
        best = extrapolated(slopes[1], slopes[2])
        self._note_faults(which, best * h[:, None])
        whitened, eta = self._whitened(which, best), np.where(best == 0, 0.0, self._eta[which])
        gaps = slopes[0] - slopes[1], slopes[1] - slopes[2], best - extrapolated(slopes[0], slopes[1])
        coarse, fine, gap, far_bend, near_bend, rough = (
            _norms(self._whitened(which, change)) for change in (*gaps, bends[0], bends[2], eta)
        )
        size = _norms(whitened)
        has_kink = (near_bend > 0.6 * far_bend) & (near_bend > 1e-3 * size) & (near_bend * h > 1e3 * EPSILON * rough)
        rounding, error = EPSILON * rough / (h * size), gap / size
        falls_as_it_should = (3 * fine < coarse) & (coarse < 5 * fine)
        conditions: Any
        conditions, factors = zip(
            (size == 0, np.where(far_bend > 0, 1.0, _WHERE_FLAT)),
            (  # the error is the differences' own
                falls_as_it_should & (error > rounding),
                np.where(error < _GOOD, 1.0, np.maximum((_GOOD / 4 / error) ** 0.25, 2.0**-8)),
            ),
            ((error > 1e-6) & (rounding < 1e-6 * error), 2.0**-8),
            ((np.maximum(error, rounding) < _EXACT) | falls_as_it_should, 1.0),
            strict=True,
        )
        factor = np.select(conditions, np.broadcast_arrays(*factors), 2.0**7)
        error = np.where(size > 0, np.maximum(error, rounding), np.inf)
        return Columns(whitened, exists, error, has_kink, h.copy(), EPSILON * rough, size), factor

    def _is_a_staircase(self, items: Array, best: Columns, places: Array) -> Array:
        """From afar it looks like a slope. So try a thousandth of a standard error, if rounding allows."""
        size = _norms(best.whitened[places])
        h = _exact_step(np.minimum(1e-3 / size, best.step[places] / 64), self._theta[items])
        moves = np.logical_and.reduce(self._changes(items, np.array([h, -h])).any(axis=2))
        return ~moves & (h * size >= 1e3 * best.rounding[places])

    def columns(self, items: Array) -> Columns:
        """Each at the best of some steps."""
        theta = self._theta[items]
        h = _exact_step(_FIRST_STEP * np.where(theta == 0, 1.0, np.abs(theta)), theta)
        (best, factor), tried, places = self._at_step(items, h), [h], np.arange(len(items))
        latest, first_size = best, np.where(best.exists, best.first_size, np.inf)
        while len(tried) < _MOST_STEPS:
            factor = np.where(latest.exists, factor, np.where(best.exists[places], 1.0, 2.0**-6))
            h = h.copy()
            is_still_flat = (len(tried) == 3) & (factor == _WHERE_FLAT)  # as where a tiny value stands for 0
            h[places] = _exact_step(np.maximum(h[places] * factor, _FIRST_STEP * is_still_flat), theta[places])
            places = np.flatnonzero(~np.equal(tried, h).any(axis=0) & ~self._has_reason[items // self._k])
            if not len(places):
                break
            latest, factor = self._at_step(items[places], h[places])
            best.improve(places, latest)
            tried.append(h)
        if len(places := np.flatnonzero(best.exists & (best.error > _GOOD) & (best.error < USABLE))):
            step = best.step[places]  # rounding inside the model: the best step lies between those tried
            for between in (1 / 8, 8, 32):
                best.improve(places, self._at_step(items[places], step * between)[0])
        if len(places := np.flatnonzero(best.exists & (best.error < USABLE))):
            best.error[places[self._is_a_staircase(items[places], best, places)]] = np.inf
        return replace(best, first_size=first_size)


def _moving(table: LawTable, owners: Array, points: Array, eta: Array) -> Array:
    """Points × the parts' parameters, in a row: whether each depends on the unknowns."""
    k, changes = table.design.unknown_count, []
    sizes = np.where(points[:, :k] == 0, 1.0, np.abs(points[:, :k])) / np.sqrt(np.arange(k) + 1.3)
    for shift in (*(share * sizes for share in _PROBES), np.maximum(sizes, 1) * 1e-4):  # a tiny value may stand for 0
        moved = np.hstack([points[:, :k] + shift, points[:, k:]])
        changes.append(np.abs(_difference(table(owners, moved), eta)))
    moves = np.logical_or.reduce(np.array(changes) > 0) | np.all(np.isnan(changes), axis=(0, 2)).reshape(-1, 1)
    return np.column_stack(
        [moves[:, own].any(axis=1) for part in table.parts for own in part.places[: len(part.law.given)]]
    )


def _of_alike(near: _Near, which: Array, k: int, size: int) -> Slopes:
    items = np.arange(len(which) * k)
    found = [
        near.columns(some) for some in np.array_split(items, min(len(items) * size // _NUMBERS_AT_ONCE + 1, len(items)))
    ]
    arrays = (np.concatenate([getattr(one, name) for one in found]) for name in vars(found[0]))
    return Slopes(which, Columns(*(x.reshape(len(which), k, *x.shape[1:]) for x in arrays)), near.reasons)


def slopes(table: LawTable, owners: Array, points: Array) -> Iterator[Slopes]:
    """It leaves out the points at which the model has no law. Use it under np.errstate(all="ignore")."""
    k, counts = table.design.unknown_count, [len(law.given) for law in table.laws]
    at_once = max(_WHITENED_AT_ONCE // (k * max(table.size, k)), 1)
    for first in range(0, len(points), at_once):
        some = np.arange(first, min(first + at_once, len(points)))
        eta = table(owners[some], points[some])
        some, eta = some[allowed := table.allows(eta)], eta[allowed]
        moves = _moving(table, owners[some], points[some], eta) if len(some) else np.zeros((0, 1), bool)
        for pattern in np.unique(moves, axis=0) if np.any(moves != moves[:1]) else moves[:1]:
            own = np.all(moves == pattern, axis=1)
            moving = [tuple(np.flatnonzero(part).tolist()) for part in np.split(pattern, np.cumsum(counts)[:-1])]
            yield _of_alike(
                _Near(table, owners[some[own]], points[some[own]], eta[own], moving), some[own], k, table.size
            )


def why_none(found: Slopes, names: list[str]) -> Array:
    """For each point, why its information does not exist or cannot be found. A column of zeros is no such reason."""
    columns, reasons = found.columns, found.reasons.copy()
    is_rough = columns.whitened.any(axis=2) & ~(columns.error < USABLE)
    for i, j in np.argwhere(~columns.exists | columns.has_kink | is_rough):
        if reasons[i]:
            continue
        if not columns.exists[i, j]:
            reasons[i] = f"the truth is on a boundary: the model has no law on one side of {names[j]}"
        elif columns.has_kink[i, j]:
            reasons[i] = f"the law does not change smoothly with {names[j]}"
        else:
            reasons[i] = (
                f"the law has no slope in {names[j]} that rounding does not hide: it is flat there, or it jumps"
            )
    return reasons
