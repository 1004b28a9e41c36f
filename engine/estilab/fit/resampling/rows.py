"""Data as rows: those of an array, or of all the arrays in a tuple. In Python, also those of a pandas table."""

from typing import Any

import numpy as np
from numba import types

from estilab.compiler import by_type, compiled_form, inline
from estilab.compiler.library.arguments import as_array, each, joined, raveled
from estilab.errors import InputError
from estilab.functions import like

_UNEQUAL = "the arrays in x must have one length, since its rows are resampled together"
_NO_ROWS = "x must be an array, or a named tuple of arrays"


def as_rows(x: Any) -> Any:
    """A list or a plain tuple of numbers becomes an array."""
    is_numbers = type(x) is tuple and not any(map(np.ndim, x))
    return np.asarray(x) if isinstance(x, list | range) or is_numbers else x


@compiled_form(as_rows)
def _as_rows(x: Any) -> Any:
    is_numbers = isinstance(x, types.UniTuple) and isinstance(x.dtype, types.Number)
    return (lambda x: as_array(x)) if isinstance(x, types.List) or is_numbers else lambda x: x


def _length(x: Any) -> int:
    """−1 for a number, which every resample keeps."""
    if not isinstance(x, tuple):
        return len(x) if np.ndim(x) else -1
    lengths = set(map(_length, x)) - {-1}
    if len(lengths) > 1:
        raise InputError(_UNEQUAL)
    return max(lengths, default=-1)


_lengths = each(inline(lambda x, _: _length(x)))


@compiled_form(_length)
def _compiled_length(x: Any) -> Any:
    def of_tuple(x: tuple[Any, ...]) -> int:
        found = -1
        for length in _lengths(x, None):
            if min(found, length) >= 0 and length != found:
                raise InputError(_UNEQUAL)
            found = max(found, length)
        return found

    if isinstance(x, types.BaseTuple):
        return of_tuple
    return (lambda x: len(x)) if getattr(x, "ndim", 0) else lambda x: -1


@inline
def count_rows(x: Any) -> int:
    n = _length(x)
    if n < 0:
        raise InputError(_NO_ROWS)
    return n


def room_like(x: Any, n: int) -> Any:
    """For `take`, with n rows."""
    return None


_rooms = each(inline(lambda x, n: room_like(x, n)))


@compiled_form(room_like)
def _room_like(x: Any, n: Any) -> Any:
    if isinstance(x, types.BaseNamedTuple):
        kind = x.instance_class
        return lambda x, n: kind(*_rooms(x, n))
    if isinstance(x, types.BaseTuple):
        return lambda x, n: _rooms(x, n)
    return (lambda x, n: np.empty((n, *x.shape[1:]), x.dtype)) if getattr(x, "ndim", 0) else lambda x, n: x


def take(x: Any, picks: np.ndarray, start: int, n: int, room: Any) -> Any:
    """The n rows that `picks` names from `start` on. Compiled, they are written in `room`."""
    if isinstance(x, tuple):
        return like(x, (take(item, picks, start, n, None) for item in x))
    rows = picks[start : start + n]
    if hasattr(x, "iloc"):
        return x.iloc[rows].reset_index(drop=True)
    return np.asanyarray(x)[rows] if np.ndim(x) else x


@by_type
def _fill(x: Any, picks: Any, start: Any, room: Any) -> Any:
    def of_tuple(x: Any, picks: np.ndarray, start: int, room: Any) -> None:
        _fill(x[0], picks, start, room[0])
        _fill(x[1:], picks, start, room[1:])

    def of_vector(x: np.ndarray, picks: np.ndarray, start: int, room: np.ndarray) -> None:
        for i in range(len(room)):
            room[np.uint64(i)] = x[np.uint64(picks[np.uint64(start + i)])]

    def of_array(x: np.ndarray, picks: np.ndarray, start: int, room: np.ndarray) -> None:
        source, target, width = raveled(x), raveled(room), room.size // max(len(room), 1)
        for i in range(len(room)):
            first = picks[np.uint64(start + i)] * width
            for j in range(width):
                target[np.uint64(i * width + j)] = source[np.uint64(first + j)]

    if isinstance(x, types.BaseTuple) and len(x):
        return of_tuple
    return {0: lambda x, picks, start, room: None, 1: of_vector}.get(getattr(x, "ndim", 0), of_array)


@compiled_form(take)
def _take(*_: Any) -> Any:
    def filled(x: Any, picks: np.ndarray, start: int, n: int, room: Any) -> Any:
        _fill(x, picks, start, room)
        return room

    return filled


def pooled(a: Any, b: Any) -> np.ndarray:
    if not (np.ndim(a) and np.ndim(b)) or np.shape(a)[1:] != np.shape(b)[1:]:
        raise InputError("a and b must be vectors, or arrays whose rows are alike")
    return np.ma.concatenate([a, b]) if np.ma.isMA(a) or np.ma.isMA(b) else np.concatenate([a, b])


compiled_form(pooled)(lambda a, b: lambda a, b: joined((as_array(a), as_array(b)), 0))
