"""The Fisher information of a law about its own parameters, as a map that whitens changes of them."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from math import inf

import numpy as np

from estilab.errors import Irregular
from estilab.laws.expectations import Density, Inexact, expectation
from estilab.laws.family import Family, Values
from estilab.laws.jets import Jet, variables
from estilab.laws.law import Law, numbers_of
from estilab.laws.layout import ABOVE, BELOW
from estilab.laws.many import Many, many

_STEP = 2.0**-17  # of a difference of SciPy's log-density, relative to the parameter
_ROUNDING = 1e-13  # of a slot's largest number: a change of an irregular one that is put down to it
_AT_THE_END = 1e-9  # of a parameter's unit
_ELEMENTS_AT_ONCE = 512


def _moved(values: Values, i: int, by: np.ndarray) -> Values:
    return [x + by if j == i else x for j, x in enumerate(values)]


def _ends(family: Family, values: Values) -> np.ndarray:
    shapes, loc, scale = family.split(values)
    return np.array([loc + scale * end for end in family.ends(shapes)])


class _Scores:
    """The scores of some parameters, each in a unit of its own: nodes × elements × parameters."""

    def __init__(self, family: Family, values: Values, spread: np.ndarray, moving: Sequence[int]) -> None:
        self._family, self._values, self._moving, self._ends = family, values, moving, _ends(family, values)
        self.units = [spread if i == len(family.shapes) else self._size(i) for i in moving]
        self._speeds = []  # of the support's ends, with each parameter
        for i, unit in zip(moving, self.units, strict=True):
            shift = np.abs(_ends(family, _moved(values, i, _STEP * unit)) - self._ends)
            self._speeds.append(np.nan_to_num(shift / (_STEP * unit), posinf=0))
        self.shifting = [i for i, speed in zip(moving, self._speeds, strict=True) if speed.any()]

    def _size(self, i: int) -> np.ndarray:
        size, may_be_negative = np.abs(self._values[i]), list(self._family.parameters.values())[i].low < 0
        return np.where(size == 0, 1.0, np.maximum(size, 0.1 * may_be_negative))

    def _room(self, x: np.ndarray, place: int) -> np.ndarray:
        """How many of its units a parameter must move for an end to reach x."""
        speeds = self._speeds[place][:, None]
        return np.where(speeds > 0, np.abs(x - self._ends[:, None]) / speeds, inf).min(axis=0) / self.units[place]

    @np.errstate(all="ignore")
    def moves_a_cliff(self, spread: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        """Elements × parameters: whether it moves an end where the density is not 0. Two may cancel in a mean."""
        inside = self._ends + _AT_THE_END * spread * np.array([[1], [-1]])
        is_cliff = (
            (np.exp(self._family.logpdf(inside, *self._values)) * spread > 1e-6) & (inside > below) & (inside < above)
        )
        return np.stack([np.any(is_cliff & (speed > 0), axis=0) for speed in self._speeds], axis=1)

    def _exact(self, density: Density) -> np.ndarray:
        jet = Jet.of(density(*variables(self._values, self._moving)))
        _, *slopes = np.broadcast_arrays(*jet.terms(len(self._moving))[: 1 + len(self._moving)])
        return np.stack(slopes, axis=-1) * np.transpose(self.units)

    def _differenced(self, density: Density, x: np.ndarray, step: float) -> np.ndarray:
        found, values = [], self._values
        for place, (i, unit) in enumerate(zip(self._moving, self.units, strict=True)):
            room = self._room(x, place)
            h = (values[i] + step * unit * np.minimum(16 * room, 1)) - values[i]
            slope = (density(*_moved(values, i, h)) - density(*_moved(values, i, -h))) / (2 * h) * unit
            found.append(np.where(room < _AT_THE_END, np.nan_to_num(slope, posinf=0, neginf=0), slope))
        return np.stack(found, axis=-1)

    def integrand(self, density: Density, x: np.ndarray) -> np.ndarray:
        """The scores; their squares at a longer step; their squares if at a moving end; and all their products."""
        if self._family.scipy:
            scores, coarse = (self._differenced(density, x, step) for step in (_STEP, 8 * _STEP))
        else:
            scores = coarse = self._exact(density)
        rooms = np.stack([self._room(x, place) for place in range(len(self._moving))], axis=-1)
        products = (scores[..., None] * scores[..., None, :]).reshape(*scores.shape[:2], -1)
        return np.concatenate([scores, coarse**2, scores**2 / (1 + rooms / _AT_THE_END), products], axis=-1)


def _by_quadrature(family: Family, values: Values, limits: Values, moving: Sequence[int]) -> np.ndarray:
    """Elements × moving × moving.

    A parameter is irregular if its score has a mean, if it moves an end with mass or much of its information, or if
    that depends on the step of a difference, as at a cusp.
    """
    (below, above), count = limits, len(moving)
    shares = np.array([[0.25], [0.75]])
    spread = (
        np.ones(len(below))
        if family.discrete
        else np.ptp(family.ppf(shares, 1 - shares, *values), axis=0) + 0 * values[-1]
    )
    scores = _Scores(family, values, spread, moving)
    if family.discrete and scores.shifting:
        raise Irregular(_moving_support(family, scores.shifting))
    try:
        means = expectation(family, values, below, above, scores.integrand)
    except Inexact:
        hint = f", and {_moving_support(family, scores.shifting)}" if scores.shifting else ""
        raise Irregular(f"the information of {family.name} is infinite, or beyond quadrature{hint}") from None
    mean, coarse, at_end, products = np.split(means, np.arange(1, 4) * count, axis=1)
    information, diagonal, units = products.reshape(-1, count, count), np.arange(count), np.transpose(scores.units)
    own = information[:, diagonal, diagonal]
    has_a_mean, has_a_cusp = np.abs(mean) > 1e-4 * np.sqrt(own) + 1e-9, np.abs(coarse - own) > 2e-3 * own
    is_irregular = has_a_mean | has_a_cusp | (at_end > 1e-3 * own) | scores.moves_a_cliff(spread, below, above)
    information[:, diagonal, diagonal] = np.where(is_irregular, inf, own)
    return information / (units[:, :, None] * units[:, None, :])


def _moving_support(family: Family, slots: Sequence[int]) -> str:
    names = " and ".join(list(family.parameters)[i] for i in slots)
    return f"the support depends on the parameters: an end of {family.name} moves with its {names}"


def _closed_form(family: Family, shapes: Values, moving: Sequence[int], size: tuple[int, ...]) -> np.ndarray:
    """It has NaN on its diagonal where it takes quadrature."""
    found = np.full((*size, len(moving), len(moving)), np.nan)
    if family.information:
        triangle = family.information(*shapes)
        for a, b in np.ndindex(found.shape[-2:]):
            found[..., a, b] = triangle[max(moving[a], moving[b])][min(moving[a], moving[b])]
    return found


@lru_cache(maxsize=256)
def _of_distinct(family: Family, rows: bytes, moving: tuple[int, ...]) -> np.ndarray:
    *shapes, below, above = np.frombuffer(rows).reshape(-1, len(family.shapes) + 2).T
    standard = [np.zeros(len(below)), np.ones(len(below))][: 2 - family.discrete]
    with warnings.catch_warnings(action="ignore"):
        return _by_quadrature(family, [*shapes, *standard], (below, above), moving)


def of_elements(
    part: Many, rows: np.ndarray, moving: tuple[int, ...], together: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Rows × elements × moving × moving, where one element may stand for all. And for each row, why it has none.

    An irregular parameter has inf on the diagonal. Rows that are taken `together` share a quadrature, which is much
    faster, but lets each one's last digits depend on the others.
    """
    family, reasons = part.law.family, np.full(len(rows), "", object)
    shapes, loc, scale = family.split(part.values(rows))
    limits = [(limit - loc) / scale if np.isfinite(limit).any() else limit for limit in part.limits(rows)]
    standard = np.broadcast_arrays(*shapes, *limits)
    found = _closed_form(family, standard[:-2], moving, standard[0].shape)
    diagonal = np.einsum("peii->pei", found)
    is_open = np.isnan(diagonal).any(axis=(1, 2)) & ~np.isinf(diagonal).any(axis=(1, 2))
    open_rows = np.flatnonzero(is_open | part.law.is_censored)
    at_once = max(_ELEMENTS_AT_ONCE // standard[0].shape[1], 1) if together else 1
    batches = [open_rows[first : first + at_once] for first in range(0, len(open_rows), at_once)]
    while batches:
        some = batches.pop()
        distinct, places = np.unique(np.column_stack([x[some].ravel() for x in standard]), axis=0, return_inverse=True)
        try:
            found[some] = _of_distinct(family, distinct.tobytes(), moving)[places.reshape(len(some), -1)]
        except Irregular as reason:
            if len(some) > 1 and len(distinct) > 1:
                batches += np.array_split(some, 2)
            else:
                found[some], reasons[some] = np.nan, str(reason)
    units = np.stack(np.broadcast_arrays(*(scale if i >= len(shapes) else np.ones((1, 1)) for i in moving)), axis=-1)
    return found / (units[..., None] * units[..., None, :]), reasons


def _why_irregular(family: Family, values: Values, slot: int) -> str:
    name, allowed = list(family.parameters.items())[slot]
    if not allowed.whole and np.isin(values[slot], (allowed.low, allowed.high)).any():
        return f"the truth is on a boundary: {family.name} has its {name} at the end of its range"
    moved = _ends(family, _moved(values, slot, _STEP * (np.abs(values[slot]) + (values[slot] == 0))))
    if allowed.whole or np.any(np.isfinite(moved) & (moved != _ends(family, values))):
        return _moving_support(family, [slot])
    return f"the information of {family.name} about its {name} is not finite here"


class Whitener:
    """Turns changes of a part's numbers into others, whose squares add up to the information along the change.

    It is for many laws, one to a row, and `which` says from which of them each change is made.
    """

    def __init__(self, part: Many, rows: np.ndarray, moving: tuple[int, ...], together: bool = False) -> None:
        self._part, self._rows, self._moving, law = part, rows, moving, part.law
        self.reasons = np.full(len(rows), "", object)  # why a law has no information
        self._of_rows: Callable[..., np.ndarray] | None = None
        if law.is_vector:
            self._of_rows = law.family.whitener(law.width, *part.values(rows))
        elif moving:
            information, self.reasons = of_elements(part, rows, moving, together)
            diagonal = np.einsum("peii->pei", information)
            self._is_irregular, units = np.isinf(diagonal), np.sqrt(np.where(np.isfinite(diagonal), diagonal, 0.0))
            squares = units[..., None] * units[..., None, :]
            values, vectors = np.linalg.eigh(np.where(squares > 0, information / squares, 0.0))
            self._roots = np.sqrt(np.maximum(values, 0))[..., None] * vectors.mT * units[..., None, :]

    def __call__(self, which: np.ndarray, change: np.ndarray) -> np.ndarray:
        part = self._part
        if self._of_rows:
            return np.sqrt(part.copies) * self._of_rows(which, *part.values(change))
        if not self._moving:
            return change[:, :0]
        roots = self._roots[which]
        columns: np.ndarray = reduce(
            np.add, (roots[..., j] * change[:, part.places[i], None] for j, i in enumerate(self._moving))
        )
        return columns.reshape(len(which), -1) * np.sqrt(part.law.count / columns.shape[1])

    def faults(self, which: np.ndarray, change: np.ndarray) -> Iterator[tuple[np.integer, str]]:
        """The changes that are of an irregular parameter, and why it is so."""
        part, family = self._part, self._part.law.family
        for row in np.flatnonzero(~np.isfinite(self(which, change)).all(axis=1)) if self._of_rows else ():
            yield row, f"the support depends on the parameters, or the truth is on a boundary of {family.name}"
        for row in np.flatnonzero(change[:, np.append(part.places[BELOW], part.places[ABOVE])].any(axis=1)):
            yield row, "the support depends on the parameters: a limit of censoring moves with them"
        for j, i in enumerate(self._moving if not self._of_rows and self._moving and self._is_irregular.any() else ()):
            own, moved = np.abs(self._rows[which][:, part.places[i]]), np.abs(change[:, part.places[i]])
            rounding = _ROUNDING * np.maximum(own, moved).max(axis=1, keepdims=True)
            for row in np.flatnonzero(np.any(self._is_irregular[which, :, j] & (moved > rounding), axis=1)):
                yield row, _why_irregular(family, [x[0] for x in part.values(self._rows[[which[row]]])], i)


def about_location(law: Law) -> np.ndarray:
    """The information matrix about shifts of each of its numbers. It is finite if the density vanishes smoothly."""
    (part,), rows = many([law]), np.append(0.0, numbers_of([law]))[None]
    if law.is_vector:
        precision = np.linalg.inv(part.values(rows)[2].reshape(law.width, law.width))
        return np.kron(np.eye(law.count // law.width), precision)
    each = of_elements(part, rows, (len(law.family.shapes),))[0].ravel()
    return np.diag(np.broadcast_to(each.reshape(part.shape if each.size > 1 else ()), law.shape).ravel())
