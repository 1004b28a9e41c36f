"""NumPy's reductions, with `axis`, `keepdims` and `ddof`. The commonest run on lanes.

They give NumPy's answers, NaN included, but that sums add in another order.
"""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.tuple import tuple_setitem

from estilab.compiler.forms import FORMS, chooses_form, register
from estilab.compiler.lanes import LANES, fma, greatest, mask_bits, maximum, reals, total
from estilab.compiler.library.arguments import array_type, as_array, as_floats, axis_of, is_none
from estilab.compiler.library.axes import mapping, reducing
from estilab.compiler.library.selection import median
from estilab.compiler.memory import array_start, load_padded
from estilab.compiler.options import by_type, call_type, inline, jitable

Line = Callable[..., Any]  # of a contiguous vector, and an option such as `ddof`
_FEW = 8  # elements, under which waiting to load them as lanes takes longer than adding them


@inline
def sum_about(x: np.ndarray, centre: float) -> float:
    sums, summed = reals(0.0), 0.0
    if len(x) < _FEW:
        for i in range(len(x)):
            summed += array_start(x)[i] - centre
        return summed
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
def mean_of(x: np.ndarray, _: object = None) -> float:
    return sum_about(x, 0.0) / len(x)


@inline
def variance_of(x: np.ndarray, ddof: float) -> float:
    return squares_about(x, mean_of(x)) / max(len(x) - ddof, 0)


@inline
def _mean_of_any(x: np.ndarray, _: object) -> complex:
    summed = 0.0
    for value in x:
        summed += value
    return summed / len(x) if len(x) else summed * nan


@inline
def _variance_of_any(x: np.ndarray, ddof: float) -> float:
    return variance_of(as_floats(x.real).ravel(), ddof) + variance_of(as_floats(x.imag).ravel(), ddof)


@jitable
def without_nan(x: np.ndarray) -> np.ndarray:
    numbers, count = np.empty(len(x) + 1, x.dtype), 0
    for value in x:
        numbers[count] = value
        count += value == value
    return numbers[:count]


class Reduction(NamedTuple):
    of_floats: Line
    of_others: Line | None = None  # of whole numbers, truth values and complex numbers, if they are not made floats

    def for_items(self, item: Any) -> Line:
        of_floats = self.of_floats
        if item == types.float64:
            return of_floats
        if item == types.float32 and self.of_others is not of_floats:  # adding in float64 is as good as NumPy's pairs
            return inline(lambda x, option: np.float32(of_floats(as_floats(x), option)))
        return self.of_others or inline(lambda x, option: of_floats(as_floats(x), option))


def _numbas(function: Callable[..., Any]) -> Line:
    return inline(lambda x, _: function(x))


def _root(line: Line) -> Line:
    return inline(lambda x, option: np.sqrt(line(x, option)))


_SUM = Reduction(inline(lambda x, _: sum_about(x, 0.0)), _numbas(np.sum))
_LEAST = Reduction(inline(lambda x, _: _largest(x, -1.0)), _numbas(np.min))
_GREATEST = Reduction(inline(lambda x, _: _largest(x, 1.0)), _numbas(np.max))
_REDUCTIONS = {
    "sum": _SUM,
    "mean": Reduction(mean_of, _mean_of_any),
    "var": Reduction(variance_of, _variance_of_any),
    "std": Reduction(_root(variance_of), _root(_variance_of_any)),
    "min": _LEAST,
    "max": _GREATEST,
    "amin": _LEAST,
    "amax": _GREATEST,
    "ptp": Reduction(inline(lambda x, _: _largest(x, 1.0) - _largest(x, -1.0)), _numbas(np.ptp)),
    "median": Reduction(inline(lambda x, _: median(x))),
    **{
        name: Reduction(*[_numbas(getattr(np, name))] * 2)
        for name in ("prod", "any", "all", "argmin", "argmax", "count_nonzero")
    },
}


def _skipping_nan(line: Line, needs_one: bool) -> Line:
    def of_numbers(x: np.ndarray, option: object) -> object:
        return line(without_nan(x), option)

    def unless_all_are(x: np.ndarray, option: object) -> object:
        numbers = without_nan(x)
        return line(numbers if len(numbers) else x, option)

    return inline(unless_all_are if needs_one else of_numbers)


def _place_skipping_nan(place_of: Callable[..., Any], filler: float) -> Line:
    def place(x: np.ndarray, _: object) -> int:
        if np.isnan(x).all():
            raise ValueError("all the values are NaN")
        return place_of(np.where(np.isnan(x), filler, x))

    return jitable(place)


@jitable
def _variance_skipping_nan(x: np.ndarray, ddof: float) -> float:
    numbers = without_nan(x)
    return _variance_of_any(numbers, ddof) if len(numbers) > ddof else nan


for _name in ("sum", "prod", "mean", "min", "max", "median"):
    _lines = (line and _skipping_nan(line, _name in ("min", "max")) for line in _REDUCTIONS[_name])
    _REDUCTIONS[f"nan{_name}"] = Reduction(*_lines)  # type: ignore[arg-type]
_REDUCTIONS["nanvar"] = Reduction(_variance_skipping_nan, _variance_skipping_nan)
_REDUCTIONS["nanstd"] = Reduction(*[_root(_variance_skipping_nan)] * 2)
_REDUCTIONS["nanargmin"] = Reduction(*[_place_skipping_nan(np.argmin, inf)] * 2)
_REDUCTIONS["nanargmax"] = Reduction(*[_place_skipping_nan(np.argmax, -inf)] * 2)


@by_type
def in_dtype(a: Any, dtype: Any) -> Any:
    return (lambda a, dtype: as_array(a)) if is_none(dtype) else lambda a, dtype: as_array(a).astype(dtype)


def _add(name: str, reduction: Reduction) -> None:
    def chosen(a: Any, axis: Any, option: Any, keepdims: Any) -> Any:
        return reducing(reduction.for_items(array_type(a).dtype), a, axis, option, keepdims)

    def plain(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        reduce = chosen(a, axis, types.none, keepdims)
        return lambda a, axis, keepdims: reduce(a, axis, None)

    def with_ddof(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
        reduce = chosen(a, axis, ddof, keepdims)
        return lambda a, axis, ddof, keepdims: reduce(a, axis, ddof)

    def with_dtype(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
        if is_none(dtype):
            reduce = chosen(a, axis, types.none, keepdims)
            return lambda a, axis, dtype, keepdims: reduce(a, axis, None)
        reduce = chosen(call_type(in_dtype, a, dtype).return_type, axis, types.none, keepdims)
        return lambda a, axis, dtype, keepdims: reduce(in_dtype(a, dtype), axis, None)

    chooser = with_ddof if name.endswith(("var", "std")) else with_dtype if name in ("sum", "prod") else plain
    register(f"numpy.{name}", chooser, method=hasattr(np.ndarray, name) and name != "ptp")


for _name, _reduction in _REDUCTIONS.items():
    _add(_name, _reduction)
_sum, _mean = FORMS["numpy.sum"], FORMS["numpy.mean"]


@by_type
def _along(weights: Any, a: Any, axis: Any) -> Any:
    """Weights, in the array's shape."""

    def alike(weights: np.ndarray, a: np.ndarray, axis: object) -> np.ndarray:
        if weights.shape != a.shape:
            raise ValueError("weights must have the array's shape")
        return weights

    def of_one_axis(weights: np.ndarray, a: np.ndarray, axis: int) -> np.ndarray:
        if len(weights) != a.shape[axis]:
            raise ValueError("weights must have the length of the axis")
        return np.broadcast_to(
            weights.copy().reshape(tuple_setitem(ones, axis_of(axis, a.ndim), len(weights))), a.shape
        )

    ones = (1,) * a.ndim
    return alike if weights.ndim == a.ndim else of_one_axis if weights.ndim == 1 else None


@chooses_form("numpy.average")
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    def weighted(a: np.ndarray, axis: int, weights: np.ndarray, keepdims: bool) -> object:
        values = as_array(a)
        spread = _along(as_floats(weights), values, axis)
        sums = _sum(spread, axis, keepdims=keepdims)
        if np.any(sums == 0):
            raise ZeroDivisionError("the weights sum to zero")
        return _sum(values * spread, axis, keepdims=keepdims) / sums

    return (lambda a, axis, weights, keepdims: _mean(a, axis, keepdims=keepdims)) if is_none(weights) else weighted


def _add_running(name: str) -> None:
    line = _numbas(getattr(np, name))

    def choose(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        along = mapping(line, call_type(in_dtype, a, dtype).return_type, axis, types.none)
        return lambda a, axis, dtype: along(in_dtype(a, dtype), axis, None)

    register(f"numpy.{name}", choose, method=True)


_add_running("cumsum")
_add_running("cumprod")
_differences = inline(lambda x, n: np.diff(x, n))


@chooses_form("numpy.diff")
def _diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    along = mapping(_differences, a, axis, n)
    return lambda a, n, axis: along(a, axis, n)
