"""Catching a plain model that seeds a generator of its own, and so draws the same data in every trial."""

import re

from estilab.compiler.usercode.digests import digest
from estilab.compiler.usercode.reach import Reach
from estilab.errors import InputError
from estilab.kernels import KEY
from estilab.models import Model
from estilab.programs.wiring import Argument
from estilab.programs.workspace import Workspace

_SEEDING = re.compile(r"\w*seed\w*|default_rng|_?random_?state|rng|Random|Generator", re.IGNORECASE)
_REPEATS = 4


class FixedSeed:
    def __init__(self, name: str, seeds: int) -> None:
        self._name, self._seeds, self._varies = name, seeds, False
        self._first: dict[int, str] = {}  # a digest of each cell's first data set
        self._trials: dict[int, set[int]] = {}

    @staticmethod
    def watch(model: Model, rng: Argument) -> "FixedSeed | None":
        """None if its code does not speak of seeds: then data that never vary are meant not to."""
        speaks = any(map(_SEEDING.fullmatch, Reach(model.sampler.draw, jit=False).texts))
        return FixedSeed(model.name, rng.slot) if speaks else None

    def check(self, w: Workspace) -> None:
        if self._varies:
            return
        cell, data = int(w.cell[KEY]), digest(Reach(w.datum, jit=False))
        self._varies = w.has_drawn(self._seeds) or data != self._first.setdefault(cell, data)
        self._trials.setdefault(cell, set()).add(int(w.block["first"] + w.index - w.block["at"]))
        if not self._varies and len(self._trials[cell]) >= _REPEATS:
            raise InputError(
                f"model {self._name!r} draws the same data in every trial, since it seeds a generator of its own. "
                "Draw from `rng`, or hand it on, as in random_state=rng."
            )
