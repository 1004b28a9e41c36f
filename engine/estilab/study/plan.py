"""From a study to its cells and rows, in groups that share a design."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.models.interface import Estimator, Model, apply, arguments
from estilab.programs import tabulation
from estilab.programs.design import OBSERVATIONS, STATISTIC, Design, Values
from estilab.programs.portable import Portable
from estilab.programs.wiring import kind_of
from estilab.study import grid
from estilab.study.study import Study
from estilab.study.values import shown
from estilab.tally import MOST_BINS, Array
from estilab.theory.truths import truth

MAX_OBSERVATIONS = 10**10  # in one data set, where they are drawn
MAX_HELD = 1 << 28  # and where an estimator needs them all in memory
MAX_KEPT = 100_000_000  # rows × keep
MAX_MATRIX = 16  # targets or parameters, for the measures that keep a matrix of sums
_INTERLEAVED = 512  # numbers in a data set, up to which sorting networks pay


@dataclass(eq=False)
class Group:
    design: Design
    cells: Array  # their numbers in the plan
    values: Values
    keys: Array
    size: Array  # numbers drawn for one trial
    truths: Array  # cells × rows
    truth_errors: Array
    first_row: Array

    @cached_property
    def chunk(self) -> Array:
        """Small enough to share out slow trials, large enough to tally fast ones cheaply."""
        if self.design.route == STATISTIC:
            return np.select([self.size <= 4, self.size <= 32], [1024, 256], 128)
        small = self.size * self.design.model.builtin
        return np.select(
            [self.size > 4096, small == 0, small <= 4, small <= 32, small <= 512], [16, 64, 1024, 256, 128], 64
        )

    @cached_property
    def pilot(self) -> Array:
        return np.select([self.size > 1 << 20, self.size > 1 << 14], [16, 32], 128)

    @cached_property
    def portable(self) -> Portable:
        return Portable(self.design)

    @property
    def rows(self) -> Array:
        """Cells × rows: their numbers in the plan."""
        return self.first_row[:, None] + np.arange(len(self.design.rows))

    def cell(self, number: int) -> dict[str, Any]:
        return {name: self.values[name][number : number + 1].tolist()[0] for name in self.design.example}


def _statistic_used(model: Model, estimator: Estimator, targets: tuple[str, ...]) -> set[str]:
    functions = [formula.function for name, formula in estimator.formulas.items() if name in targets]
    return {name for function in functions for name in arguments(function) if name in model.statistic}


def natural_route(study: Study) -> str:
    """The statistic, if that is all that the estimators need."""
    model = study.model
    enough = all(
        estimator.formulas and _statistic_used(model, estimator, estimator.targets) <= set(model.sufficient)
        for estimator in study.estimators
    )
    return STATISTIC if enough and model.sufficient and study.keys.sampling == "auto" else OBSERVATIONS


def _objects(items: Any) -> Array:
    column = np.empty(len(items), object)
    for i, item in enumerate(items):
        column[i] = item
    return column


def _narrowed(column: Array) -> Array:
    return (
        np.array(column.tolist())
        if column.dtype == object and kind_of(column[0]) in ("int", "float", "bool")
        else column
    )


def as_column(values: Any) -> Array:
    """As the table shows values: numbers as they are, with NaN for none; arrays as JSON text."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    kinds = {kind_of(value) for value in values}
    if kinds <= {"int", "float", "none"} or kinds == {"bool"}:
        return np.array([np.nan if value is None else value for value in values])
    texts: dict[int, str] = {}
    for value in values:
        if id(value) not in texts:
            plain = value.tolist() if isinstance(value, np.ndarray) else value
            texts[id(value)] = (
                "" if value is None else value if isinstance(value, str) else json.dumps(plain, default=repr)
            )
    return _objects([texts[id(value)] for value in values])


def _refuse_captured(function: Callable[..., Any], first: int, options: dict[str, Any], group: Group) -> None:
    """From its argument `first` on, a function gets parameters by name, which may be meant as options of its own."""
    model = group.design.model
    for name, argument in list(arguments(function).items())[first:]:
        if name in options or name not in model.parameters:
            continue
        if name == "level":
            raise InputError(
                f"{function.__name__} takes `level`, which is both the level of intervals and a parameter of "
                f"{model.name}. Rename the parameter."
            )
        if argument.default is argument.empty:
            continue
        if name in model.draws or not all(np.array_equal(x, argument.default) for x in group.values[name]):
            raise InputError(
                f"{function.__name__} has {name}={shown(argument.default)}, but {name} is also a parameter of "
                f"{model.name}, whose true value it would get. If it is an option, rename it. If it is to get that "
                "value, remove the default."
            )


class Plan:
    def __init__(self, study: Study, route: str | None = None) -> None:
        self.study, self.model, self.route = study, study.model, route or natural_route(study)
        with study.blamed():
            self.shown, values, keys = self._cells()
            self.cell_count = len(keys)
            self.groups = self._groups(values, keys)
            counts = np.zeros(self.cell_count, np.int64)
            for group in self.groups:
                counts[group.cells] = len(group.design.rows)
            self.row_count = int(counts.sum())
            if self.row_count * min(study.keys.keep, study.keys.trials) > MAX_KEPT or study.keys.keep > MAX_KEPT:
                raise InputError(f"keep = {study.keys.keep:,}: rows × keep may be at most {MAX_KEPT:,}")
            self.cell_of_row = np.repeat(np.arange(self.cell_count), counts)
            for group in self.groups:
                group.first_row = (np.cumsum(counts) - counts)[group.cells]
                self._check(group)
            self.use_bins(MOST_BINS if self.row_count <= 2000 else 64 if self.row_count <= 50_000 else 32)

    def use_bins(self, bins: int) -> None:
        self.bins = bins
        for group in self.groups:
            group.design = replace(group.design, bins=bins)

    def _cells(self) -> tuple[Values, Values, Array]:
        """The distinct cells as the study gave them, as the model's code gets them, and their keys."""
        model, shown = self.model, self.study.grid.cells()
        count = len(next(iter(shown.values()), [0]))
        values = {name: column for name, column in shown.items() if name not in model.aliases}
        if "check" in model.hooks:
            apply(model.hooks["check"], values)
        if "complete" in model.hooks:
            cells, rows = [], 0
            for i in range(count):
                cell = {name: column[i : i + 1].tolist()[0] for name, column in values.items()}
                cells.append(cell | apply(model.hooks["complete"], cell))
                rows += sum(np.size(cells[-1][name]) for name in self.study.targets if cells[-1][name] is not None)
                grid.refuse_over(rows)
            values = {name: _objects([cell[name] for cell in cells]) for name in values}
            shown |= {name: values[name] for name in values if model.parameters[name].kind != "array"}
        keys = grid.keys(f"{self.study.keys.seed};{model.name};{self.route};", values, count)
        distinct = np.sort(np.unique(keys[:, 0], return_index=True)[1])
        given = {name: c for name, c in shown.items() if c.dtype != object or any(x is not None for x in c)}
        return (
            {name: as_column(column[distinct]) for name, column in given.items()},
            {name: column[distinct] for name, column in values.items()},
            keys[distinct],
        )

    def _sizes(self, values: Values, count: int) -> Array:
        model, hook = self.model, self.model.hooks.get("size")
        if self.route == STATISTIC:
            return np.ones(count, np.int64) if not model.vector_statistic else np.array(values["dim"].tolist())
        if hook and not model.vectorised:
            return (
                np.array([apply(hook, {k: c[i] for k, c in values.items()}) for i in range(count)], float)
                .clip(0, 2**62)
                .astype(np.int64)
            )
        n = apply(hook, values) if hook else values.get("n")
        return n if n is not None and n.dtype == np.int64 else np.ones(count, np.int64)

    def _groups(self, values: Values, keys: Array) -> list[Group]:
        study, model, count = self.study, self.model, len(keys)
        truths = {name: truth(model, name, values, count, study.keys.seed) for name in study.targets}
        sizes = self._sizes(values, count)
        traits = [(sizes > _INTERLEAVED).astype(np.int64), self._wide(values, count)]
        for column in (*values.values(), *(found for found, _ in truths.values())):
            if isinstance(column, list) or column.dtype == object:
                forms: dict[Any, int] = {}
                traits.append(np.array([forms.setdefault((x is None, np.shape(x)), len(forms)) for x in column]))
        label = np.zeros(count, np.int64)
        for trait in traits:
            label = np.unique(label * (trait.max() + 1) + trait, return_inverse=True)[1] if trait.any() else label
        groups, rows = [], 0
        for cells in np.split(np.argsort(label, kind="stable"), np.cumsum(np.bincount(label))[:-1]):
            own = {name: _narrowed(column[cells]) for name, column in values.items()}
            design = self._design(own, {name: found[cells[0]] for name, (found, _) in truths.items()}, traits, cells[0])
            rows += len(cells) * len(design.rows)
            grid.refuse_over(rows)
            numbers = [self._truth_table(design, truths, cells, which) for which in (0, 1)]
            groups.append(Group(design, cells, own, keys[cells], sizes[cells], numbers[0], numbers[1], cells))
            if model.period or study.losses:
                own |= {f"truth {row.name}": numbers[0][:, j] for j, row in enumerate(design.rows)}
        return groups

    def _wide(self, values: Values, count: int) -> Array:
        estimators, targets = self.study.estimators, self.study.targets
        if not any(f.tabulated for e in estimators for name, f in e.formulas.items() if name in targets):
            return np.zeros(count, np.int64)
        windows = (tabulation.window(self.model, {k: c[i].item() for k, c in values.items()}) for i in range(count))
        return np.array([high - low > tabulation.TABLE_LIMIT for low, high in windows], np.int64)

    def _design(self, values: Values, truths: dict[str, Any], traits: list[Array], first: int) -> Design:
        study, model = self.study, self.model
        example = {name: column[:1].tolist()[0] for name, column in values.items()}
        kinds = {name: kind_of(value) for name, value in example.items()} | dict.fromkeys(model.draws, "float")
        shapes = {name: (0,) if x is None else np.shape(x) for name, x in (example | truths).items()}
        shapes = dict.fromkeys([*model.targets, *model.draws], ()) | shapes
        for name in model.unknown if not model.builtin and {"log_likelihood", "fisher"} & set(model.hooks) else ():
            if kinds[name] != "float" and "array" not in kinds[name]:
                raise InputError(f"the unknown parameter {name} must be a real number or an array, not {kinds[name]}")
        return Design(
            model,
            study.variants,
            study.targets,
            kinds,
            shapes,
            example,
            self.route,
            by_trial=bool(traits[0][first]),
            wide=bool(traits[1][first]),
            level=study.keys.level,
            margin=study.margin,
            null=study.null,
            reference=study.reference,
            measures=study.measures,
            losses=study.losses,
            keep=min(study.keys.keep, study.keys.trials),
        )

    def _truth_table(self, design: Design, truths: dict[str, Any], cells: Array, which: int) -> Array:
        flat = {}
        for name, pair in truths.items():
            column = pair[which]
            if column is None or not design.size(name):
                continue
            try:
                picked = (
                    column[cells]
                    if isinstance(column, np.ndarray) and column.dtype != object
                    else [column[i] for i in cells]
                )
                flat[name] = np.array(picked).astype(float, casting="same_kind").reshape(len(cells), -1)
            except (TypeError, ValueError):
                raise InputError(f"the target {name} must be a real number or an array of them") from None
            if not np.isfinite(flat[name]).all():
                raise InputError(f"the target {name} is not finite in every cell")
        table = np.zeros((len(cells), len(design.rows)))
        for j, row in enumerate(design.rows):
            if row.target in flat and row.component >= 0:
                table[:, j] = flat[row.target][:, row.component]
        return table

    def _check(self, group: Group) -> None:
        design, largest = group.design, int(group.size.max())
        if not design.rows:
            raise InputError(f"the cell {grid.describe(design.example)} has none of the targets")
        holds = any(not estimator.formulas for estimator in design.estimators)
        if self.model.builtin and largest > (limit := MAX_HELD if holds else MAX_OBSERVATIONS):
            raise InputError(
                f"a data set would have {largest:,} numbers, and the limit is {limit:,}. Lower n, or use "
                'sampling = "auto" with estimators that need only the sufficient statistic.'
            )
        counts = {"covariance": sum(map(design.size, design.targets)), "biased_bound": design.unknown_count}
        for name, count in counts.items():
            if name in design.measures and count > MAX_MATRIX:
                raise InputError(f"the measure {name} takes at most {MAX_MATRIX} components, and here are {count}")
        for loss in design.losses:
            _refuse_captured(loss.function, 2, {}, group)
        for variant, estimator in zip(design.variants, design.estimators, strict=True):
            if variant.own and variant.own.function:
                _refuse_captured(variant.own.function, 1, variant.options, group)
            if estimator.check:
                apply(estimator.check, design.example | variant.options)
            if variant.numerical and isinstance(start := variant.options.get("start"), dict):
                for name, value in start.items():
                    if np.shape(value) not in ((), design.shapes[name]):
                        raise InputError(f"{variant.label}: start.{name} must have the shape of {name}")

    @cached_property
    def constant(self) -> list[bool]:
        """For each variant, whether it ignores the data."""
        study = self.study
        return [bool(e.formulas) and not _statistic_used(self.model, e, study.targets) for e in study.estimators]
