"""Sorting networks, which order a data set in each lane."""

from functools import lru_cache
from math import inf

import numpy as np

from estilab.compiler import LANES, Floats, Lanes, inline, ints, load, maximum, minimum, reals, store
from estilab.kernels import Columns


@inline
def _stride(size: int) -> int:
    """The least power of two at which no more than eight elements share a remainder."""
    stride = 1
    while 8 * stride < size:
        stride *= 2
    return stride


@lru_cache(maxsize=256)
def network(size: int, start: int, stop: int) -> np.ndarray:
    """Batcher's merge exchange (Knuth's Algorithm 5.2.2M), less what places start to stop do not need.

    It leaves out the first passes too, which `sort_lanes` does in registers.
    The result is the count of comparators, then the two offsets of each.
    """
    passes, places = [np.zeros((0, 2), int)], np.arange(size)
    top, p = 4 * _stride(size), _stride(size) // 2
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
def _ordered(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(a, b), maximum(a, b)


@inline
def _fetch(sample: Columns, at: int, step: int, end: int) -> tuple[Lanes, Lanes]:
    """Two elements in order, with infinity for those past the end."""
    a = load(sample.start, at) if at < end else reals(inf)
    return _ordered(a, load(sample.start, at + step) if at + step < end else reals(inf))


@inline
def _merge(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, ...]:
    """Of two ordered pairs."""
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    b, c = _ordered(b, c)
    return a, b, c, d


@inline
def sort_lanes(sample: Columns, comparators: Floats, scratch: Floats) -> Columns:
    """Apply a network to a copy of the interleaved data sets."""
    step, end = _stride(sample.size) * LANES, sample.size * LANES
    for first in range(0, step, LANES):
        a, b = _fetch(sample, first, step, end)
        c, d = _fetch(sample, first + 2 * step, step, end)
        e, f = _fetch(sample, first + 4 * step, step, end)
        g, h = _fetch(sample, first + 6 * step, step, end)
        (a, b, c, d), (e, f, g, h) = _merge(a, b, c, d), _merge(e, f, g, h)
        (a, c, e, g), (b, d, f, h) = _merge(a, c, e, g), _merge(b, d, f, h)
        (b, c), (d, e), (f, g) = _ordered(b, c), _ordered(d, e), _ordered(f, g)
        for i, x in enumerate((a, b, c, d, e, f, g, h)):
            if first + i * step < end:
                store(scratch, first + i * step, x)
    pairs = ints(comparators)
    for number in range(pairs[0]):
        i, j = pairs[2 * number + 1], pairs[2 * number + 2]
        low, high = _ordered(load(scratch, i), load(scratch, j))
        store(scratch, i, low)
        store(scratch, j, high)
    return Columns(scratch, LANES, sample.size)
