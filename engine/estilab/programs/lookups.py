"""Formulas that need SciPy: computed once for each count that a cell can give, and looked up."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from estilab.compiler import Floats, Lanes, fma, gather, inline, maximum, minimum, offset, reals, to_words
from estilab.compiler.estimate_type import interval
from estilab.estimates import Estimate
from estilab.functions import apply, arguments
from estilab.kernels import Columns, component
from estilab.models import Formula, Model

LONGEST = 1 << 17  # counts; a cell with more has no list of answers
_EXACT_LIMIT = 2048  # counts; over more, a smooth formula is interpolated, to rounding
_ROUNDING = 128  # windows grow to multiples of it, so that neighbouring cells have one list
_TERMS = 17  # of an interpolant
_HEADER = 2
Given = tuple[tuple[str, object], ...]


def fields(estimate: Estimate, level: float) -> np.ndarray:
    """Value, se, lower and upper, from a formula's result on arrays."""
    e = estimate
    value, se, lower, upper = np.broadcast_arrays(*(np.asarray(x, float) for x in (e.value, e.se, e.lower, e.upper)))
    return np.stack([value, se, *interval(value, se, lower, upper, special.ndtri((1 + level) / 2))])


def window(model: Model, cell: Mapping[str, object]) -> tuple[int, int]:
    assert model.support and model.support.window
    low, high = apply(model.support.window, cell)
    if high - low > _EXACT_LIMIT:
        return low, high
    return low // _ROUNDING * _ROUNDING, -(-high // _ROUNDING) * _ROUNDING


def evaluator(formula: Formula, given: Given, level: float, low: int, high: int) -> Callable[[np.ndarray], np.ndarray]:
    """The formula's four fields as a function of counts."""
    count = next(iter(arguments(formula.function)))

    def direct(counts: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return fields(formula.function(**{count: counts}, **dict(given)), level)

    return direct


@lru_cache(maxsize=64)
def interpolant(formula: Formula, given: Given, level: float, low: int, high: int) -> np.ndarray:
    """The middle and the half-width of the counts, then by degree the four fields' Chebyshev coefficients."""
    middle, half, nodes = (low + high) / 2, (high - low) / 2, chebyshev.chebpts1(_TERMS)
    rows = evaluator(formula, given, level, low, high)(middle + half * nodes)
    curves = [chebyshev.chebfit(nodes, row, _TERMS - 1) if np.isfinite(row).all() else row * np.nan for row in rows]
    return np.concatenate([[middle, half], np.transpose(curves).ravel()])


@lru_cache(maxsize=64)
def listed(formula: Formula, given: Given, level: float, low: int, high: int) -> np.ndarray:
    counts = np.arange(low, high + 1.0)
    if formula.smooth and high - low > _EXACT_LIMIT:
        middle, half, *terms = interpolant(formula, given, level, low, high)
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


@inline
def _place_of(count: Lanes, entries: Floats) -> Lanes:
    return to_words(minimum(maximum(count - entries[0], 0.0), entries[1])) << 2


def look_up(count: Lanes, entries: Floats) -> Estimate:
    place, row = _place_of(count, entries), offset(entries, _HEADER)
    return Estimate(gather(row, place), gather(row, place + 1), gather(row, place + 2), gather(row, place + 3))


def look_up_ends(count: Lanes, entries: Floats, answer: Columns) -> Estimate:
    """For another level of that answer."""
    place, row = _place_of(count, entries), offset(entries, _HEADER)
    return Estimate(component(answer, 0), component(answer, 1), gather(row, place + 2), gather(row, place + 3))
