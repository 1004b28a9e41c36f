"""One trial again: its data, and each estimator's answer or traceback."""

import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from estilab.conditions import Where, conditions, matching
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels.block import FIELD
from estilab.programs.design import STATISTIC, Design, Values
from estilab.programs.estimating import Estimating
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps
from estilab.programs.wiring import Call
from estilab.programs.workspace import Workspace
from estilab.report.numbers import series_name
from estilab.study.grid import describe
from estilab.study.plan import Group, Plan
from estilab.tally import ESTIMATED, MISSHAPEN, RAISED, TESTED, Array


@dataclass(frozen=True)
class Answer:
    """One estimator's answer. `path` has a row for each iteration: the log-likelihood, then the point."""

    label: str
    options: dict[str, Any]
    estimates: dict[str, Estimate]
    failure: str = ""
    traceback: str = ""
    path: Array | None = None

    @property
    def name(self) -> str:
        return series_name(self.label, self.options)


@dataclass(frozen=True)
class Replay:
    """On the route "statistic", `data` is the statistic by name, since no observations were drawn."""

    cell: dict[str, Any]
    trial: int
    route: str
    data: Any
    truth: dict[str, Any]
    answers: list[Answer]

    @property
    def paths(self) -> dict[str, list[float]]:
        """For each iterative estimator, the log-likelihood at each step."""
        return {answer.name: answer.path[:, 0].tolist() for answer in self.answers if answer.path is not None}


def _estimate(fields: Array, shape: tuple[int, ...]) -> Estimate:
    """From outputs × fields."""

    def field(name: str) -> Any:
        column = fields[:, FIELD[name]]
        return column.reshape(shape).copy() if shape else column.item()

    numbers = {name: field(name) for name in ("value", "se", "lower", "upper", "p_value")}
    return Estimate(
        **numbers, converged=not fields[0, FIELD["unconverged"]], iterations=fields[0, FIELD["iterations"]].item()
    )


def _failure(fields: Array, outputs: int) -> str:
    status = fields[:, FIELD["status"]]
    if (status == RAISED).any():
        return "it raised an exception"
    if (status == MISSHAPEN).any():
        return f"it must return {outputs} number{'s' * (outputs > 1)}, one for each target or component, and did not"
    if fields[:, FIELD["unconverged"]].any():
        return "it did not converge"
    fine = ((status == ESTIMATED) & np.isfinite(fields[:, FIELD["value"]])) | (status == TESTED)
    return "" if fine.all() else "its estimate is not finite"


def _traceback(error: BaseException) -> str:
    package = str(Path(__file__).parent.parent)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(package)]
    return "".join(report.format()).rstrip()


def answers(
    design: Design, values: Values, key: Array, size: int, trial: int, plain: bool = False, given: Any = None
) -> tuple[Any, dict[str, float], list[Answer]]:
    """The data, the drawn parameters, and the answers. `plain` runs users' code as Python; `given` are data."""
    sampling = Sampling(design, design.own_functions if plain else (), given=given)
    estimating, seen, paths = Estimating(sampling), dict[int, Any](), dict[int, Array]()
    if design.route != STATISTIC and given is None:
        sampling.on_data.append(sampling.spy(seen))
    firsts: dict[int, dict[str, int]] = {}
    for row in design.rows:
        firsts.setdefault(row.variant, {})[row.target] = estimating.output(row.variant, row.target)
    for number, call in estimating.calls.items():

        def note_path(w: Workspace, step: int, number: int = number) -> None:
            paths[number] = w.take_trace()

        sampling.on_data.insert(sampling.on_data.index(call) + 1, Call(sampling.python.stage(note_path)))
    with Steps(estimating).trials(values, key, size, trial, 1, trace=True) as space:
        statistic = {
            name: space.series[slot : slot + int(np.prod(shape)), 0].reshape(shape).tolist()
            for name, (_, slot, shape) in sampling.statistic.items()
            if name in design.model.sufficient
        }
        results = []
        for number, targets in firsts.items():
            variant, step = design.variants[number], estimating.calls.get(number)
            fields = {name: space.outputs(first, design.size(name))[:, :, 0] for name, first in targets.items()}
            error = step and (space.tracebacks.get(step.out) or space.tracebacks.get(0))
            error = error or (
                step and next((space.tracebacks[c.out] for c in step.inner if c.out in space.tracebacks), None)
            )
            results.append(
                Answer(
                    variant.label,
                    {name: variant.options[name] for name in variant.swept},
                    {name: _estimate(part, design.shapes[name]) for name, part in fields.items()},
                    _failure(np.concatenate(list(fields.values())), step.outputs if step else 1),
                    _traceback(error) if error else "",
                    paths[number] if len(paths.get(number, ())) else None,
                )
            )
        drawn = {name: space.series[series, 0].item() for name, series in sampling.drawn.items()}
    return statistic if design.route == STATISTIC else seen.get(0), drawn, results


def _replay(group: Group, cell: int, trial: int, active: tuple[int, ...] | None = None) -> Replay:
    design = replace(group.design, active=active, reference=None)
    place = {name: column[cell : cell + 1] for name, column in group.values.items()}, group.keys[cell], group.size[cell]
    data, drawn, found = answers(design, *place, trial)
    own = any(variant.own or variant.numerical for variant in design.variants) or not design.model.builtin
    if own and any(answer.failure and not answer.traceback for answer in found):  # compiled code has no traceback
        again = answers(design, *place, trial, plain=True)[2]
        found = [replace(a, traceback=b.traceback) if a.failure else a for a, b in zip(found, again, strict=True)]
    truths = dict(zip((row.name for row in group.design.rows), group.truths[cell].tolist(), strict=True))
    truth = {row.name: drawn.get(row.name, truths[row.name]) for row in design.rows if row.component >= 0}
    values = {name: value for name, value in group.cell(cell).items() if value is not None}
    return Replay(values | drawn, trial, design.route, data, truth, found)


def _locate(plan: Plan, cell: int) -> tuple[Group, int]:
    group = next(group for group in plan.groups if cell in group.cells)
    return group, int(np.searchsorted(group.cells, cell))


def replay(plan: Plan, trial: int, where: Where = None) -> Replay:
    if not isinstance(trial, int | np.integer) or not 0 <= trial < 2**62:
        raise InputError(f"trial = {trial!r}: it must be a whole number, and the first trial is 0")
    labels = {"estimator": np.array([variant.label for variant in plan.study.variants], object)}
    on_labels = [condition for condition in conditions(where) if condition[0].lower() == "estimator"]
    cells = matching(plan.shown, [c for c in conditions(where) if c[0].lower() != "estimator"], plan.cell_count)
    if len(cells) > 1:
        axes = [f"{name}={c[cells[0]]}" for name, c in plan.shown.items() if len(set(c[cells].tolist())) > 1]
        raise InputError(f"{len(cells):,} cells match. Choose one, as with --where {' --where '.join(axes)}")
    active = tuple(matching(labels, on_labels, len(plan.study.variants)).tolist())
    with plan.study.blamed():
        return _replay(*_locate(plan, cells[0]), trial, active)


def convergence(plan: Plan) -> dict[str, Any]:
    """The first trial's log-likelihood at each step, if the study asks for that figure."""
    figure = next((figure for figure in plan.study.figures if figure["kind"] == "convergence"), None)
    if figure is None:
        return {}
    on_cells = [condition for condition in conditions(figure.get("where")) if condition[0] in plan.shown]
    found = _replay(*_locate(plan, matching(plan.shown, on_cells, plan.cell_count)[0]), 0)
    return {"cell": describe(found.cell), "paths": found.paths}


def explain(plan: Plan, row: int, trial: int, whole: bool) -> str:
    """Why a trial failed for one of the plan's rows: with the whole traceback, or its last line."""
    group, cell = _locate(plan, plan.cell_of_row[row])
    found = _replay(group, cell, trial, (group.design.rows[row - group.first_row[cell]].variant,))
    answer = found.answers[0]
    detail = f":\n{answer.traceback}" if whole else f": {answer.traceback.rpartition(chr(10))[2]}"
    cause = answer.failure or "it failed, but not when replayed alone"
    return f"In trial {trial} at {describe(found.cell)}, {cause}{detail if answer.traceback else '.'}"
