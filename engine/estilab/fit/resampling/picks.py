"""Which rows each resample takes. They are drawn in batches, on lanes, from streams that the trial's `rng` seeds."""

import numpy as np
from numba import types

from estilab.compiler import LANES, MAX_LANES, array_start, floats, floor, inline, ints, load, offset, store, to_words
from estilab.compiler.lanes import as_words
from estilab.compiler.library.generator import word
from estilab.compiler.linking import VECTOR, linked
from estilab.errors import InputError
from estilab.kernels.streams import new_stream, unit

SEEDS = 3 * MAX_LANES  # uniforms. There are as many streams on every processor
_STATE = 4 * MAX_LANES
_BATCH = 2048  # picks, which stay in the nearest cache
_WARM_UP = 12  # steps, as NumPy takes after seeding an SFC64
_MOST_RESAMPLES = 10**8
_WORDS = types.int64[::1]


@inline
def count_of(resamples: float) -> int:
    if not (2 <= resamples <= _MOST_RESAMPLES and resamples == int(resamples)):
        raise InputError("resamples must be a whole number from 2 to 100,000,000")
    return int(resamples)


@linked(_WORDS(VECTOR, types.int64), python=True)
def new_picker(uniforms: np.ndarray, n: int) -> np.ndarray:
    """The streams' states, and then room for a batch of resamples of n rows."""
    batch = max(_BATCH // max(n, 1), 1) * n
    picker, stream = np.empty(_STATE + (batch + MAX_LANES - 1) // MAX_LANES * MAX_LANES, np.int64), new_stream()
    for i in range(_STATE):
        picker[i] = int(uniforms[i] * 2.0**53) if i < SEEDS else 1
    states = ints(array_start(picker))
    for lane in range(0, MAX_LANES, LANES):
        for j in range(4):
            stream[j] = load(states, j * MAX_LANES + lane)
        for _ in range(_WARM_UP):
            word(stream)
        for j in range(4):
            store(states, j * MAX_LANES + lane, stream[j])
    return picker


@linked(_WORDS(_WORDS, types.int64, types.boolean), python=True)
def next_batch(picker: np.ndarray, n: int, permutes: bool) -> np.ndarray:
    """Whole resamples, end to end: of rows drawn with replacement, or of permutations by Fisher and Yates's shuffle."""
    states, stream = ints(array_start(picker)), new_stream()
    for lane in range(0, MAX_LANES, LANES):
        for j in range(4):
            stream[j] = load(states, j * MAX_LANES + lane)
        for place in range(_STATE + lane, len(picker), MAX_LANES):
            u = unit(word(stream))
            store(states, place, as_words(u) if permutes else to_words(floor(u * n)))
        for j in range(4):
            store(states, j * MAX_LANES + lane, stream[j])
    picks = picker[_STATE : _STATE + (len(picker) - _STATE) // n * n]
    for start in range(_STATE, _STATE + len(picks) if permutes else 0, n):
        rows, uniforms = offset(states, start), floats(offset(states, start))
        for i in range(n):
            other = int(uniforms[i] * (i + 1))
            rows[i] = rows[other]
            rows[other] = i
    return picks


@linked(_WORDS(types.int64), python=True)
def every_row(n: int) -> np.ndarray:
    picks = np.empty(n, np.int64)
    for i in range(n):
        picks[i] = i
    return picks
