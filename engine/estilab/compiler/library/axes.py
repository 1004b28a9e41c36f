"""Applies a function of a contiguous vector to each line of an array: what `axis` and `keepdims` mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.np.numpy_support import as_dtype

from estilab.compiler.library.arguments import array_type, as_array, axis_of, is_none, raveled, split_at
from estilab.compiler.options import by_type, call_type, inline, jitable
from estilab.compiler.wording import Unsupported


class Lines(NamedTuple):
    """An array as outer × length × inner, where the middle axis is the one that a function takes."""

    flat: np.ndarray
    outer: int
    length: int
    inner: int
    shape: tuple[int, ...]  # without that axis
    kept: tuple[int, ...]  # and with 1 in its place


@by_type
def _lines(a: Any, axis: Any) -> Any:
    ndim, count = a.ndim, len(axis) if isinstance(axis, types.UniTuple) else 1
    ones, left = (1,) * ndim, ndim - count

    def one_axis(a: np.ndarray, axis: int) -> Lines:
        axis, shifted = axis_of(axis, ndim), a.shape
        for i in range(axis, ndim - 1):
            shifted = tuple_setitem(shifted, i, a.shape[i + 1])
        outer, inner = split_at(a.shape, axis)
        return Lines(raveled(a), outer, a.shape[axis], inner, shifted[:left], tuple_setitem(a.shape, axis, 1))

    def several_axes(a: np.ndarray, axis: tuple[int, ...]) -> Lines:
        order, kept, chosen, length = a.shape, a.shape, 0, 1
        for k in range(count):
            i = axis_of(axis[k], ndim)
            if chosen >> i & 1:
                raise ValueError("an axis is repeated")
            order, kept = tuple_setitem(order, left + k, i), tuple_setitem(kept, i, 1)
            chosen, length = chosen | 1 << i, length * a.shape[i]
        place, outer = 0, 1
        for i in range(ndim):
            if not chosen >> i & 1:
                order, place, outer = tuple_setitem(order, place, i), place + 1, outer * a.shape[i]
        moved = a.transpose(order)
        return Lines(moved.ravel(), outer, length, 1, moved.shape[:left], kept)

    if is_none(axis):
        return lambda a, axis: Lines(raveled(a), 1, a.size, 1, (), ones)
    if left < 0 or not isinstance(getattr(axis, "dtype", axis), types.Integer):
        return None
    return several_axes if isinstance(axis, types.UniTuple) else one_axis


@inline
def _fill(line: np.ndarray, lines: Lines, i: int, k: int) -> None:
    for j in range(lines.length):
        line[j] = lines.flat[np.uint64((i * lines.length + j) * lines.inner + k)]


@by_type
def shaped(flat: Any, shape: Any) -> Any:
    return (lambda flat, shape: flat.reshape(shape)) if len(shape) else lambda flat, shape: flat[0]


def _result_dtype(function: Callable[..., Any], a: Any, option: Any) -> np.dtype:
    result = call_type(function, types.Array(a.dtype, 1, "C"), option).return_type
    return as_dtype(getattr(result, "dtype", result))


def _shape_getter(keepdims: Any) -> Any:
    if not isinstance(keepdims, types.BooleanLiteral):
        raise Unsupported("keepdims must be written as True or False")
    return _kept if keepdims.literal_value else _dropped


_kept, _dropped = inline(lambda lines: lines.kept), inline(lambda lines: lines.shape)


def reducing(function: Callable[..., Any], a: Any, axis: Any, option: Any, keepdims: Any) -> Any:
    """For those types, a function of (a, axis, option) that gives function(line, option) for each line."""
    shape_of, a = _shape_getter(keepdims), array_type(a)

    def whole(a: np.ndarray, axis: None, option: object) -> object:
        return function(raveled(as_array(a)), option)

    def of_vector(a: np.ndarray, axis: int, option: object) -> object:
        axis_of(axis, 1)
        return function(raveled(as_array(a)), option)

    if shape_of is _dropped and (is_none(axis) or a.ndim == 1 and isinstance(axis, types.Integer)):
        return inline(whole if is_none(axis) else of_vector)
    dtype = _result_dtype(function, a, option)

    @jitable
    def by_line(a: np.ndarray, axis: int, option: object) -> object:
        lines = _lines(as_array(a), axis)
        line, results = np.empty(lines.length, lines.flat.dtype), np.empty(lines.outer * lines.inner, dtype)
        for i in range(lines.outer):
            for k in range(lines.inner):
                _fill(line, lines, i, k)
                results[i * lines.inner + k] = function(line, option)
        return shaped(results, shape_of(lines))

    return by_line


def reducing_to_vectors(function: Callable[..., Any], keepdims: Any) -> Any:
    """As `reducing`, where a line gives as many numbers as the vector option[0] has. They go along a new first axis."""
    shape_of = _shape_getter(keepdims)

    @jitable
    def by_line(a: np.ndarray, axis: int, option: tuple[np.ndarray, ...]) -> np.ndarray:
        lines, count = _lines(as_array(a), axis), len(option[0])
        line, results = np.empty(lines.length, lines.flat.dtype), np.empty((count, lines.outer * lines.inner))
        for i in range(lines.outer):
            for k in range(lines.inner):
                _fill(line, lines, i, k)
                found = function(line, option)
                for j in range(count):
                    results[j, i * lines.inner + k] = found[j]
        return results.reshape((count, *shape_of(lines)))

    return by_line


def mapping(function: Callable[..., Any], a: Any, axis: Any, option: Any) -> Any:
    """As `reducing`, where a line gives a vector, which takes its place. With no axis, the array is one line."""
    a = array_type(a)
    if is_none(axis) or a.ndim == 1:
        return reducing(function, a, axis, option, types.literal(False))
    dtype = _result_dtype(function, a, option)

    @jitable
    def by_line(a: np.ndarray, axis: int, option: object) -> np.ndarray:
        array = as_array(a)
        lines = _lines(array, axis)
        line, results, length = np.zeros(lines.length, array.dtype), np.empty(0, dtype), -1
        for i in range(lines.outer):
            for k in range(lines.inner):
                _fill(line, lines, i, k)
                found = function(line, option)
                if length < 0:
                    length, results = len(found), np.empty(lines.outer * len(found) * lines.inner, dtype)
                for j in range(length):
                    results[(i * length + j) * lines.inner + k] = found[j]
        length = len(function(line, option)) if length < 0 else length
        return results.reshape(tuple_setitem(array.shape, axis_of(axis, array.ndim), length))

    return by_line
