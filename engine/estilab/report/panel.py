"""What every kind of figure is given: rows, axes and choices."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from estilab.report import style
from estilab.report.view import View
from estilab.tally import Array

MOST_SERIES = 8
NAMES = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "kl": "regret (KL)",
    "width": "mean interval width",
    "iterations": "mean iterations",
    "failures": "share of failed trials",
    "normal_distance": "distance from the normal",
    "efficiency": "efficiency (CRLB / variance)",
    "empirical_se": "empirical SE",
}
POSITIVE = ("variance", "mse", "rmse", "mae", "kl", "width", "empirical_se", "model_se", "normal_distance")


@dataclass
class Panel:
    view: View
    rows: Array
    axes: Axes
    title: str
    measure: str
    x: str | None = None
    y: str | None = None
    by: str | None = None
    notes: list[str] = field(default_factory=list)  # what it leaves out
    legend: list[tuple[Any, str]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return NAMES.get(self.measure, self.measure.replace("_", " "))

    def series(self) -> list[tuple[str, Array, dict[str, Any]]]:
        """Each estimator's name, rows, and colour and marker."""
        view, spent = self.view, (self.x, self.y, self.by)
        parts, palette = view.split(view.series_axes(spent), self.rows), style.Palette(view.table.about["estimators"])
        if len(parts) > MOST_SERIES:
            self.notes.append(
                f"It shows {MOST_SERIES} of {len(parts)} estimators; choose others with --where estimator=…"
            )
        names = [view.series_name(rows[0], spent) for rows in parts[:MOST_SERIES]]
        return [(name, rows, palette(name)) for name, rows in zip(names, parts, strict=False)]

    def values(self, rows: Array) -> tuple[Array, Array]:
        """The measure, NaN where it cannot be drawn, and the half-width of its band."""
        view = self.view
        if self.measure == "failures":
            share = view["failures"][rows] / view["trials"][rows]
            return share, style.BAND * np.sqrt(share * (1 - share) / view["trials"][rows])
        value = view[self.measure][rows].astype(float)
        return np.where(np.isfinite(value), value, np.nan), style.BAND * np.nan_to_num(
            view[f"{self.measure}_mcse"][rows]
        )

    def bound(self, rows: Array) -> Array:
        crlb = self.view["crlb"][rows]
        roots = {"variance": crlb, "mse": crlb, "rmse": np.sqrt(crlb), "empirical_se": np.sqrt(crlb)}
        return roots.get(self.measure, np.nan * crlb)

    @property
    def ideal(self) -> float | None:
        level = self.view.level
        ones = ("efficiency", "se_ratio", "relative_precision")
        zeros = ("bias", "relative_bias", "mse_difference", "least_eigenvalue")
        ideals = (
            {"coverage": level, "bias_eliminated_coverage": level}
            | dict.fromkeys(ones, 1.0)
            | dict.fromkeys(zeros, 0.0)
        )
        return ideals.get(self.measure)

    def finish(self, x: str, y: str) -> None:
        style.finish(self.axes, self.title, x, y, self.legend)
