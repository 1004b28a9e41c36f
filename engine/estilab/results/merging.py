"""Adding results files: shards, or runs of one study over different cells or estimators."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from estilab.errors import InputError, some
from estilab.records import State, Trials
from estilab.results import hdf5
from estilab.results.likeness import (
    clashing_label,
    code_difference,
    difference,
    disagreement,
    files_difference,
    rows_difference,
    united,
    united_arrays,
)
from estilab.tally import Array, Nodes, Tallies


def _doubled_trials(ours: Nodes, theirs: Nodes, rows: int) -> Array:
    """For each row, how many trials both hold."""
    row = np.concatenate([ours.row, theirs.row] * 2)
    place = np.concatenate([ours.start, theirs.start, ours.stop, theirs.stop])
    change = np.repeat([1, -1], len(row) // 2)
    order = np.lexsort((place, row))
    twice = np.cumsum(change[order])[:-1] == 2
    return np.bincount(row[order][:-1][twice], np.diff(place[order])[twice], rows).astype(np.int64)


def _check_answers(state: State, common: State, rows: Array, path: Path) -> None:
    """`rows` are the numbers in `state` of the other file's rows."""
    samples = Trials.united([common.samples.renumbered(rows)])
    if found := disagreement(state.samples, samples, state.settings, state.about.versions == common.about.versions):
        there, here = found.values()
        raise InputError(
            f"{path} does not match the other files: in trial {found.trial}, {state.labels()[found.row]} gave {here} "
            f"in it and {there} in another. A data file, a package or estilab itself changed between the runs."
        )
    state.add_samples(samples)


def _absorb(state: State, other: State, path: Path) -> State:
    rows = state.places_of(other)
    known = np.flatnonzero(rows >= 0)
    common, rows = other.select(known), rows[known]
    ended_here, ended_there = state.ended_early()[rows], common.ended_early()
    nodes = replace(common.nodes, row=rows[common.nodes.row])
    _check_answers(state, common, rows, path)
    doubled = _doubled_trials(state.nodes, nodes, len(state))[rows]
    ours, theirs = state.nodes.trials(len(state))[rows], common.nodes.trials(len(common))
    if np.any((doubled > 0) & (doubled < theirs) & (doubled < ours)):
        raise InputError(
            f"{path} holds some of the same trials as another file, and some others, which cannot be told apart. "
            "Merge only the shards of one split."
        )
    if np.any(superseded := (doubled > 0) & (doubled < theirs)):  # the other file has all of ours, and more
        gone = rows[superseded]
        state.finished = state.nodes[~np.isin(state.nodes.row, gone)]
        state.histograms[gone], state.first_failures[gone] = 0, np.iinfo(np.int64).max
    adds = doubled < theirs
    state.include(common.columns, common.kept.shape[2])
    counts = common.frames[adds], common.histograms[adds], common.first_failures[adds]
    state.add(Tallies(nodes[adds[common.nodes.row]], common.columns, [], rows[adds], *counts))
    loose = Trials.united([state.loose, common.loose.renumbered(rows)])
    state.loose = loose[~state.nodes.holds(loose.row, loose.trial)]
    kept = state.kept[rows, :, : common.kept.shape[2]]
    state.kept[rows, :, : common.kept.shape[2]] = np.where(np.isnan(kept), common.kept, kept)
    goal, their_goal = state.rows.goal[rows], common.rows.goal
    ended_here, ended_there = ended_here & (theirs <= ours), ended_there & (ours <= theirs)
    state.rows.goal[rows] = np.select([ended_here, ended_there], [goal, their_goal], np.maximum(goal, their_goal))
    state.about.trials = max(state.about.trials, other.about.trials)
    state.rows.keep[rows] = np.maximum(state.rows.keep[rows], common.rows.keep)
    state.add_messages((rows[i], common.messages[i]) for i in np.flatnonzero(common.messages))
    state.rows.pilot[rows] = np.maximum(state.rows.pilot[rows], common.rows.pilot)  # format 1 has none
    state.rows.theory_goal[rows] = np.maximum(state.rows.theory_goal[rows], common.rows.theory_goal)
    state.theory.put(other.theory.ids, other.theory.columns)
    enumerated = common.rows.has_exact
    state.rows.put_exact(rows[enumerated], {name: column[enumerated] for name, column in common.rows.exact.items()})
    new = np.setdiff1d(np.arange(len(other)), known)
    return state.followed_by(other.select(new)) if len(new) else state


def merge(paths: Sequence[Path]) -> State:
    paths = sorted(paths, key=lambda path: not hdf5.read_about(path).shard)  # together, shards may hold another file
    state = hdf5.read_state(paths[0])
    shards = set(state.about.shards)
    for path in paths[1:]:
        other = hdf5.read_state(path)
        if state.about.source or other.about.source:
            raise InputError("files that `analyse` wrote cannot be merged. Join their tables, and analyse that.")
        text = difference(state.settings, other.settings) or rows_difference(state, other)
        if state.bins != other.bins:
            text = text or f"bins is {state.bins} there and {other.bins} here"
        if changed := files_difference(state.about.files, other.about.files):
            text = text or f"the model: {changed}"
        if clash := clashing_label(state.about.estimators, other.about.estimators, state.settings.reference):
            text = text or f"estimator {clash[0]}: {clash[1]}"
        for name in state.about.own_bounds.keys() & other.about.own_bounds.keys():
            if changed := code_difference(state.about.own_bounds[name], other.about.own_bounds[name]):
                text = text or f"the bound {name} {changed}"
        if bool(state.about.trials) != bool(other.about.trials):
            text = text or "one holds trials, and the other only bounds"
        if text:
            raise InputError(f"{path} does not match {paths[0]}: {text}. Merge only runs of one study.")
        state.about.settings, state.arrays = united(state.settings, other.settings), united_arrays(state, other)
        state.about.own_bounds = other.about.own_bounds | state.about.own_bounds
        state.about.files = other.about.files | state.about.files
        for ours, theirs in product(state.about.estimators, other.about.estimators):
            if ours.label == theirs.label:
                ours.files = theirs.files | ours.files
        shards |= set(other.about.shards)
        state.about.seconds += other.about.seconds
        state = _absorb(state, other, path)
    state.about.shard, state.about.shards = "", sorted(shards)
    return state


def missing(state: State) -> str:
    """Names what a merged state still lacks."""
    short = np.flatnonzero(state.unfinished())
    if not len(short):
        return ""
    held = [tuple(map(int, shard.split("/"))) for shard in state.about.shards]
    absent = [f"{i}/{n}" for n in sorted({n for _, n in held}) for i in range(1, n + 1) if (i, n) not in held]
    _, firsts = np.unique(state.rows.key[short], return_index=True)
    axes = state.rows.parameters
    cells = [", ".join(f"{name}={c[row]}" for name, c in axes.items()) for row in short[np.sort(firsts)][:4]]
    shards = f"Missing shards: {some(absent, 50)}. " if absent else ""
    return f"{shards}Cells short of trials: {len(firsts):,} ({some(cells, 3, '; ')})."
