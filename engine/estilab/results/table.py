"""The results table, with what a report needs beside it."""

from dataclasses import dataclass

import numpy as np

from estilab.records import About


@dataclass(frozen=True)
class Table:
    columns: dict[str, np.ndarray]
    about: About
    histograms: dict[str, np.ndarray]  # counts (under, the bins, over); low and bin, as errors; lattice
    kept: dict[str, np.ndarray]  # by field: rows × trials
    first_failures: np.ndarray  # NaN where a row has fewer
    messages: np.ndarray  # by row, the first texts of its warnings and exceptions, each after its trial
    arrays: dict[str, dict[str, np.ndarray]]  # by parameter, the values that have names

    def __len__(self) -> int:
        return len(self.first_failures)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    @property
    def axes(self) -> list[str]:
        """The parameters, then the swept options."""
        return [*self.about.parameters, *self.about.options]

    @property
    def bounds(self) -> list[str]:
        return [name for name in self.columns if f"{name}_reason" in self.columns and name not in self.axes]

    @property
    def levels(self) -> np.ndarray:
        level = self.about.settings.level
        return self["level"] if isinstance(level, list) else np.full(len(self), level)

    @property
    def is_output(self) -> np.ndarray:
        return np.isin(self["target"], np.array(self.about.outputs, object))

    def take(self, rows: np.ndarray | slice) -> "Table":
        def part(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: array[rows] for name, array in arrays.items()}

        by_row = part(self.histograms), part(self.kept), self.first_failures[rows], self.messages[rows]
        return Table(part(self.columns), self.about, *by_row, self.arrays)

    def varies(self, name: str) -> bool:
        column = self.columns[name]
        return bool(len(column) and np.any((column != column[0]) & ((column == column) | (column[0] == column[0]))))

    @property
    def partial_note(self) -> str:
        return self.about.partial_note
