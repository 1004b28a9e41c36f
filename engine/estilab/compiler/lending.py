"""Data sets of any type, copied or lent by address between stages."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from estilab.compiler.options import by_type


def _map_arrays(context: Any, builder: Any, kind: Any, value: Any, change: Callable[[Any, Any], Any]) -> Any:
    """A data set of the owned type, with each of its arrays changed."""
    if isinstance(kind, types.Array):
        return change(kind, value)
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        items = [_map_arrays(context, builder, member, item, change) for member, item in members]
        return context.make_tuple(builder, owned_type(kind), items)
    return value


def is_data(kind: Any) -> bool:
    """Whether compiled steps can be lent a data set of this type."""
    if isinstance(kind, types.BaseTuple):
        return all(map(is_data, kind))
    return isinstance(kind, types.Array | types.Number | types.Boolean)


def owned_type(kind: Any) -> Any:
    """The type of a data set whose arrays are contiguous and writable."""
    if isinstance(kind, types.Array):
        return types.Array(kind.dtype, kind.ndim, "C")
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([owned_type(m) for m in kind], getattr(kind, "instance_class", None))
    return types.unliteral(kind)


@intrinsic
def copied(typer: Any, data: Any) -> Any:
    """A copy of a data set, with contiguous arrays."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def copy(kind: Any, value: Any) -> Any:
            return context.compile_internal(builder, lambda x: x.copy(), owned_type(kind)(kind), [value])

        return _map_arrays(context, builder, data, values[0], copy)

    return owned_type(data)(data), emit


@by_type
def owned(data: Any) -> Any:
    """The data set itself, or a copy if it is strided or read-only."""
    if not is_data(data):
        raise TypingError(f"a compiled model must return an array or a named tuple of arrays, not {data}")
    return (lambda data: data) if owned_type(data) == data else (lambda data: copied(data))


@intrinsic
def lend(typer: Any, data: Any) -> Any:
    """The address of a view that counts no references, so that an exception cannot leak the data."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def uncounted(kind: Any, value: Any) -> Any:
            array = context.make_array(kind)(context, builder, value)
            array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
            return array._getvalue()

        view = _map_arrays(context, builder, data, values[0], uncounted)
        return builder.ptrtoint(cgutils.alloca_once_value(builder, view), ir.IntType(64))

    return types.int64(data), emit


def borrower(kind: Any) -> Any:
    """A kernel function that reads the data set at an address."""

    @intrinsic
    def borrow(typer: Any, place: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()))
            return impl_ret_borrowed(context, builder, kind, data)

        return kind(types.int64), emit

    return borrow


@intrinsic
def present(typer: Any, optional: Any) -> Any:
    """The value of an optional that is not None."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, optional.type, values[0])

    return optional.type(optional.type), emit
