"""The methods of users' `rng` that choose and shuffle. Each takes the random words that NumPy's does."""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.np.random.generator_core import next_uint32

from estilab.compiler.lending import present
from estilab.compiler.library.arguments import as_array, as_floats, axis_of, is_none, number_or_array, split_at
from estilab.compiler.library.axes import shaped
from estilab.compiler.library.generator import GENERATOR, rng_method
from estilab.compiler.library.numpy_samplers import routine
from estilab.compiler.linking import VECTOR, linked
from estilab.compiler.options import by_type, inline, jitable
from estilab.compiler.wording import Unsupported

_SUM_TOLERANCE = 2.0**-26  # NumPy's, for the probabilities of a choice
_bounded, _interval = routine("bounded_uint64", types.int64), routine("interval", types.int64)
_PLACES = types.int64[::1]


@inline
def up_to(rng: Any, last: int) -> int:
    """A whole number from 0 to `last`, by Lemire's method."""
    return _bounded(rng, (0, np.int64(last), 0, 0))


@inline
def _shuffle_line(rng: Any, x: Any, start: int, step: int, length: int) -> None:
    """Fisher and Yates's shuffle. NumPy masks 32 random bits, and rejects those that are too great."""
    mask = np.int64(1)
    while mask < length - 1:
        mask = 2 * mask + 1
    for i in range(length - 1, 0, -1):
        mask = mask >> 1 if mask >> 1 >= i else mask
        j = np.int64(next_uint32(rng.bit_generator)) & mask if i < 2**32 else _interval(rng, (i,))
        while j > i:
            j = np.int64(next_uint32(rng.bit_generator)) & mask
        x[start + i * step], x[start + j * step] = x[start + j * step], x[start + i * step]


@jitable
def _take(a: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    """The numbers of np.take, which Numba is slow to compile."""
    (outer, inner), source, length = split_at(a.shape, axis), a.ravel(), a.shape[axis]
    taken = np.empty(outer * len(places) * inner, a.dtype)
    for i in range(outer):
        for j in range(len(places)):
            for k in range(inner):
                taken[(i * len(places) + j) * inner + k] = source[(i * length + places[j]) * inner + k]
    return taken


@rng_method("shuffle")
def _shuffle(rng: Any, x: Any, axis: Any = 0) -> Any:
    def of_vector(rng: Any, x: Any, axis: int = 0) -> None:
        axis_of(axis, 1)
        _shuffle_line(rng, x, 0, 1, len(x))

    def of_slices(rng: Any, x: Any, axis: int = 0) -> None:
        order = np.arange(x.shape[axis_of(axis, x.ndim)])
        _shuffle_line(rng, order, 0, 1, len(order))
        for i, value in enumerate(_take(x, order, axis % x.ndim)):
            x.flat[i] = value

    return of_vector if getattr(x, "ndim", 1) == 1 else of_slices


@by_type
def _fresh(x: Any) -> Any:
    return (lambda x: np.arange(x)) if isinstance(x, types.Integer) else lambda x: as_array(x).copy()


@rng_method("permutation")
def _permutation(rng: Any, x: Any, axis: Any = 0) -> Any:
    def permutation(rng: Any, x: Any, axis: int = 0) -> np.ndarray:
        result = _fresh(x)
        rng.shuffle(result, axis)
        return result

    return permutation


@rng_method("permuted")
def _permuted(rng: Any, x: Any, axis: Any = None) -> Any:
    def whole(rng: Any, x: Any, axis: None = None) -> np.ndarray:
        result = as_array(x).copy()
        _shuffle_line(rng, result.ravel(), 0, 1, result.size)
        return result

    def by_line(rng: Any, x: Any, axis: Any = None) -> np.ndarray:
        result = as_array(x).copy()
        (outer, inner), length = split_at(result.shape, axis_of(axis, result.ndim)), result.shape[axis]
        for i in range(outer):
            for k in range(inner):
                _shuffle_line(rng, result.ravel(), i * length * inner + k, inner, length)
        return result

    return whole if is_none(axis) else by_line


@inline
def _shuffle_from(rng: Any, places: np.ndarray, first: int) -> None:
    for i in range(len(places) - 1, first - 1, -1):
        j = up_to(rng, i)
        places[i], places[j] = places[j], places[i]


@jitable
def _distinct(rng: Any, count: int, size: int, shuffles: bool) -> np.ndarray:
    """The tail of a shuffle for much of a large population, and otherwise Floyd's algorithm, with a hash table."""
    if count > 10_000 and size > count // (50 if shuffles else 20):
        everyone = np.arange(count)
        _shuffle_from(rng, everyone, max(count - size, 1))
        return everyone[count - size :].copy()
    places, taken = np.empty(size, np.int64), np.full(2 * size + 1, -1)
    for i in range(size):
        last = count - size + i
        for place in (up_to(rng, last), last):  # the second is never taken yet
            slot = place % len(taken)
            while taken[slot] >= 0 and taken[slot] != place:
                slot = (slot + 1) % len(taken)
            if taken[slot] < 0:
                taken[slot] = places[i] = place
                break
    _shuffle_from(rng, places, 1 if shuffles else size)
    return places


@jitable
def _by_weight(rng: Any, p: np.ndarray, size: int, replaces: bool) -> np.ndarray:
    """Without replacement it draws in rounds, each of which drops the repeats and then rules out what was drawn."""
    weights, places, done = p.copy(), np.empty(size, np.int64), 0
    while done < size:
        sums = np.cumsum(weights)
        if not sums[-1] > 0:
            raise ValueError("p has fewer entries above 0 than size")
        sums /= sums[-1]
        for _ in range(size - done):
            place = np.searchsorted(sums, rng.random(), side="right")
            if weights[place] > 0:
                places[done], weights[place], done = place, weights[place] if replaces else 0.0, done + 1
    return places


@linked(_PLACES(GENERATOR, types.int64, types.int64, types.boolean, types.Optional(VECTOR), types.boolean))
def _choose(rng: Any, count: int, size: int, replaces: bool, p: Any, shuffles: bool) -> np.ndarray:
    if size < 0 or (size > count and not (replaces and count > 0)):
        raise ValueError("size must not be negative, nor more than there is to choose from")
    if p is not None:
        weights = present(p)
        if len(weights) != count or not (count and weights.min() >= 0 and abs(weights.sum() - 1) <= _SUM_TOLERANCE):
            raise ValueError("p must be one probability for each choice, and sum to 1")
        return _by_weight(rng, weights, size, replaces)
    return rng.integers(0, max(count, 1), size) if replaces else _distinct(rng, count, size, shuffles)


@by_type
def shape_of(size: Any) -> Any:
    """`size` as a tuple."""
    if is_none(size):
        return lambda size: ()
    return (lambda size: size) if isinstance(size, types.BaseTuple) else lambda size: (size,)


@by_type
def count_of(shape: Any) -> Any:
    return (lambda shape: shape[0] * count_of(shape[1:])) if len(shape) else lambda shape: 1


@by_type
def _population(a: Any, axis: Any) -> Any:
    return (lambda a, axis: a) if isinstance(a, types.Integer) else lambda a, axis: a.shape[axis_of(axis, a.ndim)]


@by_type
def _taken(a: Any, places: Any, shape: Any, axis: Any) -> Any:
    """`shape` takes the place of the axis."""

    def of_array(a: np.ndarray, places: np.ndarray, shape: tuple[int, ...], axis: int) -> object:
        axis, both, whole = axis % a.ndim, (*a.shape, *shape), blank
        for i in range(len(blank)):
            source = i if i < axis else a.ndim + i - axis if i < axis + len(shape) else i - len(shape) + 1
            whole = tuple_setitem(whole, i, both[source])
        return _take(a, places, axis).reshape(whole)

    if isinstance(a, types.Integer):
        return lambda a, places, shape, axis: shaped(places, shape)
    blank = (0,) * (a.ndim - 1 + len(shape))
    return of_array if blank else lambda a, places, shape, axis: a[places[0]]


@rng_method("choice")
def _choice(
    rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
) -> Any:
    def choice(
        rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
    ) -> Any:
        options, shape = number_or_array(a), shape_of(size)
        places = _choose(rng, _population(options, axis), count_of(shape), replace, as_floats(p), shuffle)
        return _taken(options, places, shape, axis)

    return choice


@rng_method("bytes")
def _bytes(rng: Any, length: Any) -> Any:
    """As an array of bytes."""
    return lambda rng, length: rng.integers(0, 2**32, max((length + 3) // 4, 1), np.uint32).view(np.uint8)[:length]


@rng_method("spawn")
def _spawn(rng: Any, n_children: Any) -> Any:
    raise Unsupported("rng.spawn does not compile. Each trial has a stream of its own already, so draw from rng itself")
