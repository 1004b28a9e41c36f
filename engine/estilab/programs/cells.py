"""Some cells of a grid, and calling a function for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

Values = dict[str, np.ndarray]  # by name, one value for each cell
Result = TypeVar("Result")


@dataclass(frozen=True)
class Cells:
    values: Values
    keys: np.ndarray  # cells × 2 words, which seed their streams
    size: np.ndarray  # numbers drawn for one trial

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> "Cells":
        return Cells({name: column[which] for name, column in self.values.items()}, self.keys[which], self.size[which])

    def one(self, number: int = 0) -> dict[str, Any]:
        return values_at(self.values, number)


def values_at(values: Values, number: int) -> dict[str, Any]:
    """One cell's, as Python's own numbers."""
    return {name: column[number : number + 1].tolist()[0] for name, column in values.items()}


def for_each(function: Callable[..., Result], columns: Values, count: int) -> list[Result]:
    """Call a function for each of `count` cells, once for each distinct set of arguments."""
    lists = [column.tolist() if column.ndim == 1 else list(column) for column in columns.values()]
    known: dict[tuple[object, ...], Result] = {}
    results = []
    for row in zip(*lists, strict=True) if lists else [()] * count:
        key = tuple((x.shape, x.tobytes()) if isinstance(x, np.ndarray) else x for x in row)
        if key not in known:
            own = (x.copy() if isinstance(x, np.ndarray) else x for x in row)
            known[key] = function(**dict(zip(columns, own, strict=True)))
        results.append(known[key])
    return results
