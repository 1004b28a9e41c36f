"""The `rng` of users' compiled code: a NumPy Generator whose SFC64 step is inlined, not called."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numba.np.random import generator_core

from estilab.kernels.compiler import OPTIONS
from estilab.kernels.streams import word

STATE_WORDS = 6  # SFC64's four, whether half a word is left over, and that half
_STATE = types.CPointer(types.uint64)
_INLINE = {"forceinline": True, **OPTIONS}


class GeneratorType(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("Generator")
        self.name = "Generator"


GENERATOR = GeneratorType()


@register_model(GeneratorType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: GeneratorType) -> None:
        super().__init__(manager, kind, [("bit_generator", _STATE)])


@intrinsic
def generator(typer: Any, state: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rng = cgutils.create_struct_proxy(GENERATOR)(context, builder)
        rng.bit_generator = values[0]
        return rng._getvalue()

    return GENERATOR(state), emit


def _uint64(bitgen: Any) -> Any:
    return word(bitgen)


def _double(bitgen: Any) -> Any:
    return np.int64(word(bitgen) >> 11) * 2.0**-53


def _uint32(bitgen: Any) -> Any:
    if bitgen[4]:
        bitgen[4] = 0
        return np.uint32(bitgen[5])
    bits = word(bitgen)
    bitgen[4], bitgen[5] = 1, bits >> 32
    return np.uint32(bits)


def _serve(stub: Any, function: Any) -> None:
    overload(stub, jit_options=_INLINE, strict=False)(lambda bitgen: function if bitgen == _STATE else None)


_serve(generator_core.next_uint64, _uint64)
_serve(generator_core.next_double, _double)
_serve(generator_core.next_uint32, _uint32)
