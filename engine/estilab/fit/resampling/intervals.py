"""Bootstrap intervals, as in Efron and Tibshirani (1993), chapters 12 to 14, with NumPy's default quantiles."""

from math import inf, nan, sqrt

import numpy as np
from numba import types

from estilab.compiler import inline
from estilab.compiler.library.arguments import option
from estilab.compiler.library.quantiles import LINEAR, quantiles_of
from estilab.compiler.library.special import special_function
from estilab.compiler.linking import MATRIX, NEW_MATRIX, linked

PERCENTILE, BASIC, BCA, STUDENTIZED = range(4)
method_of = option("method", "percentile", "basic", "bca", "studentized")
VALUE, SE, LOWER, UPPER = range(4)  # the rows of a summary
_ndtr, _ndtri = special_function("ndtr"), special_function("ndtri")
_ENDLESS = 1e150  # stands for the t of a resample with no spread, so that quantiles can be interpolated
_TIED = 1e-9  # of the standard error: nearer replicates differ from the estimate only by the order of a sum


@inline
def _moments(table: np.ndarray, j: int, first: int) -> tuple[float, float]:
    """The sums of a column's squared and cubed deviations, from a row on. Both are 0 if it is constant."""
    origin, mean, squares, cubes = table[first, j], 0.0, 0.0, 0.0
    for i in range(first, len(table)):
        mean += table[i, j] - origin
    mean /= len(table) - first
    for i in range(first, len(table)):
        deviation = (table[i, j] - origin) - mean
        squares, cubes = squares + deviation**2, cubes + deviation**3
    return squares, cubes


@linked(types.none(MATRIX, NEW_MATRIX, types.int64), python=True)
def record_jackknife_errors(left_out: np.ndarray, table: np.ndarray, place: int) -> None:
    n, width = len(left_out), table.shape[1] // 2
    for j in range(width):
        table[place, width + j] = sqrt(_moments(left_out, j, 0)[0] * (n - 1) / n)


@inline
def _correct(shares: np.ndarray, replicates: np.ndarray, value: float, se: float, acceleration: float) -> None:
    """For bias and acceleration. A replicate that ties with the estimate counts as half below it."""
    below, tie = 0.0, _TIED * se + 4e-16 * abs(value)
    for x in replicates:
        below += 0.5 * (x < value - tie) + 0.5 * (x <= value + tie)
    bias = _ndtri(below / len(replicates))
    for i in range(2):
        z = bias + _ndtri(shares[i])
        shares[i] = _ndtr(bias + z / (1 - acceleration * z)) if acceleration * z < 1 else 1.0 * (z > 0)


@linked(NEW_MATRIX(MATRIX, MATRIX, types.int64, types.float64), python=True)
def summarise(table: np.ndarray, left_out: np.ndarray, method: int, level: float) -> np.ndarray:
    """The table's first row is of the data, and the others of resamples. If any part fails, all the numbers are NaN."""
    count, width, is_whole = len(table) - 1, table.shape[1] // 2, True
    summary, replicates, shares = np.empty((4, width)), np.empty(count), np.empty(2)
    for j in range(width):
        value, own_se, se = table[0, j], table[0, width + j], sqrt(_moments(table, j, 1)[0] / (count - 1))
        shares[0], shares[1] = (1 - level) / 2, (1 + level) / 2
        for i in range(count):
            replicates[i] = table[i + 1, j]
        if method == BCA and se > 0:
            squares, cubes = _moments(left_out, j, 0)
            is_whole &= squares == squares
            _correct(shares, replicates, value, se, -cubes / (6 * squares * sqrt(squares)) if squares else 0.0)
        for i in range(count if method == STUDENTIZED else 0):
            t = (replicates[i] - value) / table[i + 1, width + j] if replicates[i] != value else 0.0
            replicates[i] = _ENDLESS if t > _ENDLESS else -_ENDLESS if t < -_ENDLESS else t
        if not (is_whole and se < inf and abs(value) < inf and shares[0] <= shares[1]):
            is_whole = False
            break
        ends = quantiles_of(replicates, shares, 1.0, LINEAR, False)
        low, high = ends[0], ends[1]
        if method == BASIC:
            low, high = 2 * value - high, 2 * value - low
        if method == STUDENTIZED:
            low, high = -inf if low < -sqrt(_ENDLESS) else low, inf if high > sqrt(_ENDLESS) else high
            low, high = value - high * own_se, value - low * own_se
        summary[VALUE, j], summary[SE, j], summary[LOWER, j], summary[UPPER, j] = value, se, low, high
        is_whole &= low <= high
    for j in range(0 if is_whole else width):
        summary[VALUE, j] = summary[SE, j] = summary[LOWER, j] = summary[UPPER, j] = nan
    return summary
