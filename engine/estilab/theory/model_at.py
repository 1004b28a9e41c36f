"""A model at some cells: what a bound may ask of it. It knows nothing of trials or estimators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from estilab.errors import InputError
from estilab.functions import Function, apply, arguments
from estilab.measures import Input
from estilab.models.of_law import LawOf
from estilab.programs import Cells, Portable
from estilab.programs.randomness import seeded
from estilab.programs.sampling import with_drawn
from estilab.theory.gradients import gradients
from estilab.theory.information import Derived, Prober, derive
from estilab.theory.of_law import derive_from_law
from estilab.theory.truths import over_cells

Mapper = Callable[[Callable[[Cells], Derived], list[Cells]], Iterable[Derived]]
_FISHER_DRAWS = 20_000
_LEAST_EIGENVALUE = 2e-14  # of a Fisher matrix with ones on its diagonal. Rounding then costs the bound about 1%


class Inverses(NamedTuple):
    """Of the Fisher information, by cell."""

    inverse: np.ndarray
    replicates: Sequence[np.ndarray]  # whose mean that is, and whose spread gives its error. Empty if it is exact
    reason: np.ndarray  # why there is none, or empty
    scales: np.ndarray  # of each parameter: the step over which the log-likelihood falls by ½
    axes: np.ndarray | None = None  # along which the inverse is given, if not the parameters' own

    def whitening(self, cell: int) -> np.ndarray:
        """Directions, one to a row, along which the information is about the identity."""
        if self.axes is not None:
            return self.axes[cell]
        if self.reason[cell]:
            return np.diag(self.scales[cell])
        errors = np.sqrt(np.diag(self.inverse[cell]))
        values, vectors = np.linalg.eigh(self.inverse[cell] / np.outer(errors, errors))
        return (vectors * np.sqrt(np.maximum(values, 1e-16))).T * errors

    @property
    def by_parameters(self) -> np.ndarray:
        return self.inverse if self.axes is None else self.axes.swapaxes(1, 2) @ self.inverse @ self.axes


def _derive(design: Portable, cell: Cells) -> Derived:
    return derive(design.built(Prober), cell)


def _invert(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses, and for each a reason if it has none."""
    k = matrices.shape[-1]
    root = np.sqrt(np.einsum("...ii->...i", matrices))
    scale = root[..., :, None] * root[..., None, :]
    finite = np.isfinite(matrices).all(axis=(-1, -2))
    usable = finite & (root > 0).all(axis=-1)
    # With exact ones on the diagonal, no cell's inverse depends on the cells that are inverted with it.
    unit = np.where(usable[..., None, None] & ~np.eye(k, dtype=bool), matrices / scale, np.eye(k))
    if np.any(unit * (1 - np.eye(k))):
        usable &= np.linalg.eigvalsh(unit)[..., 0] > _LEAST_EIGENVALUE
        unit = np.linalg.inv(np.where(usable[..., None, None], unit, np.eye(k)))
    reason = np.full(usable.shape, "", object)
    reason[~usable] = "the Fisher matrix is singular: the parameters are not identified"
    reason[~finite] = "the information is not finite: the truth is on a boundary, or the model is irregular there"
    return np.where(usable[..., None, None], unit / scale, np.nan), reason


class ModelAt:
    """`mapper` may send each cell's simulation to another process."""

    def __init__(self, design: Portable, cells: Cells, mapper: Mapper = map) -> None:
        assert design.design
        self._portable, self._mapper, self.design, self.cells = design, mapper, design.design, cells
        self.model = self.design.model
        self.wants_matrices = bool(self.design.inputs & {Input.BOUND_MATRIX, Input.SCORE})
        # Each is worked out once. In Python 3.11 a cached_property would keep all other cells' threads waiting.
        self.information, self.gradients = cache(self._information), cache(self._gradients)

    def evaluate(self, function: Function) -> Sequence[np.ndarray]:
        """One of the model's plain functions of the parameters, by cell."""
        return over_cells(self.model, function, self.cells.values, len(self.cells))

    def _information(self) -> Inverses:
        if self.model.information and self.model.information.fisher:
            found = self._from_fisher(self.model.information.fisher)
        else:
            cells = [self.cells[i : i + 1] for i in range(len(self.cells))]
            if self.model.law:
                law_of = LawOf(self.model)
                derived: Iterable[Derived] = [derive_from_law(self.design, law_of, cell.one()) for cell in cells]
            else:
                derived = self._mapper(partial(_derive, self._portable), cells)
            replicates, axes, scales, reasons = zip(*derived, strict=True)
            inverse = np.array([each.mean(axis=0) for each in replicates])
            found = Inverses(inverse, replicates, np.array(reasons, object), np.array(scales), np.array(axes))
        return found._replace(scales=np.where(found.scales > 0, found.scales, 1.0))

    def _gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the targets: cells × components × parameters. And for each component, why it may be NaN."""
        design, axes = self.design, self.information().whitening
        found, reasons = zip(*(gradients(design, name, self.cells, axes) for name in design.targets), strict=True)
        sizes = list(map(design.size, design.targets))
        return np.concatenate(found, axis=1), np.repeat(np.array(reasons, object), sizes)

    def _from_fisher(self, function: Function) -> Inverses:
        model, count, every = (
            self.model,
            len(self.cells),
            self.design.places(self.model.with_known or self.model.unknown),
        )
        k, unknown = sum(map(len, every.values())), np.concatenate([every[name] for name in model.unknown])
        drawn = any(name in model.priors for name in arguments(function))
        if drawn:
            matrices = np.array([self._over_draws(function, self.cells.one(i)) for i in range(count)], float)
        else:
            matrices = np.array(self.evaluate(function), float)
        if matrices.size != count * (_FISHER_DRAWS if drawn else 1) * k * k:
            raise InputError(f"the Fisher matrix of {model.name!r} must be {k} × {k}, for {', '.join(every)}")
        replicates, reasons = _invert(matrices.reshape(count, -1, k, k)[..., unknown[:, None], unknown])
        inverse = replicates.mean(axis=1)
        scales = 1 / np.sqrt(np.einsum("cii->ci", _invert(inverse)[0]))
        return Inverses(inverse, list(replicates) if drawn else [], reasons.max(axis=1), scales)

    def _over_draws(self, function: Function, cell: Mapping[str, object]) -> list[object]:
        given = {**cell, "rng": np.random.default_rng(0)}
        with seeded(self.model.foreign_functions()):
            return [apply(function, with_drawn(self.model, given)) for _ in range(_FISHER_DRAWS)]
