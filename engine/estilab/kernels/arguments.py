"""How a stage fetches its function's arguments. Each kind of argument has a type and a reader.

A stage's code depends on the kinds alone. Where each value lies is in the step, read at run time.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.cpython.unicode import PY_UNICODE_4BYTE_KIND
from numba.extending import intrinsic, overload

from estilab.kernels.block import FIELDS, Block, series
from estilab.kernels.compiler import OPTIONS, inline
from estilab.kernels.estimate_type import interval
from estilab.kernels.generator import GENERATOR, generator
from estilab.kernels.lanes import LANES, REALS, Lanes, reals
from estilab.kernels.memory import FLOATS, Floats, floats, ints, load, local, offset, store

ARRAY_HEADER = 3  # an array's extents, as floats, lie before its elements
_INLINE = {"forceinline": True, **OPTIONS}
_one_for_each_lane = local(types.float64, LANES)


class Columns(NamedTuple):
    """Lanes at regular distances: the components of a vector statistic, or a group of data sets."""

    start: Floats
    stride: int
    size: int


class Sink(NamedTuple):
    """Where a sampler puts observations, by `data[i] = x`. It drops them if no step reads them."""

    start: Floats
    size: int
    trials: int  # how many contiguous data sets to fill; 0 for interleaved ones


class Outputs(NamedTuple):
    """Where a formula for a vector puts its components, by `out[i] = Estimate(...)`."""

    start: Floats
    stride: int
    z: float


OUTPUTS = types.NamedTuple((FLOATS, types.int64, types.float64), Outputs)
COLUMNS = types.NamedTuple((FLOATS, types.int64, types.int64), Columns)
SINK = types.NamedTuple((FLOATS, types.int64, types.int64), Sink)


@overload(operator.setitem, jit_options=_INLINE, strict=False)
def _put(place: Any, i: Any, x: Any) -> Any:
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
def put_estimate(out: Outputs, number: int, estimate: Any) -> None:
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
    return vector[i]


@overload(component, jit_options=_INLINE, strict=False)
def _component(vector: Any, i: Any) -> Any:
    return lambda vector, i: load(vector.start, i * vector.stride)


@intrinsic
def _string(typer: Any, code_points: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        text.data, text.length = builder.bitcast(values[0], cgutils.voidptr_t), values[1]
        text.kind, text.hash = text.kind.type(PY_UNICODE_4BYTE_KIND), text.hash.type(-1)
        return text._getvalue()

    return types.unicode_type(code_points, types.int64), emit


def _text(block: Block, slot: int, at: int) -> str:
    place = ints(block.cell[slot])
    return _string(offset(place, 1), place[0])


def _array(dimensions: int) -> tuple[Any, Any]:
    def read(block: Block, slot: int, at: int) -> Any:
        place = offset(floats(block.cell), slot)
        shape = (int(place[0]), int(place[1]), int(place[2]))
        return carray(offset(place, ARRAY_HEADER), shape[:dimensions])

    return types.Array(types.float64, dimensions, "C"), read


def _own_array(dimensions: int) -> tuple[Any, Any]:
    kind, read = _array(dimensions)
    shared = inline(read)
    return kind, lambda block, slot, at: shared(block, slot, at).copy()


def _sink(block: Block, slot: int, at: int) -> Sink:
    done = at - block.at
    return Sink(offset(block.data, done * block.size), block.size, block.by_trial * min(block.count - done, LANES))


def _values(block: Block, slot: int, at: int) -> Any:
    """The current trial's observations, made contiguous."""
    trial, size = at - block.at, block.size
    if block.by_trial:
        return carray(offset(block.data, trial * size), size)
    lane = np.uint64(trial) % np.uint64(LANES)
    source, copy = offset(block.data, (trial - np.int64(lane)) * size + np.int64(lane)), offset(block.data, -size)
    for i in range(size):
        copy[i] = source[i * LANES]
    return carray(copy, size)


def _rng(block: Block, slot: int, at: int) -> Any:
    for i in range(4):
        block.generator[i] = ints(series(block, slot + i))[at]
    block.generator[4] = 0
    return generator(block.generator)


_READERS: dict[str, tuple[Any, Any]] = {
    # From the cell's record.
    "float": (types.float64, lambda block, slot, at: floats(block.cell)[slot]),
    "int": (types.int64, lambda block, slot, at: block.cell[slot]),
    "bool": (types.boolean, lambda block, slot, at: block.cell[slot] != 0),
    "text": (types.unicode_type, _text),
    **{f"array{d}": _array(d) for d in (1, 2, 3)},
    **{f"own array{d}": _own_array(d) for d in (1, 2, 3)},  # users' code may write to its arguments
    "table": (FLOATS, lambda block, slot, at: floats(block.cell[slot])),
    "none": (types.none, lambda block, slot, at: None),
    # From series.
    "out": (OUTPUTS, lambda block, slot, at: Outputs(offset(series(block, slot), at), block.stride, block.z)),
    "lanes": (REALS, lambda block, slot, at: load(series(block, slot), at)),
    "number": (types.float64, lambda block, slot, at: series(block, slot)[at]),
    "columns": (COLUMNS, lambda block, slot, at: Columns(offset(series(block, slot), at), block.stride, 0)),
    "estimates": (
        COLUMNS,
        lambda block, slot, at: Columns(offset(series(block, slot), at), FIELDS * block.stride, 0),
    ),
    "rng": (GENERATOR, _rng),
    # From the block.
    "at": (types.int64, lambda block, slot, at: at),
    "block": (Block.one, lambda block, slot, at: block),
    "sink": (SINK, _sink),
    "sample": (
        COLUMNS,
        lambda block, slot, at: Columns(offset(block.data, (at - block.at) * block.size), LANES, block.size),
    ),
    "values": (types.float64[::1], _values),
    "scratch": (FLOATS, lambda block, slot, at: block.scratch),
    "tables": (FLOATS, lambda block, slot, at: block.tables),
}


def argument_type(kind: str) -> Any:
    return _READERS[kind][0]


_BY_TRIAL = ("out", "lanes", "number", "columns", "estimates", "rng", "at", "sink", "sample", "values")


def _read(context: Any, builder: Any, kind: str, number: int, block: Any, slots: Any, at: Any) -> Any:
    member, function = _READERS[kind]
    form = member(Block.one, types.int64, types.int64)
    compiled = context.compile_subroutine(builder, function, form)
    return context.call_internal(
        builder, compiled.fndesc, form, [block, builder.load(cgutils.gep(builder, slots, number)), at]
    )


def reader(kinds: tuple[str, ...]) -> Any:
    """A kernel function of (block, step's slots, place in the series, given) that returns the arguments.

    The kinds "stream" and "given" stand for the value that the stage itself supplies.
    """

    @intrinsic
    def read(typer: Any, block: Any, slots: Any, at: Any, given: Any) -> Any:
        result = types.Tuple([argument_type(kind) if kind in _READERS else given for kind in kinds])

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for _ in (kind for kind in kinds if kind not in _READERS):
                context.nrt.incref(builder, given, values[3])
            items = [
                _read(context, builder, k, i, *values[:3]) if k in _READERS else values[3] for i, k in enumerate(kinds)
            ]
            return context.make_tuple(builder, result, items)

        return result(block, slots, types.int64, given), emit

    return read


def rereader(kinds: tuple[str, ...]) -> Any:
    """As `reader`, given earlier arguments: it keeps the cell's, so that a loop can hoist what follows from them."""

    @intrinsic
    def reread(typer: Any, block: Any, slots: Any, at: Any, earlier: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = values[3]
            for i in (i for i, kind in enumerate(kinds) if kind in _BY_TRIAL):
                result = builder.insert_value(result, _read(context, builder, kinds[i], i, *values[:3]), i)
            return result

        return earlier(block, slots, types.int64, earlier), emit

    return reread
