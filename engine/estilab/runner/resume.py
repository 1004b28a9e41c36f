"""The state that a run starts from: its plan's rows, with whatever an earlier run found."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numba
import numpy as np
import scipy
from numpy.typing import ArrayLike

from estilab.compiler import processor
from estilab.errors import InputError, choose, describe
from estilab.programs import OBSERVATIONS, STATISTIC
from estilab.programs.program import counters
from estilab.records import BOUNDED, EXACT, About, Rows, State, as_text, put
from estilab.results.likeness import (
    FREE,
    clashing_label,
    code_difference,
    difference,
    rows_difference,
    united,
    united_arrays,
)
from estilab.runner import outputs, theory
from estilab.runner.identity import Identity
from estilab.runner.one_trial import convergence
from estilab.study.groups import Group
from estilab.study.plan import Plan, natural_route, statistic_used
from estilab.study.study import Study
from estilab.tally import FAILED, Array
from estilab.version import VERSION

REMEDY = "Restore the study, write to another file with -o, or start again with --overwrite."


def _identify(plan: Plan, group: Group) -> dict[str, ArrayLike]:
    design, kinds, model = group.design, group.design.rows, plan.model
    fitted = list(map(design.has_divergence, range(len(design.variants))))
    constant = [bool(e.formulas) and not statistic_used(model, e, design.targets) for e in design.estimators]
    has_truth = [
        row.component >= 0 and row.target in design.targets and not model.is_random(row.target) for row in kinds
    ]
    return {
        "key": group.cells.keys[:, :1],
        "variant": np.array([row.variant for row in kinds]),
        "target": np.array([row.name for row in kinds], object),
        "components": np.array([design.size(row.target) if row.component < 0 else 0 for row in kinds]),
        "truth": np.where(has_truth, group.truths, np.nan),
        "truth_mcse": group.truth_errors,
        "margin": np.array([design.margin_of(row) if row.component >= 0 else np.nan for row in kinds]),
        "chunk": group.chunk[:, None],
        "pilot": group.pilot[:, None],
        "goal": np.int64(plan.study.keys.trials),
        "theory_goal": np.int8(EXACT if plan.enumerates else BOUNDED),
        "constant": np.array([constant[row.variant] for row in kinds], np.int8),
        "has_kl": np.array([fitted[row.variant] for row in kinds], np.int8),
        "has_exact": False,
        "is_output": np.array([row.target in design.outputs for row in kinds]),
        "keep": np.int64(design.keep),
    }


def _blank(plan: Plan, identity: Identity, path: Path | None) -> State:
    study, design, columns = plan.study, plan.groups[0].design, dict[str, Array]()
    for group in plan.groups:
        put(columns, plan.row_count, group.rows, _identify(plan, group))
    parameters = {name: column[plan.cell_of_row] for name, column in plan.shown.items()}
    libraries = {"estilab": VERSION} | {module.__name__: module.__version__ for module in (numba, np, scipy, h5py)}
    about = About(
        identity.settings(plan.route),
        identity.variants,
        title=study.keys.title,
        study=study.text,
        study_name=study.path.name if study.path else "",
        study_path=outputs.seen_from(path, study),
        model_summary=study.model.summary,
        trials=study.keys.trials,
        own_bounds=identity.own_bounds,
        stop=study.stop,
        figures=study.figures,
        convergence=convergence(plan),
        versions=libraries | {"python": platform.python_version(), "processor": processor()[1]},
    )
    state = State.fresh(about, Rows(**columns, parameters=parameters, exact={}), plan.bins, counters(design))
    state.include([], design.keep)
    state.arrays = study.grid.named_arrays
    return state


def plan_for(study: Study, identity: Identity, old: State | None, path: Path | None) -> Plan:
    """A plan whose trials can be added to the old ones."""
    route = natural_route(study)
    if old is None:
        return Plan(study, route)
    if old.settings.route == OBSERVATIONS and old.settings.sampling == study.keys.sampling:
        route = OBSERVATIONS  # the estimator that needed them may have left the study
    plan = Plan(study, route, old.bins)
    if text := difference(old.settings, identity.settings(route), ignore=(*FREE, "route")):
        raise InputError(f"{path} holds unlike results: {text}. {REMEDY}")
    if route != old.settings.route:
        cause = f'sampling is "{old.settings.sampling}" there and "{study.keys.sampling}" here'
        if old.settings.route == STATISTIC and study.keys.sampling == "auto":
            cause = "its trials drew only the sufficient statistic, and a new estimator needs the observations"
        raise InputError(f"{path} holds results of another sampling route: {cause}. {REMEDY}")
    return plan


def _still_valid(old: State, new: State, redo: Sequence[str], path: Path | None) -> State:
    """The old rows, less those to be done again."""
    labels, failures = old.labels(), old.nodes.totals(len(old))[:, old.columns.index("failures")]
    failures += np.bincount(old.loose.row, old.loose.fields.get("status", np.zeros(0)) >= FAILED, len(old))
    worthless = set(labels) - set(labels[failures < old.trials()])  # nothing of theirs would be lost
    mended = worthless & {v.label for v in new.about.estimators if clashing_label(old.about.estimators, [v])}
    dropped = {*redo, *mended}
    dropped |= {v.label for v in old.about.estimators if v.start and v.start.label in redo}
    if old.settings.reference in dropped or (dropped and old.settings.common_trials):  # every row depends on it
        dropped |= set(labels)
    if clash := clashing_label(
        [v for v in old.about.estimators if v.label not in dropped], new.about.estimators, old.settings.reference
    ):
        raise InputError(
            f"{path} holds other results for the estimator {clash[0]}: {clash[1]}. "
            f"Recompute it with --redo {clash[0]}, or give the new one another label."
        )
    return old.select(np.flatnonzero([label not in dropped for label in labels])) if dropped else old


def _check_truths(plan: Plan, state: State, path: Path | None) -> None:
    """A target may depend on what no fingerprint sees, such as a data file."""
    for group in plan.groups:
        saved = state.rows.truth[group.rows]
        changed = np.abs(saved - group.truths) > 1e-9 * np.abs(saved) + 1e-3 * group.truth_errors  # NaN is unchanged
        for cell, row in np.argwhere(changed)[:1]:
            where, name = describe(group.cells.one(cell)), group.design.rows[row].name
            raise InputError(
                f"{path} holds unlike results: at {where}, the true {name} "
                f"is {saved[cell, row]:.12g} there and {group.truths[cell, row]:.12g} here. {REMEDY}"
            )


def _joined(plan: Plan, old: State, new: State, path: Path | None) -> State:
    """The plan's rows with what the old state knows of them, then its other rows."""
    if text := rows_difference(old, new):
        raise InputError(f"{path} holds unlike results: {text}. {REMEDY}")
    source = old.places_of(new)
    fresh = source < 0
    ended = ~fresh & old.ended_early()[source] & bool(plan.study.stop and old.about.stop == plan.study.stop)
    source[fresh] = len(old) + np.arange(fresh.sum())
    others = np.setdiff1d(
        np.flatnonzero(old.trials() if old.about.trials else old.theory_reached()), source, assume_unique=True
    )
    state = old.followed_by(new.select(np.flatnonzero(fresh))).select(np.concatenate([source, others]))
    state.include([], new.kept.shape[2])
    state.rows.pilot[: len(new)], state.rows.keep = new.rows.pilot, np.pad(new.rows.keep, (0, len(others)))
    state.arrays = united_arrays(old, new)
    for name in plan.study.grid.named_columns:  # the cells may have been renamed
        before = as_text(state.rows.parameters.get(name, np.full(len(state), np.nan)))
        state.rows.parameters[name] = np.concatenate([new.rows.parameters[name], before[len(new) :]])
    goals = np.where(ended, state.rows.goal[: len(new)], new.rows.goal)
    state.rows.goal = np.concatenate([goals, old.trials()[others]])
    state.rows.theory_goal[: len(new)] = new.rows.theory_goal
    swept = {variant.label: variant.swept for variant in new.about.estimators}
    for variant in state.about.estimators:
        variant.swept = list(dict.fromkeys([*variant.swept, *swept.get(variant.label, ())]))
    settings = united(old.settings, new.settings)
    for name, code in old.about.own_bounds.items():
        if code_difference(code, new.about.own_bounds.get(name)):
            state.theory.forget(name)
    state.about = replace(new.about, settings=settings, estimators=state.about.estimators, files=old.about.files)
    state.earlier_versions = old.about.versions
    _check_truths(plan, state, path)
    return state


def starting_state(plan: Plan, identity: Identity, old: State | None, path: Path | None, redo: Sequence[str]) -> State:
    """Its first rows are the plan's, in order. Rows that only the old state has follow them."""
    state = _blank(plan, identity, path)
    redo = [choose(label, (v.label for v in state.about.estimators), "estimator to redo") for label in redo]
    if old is not None:
        state.about.seconds = old.about.seconds
        if len(old := _still_valid(old, state, redo, path)):
            state = _joined(plan, old, state, path)
    theory.begin(plan, state)
    return state
