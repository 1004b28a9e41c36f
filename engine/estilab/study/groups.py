"""Sorting cells into groups that can share a design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estilab.errors import InputError
from estilab.programs import STATISTIC, Cells, Design, Portable, alike, lookups
from estilab.programs.kinds import kind_of
from estilab.study import grid, laws
from estilab.study.study import Study
from estilab.theory.truths import truth

_INTERLEAVED = 512  # numbers in a data set, up to which sorting networks pay
_AS_IN_THE_STUDY = ("margin", "null", "side", "reference", "measures", "losses", "own_targets", "outputs", "components")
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
        """With only the variants that fit another model."""
        variants, fitted = tuple(self.design.variants[i] for i in self.design.fitted), self.design.fitted.values()
        return Portable(
            replace(self.design, variants=variants, fitted=dict(enumerate(fitted)), reference=None, losses=())
        )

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


def _design(study: Study, route: str, cells: Cells, truths: Mapping[str, np.ndarray], wide: bool) -> Design:
    model, example = study.model, cells.one()
    kinds = {name: kind_of(value) for name, value in example.items()}
    shapes = {name: (0,) if x is None else np.shape(x) for name, x in {**example, **truths}.items()}
    shapes = dict.fromkeys([*model.targets, *(name for e in study.estimators for name in e.gives)], ()) | shapes
    asked = {name: getattr(study, name) for name in _AS_IN_THE_STUDY}
    asked |= {
        "common_trials": study.keys.common_trials,
        "level": study.levels[0],
        "keep": min(study.keys.keep, study.keys.trials),
    }
    asked["complex_targets"] = frozenset(name for name, x in truths.items() if np.iscomplexobj(x))
    asked |= {"cell_count": len(cells), "has_trials": study.keys.trials > 0}
    by_trial = bool(cells.size[0] > _INTERLEAVED)
    return Design(model, study.variants, study.targets, kinds, shapes, example, route, by_trial, bool(wide), **asked)


def _by_row(design: Design, columns: Mapping[str, ByCell], numbers: np.ndarray) -> np.ndarray:
    """Those cells × rows, from each target's values. It is 0 for a whole vector, and for a target without any."""
    flat = {}
    for name, column in ((name, column) for name, column in columns.items() if design.size(name)):
        is_numeric = isinstance(column, np.ndarray) and column.dtype != object
        try:
            picked = np.array(np.take(column, numbers, 0) if is_numeric else [column[i] for i in numbers])
            picked = picked.astype(complex if design.is_complex(name) else float, casting="same_kind")
            flat[name] = design.flat([name], {name: picked}, len(numbers))
        except (TypeError, ValueError):
            raise InputError(f"the target {name} must be a number or an array of them") from None
        if not np.isfinite(flat[name]).all():
            raise InputError(f"the target {name} is not finite in every cell")
    found = np.zeros((len(numbers), len(design.rows)))
    for j, row in enumerate(design.rows):
        if row.target in flat and row.component >= 0:
            found[:, j] = flat[row.target][:, row.component]
    return found


def grouped(study: Study, route: str, cells: Cells) -> list[Group]:
    fixed = (name for name in study.targets if not study.model.is_random(name))
    pairs = {name: truth(study.model, name, cells.values, len(cells), study.keys.seed) for name in fixed}
    truths = {name: found for name, (found, _) in pairs.items()}
    errors = {name: error for name, (_, error) in pairs.items() if error is not None}
    groups, rows, wide = [], 0, _too_wide_to_list(study, cells)
    cells, forms = laws.examined(study.model, study.variants, study.targets, cells, study.keys.trials > 0)
    numbered: dict[laws.Forms, int] = {}
    distinct = {
        key: numbered.setdefault(each, len(numbered))
        for key, each in dict(zip(map(id, forms), forms, strict=True)).items()
    }
    by_form = np.array([distinct[id(each)] for each in forms] or [0] * len(cells))
    for numbers in alike([cells.size > _INTERLEAVED, wide, by_form], [*cells.values.values(), *truths.values()]):
        own, first = cells[numbers], numbers[0]
        own = replace(own, values={name: _narrowed(column) for name, column in own.values.items()})
        design = _design(study, route, own, {name: found[first] for name, found in truths.items()}, wide[first])
        design = laws.with_laws(design, forms[first]) if forms else design
        rows += len(own) * len(design.rows)
        grid.refuse_over(rows)
        true, uncertainty = _by_row(design, truths, numbers), _by_row(design, errors, numbers)
        groups.append(Group(design, own, numbers, true, uncertainty, numbers))
    return groups
