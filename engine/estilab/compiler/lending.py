"""Data sets of any type, copied or lent by address between stages."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed

from estilab.compiler import by_type, emitted
from estilab.compiler.options import builtin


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


@emitted(lambda data: owned_type(data)(data))
def copied(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A copy of a data set, with contiguous arrays."""

    def copy(kind: Any, value: Any) -> Any:
        return context.compile_internal(builder, lambda x: x.copy(), owned_type(kind)(kind), [value])

    return _map_arrays(context, builder, signature.args[0], values[0], copy)


@by_type
def owned(data: Any) -> Any:
    """The data set itself, or a copy if it is strided or read-only."""
    if not is_data(data):
        raise TypingError(f"a compiled model must return an array or a named tuple of arrays, not {data}")
    return (lambda data: data) if owned_type(data) == data else (lambda data: copied(data))


def _uncounted(context: Any, builder: Any, kind: Any, data: Any) -> Any:
    def view(kind: Any, value: Any) -> Any:
        array = context.make_array(kind)(context, builder, value)
        array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
        return array._getvalue()

    return _map_arrays(context, builder, kind, data, view)


@emitted(lambda data: types.int64(data))
def lend(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of a view that counts no references, so that an exception cannot leak the data."""
    view = _uncounted(context, builder, signature.args[0], values[0])
    return builder.ptrtoint(cgutils.alloca_once_value(builder, view), ir.IntType(64))


def uncounted(data: Any) -> Any:
    """In a kernel, a view that is free to pass around. Keep the data alive for as long as it is used."""
    return data


builtin(
    uncounted,
    lambda data: data(data),
    lambda context, builder, form, values: _uncounted(context, builder, form.args[0], values[0]),
)


def borrower(kind: Any) -> Any:
    """A kernel function that reads the data set at an address."""

    @emitted(lambda place: kind(types.int64))
    def borrow(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()))
        return impl_ret_borrowed(context, builder, kind, data)

    return borrow


@emitted(lambda optional: optional.type(optional.type))
def present(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The value of an optional that is not None."""
    return impl_ret_borrowed(context, builder, signature.return_type, values[0])
