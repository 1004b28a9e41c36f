"""Adding results files: shards, or runs of one study over different cells or estimators."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from estilab.errors import InputError
from estilab.results import hdf5
from estilab.results.likeness import clashing_label, difference, disagreement, files_difference
from estilab.results.state import PARAMETER, State
from estilab.results.trials import Trials
from estilab.tally import Array, Nodes

_OWN = ("variant", "goal", "theory goal")  # of a row's columns, those that two files need not share


def _shared_trials(ours: Nodes, theirs: Nodes, rows: int) -> Array:
    """For each row, how many trials both hold."""
    row = np.concatenate([ours.row, theirs.row] * 2)
    place = np.concatenate([ours.start, theirs.start, ours.stop, theirs.stop])
    change = np.repeat([1, -1], len(row) // 2)
    order = np.lexsort((place, row))
    doubled = np.cumsum(change[order])[:-1] == 2
    return np.bincount(row[order][:-1][doubled], np.diff(place[order])[doubled], rows).astype(np.int64)


def _check_answers(state: State, common: State, rows: Array, path: Path) -> None:
    """`rows` are the numbers in `state` of the other file's rows."""
    samples = Trials.united([common.samples.renumbered(rows)])
    if found := disagreement(state.samples, samples, state.about["versions"] == common.about["versions"]):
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
    shared = _shared_trials(state.nodes, nodes, len(state))[rows]
    ours, theirs = state.nodes.trials(len(state))[rows], common.nodes.trials(len(common))
    if np.any((shared > 0) & (shared < theirs) & (shared < ours)):
        raise InputError(
            f"{path} holds some of the same trials as another file, and some others, which cannot be told apart. "
            "Merge only the shards of one split."
        )
    if np.any(superseded := (shared > 0) & (shared < theirs)):  # the other file has all of ours, and more
        gone = rows[superseded]
        state.finished = state.nodes[~np.isin(state.nodes.row, gone)]
        state.histograms[gone], state.first_failures[gone] = 0, np.iinfo(np.int64).max
    adds = shared < theirs
    state.include(common.columns, common.kept.shape[2])
    state.add_nodes(nodes[adds[common.nodes.row]], common.columns)
    state.add_counts(rows[adds], common.frames[adds], common.histograms[adds], common.first_failures[adds])
    loose = Trials.united([state.loose, common.loose.renumbered(rows)])
    state.loose = loose[~state.nodes.holds(loose.row, loose.trial)]
    kept = state.kept[rows, :, : common.kept.shape[2]]
    state.kept[rows, :, : common.kept.shape[2]] = np.where(np.isnan(kept), common.kept, kept)
    goal, their_goal = state.rows["goal"][rows], common.rows["goal"]
    ended_here, ended_there = ended_here & (theirs <= ours), ended_there & (ours <= theirs)
    state.rows["goal"][rows] = np.select([ended_here, ended_there], [goal, their_goal], np.maximum(goal, their_goal))
    state.about["trials"] = max(state.about["trials"], other.about["trials"])
    learnt = state.rows["theory"][rows] < common.rows["theory"]
    state.rows["theory goal"][rows] = np.maximum(state.rows["theory goal"][rows], common.rows["theory goal"])
    theory = (name for name in common.rows if name not in _OWN and not name.startswith(PARAMETER))
    state.put(rows[learnt], {name: common.rows[name][learnt] for name in theory})
    new = np.setdiff1d(np.arange(len(other)), known)
    return state.followed_by(other.select(new)) if len(new) else state


def merge(paths: Sequence[Path]) -> State:
    paths = sorted(paths, key=lambda path: not hdf5.read_about(path)["shard"])  # together, shards may hold another file
    state = hdf5.read_state(paths[0])
    shards = set(state.about["shards"])
    for path in paths[1:]:
        other = hdf5.read_state(path)
        text = difference(state.settings | {"bins": state.bins}, other.settings | {"bins": other.bins})
        if changed := files_difference(state.about.get("files", {}), other.about.get("files", {})):
            text = text or f"the model: {changed}"
        if clash := clashing_label(state.variants, other.variants, state.settings["reference"]):
            text = text or f"estimator {clash[0]}: {clash[1]}"
        if text:
            raise InputError(f"{path} does not match {paths[0]}: {text}. Merge only runs of one study.")
        state.settings = other.settings | state.settings
        state.about["files"] = other.about.get("files", {}) | state.about.get("files", {})
        for ours, theirs in product(state.variants, (variant for variant in other.variants if "files" in variant)):
            if ours["label"] == theirs["label"]:
                ours["files"] = theirs["files"] | ours.get("files", {})
        shards |= set(other.about["shards"])
        seconds = state.about["seconds"] + other.about["seconds"]
        state = _absorb(state, other, path)
        state.about["seconds"] = seconds
    state.about |= {"shard": "", "shards": sorted(shards)}
    return state


def missing(state: State) -> str:
    """Names what a merged state still lacks."""
    short = np.flatnonzero(state.unfinished())
    if not len(short):
        return ""
    held = [tuple(map(int, shard.split("/"))) for shard in state.about["shards"]]
    absent = [f"{i}/{n}" for n in sorted({n for _, n in held}) for i in range(1, n + 1) if (i, n) not in held]
    _, firsts = np.unique(state.rows["key"][short], return_index=True)
    axes = {name.removeprefix(PARAMETER): c for name, c in state.rows.items() if name.startswith(PARAMETER)}
    cells = [", ".join(f"{name}={c[row]}" for name, c in axes.items()) for row in short[np.sort(firsts)][:3]]
    shards = f"Missing shards: {', '.join(absent[:50])}{', …' * (len(absent) > 50)}. " if absent else ""
    return f"{shards}Cells short of trials: {len(firsts):,} ({'; '.join(cells)}{'; …' * (len(firsts) > 3)})."
