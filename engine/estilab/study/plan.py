"""From a study to its cells and rows, in groups that share a design."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from estilab.errors import InputError
from estilab.functions import arguments
from estilab.models import Estimator, Model
from estilab.programs import OBSERVATIONS, STATISTIC, RowKind
from estilab.study.cells import distinct_cells
from estilab.study.groups import Group, grouped
from estilab.study.refusals import check_group, refuse_unknown_rows
from estilab.study.study import Study
from estilab.tally import Array, bins_for

MAX_KEPT = 100_000_000  # rows × keep


def statistic_used(model: Model, estimator: Estimator, targets: tuple[str, ...]) -> set[str]:
    functions = [formula.function for name, formula in estimator.formulas.items() if name in targets]
    return {name for function in functions for name in arguments(function) if name in model.statistic.names}


def natural_route(study: Study) -> str:
    """The statistic, if that is all that the estimators need."""
    model, sufficient = study.model, set(study.model.statistic.sufficient)
    enough = all(e.formulas and statistic_used(model, e, e.targets) <= sufficient for e in study.estimators)
    return STATISTIC if enough and sufficient and study.keys.sampling == "auto" else OBSERVATIONS


class Plan:
    def __init__(self, study: Study, route: str | None = None, bins: int = 0) -> None:
        self.study, self.model, self.route = study, study.model, route or natural_route(study)
        self.enumerates = study.exact and self.model.support is not None
        with study.blamed():
            cells, self.shown = distinct_cells(study, self.route)
            self.cell_count, self.groups = len(cells), grouped(study, self.route, cells)
            refuse_unknown_rows([group.design for group in self.groups])
            counts = self.by_cell(lambda group: len(group.design.rows))
            self.row_count, self.cell_of_row = int(counts.sum()), np.repeat(np.arange(len(cells)), counts)
            if self.row_count * min(study.keys.keep, study.keys.trials) > MAX_KEPT or study.keys.keep > MAX_KEPT:
                raise InputError(f"keep = {study.keys.keep:,}: rows × keep may be at most {MAX_KEPT:,}")
            bins = bins or (0 if study.keys.trials else 1)
            self.bins = bins or bins_for(self.row_count)
            first_rows = np.cumsum(counts) - counts
            for group in self.groups:
                group.first_row, group.design = first_rows[group.numbers], replace(group.design, bins=self.bins)
                check_group(group, self.enumerates)
        self.group_of = self.by_cell({group: number for number, group in enumerate(self.groups)}.__getitem__)
        self.place_in_group = self.by_cell(lambda group: np.arange(len(group.cells)))

    @property
    def needs_processes(self) -> bool:
        return any(group.design.needs_processes for group in self.groups)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for group in self.groups for note in group.design.notes))

    def by_cell(self, of_group: Callable[[Group], Array | int]) -> Array:
        """Whole numbers for all the plan's cells, from those for each group's."""
        found = np.zeros(self.cell_count, np.int64)
        for group in self.groups:
            found[group.numbers] = of_group(group)
        return found

    def locate(self, cell: int) -> tuple[Group, int]:
        return self.groups[self.group_of[cell]], int(self.place_in_group[cell])

    def locate_row(self, row: int) -> tuple[Group, int, RowKind]:
        group, cell = self.locate(self.cell_of_row[row])
        return group, cell, group.design.rows[row - group.first_row[cell]]
