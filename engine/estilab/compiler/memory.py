"""Named records and typed pointers, which let separately compiled stages share memory."""

import ctypes
import operator
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.cpython.unicode import PY_UNICODE_4BYTE_KIND
from numba.extending import intrinsic, models, register_model, type_callable
from numba.np.arrayobj import _empty_nd_impl

from estilab.compiler.lanes import LANES, MASK, REALS, WORDS, Lanes, splat
from estilab.compiler.options import builtin, emitted, held_as, inline

_BYTES = ir.IntType(8).as_pointer()


class RecordType(types.Record):
    """Numba's record, with pointers allowed among its fields, which NumPy has no dtype for."""

    def __init__(self, name: str, kinds: dict[str, Any]) -> None:
        fields = [(key, {"type": kinds[key], "offset": 8 * i}) for i, key in enumerate(kinds)]
        super().__init__(fields, 8 * len(kinds), True)
        self.name = name

    @property
    def dtype(self) -> np.dtype:
        return np.dtype([(name, "f8" if kind == types.float64 else "i8") for name, kind in self.members])


class RecordsType(types.Type):
    """A pointer to an array of records."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Records({record})")


register_model(RecordType)(models.RecordModel)
held_as(RecordsType, lambda manager, kind: _BYTES)


@type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    return lambda records, index: records.record if isinstance(records, RecordsType) else None


@lower_builtin(operator.getitem, RecordsType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    offset = builder.mul(values[1], values[1].type(signature.return_type.size))
    return builder.bitcast(builder.gep(values[0], [offset]), context.get_value_type(signature.return_type))


FLOATS, INTS = types.CPointer(types.float64), types.CPointer(types.int64)
LANE_ARRAY = types.CPointer(REALS)
Element = TypeVar("Element")


class Pointer(Protocol[Element]):
    """For type checkers: memory that only compiled code reads."""

    def __getitem__(self, place: int) -> Element: ...
    def __setitem__(self, place: int, value: Element) -> None: ...


Floats: TypeAlias = Pointer[float]
Ints: TypeAlias = Pointer[int]
LaneArray: TypeAlias = Pointer[Lanes]
_FIELD_TYPES = {int: types.int64, float: types.float64, Floats: FLOATS, Ints: INTS, LaneArray: LANE_ARRAY}


class Record:
    """Declares a record of 8-byte fields. Python fills an array of `dtype`, with addresses for pointers.

    A field `Pointer[Other]` points to an array of another record.
    """

    dtype: ClassVar[np.dtype]
    one: ClassVar[Any]
    many: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        kinds = {name: _FIELD_TYPES.get(note) or note.__args__[0].many for name, note in cls.__annotations__.items()}
        cls.one = RecordType(cls.__name__, kinds)
        cls.dtype, cls.many = cls.one.dtype, RecordsType(cls.one)

    @classmethod
    def new(cls) -> np.ndarray:
        """One zeroed record, on cache lines of its own."""
        return aligned(cls.dtype.itemsize // 8).view(cls.dtype)


def address(array: np.ndarray) -> int:
    return array.ctypes.data


def aligned(size: int) -> np.ndarray:
    """Zeroed floats that start on a cache line and share none with their neighbours."""
    raw = np.zeros(size + 16)
    skip = -address(raw) % 64 // 8
    return raw[skip : skip + size]


def pointer_cast(kind: Any) -> Any:
    """A kernel function that reads an address, or any pointer, as a pointer of type `kind`."""

    @emitted(lambda source: kind(source))
    def cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert = builder.inttoptr if isinstance(signature.args[0], types.Integer) else builder.bitcast
        return convert(values[0], context.get_value_type(kind))

    return cast


floats, ints = pointer_cast(FLOATS), pointer_cast(INTS)


@intrinsic
def address_of(typer: Any, record: Any) -> Any:
    return types.int64(record), lambda context, builder, _, values: builder.ptrtoint(values[0], ir.IntType(64))


def local(element: Any, count: int) -> Any:
    """A kernel function that points to room which lasts as long as its caller, in registers if it can."""

    @emitted(lambda: types.CPointer(element)())
    def reserve(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(element), size=count)

    return reserve


def local_record(kind: type[Record]) -> Any:
    """As `local`, for one record, whose fields are not yet set."""

    @emitted(lambda: kind.one())
    def reserve(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.alloca_once(builder, ir.IntType(64), size=kind.dtype.itemsize // 8)
        return builder.bitcast(words, context.get_value_type(kind.one))

    return reserve


_SCRATCH = 2048  # floats. Threads' stacks have half a megabyte or more


@emitted(lambda shape: types.Array(types.float64, len(shape), "C")(types.UniTuple(types.intp, len(shape))))
def scratch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """As np.empty, but on the stack if it is small. It lasts until its caller returns, or comes by this call again."""
    kind, shape = signature.return_type, cgutils.unpack_tuple(builder, values[0])
    room = cgutils.alloca_once(builder, ir.DoubleType(), size=_SCRATCH)
    room.align = 64
    array, size = context.make_array(kind)(context, builder), shape[0].type(8)
    strides: list[Any] = []
    for length in reversed(shape):
        size, strides = builder.mul(size, length), [size, *strides]
    with builder.if_else(builder.icmp_unsigned("<=", size, size.type(8 * _SCRATCH))) as (if_small, if_large):
        with if_small:
            context.populate_array(array, data=room, shape=shape, strides=strides, itemsize=8, meminfo=None)
        with if_large:
            array._setvalue(_empty_nd_impl(context, builder, kind, shape)._getvalue())
    return array._getvalue()


def array_at(place: int, count: int, kind: np.dtype) -> np.ndarray:
    """For Python: the memory at an address."""
    return np.asarray(memoryview((ctypes.c_uint8 * (count * kind.itemsize)).from_address(place))).view(kind)


@intrinsic
def offset(typer: Any, pointer: Any, index: Any) -> Any:
    """The pointer to element `index`."""
    return pointer(pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], values[1:])


@inline
def array_start(array: np.ndarray) -> Floats:
    return floats(array.ctypes.data)


def keep_alive(owner: object) -> None:
    """Numba frees an array after its last use, which a pointer into it is not."""


builtin(keep_alive, lambda owner: types.none(owner), lambda context, *_: context.get_dummy_value())


@inline
def aligned_start(array: np.ndarray) -> Floats:
    """The first element that starts a cache line."""
    return floats((np.int64(array.ctypes.data) + 63) & -64)


_lanes_at = pointer_cast(LANE_ARRAY)


@inline
def lane_array(room: np.ndarray) -> LaneArray:
    """Lanes in an array of floats, which loses up to one of them to alignment."""
    return _lanes_at((np.int64(room.ctypes.data) + 8 * LANES - 1) & (-8 * LANES))


def _below(builder: Any, count: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(ir.IntType(64), LANES), list(range(LANES)))
    return builder.icmp_signed("<", numbers, splat(builder, count))


def _masked(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    function = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function, f"llvm.masked.{name}"), arguments)


def _lanes_of(pointer: Any) -> Any:
    return REALS if pointer == FLOATS else WORDS


def _place(context: Any, builder: Any, pointer: Any, values: Any) -> Any:
    kind = context.get_value_type(_lanes_of(pointer))
    return builder.bitcast(builder.gep(values[0], [values[1]]), kind.as_pointer())


@emitted(lambda pointer, index: _lanes_of(pointer)(pointer, types.intp))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Lanes from consecutive elements."""
    return builder.load(_place(context, builder, signature.args[0], values), align=8)


@emitted(lambda pointer, index, end, padding: REALS(FLOATS, types.intp, types.intp, REALS))
def load_padded(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """As `load`, but it touches no element from `end` on, and pads those lanes."""
    mask = _below(builder, builder.sub(values[2], values[1]))
    arguments = [_place(context, builder, signature.args[0], values), ir.IntType(32)(8), mask, values[3]]
    return _masked(builder, f"load.v{LANES}f64.p0", values[3].type, arguments)


@emitted(lambda pointer, index, value: types.none(pointer, types.intp, _lanes_of(pointer)))
def store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _place(context, builder, signature.args[0], values), align=8)
    return context.get_dummy_value()


@emitted(lambda pointer, indexes: _lanes_of(pointer)(pointer, WORDS))
def gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """One element for each lane's index."""
    kind = context.get_value_type(signature.return_type)
    places = builder.gep(values[0], [ir.IntType(64)(0)])  # llvmlite cannot build one on a vector of indexes
    places.indices, places.type = [values[1]], ir.VectorType(values[0].type, LANES)
    arguments = [places, ir.IntType(32)(8), splat(builder, cgutils.true_bit), ir.Constant(kind, ir.Undefined)]
    return _masked(builder, f"gather.v{LANES}{kind.element.intrinsic_name}.v{LANES}p0", kind, arguments)


@intrinsic
def lanes_below(typer: Any, count: Any) -> Any:
    """The mask of the first `count` lanes."""
    return MASK(types.intp), lambda context, builder, signature, values: _below(builder, values[0])


@emitted(lambda function, first, second: types.int64(types.int64, first, second))
def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Call the stage at an address with two records. Stages return an integer."""
    kind = ir.FunctionType(ir.IntType(64), [value.type for value in values[1:]])
    return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])


@emitted(lambda counter: types.int64(INTS))
def take_ticket(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Add one to a counter that threads share, and return what it was."""
    return builder.atomic_rmw("add", values[0], ir.IntType(64)(1), "monotonic")


@emitted(lambda flag: types.boolean(INTS))
def is_set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read a flag that another thread may set."""
    return cgutils.is_not_null(builder, builder.load_atomic(values[0], "monotonic", 8))


@emitted(lambda code_points, length: types.unicode_type(code_points, types.int64))
def string_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
    text.data, text.length = builder.bitcast(values[0], cgutils.voidptr_t), values[1]
    text.kind, text.hash = text.kind.type(PY_UNICODE_4BYTE_KIND), text.hash.type(-1)
    return text._getvalue()
