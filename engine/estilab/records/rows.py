"""Which cell, estimator and target each row is, and what it is to have."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from estilab.tally import Array

NO_THEORY, BOUNDED, EXACT = range(3)  # how far a row's theory has come: to its bounds, and then its exact measures


def objects(items: Sequence[object]) -> Array:
    """Arrays among them stay whole."""
    return np.fromiter(items, object, len(items))


def complex_text(value: complex) -> str:
    """As a study file has it."""
    return repr(value).strip("()")


def as_text(values: Array | list[object]) -> Array:
    as_json = json.JSONEncoder(default=complex_text).encode

    def text(value: object) -> str:
        if isinstance(value, str):
            return value
        if value is None or (isinstance(value, float) and value != value):
            return ""
        if isinstance(value, complex):
            return complex_text(value)
        return as_json(value.tolist() if isinstance(value, np.ndarray) else value)

    items = values.tolist() if isinstance(values, np.ndarray) else values
    texts = {key: text(value) for key, value in {id(value): value for value in items}.items()}
    return objects([texts[id(value)] for value in items])


def as_column(values: Array | list[object]) -> Array:
    """As the table shows values: numbers as they are, with NaN for none; anything else as text, arrays in JSON."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    kinds = set(map(type, values))
    if kinds == {bool} or all(kind is not bool and issubclass(kind, int | float | np.number | None) for kind in kinds):
        return np.array([np.nan if value is None else value for value in values])
    return as_text(values)


def _stacked(first: dict[str, Array], second: dict[str, Array], lengths: tuple[int, int]) -> dict[str, Array]:
    """Columns end to end. Where one side lacks a column, it is NaN or empty there."""
    joined = {}
    for name in first | second:
        pair = [side.get(name, np.full(length, np.nan)) for side, length in zip((first, second), lengths, strict=True)]
        text = any(column.dtype == object for column in pair)
        joined[name] = np.concatenate([as_text(c) if text and c.dtype != object else c for c in pair])
    return joined


def put(columns: dict[str, Array], count: int, places: Array, values: Mapping[str, ArrayLike]) -> None:
    """Set some places of columns, which are made blank where they are new."""
    for name, value in values.items():
        if name not in columns:
            kind = np.asarray(value).dtype
            columns[name] = np.full(count, {"O": "", "f": np.nan}.get(kind.kind, 0), kind)
        columns[name][places] = value


@dataclass
class Rows:
    key: Array  # half its cell's key
    variant: Array  # its place among the estimators
    target: Array
    components: Array  # for a whole vector, how many rows before it are its components
    truth: Array  # NaN for a whole vector, for an output, and where only each trial has one
    truth_mcse: Array
    margin: Array
    chunk: Array
    pilot: Array
    goal: Array  # the trials that it is to have
    theory_goal: Array
    constant: Array  # whether its estimator ignores the data
    has_kl: Array  # whether its estimator changes the fitted model
    has_exact: Array
    is_output: Array
    keep: Array  # the trials that it is to keep
    parameters: dict[str, Array] = field(default_factory=dict)
    exact: dict[str, Array] = field(default_factory=dict)  # the measures that were enumerated

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, which: Array) -> "Rows":
        parts = self.arrays, self.parameters, self.exact
        arrays, parameters, exact = ({name: column[which] for name, column in part.items()} for part in parts)
        return Rows(**arrays, parameters=parameters, exact=exact)

    def followed_by(self, other: "Rows") -> "Rows":
        lengths = len(self), len(other)
        parameters = _stacked(self.parameters, other.parameters, lengths)
        exact = _stacked(self.exact, other.exact, lengths)
        return Rows(**_stacked(self.arrays, other.arrays, lengths), parameters=parameters, exact=exact)

    def put_exact(self, places: Array, measures: Mapping[str, Array]) -> None:
        put(self.exact, len(self), places, measures)
        self.has_exact[places] = True
