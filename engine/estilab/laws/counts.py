"""Exact samplers for binomial and Poisson laws, on lanes: from a table where one law serves many draws."""

from math import frexp, inf, ldexp
from typing import Any

from estilab.compiler.lanes import Lanes, any_lane, every_lane, floor, fma, polynomial, reals, sqrt, where
from estilab.compiler.library.generator import word
from estilab.compiler.maths import exp, log1p, log_positive, to_reals
from estilab.compiler.memory import Floats, Record, floats, gather, ints, offset, pointer_cast
from estilab.compiler.options import inline, jitable
from estilab.compiler.tracing import traced
from estilab.functions import Function
from estilab.kernels.streams import Stream, unit, word_where
from estilab.laws.formulas import log_poisson_from_zero

_TABLE_LIMIT = 2048  # entries: a table stays in the first-level cache
_NEGLIGIBLE = 2.0**-66  # relative to the mode's probability
_WIDEST_SD = 100.0  # the probabilities above that span 19.2 standard deviations, and fit the table
_LEAST_REJECTED = 10.0  # the mean from which rejection holds
_ODD_RECIPROCALS = tuple(1 / k for k in range(3, 19, 2))


class Counts(Record):
    """A binomial law with p ≤ ½, or its Poisson limit at n = ∞. An alias table follows it in memory."""

    n: float
    mean: float
    p: float
    ready: int
    bits: int  # the table has 2**bits entries; 0 where the law is too wide for one
    least: float


TABLE_ROOM = 8 + 4 * _TABLE_LIMIT  # floats of scratch: the record, its table and room to build that
_law_at = pointer_cast(Counts.one)


@inline
def _table(law: Counts) -> Any:
    return offset(ints(law), 8)


@jitable
def _tabulate(law: Counts) -> None:
    """Walker's alias table, by Vose's method. Only +, × and ÷ enter, so all machines build the same one."""
    room = offset(floats(law), 8 + _TABLE_LIMIT)
    mode, q = floor(law.mean + law.p), 1.0 - law.p
    room[_TABLE_LIMIT] = total = 1.0
    below = above = 0
    while mode + above < law.n and room[_TABLE_LIMIT + above] > _NEGLIGIBLE:
        k = mode + above
        above += 1
        room[_TABLE_LIMIT + above] = room[_TABLE_LIMIT + above - 1] * ((law.mean - law.p * k) / (q * (k + 1)))
        total += room[_TABLE_LIMIT + above]
    while mode - below > 0 and room[_TABLE_LIMIT - below] > _NEGLIGIBLE:
        k = mode - below - 1
        below += 1
        room[_TABLE_LIMIT - below] = room[_TABLE_LIMIT - below + 1] * (q * (k + 1) / (law.mean - law.p * k))
        total += room[_TABLE_LIMIT - below]
    used = below + above + 1
    law.least, law.bits = mode - below, max(frexp(used - 1.0)[1], 2)
    size, share, table = 1 << law.bits, offset(room, _TABLE_LIMIT - below), _table(law)
    for i in range(size):
        share[i] = share[i] * (size / total) if i < used else 0.0
        table[i] = i
    # An entry holds its own share in the upper bits and its alias in the lower ones.
    large = 0
    for i in range(size):
        small = i
        while share[small] < 1.0 and share[small] >= 0.0:
            while large < size and share[large] < 1.0:
                large += 1
            if large == size:
                return
            table[small] = (int(ldexp(share[small], 64 - law.bits)) << law.bits) | large
            share[large] -= 1.0 - share[small]
            share[small], small = -1.0, large


@inline
def _law(scratch: Floats, n: float, p: float, mean: float) -> Counts:
    law = _law_at(scratch)
    if not (law.ready and law.n == n and law.p == p and law.mean == mean):
        law.n, law.p, law.mean, law.ready, law.bits = n, p, mean, 1, 0
        if mean * (1.0 - p) < _WIDEST_SD**2:
            _tabulate(law)
    return law


@inline
def poisson_law(scratch: Floats, mean: float) -> Counts:
    """The law to give `draw_count`, kept in `TABLE_ROOM` floats of scratch from one call to the next."""
    return _law(scratch, inf, 0.0, mean)


@inline
def _deviance(gap: Lanes, mean: float) -> Lanes:
    """k·log(k/mean) + mean − k at k = mean + gap, and the rest of log k! beyond Stirling's first terms.

    This is Loader's (2000) series, which loses nothing at large k.
    """
    k = mean + gap
    v = gap / (k + mean)
    series = fma(gap, v, 2.0 * k * v * (v * v) * polynomial(v * v, _ODD_RECIPROCALS))
    return series + 0.5 * log_positive(k / mean) + (1 / 12 - 1 / 360 / (k * k)) / k


@inline
def _wide_surprise(gap: Lanes, n: float, mean: float) -> Lanes:
    """−log P(mean + gap), up to a constant."""
    surprise = _deviance(gap, mean)
    return surprise + _deviance(-gap, n - mean) if n < inf else surprise


_poisson_mass = traced(log_poisson_from_zero)


@jitable
def _surprise(gap: Lanes, n: Lanes, mean: Lanes) -> Lanes:
    """The same for a law of any width."""
    k = floor(mean + gap + 0.5)
    log_mass = _poisson_mass((k, mean))
    if any_lane(n < inf):
        log_mass += _poisson_mass((n - k, n - mean))
    return where((k >= 0.0) & (k <= n), -log_mass, inf)


def _rejection(surprise: Function) -> Function:
    @inline
    def reject(stream: Stream, n: float, p: float, mean: float, pending: Lanes) -> Lanes:
        """Hörmann's (1993) transformed rejection, BTRS, whose constants hold down to the Poisson's p = 0."""
        sd = sqrt(mean * (1.0 - p))
        b = 1.15 + 2.53 * sd
        a = -0.0873 + 0.0248 * b + 0.01 * p
        mode = floor(mean + p)
        peak, result = surprise(reals(mode - mean), n, mean), reals(0.0)
        while any_lane(pending):
            u = unit(word_where(stream, pending)) - 0.5
            v = unit(word_where(stream, pending))
            inverse = 1.0 / (0.5 - abs(u))
            step = floor(fma(fma(2 * a, inverse, b), u, mean - mode + 0.5))
            result = where(pending, mode + step, result)
            height = log_positive(v * ((2.83 + 5.1 / b) * sd) / fma(a * inverse, inverse, b))
            possible = abs(step) < 14.0 * sd  # beyond it lies less than 1e-20
            pending &= ~(possible & (height <= peak - surprise(step + (mode - mean), n, mean)))
        return result

    return reject


_reject_wide, _reject = _rejection(_wide_surprise), _rejection(_surprise)


@jitable
def own_counts(stream: Stream, n: Lanes, p: Lanes, mean: Lanes) -> Lanes:
    """Where each lane has a law of its own, with p ≤ ½. A small mean is drawn by inversion."""
    rest, count, is_small = unit(word(stream)), reals(0.0), mean < _LEAST_REJECTED
    mass, odds = exp(where(p > 0.0, n * log1p(-p), -mean)), 1 / (1.0 - p)
    k, further = 0, is_small
    while any_lane(further):
        further &= (rest > mass) & (mass > _NEGLIGIBLE) & (n > k)
        rest, count = where(further, rest - mass, 0.0), where(further, count + 1, count)
        mass, k = mass * (mean - p * k) * odds * (1 / (k + 1)), k + 1
    is_large = (mean >= _LEAST_REJECTED) & (mean < inf)
    return where(is_small, count, _reject(stream, n, p, mean, is_large)) if any_lane(is_large) else count


@inline
def draw_count(stream: Stream, law: Counts) -> Lanes:
    if law.bits == 0:
        return _reject_wide(stream, law.n, law.p, law.mean, every_lane(True))
    bits, low = word(stream), (1 << law.bits) - 1
    entry = gather(_table(law), bits & low)
    return law.least + to_reals(where((bits | low) < entry, bits, entry) & low)


@inline
def binomial(stream: Stream, n: float, p: float, scratch: Floats) -> Lanes:
    rarer = min(p, 1.0 - p)
    drawn = draw_count(stream, _law(scratch, float(n), rarer, n * rarer))
    return n - drawn if p > 0.5 else drawn
