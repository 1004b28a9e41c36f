"""NumPy's commonest functions of one array, on lanes. Numba's take one element at a time.

They give NumPy's answers, NaN included, but that sums add in another order.
"""

from math import inf, nan
from typing import Any

import numpy as np
from numba import types
from numba.core import compiler, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

from estilab.kernels.compiler import inline, jitable
from estilab.kernels.lanes import LANES, fma, greatest, mask_bits, maximum, reals, total
from estilab.kernels.memory import array_start, load_padded
from estilab.kernels.selection import has_nan, median_of, sort_by_rank

_RANKED = 256  # elements, up to which counting ranks beats Numba's quicksort


@inline
def sum_about(x: np.ndarray, centre: float) -> float:
    sums = reals(0.0)
    for i in range(0, len(x), LANES):
        sums += load_padded(array_start(x), i, len(x), centre) - centre
    return total(sums)


@inline
def squares_about(x: np.ndarray, centre: float) -> float:
    squares = reals(0.0)
    for i in range(0, len(x), LANES):
        gap = load_padded(array_start(x), i, len(x), centre) - centre
        squares = fma(gap, gap, squares)
    return total(squares)


@inline
def _largest(x: np.ndarray, sign: float) -> float:
    if len(x) == 0:
        raise ValueError("an empty array has no least or greatest element")
    tops, missing = reals(-inf), 0
    for i in range(0, len(x), LANES):
        values = sign * load_padded(array_start(x), i, len(x), -sign * inf)
        tops, missing = maximum(values, tops), missing | mask_bits(values != values)
    return nan if missing else sign * greatest(tops)


@inline
def _variance(x: np.ndarray) -> float:
    return squares_about(x, sum_about(x, 0.0) / len(x)) / len(x)


@jitable
def _median(x: np.ndarray) -> float:
    numbers = x.flatten()
    return nan if has_nan(numbers) else median_of(numbers)


@jitable
def _sorted(x: np.ndarray) -> np.ndarray:
    if len(x) > _RANKED or has_nan(x):
        return np.sort(x)
    result = np.empty(len(x))
    sort_by_rank(array_start(x), len(x), array_start(result))
    return result


_METHODS = {
    "sum": inline(lambda x: sum_about(x, 0.0)),
    "mean": inline(lambda x: sum_about(x, 0.0) / len(x)),
    "var": _variance,
    "std": inline(lambda x: np.sqrt(_variance(x))),
    "min": inline(lambda x: _largest(x, -1.0)),
    "max": inline(lambda x: _largest(x, 1.0)),
}
_ON_VECTORS = {np.sort: _sorted} | {
    key: function for name, function in _METHODS.items() for key in (getattr(np, name), (types.Array, name))
}


def _replacement(key: Any, kind: Any) -> Any:
    if not (isinstance(kind, types.Array) and kind.dtype == types.float64):
        return None
    if key is np.median:  # of any array, since Numba's overlooks NaN
        return _median
    return _ON_VECTORS.get(key) if kind.ndim == 1 and kind.layout == "C" else None


class _Lower(lowering.Lower):
    def _lower_call_normal(self, function: Any, call: Any, signature: Any) -> Any:
        given = [call.func] * bool(signature.recvr) + list(call.args)
        if len(given) == 1 and not call.kws and not call.vararg:
            kind, typing = signature.recvr or self.typeof(given[0].name), self.context.typing_context
            if replacement := _replacement(getattr(function, "typing_key", None), kind):
                ours = typing.resolve_value_type(replacement)
                emit = self.context.get_function(ours, ours.get_call_type(typing, (kind,), {}))
                return emit(self.builder, [self.loadvar(given[0].name)], self.loc)
        return super()._lower_call_normal(function, call, signature)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "estilab_lowering"
    lowering_class = _Lower


class WithReductions(compiler.Compiler):
    """Numba's compiler, with those calls replaced. Other code in the process is left as it is."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(_Lowering if p is typed_passes.NativeLowering else p, text) for p, text in pipeline.passes]
        pipeline.finalize()
        return [pipeline]
