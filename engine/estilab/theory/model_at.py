"""A model at some cells: what a bound may ask of it. It knows nothing of trials or estimators."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from estilab.bounds import crlb
from estilab.bounds.bound import UNDEFINED, Bound, Limits
from estilab.bounds.inverting import invert
from estilab.errors import Irregular
from estilab.functions import Function, arguments
from estilab.measures import Input
from estilab.models.needs import unmet
from estilab.programs import Cells, Portable
from estilab.theory import of_law
from estilab.theory.at_cell import AtCell
from estilab.theory.draws import Drawer
from estilab.theory.fisher import fisher_at, of_unknowns
from estilab.theory.gradients import of_targets
from estilab.theory.information import Derived, Prober, derive
from estilab.theory.truths import over_cells

_FISHER_DRAWS = 20_000


class Inverses(NamedTuple):
    """Of the Fisher information, by cell."""

    inverse: np.ndarray
    replicates: Sequence[np.ndarray]  # whose mean that is, and whose spread gives its error. Empty if it is exact
    reason: np.ndarray  # why there is none, or empty
    scales: np.ndarray  # of each parameter: the step over which the log-likelihood falls by ½
    axes: np.ndarray | None = None  # along which the inverse is given, if not the parameters' own
    points: Sequence[np.ndarray | None] = ()  # of the replicates, where they differ by their drawn parameters

    def whitening(self) -> np.ndarray:
        """Directions, one to a row, along which the information is about the identity."""
        unit = np.eye(self.scales.shape[1])
        is_sound, own = (self.reason == "")[:, None, None], self.scales[:, None] * unit
        if self.axes is not None:
            return self.axes
        errors = np.sqrt(np.einsum("cii->ci", self.inverse))[:, None]
        values, vectors = np.linalg.eigh(np.where(is_sound, self.inverse / errors / errors.mT, unit))
        return np.where(is_sound, (vectors * np.sqrt(np.maximum(values, 1e-16))[:, None]).mT * errors, own)

    @property
    def by_parameters(self) -> np.ndarray:
        return self.inverse if self.axes is None else self.axes.swapaxes(1, 2) @ self.inverse @ self.axes


class ModelAt:
    def __init__(self, design: Portable, cells: Cells) -> None:
        self._portable, self.design, self.cells = design, design.whole(), cells
        self.model = self.design.model
        self.wants_matrices = bool(self.design.inputs & {Input.BOUND_MATRIX, Input.SCORE})
        # Each is worked out once. In Python 3.11 a cached_property would keep all other cells' threads waiting.
        self.information, self.gradients = cache(self._information), cache(self._gradients)
        self.crlb = cache(lambda: self.limits(crlb.bound))

    def cell(self, number: int) -> AtCell:
        return AtCell(self._portable, self, number)

    def limits(self, bound: Bound, fit: int | None = None) -> Limits:
        """In full arrays, with the MCSE blank where there is no value, and the reason where there is."""
        shape = len(self.cells), sum(map(self.design.size, self.design.targets))
        if why_none := unmet(bound.needs, self.model):
            found = Limits(np.full(shape, np.nan), reason=why_none)
        else:
            found = bound.of_fit(self, fit) if bound.of_fit and fit is not None else bound.values(self)
        value, reason = np.broadcast_to(found.value, shape), np.asarray(found.reason, object)
        reason = np.where(np.isnan(value), np.where(reason == "", np.array(UNDEFINED, object), reason), "")
        return found._replace(value=value, mcse=np.where(np.isnan(value), np.nan, found.mcse), reason=reason)

    def evaluate(self, function: Function) -> Sequence[np.ndarray]:
        """One of the model's plain functions of the parameters, by cell."""
        return over_cells(self.model, function, self.cells.values, len(self.cells))

    def _information(self) -> Inverses:
        model, k = self.model, self.design.unknown_count
        if model.information and model.information.fisher:
            found = self._from_fisher(model.information.fisher)
        elif model.law and not set(model.priors) & set(arguments(model.law)):
            axes, scales, reasons = of_law.of_cells(self.design, self.cells)
            found = Inverses(np.where((reasons == "")[:, None, None], np.eye(k), np.nan), [], reasons, scales, axes)
        else:
            replicates, axes, scales, reasons, points = zip(*map(self._derived, range(len(self.cells))), strict=True)
            inverse = np.array([each.mean(axis=0) for each in replicates])
            found = Inverses(inverse, replicates, np.array(reasons, object), np.array(scales), np.array(axes), points)
        return found._replace(scales=np.where(found.scales > 0, found.scales, 1.0))

    def _derived(self, number: int) -> Derived:
        cell, k = self.cells[[number]], self.design.unknown_count
        if not self.model.law:
            return derive(self._portable.built(Prober), cell)
        try:
            return of_law.over_draws(self.design, cell)
        except Irregular as reason:
            return Derived(np.full((1, k, k), np.nan), np.eye(k), np.ones(k), str(reason))

    def _gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the targets: cells × components × parameters. And for each component, why it may be NaN."""
        axes, every = cache(self.information().whitening), np.arange(len(self.cells))
        return of_targets(self.design, self.cells, every, self.design.points(self.cells), axes)

    def over_draws(self, number: int) -> tuple[np.ndarray, np.ndarray] | None:
        """For a cell whose targets' gradients depend on the draw: the inverse information and those, for some draws."""
        information, cell = self.information(), self.cells[[number]]
        if not self.design.has_random_function or information.reason[number]:
            return None
        if information.points:
            inverses, points = information.replicates[number], information.points[number]
        else:
            drawer = Drawer(self.design, cell, "gradients")
            points = drawer.points(min(max(_FISHER_DRAWS // self.design.unknown_count, 64), drawer.most))
            inverses = information.inverse[[number]]
        assert points is not None
        axes = information.whitening()[number]
        return inverses, of_targets(self.design, cell, np.zeros(len(points), np.int64), points, lambda: axes)[0]

    def _from_fisher(self, function: Function) -> Inverses:
        design, count, points = self.design, len(self.cells), list[np.ndarray]()
        if any(name in self.model.priors for name in arguments(function)):
            drawers = (Drawer(design, self.cells[[i]], "information") for i in range(count))
            points = [drawer.points(min(_FISHER_DRAWS, drawer.most)) for drawer in drawers]
            matrices = np.array([fisher_at(design, self.cells.one(i), own) for i, own in enumerate(points)])
        else:
            matrices = of_unknowns(design, self.evaluate(function), count)[:, None]
        replicates, reasons = invert(matrices)
        inverse = replicates.mean(axis=1)
        scales = 1 / np.sqrt(np.einsum("cii->ci", invert(inverse)[0]))
        return Inverses(inverse, list(replicates) if points else [], reasons.max(axis=1), scales, points=points)
