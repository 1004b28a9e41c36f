"""Formulas that need SciPy: computed once for each count that a cell can give, and looked up."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from estilab.estimates import Estimate
from estilab.kernels.compiler import inline
from estilab.kernels.estimate_type import interval
from estilab.kernels.lanes import Lanes, fma, maximum, minimum, reals
from estilab.kernels.maths import to_words
from estilab.kernels.memory import Floats, gather, offset
from estilab.models.interface import Formula, Model, apply, arguments
from estilab.tally import Array

TABLE_LIMIT = 1 << 17  # counts; a cell with more has no table
_EXACT_LIMIT = 2048  # counts; over more, a smooth formula is interpolated, to rounding
_ROUNDING = 128  # windows grow to multiples of it, so that neighbouring cells share a table
_TERMS = 17  # of an interpolant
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


def evaluator(formula: Formula, given: Given, level: float, low: int, high: int) -> Callable[[Array], Array]:
    """The formula's four fields as a function of counts."""
    count = next(iter(arguments(formula.function)))

    def direct(counts: Array) -> Array:
        with np.errstate(all="ignore"):
            return fields(formula.function(**{count: counts}, **dict(given)), level)

    return direct


@lru_cache(maxsize=64)
def series(formula: Formula, given: Given, level: float, low: int, high: int) -> Array:
    """The middle and the half-width of the counts, then by degree the four fields' Chebyshev coefficients."""
    middle, half, nodes = (low + high) / 2, (high - low) / 2, chebyshev.chebpts1(_TERMS)
    rows = evaluator(formula, given, level, low, high)(middle + half * nodes)
    curves = [chebyshev.chebfit(nodes, row, _TERMS - 1) if np.isfinite(row).all() else row * np.nan for row in rows]
    return np.concatenate([[middle, half], np.transpose(curves).ravel()])


@lru_cache(maxsize=64)
def table(formula: Formula, given: Given, level: float, low: int, high: int) -> Array:
    counts = np.arange(low, high + 1.0)
    if formula.smooth and high - low > _EXACT_LIMIT:
        middle, half, *terms = series(formula, given, level, low, high)
        rows = chebyshev.chebval((counts - middle) / half, np.reshape(terms, (_TERMS, 4)))
    else:
        rows = evaluator(formula, given, level, low, high)(counts)
    return np.concatenate([[low, high - low], rows.T.ravel()])


@inline
def _clenshaw(x: Lanes, terms: Floats) -> Lanes:
    last = before = reals(0.0)
    for degree in range(_TERMS - 1, 0, -1):
        last, before = fma(2 * x, last, terms[4 * degree] - before), last
    return fma(x, last, -before) + terms[0]


def interpolate(count: Lanes, entries: Floats) -> Estimate:
    x, terms = (count - entries[0]) / entries[1], offset(entries, _HEADER)
    value, se = _clenshaw(x, terms), _clenshaw(x, offset(terms, 1))
    return Estimate(value, se, _clenshaw(x, offset(terms, 2)), _clenshaw(x, offset(terms, 3)))


def look_up(count: Lanes, entries: Floats) -> Estimate:
    place = to_words(minimum(maximum(count - entries[0], 0.0), entries[1])) << 2
    row = offset(entries, _HEADER)
    return Estimate(gather(row, place), gather(row, place + 1), gather(row, place + 2), gather(row, place + 3))
