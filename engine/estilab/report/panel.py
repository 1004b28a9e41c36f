"""What every kind of figure is given: rows, axes and choices."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from estilab.bounds import bound_named
from estilab.columns import column_of
from estilab.measures import Column
from estilab.report import style
from estilab.report.view import View

MOST_SERIES = 8


@dataclass
class Panel:
    view: View
    rows: np.ndarray
    axes: Axes
    title: str
    measure: str
    x: str | None = None
    y: str | None = None
    by: str | None = None
    notes: list[str] = field(default_factory=list)  # what it leaves out
    legend: list[tuple[Artist, str]] = field(default_factory=list)

    @property
    def column(self) -> Column:
        return column_of(self.measure)

    @property
    def name(self) -> str:
        return self.column.words

    def series(self) -> list[tuple[str, np.ndarray, style.Look]]:
        """Each estimator's name, rows, and colour and marker."""
        view, spent = self.view, (self.x, self.y, self.by)
        if self.column.bounded_as and not view.table.about.trials:
            return []
        parts, palette = view.split(view.series_axes(spent), self.rows), style.Palette(view.table.about.estimators)
        if len(parts) > MOST_SERIES:
            shown = f"{MOST_SERIES} of {len(parts)} estimators"
            self.notes.append(f"It shows {shown}; choose others with --where estimator=…")
        names = [view.series_name(rows[0], spent) for rows in parts[:MOST_SERIES]]
        return [(name, rows, palette(name)) for name, rows in zip(names, parts, strict=False)]

    def values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The measure, NaN where it cannot be drawn, and the half-width of its band."""
        view = self.view
        if self.measure == "failures":
            share = view["failures"][rows] / view["trials"][rows]
            return share, style.BAND * np.sqrt(share * (1 - share) / view["trials"][rows])
        value = view[self.measure][rows].astype(float)
        mcse = np.nan_to_num(view[f"{self.measure}_mcse"][rows])
        return np.where(np.isfinite(value), value, np.nan), style.BAND * mcse

    def bounds(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """By label, those that belong beside the measure."""
        column, table = self.column, self.view.table
        present = {name: bound_named(name) for name in table.bounds}
        drawn = {bound.label: name for name, bound in present.items() if column.bounded_as in bound.drawn_with}
        if column.is_root:
            return {f"√{label}": np.sqrt(table[name][rows]) for label, name in drawn.items()}
        return {label: table[name][rows] for label, name in drawn.items()}

    @property
    def ideal(self) -> float | None:
        """There is none where the panel has several levels."""
        if self.column.ideal != "level":
            return self.column.ideal
        return float(self.level) if np.all(self.view.levels[self.rows] == self.level) else None

    @property
    def level(self) -> float:
        return float(self.view.levels[self.rows[0]])

    def finish(self, x: str, y: str) -> None:
        style.finish(self.axes, self.title, x, y, self.legend)
