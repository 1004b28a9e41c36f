"""One random stream for each trial: Philox4x32-10, counted by trial, seeds an SFC64.

Philox: Salmon, Moraes, Dror and Shaw (2011). SFC64: Doty-Humphrey's PractRand, as in NumPy.
"""

from typing import Any, NamedTuple, TypeAlias

from estilab.compiler import (
    ONE_BITS,
    WORDS,
    Floats,
    Lanes,
    Pointer,
    as_reals,
    inline,
    local,
    multiply_halves,
    where,
    words,
)
from estilab.compiler.library.generator import word

Stream: TypeAlias = Pointer[Lanes]  # the four words of an SFC64, for each lane
Words: TypeAlias = tuple[Lanes, ...]
SEEDED_AHEAD = 8  # groups of lanes: an even number
new_stream, new_streams = local(WORDS, 4), local(WORDS, 4 * SEEDED_AHEAD)
_LOW = 0xFFFFFFFF


class Source(NamedTuple):
    """What a law draws one variate from."""

    stream: Stream
    normal: Lanes  # a fresh standard one, if the law takes it. They come in pairs, so the caller keeps the other
    room: Floats  # the block's


@inline
def _round(block: Words, k0: int, k1: int) -> Words:
    """The upper halves of the words hold litter, which no multiplication reads."""
    c0, c1, c2, c3 = block
    first, second = multiply_halves(c0, 0xD2511F53), multiply_halves(c2, 0xCD9E8D57)
    return (second >> 32) ^ c1 ^ k0, second, (first >> 32) ^ c3 ^ k1, first


@inline
def _next(state: tuple[Any, ...]) -> tuple[Any, ...]:
    a, b, c, d, k0, k1 = state
    a, b, c, d = _round(a, k0, k1), _round(b, k0, k1), _round(c, k0, k1), _round(d, k0, k1)
    return a, b, c, d, k0 + 0x9E3779B9, k1 + 0xBB67AE85


@inline
def _five_rounds(state: tuple[Any, ...]) -> tuple[Any, ...]:
    """No loop: across one, LLVM forgets that the factors have 32 bits, and multiplies three times for AVX2."""
    return _next(_next(_next(_next(_next(state)))))


@inline
def _halves(counter: Words) -> Words:
    return counter[0], counter[0] >> 32, counter[1], counter[1] >> 32


@inline
def _joined(block: Words) -> Words:
    return (block[0] & _LOW) | (block[1] << 32), (block[2] & _LOW) | (block[3] << 32)


@inline
def philox(a: Words, b: Words, c: Words, d: Words, key: int) -> Words:
    """Philox4x32-10 of four counters, side by side, since one alone would wait on its own multiplications.

    A counter, like its result, is two 64-bit words. Each holds two of Philox's, the first in the low half.
    """
    a, b, c, d, _, _ = _five_rounds(_five_rounds((_halves(a), _halves(b), _halves(c), _halves(d), key, key >> 32)))
    return _joined(a) + _joined(b) + _joined(c) + _joined(d)


@inline
def seed(streams: Stream, key: int, tweak: int, trials: Lanes, more: Lanes) -> None:
    """Start the streams of two groups of trials. A cell's 128 bits fill Philox's key and half its counter."""
    one, other = words(tweak), words(~tweak)
    state = philox((trials, one), (trials, other), (more, one), (more, other), key)
    for i in range(8):
        streams[i] = state[i]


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
