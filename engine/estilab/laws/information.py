"""The Fisher information of a law about its own parameters, as a map that whitens changes of them."""

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf

import numpy as np

from estilab.laws.expectations import Density, Inexact, Observed, expectation
from estilab.laws.family import Family, Values
from estilab.laws.jets import Jet
from estilab.laws.law import Law
from estilab.laws.layout import ABOVE, BELOW

_STEP = 2.0**-17  # of a difference of SciPy's log-density, relative to the parameter
_ROUNDING = 1e-13  # of a slot's largest number: a change of an irregular one that is put down to it
_AT_THE_END = 1e-9  # of the law's spread


class Irregular(Exception):
    """The bound does not apply, for the reason given."""


def _moved(values: Values, i: int, by: np.ndarray) -> Values:
    return [x + by if j == i else x for j, x in enumerate(values)]


def _ends(family: Family, values: Values) -> np.ndarray:
    shapes, loc, scale = family.split(values)
    return np.array([loc + scale * end for end in family.ends(shapes)])


def _by_quadrature(
    family: Family, values: Values, below: np.ndarray, above: np.ndarray, moving: Sequence[int]
) -> np.ndarray:
    """Elements × moving × moving.

    A parameter is irregular if its score has a mean, if much of its information lies at an end that it moves, or if
    that depends on the step of a difference, as at a cusp.
    """
    count, spread = len(moving), np.ones(len(below))
    if not family.discrete:
        spread = np.ptp(Observed(family, values, below, above).quartiles, axis=0)
    units = [spread if i == len(family.shapes) else np.where(values[i] == 0, 1.0, np.abs(values[i])) for i in moving]
    units = [
        np.maximum(unit, 0.1)
        if i < len(family.shapes) and family.scipy and list(family.shapes.values())[i].low < 0
        else unit
        for i, unit in zip(moving, units, strict=True)
    ]
    ends = _ends(family, values)
    speeds = [
        np.nan_to_num(np.abs(_ends(family, _moved(values, i, _STEP * unit)) - ends) / (_STEP * unit), posinf=0)
        for i, unit in zip(moving, units, strict=True)
    ]

    def room(x: np.ndarray, place: int) -> np.ndarray:
        """How far a parameter must move for an end to reach x."""
        gaps = np.abs(x - ends[:, None]) / speeds[place][:, None]
        return np.where(speeds[place][:, None] > 0, gaps, inf).min(axis=0)

    def scores(density: Density, x: np.ndarray, step: float) -> np.ndarray:
        if not family.scipy:
            jet = Jet.of(
                density(*(Jet.variable(v, moving.index(i)) if i in moving else v for i, v in enumerate(values)))
            )
            return np.stack(np.broadcast_arrays(jet.value, *jet.terms(count)[1 : 1 + count])[1:], axis=-1)
        found = []
        for place, i in enumerate(moving):
            h = (values[i] + np.minimum(step * units[place], 16 * step * room(x, place))) - values[i]
            slope = (density(*_moved(values, i, h)) - density(*_moved(values, i, -h))) / (2 * h)
            found.append(
                np.where(room(x, place) < _AT_THE_END * units[place], np.nan_to_num(slope, posinf=0, neginf=0), slope)
            )
        return np.stack(found, axis=-1)

    def integrand(density: Density, x: np.ndarray) -> np.ndarray:
        s = scores(density, x, _STEP) * np.transpose(units)
        coarse = scores(density, x, 8 * _STEP) * np.transpose(units) if family.scipy else s
        nearness = np.stack(
            [1 / (1 + room(x, place) / (_AT_THE_END * units[place])) for place in range(count)], axis=-1
        )
        products = (s[..., None] * s[..., None, :]).reshape(*s.shape[:2], -1)
        return np.concatenate([s, coarse * coarse, nearness * s * s, products], axis=-1)

    if family.discrete and any(speed.any() for speed in speeds):
        raise Irregular(_moving_support(family, [i for i, speed in zip(moving, speeds, strict=True) if speed.any()]))
    try:
        mean, coarse, at_end, products = np.split(
            expectation(family, values, below, above, integrand), np.arange(1, 4) * count, axis=1
        )
    except Inexact:
        if shifting := [i for i, speed in zip(moving, speeds, strict=True) if speed.any()]:
            raise Irregular(_moving_support(family, shifting)) from None
        raise Irregular(f"the information of {family.name} is infinite here, or beyond numerical integration") from None
    information, diagonal = products.reshape(-1, count, count), np.arange(count)
    own = information[:, diagonal, diagonal]
    is_irregular = (
        (np.abs(mean) > 1e-4 * np.sqrt(own) + 1e-9) | (at_end > 1e-3 * own) | (np.abs(coarse - own) > 2e-3 * own)
    )
    information[:, diagonal, diagonal] = np.where(is_irregular, inf, own)
    return information / (np.transpose(units)[:, :, None] * np.transpose(units)[:, None, :])


def _moving_support(family: Family, slots: Sequence[int]) -> str:
    names = " and ".join(list(family.parameters)[i] for i in slots)
    return f"the support depends on the parameters: an end of {family.name} moves with its {names}"


def _closed_form(family: Family, shapes: Values, moving: Sequence[int]) -> np.ndarray | None:
    if not family.information:
        return None
    triangle, count = family.information(*shapes), len(shapes[0]) if len(shapes) else 1
    found = np.empty((count, len(moving), len(moving)))
    for a, b in np.ndindex(found.shape[1:]):
        found[:, a, b] = triangle[max(moving[a], moving[b])][min(moving[a], moving[b])]
    diagonal = np.einsum("eii->ei", found)
    return None if np.isnan(diagonal).any() and not np.isinf(diagonal).any() else found


@lru_cache(maxsize=256)
def _of_distinct(family: Family, rows: bytes, moving: tuple[int, ...]) -> np.ndarray:
    *shapes, below, above = np.frombuffer(rows).reshape(-1, len(family.shapes) + 2).T
    standard = [np.zeros(len(below)), np.ones(len(below))][: 2 - family.discrete]
    with warnings.catch_warnings(action="ignore"):
        return _by_quadrature(family, [*shapes, *standard], below, above, moving)


def _standard_limits(law: Law, slots: Values) -> list[np.ndarray]:
    _, loc, scale = law.family.split(slots)
    return [
        (limit - loc) / scale if limit.size else np.array([none])
        for limit, none in ((slots[BELOW], -inf), (slots[ABOVE], inf))
    ]


def of_elements(law: Law, moving: tuple[int, ...]) -> np.ndarray:
    """Elements × moving × moving, or one matrix for them all. An irregular parameter has inf on the diagonal."""
    family, slots = law.family, law.slots()
    shapes, _, scale = family.split(slots)
    found = None if law.is_censored else _closed_form(family, np.broadcast_arrays(*shapes), moving)
    if found is None:
        rows = np.column_stack(np.broadcast_arrays(*shapes, *_standard_limits(law, slots)))
        distinct, places = np.unique(rows, axis=0, return_inverse=True)
        found = _of_distinct(family, distinct.tobytes(), moving)[places.ravel()]
    units = np.column_stack(np.broadcast_arrays(*(scale if i >= len(shapes) else np.ones(1) for i in moving)))
    return found / (units[:, :, None] * units[:, None, :])


def _why_irregular(family: Family, values: Values, slot: int) -> str:
    name, allowed = list(family.parameters.items())[slot]
    if not allowed.whole and np.isin(values[slot], (allowed.low, allowed.high)).any():
        return f"the truth is on a boundary: {family.name} has its {name} at the end of its range"
    moved = _ends(family, _moved(values, slot, _STEP * (np.abs(values[slot]) + (values[slot] == 0))))
    if allowed.whole or np.any(np.isfinite(moved) & (moved != _ends(family, values))):
        return _moving_support(family, [slot])
    return f"the information of {family.name} about its {name} is not finite here"


class Whitener:
    """Turns a change of a law's slots into numbers whose squares add up to the information along it."""

    def __init__(self, law: Law, moving: tuple[int, ...]) -> None:
        self._law, self._moving, self._slots = law, moving, law.slots()
        self._of_rows: Callable[..., np.ndarray] | None = None
        if law.is_vector:
            self._of_rows = law.family.whitener(law.width, *self._slots[:3])
        elif moving:
            information = of_elements(law, moving)
            diagonal = np.einsum("eii->ei", information)
            self._is_irregular, units = np.isinf(diagonal), np.sqrt(np.where(np.isfinite(diagonal), diagonal, 0.0))
            scaled = information / (units[:, :, None] * units[:, None, :])
            values, vectors = np.linalg.eigh(np.where(units[:, :, None] * units[:, None, :] > 0, scaled, 0.0))
            self._roots = np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.swapaxes(1, 2) * units[:, None, :]
            self._is_shared = len(information) == 1 and all(self._slots[i].size == 1 for i in moving)

    def __call__(self, change: Values) -> np.ndarray:
        if self._of_rows:
            return self._of_rows(*change[:3])
        if not self._moving:
            return np.zeros(0)
        columns = sum(self._roots[:, :, place] * change[i][:, None] for place, i in enumerate(self._moving))
        return np.ravel(columns) * (np.sqrt(self._law.count) if self._is_shared else 1.0)

    def check(self, change: Values) -> None:
        """Raises if the change is of an irregular parameter."""
        if self._of_rows and not np.isfinite(self(change)).all():
            raise Irregular(
                f"the support depends on the parameters, or the truth is on a boundary of {self._law.family.name}"
            )
        if any(np.any(change[i]) for i in (BELOW, ABOVE)):
            raise Irregular("the support depends on the parameters: a limit of censoring moves with them")
        for place, i in enumerate(() if self._of_rows else self._moving):
            rounding = _ROUNDING * max(np.abs(self._slots[i]).max(), np.abs(change[i]).max())
            if np.any(self._is_irregular[:, place] & (np.abs(change[i]) > rounding)):
                raise Irregular(_why_irregular(self._law.family, self._slots[: len(self._law.family.parameters)], i))
