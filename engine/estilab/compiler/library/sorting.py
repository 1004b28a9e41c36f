"""Sorting floats by their bits, and ranking them."""

from math import nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.forms import chooses_form, register
from estilab.compiler.library.arguments import array_type, as_floats, option
from estilab.compiler.library.axes import mapping
from estilab.compiler.library.selection import has_nan, sort_by_rank
from estilab.compiler.linking import NEW_VECTOR, ROW, VECTOR, linked
from estilab.compiler.memory import Ints, array_start, ints, keep_alive, offset
from estilab.compiler.options import inline, lean

_RANKED = 128  # elements, up to which counting ranks is quickest
_INSERTED = 12  # and in a bucket, up to which insertion is
_MAGNITUDE = 2**63 - 1
AVERAGE, _LEAST, _MOST, _DENSE, _ORDINAL = range(5)
rank_method = option("method", "average", "min", "max", "dense", "ordinal")


@inline
def _key(x: float) -> int:
    """A whole number that is ordered as the floats are, with NaN last."""
    bits = np.float64(x + 0.0).view(np.int64)  # the sum turns −0 into 0
    return _MAGNITUDE if x != x else bits ^ (bits >> 63 & _MAGNITUDE)  # type: ignore[return-value]


@lean
def _deal(keys: Ints, order: Ints, size: int, spare: Ints, ends: Ints) -> int:
    """Into buckets of equal width, keeping the order within each. It returns how many, and notes where each ends."""
    low = high = keys[0]
    for i in range(size):
        low, high = min(low, keys[i]), max(high, keys[i])
    if low == high:
        return 0
    shift, span = np.uint64(0), np.uint64(high - low)
    while span >> shift >= np.uint64(2 * size):
        shift += np.uint64(1)
    buckets, start = int(np.int64(span >> shift)) + 1, 0
    for bucket in range(buckets):
        ends[bucket] = 0
    for i in range(size):
        ends[int(np.int64(np.uint64(keys[i] - low) >> shift))] += 1
        spare[2 * i], spare[2 * i + 1] = keys[i], order[i]
    for bucket in range(buckets):
        ends[bucket], start = start, start + ends[bucket]
    for i in range(size):
        bucket = int(np.int64(np.uint64(spare[2 * i] - low) >> shift))
        keys[ends[bucket]], order[ends[bucket]] = spare[2 * i], spare[2 * i + 1]
        ends[bucket] += 1
    return buckets


@linked(types.int64[::1](VECTOR))
def order_of(x: np.ndarray) -> np.ndarray:
    """A stable argsort: a radix sort from the top down to small buckets, and then one pass of insertion."""
    n = len(x)
    result, memory = np.empty(n, np.int64), np.empty(6 * n + 2, np.int64)
    order, keys = ints(array_start(result)), ints(array_start(memory))
    spare, ends, waiting = offset(keys, n), offset(keys, 3 * n), offset(keys, 5 * n)
    for i in range(n):
        order[i], keys[i] = i, _key(x[i])
    waiting[0], waiting[1], count = 0, n, int(n > _INSERTED)
    while count:
        count -= 1
        first, start = waiting[2 * count], 0
        for bucket in range(_deal(offset(keys, first), offset(order, first), waiting[2 * count + 1], spare, ends)):
            if ends[bucket] - start > _INSERTED:
                waiting[2 * count], waiting[2 * count + 1], count = first + start, ends[bucket] - start, count + 1
            start = ends[bucket]
    for i in range(1, n):
        key, place, j = keys[i], order[i], i
        while j and keys[j - 1] > key:
            keys[j], order[j], j = keys[j - 1], order[j - 1], j - 1
        keys[j], order[j] = key, place
    keep_alive(memory)
    return result


@linked(NEW_VECTOR(ROW))
def in_order(x: np.ndarray) -> np.ndarray:
    result = np.empty(len(x))
    if len(x) <= _RANKED and not has_nan(x):
        sort_by_rank(array_start(x), len(x), array_start(result))
    else:
        for i, place in enumerate(order_of(x)):
            result[i] = x[place]
    return result


@linked(types.Tuple((NEW_VECTOR, types.float64))(VECTOR, types.int64))
def ranks_of(x: np.ndarray, method: int) -> tuple[np.ndarray, float]:
    """The ranks, among the values that are not NaN, and Σ(t³ − t) over the groups of t equal values."""
    order, ranks, ties, start, groups = order_of(x), np.full(len(x), nan), 0.0, 0, 0
    while start < len(x) and x[order[start]] == x[order[start]]:
        stop, groups = start + 1, groups + 1
        while stop < len(x) and x[order[stop]] == x[order[start]]:
            stop += 1
        for i in range(start, stop):
            ranks[order[i]] = ((start + 1 + stop) / 2, start + 1.0, stop * 1.0, groups * 1.0, i + 1.0)[method]
        ties, start = ties + float(stop - start) ** 3 - (stop - start), stop
    return ranks, ties


_sort_floats, _sort_others = inline(lambda x, _: in_order(x)), inline(lambda x, _: np.sort(x))
_order_floats = inline(lambda x, _: order_of(as_floats(x)))
_order_others = inline(lambda x, _: np.argsort(x, kind="mergesort"))


@chooses_form("numpy.sort")
def _sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    """Every kind of sort gives the same values."""
    along = mapping(_sort_floats if array_type(a).dtype == types.float64 else _sort_others, a, axis, types.none)
    return lambda a, axis, kind: along(a, axis, None)


def _argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    """It is always stable, and no kind promises any other order of equal values."""
    along = mapping(
        _order_floats if isinstance(array_type(a).dtype, types.Float) else _order_others, a, axis, types.none
    )
    return lambda a, axis, kind: along(a, axis, None)


register("numpy.argsort", _argsort, method=True)
