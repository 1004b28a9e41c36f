"""Order statistics: by sorting networks across lanes, and by quickselect within one data set."""

from functools import lru_cache

import numpy as np

from estilab.kernels.arguments import Columns
from estilab.kernels.compiler import inline, jitable
from estilab.kernels.lanes import LANES, maximum, minimum
from estilab.kernels.memory import Floats, ints, load, store


@lru_cache(maxsize=256)
def network(size: int, start: int, stop: int) -> np.ndarray:
    """Batcher's merge exchange (Knuth's Algorithm 5.2.2M), less what places start to stop do not need.

    The result is the count of comparators, then the two offsets of each.
    """
    passes, places = [], np.arange(size)
    top = p = 1 << max((size - 1).bit_length() - 1, 0)
    while p:
        q, r, d = top, 0, p
        while True:
            low = places[(places < size - d) & (places & p == r)]
            passes.append(np.stack([low, low + d], axis=1))
            if q == p:
                break
            q, r, d = q // 2, p, q - p
        p //= 2
    needed = (places >= start) & (places < stop)
    for number in reversed(range(len(passes))):
        passes[number] = passes[number][needed[passes[number]].any(axis=1)]
        needed[passes[number]] = True
    pairs = np.concatenate(passes)
    return np.concatenate([[len(pairs)], pairs.ravel() * LANES]).astype(np.int64)


@inline
def sort_lanes(sample: Columns, comparators: Floats, scratch: Floats) -> Columns:
    """Apply a network to a copy of the interleaved data sets."""
    for i in range(0, sample.size * LANES, LANES):
        store(scratch, i, load(sample.start, i))
    pairs = ints(comparators)
    for number in range(pairs[0]):
        i, j = pairs[2 * number + 1], pairs[2 * number + 2]
        a, b = load(scratch, i), load(scratch, j)
        store(scratch, i, minimum(a, b))
        store(scratch, j, maximum(a, b))
    return Columns(scratch, LANES, sample.size)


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
        border = _partition(x, start, stop, pivot, False)
        if border == start:  # the pivot is the least, so set its equals aside
            border = _partition(x, start, stop, pivot, True)
            if rank < border:
                break
        start, stop = (start, border) if rank < border else (border, stop)
    return x[rank]
