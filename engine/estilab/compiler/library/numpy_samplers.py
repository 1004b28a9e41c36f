"""NumPy's own samplers, linked by symbol from the C interface that it exports for this purpose.

They cannot draw other numbers than NumPy does, whatever its version, and code that calls them can still be cached.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.random import _generator

from estilab.compiler import address, aligned, emitted
from estilab.compiler.symbols import external

# A generator's memory: SFC64's state as NumPy lays it out, its `bitgen_t`, and room for its `binomial_t`.
STATE_WORDS, _INTERFACE_WORDS, _BINOMIAL_WORDS = 5, 5, 24
WHOLE = ("binomial", "geometric", "hypergeometric", "logseries", "negative_binomial", "poisson", "zipf")


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def address_of_sampler(name: str) -> int:
    return _address(getattr(ctypes.CDLL(_generator.__file__), f"random_{name}"))


def new_generator() -> np.ndarray:
    memory = aligned(STATE_WORDS + _INTERFACE_WORDS + _BINOMIAL_WORDS).view(np.int64)
    steps = np.random.SFC64(0).ctypes
    functions = map(_address, (steps.next_uint64, steps.next_uint32, steps.next_double, steps.next_uint64))
    memory[STATE_WORDS : STATE_WORDS + _INTERFACE_WORDS] = address(memory), *functions
    return memory


def sampler(name: str, count: int) -> Any:
    """A kernel function of an rng and three numbers, of which the sampler takes the first `count`."""
    real, whole = types.float64, types.int64
    result = whole if name in WHOLE else real
    kinds = {"binomial": (whole, real, real), "hypergeometric": (whole,) * 3}.get(name, (real,) * 3)

    @emitted(lambda rng, a, b, c: result(rng, *kinds))
    def draw(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state, parameters = builder.extract_value(values[0], 0), list(values[1 : 1 + count])
        if name == "binomial":  # it takes p first, and keeps its set-up from one call to the next
            parameters = [*parameters[::-1], cgutils.gep(builder, state, STATE_WORDS + _INTERFACE_WORDS)]
        arguments = [cgutils.gep(builder, state, STATE_WORDS), *parameters]
        kind = ir.FunctionType(context.get_value_type(result), [argument.type for argument in arguments])
        return builder.call(external(builder, kind, address_of_sampler, name), arguments)

    return draw


def routine(name: str, result: Any) -> Any:
    """A kernel function of an rng, and a tuple of the whole numbers and addresses that NumPy's routine takes."""

    @emitted(lambda rng, given: result(rng, given))
    def run(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state = builder.extract_value(values[0], 0)
        arguments = [cgutils.gep(builder, state, STATE_WORDS), *cgutils.unpack_tuple(builder, values[1])]
        kind = ir.FunctionType(context.get_value_type(result), [argument.type for argument in arguments])
        return builder.call(external(builder, kind, address_of_sampler, name), arguments)

    return run
