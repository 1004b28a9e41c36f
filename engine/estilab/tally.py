"""The record that kernels fill and results read.

A tally is a vector of sums over a range of one row's trials, so tallies add element by element.
The sums are powers of d = (error − centre) / scale, where the row's frame, fixed by its first
trials, puts the centre among the errors: central moments then follow without cancellation.

Float addition is not associative, so tallies add only in one fixed binary tree over the chunks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray

STREAM_VERSION = 1  # raised whenever a trial's data or a chunk's size changes
FIRST_FAILURES = 5  # failed trials whose indexes a row keeps
NO_TRIAL = np.iinfo(np.int64).max
MOST_BINS = 256  # in a histogram
COVER_POINTS = 256  # candidate centres at which bias-eliminated coverage is counted
COVER_COUNTERS = 2 * (COVER_POINTS + 1)  # the changes in that count, then in the covering trials' sum of d
COVER_UNIT = 256  # which is kept in integers, as a multiple of 1/256
_CACHED_SUMS = 1 << 18
ESTIMATE = ("value", "se", "lower", "upper", "p_value")
KEPT = (*ESTIMATE, "truth", "status")  # the truth is NaN unless the trial has its own
ANSWER = (*KEPT, "rejects")  # the fields that every row's answer to a trial has
# How a trial ended for an estimator. It is left out where it succeeded, but another did not and all must.
ESTIMATED, TESTED, FAILED, RAISED, MISSHAPEN, LEFT_OUT = map(float, range(6))

CORE_COLUMNS = [
    *("failures", "count", "d1", "d2", "d3", "d4"),
    *("a1", "a2", "misses"),  # a = (|error| − |centre|) / scale
    *("intervals", "covered", "w1", "w2"),  # w = (width − the frame's width) / scale
    *("tests", "rejections"),
    *("ses", "v1", "v2", "vd1", "vd2"),  # v = (se / scale)² − the frame's se2
]
_FRAME_FIELDS = (
    *("centre", "scale"),  # the scale is a power of two, or 0 until the frame is fixed
    *("spread", "width", "se2"),  # the spread is a robust standard deviation of the first errors, or 0
    *("low", "bin", "lattice"),  # the histogram's first edge, as an error; and the estimates' spacing, or 0
)
SUMS, FRAME = (np.dtype([(name, np.float64) for name in names]) for names in (CORE_COLUMNS, _FRAME_FIELDS))


def tie_tolerance(operand: float, spread: float) -> float:
    """How close two numbers near `operand` must be to count as equal.

    Four ulps of the operand, held far under the estimates' spread so that a large offset adds no
    coverage; and 2⁻³² of that spread, for the ulps of operands that cancelled inside the estimator.
    """
    ulps = 2.0**-50 * np.abs(operand)
    return 2.0**-32 * spread + np.minimum(ulps, 2.0**-20 * spread + (spread == 0) * ulps)


def miss_threshold(margin: float, truth: float, spread: float) -> float:
    """The least size of error that misses. At a margin of 0 it is any error beyond rounding."""
    tie = tie_tolerance(abs(truth) + margin, spread)
    return max(margin - tie, tie + 1e-307)


def rejecting_from(level: float) -> float:
    """The greatest p-value that rejects. In floats, 1 − 0.9 is under 0.1."""
    return (1 - level) * (1 + 2.0**-32)


def bins_for(rows: int) -> int:
    return MOST_BINS if rows <= 2000 else 64 if rows <= 50_000 else 32


def narrower_level(level: float) -> float:
    """That of the two-sided interval whose ends are the one-sided bounds at this level."""
    return round(2 * level - 1, 15)


def where_succeeded(status: Array, numbers: Array) -> Array:
    """Lines of numbers, with NaN throughout where the status is a failure."""
    return np.where(np.isin(status, (ESTIMATED, TESTED))[:, None], numbers, np.nan)


def differences(one: Array, other: Array, rounding: bool = True) -> Array:
    """Between two arrays of trials × numbers: infinite where only one is NaN, and 0 within `rounding`.

    That is a ten-thousandth of a number's spread over the trials, which an iterative fit may leave open,
    or a millionth of the number itself where it has none.
    """
    with np.errstate(all="ignore"):
        gaps = np.where((one == other) | (np.isnan(one) & np.isnan(other)), 0, np.abs(one - other))
        finite = np.sort(np.where(np.isfinite(one), one, np.nan), axis=0)
        count = np.isfinite(one).sum(axis=0, keepdims=True)
        low, high = (np.take_along_axis(finite, place, 0) for place in (count // 4, np.maximum(3 * count - 1, 0) // 4))
        size = np.nan_to_num(np.abs(one), posinf=0)
        allowed = np.where(high - low > 1e-12 * size, 1e-4 * (high - low) + 1e-12 * size, 1e-6 * size)
    return np.where(np.isnan(gaps), np.inf, np.where(rounding & (gaps <= allowed), 0, gaps))


def cover_points(centre: Array, scale: Array) -> tuple[Array, Array]:
    """The first candidate centre, as an error, and their spacing. Zero error is among them if near."""
    step = scale / 64
    return (np.floor(centre / step) - COVER_POINTS // 2) * step, step


def moment_columns(name: str, terms: int) -> list[str]:
    """The further sums that a measure keeps of its terms z: a count, each Σzᵢ and each Σzᵢzⱼ."""
    pairs = combinations_with_replacement(range(terms), 2)
    return [f"{name}.count", *(f"{name}.{i}" for i in range(terms)), *(f"{name}.{i}*{j}" for i, j in pairs)]


def split(start: Array, stop: Array, chunk: Array) -> tuple[Array, Array, Array]:
    """Cut ranges of trials into the largest nodes of the tree: (which range, start, stop), in order."""
    found = [(start[:0], start[:0], start[:0])]
    which = np.flatnonzero(start < stop)
    at = start[which]
    while len(which):
        size, end = chunk[which], stop[which]
        fits = np.int64(1) << (np.frexp(end - at)[1].astype(np.int64) - 1)
        whole = np.maximum(np.where(at == 0, fits, np.minimum(at & -at, fits)), size)
        to = np.minimum(at + np.where(at % size, size - at % size, whole), end)
        found.append((which, at, to))
        which, at = which[to < end], to[to < end]
    owner, starts, stops = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(owner, kind="stable")
    return owner[order], starts[order], stops[order]


def positions(counts: Array) -> Array:
    """0, 1, …, count − 1 for each count in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))


@dataclass(frozen=True)
class Nodes:
    """Finished nodes of the rows' trees: `sums[i]` covers trials `start[i]` to `stop[i]` of `row[i]`."""

    row: Array
    start: Array
    stop: Array
    sums: Array

    @staticmethod
    def blank(count: int, width: int) -> "Nodes":
        row, start, stop = np.empty((3, count), np.int64)
        return Nodes(row, start, stop, np.empty((count, width)))

    @staticmethod
    def spans(row: Array, start: Array, stop: Array) -> "Nodes":
        """Ranges without sums."""
        return Nodes(row, start, stop, np.zeros((len(row), 0)))

    @staticmethod
    def joined(parts: Iterable["Nodes"]) -> "Nodes":
        return Nodes(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, which: Array | slice) -> "Nodes":
        return Nodes(self.row[which], self.start[which], self.stop[which], self.sums[which])

    @staticmethod
    def compact(parts: Sequence["Nodes"], chunk: Array) -> "Nodes":
        """All the parts' nodes in order, with siblings added until none is left. `chunk` is by row.

        It takes a few rows at a time, so that its copies stay in the cache.
        """
        most, width = sum(len(part.row) for part in parts), parts[0].sums.shape[1]
        edges = np.linspace(0, len(chunk), most * width // _CACHED_SUMS + 2)[1:-1]
        orders = [np.argsort(part.row, kind="stable") for part in parts]
        slices = [np.split(o, np.searchsorted(part.row[o], edges)) for part, o in zip(parts, orders, strict=True)]
        whole, used = Nodes.blank(most, width), 0
        for places in zip(*slices, strict=True):
            added = Nodes._added((part[own] for part, own in zip(parts, places, strict=True)), chunk)
            for name, array in vars(added).items():
                getattr(whole, name)[used : used + len(array)] = array
            used += len(added.row)
        return whole[:used]

    @staticmethod
    def _added(parts: Iterable["Nodes"], chunk: Array) -> "Nodes":
        row, start, stop, sums = vars(Nodes.joined(parts)).values()
        source = np.lexsort((start, row))
        row, start, stop = row[source], start[source], stop[source]
        while True:
            size, leaf = stop - start, chunk[row[1:]]
            touch = (row[1:] == row[:-1]) & (start[1:] == stop[:-1])
            siblings = (size[1:] == size[:-1]) & (size[1:] >= leaf) & (start[:-1] & (2 * size[1:] - 1) == 0)
            joins = touch & (siblings | (start[1:] & (leaf - 1) > 0))
            joins[1:] &= ~joins[:-1]  # three parts of one chunk join over two passes
            left = np.flatnonzero(joins)
            if not len(left):
                return Nodes(row, start, stop, sums[source])
            sums[source[left]] += sums[source[left + 1]]
            stop[left] = stop[left + 1]
            row, start, stop, source = (np.delete(a, left + 1) for a in (row, start, stop, source))

    def totals(self, rows: int) -> Array:
        """Each row's sums, from compact nodes."""
        totals = np.zeros((rows, self.sums.shape[1]))
        starts = run_starts(self.row)
        counts = np.diff(starts, append=len(self.row))
        for place in range(counts.max(initial=0)):
            for nodes in np.array_split(starts[counts > place] + place, 4 * totals.size // _CACHED_SUMS + 1):
                totals[self.row[nodes]] += self.sums[nodes]
        return totals

    def trials(self, rows: int) -> Array:
        return np.bincount(self.row, self.stop - self.start, rows).astype(np.int64)

    def holds(self, row: Array, trial: Array) -> Array:
        """Whether compact nodes hold each trial of each row."""
        first, last = np.searchsorted(self.row, row), np.searchsorted(self.row, row, "right")
        which = np.repeat(np.arange(len(row)), last - first)
        node = first[which] + positions(last - first)
        inside = (self.start[node] <= trial[which]) & (trial[which] < self.stop[node])
        return np.bincount(which[inside], minlength=len(row)) > 0

    def with_spans(self, others: Sequence["Nodes"]) -> "Nodes":
        """These ranges and the others, in order and without sums. None may lie inside another."""
        if not any(len(other.row) for other in others):
            return self
        spans = Nodes.joined(Nodes.spans(part.row, part.start, part.stop) for part in (self, *others))
        return spans[np.lexsort((spans.start, spans.row))]

    def gaps(self, start: Array, stop: Array) -> tuple[Array, Array, Array]:
        """What compact nodes lack of each row's range `start` to `stop`: (row, start, stop)."""
        every = np.arange(len(start))
        row = np.concatenate([self.row, every])
        order = np.argsort(row, kind="stable")
        row, until = row[order], np.concatenate([self.start, stop])[order]
        since = np.roll(np.concatenate([self.stop, np.zeros_like(stop)])[order], 1)
        since, until = np.maximum(since, start[row]), np.minimum(until, stop[row])
        lacking = since < until
        return row[lacking], since[lacking], until[lacking]


@dataclass(frozen=True)
class Tallies:
    """Finished trials, as they are added to the results. The last three arrays go by `rows`, which may repeat."""

    nodes: Nodes
    columns: list[str]  # of their sums
    kept: list[tuple[Array, int, Array]]  # some rows, a first trial, and those rows × fields × trials
    rows: Array
    frames: Array
    histograms: Array
    first_failures: Array
