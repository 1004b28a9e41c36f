"""One random stream for each trial: Philox4x32-10, counted by trial, seeds an SFC64.

Philox: Salmon, Moraes, Dror and Shaw (2011). SFC64: Doty-Humphrey's PractRand, as in NumPy.
"""

from typing import Any, TypeAlias

import numpy as np

from estilab.kernels.compiler import inline
from estilab.kernels.lanes import WORDS, Lanes, as_reals, multiply_halves, where, words
from estilab.kernels.maths import ONE_BITS
from estilab.kernels.memory import local

Stream: TypeAlias = Any  # points to the four words of an SFC64, for each lane
SEEDED_AHEAD = 8
new_stream, new_streams = local(WORDS, 4), local(WORDS, 4 * SEEDED_AHEAD)
_LOW = 0xFFFFFFFF


@inline
def philox(counter_low: Lanes, counter_high: Lanes, key: int) -> tuple[Lanes, Lanes]:
    """Philox4x32-10, with each pair of 32-bit words in one 64-bit word, the first in the low half."""
    c0, c1, c2, c3 = counter_low, counter_low >> 32, counter_high, counter_high >> 32
    k0, k1 = key, key >> 32
    for _ in range(10):  # the upper halves hold litter, which no multiplication reads
        first, second = multiply_halves(c0, 0xD2511F53), multiply_halves(c2, 0xCD9E8D57)
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second, (first >> 32) ^ c3 ^ k1, first
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return (c0 & _LOW) | (c1 << 32), (c2 & _LOW) | (c3 << 32)


@inline
def seed(stream: Stream, key: int, tweak: int, trials: Lanes) -> None:
    """Start the streams of some trials. A cell's 128 bits fill Philox's key and half its counter."""
    stream[0], stream[1] = philox(trials, words(tweak), key)
    stream[2], stream[3] = philox(trials, words(~tweak), key)


@inline
def word(stream: Stream) -> Lanes:
    """The next 64 bits, of lanes or of a single stream."""
    a, b, c, counter = stream[0], stream[1], stream[2], stream[3]
    result = a + b + counter
    stream[0] = b ^ (b >> 11)
    stream[1] = c + (c << 3)
    stream[2] = ((c << 24) | (c >> 40)) + result
    stream[3] = counter + np.uint64(1)
    return result


@inline
def word_where(stream: Stream, wanted: Lanes) -> Lanes:
    """The next 64 bits of some lanes. The others stand still, or a trial would depend on its neighbours."""
    before = stream[0], stream[1], stream[2], stream[3]
    result = word(stream)
    for i in range(4):
        stream[i] = where(wanted, stream[i], before[i])
    return result


@inline
def unit(bits: Lanes) -> Lanes:
    """A uniform on (0, 1) from a word's upper 52 bits: the middle of one of 2⁵² equal parts."""
    return as_reals((bits >> 12) | ONE_BITS) - (1.0 - 2.0**-53)
