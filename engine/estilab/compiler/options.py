"""How functions are compiled, and for which processor."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any, Protocol, TypeVar

import numba
from numba.core.registry import cpu_target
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
# As `lean`, for one whose time goes in the stages that it calls. LLVM would optimise it anew in each caller.
unoptimised: Compiling = register_jitable(_nrt=False, _dbg_optnone=True, no_rewrites=True, **OPTIONS)


def compiled_form(function: Callable[..., Any]) -> Any:
    """Decorates what chooses a Python function's body in kernels, from the Numba types of its arguments."""
    return overload(function, jit_options=INLINED, strict=False)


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


def held_as(kind: type, form: Callable[[Any, Any], Any]) -> None:
    """Values of that class of Numba types are single LLVM values, whose type is form(manager, Numba type)."""
    register_model(kind)(lambda manager, one: models.PrimitiveModel(manager, one, form(manager, one)))


def processor() -> tuple[str, str, str]:
    """The triple, name and features of the processor that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def threads_have_started() -> bool:
    return numba.np.ufunc.parallel._is_initialized
