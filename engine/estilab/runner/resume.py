"""The state that a run starts from: its plan's rows, with whatever an earlier run found."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numba
import numpy as np
import scipy

from estilab.columns import NO_THEORY
from estilab.errors import InputError, choose
from estilab.kernels.compiler import processor
from estilab.programs.design import CORE_COLUMNS, OBSERVATIONS, STATISTIC
from estilab.programs.program import counters
from estilab.results.likeness import clashing_label, difference
from estilab.results.state import PARAMETER, State, put
from estilab.runner import outputs, replay
from estilab.study.grid import describe
from estilab.study.identity import Identity
from estilab.study.known import blank_columns, is_quick, known_columns, theory_goal
from estilab.study.plan import Group, Plan, natural_route
from estilab.study.study import Study
from estilab.tally import FAILED, Array
from estilab.version import VERSION

REMEDY = "Restore the study, write to another file with -o, or start again with --overwrite."


def _identify(plan: Plan, group: Group) -> dict[str, Any]:
    design, kinds = group.design, group.design.rows
    fitted = [bool(design.model.fitted & set(estimator.targets)) for estimator in design.estimators]
    return {
        "key": group.keys[:, :1],
        "variant": np.array([row.variant for row in kinds]),
        "target": np.array([row.name for row in kinds], object),
        "components": np.array([design.size(row.target) * (row.component < 0) for row in kinds]),
        "chunk": group.chunk[:, None],
        "pilot": group.pilot[:, None],
        "goal": np.int64(plan.study.keys.trials),
        "theory": np.int8(NO_THEORY),
        "theory goal": np.int8(theory_goal(plan)),
        "margin": np.array([design.margin.get(r.target, np.nan) if r.component >= 0 else np.nan for r in kinds]),
        "constant": np.array([plan.constant[row.variant] for row in kinds], np.int8),
        "has_kl": np.array([fitted[row.variant] for row in kinds], np.int8),
    }


def _blank(plan: Plan, identity: Identity) -> State:
    rows: dict[str, Array] = {}
    for group in plan.groups:
        put(rows, plan.row_count, group.rows, _identify(plan, group))
    rows |= {PARAMETER + name: column[plan.cell_of_row] for name, column in plan.shown.items()}
    state = State.fresh(
        identity.settings(plan.route), identity.variants, rows, plan.bins, counters(plan.groups[0].design)
    )
    state.include(CORE_COLUMNS, plan.groups[0].design.keep)
    return state


def plan_for(study: Study, identity: Identity, old: State | None, path: Path | None) -> Plan:
    """A plan whose trials can be added to the old ones."""
    route = natural_route(study)
    if old is None:
        return Plan(study, route)
    if old.settings["route"] == OBSERVATIONS and old.settings["sampling"] == study.keys.sampling:
        route = OBSERVATIONS  # the estimator that needed them may have left the study
    plan = Plan(study, route)
    plan.use_bins(old.bins)
    if text := difference(old.settings, identity.settings(route), ignore=("sampling", "route")):
        raise InputError(f"{path} holds unlike results: {text}. {REMEDY}")
    if route != old.settings["route"]:
        cause = f'sampling is "{old.settings["sampling"]}" there and "{study.keys.sampling}" here'
        if old.settings["route"] == STATISTIC and study.keys.sampling == "auto":
            cause = "its trials drew only the sufficient statistic, and a new estimator needs the observations"
        raise InputError(f"{path} holds results of another sampling route: {cause}. {REMEDY}")
    return plan


def _still_valid(old: State, new: State, redo: Sequence[str], path: Path | None) -> State:
    """The old rows, less those to be done again."""
    labels, failures = old.labels(), old.nodes.totals(len(old))[:, old.columns.index("failures")]
    failures += np.bincount(old.loose.row, old.loose.fields.get("status", np.zeros(0)) >= FAILED, len(old))
    worthless = set(labels) - set(labels[failures < old.trials()])  # nothing of theirs would be lost
    mended = {v["label"] for v in new.variants if v["label"] in worthless and clashing_label(old.variants, [v])}
    dropped = {*redo, *mended}
    dropped |= {v["label"] for v in old.variants if v.get("start", {}).get("label") in redo}
    if old.settings["reference"] in dropped:  # every row is paired with it
        dropped |= set(labels)
    if clash := clashing_label(
        [v for v in old.variants if v["label"] not in dropped], new.variants, old.settings["reference"]
    ):
        raise InputError(
            f"{path} holds other results for the estimator {clash[0]}: {clash[1]}. "
            f"Recompute it with --redo {clash[0]}, or give the new one another label."
        )
    return old.select(np.flatnonzero([label not in dropped for label in labels])) if dropped else old


def _check_truths(plan: Plan, state: State, path: Path | None) -> None:
    """A target may depend on what no fingerprint sees, such as a data file."""
    for group in plan.groups:
        saved = state.rows["truth"][group.rows]
        changed = np.abs(saved - group.truths) > 1e-9 * np.abs(saved) + 1e-3 * group.truth_errors  # NaN is unchanged
        for cell, row in np.argwhere(changed)[:1]:
            raise InputError(
                f"{path} holds unlike results: at {describe(group.cell(cell))}, the true {group.design.rows[row].name} "
                f"is {saved[cell, row]:.12g} there and {group.truths[cell, row]:.12g} here. {REMEDY}"
            )


def _joined(plan: Plan, old: State, new: State, path: Path | None) -> State:
    """The plan's rows with what the old state knows of them, then its other rows, which wait for nothing more."""
    source = old.places_of(new)
    fresh = source < 0
    ended = ~fresh & old.ended_early()[source] & bool(plan.study.stop and old.about["stop"] == plan.study.stop)
    source[fresh] = len(old) + np.arange(fresh.sum())
    others = np.setdiff1d(np.flatnonzero(old.trials()), source, assume_unique=True)
    state = old.followed_by(new.select(np.flatnonzero(fresh))).select(np.concatenate([source, others]))
    state.include(CORE_COLUMNS, new.kept.shape[2])
    state.rows["pilot"][: len(new)] = new.rows["pilot"]
    goals = np.where(ended, state.rows["goal"][: len(new)], new.rows["goal"])
    state.rows["goal"] = np.concatenate([goals, old.trials()[others]])
    state.rows["theory goal"] = np.concatenate([new.rows["theory goal"], old.rows["theory"][others]])
    swept = {variant["label"]: variant["swept"] for variant in new.variants}
    for variant in state.variants:
        variant["swept"] = list(dict.fromkeys([*variant["swept"], *swept.get(variant["label"], ())]))
    state.settings = new.settings | state.settings
    _check_truths(plan, state, path)
    return state


def _begin_theory(plan: Plan, state: State) -> None:
    """What is quick is filled in. The rest is left to the run, and no row loses what it has meanwhile."""
    lacking = state.lacks_theory()
    for group in plan.groups:
        cells = np.flatnonzero(lacking[group.rows].any(axis=1))
        rows = group.rows[cells]
        if len(cells) and is_quick(plan):
            state.put(rows, known_columns(plan, group, cells))
        elif len(cells):
            bare, columns = state.rows["theory"][rows] == NO_THEORY, blank_columns(plan, group, cells)
            state.put(rows[bare], {name: np.broadcast_to(c, rows.shape)[bare] for name, c in columns.items()})


def starting_state(plan: Plan, identity: Identity, old: State | None, path: Path | None, redo: Sequence[str]) -> State:
    """Its first rows are the plan's, in order. Rows that only the old state has follow them."""
    state = _blank(plan, identity)
    redo = [choose(label, (v["label"] for v in state.variants), "estimator to redo") for label in redo]
    carried = {"seconds": old.about["seconds"] if old is not None else 0.0}
    if old is not None and len(old := _still_valid(old, state, redo, path)):
        state = _joined(plan, old, state, path)
        state.earlier_versions, carried["files"] = old.about["versions"], old.about.get("files", {})
    _begin_theory(plan, state)
    state.about = _about(plan) | carried | {"study_path": outputs.seen_from(path, plan.study)}
    return state


def _about(plan: Plan) -> dict[str, Any]:
    study = plan.study
    libraries = {"estilab": VERSION} | {module.__name__: module.__version__ for module in (numba, np, scipy, h5py)}
    return {
        "title": study.keys.title,
        "study": study.text,
        "study_name": study.path.name if study.path else "",
        "model_summary": study.model.summary,
        "trials": study.keys.trials,
        "stop": study.stop,
        "figures": study.figures,
        "convergence": replay.convergence(plan),
        "versions": libraries | {"python": platform.python_version(), "processor": processor()[1]},
    }
