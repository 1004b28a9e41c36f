"""Points of one cell, at draws of its random parameters."""

from collections.abc import Collection

import numpy as np

from estilab.errors import blamed
from estilab.laws.law import Law
from estilab.models.priors import Drawn, Priors
from estilab.programs import Cells, Design
from estilab.programs.binding import salt_of
from estilab.programs.randomness import seeded

_MOST_NUMBERS = 1 << 24  # in the points that are held at once
_SEARCHED = 4096


class Drawer:
    """Its stream follows from the cell and the purpose."""

    def __init__(self, design: Design, cell: Cells, purpose: str) -> None:
        self._design, self._model, self._own = design, design.model, design.points(cell)
        self.priors = Priors(design.model)
        self.rng = np.random.default_rng([cell.keys[0, 0].view(np.uint64), salt_of(purpose) % 2**64])
        self._values = cell.one() | {"rng": self.rng}
        self.most = max(_MOST_NUMBERS // max(self._own.size, 1), 16)

    def law(self, name: str) -> Law | None:
        """The prior of a drawn parameter, at one draw of those that it takes. None if it is not a law."""
        return self.priors.law(name, self._values | self._design.made_up) if name in self._design.priors else None

    def draws(
        self, count: int, held: Drawn | None = None, shares: Drawn | None = None, names: Collection[str] | None = None
    ) -> Drawn:
        """See `Priors.many`."""
        with seeded(self._model.foreign_functions()) as restart, blamed(self._model.name, self._values):
            restart(int(self.rng.integers(1, 2**62)))
            return self.priors.many(self._values, count, held or {}, shares or {}, names)

    def points(self, count: int, held: Drawn | None = None, shares: Drawn | None = None) -> np.ndarray:
        design, points = self._design, np.repeat(self._own, count, axis=0)
        if self._model.priors:
            drawn, places = self.draws(count, held, shares), design.places(design.varied)
            for name in self._model.priors:
                points[:, places[name]] = design.flat([name], drawn, count)
        return points

    def extremes(self) -> np.ndarray:
        """Of many points, those at which each drawn parameter's sum is least and greatest."""
        points, places = self.points(min(_SEARCHED, self.most)), self._design.places(self._design.varied)
        sums = np.array([points[:, places[name]].sum(axis=1) for name in self._model.priors])
        return points[np.unique([sums.argmin(axis=1), sums.argmax(axis=1)])]
