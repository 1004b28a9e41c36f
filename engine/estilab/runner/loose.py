"""Tallying loose trials, by the kernels and in the order that a job would have, so that no bit depends on it.

Slow trials are saved one by one. Once a row has its frame and a whole chunk of them, they become a node.
"""

from collections import defaultdict
from dataclasses import replace
from math import nan

import numpy as np

from estilab.compiler import MAX_LANES, address, aligned
from estilab.kernels import FIELD, FIELDS, Block, loop
from estilab.measures import REFERENCE
from estilab.programs.recipe import Recipe, Source
from estilab.programs.wiring import ONES
from estilab.records import State, Trials, of_target
from estilab.tally import (
    ANSWER,
    ESTIMATED,
    FIRST_FAILURES,
    NO_TRIAL,
    Array,
    Nodes,
    Tallies,
    positions,
    run_starts,
)

_NUMBERS_AT_ONCE = 1 << 22  # in the series
_LONG = 200  # trials


def _pieces(places: Array, firsts: Array, lengths: Array) -> list[tuple[Array | slice, Array | slice]]:
    """Where some spans go, and where they come from. Long ones are copied whole."""
    if lengths.mean() > _LONG:
        spans = zip(places.tolist(), firsts.tolist(), lengths.tolist(), strict=True)
        return [(slice(place, place + length), slice(first, first + length)) for place, first, length in spans]
    within = positions(lengths)
    return [(np.repeat(places, lengths) + within, np.repeat(firsts, lengths) + within)]


class _Series:
    """Spans of loose trials, laid out as a program's steps would have left them."""

    def __init__(self, state: State, trials: Trials, rows: Array, firsts: Array, lengths: Array) -> None:
        """Each span has some rows of one estimator, and for each the place of its first trial among `trials`."""
        terms = [name for name in trials.fields if name not in ANSWER and not name.startswith(f"{REFERENCE} ")]
        width = FIELDS + len(terms)
        self.outs = ONES + 1 + width * np.arange(rows.shape[1])
        sources = [_source(state, row, out, terms) for row, out in zip(rows[0], self.outs.tolist(), strict=True)]
        self.recipe = Recipe(sources, state.settings.measures)
        room = lengths + MAX_LANES  # lanes are stored whole
        self.at, self._stride = np.cumsum(room) - room, int(room.sum())
        self.series = aligned((self.outs[-1] + width) * self._stride).reshape(-1, self._stride)
        self.series[ONES] = 1.0
        offsets = {name: FIELD[name] for name in ANSWER} | {name: FIELDS + i for i, name in enumerate(terms)}
        for column, out in enumerate(self.outs.tolist()):
            for places, taken in _pieces(self.at, firsts[:, column], lengths):
                for name, offset in offsets.items():
                    self.series[out + offset, places] = trials.fields[name][taken]
        self._span = self.recipe.span(state.bins, state.histograms.shape[1])
        self._scratch = aligned(int(lengths.max() + 2 * MAX_LANES) * (self.recipe.most_terms + 2))
        self._block = Block.new()
        self._block["stride"], self._block["scratch"] = self._stride, address(self._scratch)

    def run(self, stage: int, starts: Array, lengths: Array, **by_span: Array) -> None:
        block, record, call = self._block[0], self._span[0], loop.stage_caller()
        places = address(self._block), address(self._span)
        bases = {name: (address(array), array.strides[0]) for name, array in by_span.items()}
        for span, series in enumerate((address(self.series) + 8 * self.at).tolist()):
            block["series"], record["first"], record["stop"] = series, starts[span], lengths[span]
            for name, (base, stride) in bases.items():
                record[name] = base + span * stride
            call(stage, *places)


def _source(state: State, row: int, out: int, terms: list[str]) -> Source:
    rows, series = state.rows, {name: out + FIELDS + i for i, name in enumerate(terms)}
    margin = None if rows.is_output[row] else of_target(state.settings.margin, rows.target[row])
    level = state.about.estimators[rows.variant[row]].level
    return Source(out, 0, series, rows.components[row], nan if margin is None else margin, level, rows.is_output[row])


def _alike(state: State, spans: Nodes) -> list[Array]:
    """Matrices of the spans' numbers. A line holds what is tallied together, and a matrix's lines have one layout."""
    key, variant = state.rows.key[spans.row], state.rows.variant[spans.row]
    order = np.lexsort((spans.row, spans.stop, spans.start, variant, key))
    together = np.stack([key, variant, spans.start, spans.stop])[:, order]
    layouts, levels = defaultdict(list), state.levels(spans.row)
    for line in np.split(order, 1 + np.flatnonzero(np.diff(together).any(axis=0))):
        layouts[levels[line[0]], *state.rows.target[spans.row[line]]].append(line)
    matrices = []
    for lines in map(np.array, layouts.values()):
        numbers = int(np.sum(spans.stop[lines] - spans.start[lines] + MAX_LANES)) * 2 * FIELDS
        matrices += np.array_split(lines, min(numbers // _NUMBERS_AT_ONCE + 1, len(lines)))
    return matrices


def _truths(state: State, rows: Array) -> Array:
    """Where a row has none, its trials have their own, or it is an output."""
    truths = state.rows.truth[rows]
    return np.where(truths == truths, truths, 0.0)


def fix_frames(state: State, trials: Trials, provisional: bool) -> None:
    """From each row's pilot trials. A provisional frame makes do with those that there are."""
    starts = run_starts(trials.row)
    rows, pilot = trials.row[starts], state.rows.pilot[trials.row[starts]]
    lengths = np.minimum(np.diff(starts, append=len(trials)), pilot)
    has_pilot = (lengths == pilot) & (trials.trial[starts + lengths - 1] == pilot - 1)
    ready = (state.frames["scale"][rows] == 0) & (has_pilot | provisional)
    spans, starts = Nodes.spans(rows, 0 * rows, lengths)[ready], starts[ready]
    bare = replace(trials, fields={name: trials.fields[name] for name in ANSWER})
    for lines in _alike(state, spans) if ready.any() else ():
        rows, lengths = spans.row[lines], spans.stop[lines[:, 0]]
        frames, series = state.frames[rows], _Series(state, bare, rows, starts[lines], lengths)
        series.run(loop.tallying_stages()[0], 0 * lengths, lengths, frames=frames, truths=_truths(state, rows))
        state.frames[rows] = frames


def _with_reference(state: State, trials: Trials) -> Trials:
    """With the reference's error in its own frame, as the tally of its row would leave it."""
    if f"{REFERENCE} value" not in trials.fields:
        return trials
    references = state.references[trials.row]
    fields, centre, scale = trials.fields, state.frames["centre"][references], state.frames["scale"][references]
    with np.errstate(all="ignore"):
        own = fields[f"{REFERENCE} truth"]
        error = fields[f"{REFERENCE} value"] - np.where(own == own, own, _truths(state, references))
        sound = np.isfinite(error) & (fields[f"{REFERENCE} status"] == ESTIMATED)
        d = np.where(sound, (error - centre) / scale, nan)
    return replace(trials, fields=fields | {REFERENCE: d})


def tallies_of(state: State, trials: Trials, spans: Nodes, firsts: Array) -> list[Tallies]:
    """`firsts` are the places among the trials at which the spans start."""
    trials, found = _with_reference(state, trials), []
    for lines in _alike(state, spans):
        rows, starts, stops = spans.row[lines], spans.start[lines[:, 0]], spans.stop[lines[:, 0]]
        laid = _Series(state, trials, rows, firsts[lines], stops - starts)
        columns, frames = laid.recipe.columns, state.frames[rows]
        sums = np.empty((*rows.shape, len(columns)))
        counts = np.zeros((*rows.shape, state.histograms.shape[1]), np.int64)
        failures = np.full((*rows.shape, FIRST_FAILURES), NO_TRIAL)
        given = {"truths": _truths(state, rows), "frames": frames, "histograms": counts, "first_failures": failures}
        laid.run(loop.tallying_stages()[1], starts, stops - starts, sums=sums, **given)
        nodes = replace(spans[lines.ravel()], sums=sums.reshape(rows.size, -1))
        by_row = frames.ravel(), counts.reshape(rows.size, -1), failures.reshape(rows.size, -1)
        found.append(Tallies(nodes, columns, [], rows.ravel(), *by_row))
    return found


def _tally(state: State, trials: Trials, spans: Nodes, firsts: Array) -> None:
    for part in tallies_of(state, trials, spans, firsts):
        used = [i for i, name in enumerate(part.columns) if name in state.columns]  # fields are padded to one width
        nodes = replace(part.nodes, sums=part.nodes.sums[:, used])
        state.add(replace(part, nodes=nodes, columns=[part.columns[i] for i in used]))


def settle(state: State) -> None:
    """Turn into nodes the loose trials that lack no neighbour in their chunk."""
    trials = state.loose
    if not len(trials):
        return
    fix_frames(state, trials, provisional=False)
    framed = state.frames["scale"] > 0
    trials = state.loose = trials[~(trials.spare & framed[trials.row])]
    spans, firsts = trials.runs(state.rows.chunk)
    chunk, nodes = state.rows.chunk[spans.row], state.nodes
    opens = (spans.start % chunk == 0) | nodes.holds(spans.row, spans.start - 1)
    is_last = spans.stop == state.rows.goal[spans.row]
    closes = (spans.stop % chunk == 0) | is_last | nodes.holds(spans.row, spans.stop)
    whole = opens & closes & (framed & framed[state.references])[spans.row]
    if whole.any():
        _tally(state, trials, spans[whole], firsts[whole])
        is_tallied = np.repeat(whole, spans.stop - spans.start)
        state.keep_trials(trials[is_tallied])
        state.loose = trials[~is_tallied]


def tallied(state: State) -> State:
    """For the table: a copy in which every loose trial is tallied, in a provisional frame if need be."""
    settle(state)
    if not len(state.loose):
        return state
    view, trials = state.copy(), state.loose
    view.loose = Trials.none()
    fix_frames(view, trials, provisional=True)
    if len(counted := trials[~trials.spare]):
        _tally(view, counted, *counted.runs(view.rows.chunk))
        view.keep_trials(counted)
    return view
