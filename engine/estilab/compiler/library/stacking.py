"""Making one array of several, from a tuple or a list of anything that NumPy takes as an array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.classes import compiled_class
from estilab.compiler.forms import FORMS, chooses_form, form_of
from estilab.compiler.library.arguments import as_array, each, is_none, joined, with_new_axis
from estilab.compiler.library.reductions import in_dtype
from estilab.compiler.options import by_type, inline


@by_type
def _as_columns(a: Any) -> Any:
    return (lambda a: a) if a.ndim > 1 else lambda a: a.ravel().reshape(a.size, 1)


_arrays = each(inline(lambda item, _: as_array(item)))
_flattened = each(inline(lambda item, _: as_array(item).ravel()))
_vectors = each(inline(lambda item, _: np.atleast_1d(as_array(item))))
_rows = each(inline(lambda item, _: np.atleast_2d(as_array(item))))
_columns = each(inline(lambda item, _: _as_columns(as_array(item))))
_layers = each(inline(lambda item, _: np.atleast_3d(as_array(item))))


@chooses_form("numpy.array")
def _array(object: Any, dtype: Any = None) -> Any:
    is_new = not (isinstance(object, types.Array) and is_none(dtype))
    return (lambda given, dtype: in_dtype(given, dtype)) if is_new else lambda given, dtype: given.copy()


@chooses_form("numpy.asarray")
def _asarray(a: Any, dtype: Any = None) -> Any:
    return (
        (lambda a, dtype: np.asarray(a, dtype)) if isinstance(a, types.Array) else lambda a, dtype: in_dtype(a, dtype)
    )


@chooses_form("numpy.concatenate")
def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    if is_none(axis):
        return lambda arrays, axis: joined(_flattened(arrays, None), 0)
    return lambda arrays, axis: joined(_arrays(arrays, None), axis)


@form_of("numpy.stack")
def _stack(arrays: Any, axis: int = 0) -> np.ndarray:
    return joined(with_new_axis(arrays, axis), axis)


@form_of("numpy.hstack")
def _hstack(tup: Any) -> np.ndarray:
    arrays = _vectors(tup, None)
    return joined(arrays, 1 if len(arrays) and arrays[0].ndim > 1 else 0)


@form_of("numpy.vstack")
def _vstack(tup: Any) -> np.ndarray:
    return joined(_rows(tup, None), 0)


@form_of("numpy.dstack")
def _dstack(tup: Any) -> np.ndarray:
    return joined(_layers(tup, None), 2)


@form_of("numpy.column_stack")
def _column_stack(tup: Any) -> np.ndarray:
    return joined(_columns(tup, None), 1)


@by_type
def _as_tuple(index: Any) -> Any:
    return (lambda index: index) if isinstance(index, types.BaseTuple) else lambda index: (index,)


@compiled_class
@dataclass(frozen=True)
class Columns:
    def __getitem__(self, items: Any) -> np.ndarray:
        return joined(_columns(_as_tuple(items), None), -1)


@compiled_class
@dataclass(frozen=True)
class Rows:
    def __getitem__(self, items: Any) -> np.ndarray:
        return joined(_vectors(_as_tuple(items), None), 0)


FORMS["numpy.c_"], FORMS["numpy.r_"] = Columns(), Rows()
