"""One part of a law, at many values of its parameters. A value is a row of numbers, and arrays go rows × elements."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf, prod
from typing import NamedTuple

import numpy as np

from estilab.laws.law import Law
from estilab.laws.layout import ABOVE, BELOW


class Many(NamedTuple):
    law: Law  # at one of those values
    shape: tuple[int, ...]  # of its elements, where copies such as `iid` makes are there once
    places: list[np.ndarray]  # of each slot's numbers in a row

    def values(self, rows: np.ndarray) -> list[np.ndarray]:
        """The slots that are a univariate family's parameters, or a vector family's three."""
        return [rows[:, places] for places in self.places[: 3 if self.law.is_vector else len(self.law.given)]]

    def limits(self, rows: np.ndarray) -> list[np.ndarray]:
        """Of censoring. One that is absent is infinite."""
        sides = (self.places[BELOW], -inf), (self.places[ABOVE], inf)
        return [rows[:, places] if len(places) else np.full((len(rows), 1), none) for places, none in sides]

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def copies(self) -> int:
        return self.law.count // self.elements

    @np.errstate(all="ignore")
    def allows(self, rows: np.ndarray) -> np.ndarray:
        family, values = self.law.family, self.values(rows)
        if self.law.is_vector:
            return family.allows(self.law.width, *values)
        allowed = family.allows(*values) & np.less(*self.limits(rows))
        for x in (x for x, own in zip(values, family.parameters.values(), strict=True) if own.whole):
            allowed = allowed & (x % 1 == 0)
        if family.scipy:
            allowed = allowed & ~np.isnan(family.ends(family.split(values)[0])[0])
        return allowed.all(axis=1)


def _without_copies(law: Law) -> Law:
    if not law.is_vector:
        return replace(law, shape=np.broadcast_shapes(*(x.shape for x in law.arrays() if x is not None)))
    for first in reversed(range(1, len(law.shape))):
        if prod(law.shape[first:]) >= law.width:
            with suppress(ValueError):  # its parameters do not fit so few axes
                replace(law, shape=law.shape[first:]).slots()
                return replace(law, shape=law.shape[first:])
    return law


def many(laws: Sequence[Law]) -> list[Many]:
    """For rows that hold a zero, and then the laws' numbers."""
    parts, first = [], 1
    for law in laws:
        places, first = law.places(first)
        once = _without_copies(law)
        parts.append(Many(law, once.shape, once.slots(places)))
    return parts
