"""A table's rows as cells, series and targets, for findings and figures to slice."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from estilab.conditions import vectors_in
from estilab.records import of_target, target_of
from estilab.report.numbers import as_typed, series_name, shortened
from estilab.results.table import Table


def factorise(column: np.ndarray) -> tuple[np.ndarray, list[object]]:
    """Each row's code, and the distinct values: numbers in order, text as it first appears."""
    if column.dtype != object:
        values, codes = np.unique(column, return_inverse=True)
        return codes, values.tolist()
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in column.tolist()], int), list(seen)


def groups(codes: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The rows split by their codes, in the codes' order."""
    order = np.argsort(codes, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else []


def spread_over(count: int, most: int) -> np.ndarray:
    """At most so many of `count` places, evenly, with both ends."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _single_number(text: str) -> float:
    try:
        return float(np.asarray(json.loads(text), float).item())
    except (ValueError, TypeError):
        return np.nan


def _components(name: str, column: np.ndarray) -> dict[str, np.ndarray]:
    """Of a vector parameter whose values are a full grid over two or three of its components. Otherwise none."""
    if (vectors := vectors_in(column)) is None:
        return {}
    counts = [len(np.unique(component)) for component in vectors.T]
    varying = [i for i, count in enumerate(counts) if count > 1]
    is_a_grid = 2 <= len(varying) <= 3 and prod(counts) <= 1.5 * len(set(column.tolist()))
    return {f"{name}[{i}]": vectors[:, i] for i in varying} if is_a_grid else {}


def _with_components(table: Table) -> Table:
    """Those components take the vector's place among the axes, so that a map can be drawn over them."""
    parameters, columns = list[str](), dict(table.columns)
    for name in table.about.parameters:
        columns |= (components := _components(name, table[name]))
        parameters += components or [name]
    return replace(table, columns=columns, about=replace(table.about, parameters=parameters))


def _with_level_as_axis(table: Table) -> Table:
    """So that a figure has one level, or runs along them."""
    if "level" not in table.about.options:
        return table
    options = [name for name in table.about.options if name != "level"]
    return replace(table, about=replace(table.about, parameters=[*table.about.parameters, "level"], options=options))


class View:
    def __init__(self, table: Table) -> None:
        self.table, self.every = _with_level_as_axis(_with_components(table)), np.arange(len(table))
        self.levels, self.is_output = table.levels, table.is_output
        self._factors: dict[str, tuple[np.ndarray, list[Any]]] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table.columns[name] if name in self.table.columns else np.full(len(self.table), np.nan)

    def factor(self, name: str) -> tuple[np.ndarray, list[Any]]:
        if name not in self._factors:
            self._factors[name] = factorise(self[name])
        return self._factors[name]

    def codes(self, names: Iterable[str], rows: np.ndarray) -> np.ndarray:
        """One code for each combination of the columns' values, from 0 up, the last column changing fastest."""
        combined = np.zeros(len(rows), int)
        for name in names:
            codes, values = self.factor(name)
            combined = np.unique(combined * len(values) + codes[rows], return_inverse=True)[1]
        return combined

    def count(self, names: Iterable[str], rows: np.ndarray) -> int:
        return int(self.codes(names, rows).max(initial=-1)) + 1

    def split(self, names: Iterable[str], rows: np.ndarray) -> list[np.ndarray]:
        return groups(self.codes(names, rows), rows)

    def independent(self, names: Iterable[str], rows: np.ndarray, given: Sequence[str] = ()) -> list[str]:
        """Those axes that tell cells apart beyond the ones before them: n, but then not n1 and n2."""
        kept: list[str] = []
        for name in names:
            if name not in given and self.count([*given, *kept, name], rows) > self.count([*given, *kept], rows):
                kept.append(name)
        return kept

    @cached_property
    def axes(self) -> list[str]:
        return self.independent(self.table.about.parameters, self.every)

    @cached_property
    def cell(self) -> np.ndarray:
        return self.codes(self.axes, self.every)

    def numbers(self, name: str) -> np.ndarray | None:
        """An axis as numbers, which a vector parameter of single numbers also is. None for categories."""
        if self[name].dtype != object:
            return None if self[name].dtype == bool else self[name].astype(float)
        codes, values = self.factor(name)
        parsed = np.array([_single_number(text) for text in values[:1000]])
        are_categories = (
            name in ("estimator", "target", "label", *self.table.arrays) or len(values) > 1000 or np.isnan(parsed).any()
        )
        return None if are_categories else parsed[codes]

    @cached_property
    def base(self) -> np.ndarray:
        """Each row's target without its index, as a code into `bases`."""
        codes, names = self.factor("target")
        return np.array([self.bases.index(target_of(name)) for name in names])[codes]

    @cached_property
    def bases(self) -> list[str]:
        return list(dict.fromkeys(map(target_of, self.factor("target")[1])))

    @cached_property
    def is_component(self) -> np.ndarray:
        codes, names = self.factor("target")
        return np.array([target_of(name) != name for name in names])[codes]

    @cached_property
    def is_whole(self) -> np.ndarray:
        """Whether a row is that of a whole vector."""
        return ~self.is_component & np.isin(self.base, self.base[self.is_component])

    def is_bound(self, name: str) -> bool:
        return name in (*self.table.bounds, "root_crlb")

    def coarsest(self, rows: np.ndarray) -> np.ndarray:
        """The rows less the components of those vectors whose whole is among them."""
        return rows[~self.is_component[rows] | ~np.isin(self.base[rows], self.base[rows[~self.is_component[rows]]])]

    def series_axes(self, without: Iterable[str | None] = ()) -> list[str]:
        return ["estimator", *(name for name in self.table.about.options if name not in without)]

    def series_name(self, row: int, without: Iterable[str | None] = ()) -> str:
        options = {name: self.value(name, row) for name in self.series_axes(without)[1:]}
        return series_name(self["estimator"][row], options)

    def value(self, name: str, row: int) -> object:
        return self[name][row : row + 1].tolist()[0]

    def text(self, name: str, row: int, most: int = 30) -> str:
        value = self.value(name, row)
        if isinstance(value, str) and name not in ("estimator", "target"):
            value = value.replace(".0,", ",").replace(".0]", "]") if value[:1] == "[" else value
        return shortened(f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e4 else as_typed(value), most)

    def describe(self, names: Iterable[str], row: int) -> str:
        return ", ".join(f"{name} = {self.text(name, row)}" for name in names if self.text(name, row))

    def setting(self, name: str, target: str) -> float | None:
        """The margin or the null of a target."""
        return of_target(getattr(self.table.about.settings, name), target)
