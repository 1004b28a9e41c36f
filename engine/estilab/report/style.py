"""One look for every figure, with one colour for each estimator."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import log10
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from estilab.errors import InputError
from estilab.records import SavedVariant
from estilab.report.numbers import series_name, shortened

# Okabe and Ito's (2008) palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D1F", "#666666")
MARKERS = "os^Dv<>P"
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
BOUND_DASHES = ((0, (4, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), (0, (10, 3)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 3)))
Look = dict[str, Any]  # matplotlib's keywords for a line
INK, FAINT = "#222222", "#888888"
BAND = 1.96  # MCSEs either side
FORMATS = ("pdf", "svg", "png")
_WIDTH, _HEIGHT = 4.6, 3.7  # inches: legible on a phone, and in one column of a paper
_RC: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.useoffset": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "estilab",
    "pdf.fonttype": 42,
    "text.usetex": False,
}
_LEGEND: Look = {"loc": "upper center", "frameon": False, "fontsize": 8, "columnspacing": 1.2, "handlelength": 1.8}
_LEGEND |= {"borderaxespad": 0, "borderpad": 0}


class Nothing(InputError):
    """The chosen rows hold nothing for this figure."""


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_RC), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser finds it in another font
        yield


def new_axes(figure: Figure | None = None) -> Axes:
    figure = figure or Figure()
    figure.set_size_inches(_WIDTH, _HEIGHT)
    figure.set_layout_engine("constrained")
    return figure.add_subplot()


def save(figure: Any, path: Path) -> None:
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path}: a figure's file must end in .pdf, .svg or .png")
    figure.savefig(path, dpi=200)


def literal(text: str) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


class Palette:
    """By an estimator's place in the whole file, so that no choice of rows changes its colour."""

    def __init__(self, variants: Sequence[SavedVariant]) -> None:
        self._places: dict[str, int] = {}
        labels = list(dict.fromkeys(variant.label for variant in variants))
        names = {series_name(v.label, {key: v.options.get(key) for key in v.swept}): v.label for v in variants}
        for number, (name, label) in enumerate(names.items()):
            self._places[name] = number if len(names) <= len(COLOURS) else labels.index(label)
            self._places.setdefault(label, self._places[name])

    def __call__(self, name: str) -> Look:
        place = self._places.get(name, self._places.get(name.rpartition(" (")[0], 0))
        turn, colour = divmod(place, len(COLOURS))
        return {"color": COLOURS[colour], "marker": MARKERS[(place + turn) % len(MARKERS)]}


def tick(value: float, _: object = None) -> str:
    if value and not 1e-4 <= abs(value) < 1e5:
        mantissa, exponent = f"{value:.2e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}".replace("-", "−")
    return f"{value:.6g}".replace("-", "−")


def log_axis(axes: Axes, which: str, values: np.ndarray) -> None:
    """With plain numbers at the ticks, and enough ticks over a short range."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values) & (values > 0)]
    decades = log10(values.max() / values.min()) if len(values) else 0
    if decades >= 0.7:
        getattr(axes, f"set_{which}scale")("log")
        axis = getattr(axes, f"{which}axis")
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.05 else (1,), numticks=7))
        axis.set_major_formatter(ticker.FuncFormatter(tick))
        axis.set_minor_locator(ticker.NullLocator())


def category_ticks(axis: Any, places: Sequence[float], texts: Sequence[str]) -> None:
    """Slanted, and thinned, where they would collide."""
    step = -(-len(texts) // 12)
    places, texts = places[::step], [literal(shortened(text, 18)) for text in texts[::step]]
    crowded = axis.axis_name == "x" and (max(map(len, texts)) + 1) * len(texts) > 44
    axis.set_ticks(places, texts, **({"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}))


def finish(axes: Axes, title: str, x: str, y: str, legend: Sequence[tuple[Artist, str]] = ()) -> None:
    lines = [line for part in title.split("\n") for line in textwrap.wrap(part, 50)]
    axes.set_title(literal("\n".join(lines[:4])), fontsize=9, loc="left")
    axes.set_xlabel(literal(shortened(x, 50)))
    axes.set_ylabel(literal(shortened(y, 36)))
    if axes.get_xscale() == "linear" and isinstance(axes.xaxis.get_major_locator(), ticker.AutoLocator):
        axes.locator_params(axis="x", nbins=5)
    if legend:
        texts = [literal(shortened(text, 48)) for _, text in legend]
        columns = min(max(52 // (max(map(len, texts)) + 6), 1), len(texts))
        slanted = max((len(t.get_text()) for t in axes.get_xticklabels() if t.get_rotation()), default=0)
        below = (34 if x else 20) + 4 * slanted * 0.8  # points
        anchor = matplotlib.transforms.offset_copy(axes.transAxes, axes.get_figure(), y=-below, units="points")  # type: ignore[arg-type]
        handles = [handle for handle, _ in legend]
        axes.legend(handles, texts, bbox_to_anchor=(0.45, 0), bbox_transform=anchor, ncols=columns, **_LEGEND)
