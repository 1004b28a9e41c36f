"""Exact measures of count models: the estimators' own formulas, run over the statistic's support."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import inf, nan, prod

import numpy as np
from scipy import special

from estilab.estimates import Estimate
from estilab.functions import apply
from estilab.models import Formula, Model
from estilab.models.counting import Outcomes
from estilab.programs import Cells, Design, RowKind
from estilab.programs.lookups import fields
from estilab.tally import Array, miss_threshold, narrower_level, tie_tolerance

MAX_OUTCOMES = 20_000_000  # in one cell
EXACT_MEASURES = ("bias", "variance", "mse", "coverage", "width", "miss_rate", "rejection_rate")
_SLICE = 1 << 16


def on_statistic(model: Model, formula: Formula, given: dict[str, object], level: float) -> Array:
    """A formula in plain Python: its value, se, lower and upper, by component or by outcome."""
    out: dict[int, Estimate] = {}
    given = given | {"level": level, "z": special.ndtri((1 + level) / 2), "out": out}
    given = {name: np.asarray(value)[()] if isinstance(value, int | float) else value for name, value in given.items()}
    with np.errstate(all="ignore"):
        given |= {name: apply(function, given) for name, function in model.constants.items()}
        result = apply(formula.function, given)
        return np.stack([fields(part, level) for part in out.values()], axis=1) if out else fields(result, level)


def _axes(model: Model, cell: Mapping[str, object]) -> list[Outcomes]:
    return apply(model.support.outcomes, cell) if model.support else []


def outcome_count(model: Model, cell: Mapping[str, object]) -> int:
    return prod(len(counts) for counts, _ in _axes(model, cell))


def _outcomes(model: Model, cell: Mapping[str, object]) -> Iterator[tuple[dict[str, Array], Array]]:
    """Slices of the support, with their probabilities."""
    axes = [(np.array(counts, float), pmf(np.array(counts))) for counts, pmf in _axes(model, cell)]
    axes = [(counts[chances > 1e-20], chances[chances > 1e-20]) for counts, chances in axes]
    shape = [len(counts) for counts, _ in axes]
    for first in range(0, prod(shape), _SLICE):
        places = np.unravel_index(np.arange(first, min(first + _SLICE, prod(shape))), shape)
        statistic = {name: axis[0][i] for name, axis, i in zip(model.statistic.sufficient, axes, places, strict=True)}
        yield statistic, np.prod([axis[1][i] for axis, i in zip(axes, places, strict=True)], axis=0)


def of_row(design: Design, row: RowKind, cell: dict[str, object], truth: float) -> list[float]:
    formula, given = design.estimators[row.variant].formulas[row.target], cell | design.variants[row.variant].options
    level, null = design.level_of(row.variant), design.fixed_null(row, cell, truth)

    def answers(statistic: dict[str, Array]) -> Array:
        own = on_statistic(design.model, formula, given | statistic, level)
        narrower = on_statistic(design.model, formula, given | statistic, narrower_level(level)) if design.side else own
        return np.concatenate([own, narrower[2:]])

    parts = [(answers(statistic), chances) for statistic, chances in _outcomes(design.model, cell)]
    value, _, lower, upper, least, most = np.concatenate([part for part, _ in parts], axis=1)
    chances = np.concatenate([part for _, part in parts])
    chances /= chances.sum()
    error = value - truth
    bias = np.sum(chances * error)
    variance = np.sum(chances * (error - bias) ** 2)
    spread, margin = np.sqrt(variance), design.margin_of(row)

    def covers(point: float, lower: Array | float, upper: Array | float) -> float:
        tie = tie_tolerance(point, spread)
        return chances[(lower <= point + tie) & (upper >= point - tie)].sum() if point == point else nan

    misses = chances[np.abs(error) >= miss_threshold(margin, truth, spread)].sum() if margin == margin else nan
    accepts = covers(null, least if design.side >= 0 else -inf, most if design.side <= 0 else inf)
    coverage, width = min(covers(truth, lower, upper), 1), np.sum(chances * (upper - lower))
    return [bias, variance, variance + bias**2, coverage, width, misses, np.maximum(1 - accepts, 0)]


def exact_columns(design: Design) -> dict[str, int]:
    """Those that the design gets, with their places in `EXACT_MEASURES`."""
    wanted = {"miss_rate": design.margin, "rejection_rate": design.null}
    return {f"exact_{name}": i for i, name in enumerate(EXACT_MEASURES) if wanted.get(name, True)}


def exact(design: Design, cells: Cells, truths: Array) -> dict[str, Array]:
    """Cells × rows by column. An estimator that needs the data gets NaN."""
    found = np.full((*truths.shape, len(EXACT_MEASURES)), nan)
    for i, (j, row) in product(range(len(cells)), enumerate(design.rows)):
        if design.estimators[row.variant].formulas:
            found[i, j] = of_row(design, row, cells.one(i), truths[i, j])
    return {name: found[..., i] for name, i in exact_columns(design).items()}
