"""The steps that sort trials by a drawn value, so that bias can be judged given the draw."""

from math import inf, nan
from typing import Any

import numpy as np

from estilab.compiler import Floats, Lanes, where
from estilab.functions import apply, arguments
from estilab.kernels import Columns
from estilab.measures.bias_given_draw import GIVEN
from estilab.models.priors import Priors
from estilab.programs import RowKind, Values, for_each
from estilab.programs.randomness import seeded
from estilab.programs.sampling import Sampling
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Call

_FIFTHS = 5
_DRAWS = 25  # from which the edges are read. They need only be rough, and a draw may be slow
_MOST_PARAMETERS = 3  # by which the trials of a fixed target are sorted


def mark_fifths(out: Columns, drawn: Lanes, edges: Floats) -> None:
    for i in range(_FIFTHS):
        out[i] = where((drawn > edges[i]) & (drawn <= edges[i + 1]), 1.0, nan)


class Fifths:
    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self._design, self._model = sampling, sampling.design, sampling.model
        self._priors = Priors(self._model)
        self._edges: dict[tuple[object, ...], np.ndarray] = {}
        self.steps: dict[tuple[str, int], Call] = {}

    def terms(self, row: RowKind) -> dict[str, int]:
        """A drawn target goes by its own truth, and any other by the first number of some drawn parameters."""
        model = self._model
        if model.is_random(row.target):
            firsts = [self._marks(row.target, row.component, self._design.size(row.target))]
        else:
            names = sorted(model.priors, key=lambda name: name not in model.unknown)[:_MOST_PARAMETERS]
            firsts = [self._marks(name, 0, 1) for name in names]
        return {f"{GIVEN}{place} {i}": first + i for place, first in enumerate(firsts) for i in range(_FIFTHS)}

    def _marks(self, name: str, component: int, kept: int) -> int:
        if (name, component) not in self.steps:
            wiring = self._sampling.wiring
            edges = wiring.word("lookup", lambda values: [each[component] for each in self._of_cells(name, values)])
            out, drawn = wiring.series(_FIFTHS), self._sampling.kept(name, kept) + component
            taken = {"out": Argument("columns", out), "drawn": Argument("lanes", drawn), "edges": edges}
            self.steps[name, component] = on_lanes(mark_fifths, taken, out)
        return self.steps[name, component].out

    def _of_cells(self, name: str, values: Values) -> list[np.ndarray]:
        """Components × edges."""
        model, design = self._model, self._design
        truth = None if name in model.priors else model.targets[name].truth
        drawn = self._priors.behind(arguments(truth) if truth else [name])
        functions = [*filter(None, [truth]), *(model.priors[key] for key in sorted(drawn))]
        columns = {key: values[key] for function in functions for key in arguments(function) if key in values}

        def edges(**cell: Any) -> np.ndarray:
            key = name, *(np.asarray(x).tobytes() if np.ndim(x) else x for x in cell.values())
            if key not in self._edges:
                given = cell | dict.fromkeys(set(model.priors) - drawn) | {"rng": np.random.default_rng(0)}
                with seeded(functions), np.errstate(all="ignore"):
                    draws = [self._priors.one(given) for _ in range(_DRAWS)]
                    found = [apply(truth, one) if truth else one[name] for one in draws]
                kept = design.size(name) if name in design.targets else 1
                numbers = design.flat([name], {name: found}, _DRAWS)[:, :kept]
                inner = np.sort(numbers, axis=0)[_DRAWS // _FIFTHS - 1 : -1 : _DRAWS // _FIFTHS]
                self._edges[key] = np.pad(inner, [(1, 1), (0, 0)], constant_values=(-inf, inf)).T.copy()
            return self._edges[key]

        return for_each(edges, columns, len(next(iter(values.values()))))
