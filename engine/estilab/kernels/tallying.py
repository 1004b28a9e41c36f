"""From a chunk's series to its tally and histogram."""

from math import inf, nan

import numba
import numpy as np

from estilab import tally
from estilab.compiler import lanes, memory
from estilab.compiler.lanes import LANES, Lanes, count, floor, fma, mask_bits, maximum, minimum, reals, total, where
from estilab.compiler.maths import to_words
from estilab.compiler.memory import Floats, Ints, Pointer, Record, ints, lanes_below, load, local, offset, store
from estilab.compiler.options import inline
from estilab.kernels import FIELD, Block, Output, output, series
from estilab.tally import COVER_POINTS, COVER_UNIT, ESTIMATED, FIRST_FAILURES, LEFT_OUT, MOST_BINS, NO_TRIAL, TESTED

tie_tolerance = inline(tally.tie_tolerance)
miss_threshold = inline(tally.miss_threshold)
cover_points = inline(tally.cover_points)
_sums_at = memory.pointer_cast(numba.from_dtype(tally.SUMS))
frame_at = memory.pointer_cast(numba.from_dtype(tally.FRAME))
EXTRA_BINS = 3  # under the edges, over them, and a bin that takes failed trials
# What the tally keeps in a whole vector's own series: sums over the components, and 1 if all are within the margin.
WHOLE_TERMS = {
    "squares": FIELD["value"],
    "sizes": FIELD["se"],
    "deviations": FIELD["lower"],
    "hits": FIELD["iterations"],
}
_SQUARES, _SIZES, _DEVIATIONS, _HITS = WHOLE_TERMS.values()
_COPIES, _CORE_SUMS = 4, len(tally.CORE_COLUMNS)
_spare_bins = local(numba.int64, _COPIES * (MOST_BINS + EXTRA_BINS))


class Row(Record):
    out: int  # its first series
    components: int  # for a whole vector: the rows before it that it sums. Otherwise 0
    formula: int  # whether it is from one, and so has no status, p-value or truth of its own
    has_tests: int  # whether it may have a p-value, or a verdict on the null
    twin: int  # an earlier row that differs from it only in its intervals and tests, or −1
    margin: float
    alpha: float  # the greatest p-value that rejects


class Moments(Record):
    """Further sums for a row (see `tally.moment_columns`). Each term is the product of two series."""

    row: int
    column: int
    terms: int
    factors: Ints
    successes: int  # whether to count only the row's successful trials


class Span(Record):
    """What one call tallies: places `start` to `stop` of each series."""

    start: int
    stop: int
    first: int  # the index of the trial at `start`
    rows: Pointer[Row]
    row_count: int
    moments: Pointer[Moments]
    moments_count: int
    width: int  # sums in a tally
    bins: int
    counters: int  # in a row's histogram: the bins, the extra ones, then any for COVER_POINTS
    truths: Floats
    frames: Floats
    sums: Floats
    histograms: Ints
    first_failures: Ints


FRAME_SIZE = tally.FRAME.itemsize // 8


@inline
def _truths(out: Output, i: int, truth: float, is_fixed: bool) -> Lanes:
    if is_fixed:
        return reals(truth)
    return where(load(out.truth, i) == load(out.truth, i), load(out.truth, i), truth)


@inline
def truth_of(out: Output, i: int, truth: float) -> float:
    """The trial's own, or else the row's."""
    return out.truth[i] if out.truth[i] == out.truth[i] else truth


# Each of the next three has a quick form, `hopeful`, that takes every trial as sound and returns whether they were.


@inline
def _errors(
    block: Block, span: Span, row: Row, out: Output, truth: float, frame: np.record, sums: np.record, hopeful: bool
) -> bool:
    inverse, centre, formula, end = 1 / frame.scale, frame.centre, row.formula, span.stop
    near, has_margin = miss_threshold(row.margin, truth, frame.spread), row.margin == row.margin
    slope, last = frame.scale / frame.bin, span.bins + 1.0
    intercept = (centre - frame.low) / frame.bin + 0.5  # a half less than the bin, for to_words rounds
    places = offset(ints(block.scratch), -span.start)
    d1 = d2 = d3 = d4 = a1 = a2 = reals(0.0)
    successes = misses = 0
    for i in range(span.start, end, LANES):
        error = load(out.value, i) - _truths(out, i, truth, hopeful)
        size = abs(error)
        ok = lanes.every_lane(True) if hopeful else (size < inf) & lanes_below(end - i)
        if not (hopeful or formula):
            ok &= load(out.status, i) == ESTIMATED
        d = where(ok, fma(error, inverse, -centre * inverse), 0.0)
        a = where(ok, fma(size, inverse, -abs(centre) * inverse), 0.0)
        square = d * d
        d1, d2, d3, d4 = d1 + d, d2 + square, fma(square, d, d3), fma(square, square, d4)
        a1, a2 = a1 + a, fma(a, a, a2)
        successes += count(ok)
        if has_margin:
            misses += count(ok & (size >= near))
        store(out.d, i, where(ok, d, nan))
        place = minimum(maximum(fma(d, slope, intercept), 0.0), last)
        store(places, i, to_words(where(ok, place, last + 1)))
    sums.count, sums.misses, sums.a1, sums.a2 = successes, misses, total(a1), total(a2)
    sums.d1, sums.d2, sums.d3, sums.d4 = total(d1), total(d2), total(d3), total(d4)
    return sums.d2 < inf


@inline
def _intervals(span: Span, out: Output, truth: float, frame: np.record, sums: np.record, hopeful: bool) -> bool:
    inverse, usual, tie = 1 / frame.scale, frame.width / frame.scale, tie_tolerance(truth, frame.spread)
    w1 = w2 = reals(0.0)
    intervals = covered = 0
    for i in range(span.start, span.stop, LANES):
        lower, upper = load(out.lower, i), load(out.upper, i)
        given = lanes.every_lane(True) if hopeful else (lower <= upper) & (load(out.d, i) == load(out.d, i))
        if mask_bits(given):
            intervals += count(given)
            truths = _truths(out, i, truth, hopeful)
            covered += count(given & (lower <= truths + tie) & (upper >= truths - tie))
            w = where(given, fma(upper - lower, inverse, -usual), 0.0)
            w = where(lower > upper, nan, w) if hopeful else w
            w1, w2 = w1 + w, fma(w, w, w2)
    sums.intervals, sums.covered, sums.w1, sums.w2 = intervals, covered, total(w1), total(w2)
    return sums.w2 < inf


@inline
def _standard_errors(span: Span, out: Output, frame: np.record, sums: np.record, hopeful: bool) -> bool:
    inverse, usual, ses = 1 / frame.scale, frame.se2, 0
    v1 = v2 = vd1 = vd2 = least = reals(0.0)
    for i in range(span.start, span.stop, LANES):
        d, se = load(out.d, i), load(out.se, i) * inverse
        given = lanes.every_lane(True) if hopeful else (se >= 0.0) & (se < inf) & (d == d)
        if mask_bits(given):
            ses += count(given)
            v, d = where(given, se * se - usual, 0.0), where(given, d, 0.0)
            v1, v2, vd1, vd2, least = v1 + v, fma(v, v, v2), fma(v, d, vd1), fma(v * d, d, vd2), minimum(se, least)
    sums.ses, sums.v1, sums.v2, sums.vd1, sums.vd2 = ses, total(v1), total(v2), total(vd1), total(vd2)
    return sums.v2 < inf and not mask_bits(least < 0.0)


@inline
def _has_twin(span: Span, number: int) -> bool:
    """In the same frame, which rows that were begun at different times may lack."""
    twin = span.rows[number].twin
    if twin < 0:
        return False
    own, other = frame_at(offset(span.frames, number * FRAME_SIZE)), frame_at(offset(span.frames, twin * FRAME_SIZE))
    has_its_bins = own.low == other.low and own.bin == other.bin and own.spread == other.spread
    return has_its_bins and own.centre == other.centre and own.scale == other.scale and own.se2 == other.se2


@inline
def _copy_errors(block: Block, span: Span, row: Row) -> None:
    source, target = output(block, span.rows[row.twin].out).d, output(block, row.out).d
    for i in range(span.start, span.stop, LANES):
        store(target, i, load(source, i))


@inline
def _copy_sums(span: Span, number: int) -> None:
    twin = span.rows[number].twin
    for i in range(_CORE_SUMS):
        span.sums[number * span.width + i] = span.sums[twin * span.width + i]
    for i in range(span.bins + EXTRA_BINS):
        span.histograms[number * span.counters + i] = span.histograms[twin * span.counters + i]


@inline
def _core_sums(block: Block, span: Span, number: int, frame: np.record, sums: np.record) -> None:
    row, truth, first = span.rows[number], span.truths[number], span.start
    out, sound = output(block, row.out), row.formula and (span.stop - first) % LANES == 0
    has_twin = _has_twin(span, number)
    if has_twin:
        _copy_sums(span, number)
        sound = sound and sums.count == span.stop - first
    else:
        sound = sound and _errors(block, span, row, out, truth, frame, sums, True)
        if not sound:
            _errors(block, span, row, out, truth, frame, sums, False)
        if not (sound and out.se[first] >= 0 and _standard_errors(span, out, frame, sums, True)):
            _standard_errors(span, out, frame, sums, False)
        _count_places(span, ints(block.scratch), frame, offset(span.histograms, number * span.counters))
    sound = sound and out.lower[first] <= out.upper[first] and _intervals(span, out, truth, frame, sums, True)
    if has_twin and (not sound or span.moments_count or span.counters > span.bins + EXTRA_BINS):  # which read them
        _copy_errors(block, span, row)
    if not sound:
        _intervals(span, out, truth, frame, sums, False)


@inline
def _count_places(span: Span, places: Ints, frame: np.record, histogram: Ints) -> None:
    """Where a few bins take every trial, each count would wait for the last, so copies of the bins take turns."""
    trials, bins, copies = span.stop - span.start, span.bins + EXTRA_BINS, _spare_bins()
    counted = 0
    if frame.spread <= 4 * frame.lattice and trials > 2 * bins:
        counted = trials // _COPIES * _COPIES
        for i in range(_COPIES * bins):
            copies[i] = 0
        for i in range(0, counted, _COPIES):
            for copy in range(_COPIES):
                copies[copy * bins + places[i + copy]] += 1
        for i in range(bins):
            for copy in range(_COPIES):
                histogram[i] += copies[copy * bins + i]
    for i in range(counted, trials):
        histogram[places[i]] += 1


@inline
def _tests(span: Span, row: Row, out: Output, sums: np.record) -> int:
    """Count rejections, by the p-value where there is one. Returns the trials that gave only that."""
    tests = rejections = bare = 0
    if row.formula and sums.count == span.stop - span.start and (span.stop - span.start) % LANES == 0:
        for i in range(span.start, span.stop, LANES):
            rejects = load(out.rejects, i)
            tests, rejections = tests + count(rejects == rejects), rejections + count(rejects > 0.0)
        sums.tests, sums.rejections = tests, rejections
        return 0
    for i in range(span.start, span.stop, LANES):
        d, p, rejects = load(out.d, i), load(out.p_value, i), load(out.rejects, i)
        alone = (load(out.status, i) == TESTED) & lanes_below(span.stop - i)
        by_p = ((d == d) | alone) & (p == p)
        by_interval = (d == d) & ~by_p & (rejects == rejects)
        tests += count(by_p | by_interval)
        rejections += count((by_p & (p <= row.alpha)) | (by_interval & (rejects > 0.0)))
        bare += count(alone)
    sums.tests, sums.rejections = tests, rejections
    return bare


@inline
def _count_covers(span: Span, out: Output, truth: float, frame: np.record, changes: Ints) -> None:
    """Mark where each interval begins and ceases to cover the candidate centres."""
    low, step = cover_points(frame.centre, frame.scale)
    tie = tie_tolerance(truth, frame.spread)
    for i in range(span.start, span.stop):
        if out.d[i] == out.d[i] and out.lower[i] <= out.upper[i]:
            begin = -floor((low - (out.lower[i] - truth_of(out, i, truth) - tie)) / step)
            cease = floor((out.upper[i] - truth_of(out, i, truth) + tie - low) / step) + 1
            weight = int(floor(minimum(maximum(out.d[i], -1e3), 1e3) * COVER_UNIT + 0.5))
            for edge, sign in ((begin, 1), (cease, -1)):
                place = int(minimum(maximum(edge, 0.0), COVER_POINTS))
                changes[place] += sign
                changes[COVER_POINTS + 1 + place] += sign * weight


@inline
def _whole_vector(block: Block, span: Span, number: int, sums: np.record) -> None:
    """Fill the series of `WHOLE_TERMS`, from the components."""
    row, successes = span.rows[number], 0
    for i in range(span.start, span.stop, LANES):
        squares = sizes = deviations = reals(0.0)
        hits = reals(1.0)
        for part in range(number - row.components, number):
            frame = frame_at(offset(span.frames, part * FRAME_SIZE))
            deviation = load(output(block, span.rows[part].out).d, i) * frame.scale
            error = deviation + frame.centre
            squares, sizes = fma(error, error, squares), sizes + abs(error)
            deviations = fma(deviation, deviation, deviations)
            if row.margin == row.margin:
                truth, out = span.truths[part], output(block, span.rows[part].out)
                size = abs(load(out.value, i) - _truths(out, i, truth, False))
                hits = where(size < miss_threshold(row.margin, truth, frame.spread), hits, 0.0)
        store(series(block, row.out + _SQUARES), i, squares)
        store(series(block, row.out + _SIZES), i, sizes)
        store(series(block, row.out + _DEVIATIONS), i, deviations)
        store(series(block, row.out + _HITS), i, hits)
        store(output(block, row.out).d, i, squares)
        successes += count((squares == squares) & lanes_below(span.stop - i))
    sums.count = successes


@inline
def _moments(block: Block, span: Span, moments: Moments) -> None:
    sums, terms = offset(span.sums, moments.row * span.width + moments.column), moments.terms
    size = (span.stop - span.start + LANES - 1) // LANES * LANES
    z, finite, d = block.scratch, 0, output(block, span.rows[moments.row].out).d
    for i in range(0, size, LANES):
        ok = lanes_below(span.stop - span.start - i)
        if moments.successes:
            ok &= load(d, span.start + i) == load(d, span.start + i)
        for j in range(terms):
            a, b = series(block, moments.factors[2 * j]), series(block, moments.factors[2 * j + 1])
            term = load(a, span.start + i) * load(b, span.start + i)
            store(z, j * size + i, term)
            ok &= abs(term) < inf
        finite += count(ok)
        if mask_bits(~ok):
            for j in range(terms):
                store(z, j * size + i, where(ok, load(z, j * size + i), 0.0))
    sums[0], column = finite, 1 + terms
    for j in range(terms):
        for k in range(j, terms):
            alone = product = reals(0.0)
            for i in range(0, size, LANES):
                term = load(z, j * size + i)
                alone, product = alone + term, fma(term, load(z, k * size + i), product)
            sums[1 + j], sums[column] = total(alone), total(product)
            column += 1


@inline
def _note_failures(span: Span, out: Output, noted: Ints) -> None:
    place = 0
    for i in range(span.start, span.stop):
        if out.d[i] != out.d[i] and out.status[i] != TESTED and out.status[i] != LEFT_OUT:
            while place < FIRST_FAILURES and noted[place] != NO_TRIAL:
                place += 1
            if place == FIRST_FAILURES:
                return
            noted[place] = span.first + i - span.start


def tally_chunk(block: Block, span: Span) -> int:
    """A stage: overwrite each row's sums, and add to its histogram."""
    for i in range(span.row_count * span.width):
        span.sums[i] = 0.0
    for number in range(span.row_count):
        row, truth = span.rows[number], span.truths[number]
        out, sums = output(block, row.out), _sums_at(offset(span.sums, number * span.width))
        frame, bare = frame_at(offset(span.frames, number * FRAME_SIZE)), 0
        if row.components:
            _whole_vector(block, span, number, sums)
        else:
            _core_sums(block, span, number, frame, sums)
            histogram = offset(span.histograms, number * span.counters)
            if row.has_tests:
                bare = _tests(span, row, out, sums)
            if span.counters > span.bins + EXTRA_BINS:
                _count_covers(span, out, truth, frame, offset(histogram, span.bins + EXTRA_BINS))
        sums.failures = span.stop - span.start - sums.count - bare
        if sums.failures:
            _note_failures(span, out, offset(span.first_failures, number * FIRST_FAILURES))
    for number in range(span.moments_count):
        _moments(block, span, span.moments[number])
    return 0
