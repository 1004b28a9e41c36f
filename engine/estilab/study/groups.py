"""Sorting cells into groups that can share a design."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estilab.errors import InputError
from estilab.programs import STATISTIC, Cells, Design, Portable, lookups
from estilab.programs.wiring import kind_of
from estilab.study import grid, laws
from estilab.study.study import Study
from estilab.theory.truths import truth

_INTERLEAVED = 512  # numbers in a data set, up to which sorting networks pay
ByCell = np.ndarray | list[np.ndarray]


@dataclass(eq=False)
class Group:
    design: Design
    cells: Cells
    numbers: np.ndarray  # of its cells in the plan
    truths: np.ndarray  # cells × rows
    truth_errors: np.ndarray
    first_row: np.ndarray  # of each cell in the plan

    @cached_property
    def chunk(self) -> np.ndarray:
        """Small enough to share out slow trials, large enough to tally fast ones cheaply."""
        size = self.cells.size
        if self.design.route == STATISTIC:
            return np.select([size <= 4, size <= 32], [1024, 256], 128)
        if not self.design.model.sampler.on_lanes or self.design.model.priors:
            return np.where(size > 4096, 16, 64)
        return np.select([size <= 4, size <= 32, size <= 512, size <= 4096], [1024, 256, 128, 64], 16)

    @cached_property
    def pilot(self) -> np.ndarray:
        return np.select([self.cells.size > 1 << 20, self.cells.size > 1 << 14], [16, 32], 128)

    @cached_property
    def for_theory(self) -> Portable:
        return Portable(replace(self.design, variants=(), fitted={}, reference=None, losses=()))

    @property
    def rows(self) -> np.ndarray:
        """Cells × rows: their numbers in the plan."""
        return self.first_row[:, None] + np.arange(len(self.design.rows))


def _narrowed(column: np.ndarray) -> np.ndarray:
    holds_numbers = column.dtype == object and kind_of(column[0]) in ("int", "float", "bool")
    return np.array(column.tolist()) if holds_numbers else column


def _too_wide_to_list(study: Study, cells: Cells) -> np.ndarray:
    if not any(f.looked_up for e in study.estimators for name, f in e.formulas.items() if name in study.targets):
        return np.zeros(len(cells), bool)
    windows = (lookups.window(study.model, cells.one(i)) for i in range(len(cells)))
    return np.array([high - low > lookups.LONGEST for low, high in windows])


def _alike(traits: list[np.ndarray], columns: Iterable[ByCell]) -> list[np.ndarray]:
    """The numbers of the cells that agree in those traits, and in the shapes of their values."""
    for column in columns:
        if isinstance(column, list) or column.dtype == object:
            forms: dict[object, int] = {}
            traits.append(np.array([forms.setdefault((x is None, np.shape(x)), len(forms)) for x in column]))
    label = np.zeros(len(traits[0]), np.int64)
    for trait in (trait.astype(np.int64) for trait in traits if trait.any()):
        label = np.unique(label * (trait.max() + 1) + trait, return_inverse=True)[1]
    return np.split(np.argsort(label, kind="stable"), np.cumsum(np.bincount(label))[:-1])


def _design(study: Study, route: str, cells: Cells, truths: Mapping[str, np.ndarray], wide: bool) -> Design:
    model, example = study.model, cells.one()
    kinds = {name: kind_of(value) for name, value in example.items()} | dict.fromkeys(model.priors, "float")
    shapes = {name: (0,) if x is None else np.shape(x) for name, x in {**example, **truths}.items()}
    shapes = dict.fromkeys([*model.targets, *model.priors], ()) | shapes
    asked = {name: getattr(study, name) for name in ("margin", "null", "reference", "measures", "losses")}
    asked |= {"level": study.keys.level, "keep": min(study.keys.keep, study.keys.trials)}
    by_trial = bool(cells.size[0] > _INTERLEAVED)
    return Design(model, study.variants, study.targets, kinds, shapes, example, route, by_trial, bool(wide), **asked)


def _by_row(design: Design, columns: Mapping[str, ByCell], numbers: np.ndarray) -> np.ndarray:
    """Those cells × rows, from each target's values. It is 0 for a whole vector, and for a target without any."""
    flat = {}
    for name, column in ((name, column) for name, column in columns.items() if design.size(name)):
        is_numeric = isinstance(column, np.ndarray) and column.dtype != object
        try:
            picked = np.array(np.take(column, numbers, 0) if is_numeric else [column[i] for i in numbers])
            flat[name] = picked.astype(float, casting="same_kind").reshape(len(numbers), -1)
        except (TypeError, ValueError):
            raise InputError(f"the target {name} must be a real number or an array of them") from None
        if not np.isfinite(flat[name]).all():
            raise InputError(f"the target {name} is not finite in every cell")
    found = np.zeros((len(numbers), len(design.rows)))
    for j, row in enumerate(design.rows):
        if row.target in flat and row.component >= 0:
            found[:, j] = flat[row.target][:, row.component]
    return found


def grouped(study: Study, route: str, cells: Cells) -> list[Group]:
    pairs = {name: truth(study.model, name, cells.values, len(cells), study.keys.seed) for name in study.targets}
    truths = {name: found for name, (found, _) in pairs.items()}
    errors = {name: error for name, (_, error) in pairs.items() if error is not None}
    groups, rows, wide = [], 0, _too_wide_to_list(study, cells)
    cells, forms = laws.examined(study.model, study.variants, cells)
    numbered: dict[laws.Forms, int] = {}
    by_form = np.array([numbered.setdefault(each, len(numbered)) for each in forms], int)
    for numbers in _alike([cells.size > _INTERLEAVED, wide, by_form], [*cells.values.values(), *truths.values()]):
        own, first = cells[numbers], numbers[0]
        own = replace(own, values={name: _narrowed(column) for name, column in own.values.items()})
        design = _design(study, route, own, {name: found[first] for name, found in truths.items()}, wide[first])
        design = laws.with_laws(design, forms[first]) if forms else design
        rows += len(own) * len(design.rows)
        grid.refuse_over(rows)
        true, uncertainty = _by_row(design, truths, numbers), _by_row(design, errors, numbers)
        groups.append(Group(design, own, numbers, true, uncertainty, numbers))
    return groups
