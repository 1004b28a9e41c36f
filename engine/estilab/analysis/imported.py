"""Estimates that were made elsewhere, through the same steps and tallies as a run's trials."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from estilab.compiler import address
from estilab.functions import Function
from estilab.kernels import FIELD, judging, loop
from estilab.kernels.block import fixed_stage
from estilab.kernels.quantiles import quantiles_at
from estilab.kernels.tallying import EXTRA_BINS
from estilab.measures import OWN_TRUTH, PAIRED, REFERENCE
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Call, Wiring
from estilab.programs.workspace import Workspace
from estilab.records import BOUNDED, SIDES, About, Rows, State, Trials, objects, of_target
from estilab.runner import loose
from estilab.runner.workers import default_threads
from estilab.tally import (
    ANSWER,
    ESTIMATED,
    FAILED,
    TESTED,
    Array,
    Nodes,
    Tallies,
    bins_for,
    narrower_level,
    positions,
    rejecting_from,
)

_CHUNK, _PILOT = 1 << 14, 128  # the pilot is a run's, so that the histograms are too
_LINES_AT_ONCE = 1 << 15  # and up to a chunk more. They stay in the cache


class Lines(NamedTuple):
    """Estimates have places in the order of their rows, and within those of their replicates."""

    fields: Mapping[str, Array]  # by line: value, and any of se, lower, upper, df, p_value, truth, null and malformed
    order: Array  # by place, the line
    first: Array  # by row, its first place. Rows that differ only in their level share theirs
    counts: Array  # by row
    partners: Callable[[Array, Array], Array] | None = None  # from rows and places, the reference's places, or under 0


class _Batch(NamedTuple):
    """Some chunks of trials, at one level."""

    rows: Array
    starts: Array
    lengths: Array
    level: float


def _batches(levels: Array, counts: Array) -> Iterator[_Batch]:
    """Of the first so many trials of each row."""
    for level in dict.fromkeys(levels.tolist()):
        chunks = np.where(levels == level, -(-counts // _CHUNK), 0)
        rows, starts = np.repeat(np.arange(len(counts)), chunks), positions(chunks) * _CHUNK
        lengths = np.minimum(counts[rows] - starts, _CHUNK)
        for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(np.cumsum(lengths) // _LINES_AT_ONCE)) + 1):
            yield _Batch(rows[own], starts[own], lengths[own], level)


class _Answer(NamedTuple):
    """The series of an estimate, or of its reference."""

    out: int
    null: int
    truth: int  # the trial's own, or else the row's
    rates: int


class _Judge:
    """Gives lines the fields that a run's steps would. Each thread has a workspace of its own."""

    def __init__(self, state: State, lines: Lines) -> None:
        self._state, self._lines, self._wiring, self._calls = state, lines, Wiring(), list[Call]()
        self._own = self._add_answer()
        if lines.partners:
            self._theirs, self._paired = self._add_answer(), self._wiring.series(2)
            self._add(
                judging.less_reference, self._paired, *(Argument("columns", x.rates) for x in (self._own, self._theirs))
            )
        self._steps, self._local = self._wiring.pack(self._calls), threading.local()
        self._truths, self._are_tests = np.nan_to_num(state.rows.truth), np.zeros(len(state), bool)
        if "p_value" in lines.fields:  # and a row that has no estimate at all is of a test
            firsts, groups = np.unique(lines.first, return_inverse=True)
            self._are_tests = ~np.logical_or.reduceat(np.isfinite(lines.fields["value"])[lines.order], firsts)[groups]

    def _add(self, function: Function, out: int, *taken: Argument) -> None:
        self._calls.append(on_lanes(function, {str(place): one for place, one in enumerate(taken)}, out))

    def _at_level(self, source: int, out: int, quantiles: str) -> None:
        taken = [self._wiring.constant(source), self._wiring.word("lookup", itemgetter(quantiles))]
        self._calls.append(Call(fixed_stage(judging.at_level), taken, out))

    def _add_answer(self) -> _Answer:
        wiring, side = self._wiring, SIDES[self._state.settings.alternative]
        answer = _Answer(wiring.outputs(1), wiring.series(1), wiring.series(1), wiring.series(2))
        own, narrower = Argument("columns", answer.out), wiring.outputs(1) if side else answer.out
        self._at_level(answer.out, answer.out, "quantiles")
        if side:
            self._at_level(answer.out, narrower, "narrower")
        if "null" in self._lines.fields:
            taken = (
                Argument("columns", narrower),
                Argument("lanes", answer.null),
                *map(wiring.constant, (1.0 * side, 0.0)),
            )
            self._add(judging.leaves_out, answer.out + FIELD["rejects"], own, *taken)
        if self._lines.partners:
            alpha, truth = wiring.word("float", itemgetter("alpha")), Argument("lanes", answer.truth)
            self._add(judging.own_or, answer.truth, own, truth)
            self._add(judging.covers_and_rejects, answer.rates, own, truth, alpha)
        return answer

    def _lay_out(self, series: Array, answer: _Answer, rows: Array, lengths: Array, places: Array) -> Array:
        """It returns the lines. Where a place is under 0, the trial fails."""
        given, lines = self._lines.fields, self._lines.order.take(places, mode="clip")
        out = {name: series[answer.out + place] for name, place in FIELD.items()} | {"null": series[answer.null]}
        for name in ("value", "se", "lower", "upper", "p_value", "truth", "df", "null"):
            column = given.get(name)
            out[name][:] = np.nan if column is None else column.take(lines) if column.strides[0] else column[0]
        has_ends = "lower" in given and ~(np.isnan(out["lower"]) & np.isnan(out["upper"]))
        out["df"][:] = np.where(has_ends, np.nan, np.fmin(out["df"], np.inf))
        out["status"][:] = np.where(np.isfinite(out["value"]), ESTIMATED, FAILED)
        if self._are_tests.any():
            out["status"][np.repeat(self._are_tests[rows], lengths) & ~np.isnan(out["p_value"])] = TESTED
        out["status"][places < 0] = FAILED
        series[answer.truth] = np.repeat(self._truths[rows], lengths)
        return lines

    def _run(self, space: Workspace, level: float, count: int) -> None:
        values = {"quantiles": [quantiles_at(level)], "alpha": rejecting_from(level)}
        values["narrower"] = [quantiles_at(max(narrower_level(level), 0.0))]
        words, _held = self._wiring.fill(values, np.zeros((1, 2), np.int64))  # type: ignore[arg-type]
        space.cell[:] = words[0]
        space.set(at=0, count=count)
        for number, stage in enumerate(self._steps["stage"].tolist()):
            loop.stage_caller()(stage, space.address, address(self._steps[number:]))

    def trials(self, batch: _Batch) -> Trials:
        """Their fields last until this thread's next batch."""
        (rows, starts, lengths, level), wiring, given = batch, self._wiring, self._lines.fields
        if not hasattr(self._local, "space"):
            room = _LINES_AT_ONCE + _CHUNK
            self._local.space = Workspace(wiring.word_count, wiring.series_count, wiring.all_outputs, room, level, True)
        row, trial = np.repeat(rows, lengths), np.repeat(starts, lengths) + positions(lengths)
        series, places = self._local.space.series[:, : len(row)], np.repeat(self._lines.first[rows], lengths) + trial
        lines = self._lay_out(series, self._own, rows, lengths, places)
        fields = {name: series[self._own.out + FIELD[name]] for name in ANSWER}
        for term, name in ((OWN_TRUTH, "truth"), ("p_values", "p_value")):
            fields |= {term: fields[name]} if name in given else {}
        if "malformed" in given:
            fields["malformed"] = given["malformed"][lines]
        if self._lines.partners:
            self._lay_out(
                series, self._theirs, self._state.references[rows], lengths, self._lines.partners(row, places)
            )
            fields |= {
                f"{REFERENCE} {name}": series[self._theirs.out + FIELD[name]] for name in ("value", "truth", "status")
            }
            fields |= {name: series[self._paired + place] for place, name in enumerate(PAIRED)}
        self._run(self._local.space, level, len(row))
        return Trials(row, trial, row < 0, fields)


def rows_of(about: About, truth: Array, counts: Array, **given: Array) -> Rows:
    """`given` are their key, variant, target and is_output."""
    zeros = np.zeros(len(counts), np.int64)
    arrays: dict[str, Array] = dict.fromkeys(("components", "has_kl", "constant", "keep"), zeros)
    arrays |= {"chunk": zeros + _CHUNK, "pilot": np.minimum(counts, _PILOT), "goal": counts, "truth": truth}
    arrays |= {"theory_goal": zeros + BOUNDED, "has_exact": zeros > 0, "truth_mcse": 0.0 * zeros}
    margins = {name: of_target(about.settings.margin, name) for name in set(given["target"])}
    margin = np.array([margins[name] for name in given["target"]], float)
    return Rows(**arrays, **given, margin=np.where(given["is_output"], np.nan, margin), parameters={}, exact={})


def tallied(about: About, rows: Rows, lines: Lines, crlb: float = np.nan) -> State:
    bins = bins_for(len(rows))
    state = State.fresh(about, rows, bins, bins + EXTRA_BINS)
    state.include([], int(rows.keep.max()))
    ids, reason = state.theory.ids, "" if crlb == crlb else "the estimates were made elsewhere"
    bound = {"crlb": np.full(len(ids), crlb), "crlb_mcse": np.zeros(len(ids))}
    state.theory.put(ids, bound | {"crlb_reason": objects([reason] * len(ids))})
    judge = _Judge(state, lines)
    for batch in _batches(state.levels(), rows.pilot):
        loose.fix_frames(state, judge.trials(batch), provisional=False)

    def tally(batch: _Batch) -> tuple[list[Tallies], Trials]:
        trials, spans = judge.trials(batch), Nodes.spans(batch.rows, batch.starts, batch.starts + batch.lengths)
        tallies = loose.tallies_of(state, trials, spans, np.cumsum(batch.lengths) - batch.lengths)
        return tallies, trials[np.flatnonzero(trials.trial < state.kept.shape[2])]

    with ThreadPoolExecutor(default_threads()) as pool:
        for tallies, first_trials in pool.map(tally, _batches(state.levels(), lines.counts)):
            for part in tallies:
                state.add(part)
            state.keep_trials(first_trials)
    return state
