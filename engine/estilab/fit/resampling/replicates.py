"""A statistic's results as rows of a table: its values, and then their standard errors. A failure is NaN."""

from math import nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import compiled_form, inline
from estilab.compiler.classes import InstanceType
from estilab.compiler.estimate_type import EstimateType
from estilab.compiler.library.arguments import REAL, array_type, as_floats
from estilab.compiler.wording import Unsupported, described
from estilab.errors import InputError
from estilab.estimates import Estimate, Fitted
from estilab.kernels.flattening import element

_CHANGES = "the statistic must give as many numbers on every resample"
_KINDS = "the statistic must give a real number, a vector or an Estimate"


def as_estimate(result: Any) -> Estimate:
    """Whose value is a float, or a vector of floats."""
    result = result.estimate if isinstance(result, Fitted) else result
    e = result if isinstance(result, Estimate) else Estimate(result)
    if e.value is None or np.ndim(e.value) > 1 or np.iscomplexobj(e.value):
        raise InputError(_KINDS)
    return Estimate(as_floats(e.value)[()], e.se, converged=bool(np.all(e.converged)))


@compiled_form(as_estimate)
def _as_estimate(result: Any) -> Any:
    if isinstance(result, InstanceType) and issubclass(result.of, Fitted):
        return lambda result: result.estimate
    kind = result.members["value"] if isinstance(result, EstimateType) else result
    if isinstance(kind, REAL):
        return (lambda result: result) if kind is not result else lambda result: Estimate(result)
    is_vector = isinstance(kind, types.Array | types.BaseTuple | types.List) and array_type(kind).ndim == 1
    if not is_vector or not isinstance(array_type(kind).dtype, REAL):
        raise Unsupported(f"{_KINDS}, not {described(kind)}")
    return (lambda result: result) if kind is not result else lambda result: Estimate(as_floats(result))


def width_of(value: Any) -> int:
    return np.size(value)


compiled_form(width_of)(lambda value: (lambda value: value.size) if hasattr(value, "ndim") else lambda value: 1)


def shaped_like(value: Any, numbers: np.ndarray) -> Any:
    return numbers if np.ndim(value) else float(numbers[0])


@compiled_form(shaped_like)
def _shaped_like(value: Any, numbers: Any) -> Any:
    return (lambda value, numbers: numbers) if hasattr(value, "ndim") else lambda value, numbers: numbers[0]


@inline
def record(result: Any, table: np.ndarray, place: int) -> None:
    e, width = as_estimate(result), table.shape[1] // 2
    if width_of(e.value) != width or width_of(e.se) not in (1, width):
        raise InputError(_CHANGES)
    for j in range(width_of(e.value)):
        table[place, j], table[place, width + j] = element(e.value, j) if e.converged else nan, element(e.se, j)
