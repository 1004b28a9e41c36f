"""Named tuples that are passed by address. By value, a tuple of arrays costs some fifty words in every call."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from estilab.compiler import emitted, held_as

ROOM = 96  # floats, for a stored tuple


class ReferenceType(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


held_as(ReferenceType, lambda manager, kind: manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = ReferenceType

    def generic_resolve(self, kind: ReferenceType, name: str) -> Any:
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(ReferenceType)
def _field(context: Any, builder: Any, kind: ReferenceType, pointer: Any, name: str) -> Any:
    place = kind.target.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, place))
    return impl_ret_borrowed(context, builder, kind.target[place], value)


@emitted(lambda value, room: ReferenceType(value)(value, room))
def stored(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A tuple that reads like `value`, but lies in `room`. It keeps none of its arrays alive."""
    assert context.get_abi_sizeof(values[0].type) <= 8 * ROOM
    pointer = builder.bitcast(values[1], values[0].type.as_pointer())
    builder.store(values[0], pointer)
    return pointer
