"""Filling in the theory. What takes long is work of the run: it is saved, shared out and resumed."""

from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from estilab.bounds import bound_named, bounds_of
from estilab.bounds.bound import Bound
from estilab.measures import OWN_TRUTH_REASON
from estilab.models import Model
from estilab.models.needs import unmet
from estilab.programs.design import Design
from estilab.records import State, put
from estilab.records.about import target_of
from estilab.records.rows import objects
from estilab.runner.workers import Threads, Workers, finished
from estilab.study.groups import Group
from estilab.study.plan import Plan
from estilab.study.study import Study
from estilab.theory import lines
from estilab.theory.exact import exact, exact_columns

_LEAST_AT_ONCE, _MOST_AT_ONCE = 16, 2048  # cells, unless a bound is simulated
Columns = dict[str, np.ndarray]
Found = tuple[dict[str, Columns], Columns]  # as `lines.of_cells` gives them, and exact measures


class Lack(NamedTuple):
    """What some of a group's cells lack."""

    group: Group
    cells: np.ndarray
    bounds: list[str]
    exact: bool

    def find(self, study: Study, workers: Workers | None = None) -> Found:
        group, cells = self.group, self.group.cells[self.cells]
        with study.blamed():
            work = partial(lines.of_cells, group.for_theory, self.bounds)
            (known,) = workers.map(work, [cells]) if workers and self.bounds else [work(cells)]
            return known, exact(group.design, cells, group.truths[self.cells]) if self.exact else {}

    def put(self, state: State, found: Found) -> None:
        design, rows = self.group.design, self.group.first_row[self.cells, None]
        line_of = {name: line for line, name in enumerate(lines.line_names(design))}
        by_fit: dict[str, dict[str, int]] = {}  # a row for each line
        for number, row in ((number, row) for number, row in enumerate(design.rows) if row.name in line_of):
            fit = design.variants[row.variant].identity if row.variant in design.fitted else ""
            by_fit.setdefault(fit, {})[row.name] = number
        for fit, own in by_fit.items():
            ids, places = state.theory.ids[state.lines[rows + list(own.values())]], [line_of[name] for name in own]
            columns = found[0].get(fit, found[0][""])
            state.theory.put(ids.ravel(), {name: column[:, places].ravel() for name, column in columns.items()})
        if self.exact:
            state.rows.put_exact(self.group.rows[self.cells], found[1])


def _lacking(model: Model, state: State) -> dict[str, Bound]:
    """The bounds that some row lacks. A file keeps those that it has, whether or not the study still lists them."""
    known = bounds_of(model)
    return {
        name: known[name]
        for name in state.theory.bounds
        if name in known and state.theory.lacks(name, state.lines).any()
    }


def simulates(model: Model, state: State) -> bool:
    return any(bound.simulates(model) and not unmet(bound.needs, model) for bound in _lacking(model, state).values())


def _at_once(design: Design) -> int:
    """Where a law's information has a closed form, many cells take hardly longer than one."""
    parts = design.form.parts if design.form else ()
    is_quick = parts and all(part.element.information and not part.is_censored for part in parts)
    return max(_MOST_AT_ONCE // max(design.unknown_count // 2, 1) ** 2, _LEAST_AT_ONCE) if is_quick else _LEAST_AT_ONCE


def _name_what_is_given(plan: Plan, state: State) -> None:
    targets, places = np.unique(state.rows.target, return_inverse=True)
    for name in state.theory.bounds:
        texts = objects([", ".join(bound_named(name).given(plan.model, target_of(target))) for target in targets])
        if any(texts):
            state.theory.put(
                state.theory.ids[state.lines], {f"{name}_given": np.where(state.rows.is_output, "", texts[places])}
            )


def _excuse_the_others(plan: Plan, state: State) -> None:
    """The rows that are not of the model's targets."""
    for names, reason in ((plan.study.own_targets, OWN_TRUTH_REASON), (plan.study.outputs, "an output has no truth")):
        if names:
            ids = state.theory.ids[state.lines[np.isin(state.rows.target, objects(names))]]
            state.theory.put(ids, {f"{name}_reason": objects([reason] * len(ids)) for name in state.theory.bounds})


def _cells(plan: Plan, lacking: np.ndarray, owned: np.ndarray) -> list[tuple[Group, np.ndarray]]:
    found = [(group, np.flatnonzero(lacking[group.rows].any(axis=1) & owned[group.numbers])) for group in plan.groups]
    return [(group, cells) for group, cells in found if len(cells)]


def begin(plan: Plan, state: State) -> None:
    """Make the columns, and fill in the bounds that are formulas on the whole grid, or that do not apply."""
    model = plan.model
    state.theory.expect(plan.study.bounds)
    _excuse_the_others(plan, state)
    if model.priors:
        _name_what_is_given(plan, state)
    if plan.study.exact:
        put(state.rows.exact, len(state), np.arange(0), dict.fromkeys(exact_columns(plan.groups[0].design), np.nan))
    for name, bound in _lacking(model, state).items():
        if unmet(bound.needs, model) or (model.vectorised and not bound.simulates(model)):
            for group, cells in _cells(plan, state.theory.lacks(name, state.lines), np.ones(plan.cell_count, bool)):
                lack = Lack(group, cells, [name], exact=False)
                lack.put(state, lack.find(plan.study))
    state.rows.theory_goal[plan.row_count :] = state.theory_reached()[plan.row_count :]  # these wait for nothing more


def to_do(plan: Plan, state: State, owned: np.ndarray) -> list[Lack]:
    """For the cells, among those owned, whose theory is still to come."""
    is_slow, bounds, todo = simulates(plan.model, state), list(_lacking(plan.model, state)), []
    for group, cells in _cells(plan, state.theory_reached() < state.rows.theory_goal, owned):
        size = 1 if is_slow else _at_once(group.design)
        for some in (cells[first : first + size] for first in range(0, len(cells), size)):
            own = state.lines[group.first_row[some, None] + np.arange(len(group.design.rows))]
            todo.append(
                Lack(group, some, [name for name in bounds if state.theory.lacks(name, own).any()], plan.enumerates)
            )
    return todo


def work_out(plan: Plan, state: State, workers: Workers, todo: list[Lack]) -> Generator[int]:
    """Every tenth of a second or sooner, it yields how many cells are done."""
    waiting, running, done = iter(todo), dict[Future[Found], Lack](), 0
    total = sum(len(lack.cells) for lack in todo)
    with closing(Threads(workers.cores, apart=True)) as crew:
        while done < total:
            for lack in islice(waiting, 2 * workers.cores - len(running)):
                running[crew.submit(lack.find, plan.study, workers)] = lack
            yield done
            for future in finished(running):
                (lack := running.pop(future)).put(state, future.result())
                done += len(lack.cells)
