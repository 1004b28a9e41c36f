"""NumPy's own samplers, linked by symbol from the C interface that it exports for this purpose.

They cannot draw other numbers than NumPy does, whatever its version, and code that calls them can still be cached.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numpy.random import _generator

from estilab.compiler import address, aligned, emitted

# A generator's memory: SFC64's state as NumPy lays it out, its `bitgen_t`, and room for its `binomial_t`.
STATE_WORDS, _INTERFACE_WORDS, _BINOMIAL_WORDS = 5, 5, 24
_REAL = (
    *("beta", "chisquare", "f", "gamma", "gumbel", "laplace", "logistic", "lognormal", "noncentral_chisquare"),
    *("noncentral_f", "pareto", "power", "rayleigh", "standard_t", "triangular", "vonmises"),
    *("wald", "weibull"),
)
WHOLE = ("binomial", "geometric", "hypergeometric", "logseries", "negative_binomial", "poisson", "zipf")


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _link() -> None:
    library = ctypes.CDLL(_generator.__file__)
    for name in (*_REAL, *WHOLE):
        binding.add_symbol(f"numpy_random_{name}", _address(getattr(library, f"random_{name}")))


_link()  # before any cached code that calls them is loaded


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
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"numpy_random_{name}"), arguments)

    return draw
