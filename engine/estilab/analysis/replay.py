"""One trial of a study again, for people and as JSON."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from estilab.conditions import Where, conditions, matching
from estilab.errors import InputError, describe
from estilab.programs import STATISTIC
from estilab.runner.identity import Identity
from estilab.runner.one_trial import Answer, paths_of, run_again
from estilab.study.plan import Plan
from estilab.study.study import Study, as_study
from estilab.tally import ESTIMATE


@dataclass(frozen=True)
class Replay:
    """On the route "statistic", `data` is the statistic by name, since no observations were drawn."""

    cell: dict[str, object]
    trial: int
    route: str
    data: object
    truth: dict[str, object]
    answers: list[Answer]

    @property
    def paths(self) -> dict[str, list[float]]:
        return paths_of(self.answers)


def replay(study: Study | str | Path, trial: int, where: Where = None) -> Replay:
    """One trial of the cell that `where` chooses: its data, and each estimator's answer or traceback."""
    identity = Identity(study := as_study(study))
    try:
        return _replay(Plan(study), trial, where)
    finally:
        identity.overlook_own_calls()


def _replay(plan: Plan, trial: int, where: Where) -> Replay:
    if not isinstance(trial, int | np.integer) or not 0 <= trial < 2**62:
        raise InputError(f"trial = {trial!r}: it must be a whole number, and the first trial is 0")
    labels = {"estimator": np.array([variant.label for variant in plan.study.variants], object)}
    on_labels = [condition for condition in conditions(where) if condition[0].lower() == "estimator"]
    cells = matching(plan.shown, [c for c in conditions(where) if c[0].lower() != "estimator"], plan.cell_count)
    if len(cells) > 1:
        axes = [f"{name}={c[cells[0]]}" for name, c in plan.shown.items() if len(set(c[cells].tolist())) > 1]
        raise InputError(f"{len(cells):,} cells match. Choose one, as with --where {' --where '.join(axes)}")
    active, (group, cell) = tuple(matching(labels, on_labels, len(plan.study.variants)).tolist()), plan.locate(cells[0])
    with plan.study.blamed():
        data, drawn, random, answers = run_again(group, cell, trial, active)
    truths = zip(group.design.rows, group.truths[cell].tolist(), strict=True)
    truth = {
        row.name: random.get(row.name, x)
        for row, x in truths
        if row.variant in active and row.component >= 0 and row.target in plan.study.targets
    }
    values = {name: value for name, value in group.cells.one(cell).items() if value is not None}
    return Replay(values | drawn, trial, plan.route, data, truth, answers)


def _for_json(value: object) -> object:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if hasattr(value, "to_dict"):
        value = value.to_dict("list") if hasattr(value, "columns") else value.to_dict()
    if isinstance(value, np.ndarray | np.generic | complex):
        value = {"real": value.real, "imag": value.imag} if np.iscomplexobj(value) else np.asarray(value).tolist()
    if isinstance(value, dict):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if value != value else str(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


def as_json(replay: Replay, trace: bool) -> str:
    answers = []
    for answer in replay.answers:
        entry: dict[str, object] = {"estimator": answer.label, "options": answer.options}
        entry["failure"] = answer.failure or None
        entry |= {"estimates": {name: vars(estimate) for name, estimate in answer.estimates.items()}}
        entry |= {"traceback": answer.traceback or None}
        if trace and answer.path is not None:
            entry["trace"] = [{"log_likelihood": row[0], "point": row[1:]} for row in answer.path]
        answers.append(entry)
    return json.dumps(_for_json(vars(replay) | {"answers": answers}))


def _numbers(value: ArrayLike) -> str:
    return np.array2string(np.asarray(value), precision=10, separator=", ", threshold=200, max_line_width=100)


def as_text(replay: Replay, trace: bool) -> str:
    data = replay.data
    parts = data if isinstance(data, dict) else data._asdict() if hasattr(data, "_asdict") else {"x": data}
    lines = [f"trial {replay.trial} at {describe(replay.cell)}", ""]
    lines.append('statistic (for the data, set sampling = "observations")' if replay.route == STATISTIC else "data")
    for name, part in parts.items():
        lines.append(textwrap.indent(f"{name} = {_numbers(part) if isinstance(part, np.ndarray) else part}", "  "))
    lines += ["", f"truth: {describe(replay.truth)}"]
    for answer in replay.answers:
        lines += ["", f"{answer.name} failed: {answer.failure}" if answer.failure else answer.name]
        lines += textwrap.indent(answer.traceback, "  ").splitlines()
        for target, estimate in answer.estimates.items():
            fields = ((name, getattr(estimate, name)) for name in (*ESTIMATE, "truth", "iterations"))
            known = ((name, x) for name, x in fields if x is not None and not np.isnan(x).all())
            if given := [f"{name} {_numbers(x).rstrip('.')}" for name, x in known]:
                lines.append(f"  {target}: {', '.join(given)}")
        if trace and answer.path is not None:
            lines.append("  step  log-likelihood      point")
            for i, (log_likelihood, *point) in enumerate(answer.path):
                lines.append(f"  {i:4}  {log_likelihood:<18.12g}  {' '.join(f'{x:.8g}' for x in point)}")
    return "\n".join(lines)
