"""Filling in the theory. What takes long is work of the run: it is saved, shared out and resumed."""

from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from estilab.bounds import BOUNDS
from estilab.models import Model
from estilab.models.needs import unmet
from estilab.records import State, line_ids, put
from estilab.runner.workers import Threads, Workers, finished
from estilab.study.groups import Group
from estilab.study.plan import Plan
from estilab.study.study import Study
from estilab.theory import lines
from estilab.theory.exact import exact, exact_columns
from estilab.theory.model_at import Mapper, ModelAt

_CELLS_AT_ONCE = 16  # unless a bound is simulated
Found = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]  # columns of the theory, and exact measures


class Lack(NamedTuple):
    """What some of a group's cells lack."""

    group: Group
    cells: np.ndarray
    bounds: list[str]
    exact: bool

    def find(self, study: Study, mapper: Mapper = map) -> Found:
        group, cells = self.group, self.group.cells[self.cells]
        with study.blamed():
            known = lines.work_out(ModelAt(group.for_theory, cells, mapper), self.bounds)
            return known, exact(group.design, cells, group.truths[self.cells]) if self.exact else {}

    def put(self, state: State, found: Found) -> None:
        ids = line_ids(self.group.cells.keys[self.cells, :1], lines.line_names(self.group.design))
        state.theory.put(ids.ravel(), {name: column.ravel() for name, column in found[0].items()})
        if self.exact:
            state.rows.put_exact(self.group.rows[self.cells], found[1])


def _lacking(state: State) -> list[str]:
    """The bounds that some row lacks. A file keeps those that it has, whether or not the study still lists them."""
    return [name for name in state.theory.bounds if name in BOUNDS and state.theory.lacks(name, state.lines).any()]


def simulates(model: Model, state: State) -> bool:
    return any(BOUNDS[name].simulates(model) and not unmet(BOUNDS[name].needs, model) for name in _lacking(state))


def _cells(plan: Plan, lacking: np.ndarray, owned: np.ndarray) -> list[tuple[Group, np.ndarray]]:
    found = [(group, np.flatnonzero(lacking[group.rows].any(axis=1) & owned[group.numbers])) for group in plan.groups]
    return [(group, cells) for group, cells in found if len(cells)]


def begin(plan: Plan, state: State) -> None:
    """Make the columns, and fill in the bounds that are formulas on the whole grid, or that do not apply."""
    model = plan.model
    state.theory.expect(plan.study.bounds)
    if plan.study.exact:
        put(state.rows.exact, len(state), np.arange(0), dict.fromkeys(exact_columns(plan.groups[0].design), np.nan))
    for name in _lacking(state):
        if unmet(BOUNDS[name].needs, model) or (model.vectorised and not BOUNDS[name].simulates(model)):
            for group, cells in _cells(plan, state.theory.lacks(name, state.lines), np.ones(plan.cell_count, bool)):
                lack = Lack(group, cells, [name], exact=False)
                lack.put(state, lack.find(plan.study))
    state.rows.theory_goal[plan.row_count :] = state.theory_reached()[plan.row_count :]  # these wait for nothing more


def to_do(plan: Plan, state: State, owned: np.ndarray) -> list[Lack]:
    """For the cells, among those owned, whose theory is still to come."""
    size, bounds = 1 if simulates(plan.model, state) else _CELLS_AT_ONCE, _lacking(state)
    return [
        Lack(group, cells[first : first + size], bounds, plan.enumerates)
        for group, cells in _cells(plan, state.theory_reached() < state.rows.theory_goal, owned)
        for first in range(0, len(cells), size)
    ]


def work_out(plan: Plan, state: State, workers: Workers, todo: list[Lack]) -> Generator[int]:
    """Every tenth of a second or sooner, it yields how many are done."""
    waiting, running, done = iter(todo), dict[Future[Found], Lack](), 0
    with closing(Threads(workers.cores, apart=True)) as crew:
        while done < len(todo):
            for lack in islice(waiting, 2 * workers.cores - len(running)):
                running[crew.submit(lack.find, plan.study, workers.map)] = lack
            yield done
            for future in finished(running):
                running.pop(future).put(state, future.result())
                done += 1
