"""Stopping a run whose estimator never works, and saying why trials failed."""

from collections.abc import Iterator

import numpy as np

from estilab.errors import InputError
from estilab.measures import FIXED_ENDS, LEFT_OUT
from estilab.records import State
from estilab.runner.dispatch import Dispatch
from estilab.runner.one_trial import explain
from estilab.study.plan import Plan
from estilab.tally import ESTIMATED, TESTED, Array

MALFORMED = "only one end of an interval, ends in the wrong order, a negative se or df, or a p_value outside 0 to 1"
_EXPLAINED = 3  # estimators whose failures are explained after a run
_OTHER_CELLS = 32
_TELLING = 64  # failures
_RARE = 0.01  # the share of trials whose intervals may be left out, with a note
_SLOW_SECONDS = 1.0  # for a trial, above which it is not run again merely for a note


class NeverSucceeds(InputError):
    """An estimator failed all its first trials."""


def _totals(state: State, column: str) -> Array:
    if column not in state.columns:
        return np.zeros(len(state))
    return np.bincount(state.nodes.row, state.nodes.sums[:, state.columns.index(column)], len(state))


def _by_label(plan: Plan, state: State, column: str) -> dict[str, tuple[Array, Array, Array]]:
    """For each label that has any: its rows in the plan, their sums in that column, and their trials."""
    counts = _totals(state, column) - (_totals(state, f"{LEFT_OUT}.0") if column == "failures" else 0)
    if not counts.any():
        return {}
    labels, trials = state.labels()[: plan.row_count], state.trials()
    rows = {label: np.flatnonzero(labels == label) for label in dict.fromkeys(labels[counts[: plan.row_count] > 0])}
    return {label: (own, counts[own], trials[own]) for label, own in rows.items()}


def _succeeds_elsewhere(dispatch: Dispatch, rows: Array) -> bool:
    """Try some of the cells that other shards own."""
    schedule = dispatch.schedule
    cells = np.unique(schedule.plan.cell_of_row[rows])
    for cell in cells[np.unique(np.linspace(0, len(cells) - 1, min(_OTHER_CELLS, len(cells))).astype(int))]:
        trials = dispatch.look_at(schedule.check(dispatch.state, cell, [0], schedule.opening[[cell]])).loose
        status, value = trials.fields["status"], trials.fields["value"]
        if np.any(np.isin(trials.row, rows) & (((status == ESTIMATED) & np.isfinite(value)) | (status == TESTED))):
            return True
    return False


def _fixed_ends(plan: Plan) -> str:
    needs = "at each level" if plan.study.sweeps_level else "at another level for a one-sided test"
    advice = "Let it take the argument `level`, or give `se` and `df` in their place."
    return f"its interval's ends, which are needed {needs}. {advice}"


def check_first_trials(dispatch: Dispatch, state: State) -> None:
    plan = dispatch.schedule.plan
    for label, (rows, failures, trials) in _by_label(plan, state, "failures").items():
        telling = trials.sum() >= min(_TELLING, plan.study.keys.trials * len(rows))  # a shard may have a single trial
        if telling and np.all(failures == trials) and not _succeeds_elsewhere(dispatch, rows[trials == 0]):
            row = rows[np.argmax(trials > 0)]
            why = explain(plan, row, int(state.first_failures[row, 0]), whole=True)
            raise NeverSucceeds(f"estimator {label} failed all its first trials in every cell. {why}")
    for label, (_, malformed, trials) in _by_label(plan, state, "malformed.0").items():
        if np.all(malformed == trials) and trials.min() >= min(_TELLING, plan.study.keys.trials):
            raise InputError(f"estimator {label} gave a malformed Estimate in all its first trials: {MALFORMED}.")
    for label, (_, fixed, trials) in _by_label(plan, state, f"{FIXED_ENDS}.0").items():
        if fixed.sum() > _RARE * trials.sum():
            raise InputError(f"estimator {label} gives {_fixed_ends(plan)}")


def notes(plan: Plan, state: State, seconds_a_trial: Array) -> Iterator[str]:
    for label, (rows, failures, trials) in list(_by_label(plan, state, "failures").items())[:_EXPLAINED]:
        row = rows[np.argmax(failures > 0)]
        trial = int(state.first_failures[row, 0])
        if seconds_a_trial[plan.cell_of_row[row]] > _SLOW_SECONDS:
            why = f"`estilab replay` shows why, as in trial {trial}."
        else:
            why = explain(plan, row, trial, whole=False)
        yield f"{label} failed in {failures.sum() / trials.sum():.2%} of its trials. {why}"
    for label, (_, malformed, trials) in _by_label(plan, state, "malformed.0").items():
        yield f"{label} gave a malformed Estimate in {malformed.sum() / trials.sum():.2%} of its trials: {MALFORMED}."
    for label, (_, fixed, trials) in _by_label(plan, state, f"{FIXED_ENDS}.0").items():
        share = fixed.sum() / trials.sum()
        yield f"Some rates of {label} leave out the {share:.2%} of its trials in which it gave {_fixed_ends(plan)}"
