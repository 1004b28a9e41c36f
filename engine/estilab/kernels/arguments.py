"""How a stage fetches its function's arguments. Each kind of argument has a type and a reader.

A stage's code depends on the kinds alone. Where each value lies is in the step, read at run time.
"""

import operator
from typing import NamedTuple

import numpy as np
from numba import carray, types

from estilab.compiler.calls import Reader
from estilab.compiler.estimate_type import interval
from estilab.compiler.lanes import LANES, REALS, Lanes, reals
from estilab.compiler.library.generator import GENERATOR, generator
from estilab.compiler.memory import FLOATS, INTS, Floats, floats, ints, load, local, offset, store, string_at
from estilab.compiler.options import compiled_form, inline
from estilab.estimates import Estimate
from estilab.functions import Function
from estilab.kernels.block import FIELDS, Block, series

ARRAY_HEADER = 3  # an array's extents, as floats, lie before its elements
_one_for_each_lane = local(types.float64, LANES)


class Columns(NamedTuple):
    """Lanes at regular distances: the components of a vector statistic, or a group of data sets."""

    start: Floats
    stride: int
    size: int

    def __setitem__(self, i: int, x: Lanes) -> None:
        """Only in compiled code, as `_put` gives it. So too for the next two."""


class Sink(NamedTuple):
    """Where a sampler puts observations, by `data[i] = x`. It drops them if no step reads them."""

    start: Floats
    size: int
    trials: int  # how many contiguous data sets to fill; 0 for interleaved ones

    def __setitem__(self, i: int, x: Lanes) -> None: ...


class Outputs(NamedTuple):
    """Where a formula for a vector puts its components, by `out[i] = Estimate(...)`."""

    start: Floats
    stride: int
    z: float

    def __setitem__(self, i: int, x: Estimate) -> None: ...


OUTPUTS = types.NamedTuple((FLOATS, types.int64, types.float64), Outputs)
COLUMNS = types.NamedTuple((FLOATS, types.int64, types.int64), Columns)
SINK = types.NamedTuple((FLOATS, types.int64, types.int64), Sink)


@compiled_form(operator.setitem)
def _put(place: types.Type, i: types.Type, x: types.Type) -> Function | None:
    def in_columns(place: Columns, i: int, x: Lanes) -> None:
        store(place.start, i * place.stride, x)

    def in_sink(place: Sink, i: int, x: Lanes) -> None:
        if place.size:
            if place.trials:
                _scatter(place, i, x)
            else:
                store(place.start, i * LANES, x)

    return {COLUMNS: in_columns, SINK: in_sink, OUTPUTS: lambda place, i, x: put_estimate(place, i, x)}.get(place)


@inline
def put_estimate(out: Outputs, number: int, estimate: Estimate) -> None:
    value, se = reals(estimate.value), reals(estimate.se)
    lower, upper = interval(value, se, estimate.lower, estimate.upper, out.z)
    fields = (value, se, reals(lower), reals(upper))
    for field in range(4):
        store(out.start, (number * FIELDS + field) * out.stride, fields[field])


@inline
def _scatter(place: Sink, i: int, x: Lanes) -> None:
    numbers = _one_for_each_lane()
    store(numbers, 0, x)
    for lane in range(place.trials):  # unrolled, its addresses would crowd the sampler's registers
        place.start[lane * place.size + i] = numbers[lane]


def component(vector: Columns, i: int) -> Lanes:
    """Element i of a vector statistic: lanes in a kernel, a number in Python."""
    return vector[i]  # type: ignore[return-value]


@compiled_form(component)
def _component(vector: types.Type, i: types.Type) -> Function:
    return lambda vector, i: load(vector.start, i * vector.stride)


def _text(block: Block, slot: int, at: int) -> str:
    place = ints(block.cell[slot])
    return string_at(offset(place, 1), place[0])


def _array(dimensions: int) -> Reader:
    def read(block: Block, slot: int, at: int) -> np.ndarray:
        place = offset(floats(block.cell), slot)
        shape = (int(place[0]), int(place[1]), int(place[2]))
        return carray(offset(place, ARRAY_HEADER), shape[:dimensions])

    return Reader(types.Array(types.float64, dimensions, "C"), read)


def _own_array(dimensions: int) -> Reader:
    in_place = inline(_array(dimensions).read)
    return _array(dimensions)._replace(read=lambda block, slot, at: in_place(block, slot, at).copy())


def _complex_array(dimensions: int) -> Reader:
    def read(block: Block, slot: int, at: int) -> np.ndarray:
        place = offset(floats(block.cell), slot)
        found = np.empty((int(place[0]), int(place[1]), int(place[2]))[:dimensions], np.complex128)
        for i in range(found.size):
            found.flat[i] = complex(place[ARRAY_HEADER + 2 * i], place[ARRAY_HEADER + 2 * i + 1])
        return found

    return Reader(types.Array(types.complex128, dimensions, "C"), read)


@inline
def _whole(x: float) -> int:
    if x != x:
        raise ValueError("a drawn parameter has no value")
    return int(x)


def _whole_array(dimensions: int, element: types.Type) -> Reader:
    in_place = inline(_array(dimensions).read)

    def read(block: Block, slot: int, at: int) -> np.ndarray:
        numbers = in_place(block, slot, at)
        _whole(numbers.flat[0])
        return numbers.astype(element)

    return Reader(types.Array(element, dimensions, "C"), read)


def _complex(block: Block, slot: int, at: int) -> complex:
    return complex(floats(block.cell)[slot], floats(block.cell)[slot + 1])


@inline
def _at(block: Block, slot: int, at: int) -> Floats:
    return offset(series(block, slot), at)


def _sample(block: Block, slot: int, at: int) -> Columns:
    return Columns(offset(block.data, (at - block.at) * block.size), LANES, block.size)


def _sink(block: Block, slot: int, at: int) -> Sink:
    done = at - block.at
    return Sink(offset(block.data, done * block.size), block.size, block.by_trial * min(block.count - done, LANES))


def _values(block: Block, slot: int, at: int) -> np.ndarray:
    """The current trial's observations, made contiguous."""
    trial, size = at - block.at, block.size
    if block.by_trial:
        return carray(offset(block.data, trial * size), size)
    lane = np.uint64(trial) % np.uint64(LANES)
    source, copy = offset(block.data, (trial - np.int64(lane)) * size + np.int64(lane)), offset(block.data, -size)
    for i in range(size):
        copy[i] = source[i * LANES]
    return carray(copy, size)


def _rng(block: Block, slot: int, at: int) -> np.random.Generator:
    for i in range(4):
        block.generator[i] = ints(series(block, slot + i))[at]
    block.generator[4] = 0
    return generator(block.generator)


_READERS = {
    # From the cell's record.
    "float": Reader(types.float64, lambda block, slot, at: floats(block.cell)[slot]),
    "int": Reader(types.int64, lambda block, slot, at: block.cell[slot]),
    "bool": Reader(types.boolean, lambda block, slot, at: block.cell[slot] != 0),
    "text": Reader(types.unicode_type, _text),
    **{f"array{d}": _array(d) for d in (1, 2, 3)},
    **{f"own array{d}": _own_array(d) for d in (1, 2, 3)},  # users' code may write to its arguments
    "complex": Reader(types.complex128, _complex),
    **{f"complex array{d}": _complex_array(d) for d in (1, 2, 3)},
    "whole": Reader(types.int64, lambda block, slot, at: _whole(floats(block.cell)[slot])),
    **{f"int array{d}": _whole_array(d, types.int64) for d in (1, 2, 3)},
    **{f"bool array{d}": _whole_array(d, types.boolean) for d in (1, 2, 3)},
    "lookup": Reader(FLOATS, lambda block, slot, at: floats(block.cell[slot])),
    "places": Reader(INTS, lambda block, slot, at: ints(block.cell[slot])),
    "none": Reader(types.none, lambda block, slot, at: None),
    # From series.
    "out": Reader(OUTPUTS, lambda block, slot, at: Outputs(_at(block, slot, at), block.stride, block.z), True),
    "lanes": Reader(REALS, lambda block, slot, at: load(series(block, slot), at), True),
    "number": Reader(types.float64, lambda block, slot, at: series(block, slot)[at], True),
    "columns": Reader(COLUMNS, lambda block, slot, at: Columns(_at(block, slot, at), block.stride, 0), True),
    "estimates": Reader(COLUMNS, lambda block, slot, at: Columns(_at(block, slot, at), FIELDS * block.stride, 0), True),
    "rng": Reader(GENERATOR, _rng, True),
    # From the block.
    "block": Reader(Block.one, lambda block, slot, at: block),
    "sink": Reader(SINK, _sink, True),
    "sample": Reader(COLUMNS, _sample, True),
    "values": Reader(types.float64[::1], _values, True),
    "scratch": Reader(FLOATS, lambda block, slot, at: block.scratch),
    "room": Reader(FLOATS, lambda block, slot, at: block.room),
}


def argument_type(kind: str) -> types.Type:
    return _READERS[kind].result


def readers(kinds: tuple[str, ...]) -> list[Reader | None]:
    """The kinds "stream" and "given" have none, since the stage itself supplies them."""
    return [_READERS.get(kind) for kind in kinds]
