"""The parameter grid: axes, their crossing, and each cell's key."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from estilab.errors import InputError, choose, shown
from estilab.models import Model, Parameter
from estilab.programs import Values
from estilab.records import objects
from estilab.study.keys import refuse_misplaced
from estilab.study.scenarios import Scenarios
from estilab.study.values import SEQUENCES, by_known_names, checked, is_number, kind_from

MAX_ROWS = 2_000_000
LABEL = "label"
_DTYPES = {"float": float, "int": np.int64, "bool": bool}


def refuse_over(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"the study has {Decimal(rows):,} rows or more (cells × estimators × targets), and the limit is "
            f"{MAX_ROWS:,}. Thin the grid, or split it into several studies."
        )


@dataclass(frozen=True)
class Range:
    """An axis whose length is known before its values are made."""

    start: Decimal
    stop: Decimal
    length: int
    step: Decimal | None
    log: bool

    @staticmethod
    def read(name: str, table: Mapping[str, Any]) -> "Range":
        given = by_known_names(table, ("from", "to", "points", "step", "scale"), f"key of the range {name}")
        if not {"from", "to"} <= set(given) or ("points" in given) == ("step" in given):
            raise InputError(f"{name}: a range needs `from`, `to`, and either `points` or `step`")
        keys = [key for key in ("from", "to", "step") if key in given]
        numbers = {key: Decimal(repr(checked(f"{name}.{key}", Parameter(), "float", given[key]))) for key in keys}
        start, stop, step = numbers["from"], numbers["to"], numbers.get("step")
        log = choose(str(given.get("scale", "linear")), ("linear", "log"), "scale") == "log"
        if log and (step is not None or start <= 0 or stop <= 0):
            raise InputError(f"{name}: a log scale needs `points`, and `from` and `to` above 0")
        if step is None:
            length = checked(f"{name}.points", Parameter(low=1 + (start != stop)), "int", given["points"])
        elif step == 0 or (stop - start) / step < 0:
            raise InputError(f"{name}: the axis is empty, since steps of {step} do not lead from {start} to {stop}")
        else:
            length = int((stop - start) / step + Decimal("1e-9")) + 1
        return Range(start, stop, length, step, log)

    def values(self, whole: bool) -> list[float]:
        """The decimals that a person would type."""
        if self.log:
            ladder = np.geomspace(float(self.start), float(self.stop), self.length).tolist()
            values = [ladder[0], *(float(f"{x:.12g}") for x in ladder[1:-1]), ladder[-1]]
        else:
            span, parts = (self.step, 1) if self.step else (self.stop - self.start, max(self.length - 1, 1))
            values = [float(self.start + span * i / parts) for i in range(self.length)]
        return [int(x + 0.5) if x >= 0 else round(x) for x in values] if whole else values


@dataclass(frozen=True)
class Crossed:
    """An axis of vectors, whose components are ranges or single numbers."""

    components: list[Range | list[object]]

    @staticmethod
    def read(name: str, entries: Sequence[object]) -> "Crossed":
        return Crossed(
            [Range.read(f"{name}[{i}]", x) if isinstance(x, Mapping) else [x] for i, x in enumerate(entries)]
        )

    @property
    def length(self) -> int:
        return prod(map(_length, self.components))

    def values(self, whole: bool) -> list[Any]:
        return list(product(*(x.values(whole) if isinstance(x, Range) else x for x in self.components)))


class Named(list):
    """An axis of arrays that have names."""

    def __init__(self, name: str, table: Mapping[Any, Any]) -> None:
        super().__init__(table.values())
        self.names = [checked_label(f"grid: a name in {name}", key) for key in table]


def checked_label(what: str, label: object) -> str:
    text = f"{label:.15g}" if is_number(label) else label
    if not isinstance(text, str) or not text.strip() or not text.isprintable():
        raise InputError(f"{what} is {shown(label)}, and must be one line of text")
    return text


def _read_axis(name: str, parameter: Parameter, value: Any) -> Any:
    if isinstance(value, Mapping):
        are_arrays = value and parameter.kind in ("array", None) and all(map(_depth, value.values()))
        return Named(name, value) if are_arrays else Range.read(name, value)
    if parameter.kind == "array" and isinstance(value, list | tuple) and any(isinstance(x, Mapping) for x in value):
        return Crossed.read(name, value)
    return listed(parameter, value)[0]


def _depth(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.ndim
    return 1 + (_depth(value[0]) if len(value) else 0) if isinstance(value, SEQUENCES) else 0


def listed(parameter: Parameter, value: Any) -> tuple[Sequence[Any], bool]:
    """The values that an entry lists, and whether it lists them as an axis."""
    depth = _depth(value)
    if parameter.kind == "array" and depth:
        whole = isinstance(value, np.ndarray) and depth in parameter.dimensions
        if whole or depth <= max(min(parameter.dimensions), 1):
            return [value], False
    return (value, True) if depth else ([value], False)


@dataclass
class _Block:
    axes: dict[str, Any]
    labels: Sequence[str]  # one for each cell, or one for all
    lines: Scenarios | None  # if its axes go side by side, and are not crossed

    @property
    def count(self) -> int:
        return self.lines.count if self.lines else prod(map(_length, self.axes.values()))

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
        self.named_columns = [LABEL] if any(block.labels[0] for block in self._blocks) else []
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
            axes = {name: _read_axis(name, self._parameter(name, given), value) for name, value in given.items()}
            labels = [""] if label is None else [checked_label("grid: the label", label)]
        for name in (name for name, axis in axes.items() if not _length(axis)):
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
            names = {name: getattr(axis, "names", None) or [""] * _length(axis) for name, axis in block.axes.items()}
            part = block.spread({name: objects(axis) for name, axis in names.items()})
            parts.append({LABEL: np.broadcast_to(objects(block.labels), block.count)} | part)
        return {name: np.concatenate([part[name] for part in parts]) for name in self.named_columns}


def _length(axis: Range | Crossed | Sequence[object]) -> int:
    return axis.length if isinstance(axis, Range | Crossed) else len(axis)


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
