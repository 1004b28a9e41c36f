"""Order statistics of one data set, by quickselect or by ranks."""

from math import inf, nan

import numpy as np
from numba import types

from estilab.compiler import LANES, Floats, count, inline, jitable, load, load_padded, maximum, minimum
from estilab.compiler.linking import ROW, linked


@inline
def _partition(x: np.ndarray, start: int, stop: int, pivot: float, equal_too: bool) -> int:
    """Lomuto's partition without branches. Returns where the upper part starts."""
    border = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        value = x[i]
        x[i], x[border] = x[border], value
        border += np.uint64(value <= pivot if equal_too else value < pivot)
    return int(np.int64(border))


@jitable
def select(x: np.ndarray, rank: int) -> float:
    """Reorder `x`, which holds no NaN, so that its element of this rank is in place; return it."""
    start, stop = 0, len(x)
    while stop - start > 1:
        quarter = (stop - start) // 4
        a, b, c = x[start + quarter], x[(start + stop) // 2], x[stop - 1 - quarter]
        pivot = maximum(minimum(a, b), minimum(maximum(a, b), c))
        if rank - start < quarter // 4:
            pivot = minimum(minimum(a, b), c)
        elif stop - rank < quarter // 4:
            pivot = maximum(maximum(a, b), c)
        border = _partition(x, start, stop, pivot, False)
        if border == start:  # the pivot is the least, so set its equals aside
            border = _partition(x, start, stop, pivot, True)
            if rank < border:
                break
        start, stop = (start, border) if rank < border else (border, stop)
    return x[rank]


@inline
def has_nan(x: np.ndarray) -> bool:
    missing = False
    for i in range(len(x)):
        missing |= x[i] != x[i]
    return missing


@inline
def median_of(x: np.ndarray) -> float:
    """It reorders x, which holds no NaN."""
    if len(x) == 0:
        return nan
    half = len(x) // 2
    upper = select(x, half)
    return upper if len(x) % 2 else (upper + x[:half].max()) / 2


@linked(types.float64(ROW))
def median(x: np.ndarray) -> float:
    return nan if has_nan(x) else median_of(x.copy())


@inline
def sort_by_rank(values: Floats, size: int, result: Floats) -> None:
    """Place each value by its rank, which for a hundred values beats any sort that branches. None may be NaN."""
    whole = size // LANES * LANES
    last = load_padded(values, whole, size, inf)
    for i in range(size):
        result[i] = -inf
    for i in range(size):
        rank = count(last < values[i])
        for j in range(0, whole, LANES):
            rank += count(load(values, j) < values[i])
        result[rank] = values[i]
    for i in range(1, size):
        result[i] = maximum(result[i], result[i - 1])  # equal values all took the first of their places
