"""A measure over many cells at once."""

from itertools import cycle

import numpy as np
from matplotlib import colors, ticker
from matplotlib.lines import Line2D

from estilab.report import style
from estilab.report.numbers import rounded, shortened
from estilab.report.panel import Panel
from estilab.report.view import spread_over

_MOST_PIXELS = 400
_LEAST_MAPPED, _LEAST_CONTOURED = 12, 3  # values of an axis, for it to be drawn as numbers; and of both, for contours
_MOST_STEPS = 300
_MOST_STICKS = 24


def _even_edges(numbers: np.ndarray | None) -> tuple[float, float] | None:
    """Of an axis whose values are many and evenly spaced."""
    if (
        numbers is None
        or len(numbers) < _LEAST_MAPPED
        or not np.allclose(np.diff(numbers), step := np.ptp(numbers) / (len(numbers) - 1), rtol=0.3)
    ):
        return None
    return numbers[0] - step / 2, numbers[-1] + step / 2


def _colouring(panel: Panel, value: np.ndarray, half: np.ndarray) -> tuple[style.Look, str]:
    """And the end of the colour bar that is left open, since a bound may soar where the geometry degenerates."""
    low, high = np.nanmin(value), np.nanmax(value)
    if panel.ideal is not None:  # so that noise stays pale
        reach = max(np.nanmax(np.abs(value - panel.ideal), initial=0), 4 * np.median(half), 1e-12)
        return {"cmap": "RdBu", "norm": colors.CenteredNorm(panel.ideal, reach)}, "neither"
    usual = np.nanquantile(value, 0.98)
    top = usual if panel.column.scale == "log" and len(value) > 200 and high > 3 * usual > 3 * low else high
    norm = colors.LogNorm if panel.column.scale == "log" and top > 10 * low > 0 else colors.Normalize
    return {"cmap": "cividis", "norm": norm(low, top)}, "max" if top < high else "neither"


def _contours(panel: Panel, image: np.ndarray, extent: list[float], norm: colors.Normalize) -> None:
    low, high = float(norm.vmin or 0), float(norm.vmax or 0)
    locator = (
        ticker.LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,))
        if isinstance(norm, colors.LogNorm)
        else ticker.MaxNLocator(7)
    )
    levels = [level for level in locator.tick_values(low, high) if low < level < high]
    shades = ["white" if norm(level) < 0.6 else style.INK for level in levels]
    if levels and high - low > 1e-6 * abs(high):
        lines = panel.axes.contour(image, levels, colors=shades, linewidths=0.6, origin="lower", extent=extent)
        panel.axes.clabel(lines, fmt=style.tick, fontsize=7)


def heatmap(panel: Panel) -> None:
    """That of a bound is a map, with contours."""
    view, axes, is_of_bound = panel.view, panel.axes, panel.view.is_bound(panel.measure)
    (name, rows, _), *others = panel.series()
    if not is_of_bound:
        panel.title = f"{name}: {panel.title}" + (f"\nthe first of {len(others) + 1} estimators" if others else "")
    (value, half), names = panel.values(rows), (str(panel.y), str(panel.x))
    if np.isnan(value).all():
        raise style.Nothing(f"no row there has a finite {panel.measure}")
    places = [view.codes([axis], rows) for axis in names]
    kept = [spread_over(place.max() + 1, _MOST_PIXELS) for place in places]
    inside = np.isin(places[0], kept[0]) & np.isin(places[1], kept[1])
    if not inside.all():
        panel.notes.append(f"It shows at most {_MOST_PIXELS} values of each axis; narrow them with --where.")
    image = np.full([len(part) for part in kept], np.nan)
    image[tuple(np.searchsorted(part, place[inside]) for part, place in zip(kept, places, strict=True))] = value[inside]
    edges = []
    for axis, label, place, part in zip((axes.yaxis, axes.xaxis), names, places, kept, strict=True):
        firsts = rows[np.unique(place, return_index=True)[1]][part]
        even = _even_edges(view[label][firsts] if view[label].dtype.kind in "fi" else None)
        edges.append(even or (-0.5, len(part) - 0.5))
        if not even:
            ticks = spread_over(len(part), 7)
            style.category_ticks(axis, ticks.tolist(), [view.text(label, firsts[i]) for i in ticks])
    (look, extend), extent = _colouring(panel, value, half), [*edges[1], *edges[0]]
    axes.set_facecolor("#dddddd")
    picture = axes.imshow(image, origin="lower", aspect="auto", interpolation="nearest", extent=tuple(extent), **look)  # type: ignore[arg-type]
    is_position = panel.measure == "root_crlb" and view.is_whole[rows[0]]
    label = "position error bound, √(trace of CRLB)" if is_position else panel.name
    bar = axes.figure.colorbar(picture, ax=axes, label=style.literal(label), extend=extend)
    if isinstance(look["norm"], colors.LogNorm):
        style.log_axis(bar.ax, "y", np.array([look["norm"].vmin, look["norm"].vmax]))
    if is_of_bound and min(image.shape) >= _LEAST_CONTOURED:
        _contours(panel, image, extent, look["norm"])
    if panel.ideal is not None and np.nanmax(value) > np.nanmin(value):
        bar.ax.set_ylim(min(np.nanmin(value), panel.ideal), max(np.nanmax(value), panel.ideal))
    if half.any():
        panel.title += f"\nMCSE at most {rounded(half.max() / style.BAND, digits=2)}"
    panel.finish(names[1], names[0])


def nested_loop(panel: Panel) -> None:
    """Rücker and Schwarzer (2014): all cells in a row, with each axis's values drawn as steps beneath."""
    view, axes = panel.view, panel.axes
    names = view.independent(view.axes, panel.rows)
    cells = np.full(len(view.every), -1)
    cells[panel.rows] = view.codes(names, panel.rows)
    count = min(cells.max() + 1, _MOST_STEPS)
    if count <= cells.max():
        panel.notes.append(f"It shows the first {count} of {cells.max() + 1:,} cells; choose others with --where.")
    panel.rows, edges = panel.rows[cells[panel.rows] < count], np.arange(count + 1)
    if panel.column.scale == "log":
        style.log_axis(axes, "y", panel.values(panel.rows)[0])
    for name, rows, look in panel.series():
        value, half = np.full((2, count + 1), np.nan)
        value[cells[rows]], half[cells[rows]] = panel.values(rows)
        value[-1], half[-1] = value[-2], half[-2]
        low = np.maximum(value - half, value / 3) if axes.get_yscale() == "log" else value - half
        axes.fill_between(edges, low, value + half, step="post", color=look["color"], alpha=0.2, lw=0)
        panel.legend.append((axes.step(edges, value, where="post", color=look["color"], lw=1.1)[0], name))
    if panel.ideal is not None:
        axes.axhline(panel.ideal, color=style.INK, ls=(0, (4, 2)), lw=1)
    firsts, share = panel.rows[np.unique(cells[panel.rows], return_index=True)[1]], min(0.13, 0.55 / max(len(names), 1))
    bottom, top = axes.yaxis.get_transform().transform(np.array(axes.get_ylim()))
    ticks = [tick for tick in axes.get_yticks() if axes.get_ylim()[0] <= tick <= axes.get_ylim()[1]]
    axes.set_yticks(ticks)
    lowered = top - (top - bottom) / (1 - share * len(names))
    axes.set_ylim(axes.yaxis.get_transform().inverted().transform(np.array([lowered, top])).tolist())
    for number, name in enumerate(reversed(names)):
        level = view.codes([name], firsts)
        values = [view.text(name, part[0], 12) for part in view.split([name], firsts)]
        heights = share * (number + 0.1 + 0.35 * np.append(level, level[-1]) / max(level.max(), 1))
        beneath = axes.get_xaxis_transform()
        axes.step(edges, heights, where="post", color=style.FAINT, lw=0.8, transform=beneath, scaley=False)
        text = ", ".join(values) if len(values) <= 4 else f"{values[0]}, {values[1]}, …, {values[-1]}"
        caption = style.literal(shortened(f"{name}: {text}", 56))
        axes.text(0.01, share * (number + 0.52), caption, fontsize=7, transform=axes.transAxes)
    axes.set_xlim(0, count)
    axes.set_xticks([])
    panel.finish(f"{count} cells", panel.name)


def lollipop(panel: Panel) -> None:
    """A stick from the ideal value to each estimator's, with brackets at ±1.96 MCSE."""
    view, axes, series = panel.view, panel.axes, panel.series()
    names = view.independent(view.axes, panel.rows)
    cells = view.split(names, panel.rows)
    chosen = [cells[i] for i in spread_over(len(cells), max(min(_MOST_STICKS // len(series), 12), 1))]
    if len(chosen) < len(cells):
        panel.notes.append(f"It shows {len(chosen)} of {len(cells):,} cells; choose others with --where.")
    origin, bounds = panel.ideal or 0.0, dict[str, Line2D]()
    for number, (name, own, look) in enumerate(series):
        for place, cell in enumerate(chosen):
            rows = np.intersect1d(cell, own)[:1]
            y = place + (number - (len(series) - 1) / 2) * 0.75 / len(series) if names else number
            for value, half, exact in zip(*panel.values(rows), view[f"exact_{panel.measure}"][rows], strict=True):
                axes.plot([origin, value], [y, y], color=look["color"], lw=1)
                axes.plot([value], [y], ms=5, **look)
                axes.plot([value - half, value + half], [y, y], "|", color=look["color"], ms=7)
                axes.plot([exact], [y], "+", color=style.INK, mew=0.7)
                for (label, bound), marker in zip(panel.bounds(rows).items(), cycle("|x23")):
                    if np.isfinite(bound[0]):
                        (bounds[label],) = axes.plot(bound, [y], marker, color=style.INK, ms=13)
        if names:
            panel.legend.append((Line2D([], [], ms=5, **look), name))
    panel.legend += [(line, label) for label, line in bounds.items()]
    places = [", ".join(view.text(name, cell[0], 14) for name in names) for cell in chosen]
    texts = places if names else [name for name, _, _ in series]
    axes.set_yticks(range(len(texts)), [style.literal(shortened(text, 24)) for text in texts])
    axes.set_ylim(len(texts) - 0.5, -0.5)
    axes.axvline(origin, color=style.INK, ls=(0, (4, 2)), lw=1)
    panel.finish(panel.name, ", ".join(names))
