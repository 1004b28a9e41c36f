"""The results table, with what a report needs beside it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estilab.tally import Array


@dataclass(frozen=True)
class Table:
    columns: dict[str, Array]
    about: dict[str, Any]  # the study, its settings, and how far the run has come
    histograms: dict[str, Array]  # counts (under, the bins, over); low and bin, as errors; lattice
    kept: dict[str, Array]  # by field: rows × trials
    first_failures: Array  # NaN where a row has fewer

    def __len__(self) -> int:
        return len(self.first_failures)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def axes(self) -> list[str]:
        """The parameters, then the swept options."""
        return [*self.about["parameters"], *self.about["options"]]

    def take(self, rows: Any) -> "Table":
        def part(arrays: dict[str, Array]) -> dict[str, Array]:
            return {name: array[rows] for name, array in arrays.items()}

        arrays = {"columns": part(self.columns), "histograms": part(self.histograms), "kept": part(self.kept)}
        return replace(self, **arrays, first_failures=self.first_failures[rows])

    def varies(self, name: str) -> bool:
        column = self.columns[name]
        return bool(len(column) and np.any((column != column[0]) & ((column == column) | (column[0] == column[0]))))

    @property
    def partial_note(self) -> str:
        return partial_note(self.about)


def partial_note(about: dict[str, Any]) -> str:
    """Empty once every row has all its trials."""
    progress = about["progress"]
    if not progress["unfinished_rows"]:
        return ""
    shard = f" This file is shard {about['shard']}." if about.get("shard") else ""
    share = np.floor(1000 * progress["done"] / progress["wanted"]) / 10
    return (
        f"These results are partial: {share:g}% of the trials are done, and "
        f"{progress['unfinished_rows']:,} of {progress['rows']:,} rows are unfinished.{shard}"
    )
