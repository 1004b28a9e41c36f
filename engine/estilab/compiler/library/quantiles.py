"""NumPy's quantiles and percentiles, by Hyndman and Fan's (1996) definitions."""

from math import ceil, floor, nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.forms import register
from estilab.compiler.library.arguments import REAL, array_type, as_floats, option
from estilab.compiler.library.axes import reducing, reducing_to_vectors
from estilab.compiler.library.reductions import without_nan
from estilab.compiler.library.selection import select
from estilab.compiler.library.sorting import in_order
from estilab.compiler.linking import NEW_VECTOR, ROW, VECTOR, linked
from estilab.compiler.options import inline, jitable

_PLOTTING_POSITIONS = {  # α and β, where the k-th least of n values stands at (k − α)/(n + 1 − α − β)
    "interpolated_inverted_cdf": (0.0, 1.0),
    "hazen": (0.5, 0.5),
    "weibull": (0.0, 0.0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_STEPS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")  # each gives one of the values
LINEAR, _MIDPOINT, _AVERAGED, _LOWER, _HIGHER, _NEAREST, _INVERTED, _CLOSEST, _PLOTTED = range(9)
method_of = option("method", "linear", "midpoint", "averaged_inverted_cdf", *_STEPS, *_PLOTTING_POSITIONS)
_CONSTANTS = tuple(_PLOTTING_POSITIONS.values())
_FEW = 4  # quantiles, up to which selecting each beats sorting


@inline
def _position(n: int, q: float, method: int) -> float:
    """Among the sorted values, counted from 0."""
    linear = (n - 1) * q
    if method >= _PLOTTED:
        alpha, beta = _CONSTANTS[method - _PLOTTED]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method in (_INVERTED, _AVERAGED):
        return ceil(n * q - 1) + (0.5 if method == _AVERAGED and (n * q - 1) % 1 == 0 else 0.0)
    if method == _CLOSEST:
        return np.rint(n * q) - 1
    if method == _MIDPOINT:
        return (floor(linear) + ceil(linear)) / 2
    if method == _NEAREST:
        return np.rint(linear)
    return floor(linear) if method == _LOWER else ceil(linear) if method == _HIGHER else linear


@jitable
def quantile_in_place(x: np.ndarray, q: float, method: int, is_sorted: bool) -> float:
    """It reorders x, which holds some numbers and no NaN."""
    position = min(max(_position(len(x), q, method), -1.0), len(x) - 1.0)
    rank = max(floor(position), 0)
    low = high = x[rank] if is_sorted else select(x, rank)
    if _LOWER <= method < _PLOTTED:
        return low
    if position >= 0 and rank + 1 < len(x):
        high = x[rank + 1]
        for i in range(rank + 2, 0 if is_sorted else len(x)):
            high = min(high, x[i])
    share = position - rank
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


@linked(NEW_VECTOR(ROW, VECTOR, types.float64, types.int64, types.boolean))
def quantiles_of(x: np.ndarray, q: np.ndarray, whole: float, method: int, skips_nan: bool) -> np.ndarray:
    """`whole` is 1, or 100 for percentiles."""
    for share in q:
        if not 0 <= share / whole <= 1:
            raise ValueError("q must lie from 0 to 1 for a quantile, and from 0 to 100 for a percentile")
    if len(x) == 0 and not skips_nan:
        raise IndexError("an empty array has no quantile")
    numbers, found = without_nan(x), np.full(len(q), nan)
    if len(numbers) and (skips_nan or len(numbers) == len(x)):
        numbers = in_order(numbers) if len(q) > _FEW else numbers
        for i in range(len(q)):
            found[i] = quantile_in_place(numbers, q[i] / whole, method, len(q) > _FEW)
    return found


def _add(name: str) -> None:
    whole, skips_nan = 100.0 if "percentile" in name else 1.0, name.startswith("nan")
    several = inline(lambda x, asked: quantiles_of(as_floats(x), asked[0], whole, asked[1], skips_nan))
    one = inline(lambda x, asked: several(x, asked)[0])
    asked = types.Tuple((NEW_VECTOR, types.int64))

    def choose(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
        if isinstance(q, REAL):
            reduce = reducing(one, a, axis, asked, keepdims)
            return lambda a, q, axis, method, keepdims: reduce(
                a, axis, (np.full(1, q * 1.0, np.float64), method_of(method))
            )
        if array_type(q).ndim != 1:
            return None
        reduce = reducing_to_vectors(several, keepdims)
        return lambda a, q, axis, method, keepdims: reduce(a, axis, (as_floats(q), method_of(method)))

    register(f"numpy.{name}", choose)


for _name in ("quantile", "percentile", "nanquantile", "nanpercentile"):
    _add(_name)
