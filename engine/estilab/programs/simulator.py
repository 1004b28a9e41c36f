"""Log-likelihoods of simulated data sets at any points, for the bounds that have no closed form."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.kernels import points
from estilab.kernels.block import fixed_stage
from estilab.programs import Cells, Design
from estilab.programs.law_likelihood import likelihood_steps
from estilab.programs.layouts import integers, records
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps
from estilab.programs.wiring import Call, Pipeline, elements

_TRUTHS, _POINTS = "the true points", "the points tried"


def _from_table() -> float:
    raise NotImplementedError


def _at_points(sampling: Sampling, name: str, inner: list[Call]) -> Call:
    return Call(fixed_stage(points.at_points), [sampling.wiring.word("places", itemgetter(name))], inner=inner)


class _Placed(Sampling):
    """Each trial has a point of its own, in place of the cell's unknowns and of any draws."""

    def _draws(self) -> list[Call]:
        return [_at_points(self, _TRUTHS, [])]


class Simulator:
    """Of the model's own log-likelihood, on data from any points. Or of a `fitted` model's, on the cell's own data."""

    def __init__(self, design: Design, fitted: Design | None = None) -> None:
        try:
            self._build(design, fitted)
        except InputError:
            if not (design.model.law and design.model.jit):
                raise
            self._build(replace(design, model=replace(design.model, jit=False)), fitted)  # a law need not compile

    def _build(self, design: Design, fitted: Design | None) -> None:
        self.is_compiled, varied = design.model.jit and (fitted or design).model.jit, design.varied
        if not fitted:
            model = replace(design.model, priors=dict.fromkeys(design.model.unknown, _from_table) | design.model.priors)
            design = replace(design, model=model, by_trial=True)
        sampling = Sampling(design) if fitted else _Placed(design)
        likelihood = likelihood_steps(sampling, fitted or design)
        step = likelihood.on_one_data_set(_at_points(sampling, _POINTS, [likelihood.at(likelihood.point)]))
        true = [] if fitted else map(sampling.binding.named, varied)
        self._true_places = integers([word for argument in true for word in elements(argument)])
        self._places = integers([word for argument in likelihood.point.values() for word in elements(argument)])
        self._steps = Steps(sampling, Pipeline(on_data=[step]))

    def __call__(self, cell: Cells, salt: int, truths: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """Data sets × points. Each of the `truths` has a data set, whose noise follows from its place and the salt.

        `tried` goes points × unknowns, with a first axis of data sets if each has its own.
        """
        truths, tried = np.ascontiguousarray(truths), np.ascontiguousarray(tried[..., : len(self._places)])
        found = np.full((len(truths), tried.shape[-2]), np.nan)
        true = {
            "numbers": truths,
            "count": 1,
            "width": len(self._true_places),
            "stride": truths.shape[1],
            "places": self._true_places,
        }
        other = {"numbers": tried, "count": found.shape[1], "width": len(self._places), "places": self._places}
        other |= {"stride": tried[0].size if tried.ndim == 3 else 0, "out": found}
        given: dict[str, Any] = {_TRUTHS: [records(points.Points, true)], _POINTS: [records(points.Points, other)]}
        own = replace(cell, values=cell.values | given, keys=cell.keys ^ np.array([0, salt]))
        with self._steps.trials(own, 0, len(truths)):
            return found
