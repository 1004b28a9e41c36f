"""The `rng` of users' compiled code: a NumPy Generator whose SFC64 step is inlined, not called."""

from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import models, overload_method, register_model
from numba.np.random import distributions, generator_core
from numba.np.random._constants import ki_double, wi_double

from estilab.compiler import OPTIONS, Lanes, Pointer, array_start, compiled_form, emitted, inline, local

_STATE = types.CPointer(types.uint64)
single_stream, single_float = local(types.uint64, 4), local(types.float64, 1)


class GeneratorType(types.NumPyRandomGeneratorType):
    """All of Numba's distributions, on a pointer to the state."""

    def __init__(self) -> None:
        super().__init__(type(self).__name__)
        self.name = type(self).__name__


class QuickGeneratorType(GeneratorType):
    """The same numbers, with the normal's usual case inlined."""


GENERATOR = QuickGeneratorType()
rng_method = partial(overload_method, QuickGeneratorType, jit_options=OPTIONS, strict=False)


@register_model(GeneratorType)
@register_model(QuickGeneratorType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: GeneratorType) -> None:
        super().__init__(manager, kind, [("bit_generator", _STATE)])


def _maker(kind: GeneratorType) -> Any:
    @emitted(lambda state: kind(state))
    def make(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rng = cgutils.create_struct_proxy(kind)(context, builder)
        rng.bit_generator = values[0]
        return rng._getvalue()

    return make


generator, _general = _maker(GENERATOR), _maker(GeneratorType())
standard = inline(lambda rng: _general(rng.bit_generator))  # the same stream, with Numba's own methods


@inline
def word(stream: Pointer) -> Lanes:
    """SFC64's next 64 bits, of lanes or of a single stream."""
    a, b, c, counter = stream[0], stream[1], stream[2], stream[3]
    result = a + b + counter
    stream[0] = b ^ (b >> 11)
    stream[1] = c + (c << 3)
    stream[2] = ((c << 24) | (c >> 40)) + result
    stream[3] = counter + np.uint64(1)
    return result


@inline
def _fill_normal(state: Any, out: Any, size: int) -> None:
    """NumPy's ziggurat accepts 99% of words at once. Any other word is left for Numba's routine to draw."""
    held = single_stream()
    for j in range(4):
        held[j] = state[j]
    for i in range(size):
        bits = np.int64(held[0] + held[1] + held[3])
        layer, magnitude = np.uint64(bits & 0xFF), (bits >> 9) & 0xFFFFFFFFFFFFF
        if magnitude < np.int64(ki_double[layer]):
            word(held)
            sign = -((bits >> 8) & 1)
            out[i] = ((magnitude ^ sign) - sign) * wi_double[layer]
        else:
            for j in range(4):
                state[j] = held[j]
            out[i] = distributions.random_standard_normal(state)
            for j in range(4):
                held[j] = state[j]
    for j in range(4):
        state[j] = held[j]


@rng_method("standard_normal")
def _standard_normal(rng: Any, size: Any = None, dtype: Any = None) -> Any:
    def one(rng: Any, size: Any = None, dtype: Any = None) -> float:
        out = single_float()
        _fill_normal(rng.bit_generator, out, 1)
        return out[0]

    def many(rng: Any, size: Any = None, dtype: Any = None) -> np.ndarray:
        out = np.empty(size)
        _fill_normal(rng.bit_generator, array_start(out), out.size)
        return out

    if not cgutils.is_nonelike(dtype):
        return lambda rng, size=None, dtype=None: standard(rng).standard_normal(size, dtype)
    return one if cgutils.is_nonelike(size) else many


def _uint32(bitgen: Any) -> Any:
    """As in NumPy, the fifth word says whether half a word is left over, and holds that in its upper half."""
    if bitgen[4] & 1:
        bitgen[4] -= np.uint64(1)
        return np.uint32(bitgen[4] >> 32)
    bits = word(bitgen)
    bitgen[4] = bits >> 32 << 32 | 1
    return np.uint32(bits)


def _serve(stub: Any, function: Any) -> None:
    compiled_form(stub)(lambda bitgen: function if bitgen == _STATE else None)


_serve(generator_core.next_uint64, lambda bitgen: word(bitgen))
_serve(generator_core.next_double, lambda bitgen: np.int64(word(bitgen) >> 11) * 2.0**-53)
_serve(generator_core.next_uint32, _uint32)
