"""Library code that is compiled once and cached, and not again within each function that calls it."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib import import_module
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_new_ref

from estilab.compiler.cache import Kernel, identity, kernel
from estilab.compiler.options import Compiling, builtin, emitted
from estilab.compiler.symbols import external

VECTOR, MATRIX = (types.Array(types.float64, ndim, "A", readonly=True) for ndim in (1, 2))  # of any layout
ROW = types.Array(types.float64, 1, "C", readonly=True)
NEW_VECTOR, NEW_MATRIX = types.float64[::1], types.float64[:, ::1]


def native_address(module: str, name: str) -> int:
    return getattr(import_module(module), name).compiled().native_address


def linked(signature: Any, python: bool = False, keeps_loops: bool = False, allocates: bool = True) -> Compiling:
    """Decorates a function of a module. With `python`, Python can call it too, on arguments of just those types."""

    def decorate(function: Any) -> Any:
        @cache
        def compiled() -> Kernel:
            options = {"python": python, "keeps_loops": keeps_loops, "_nrt": allocates}
            return kernel(identity(function), lambda: function, signature, **options)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if not python:
                raise TypeError(f"{function.__name__} exists only in compiled code")
            return compiled()(*arguments)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention, result = context.call_conv, signature.return_type
            kind = convention.get_function_type(result, signature.args)
            callee = external(builder, kind, native_address, function.__module__, function.__name__)
            status, value = convention.call_function(builder, callee, result, signature.args, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return impl_ret_new_ref(context, builder, result, value)

        call.compiled = compiled  # type: ignore[attr-defined]
        builtin(call, lambda *_: signature, emit)
        return call

    return decorate


def stage_address(module: str, name: str) -> int:
    return getattr(import_module(module), name).compiled().address


def _address(builder: Any, finder: Callable[..., int], *arguments: str) -> Any:
    return builder.ptrtoint(external(builder, ir.FunctionType(ir.VoidType(), []), finder, *arguments), ir.IntType(64))


def address_of_stage(stage: Callable[..., int]) -> Any:
    """A kernel function that gives the address of a linked function, for `call`."""

    @emitted(lambda: types.int64())
    def address(context: Any, builder: Any, *_: Any) -> Any:
        return _address(builder, stage_address, stage.__module__, stage.__name__)

    return address


def _may_be(kind: Any, value: object) -> bool:
    if isinstance(kind, types.Literal):
        return kind.literal_value == value
    return isinstance(kind, types.Optional) or isinstance(kind, types.NoneType) == (value is None)


def address_by(finder: Callable[..., int], choices: Sequence[tuple[object, ...]]) -> Callable[..., int]:
    """A function, of Python and of kernels, that gives the address finder(*choice). It takes the choice's place.

    It also takes the options that led to the choice. Where those are constants, no other choice is compiled.
    """

    @cache
    def address(place: int, *_: object) -> int:
        return finder(*map(str, choices[place]))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = ir.IntType(64)(0)
        for place, choice in enumerate(choices):
            if all(map(_may_be, signature.args[1:], choice)):
                is_chosen = builder.icmp_signed("==", values[0], values[0].type(place))
                found = builder.select(is_chosen, _address(builder, finder, *map(str, choice)), found)
        return found

    builtin(address, lambda _, *options: types.int64(types.int64, *options), emit, literal=True)
    return address
