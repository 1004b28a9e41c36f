"""The kinds of value that functions get, and how each lies as a row of real numbers.

A kind is "float", "int", "bool", "text", "none", "object", "complex" or "array1" to "array3". An array's kind may start
with "complex", "int" or "bool". A "whole" is an integer that is drawn, and so is held as a float.
"""

from math import prod
from typing import Any

import numpy as np

_ELEMENTS = {"complex": complex, "int": np.int64, "whole": np.int64, "bool": bool}


def kind_of(value: object) -> str:
    if value is None:
        return "none"
    for kind, classes in (("bool", bool | np.bool_), ("int", int | np.integer), ("float", float), ("text", str)):
        if isinstance(value, classes):  # type: ignore[arg-type]
            return kind
    if isinstance(value, complex):
        return "complex"
    if isinstance(value, list | tuple | np.ndarray):
        try:
            return (
                f"complex array{np.ndim(value)}" if np.iscomplexobj(value) else f"array{np.asarray(value, float).ndim}"
            )
        except (TypeError, ValueError):
            pass
    return "object"


def smooth_kind(dimensions: int, is_complex: bool) -> str:
    if dimensions:
        return f"{'complex ' if is_complex else ''}array{dimensions}"
    return "complex" if is_complex else "float"


def kind_of_draw(value: Any) -> str:
    """An array keeps the type of its elements."""
    if np.ndim(value) and value.dtype.kind in "bi":
        return f"{'bool' if value.dtype == bool else 'int'} array{value.ndim}"
    return "whole" if isinstance(value, int) else kind_of(value)


def is_array(kind: str) -> bool:
    return "array" in kind


def is_complex(kind: str) -> bool:
    return kind.startswith("complex")


def is_smooth(kind: str) -> bool:
    """Whether a value of it can be varied by any small amount."""
    return kind == "float" or kind.startswith(("array", "complex"))


def width(kind: str, shape: tuple[int, ...]) -> int:
    return prod(shape) * (2 if is_complex(kind) else 1)


def flat(kind: str, values: Any, count: int = 1) -> np.ndarray:
    """A row for each of `count` values. A complex number's two parts stand side by side."""
    return np.array(values, complex if is_complex(kind) else float, order="C").reshape(count, -1).view(float)


def shaped(kind: str, shape: tuple[int, ...], numbers: np.ndarray) -> Any:
    """A new value from its row."""
    if kind == "float":
        return numbers.item()
    element = _ELEMENTS.get(kind.partition(" ")[0], float)
    if element in (np.int64, bool) and np.isnan(numbers).any():
        raise ValueError("a drawn parameter has no value")
    value = numbers.copy().view(complex) if element is complex else numbers.astype(element)
    return value.reshape(shape) if is_array(kind) else value.item()
