"""Any value of users' code as a row of real numbers. A complex number's two parts stand side by side."""

from typing import Any

import numpy as np
from numba import types

from estilab.compiler import Floats, by_type, compiled_form, offset
from estilab.functions import Function


@by_type
def count_numbers(data: types.Type) -> Function:
    if isinstance(data, types.BaseTuple):
        return (lambda data: count_numbers(data[0]) + count_numbers(data[1:])) if len(data) else lambda data: 0
    if isinstance(data, types.List):
        return lambda data: len(data) * count_numbers(data[0]) if len(data) else 0
    width = 2 if isinstance(getattr(data, "dtype", data), types.Complex) else 1
    return (lambda data: width * data.size) if isinstance(data, types.Array) else lambda data: width


@by_type
def flatten(data: types.Type, out: types.Type) -> Function:
    def in_turn(data: tuple[object, ...], out: Floats) -> None:
        flatten(data[0], out)
        flatten(data[1:], offset(out, count_numbers(data[0])))

    def of_array(data: np.ndarray, out: Floats) -> None:
        for i, x in enumerate(data.flat):
            flatten(x, offset(out, i * count_numbers(x)))

    def of_list(data: list[object], out: Floats) -> None:
        for i, x in enumerate(data):
            flatten(x, offset(out, i * count_numbers(x)))

    def of_complex(data: complex, out: Floats) -> None:
        out[0], out[1] = data.real, data.imag

    def of_real(data: float, out: Floats) -> None:
        out[0] = data

    if isinstance(data, types.BaseTuple):
        return in_turn if len(data) else lambda data, out: None
    if isinstance(data, types.List):
        return of_list
    return of_array if isinstance(data, types.Array) else of_complex if isinstance(data, types.Complex) else of_real


def element(field: Any, i: int) -> Any:
    """Element i of an array, or a number that stands for all elements."""
    return np.ravel(field)[i if np.size(field) > 1 else 0]


@compiled_form(element)
def _element(field: types.Type, i: types.Type) -> Function:
    if isinstance(field, types.Array):
        return lambda field, i: field.flat[i if field.size > 1 else 0] * 1.0
    return lambda field, i: field
