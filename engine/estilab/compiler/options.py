"""How functions are compiled, and for which processor."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from typing import Any, Protocol, TypeVar

import numba
from numba import types
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, models, overload, register_jitable, register_model

Compilable = TypeVar("Compilable", bound=Callable[..., Any])

# No fastmath: NaN checks must survive, and a formula must round alike wherever it is inlined.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {"forceinline": True, **OPTIONS}


class Compiling(Protocol):
    def __call__(self, function: Compilable) -> Compilable: ...


# Each of these makes a function callable from kernels. It stays plain Python too.
jitable: Compiling = register_jitable(**OPTIONS)
inline: Compiling = register_jitable(**INLINED)  # for a small one
lean: Compiling = register_jitable(_nrt=False, **OPTIONS)  # for one that allocates nothing, and so counts no references
bounds_checked: Compiling = register_jitable(boundscheck=True, **INLINED)  # for one that takes a user's index
# As `lean`, for one whose time goes in the stages that it calls. LLVM would optimise it anew in each caller.
unoptimised: Compiling = register_jitable(_nrt=False, _dbg_optnone=True, no_rewrites=True, **OPTIONS)


def compiled_form(function: Callable[..., Any], literal: bool = False) -> Any:
    """Decorates what chooses a Python function's body in kernels, from the Numba types of its arguments."""
    return overload(function, jit_options=INLINED, strict=False, prefer_literal=literal)


def by_type(choose: Callable[..., Any]) -> Any:
    """A function of kernels alone, whose body `choose` picks from the Numba types of its arguments."""
    return compiled_form(choose)(choose)


def emitted(typed: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Makes a kernel function of one that emits LLVM. `typed` gives its signature, from its arguments' types."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def define(typer: Any, *arguments: Any) -> Any:
            return typed(*arguments), emit

        names = ("typer", *signature(typed).parameters)
        define.__signature__ = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])  # type: ignore[attr-defined]
        define.__name__ = emit.__name__
        return intrinsic(define)

    return decorate


def builtin(
    function: Any, typed: Callable[..., Any], emit: Callable[..., Any], *patterns: Any, literal: bool = False
) -> None:
    """Give a Python function the signature that `typed` chooses, and emit its code: far quicker than an overload.

    `emit` serves the arguments whose classes of types match one of the patterns, or else any.
    With `literal`, `typed` sees the values of constants.
    """

    class Template(AbstractTemplate):
        key, prefer_literal = function, literal

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else typed(*arguments)

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(emit)


def refresh() -> None:
    """Let a compilation that is under way see the functions that have been defined since it began."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()


def call_type(function: Any, *kinds: Any) -> Any:
    """The signature of a kernel function on arguments of those types."""
    typing = cpu_target.typing_context
    typing.refresh()
    return typing.resolve_value_type(function).get_call_type(typing, kinds, {})


def emit_call(context: Any, builder: Any, function: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    signature = call_type(function, *kinds)
    given = [context.cast(builder, *each) for each in zip(values, kinds, signature.args, strict=True)]
    return context.get_function(context.typing_context.resolve_value_type(function), signature)(builder, given)


def held_as(kind: type, form: Callable[[Any, Any], Any]) -> None:
    """Values of that class of Numba types are single LLVM values, whose type is form(manager, Numba type)."""
    register_model(kind)(lambda manager, one: models.PrimitiveModel(manager, one, form(manager, one)))


def processor() -> tuple[str, str, str]:
    """The triple, name and features of the processor that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def threads_have_started() -> bool:
    return numba.np.ufunc.parallel._is_initialized
