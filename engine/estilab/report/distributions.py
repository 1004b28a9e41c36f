"""The law of the estimates in one cell."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.special import ndtr, ndtri

from estilab.errors import choose
from estilab.report import style
from estilab.report.numbers import rounded, with_mcse
from estilab.report.panel import Panel
from estilab.report.view import View
from estilab.tally import Array, tie_tolerance

_MOST_INTERVALS = 500


def _bins(view: View, row: int) -> tuple[Array, Array]:
    """The edges, as errors, and the counts under, between and over them."""
    histograms = view.table.histograms
    counts = histograms["counts"][row].astype(float)
    return histograms["low"][row] + histograms["bin"][row] * np.arange(len(counts) - 1), counts


def _bars(view: View, row: int) -> tuple[Array, Array, Array]:
    """Edges, densities and their bands. Whole bins are merged, which keeps the edges between lattice points."""
    edges, counts = _bins(view, row)
    total, counts = counts.sum(), counts[1:-1]
    running = np.cumsum(counts)
    first, last = np.searchsorted(running, [running[-1] * 1e-4, running[-1] * (1 - 1e-4)])
    first = max(first, int(np.argmax(counts > 0)))
    cuts = np.arange(first, last + 2)
    if not view.table.histograms["lattice"][row]:  # discrete estimates may still lie unevenly: cut midway between
        filled = first + np.flatnonzero(counts[first : last + 1])
        cuts = np.concatenate([[first], (filled[:-1] + 1 + filled[1:]) // 2, [last + 1]])
    least = max(-(-(len(cuts) - 1) // int(np.clip(2 * total ** (1 / 3), 8, 72))), 1)
    choices = []
    for merge in range(least, max(len(cuts) // 10, least) + 1):
        chosen = np.append(cuts[:-1:merge], cuts[-1])
        inside, widths = np.diff(np.append(0, running)[chosen]), np.diff(edges[chosen])
        choices.append((edges[chosen], inside / total / widths, style.BAND * np.sqrt(inside) / total / widths))
    return min(choices, key=lambda bars: max(_turns(*bars[1:]), 1))


def _turns(density: Array, half: Array) -> int:
    """How often the bars change direction beyond their noise. Aliasing makes them zigzag."""
    rises = np.diff(density)
    return int(np.count_nonzero(np.diff(np.sign(rises[np.abs(rises) > 1.5 * np.hypot(half[1:], half[:-1])]))))


def histogram(panel: Panel) -> None:
    view, axes, series = panel.view, panel.axes, panel.series()
    first = panel.rows[0]
    truth, margin = np.nan_to_num(view["truth"][first]), view.setting("margin", view["target"][first])
    bounded = view["crlb"][first] > 0
    centre, sd = (0.0, np.sqrt(view["crlb"][first])) if bounded else (view["bias"][first], view["empirical_se"][first])
    reach = [centre - 4 * sd, centre + 4 * sd] if sd > 0 and view["verdict"][first] != "unreliable" or bounded else []
    normal = list(reach)
    for name, (row, *_), look in series:
        colour = look["color"]
        if not view["variance"][row] > 0:
            panel.legend.append((axes.axvline(truth + view["bias"][row], color=colour), f"{name}: no spread"))
            reach += [view["bias"][row]]
            continue
        edges, density, half = _bars(view, row)
        reach += [edges[0], edges[-1]]
        axes.stairs(density, truth + edges, fill=True, color=colour, alpha=0.25 if len(series) == 1 else 0.1)
        axes.stairs(density + half, truth + edges, baseline=density - half, fill=True, color=colour, alpha=0.3, lw=0)
        outside = 1 - np.sum(density * np.diff(edges))
        label = f"{name} ({outside:.1%} lie beyond)" if outside > 0.002 else name
        panel.legend.append((axes.stairs(density, truth + edges, color=colour, lw=1), label))
        if margin:
            atoms = np.isclose(edges[1] - edges[0], view.table.histograms["lattice"][row], atol=0)
            _shade_tails(panel, truth, edges, density, margin, colour, atoms)
            tail = f"P(|error| ≥ {margin:g}) = {with_mcse(view['miss_rate'][row], view['miss_rate_mcse'][row])}"
            panel.legend.append((Patch(color=colour, alpha=0.8), f"simulated {tail}"))
    if normal:
        x = np.linspace(*normal, 201)  # type: ignore[call-overload]
        curve = np.exp(-(((x - centre) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        (line,) = axes.plot(truth + x, curve, color=style.INK, lw=1.1)
        tail = f": P = {rounded(ndtr((np.array([-centre, centre]) - margin) / sd).sum(), digits=3)}" if margin else ""
        panel.legend.append((line, ("N(truth, CRLB)" if bounded else f"normal fitted to {series[0][0]}") + tail))
    for side in (-margin, margin) if margin else ():
        if min(reach) <= side <= max(reach):
            axes.axvline(truth + side, color=style.FAINT, ls=":", lw=1)
    axes.set_ylim(bottom=0)
    if abs(truth) > 1e4 * (max(reach) - min(reach)) > 0:
        axes.ticklabel_format(axis="x", useOffset=truth)
    panel.finish("estimate" if view["truth"][first] == truth else "error", "density")


def _shade_tails(
    panel: Panel, truth: float, edges: Array, density: Array, margin: float, colour: str, atoms: bool
) -> None:
    look = {"fill": True, "color": colour, "alpha": 0.8, "lw": 0}
    if atoms:  # each bar is one value, and is in the tail or out of it
        misses = np.abs(edges[1:] + edges[:-1]) / 2 >= margin - 1e-6 * (edges[1] - edges[0])
        panel.axes.stairs(density * misses, truth + edges, **look)  # type: ignore[arg-type]
        return
    for clipped in (np.minimum(edges, -margin), np.maximum(edges, margin)):
        if clipped[-1] > clipped[0]:
            panel.axes.stairs(density, truth + clipped, **look)  # type: ignore[arg-type]


def qq(panel: Panel) -> None:
    """From the histogram's edges, in units of the bound's root, or else of the estimates' own spread."""
    view, axes = panel.view, panel.axes
    bounded, ends = view["crlb"][panel.rows[0]] > 0, [1.0]
    for name, (row, *_), look in panel.series():
        edges, counts = _bins(view, row)
        total, below = counts.sum(), np.cumsum(counts)[:-1]
        centre, sd = (0.0, np.sqrt(view["crlb"][row])) if bounded else (view["bias"][row], view["empirical_se"][row])
        keep = (below >= 5) & (below <= total - 5) & (counts[:-1] > 0)
        share, y = below[keep] / total, (edges[keep] - centre) / sd
        half = style.BAND * np.sqrt(share * (1 - share) / total)
        axes.fill_betweenx(y, ndtri(share - half), ndtri(share + half), color=look["color"], alpha=0.25, lw=0)
        (line,) = axes.plot(ndtri(share), y, lw=1.3, ms=3 if len(y) < 30 else 0, **look)
        panel.legend.append((line, name if len(y) else f"{name}: too little spread"))
        ends += np.abs(ndtri(share)).tolist()
    (line,) = axes.plot([-max(ends), max(ends)], [-max(ends), max(ends)], color=style.INK, ls=(0, (4, 2)), lw=1)
    panel.legend.append((line, "N(truth, CRLB)" if bounded else "fitted normal"))
    axes.grid(alpha=0.2)
    panel.finish("normal quantile", "error / √CRLB" if bounded else "standardised estimate")


def zip_plot(panel: Panel) -> None:
    """Morris, White and Crowther (2019): the kept intervals, ranked by how far they are from covering."""
    view, axes, kept = panel.view, panel.axes, panel.view.table.kept
    (name, (row, *_), look), *others = panel.series()
    truth = np.nan_to_num(view["truth"][row])
    own = np.nan_to_num(kept["truth"][row]) * np.isnan(view["truth"][row])  # then the intervals are of the errors
    value, lower, upper = (kept[field][row] - own for field in ("value", "lower", "upper"))
    given = np.flatnonzero(np.isfinite(value) & (lower <= upper))[:_MOST_INTERVALS]
    value, lower, upper = value[given], lower[given], upper[given]
    tie = tie_tolerance(truth, np.nan_to_num(view["empirical_se"][row]))
    covers = (lower <= truth + tie) & (upper >= truth - tie)
    distance = np.nan_to_num(np.abs(value - truth) / np.where(value > truth, value - lower, upper - value))
    order = np.lexsort((distance, ~covers))
    ends = np.concatenate([value, lower, upper, [truth]])
    low, high = np.quantile(ends[np.isfinite(ends)], [0.002, 0.998])
    colours = np.where(covers[order], look["color"], style.INK)
    ranks = 100 * (np.arange(len(order)) + 0.5) / len(order)
    axes.hlines(ranks, np.clip(lower[order], low, high), np.clip(upper[order], low, high), colours.tolist(), lw=0.6)
    axes.axvline(truth, color=style.FAINT, lw=1)
    level = axes.axhline(100 * panel.level, color=style.INK, ls=(0, (4, 2)), lw=1)
    hit, miss = (Line2D([], [], color=colour) for colour in (look["color"], style.INK))
    panel.legend += [(hit, "covers"), (miss, "misses"), (level, "nominal")]
    panel.title = f"{name}: {panel.title}\n{covers.sum()} of {len(covers)} kept intervals cover"
    panel.title += f"; the first of {len(others) + 1} estimators" if others else ""
    panel.finish("interval, less the truth" if np.isnan(view["truth"][row]) else "interval", "rank, in percent")


def ellipse(panel: Panel) -> None:
    """The regions that would hold the share `level` of normal errors with each covariance matrix."""
    view, axes = panel.view, panel.axes
    targets = [t for t in dict.fromkeys(view["target"][panel.rows]) if f"covariance[{t}]" in view.table.columns]
    if len(targets) < 2:
        raise style.Nothing('an ellipse needs two targets, and measures = ["covariance"]')
    x = choose(panel.x, targets, "target for x") if panel.x else next(name for name in targets if name != panel.y)
    y = choose(panel.y, targets, "target for y") if panel.y else next(name for name in targets if name != x)
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = np.sqrt(-2 * np.log(1 - panel.level)) * np.array([np.cos(angles), np.sin(angles)])

    def outline(column: str, pair: Array, errors: float = 0.0) -> Array:
        matrix = np.array([view[f"{column}[{name}]"][pair] for name in (x, y)])
        if not np.isfinite(matrix).all():
            return circle * np.nan
        mcses = [view[f"{column}[{name}]_mcse"][row] for name, row in zip((x, y), pair, strict=True)]
        matrix += errors * np.diag(np.nan_to_num(mcses))
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T @ circle

    pair = None
    for name, rows, look in panel.series():
        if {x, y} <= set(view["target"][rows]):
            pair = np.array([rows[view["target"][rows] == target][0] for target in (x, y)])
            centre = view["bias"][pair][:, None]
            ring = [centre + outline("covariance", pair, sign * style.BAND)[:, ::sign] for sign in (1, -1)]
            axes.fill(*np.concatenate(ring, axis=1), color=look["color"], alpha=0.25, lw=0)
            axes.plot(*centre, ms=4, **look)
            panel.legend.append((axes.plot(*(centre + outline("covariance", pair)), color=look["color"])[0], name))
    if pair is None:
        raise style.Nothing(f"no estimator gives both {x} and {y}")
    if np.isfinite(bound := outline("crlb", pair)).all():
        panel.legend.append((axes.plot(*bound, color=style.INK, ls=(0, (4, 2)), lw=1)[0], "the bound"))
    axes.grid(alpha=0.2)
    panel.finish(f"error in {x}", f"error in {y}")
