"""Adding results files: shards, or runs of one study over different cells or estimators."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from estilab.columns import TARGET_CODE
from estilab.errors import InputError
from estilab.results import hdf5
from estilab.results.state import PARAMETER, State
from estilab.tally import Array, Nodes

_FREE = ("sampling",)  # it matters only through the route
_OWN = ("variant", "goal", "theory goal")  # of a row's columns, those that two files need not share


def difference(old: dict[str, Any], new: dict[str, Any], ignore: Sequence[str] = _FREE) -> str:
    """The settings that differ, in words."""
    new = json.loads(json.dumps(new))
    comparable = (name for name in new if name not in ignore and (name in old or not name.startswith(TARGET_CODE)))
    changed = [name for name in comparable if old.get(name) != new[name]]
    return "; ".join(
        f"{name} is {json.dumps(old.get(name))} there and {json.dumps(new[name])} here" for name in changed
    )


def clashing_label(
    old: Sequence[dict[str, Any]], new: Sequence[dict[str, Any]], reference: str | None = None
) -> tuple[str, str] | None:
    """A label under which unlike estimators would be mixed, and how they differ."""
    theirs = {variant["label"]: variant for variant in old}
    for variant in new:
        if other := theirs.get(variant["label"]):
            if (other["name"], other["code"]) != (variant["name"], variant["code"]):
                return variant["label"], "its code, or a helper or constant that it uses, is not the same"
            swept = {*variant["swept"], *(name for v in old if v["label"] == variant["label"] for name in v["swept"])}
            options = {name: variant["options"].get(name) for name in (*other["options"], *variant["options"])}
            if text := difference(
                other["options"], options, ignore=[] if variant["label"] == reference else list(swept)
            ):
                return variant["label"], text
    return None


def _shared_trials(ours: Nodes, theirs: Nodes, rows: int) -> Array:
    """For each row, how many trials both hold."""
    row = np.concatenate([ours.row, theirs.row] * 2)
    place = np.concatenate([ours.start, theirs.start, ours.stop, theirs.stop])
    change = np.repeat([1, -1], len(row) // 2)
    order = np.lexsort((place, row))
    doubled = np.cumsum(change[order])[:-1] == 2
    return np.bincount(row[order][:-1][doubled], np.diff(place[order])[doubled], rows).astype(np.int64)


def _absorb(state: State, other: State, path: Path) -> State:
    rows = state.places_of(other)
    known = np.flatnonzero(rows >= 0)
    common, rows = other.select(known), rows[known]
    ended_here, ended_there = state.ended_early()[rows], common.ended_early()
    nodes = replace(common.nodes, row=rows[common.nodes.row])
    shared, ours, theirs = _shared_trials(state.nodes, nodes, len(state))[rows], state.trials()[rows], common.trials()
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
        if clash := clashing_label(state.variants, other.variants, state.settings["reference"]):
            text = text or f"estimator {clash[0]}: {clash[1]}"
        if text:
            raise InputError(f"{path} does not match {paths[0]}: {text}. Merge only runs of one study.")
        state.settings = other.settings | state.settings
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
