"""The parameter grid: axes, their crossing, and each cell's key."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.models import Model, Parameter
from estilab.programs import Values
from estilab.records import objects
from estilab.study.axes import Crossed, Named, Range, checked_label, length_of, read_axis
from estilab.study.keys import refuse_misplaced
from estilab.study.scenarios import Scenarios
from estilab.study.values import by_known_names, checked, kind_from

MAX_ROWS = 2_000_000
LABEL = "label"
_DTYPES = {"float": float, "int": np.int64, "bool": bool}


def refuse_over(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"the study has {Decimal(rows):,} rows or more (cells × estimators × targets), and the limit is "
            f"{MAX_ROWS:,}. Thin the grid, or split it into several studies."
        )


@dataclass
class _Block:
    axes: dict[str, Any]
    labels: Sequence[str]  # one for each cell, or one for all
    lines: Scenarios | None  # if its axes go side by side, and are not crossed

    @property
    def count(self) -> int:
        return self.lines.count if self.lines else prod(map(length_of, self.axes.values()))

    def spread(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From a value for each place on each axis to one for each cell. The last axis changes fastest."""
        found, slower = {}, 1
        for name, axis in columns.items():
            found[name] = np.tile(np.repeat(axis, self.count // slower // len(axis)), slower)
            slower *= 1 if self.lines else len(axis)
        return found


class Grid:
    """Blocks of axes, checked for everything but their values' ranges."""

    def __init__(self, model: Model, blocks: Sequence[Mapping[str, Any]]) -> None:
        self.model = model
        self.parameters = {name: p for name, p in model.parameters.items() if name not in model.priors}
        self._blocks = [self._read(block) for block in blocks]
        self.most_cells = sum(block.count for block in self._blocks)
        self.named_arrays = self._named_arrays()
        self.named_columns = [LABEL] if any(any(block.labels) for block in self._blocks) else []
        self.named_columns += self.named_arrays

    def _named_arrays(self) -> dict[str, dict[str, np.ndarray]]:
        found: dict[str, dict[str, np.ndarray]] = {}
        for block in self._blocks:
            for name in (name for name, axis in block.axes.items() if isinstance(axis, Named)):
                for key, array in zip(block.axes[name].names, self._axis(name, block), strict=True):
                    if not np.array_equal(found.setdefault(name, {}).setdefault(key, array), array):
                        raise InputError(f"grid: two values of {name} are called {key}")
        return found

    def _read(self, block: Mapping[str, Any]) -> _Block:
        lines = block if isinstance(block, Scenarios) else None
        with lines.blamed() if lines else nullcontext():
            for key in block:
                if key in self.model.priors:
                    raise InputError(f"grid: {key} is drawn for each trial, so the grid cannot set it")
            refuse_misplaced({} if lines else block, "[grid]", self.parameters)
            given = by_known_names(block, [*self.parameters, LABEL], f"parameter of {self.model.name}")
        label = None if LABEL in self.parameters else given.pop(LABEL, None)
        if lines:
            axes = {name: lines.values_of(column, self.parameters[name]) for name, column in given.items()}
            labels = [""] if label is None else lines.labels(label)
        else:
            axes = {name: read_axis(name, self._parameter(name, given), value) for name, value in given.items()}
            labels = [""] if label is None else [checked_label("grid: the label", label)]
        for name in (name for name, axis in axes.items() if not length_of(axis)):
            raise InputError(f"grid: the axis {name} is empty. Give it at least one value.")
        return _Block(self._with_defaults(axes), labels, lines)

    def _with_defaults(self, axes: dict[str, Any]) -> dict[str, Any]:
        aliased = {name: alias for alias, names in self.model.rules.aliases.items() if alias in axes for name in names}
        for name, parameter in self.parameters.items():
            if name in aliased and name in axes:
                raise InputError(f"grid: {aliased[name]} sets {name} too. Give one or the other.")
            if name not in axes and name not in aliased:
                if parameter.default is None and not parameter.optional:
                    raise InputError(f"grid: {self.model.name} needs a value for {name}")
                axes[name] = [parameter.default]
        return axes

    def _parameter(self, name: str, given: object) -> Parameter:
        parameter, depth = self.parameters[name], self.model.rules.depth
        if depth and parameter.kind == "array":
            return replace(parameter, dimensions=(depth(name, given),))
        return parameter

    @cached_property
    def _first_values(self) -> dict[str, Sequence[object]]:
        """Of each parameter, in the first block that gives it one."""
        found: dict[str, Sequence[object]] = {}
        for block in self._blocks:
            for name, axis in block.axes.items():
                if name not in found or found[name][0] is None:
                    given = [0.0] if isinstance(axis, Range | Crossed) else [x for x in axis if x is not None]
                    found[name] = given or [None]
        return found

    def _checked(self, name: str, block: _Block, kind: str, raw: Sequence[object]) -> Iterator[object]:
        parameter = self._parameter(name, block.axes)
        for place, value in enumerate(raw):
            try:
                yield None if value is None and parameter.optional else checked(name, parameter, kind, value)
            except InputError as error:
                raise InputError(f"{block.lines.place(place) if block.lines else 'grid'}: {error}") from None

    def _axis(self, name: str, block: _Block) -> np.ndarray:
        parameter, axis = self.parameters[name], block.axes[name]
        kind = parameter.kind or kind_from(self._first_values[name])
        if not parameter.kind and kind == "text" and name in self.model.unknown:
            kind = "complex"
        raw = axis.values(whole=kind == "int") if isinstance(axis, Range | Crossed) else axis
        values: list[Any] = list(self._checked(name, block, kind, raw))
        if kind == "array" and any(x is not None and x.dtype == complex for x in values):
            values = [None if x is None else x.astype(complex) for x in values]
        return np.fromiter(values, object if any(x is None for x in values) else _DTYPES.get(kind, object), len(values))

    def cells(self) -> Values:
        """Every block's cells, with the last axis changing fastest. Repeats are still there."""
        parts = []
        for block in self._blocks:
            cells = block.spread({name: self._axis(name, block) for name in block.axes})
            for alias, names in self.model.rules.aliases.items():
                cells |= {name: cells[alias] for name in names if name not in cells}
            parts.append(cells)
        return {name: np.concatenate([part[name] for part in parts]) for name in self.parameters}

    def names(self) -> Values:
        """For the same cells: their labels, and the names of their arrays. Where there is none it is empty."""
        parts = []
        for block in self._blocks if self.named_columns else ():
            names = {name: getattr(axis, "names", None) or [""] * length_of(axis) for name, axis in block.axes.items()}
            part = block.spread({name: objects(axis) for name, axis in names.items()})
            parts.append({LABEL: np.broadcast_to(objects(block.labels), block.count)} | part)
        return {name: np.concatenate([part[name] for part in parts]) for name in self.named_columns}


def _text(value: object) -> str:
    if isinstance(value, np.ndarray):
        numbers = (value + 0.0).astype("<c16" if np.iscomplexobj(value) else "<f8")
        return f"{value.shape}{hashlib.sha256(numbers.tobytes()).hexdigest()}"
    return repr(float(value) if type(value) is int else value)


def keys(prefix: str, cells: Values, count: int) -> np.ndarray:
    """Two words for each cell, from its values alone: no other cell, nor their order, enters."""
    texts: list[list[str]] = [[prefix] * count]
    for name, column in sorted(cells.items()):
        if column.dtype == object:
            each = {id(value): value for value in column}
            known = {key: f"{name}={_text(value)};" if value is not None else "" for key, value in each.items()}
            texts.append([known[id(value)] for value in column])
        else:
            distinct, places = np.unique(column, return_inverse=True)
            texts.append(np.array([f"{name}={_text(value)};" for value in distinct.tolist()], object)[places].tolist())
    digests = [hashlib.blake2b("".join(parts).encode(), digest_size=16).digest() for parts in zip(*texts, strict=True)]
    return np.frombuffer(b"".join(digests), "<i8").reshape(count, 2).astype(np.int64)
