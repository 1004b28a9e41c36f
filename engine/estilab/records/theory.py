"""What is known of each cell and target without trials or estimators."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from estilab.records.about import SavedVariant
from estilab.records.rows import Rows, put


def line_ids(rows: Rows, variants: Sequence[SavedVariant]) -> np.ndarray:
    """For each row, a number for its cell, its target and any other model that it fits. It holds in one process."""
    fits = np.array([hash(variant.fit) for variant in variants], np.int64)[rows.variant]
    return rows.key ^ fits ^ np.fromiter(map(hash, rows.target), np.int64, len(rows))


def _is_blank(column: np.ndarray) -> np.ndarray:
    return column == "" if column.dtype == object else np.isnan(column)


class Theory:
    """A line for each cell and target. A bound has three columns: its name's, `<name>_mcse` and `<name>_reason`.

    An `mle` that fits another model has lines of its own. Other columns hold what some measures need beside a bound.
    A place that is blank has not been worked out.
    """

    def __init__(self, ids: np.ndarray) -> None:
        self.ids = np.unique(ids)
        self.columns: dict[str, np.ndarray] = {}

    def lines(self, ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ids, ids)

    def put(self, ids: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        """It takes those of the lines that it has. No blank replaces what it knows, and a bound stays as it is."""
        lines = np.minimum(self.lines(ids), len(self.ids) - 1)
        is_open = {bound + part: self.lacks(bound, lines) for bound in self.bounds for part in ("", "_mcse", "_reason")}
        for name, column in columns.items():
            known = (self.ids[lines] == ids) & ~_is_blank(column) & is_open.get(name, True)
            put(self.columns, len(self.ids), lines[known], {name: column[known]})

    def expect(self, bounds: Iterable[str]) -> None:
        for name in bounds:
            blank = {name: np.zeros(0), f"{name}_mcse": np.zeros(0), f"{name}_reason": np.zeros(0, object)}
            self.put(self.ids[:0], blank)

    def forget(self, bound: str) -> None:
        self.columns = {
            name: column
            for name, column in self.columns.items()
            if name not in (bound, f"{bound}_mcse", f"{bound}_reason")
        }

    @property
    def bounds(self) -> list[str]:
        return [name for name in self.columns if f"{name}_reason" in self.columns]

    def lacks(self, bound: str, lines: np.ndarray) -> np.ndarray:
        """Whether it has neither a value nor a reason there."""
        return _is_blank(self.columns[bound][lines]) & _is_blank(self.columns[f"{bound}_reason"][lines])

    def united(self, other: "Theory") -> "Theory":
        both = Theory(np.concatenate([self.ids, other.ids]))
        for part in (self, other):
            both.put(part.ids, part.columns)
        return both
