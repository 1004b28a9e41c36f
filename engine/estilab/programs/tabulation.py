"""Formulas that need SciPy: computed once for each count that a cell can give, and looked up."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from estilab.estimates import Estimate
from estilab.kernels.estimate_type import interval
from estilab.kernels.lanes import Lanes, maximum, minimum
from estilab.kernels.maths import to_words
from estilab.kernels.memory import Floats, gather, offset
from estilab.models.interface import Formula, Model, apply, arguments
from estilab.tally import Array

TABLE_LIMIT = 1 << 17  # counts; a cell with more is evaluated trial by trial
_EXACT_LIMIT = 2048  # counts; over more, a smooth formula is interpolated, to rounding
_ROUNDING = 128  # windows grow to multiples of it, so that neighbouring cells share a table
_HEADER = 2
Given = tuple[tuple[str, Any], ...]


def fields(estimate: Estimate, level: float) -> Array:
    """Value, se, lower and upper, from a formula's result on arrays."""
    e = estimate
    value, se, lower, upper = np.broadcast_arrays(*(np.asarray(x, float) for x in (e.value, e.se, e.lower, e.upper)))
    return np.stack([value, se, *interval(value, se, lower, upper, special.ndtri((1 + level) / 2))])


def window(model: Model, cell: dict[str, Any]) -> tuple[int, int]:
    low, high = apply(model.hooks["window"], cell)
    if high - low > _EXACT_LIMIT:
        return low, high
    return low // _ROUNDING * _ROUNDING, -(-high // _ROUNDING) * _ROUNDING


@lru_cache(maxsize=64)
def evaluator(formula: Formula, given: Given, level: float, low: int, high: int) -> Callable[[Array], Array]:
    """The formula's four fields as a function of counts from low to high."""
    count = next(iter(arguments(formula.function)))

    def direct(counts: Array) -> Array:
        with np.errstate(all="ignore"):
            return fields(formula.function(**{count: counts}, **dict(given)), level)

    if not formula.smooth or high - low <= _EXACT_LIMIT:
        return direct
    nodes = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(17) + 0.5) / 17)
    curves = [Chebyshev.fit(nodes, row, 16, (low, high)) if np.isfinite(row).all() else None for row in direct(nodes)]

    def interpolated(counts: Array) -> Array:
        return np.stack([curve(counts) if curve else np.full(len(counts), np.nan) for curve in curves])

    return interpolated


@lru_cache(maxsize=64)
def table(formula: Formula, given: Given, level: float, low: int, high: int) -> Array:
    rows = evaluator(formula, given, level, low, high)(np.arange(low, high + 1.0))
    return np.concatenate([[low, high - low], rows.T.ravel()])


def look_up(count: Lanes, entries: Floats) -> Estimate:
    place = to_words(minimum(maximum(count - entries[0], 0.0), entries[1])) << 2
    row = offset(entries, _HEADER)
    return Estimate(gather(row, place), gather(row, place + 1), gather(row, place + 2), gather(row, place + 3))
