"""NumPy's commonest functions of one array, on lanes. Numba's take one element at a time.

They give NumPy's answers, NaN included, but that sums add in another order.
"""

from math import inf, nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.lanes import LANES, fma, greatest, mask_bits, maximum, reals, total
from estilab.compiler.library.selection import has_nan, median_of, sort_by_rank
from estilab.compiler.memory import array_start, load_padded
from estilab.compiler.options import inline, jitable

_RANKED = 256  # elements, up to which counting ranks beats Numba's quicksort


@inline
def sum_about(x: np.ndarray, centre: float) -> float:
    sums = reals(0.0)
    for i in range(0, len(x), LANES):
        sums += load_padded(array_start(x), i, len(x), centre) - centre
    return total(sums)


@inline
def squares_about(x: np.ndarray, centre: float) -> float:
    squares = reals(0.0)
    for i in range(0, len(x), LANES):
        gap = load_padded(array_start(x), i, len(x), centre) - centre
        squares = fma(gap, gap, squares)
    return total(squares)


@inline
def _largest(x: np.ndarray, sign: float) -> float:
    if len(x) == 0:
        raise ValueError("an empty array has no least or greatest element")
    tops, missing = reals(-inf), 0
    for i in range(0, len(x), LANES):
        values = sign * load_padded(array_start(x), i, len(x), -sign * inf)
        tops, missing = maximum(values, tops), missing | mask_bits(values != values)
    return nan if missing else sign * greatest(tops)


@inline
def _variance(x: np.ndarray) -> float:
    return squares_about(x, sum_about(x, 0.0) / len(x)) / len(x)


@jitable
def _median(x: np.ndarray) -> float:
    numbers = x.flatten()
    return nan if has_nan(numbers) else median_of(numbers)


@jitable
def _sorted(x: np.ndarray) -> np.ndarray:
    if len(x) > _RANKED or has_nan(x):
        return np.sort(x)
    result = np.empty(len(x))
    sort_by_rank(array_start(x), len(x), array_start(result))
    return result


_METHODS = {
    "sum": inline(lambda x: sum_about(x, 0.0)),
    "mean": inline(lambda x: sum_about(x, 0.0) / len(x)),
    "var": _variance,
    "std": inline(lambda x: np.sqrt(_variance(x))),
    "min": inline(lambda x: _largest(x, -1.0)),
    "max": inline(lambda x: _largest(x, 1.0)),
}
_ON_VECTORS = {np.sort: _sorted} | {
    key: function for name, function in _METHODS.items() for key in (getattr(np, name), (types.Array, name))
}


def _in_double(function: Any) -> Any:
    """For float32, whose sums Numba lets drift: NumPy adds pairwise, which is as good as adding in float64."""
    return jitable(lambda x: np.float32(function(x.astype(np.float64).ravel())))


_ON_SINGLES = {np.median: _in_double(_median)} | {
    key: _in_double(_METHODS[name])
    for name in ("sum", "mean", "var", "std")
    for key in (getattr(np, name), (types.Array, name))
}


def replacement(key: Any, kind: Any) -> Any:
    """Our form of the function or method that Numba knows by `key`, for one argument of that kind, or None."""
    if not isinstance(kind, types.Array):
        return None
    if kind.dtype == types.float32:
        return _ON_SINGLES.get(key)
    if kind.dtype != types.float64:
        return None
    if key is np.median:  # of any array, since Numba's overlooks NaN
        return _median
    return _ON_VECTORS.get(key) if kind.ndim == 1 and kind.layout == "C" else None
