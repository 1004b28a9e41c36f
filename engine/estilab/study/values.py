"""Checking one value of a parameter or an option."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import inf, isfinite, nan
from numbers import Integral, Real
from typing import Any

import numpy as np

from estilab.errors import InputError, choose, shown
from estilab.models import Parameter

SEQUENCES = (list, tuple, range, np.ndarray)


def is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real)) and not isinstance(value, bool)


def real_numbers(values: Any) -> np.ndarray:
    """As floats, with NaN where they are masked. Complex numbers raise TypeError."""
    if np.iscomplexobj(values):
        raise TypeError("complex")
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values, float)


def by_known_names(table: Mapping[Any, Any], known: Iterable[str], what: str) -> dict[str, Any]:
    """The table with its keys spelled as the known names are."""
    names, result = list(known), {}
    for key, value in table.items():
        name = choose(str(key), names, what)
        if name in result:
            raise InputError(f"{what} {name!r} is given twice, in different letter case")
        result[name] = value
    return result


def kind_from(values: Sequence[object]) -> str:
    """The kind of a parameter that declares none."""
    first = values[0]
    if isinstance(first, SEQUENCES):
        return "array"
    if any(isinstance(value, complex) for value in values):
        return "complex"
    return "text" if isinstance(first, str) else "bool" if isinstance(first, bool | np.bool_) else "float"


def as_complex(value: Any) -> complex:
    """From a number, or from text such as "1+2j" or "1 - 2i". It is NaN for anything else."""
    if isinstance(value, str):
        value = re.sub(r"(?<=[\d.])[iI]$", "j", value.replace(" ", "").replace("−", "-"))
    try:
        return complex(nan if isinstance(value, bool) else value) + 0.0  # which makes −0 into 0
    except (TypeError, ValueError, OverflowError):
        return complex(nan)


def _array(name: str, parameter: Parameter, value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} = {shown(value)}: its lists must have equal lengths") from None
    if parameter.may_be_complex and array.dtype.kind == "U" and re.search("[\\d.] *[ijIJ]", " ".join(array.flat)):
        array = np.vectorize(as_complex)(array)
    if (
        array.dtype.kind not in ("iufc" if parameter.may_be_complex else "iuf")
        or not array.size
        or not np.isfinite(array).all()
    ):
        raise InputError(f"{name} = {shown(value)}: it must be a list of finite numbers")
    if array.ndim not in parameter.dimensions:
        wanted = ("a number", "a list of numbers", "a list of lists", "a list of matrices")
        raise InputError(f"{name} = {shown(value)}: it must be {' or '.join(wanted[d] for d in parameter.dimensions)}")
    return array.astype(complex if np.iscomplexobj(array) else float)


def checked(name: str, parameter: Parameter, kind: str, value: Any) -> Any:
    """The value as its kind's Python type."""

    def refuse(wanted: str) -> InputError:
        return InputError(f"{name} = {shown(value)}: it must be {wanted}")

    if kind == "bool":
        if not isinstance(value, bool | np.bool_):
            raise refuse("true or false")
        return bool(value)
    if kind == "text":
        if not isinstance(value, str) or "\0" in value:
            raise refuse("text, in quotes")
        return choose(value, parameter.choices, name) if parameter.choices else str(value)
    if kind == "complex":
        if not np.isfinite(number := as_complex(value)):
            raise refuse('a finite complex number, as in "1+2j"')
        return number
    if kind == "array":
        result: Any = _array(name, parameter, value)
        if parameter.low == -inf and parameter.high == inf:
            return result
        least, most = result.min(), result.max()
    else:
        if not is_number(value):
            raise refuse("a number, without quotes" if isinstance(value, str) else "a number")
        if abs(value) > 1e308 or not isfinite(value):
            if parameter.infinite and isinstance(value, float) and value == value:
                return value
            raise refuse("a finite number")
        if kind == "int" and not isinstance(value, Integral) and value % 1:
            raise refuse("a whole number")
        result = least = most = int(value) if kind == "int" else float(value) + 0.0  # which makes −0 into 0
    inside = parameter.low < least and most < parameter.high
    if not inside and (parameter.open or least < parameter.low or most > parameter.high):
        raise refuse(parameter.range_in_words)
    if kind == "int" and abs(result) > 2**53:
        raise refuse("at most 2^53")
    return result
