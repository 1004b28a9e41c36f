"""The kinds of figure, and how a figure's rows are chosen from a grid too large to show."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from estilab.bounds import bound_named
from estilab.columns import COLUMNS, FIGURE_KINDS, column_of
from estilab.conditions import Where, matching
from estilab.errors import InputError, choose
from estilab.report import convergence, curves, distributions, overviews, style
from estilab.report.numbers import as_typed
from estilab.report.panel import Panel
from estilab.report.view import View, spread_over
from estilab.results.table import Table


@dataclass(frozen=True)
class Kind:
    draw: Callable[[Panel], None]
    heading: str
    explanation: str = ""
    measure: str = "mse"  # by default; a row without it has nothing to show
    axes: int = 1  # how many the grid supplies: 0 for one cell, −1 for all of them
    alone: bool = False  # whether each estimator needs a panel
    of_bound: bool = False  # whether its explanation is moot without one


BY_LEVEL = ("coverage", "width", "rejection_rate")
_ELLIPSES = "An unbiased estimator's ellipse holds the bound's."
KINDS = {
    **{
        name: Kind(curves.curve, column.heading, column.explanation, name, of_bound=bool(column.bounded_as))
        for name, column in COLUMNS.items()
        if column.heading
    },
    "measure": Kind(curves.curve, ""),
    "decomposition": Kind(curves.decomposition, "MSE as variance and squared bias"),
    "histogram": Kind(
        distributions.histogram, "The estimates under the normal", "Both are densities.", "bias", 0, True
    ),
    "qq": Kind(distributions.qq, "Q–Q plot", "Estimates that follow the normal lie on the dashed line.", "skewness", 0),
    "zip": Kind(distributions.zip_plot, "Zip plot", "The misses should begin at the dashed line.", "coverage", 0, True),
    "ellipse": Kind(distributions.ellipse, "Error ellipse", _ELLIPSES, "bias", 0, of_bound=True),
    "heatmap": Kind(overviews.heatmap, "Heat map", "Grey cells have no value.", axes=2, alone=True),
    "nested_loop": Kind(overviews.nested_loop, "Nested-loop plot", "The grey steps give each cell's values.", axes=-1),
    "lollipop": Kind(overviews.lollipop, "Lollipop plot", "", "bias", axes=-1),
}


@dataclass(frozen=True)
class Request:
    kind: str
    x: str | None = None
    y: str | None = None
    by: str | None = None
    measure: str | None = None
    where: Where = None
    title: str | None = None


def ranked_axes(view: View, rows: np.ndarray) -> list[str]:
    """The axes that vary, the best for a horizontal axis first: n, then numbers with many values."""
    names = view.independent(view.axes, rows)
    counts = {name: view.count([name], rows) for name in names}
    return sorted(
        names,
        key=lambda name: (name == "level", name != "n" or counts[name] < 3, view.numbers(name) is None, -counts[name]),
    )


def _has_something(view: View, measure: str, kind: str) -> np.ndarray:
    """Without trials, a curve of errors still shows the bounds on them."""
    if view.table.about.trials:
        return np.isfinite(view[measure]) & ((view["trials"] > 0) | view.is_bound(measure))
    as_curve = column_of(measure).bounded_as if KINDS[kind].draw is curves.curve else None
    names = [name for name in view.table.bounds if as_curve in bound_named(name).drawn_with]
    return np.logical_or.reduce([np.isfinite(view[name]) for name in (measure, *names)])


class Figure:
    """A request, completed from the table."""

    def __init__(self, view: View, request: Request) -> None:
        self.view, self.notes = view, list[str]()
        self.kind = kind = KINDS[request.kind]
        numeric = [name for name, column in view.table.columns.items() if column.dtype != object]
        if request.kind == "measure" and not request.measure:
            raise InputError('the kind "measure" needs one, as in measure = "se_ratio"')
        self.measure = choose(request.measure, numeric, "measure") if request.measure else kind.measure
        rows = matching(view.table.columns, request.where, len(view.every), strict=False)  # --where may have thinned it
        if request.kind == "heatmap" and not (request.measure or view.table.about.trials):
            self.measure = "root_crlb"
        usable = _has_something(view, self.measure, request.kind)[rows]
        if request.kind in ("qq", "variance"):
            usable &= ~view.is_output[rows]
        if request.kind == "zip":
            kept = view.table.kept
            usable &= np.any(kept["lower"][rows] <= kept["upper"][rows], axis=1) if kept else False
        if not usable.any():
            no_intervals = "no kept trial has an interval: set `keep`"
            raise style.Nothing(no_intervals if request.kind == "zip" else f"no row has a finite {self.measure}")
        if request.kind == "heatmap":  # which shows the cells without a value too
            maps = view.codes(["target", *view.series_axes()], rows)
            usable = np.isin(maps, maps[usable])
            if view.is_bound(self.measure):  # which is the same for every estimator
                usable &= view["estimator"][rows] == view["estimator"][rows[usable][0]]
        self.rows = rows[usable] if request.kind == "ellipse" else view.coarsest(rows[usable])
        self.request = self._complete(request)

    def _complete(self, request: Request) -> Request:
        view, known = self.view, [*self.view.table.axes, "estimator", "target", "truth"]
        by = request.by and choose(request.by, known, "axis for `by`")
        if self.kind.axes < 1:
            return replace(request, by=by) if request.kind == "ellipse" else replace(request, by=by, x=None, y=None)
        asked = request.x, request.y if self.kind.axes == 2 else None
        x, y = (name and choose(name, known, "axis") for name in asked)
        options = [name for name in view.table.about.options if view.numbers(name) is not None]
        free = [name for name in (*ranked_axes(view, self.rows), *options) if name not in (x, y, by)]
        if "level" in free and self.measure in BY_LEVEL and not by and free != ["level"] and self.kind.axes == 1:
            by = free.pop(free.index("level"))
        x = x or (free.pop(0) if free else None)
        if self.kind.axes == 2 and not (x and (y := y or (free[0] if free else None))):
            raise style.Nothing("a heat map needs two axes that vary")
        if x is None and self.kind.draw is curves.curve:
            if not view.table.about.trials and not view.is_bound(self.measure):
                raise style.Nothing("a curve of bounds needs an axis that varies")
            self.kind = replace(self.kind, draw=overviews.lollipop, axes=-1)
        return replace(request, x=x, y=y, by=by)

    def _narrowed(self, rows: np.ndarray, given: list[str]) -> tuple[np.ndarray, list[str]]:
        """The rows at one setting of the axes that the figure does not use, and those axes."""
        view = self.view
        others = view.independent(view.axes, rows, [name for name in given if name not in ("estimator", "target")])
        if self.kind.axes < 0 or not others:
            return rows, []
        parts = view.split(others, rows)
        fullest = [part for part in parts if len(part) == max(map(len, parts))] if len(parts) < 2000 else parts
        middles = [(view.factor(name)[0], np.median(np.unique(view.factor(name)[0][rows]))) for name in others]
        firsts = np.array([part[0] for part in fullest])
        chosen = fullest[np.argmin(np.sum([np.abs(codes[firsts] - middle) for codes, middle in middles], axis=0))]
        conditions = (f"{name}={as_typed(view.value(name, parts[-1][0]))}" for name in others)
        example = " ".join(f"--where {shlex.quote(condition)}" for condition in conditions)[:200]
        axes = " and ".join(others)
        self.notes.append(f"It shows one of {len(parts):,} settings of {axes}. For another, use {example}.")
        return chosen, others

    def panels(self, most: int, by_panels: bool = True) -> list[tuple[np.ndarray, str]]:
        """The rows and the title of each panel."""
        view, request = self.view, self.request
        used = [name for name in (request.x, request.y, request.by) if name and request.kind != "ellipse"]
        rows, fixed = self._narrowed(self.rows, used or ([request.by] if request.by else []))
        facets = [] if request.kind == "ellipse" or "target" in used else ["target"]
        if request.by and by_panels:
            facets.append(request.by)
        parts = view.split([*facets, *(view.series_axes(used) if self.kind.alone and by_panels else ())], rows)
        if len(parts) > most:
            axes = " or ".join(dict.fromkeys([*facets, "estimator"]))
            self.notes.append(f"It shows {most} of {len(parts):,} panels. Choose others with --where, on {axes}.")
            one_target = view.count(["target"], rows) == 1
            parts = [parts[i] for i in spread_over(len(parts), most)] if one_target else parts[:most]
        titled = []
        for part in parts:
            constant = [n for n in view.axes if n not in (request.x, request.y) and view.count([n], part) == 1]
            named = [*(name for name in facets if name not in ("target", "estimator")), *fixed, *constant]
            place = view.describe(dict.fromkeys(named), part[0])
            target = view["target"][part[0]] if "target" in facets else ""
            titled.append((part, " at ".join(filter(None, [target, place]))))
        return titled

    def draw(self, axes: Axes, rows: np.ndarray, title: str, by_panels: bool = True) -> None:
        request = self.request
        by = None if by_panels or request.by == "estimator" or self.kind.draw is not curves.curve else request.by
        self.kind.draw(Panel(self.view, rows, axes, title, self.measure, request.x, request.y, by, self.notes))


def draw_convergence(table: Table, axes: Axes) -> None:
    stored = table.about.convergence
    if not stored.get("paths"):
        raise style.Nothing('it needs an iterative estimator, and a [[figure]] of kind "convergence" in the study')
    convergence.draw(axes, stored["paths"], style.Palette(table.about.estimators), f"trial 0 at {stored['cell']}")


def plot(table: Table, kind: str, axes: Axes | None, **choices: str | None) -> Axes:
    """One panel. Axes that it has no place for are held at a middle value, which its title names."""
    kind = choose(kind, FIGURE_KINDS, "kind of figure")
    for name in choices:
        choose(name, ("x", "y", "by", "measure", "title"), "argument of plot")
    with style.styled():
        figure = None if kind == "convergence" else Figure(View(table), Request(kind, **choices))
        if figure and figure.request.by and figure.kind.draw is not curves.curve:
            raise InputError(f"one panel of this kind has no place for `by`: choose a {figure.request.by} with `where`")
        if axes is None:
            from matplotlib import pyplot

            axes = style.new_axes(pyplot.figure())
        if figure is None:
            draw_convergence(table, axes)
            return axes
        ((rows, title),) = figure.panels(1, by_panels=False)
        figure.draw(axes, rows, figure.request.title or title, by_panels=False)
    return axes
