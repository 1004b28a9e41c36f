"""np.log and np.exp of whole arrays on lanes, for users' estimators and log-likelihoods.

They may differ from NumPy's by two ulps, so the functions that draw data keep NumPy's own.
"""

from math import inf
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from estilab.compiler.lanes import LANES, Lanes, mask_bits
from estilab.compiler.maths import exp_bounded, log_positive
from estilab.compiler.memory import array_start, load_padded, store
from estilab.compiler.options import OPTIONS, inline


def _on_lanes(ufunc: Any, quick: Any, low: float, high: float) -> Any:
    """`quick` holds between low and high. An array with any other element goes to NumPy's function."""

    @inline
    def inside(x: Lanes) -> Lanes:
        return (x > low) & (x < high)

    def function(x: Any, out: Any = None) -> Any:
        return ufunc(x, out)

    def on_array(x: np.ndarray, out: Any = None) -> np.ndarray:
        result, strays = np.empty(len(x) + LANES), 0
        for i in range(0, len(x), LANES):
            values = load_padded(array_start(x), i, len(x), 1.0)
            strays |= mask_bits(~inside(values))
            store(array_start(result), i, quick(values))
        return ufunc(x) if strays else result[: len(x)]

    @overload(function, jit_options=OPTIONS, strict=False)
    def choose(x: Any, out: Any = None) -> Any:
        if isinstance(out, types.Array):
            return function
        return on_array if x == types.float64[::1] else lambda x, out=None: ufunc(x)

    return function


_LOG, _EXP = _on_lanes(np.log, log_positive, 2.0**-1022, inf), _on_lanes(np.exp, exp_bounded, -707.0, 707.0)
QUICKER = {"log": _LOG, "exp": _EXP}
