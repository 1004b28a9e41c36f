"""Sums over observations, written once for small data sets (one in each lane) and large ones (one over all lanes)."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    every_lane,
    floor,
    greatest,
    maximum,
    minimum,
    reals,
    total,
    where,
)
from estilab.compiler.memory import Floats, array_start, lanes_below, load, load_padded
from estilab.compiler.options import inline, lean


class Sample(NamedTuple):
    start: Floats
    stride: int  # from one observation to the next
    n: int
    alone: bool


@inline
def alone(x: np.ndarray) -> Sample:
    return Sample(array_start(x), 1, len(x), True)


@inline
def side_by_side(x: Any) -> Sample:
    """From the `Columns` of a group of data sets."""
    return Sample(x.start, x.stride, x.size, False)


@inline
def places(x: Sample) -> range:
    return range(0, x.n, LANES if x.alone else 1)


@inline
def read(x: Sample, place: int, padding: float) -> Lanes:
    return load_padded(x.start, place, x.n, padding) if x.alone else load(x.start, place * x.stride)


@inline
def unpadded(x: Sample, place: int) -> Lanes:
    return lanes_below(x.n - place) if x.alone else every_lane(True)


@inline
def observation(x: Sample, i: int) -> Lanes:
    return reals(x.start[i]) if x.alone else load(x.start, i * x.stride)


@inline
def pooled(x: Sample, sums: Lanes) -> Lanes:
    """From sums over the places, each data set's own."""
    return reals(total(sums)) if x.alone else sums


@inline
def pooled_most(x: Sample, most: Lanes) -> Lanes:
    return reals(greatest(most)) if x.alone else most


@lean
def _split_at(x: Sample, guess: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """How many are at most the guess, the greatest of those, and the least of the others."""
    under, below, above = reals(0.0), reals(-inf), reals(inf)
    for place in places(x):
        value = read(x, place, inf)
        is_under = unpadded(x, place) & (value <= guess)
        under += where(is_under, 1.0, 0.0)
        below, above = where(is_under, maximum(value, below), below), where(is_under, above, minimum(value, above))
    return pooled(x, under), pooled_most(x, below), -pooled_most(x, -above)


@lean
def quantile_of(x: Sample, share: Lanes) -> Lanes:
    """NumPy's default quantile, by Torben's bisection on the values, which moves no data."""
    position = share * (x.n - 1)
    rank, low, high = floor(position), _split_at(x, reals(-inf))[2], _split_at(x, reals(inf))[1]
    while any_lane(low < high):
        pending, middle = low < high, low / 2 + high / 2
        under, below, above = _split_at(x, where((low <= middle) & (middle < high), middle, low))
        low, high = where(pending & (under <= rank), above, low), where(pending & (under > rank), below, high)
    under, _, above = _split_at(x, low)
    return where((under > rank + 1) | (position == rank), low, low + (position - rank) * (above - low))
