"""One trial again: its data, and each estimator's answer or traceback."""

import traceback
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from estilab.conditions import conditions, matching
from estilab.errors import counted, describe
from estilab.estimates import Estimate
from estilab.kernels import FIELD
from estilab.programs import STATISTIC, Cells, Design
from estilab.programs.estimating import Estimating
from estilab.programs.kinds import shaped
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps
from estilab.programs.wiring import Call
from estilab.records import Json
from estilab.report.numbers import series_name
from estilab.study.groups import Group
from estilab.study.plan import Plan
from estilab.tally import ESTIMATE, ESTIMATED, MISSHAPEN, RAISED, TESTED, Array


@dataclass(frozen=True)
class Answer:
    """One estimator's answer. `path` has a row for each iteration: the log-likelihood, then the point."""

    label: str
    options: dict[str, object]
    estimates: dict[str, Estimate]
    failure: str = ""
    traceback: str = ""
    path: Array | None = None
    is_fault: bool = False  # whether its code raised, or returned what does not fit

    @property
    def name(self) -> str:
        return series_name(self.label, self.options)


class Seen(NamedTuple):
    data: object
    drawn: dict[str, Any]  # the parameters that have priors
    truths: dict[str, float]  # of the rows whose targets are drawn
    answers: list[Answer]


def _estimate(fields: Array, design: Design, target: str) -> Estimate:
    """From outputs × fields."""
    kind, shape = design.smooth_kind(target), design.shapes[target]
    numbers = {name: shaped(kind, shape, fields[:, FIELD[name]]) for name in ESTIMATE}
    unconverged, iterations = fields[0, [FIELD["unconverged"], FIELD["iterations"]]].tolist()
    truths = fields[:, FIELD["truth"]]
    truth = None if np.isnan(truths).all() else shaped(kind, shape, truths)
    return Estimate(**numbers, converged=not unconverged, iterations=iterations, truth=truth)


def _failure(fields: Array, outputs: int) -> str:
    status = fields[:, FIELD["status"]]
    if (status == RAISED).any():
        return "it raised an exception"
    if (status == MISSHAPEN).any():
        return f"it must return {counted(outputs, 'number')}, one for each target, component and output, and did not"
    if fields[:, FIELD["unconverged"]].any():
        return "it did not converge"
    if np.isinf(fields[:, FIELD["truth"]]).any():
        return "the truth that it gave is not finite"
    fine = ((status == ESTIMATED) & np.isfinite(fields[:, FIELD["value"]])) | (status == TESTED)
    return "" if fine.all() else "its estimate is not finite"


def _traceback(error: BaseException) -> str:
    package = str(Path(__file__).parent.parent)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(package)]
    return "".join(report.format()).rstrip()


def answers(design: Design, cell: Cells, trial: int, plain: bool = False, given: object = None) -> Seen:
    """`plain` runs users' code as Python. `given` are data, in place of drawn ones."""
    sampling = Sampling(design, design.foreign_functions if plain else (), given=given)
    estimating, seen, paths = Estimating(sampling, traced=True), dict[int, object](), dict[int, Array | None]()
    firsts: dict[int, dict[str, int]] = {}
    for row in design.rows:
        firsts.setdefault(row.variant, {})[row.target] = estimating.output(row.variant, row.target)
        if design.side and row.target not in design.outputs and design.null_of(row) is not None:
            estimating.for_one_side(row.variant, row.target)
    on_data = [sampling.spy(seen)] if design.route != STATISTIC and given is None else []
    for call in estimating.pipeline.on_data:
        note_path = sampling.python.stage(lambda w, step, out=call.out: paths.update({out: w.take_trace()}))  # type: ignore[misc]
        on_data += [call, Call(note_path)]
    random = [name for name in dict.fromkeys([*design.model.priors, *design.targets]) if design.model.is_random(name)]
    kept = {name: sampling.kept(name) for name in random}
    with Steps(sampling, replace(estimating.pipeline, on_data=on_data)).trials(cell, trial, 1, trace=True) as space:
        statistic = {
            name: space.series[slot : slot + prod(shape), 0].reshape(shape).tolist()
            for name, (_, slot, shape) in sampling.binding.statistic.items()
            if name in design.model.statistic.sufficient
        }
        results = []
        for number, targets in firsts.items():
            variant, step = design.variants[number], estimating.run_of(number).call
            fields = {name: space.outputs(first, design.size(name))[:, :, 0] for name, first in targets.items()}
            raisers = [step.out, 0, *(call.out for call in step.inner)] if step else []  # the model's is 0
            every_field, path = np.concatenate(list(fields.values())), paths.get(step.out) if step else None
            if np.any(every_field[:, FIELD["status"]] == RAISED):  # perhaps at the level of a one-sided test
                raisers += [call.out for call in estimating.calls_of(number)]
            error = next((space.tracebacks[out] for out in raisers if out in space.tracebacks), None)
            options = {name: variant.options[name] for name in variant.swept}
            options |= {"level": variant.level} if variant.level else {}
            estimates = {name: _estimate(part, design, name) for name, part in fields.items()}
            lacking = [name for name in design.own_targets if name in estimates and estimates[name].truth is None]
            failure = _failure(every_field, step.outputs if step else 1)
            if lacking and not failure:
                failure = f"it gave no truth for {lacking[0]}, which is not a parameter or a target of the model"
            why = failure, _traceback(error) if error else ""
            is_fault = bool(np.isin(every_field[:, FIELD["status"]], (RAISED, MISSHAPEN)).any())
            results.append(Answer(variant.label, options, estimates, *why, path, is_fault))
        numbers = {name: space.series[first : first + design.size(name), 0].copy() for name, first in kept.items()}
    drawn = {
        name: design.shaped([name], numbers[name])[name]
        for name in design.model.priors
        if np.isfinite(numbers[name]).all()
    }
    truths = {row.name: numbers[row.target][row.component].item() for row in design.rows if row.target in numbers}
    return Seen(statistic if design.route == STATISTIC else seen.get(0), drawn, truths, results)


def run_again(group: Group, cell: int, trial: int, active: tuple[int, ...] | None = None) -> Seen:
    """Compiled code has no traceback, so a failure is also run as Python."""
    design = replace(group.design, active=active, reference=None, common_trials=False)
    seen = answers(design, group.cells[[cell]], trial)
    if design.is_open_ended and any(answer.failure and not answer.traceback for answer in seen.answers):
        pairs = zip(seen.answers, answers(design, group.cells[[cell]], trial, plain=True).answers, strict=True)
        return seen._replace(answers=[replace(a, traceback=b.traceback) if a.failure else a for a, b in pairs])
    return seen


def paths_of(found: list[Answer]) -> dict[str, list[float]]:
    """For each iterative estimator, the log-likelihood at each step."""
    return {answer.name: answer.path[:, 0].tolist() for answer in found if answer.path is not None}


def convergence(plan: Plan) -> Json:
    """The first trial's log-likelihood at each step, if the study asks for that figure."""
    figure = next((figure for figure in plan.study.figures if figure["kind"] == "convergence"), None)
    if figure is None:
        return {}
    on_cells = [condition for condition in conditions(figure.get("where")) if condition[0] in plan.shown]
    group, cell = plan.locate(matching(plan.shown, on_cells, plan.cell_count)[0])
    seen = run_again(group, cell, 0)
    return {"cell": describe(group.cells.one(cell) | seen.drawn), "paths": paths_of(seen.answers)}


def explain(plan: Plan, row: int, trial: int, whole: bool) -> str:
    """Why a trial failed for one of the plan's rows: with the whole traceback, or its last line."""
    group, cell, kind = plan.locate_row(row)
    _, drawn, _, (answer,) = run_again(group, cell, trial, (kind.variant,))
    detail = f":\n{answer.traceback}" if whole else f": {answer.traceback.rpartition(chr(10))[2]}"
    cause = answer.failure or "it failed, but not when replayed alone"
    where = describe(group.cells.one(cell) | drawn)
    return f"In trial {trial} at {where}, {cause}{detail if answer.traceback else '.'}"
