"""Some cells of a grid, and calling a function for each."""

from collections.abc import Callable, Iterable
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


def _outline(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.kind == "c"
    return None if value is None else (np.shape(value), np.iscomplexobj(value))


def alike(traits: list[np.ndarray], columns: Iterable[np.ndarray | list[Any]]) -> list[np.ndarray]:
    """The numbers of the cells that agree in those traits, and whose values have the same shapes."""
    for column in columns:
        if isinstance(column, list) or column.dtype == object:
            forms: dict[object, int] = {}
            traits = [*traits, np.array([forms.setdefault(_outline(x), len(forms)) for x in column])]
    label = np.zeros(len(traits[0]), np.int64)
    for trait in (np.unique(trait, return_inverse=True)[1] for trait in traits if np.any(trait != trait[0])):
        label = np.unique(label * (trait.max() + 1) + trait, return_inverse=True)[1]
    return np.split(np.argsort(label, kind="stable"), np.cumsum(np.bincount(label))[:-1])
