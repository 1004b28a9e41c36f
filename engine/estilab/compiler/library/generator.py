"""The `rng` of users' compiled code: a NumPy Generator whose SFC64 step is inlined, not called."""

from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import models, overload_method, register_model
from numba.np.random import distributions, generator_core
from numba.np.random._constants import ke_double, ki_double, we_double, wi_double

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
def _normal_at_once(bits: int) -> tuple[Any, float]:
    layer, magnitude, sign = np.uint64(bits & 0xFF), (bits >> 9) & 0xFFFFFFFFFFFFF, -((bits >> 8) & 1)
    return magnitude < np.int64(ki_double[layer]), ((magnitude ^ sign) - sign) * wi_double[layer]


@inline
def _exponential_at_once(bits: int) -> tuple[Any, float]:
    layer, magnitude = np.uint64((bits >> 3) & 0xFF), (bits >> 11) & 0x1FFFFFFFFFFFFF
    return magnitude < np.int64(ke_double[layer]), magnitude * we_double[layer]


def _add_ziggurat(name: str, at_once: Any, in_full: Any, by_numba: Any) -> None:
    """NumPy's ziggurats accept 99% of words at once. Any other word is left for Numba's routine to draw."""

    @inline
    def fill(state: Any, out: Any, size: int) -> None:
        held = single_stream()
        for j in range(4):
            held[j] = state[j]
        for i in range(size):
            is_accepted, out[i] = at_once(np.int64(held[0] + held[1] + held[3]))
            if is_accepted:
                word(held)
            else:
                for j in range(4):
                    state[j] = held[j]
                out[i] = in_full(state)
                for j in range(4):
                    held[j] = state[j]
        for j in range(4):
            state[j] = held[j]

    def one(rng: Any, size: Any = None, dtype: Any = None, method: Any = None) -> float:
        out = single_float()
        fill(rng.bit_generator, out, 1)
        return out[0]

    def many(rng: Any, size: Any = None, dtype: Any = None, method: Any = None) -> np.ndarray:
        out = np.empty(size)
        fill(rng.bit_generator, array_start(out), out.size)
        return out

    @rng_method(name)
    def choose(rng: Any, size: Any = None, dtype: Any = None, method: Any = None) -> Any:
        if cgutils.is_nonelike(dtype) and cgutils.is_nonelike(method):
            return one if cgutils.is_nonelike(size) else many
        return by_numba(dtype, method)


def _other_normal(_: Any, method: Any) -> Any:
    if not cgutils.is_nonelike(method):
        return None
    return lambda rng, size=None, dtype=None, method=None: standard(rng).standard_normal(size, dtype)


def _other_exponential(dtype: Any, method: Any) -> Any:
    if cgutils.is_nonelike(dtype):
        return lambda rng, size=None, dtype=None, method=None: standard(rng).standard_exponential(size, method=method)
    if cgutils.is_nonelike(method):
        return lambda rng, size=None, dtype=None, method=None: standard(rng).standard_exponential(size, dtype)
    return lambda rng, size=None, dtype=None, method=None: standard(rng).standard_exponential(size, dtype, method)


_add_ziggurat("standard_normal", _normal_at_once, distributions.random_standard_normal, _other_normal)
_add_ziggurat(
    "standard_exponential", _exponential_at_once, distributions.random_standard_exponential, _other_exponential
)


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
