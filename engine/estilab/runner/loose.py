"""Tallying loose trials, by the kernels and in the order that a job would have, so that no bit depends on it.

Slow trials are saved one by one. Once a row has its frame and a whole chunk of them, they become a node.
"""

from collections import defaultdict
from dataclasses import replace
from math import nan

import numpy as np

from estilab.kernels import loop
from estilab.kernels.block import FIELD, FIELDS, Block
from estilab.kernels.lanes import MAX_LANES
from estilab.kernels.memory import address, aligned
from estilab.programs.recipe import REFERENCE, Recipe, Source
from estilab.programs.wiring import ONES
from estilab.results.state import State
from estilab.results.trials import Trials
from estilab.tally import ANSWER, ESTIMATED, FIRST_FAILURES, KEPT, NO_TRIAL, Array, Nodes, positions, run_starts

_NUMBERS_AT_ONCE = 1 << 22  # in the series


class _Series:
    """Pieces of loose trials, laid out as a program's steps would have left them."""

    def __init__(self, state: State, trials: Trials, rows: Array, firsts: Array, lengths: Array) -> None:
        """Each piece has some rows of one estimator, and for each the place of its first trial among `trials`."""
        terms = [name for name in trials.fields if name not in ANSWER and not name.startswith(f"{REFERENCE} ")]
        width = FIELDS + len(terms)
        self.outs = ONES + 1 + width * np.arange(rows.shape[1])
        sources = [_source(state, row, out, terms) for row, out in zip(rows[0], self.outs.tolist(), strict=True)]
        self.recipe = Recipe(sources, "covariance" in state.settings["measures"])
        room = lengths + MAX_LANES  # lanes are stored whole
        self.at, self._stride = np.cumsum(room) - room, int(room.sum())
        self.series = aligned((self.outs[-1] + width) * self._stride).reshape(-1, self._stride)
        self.series[ONES] = 1.0
        self.piece, self.within = np.repeat(np.arange(len(rows)), lengths), positions(lengths)
        self.places = self.at[self.piece] + self.within
        taken = (firsts[self.piece] + self.within[:, None]).T
        offsets = {name: FIELD[name] for name in ANSWER} | {name: FIELDS + i for i, name in enumerate(terms)}
        for name, offset in offsets.items():
            self.series[(self.outs + offset)[:, None], self.places] = trials.fields[name][taken]
        self.job = self.recipe.tallying(state.bins, state.histograms.shape[1])
        self._scratch = aligned(int(lengths.max() + 2 * MAX_LANES) * (self.recipe.most_terms + 2))
        self._block = Block.new()
        self._block["stride"], self._block["scratch"] = self._stride, address(self._scratch)
        self._block["upper_tail"] = (1 + state.settings["level"]) / 2

    def run(self, stage: int, starts: Array, lengths: Array, **by_piece: Array) -> None:
        block, job, call = self._block[0], self.job[0], loop.stage_caller()
        places = address(self._block), address(self.job)
        bases = {name: (address(array), array.strides[0]) for name, array in by_piece.items()}
        for piece, series in enumerate((address(self.series) + 8 * self.at).tolist()):
            block["series"], job["first"], job["stop"] = series, starts[piece], lengths[piece]
            for name, (base, stride) in bases.items():
                job[name] = base + piece * stride
            call(stage, *places)


def _source(state: State, row: int, out: int, terms: list[str]) -> Source:
    null = state.settings["null"]
    null = null.get(state.rows["target"][row].partition("[")[0]) if isinstance(null, dict) else null
    series = {name: out + FIELDS + i for i, name in enumerate(terms)}
    return Source(
        out, 0, state.rows["components"][row], False, state.rows["margin"][row], nan if null is None else null, series
    )


def _alike(state: State, pieces: Nodes) -> list[Array]:
    """Tables of the pieces' numbers. A line holds what is tallied together, and a table's lines have one layout."""
    key, variant = state.rows["key"][pieces.row], state.rows["variant"][pieces.row]
    order = np.lexsort((pieces.row, pieces.stop, pieces.start, variant, key))
    together = np.stack([key, variant, pieces.start, pieces.stop])[:, order]
    layouts = defaultdict(list)
    for line in np.split(order, 1 + np.flatnonzero(np.diff(together).any(axis=0))):
        layouts[tuple(state.rows["target"][pieces.row[line]])].append(line)
    tables = []
    for lines in map(np.array, layouts.values()):
        numbers = int(np.sum(pieces.stop[lines] - pieces.start[lines] + MAX_LANES)) * 2 * FIELDS
        tables += np.array_split(lines, min(numbers // _NUMBERS_AT_ONCE + 1, len(lines)))
    return tables


def _truths(state: State, rows: Array) -> Array:
    """A drawn truth has been subtracted already."""
    return np.nan_to_num(state.rows["truth"][rows])


def _fix_frames(state: State, trials: Trials, provisional: bool) -> None:
    """From each row's pilot trials. A provisional frame makes do with those that there are."""
    starts = run_starts(trials.row)
    rows, pilot = trials.row[starts], state.rows["pilot"][trials.row[starts]]
    lengths = np.minimum(np.diff(starts, append=len(trials)), pilot)
    has_pilot = (lengths == pilot) & (trials.trial[starts + lengths - 1] == pilot - 1)
    ready = (state.frames["scale"][rows] == 0) & (has_pilot | provisional)
    pieces, starts = Nodes.spans(rows, 0 * rows, lengths)[ready], starts[ready]
    bare = replace(trials, fields={name: trials.fields[name] for name in ANSWER})
    for table in _alike(state, pieces) if ready.any() else ():
        rows, lengths = pieces.row[table], pieces.stop[table[:, 0]]
        frames, series = state.frames[rows], _Series(state, bare, rows, starts[table], lengths)
        series.run(loop.tallying_stages()[0], 0 * lengths, lengths, frames=frames, truths=_truths(state, rows))
        state.frames[rows] = frames


def _with_reference(state: State, trials: Trials) -> Trials:
    """With the reference's error in its own frame, as the tally of its row would leave it."""
    if f"{REFERENCE} value" not in trials.fields:
        return trials
    frames, fields = state.frames[state.references()[trials.row]], trials.fields
    with np.errstate(all="ignore"):
        error = fields[f"{REFERENCE} value"] - _truths(state, trials.row)
        sound = np.isfinite(error) & (fields[f"{REFERENCE} status"] == ESTIMATED)
        d = np.where(sound, (error - frames["centre"]) / frames["scale"], nan)
    return replace(trials, fields=fields | {REFERENCE: d})


def _tally(state: State, trials: Trials, pieces: Nodes, firsts: Array) -> None:
    trials = _with_reference(state, trials)
    for table in _alike(state, pieces):
        rows, starts, stops = pieces.row[table], pieces.start[table[:, 0]], pieces.stop[table[:, 0]]
        laid = _Series(state, trials, rows, firsts[table], stops - starts)
        columns, frames = laid.recipe.columns, state.frames[rows]
        sums = np.empty((*rows.shape, len(columns)))
        counts = np.zeros((*rows.shape, state.histograms.shape[1]), np.int64)
        failures = np.full((*rows.shape, FIRST_FAILURES), NO_TRIAL)
        given = {"truths": _truths(state, rows), "frames": frames, "histograms": counts, "first_failures": failures}
        laid.run(loop.tallying_stages()[1], starts, stops - starts, sums=sums, **given)
        used = [i for i, name in enumerate(columns) if name in state.columns]  # rows' fields are padded to one width
        spans = pieces[table.ravel()]
        nodes = Nodes(spans.row, spans.start, spans.stop, sums.reshape(rows.size, -1)[:, used])
        state.add_nodes(nodes, [columns[i] for i in used])
        state.add_counts(rows.ravel(), frames.ravel(), counts.reshape(rows.size, -1), failures.reshape(rows.size, -1))
        trial = starts[laid.piece] + laid.within
        kept = trial < state.kept.shape[2]
        for field, name in enumerate(KEPT):
            numbers = laid.series[(laid.outs + FIELD[name])[:, None], laid.places[kept]]
            failed = np.isnan(laid.series[(laid.outs + FIELD["d"])[:, None], laid.places[kept]])
            state.kept[rows[laid.piece[kept]].T, field, trial[kept]] = np.where(
                failed & (name == "value"), nan, numbers
            )


def settle(state: State) -> None:
    """Turn into nodes the loose trials that lack no neighbour in their chunk."""
    trials = state.loose
    if not len(trials):
        return
    _fix_frames(state, trials, provisional=False)
    framed = state.frames["scale"] > 0
    trials = state.loose = trials[~(trials.spare & framed[trials.row])]
    pieces, firsts = trials.runs(state.rows["chunk"])
    chunk, nodes = state.rows["chunk"][pieces.row], state.nodes
    opens = (pieces.start % chunk == 0) | nodes.holds(pieces.row, pieces.start - 1)
    closes = (
        (pieces.stop % chunk == 0)
        | (pieces.stop == state.rows["goal"][pieces.row])
        | nodes.holds(pieces.row, pieces.stop)
    )
    whole = opens & closes & (framed & framed[state.references()])[pieces.row]
    if whole.any():
        _tally(state, trials, pieces[whole], firsts[whole])
        state.loose = trials[~np.repeat(whole, pieces.stop - pieces.start)]


def tallied(state: State) -> State:
    """For the table: a copy in which every loose trial is tallied, in a provisional frame if need be."""
    settle(state)
    if not len(state.loose):
        return state
    view, trials = state.copy(), state.loose
    view.loose = Trials.none()
    _fix_frames(view, trials, provisional=True)
    if len(counted := trials[~trials.spare]):
        _tally(view, counted, *counted.runs(view.rows["chunk"]))
    return view
