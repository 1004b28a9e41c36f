"""Frozen dataclasses in compiled code, with their properties and methods, so that results read as they do in Python."""

import operator
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

from numba import typeof, types
from numba.core.imputils import impl_ret_borrowed, lower_builtin, lower_constant, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model, typeof_impl

from estilab.compiler.forms import Form, FormType, MethodType, dispatcher, plain_form
from estilab.compiler.options import builtin, call_type, emit_call
from estilab.compiler.wording import Unsupported

Class = TypeVar("Class", bound=type)


class InstanceType(types.IterableType):
    """It can be unpacked if its class has the property `unpacked`, which is a tuple of one type."""

    def __init__(self, of: Any, members: tuple[Any, ...]) -> None:
        self.of, self.members = of, dict(zip((f.name for f in fields(of)), members, strict=True))
        self.description = f"a {of.__name__}"
        super().__init__(f"{of.__qualname__}({', '.join(map(str, members))})")

    @property
    def key(self) -> tuple[Any, ...]:
        return self.of, *self.members.values()

    @property
    def iterator_type(self) -> Any:
        return _Attributes.generic_resolve(None, self, "unpacked").iterator_type

    def getter(self, name: str) -> Any:
        return dispatcher(getattr(self.of, name).fget)


@register_model(InstanceType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: InstanceType) -> None:
        super().__init__(manager, kind, list(kind.members.items()))


@cache
def _method(of: type, name: str) -> Any:
    function = getattr(of, name)
    return function if isinstance(function, Form) else plain_form(f"{of.__name__}.{name}", function)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = InstanceType

    def generic_resolve(self: Any, kind: InstanceType, name: str) -> Any:
        if name in kind.members:
            return kind.members[name]
        if isinstance(getattr(kind.of, name, None), property):
            return call_type(kind.getter(name), kind).return_type
        if hasattr(kind.of, name) and not name.startswith("__"):
            return MethodType(FormType(_method(kind.of, name)), kind)
        if name.startswith("__"):  # Numba asks
            return None
        known = ", ".join(x for x in (*kind.members, *dir(kind.of)) if not x.startswith("_") and x != "unpacked")
        raise Unsupported(f"compiled, {kind.description} has no `{name}`. It has {known}")


@lower_getattr_generic(InstanceType)
def _attribute(context: Any, builder: Any, kind: InstanceType, value: Any, name: str) -> Any:
    if name not in kind.members:
        return emit_call(context, builder, kind.getter(name), [kind], [value])
    member = builder.extract_value(value, list(kind.members).index(name))
    return impl_ret_borrowed(context, builder, kind.members[name], member)


@lower_builtin("getiter", InstanceType)
def _iterator(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (kind,) = signature.args
    items = _attribute(context, builder, kind, values[0], "unpacked")
    of_items = signature.return_type(signature.return_type.container)
    return context.get_function("getiter", of_items)(builder, [items])


def _item_type(kind: Any, index: Any) -> Any:
    if isinstance(kind, InstanceType) and hasattr(kind.of, "__getitem__"):
        return call_type(dispatcher(kind.of.__getitem__), kind, types.unliteral(index))
    return None


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return emit_call(context, builder, dispatcher(signature.args[0].of.__getitem__), signature.args, values)


builtin(operator.getitem, _item_type, _item, (InstanceType, types.Any))


def _assembled(context: Any, builder: Any, kind: InstanceType, values: Any) -> Any:
    return impl_ret_borrowed(context, builder, kind, context.make_tuple(builder, kind, values))


@lower_constant(InstanceType)
def _constant(context: Any, builder: Any, kind: InstanceType, instance: Any) -> Any:
    values = [context.get_constant_generic(builder, of, getattr(instance, name)) for name, of in kind.members.items()]
    return _assembled(context, builder, kind, values)


def compiled_class(of: Class) -> Class:
    """Compiled code makes an instance by giving every field in order."""

    def typed(*members: Any) -> Any:
        members = tuple(map(types.unliteral, members))
        return InstanceType(of, members)(*members)

    builtin(of, typed, lambda context, builder, form, values: _assembled(context, builder, form.return_type, values))
    typeof_impl.register(of)(lambda x, _: InstanceType(of, tuple(typeof(getattr(x, f.name)) for f in fields(x))))
    return of
