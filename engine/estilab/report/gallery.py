"""The figures of a report: the study's own, then those that suit the grid."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from estilab.columns import COLUMNS, column_of
from estilab.errors import InputError
from estilab.report import style
from estilab.report.figures import BY_LEVEL, Figure, Request, draw_convergence, ranked_axes
from estilab.report.tables import adds_to_miss_rate
from estilab.report.view import View

_LEADING = ("mse", "variance", "efficiency")
_OWN_PANELS, _USUAL_PANELS = 6, 3
_MOST_FIGURES = 30  # of the study's own


@dataclass
class Shown:
    heading: str
    explanation: str = ""
    panels: list[str] = field(default_factory=list)  # SVG
    notes: list[str] = field(default_factory=list)


def suitable(view: View) -> Iterator[Request]:
    axes = [name for name in ranked_axes(view, view.every) if name != "level"]
    by = axes[1] if len(axes) > 1 and view.count(["target"], view.coarsest(view.every)) == 1 else None
    has_a_map = len(axes) > 1 and view.count([axes[1]], view.every) >= 4
    if not view.table.about.trials:
        maps = ["root_crlb", *view.table.bounds[1:]] if has_a_map else []
        yield from (Request("heatmap", measure=name) for name in maps)
        yield Request("rmse", by=by)
        return
    main = [name for name, column in COLUMNS.items() if column.main and column.heading]
    kinds = list(dict.fromkeys([*_LEADING, *main]))
    if adds_to_miss_rate(view.table):
        kinds.append("hit_rate")
    if view["failures"].any():
        kinds.append("failures")
    if np.any(view["verdict"] == "biased"):
        kinds.append("decomposition")
    if view.is_output.any():
        outputs = {"target": list(dict.fromkeys(view["target"][view.is_output]))}
        yield Request("measure", measure="mean", where=outputs, title="Outputs")
    has_levels = "level" in view.axes
    yield from (Request(kind, by=None if has_levels and kind in BY_LEVEL else by) for kind in kinds)
    yield from (Request("measure", by=by, measure=name) for name in view.table.about.settings.losses)
    if has_a_map:
        yield Request("heatmap", measure="coverage" if np.isfinite(view["coverage"]).any() else "mse")
    if len(axes) > 2:
        yield Request("nested_loop")
    yield from (Request(kind) for kind in ("histogram", "qq", "zip", "ellipse"))


def _svg(draw: Callable[[Axes], None], stem: Path | None) -> str:
    axes, text = style.new_axes(), io.StringIO()
    draw(axes)
    axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))  # type: ignore[union-attr]
    for form in style.FORMATS if stem else ():
        style.save(axes.figure, Path(f"{stem}.{form}"))
    svg = text.getvalue()
    svg = re.sub(r"<svg [^>]*?(viewBox=\"[^\"]*\")[^>]*>", r'<svg \1 role="img">', svg[svg.index("<svg") :], count=1)
    return re.sub(r'<g id="[^"]*">', "<g>", svg)


def _show(view: View, request: Request, most: int, stem: Path | None) -> Shown:
    if request.kind == "convergence":
        panel = _svg(partial(draw_convergence, view.table), stem)
        explanation = "Each step of the first trial, as replay --trace lists them."
        return Shown(request.title or "Convergence", explanation, [panel])
    figure = Figure(view, request)
    panels = figure.panels(most)
    stems = [stem and (Path(f"{stem}-{i + 1}") if len(panels) > 1 else stem) for i in range(len(panels))]
    drawings = [partial(figure.draw, rows=rows, title=title) for rows, title in panels]
    svgs = list(map(_svg, drawings, stems))
    name = column_of(figure.measure).words if request.kind in ("heatmap", "nested_loop", "lollipop", "measure") else ""
    heading = request.title or ": ".join(filter(None, [figure.kind.heading, name]))
    moot = figure.kind.of_bound and (np.isnan(view["crlb"]).all() or not view.table.about.trials)
    return Shown(heading, "" if moot else figure.kind.explanation, svgs, list(dict.fromkeys(figure.notes)))


def gallery(view: View, folder: Path | None) -> tuple[list[Shown], list[Shown]]:
    own, usual = list[Shown](), list[Shown]()
    asked = [Request(**figure) for figure in view.table.about.figures[:_MOST_FIGURES]]
    had = {request.kind for request in asked} - {"measure"}
    if not view.table.about.trials:
        had.discard("heatmap")
    mapped = {request.measure or "root_crlb" for request in asked if request.kind == "heatmap"}
    shown_already: set[tuple[str, str | None]] = {("heatmap", measure) for measure in mapped}
    shown_already |= {("measure", request.measure) for request in asked if request.kind == "measure"}
    others = [one for one in suitable(view) if one.kind not in had and (one.kind, one.measure) not in shown_already]
    with style.styled():
        for number, request in enumerate([*asked, *others]):
            stem = folder and folder / f"{len(own) + len(usual) + 1:02}-{request.kind}"
            try:
                shown = _show(view, request, _OWN_PANELS if number < len(asked) else _USUAL_PANELS, stem)
            except InputError as error:
                if number >= len(asked):
                    continue
                note = f"The study asks for this figure, but it cannot be drawn: {error}"
                shown = Shown(request.title or request.kind, notes=[note])
            (own if number < len(asked) else usual).append(shown)
    return own, usual
