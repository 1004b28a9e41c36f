"""Theory that takes long, such as derived bounds, as work of the run: it is saved, shared out and resumed."""

from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from estilab.results.state import State
from estilab.runner.workers import Threads, Workers, finished
from estilab.study.known import known_columns
from estilab.study.plan import Group, Plan
from estilab.tally import Array
from estilab.theory.bounds import is_derived

_CELLS_AT_ONCE = 16  # unless the bound is derived


class Piece(NamedTuple):
    group: Group
    cells: Array


def pieces(plan: Plan, state: State, owned: Array) -> list[Piece]:
    """The cells, among those owned, whose theory is still to come."""
    found, pending = [], state.lacks_theory()
    for group in plan.groups:
        cells = np.flatnonzero(pending[group.rows].any(axis=1) & owned[group.cells])
        size = 1 if is_derived(plan.model) else _CELLS_AT_ONCE
        found += [Piece(group, cells[first : first + size]) for first in range(0, len(cells), size)]
    return found


def work_out(plan: Plan, state: State, workers: Workers, todo: list[Piece]) -> Generator[int]:
    """Fill in the pieces. Every tenth of a second or sooner, it yields how many are done."""
    waiting, running, done = iter(todo), dict[Future[dict[str, Array]], Piece](), 0
    with closing(Threads(workers.cores, apart=True)) as crew:
        while done < len(todo):
            for piece in islice(waiting, 2 * workers.cores - len(running)):
                running[crew.submit(known_columns, plan, *piece, workers.map)] = piece
            yield done
            for future in finished(running):
                group, cells = running.pop(future)
                state.put(group.rows[cells], future.result())
                done += 1


def share_scales(plan: Plan, state: State) -> None:
    """A score by differences steps by the scales that the theory found."""
    for group in plan.groups if "biased_bound" in plan.study.measures else ():
        columns = (state.rows.get(f"scale.{i}", np.ones(len(state))) for i in range(group.design.unknown_count))
        group.values["likelihood scales"] = np.stack([column[group.first_row] for column in columns], axis=1)
