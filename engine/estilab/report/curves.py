"""A measure along one axis of the grid."""

from itertools import cycle

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from estilab.report import style
from estilab.report.panel import Panel
from estilab.report.view import spread_over

_MOST_POINTS = 400
_MOST_BARS = 8


def _places(panel: Panel) -> tuple[np.ndarray, bool]:
    """Every row's place on the x axis, and whether those are numbers. Sets the axis up."""
    view, axes, rows = panel.view, panel.axes, panel.rows
    assert panel.x
    numbers = view.numbers(panel.x)
    if numbers is not None and not np.isinf(numbers[rows]).any():
        seen = np.unique(numbers[rows][np.isfinite(numbers[rows])])
        power_law = panel.x == "n" and panel.column.scale == "log"
        if len(seen) > 1 and seen[0] > 0 and (power_law or np.median(seen) < (seen[0] + seen[-1]) / 3):
            style.log_axis(axes, "x", seen)
        return numbers, True
    places = np.zeros(len(view.every))
    places[rows] = view.codes([panel.x], rows)
    parts = view.split([panel.x], rows)
    style.category_ticks(axes.xaxis, range(len(parts)), [view.text(panel.x, part[0]) for part in parts])
    axes.set_xlim(-0.5, len(parts) - 0.5)
    return places, False


def _in_order(panel: Panel, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    if len(rows) > _MOST_POINTS:
        panel.notes.append(f"It shows {_MOST_POINTS} of {len(rows):,} values of {panel.x}; narrow them with --where.")
    return rows[np.argsort(places[rows])][spread_over(len(rows), _MOST_POINTS)]


def curve(panel: Panel) -> None:
    view, axes, series = panel.view, panel.axes, panel.series()
    places, numeric = _places(panel)
    shown, bounds = panel.values(panel.rows)[0], panel.bounds(panel.rows).values()
    wide = panel.column.scale == "log if wide" and np.nanmax(shown) > 100 * np.nanmin(shown) > 0
    if panel.column.scale == "log" or wide:
        style.log_axis(axes, "y", np.concatenate([shown, *bounds]))
    logged = axes.get_yscale() == "log"
    levels = [part[0] for part in view.split([panel.by], panel.rows)] if panel.by else []
    dashes = {view.text(str(panel.by), row): style.DASHES[i % len(style.DASHES)] for i, row in enumerate(levels)}
    for number, (name, own, look) in enumerate(series):
        drawn = False
        for rows in view.split([panel.by] if panel.by else [], own):
            rows = _in_order(panel, rows, places)
            x, (y, half) = places[rows], panel.values(rows)
            y = np.where(logged & (y <= 0), np.nan, y)
            low = np.maximum(y - half, y / 3) if logged else y - half
            line: style.Look = {"ls": dashes[view.text(panel.by, rows[0])] if panel.by else "-", "lw": 1.3}
            drawn |= bool(np.isfinite(y).any())
            if np.isnan(x).all():  # an estimator without the option that x sweeps
                axes.axhline(y[0], color=look["color"], **line)
            elif numeric and len(rows) > 1:
                axes.fill_between(x, low, y + half, color=look["color"], alpha=0.2, lw=0)
                axes.plot(x, y, ms=3.5 if len(rows) <= 25 else 0, **look, **line)
            else:
                x = x + (0 if numeric else (number - (len(series) - 1) / 2) * 0.5 / len(series))
                axes.errorbar(x, y, [y - low, half], ls="none", ms=4.5, lw=1.2, **look)
            exact = view[f"exact_{panel.measure}"][rows]
            exact = np.where(logged & (exact <= 0), np.nan, exact)
            axes.plot(x, exact, "+", color=style.INK, ms=5 if len(rows) <= 25 else 2, mew=0.6)
        hidden = "" if drawn else ": 0" if np.all(view[panel.measure][own] == 0) else ": no finite value"
        panel.legend.append((Line2D([], [], ms=4, ls="-" if numeric else "none", **look), name + hidden))
    _references(panel, places, numeric)
    for text, dash in dashes.items():
        panel.legend.append((Line2D([], [], color=style.FAINT, ls=dash), f"{panel.by} = {text}"))
    axes.grid(alpha=0.2)
    panel.finish(str(panel.x), panel.name)


def _bound(panel: Panel, values: np.ndarray, places: np.ndarray, numeric: bool, dash: object) -> Line2D:
    """`values` are for every row of the table. A bound that differs between the estimators has a line for each."""
    placed, by = panel.rows[np.isfinite(places[panel.rows])], [panel.by] if panel.by else []
    known = placed[np.isfinite(values[placed])]
    differs = len(set(zip(panel.view.cell[known], values[known], strict=True))) > len(set(panel.view.cell[known]))
    for rows in panel.view.split(by + (panel.view.series_axes() if differs else []), placed):
        rows = rows[np.argsort(np.isnan(values[rows]), kind="stable")]  # the line breaks only where no row has one
        rows = rows[np.unique(places[rows], return_index=True)[1]]
        rows = rows[spread_over(len(rows), _MOST_POINTS)]
        is_line = numeric and len(rows) > 1
        look: style.Look = (
            {"ls": dash, "lw": 1 if dash == style.BOUND_DASHES[0] else 2}
            if is_line
            else {"ls": "none", "marker": "_", "ms": 22}
        )
        (line,) = panel.axes.plot(places[rows], values[rows], color=style.INK, zorder=3, **look)
    return line


def _references(panel: Panel, places: np.ndarray, numeric: bool) -> None:
    view, axes = panel.view, panel.axes
    for (label, values), dash in zip(panel.bounds(view.every).items(), cycle(style.BOUND_DASHES)):
        if np.isfinite(values[panel.rows]).any() and np.isfinite(places[panel.rows]).any():
            panel.legend.append((_bound(panel, values, places, numeric, dash), label))
    if panel.column.ideal == "level":
        lines = [axes.axhline(y, color=style.INK, ls=(0, (4, 2)), lw=1) for y in np.unique(view.levels[panel.rows])]
        panel.legend.append((lines[0], "nominal level"))
    elif panel.ideal is not None:
        axes.axhline(panel.ideal, color=style.INK, ls=(0, (4, 2)), lw=1)
    if np.isfinite(view[f"exact_{panel.measure}"][panel.rows]).any():
        panel.legend.append((Line2D([], [], color=style.INK, ls="none", marker="+", mew=0.7), "exact"))


def decomposition(panel: Panel) -> None:
    """Bars of the MSE, as the variance with the squared bias on top."""
    view, axes, series = panel.view, panel.axes, panel.series()
    parts = view.split([panel.x] if panel.x else [], panel.rows)
    if len(parts) > _MOST_BARS:
        panel.notes.append(f"It shows {_MOST_BARS} of {len(parts):,} values of {panel.x}; choose others with --where.")
    parts = [parts[i] for i in spread_over(len(parts), _MOST_BARS)]
    tops = np.array([np.nanmax(panel.values(part)[0], initial=0) for part in parts])
    relative = tops.max() > 20 * tops.min()
    for number, (name, own, look) in enumerate(series):
        for place, (part, top) in enumerate(zip(parts, tops, strict=True)):
            for row in np.intersect1d(part, own)[:1]:
                (mse,), (half,) = (x / (top if relative and top else 1) for x in panel.values(np.array([row])))
                count = view["trials"][row] - view["failures"][row]
                variance = mse * view["variance"][row] * (count - 1) / count / view["mse"][row] if mse > 0 else 0
                x, width = place + (number - (len(series) - 1) / 2) * 0.8 / len(series), 0.74 / len(series)
                axes.bar(x, variance, width, color=look["color"])
                axes.bar(x, mse - variance, width, variance, fc="white", ec=look["color"], hatch="//////", lw=0.6)
                axes.plot([x, x], [max(mse - half, 0), mse + half], color=style.INK, lw=0.8)
        panel.legend.append((Patch(color=look["color"]), name))
    hatched = Patch(fc="white", ec=style.FAINT, hatch="//////")
    panel.legend += [(Patch(color=style.FAINT), "variance"), (hatched, "bias²")]
    texts = [view.text(panel.x, part[0]) if panel.x else "" for part in parts]
    style.category_ticks(axes.xaxis, range(len(parts)), texts)
    axes.set_ylim(0, None if tops.any() else 1)
    panel.finish(panel.x or "", "MSE, over the largest in its group" if relative else "MSE")
