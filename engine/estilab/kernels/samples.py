"""Sums over observations, written once for small data sets (one in each lane) and large ones (one over all lanes)."""

from typing import NamedTuple

import numpy as np

from estilab.compiler.lanes import LANES, Lanes, every_lane, reals, total
from estilab.compiler.memory import Floats, array_start, lanes_below, load, load_padded
from estilab.compiler.options import inline
from estilab.kernels import Columns


class Sample(NamedTuple):
    start: Floats
    stride: int  # from one observation to the next
    n: int
    alone: bool


@inline
def alone(x: np.ndarray) -> Sample:
    return Sample(array_start(x), 1, len(x), True)


@inline
def side_by_side(x: Columns) -> Sample:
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
