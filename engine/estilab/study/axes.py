"""One axis of a grid: a list, a range, a vector of ranges, or arrays by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from math import prod
from typing import Any

import numpy as np

from estilab.errors import InputError, choose, shown
from estilab.models import Parameter
from estilab.study.values import SEQUENCES, by_known_names, checked, is_number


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
        return prod(map(length_of, self.components))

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


def read_axis(name: str, parameter: Parameter, value: Any) -> Any:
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


def length_of(axis: Range | Crossed | Sequence[object]) -> int:
    return axis.length if isinstance(axis, Range | Crossed) else len(axis)
