"""Numbers in the data's own units, at which a search tries each parameter."""

from contextlib import suppress
from math import inf

import numpy as np
from numba import types

from estilab.compiler import by_type, lean
from estilab.functions import Function

# The count of numbers in the largest array comes first. Then come these, for each of the first arrays, or zeros.
CENTRE, SPREAD, BELOW, ABOVE = range(4)
PER_ARRAY, _ARRAYS = 4, 3
ANCHORS = 1 + PER_ARRAY * _ARRAYS
_SAMPLE = 15  # quartiles of so few are near enough for a start


@lean
def _describe(values: np.ndarray, count: int, least: float, most: float, found: np.ndarray, place: int) -> None:
    """Write an array's anchors, from its extremes and a sorted sample of its values."""
    spread = values[3 * count // 4] - values[count // 4]
    if spread == 0:
        spread = most - least if most > least else abs(most)
    found[place + CENTRE], found[place + SPREAD] = values[count // 2], spread
    found[place + BELOW], found[place + ABOVE] = least - spread / 4, most + spread / 4


@by_type
def _add(data: types.Type, found: types.Type, place: types.Type) -> Function:
    """Write the anchors of each array in the data from `place` on, and return the next place."""

    def array(data: np.ndarray, found: np.ndarray, place: int) -> int:
        sample, count, least, most = np.empty(_SAMPLE), 0, inf, -inf
        stride, due = (data.size + _SAMPLE - 1) // _SAMPLE, 0
        for element in data.flat:
            value, due = (element * 1.0).real, due - 1
            if abs(value) < inf:
                least, most = value if value < least else least, value if value > most else most
                if due <= 0 and count < _SAMPLE:
                    i, count, due = count, count + 1, stride
                    while i and sample[i - 1] > value:
                        sample[i], i = sample[i - 1], i - 1
                    sample[i] = value
        if data.size > found[0]:
            found[0] = data.size
        if count == 0 or place == ANCHORS:
            return place
        _describe(sample, count, least, most, found, place)
        return place + PER_ARRAY

    if isinstance(data, types.BaseTuple) and len(data):
        return lambda data, found, place: _add(data[1:], found, _add(data[0], found, place))
    if isinstance(data, types.Array) and isinstance(data.dtype, types.Number | types.Boolean):
        return array
    if isinstance(data, types.Number):
        return lambda data, found, place: _add(np.full(1, data), found, place)
    return lambda data, found, place: place


def of_compiled_data(x: object) -> np.ndarray:
    found = np.zeros(ANCHORS)
    _add(x, found, 1)
    return found


def _arrays(data: object) -> list[np.ndarray]:
    """The real parts of whatever numbers a Python object plainly holds."""
    if isinstance(data, tuple):
        return [array for member in data for array in _arrays(member)]
    with suppress(Exception):  # the data may be of any class, and a search can do without anchors
        array = np.asarray(data)
        if hasattr(data, "items") and array.ndim != 1:  # a dict, or the columns of a DataFrame
            return _arrays(tuple(member for _, member in data.items()))
        if array.dtype.kind in "biufc":
            return [array.real.astype(float).ravel()]
    return []


def of_any_data(x: object) -> np.ndarray:
    found, place = np.zeros(ANCHORS), 1
    for array in _arrays(x):
        values, found[0] = array[np.isfinite(array)], max(found[0], array.size)
        if len(values) and place < ANCHORS:
            sample = np.sort(values[:: -(-array.size // _SAMPLE)])
            _describe(sample, len(sample), values.min(), values.max(), found, place)
            place += PER_ARRAY
    return found
