"""How iterative estimators climb the likelihood of one data set."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from estilab.records import SavedVariant
from estilab.report import style


def draw(axes: Axes, paths: Mapping[str, Sequence[float]], palette: Callable[[str], style.Look], title: str) -> None:
    top = max(max(path) for path in paths.values())
    floor = 1e-15 * max(abs(top), 1)  # rounding hides anything nearer
    gaps = {name: np.maximum(top - np.array(path), floor) for name, path in paths.items()}
    looks: dict[str, style.Look] = {name: palette(name) | {"ms": 3 if len(gaps[name]) < 40 else 0} for name in gaps}
    legend = [(axes.plot(gap, lw=1.2, **looks[name])[0], name) for name, gap in gaps.items()]
    style.log_axis(axes, "y", np.concatenate(list(gaps.values())))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid(alpha=0.2)
    style.finish(axes, title, "iteration", "log-likelihood still to gain", legend)


def save(paths: Mapping[str, Sequence[float]], file: Path) -> None:
    with style.styled():
        axes = style.new_axes()
        draw(axes, paths, style.Palette([SavedVariant(name) for name in paths]), "")
        style.save(axes.figure, file)
