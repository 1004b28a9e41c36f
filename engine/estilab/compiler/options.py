"""How functions are compiled, and for which processor."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable

Compilable = TypeVar("Compilable", bound=Callable[..., Any])

# No fastmath: NaN checks must survive, and a formula must round alike wherever it is inlined.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {"forceinline": True, **OPTIONS}


def inline(function: Compilable) -> Compilable:
    """Make a small function callable from kernels, which inline it. It stays plain Python too."""
    return register_jitable(**INLINED)(function)


def jitable(function: Compilable) -> Compilable:
    """Make a function callable from kernels. It stays plain Python too."""
    return register_jitable(**OPTIONS)(function)


def lean(function: Compilable) -> Compilable:
    """As `jitable`, for a function that allocates nothing: it then counts no references to its arrays."""
    return register_jitable(_nrt=False, **OPTIONS)(function)


def compiled_form(function: Callable[..., Any]) -> Any:
    """Decorates what chooses a Python function's body in kernels, from the Numba types of its arguments."""
    return overload(function, jit_options=INLINED, strict=False)


def by_type(choose: Callable[..., Any]) -> Any:
    """A function of kernels alone, whose body `choose` picks from the Numba types of its arguments."""
    return compiled_form(choose)(choose)


def processor() -> tuple[str, str, str]:
    """The triple, name and features of the processor that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def threads_have_started() -> bool:
    return numba.np.ufunc.parallel._is_initialized
