"""Cutting missing trials into jobs. Timings size the jobs, but the tree makes every cut give the same sums."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from estilab.programs.design import Job, Outcome
from estilab.programs.portable import Portable
from estilab.programs.program import Program, counters
from estilab.results.state import State
from estilab.runner.shards import TRIAL_OVERHEAD
from estilab.runner.workers import Workers
from estilab.study.plan import Group, Plan
from estilab.tally import Array, Nodes, positions

_TASKS_PER_THREAD = 32  # so that threads finish a job within a few percent of each other
_SHUFFLED_RUNS = 2048  # of neighbouring cells, which keep together for the cache's sake
_JOB_NUMBERS = 1 << 20  # in a job's results


class Part:
    """Some of a group's estimators, and what they have been seen to cost."""

    def __init__(self, group: Group, active: tuple[int, ...] | None) -> None:
        self.group, design = group, replace(group.design, active=active)
        self.design = Portable(design)
        place = {row: i for i, row in enumerate(group.design.rows)}
        self.rows = np.array([place[row] for row in design.rows])
        width = len(self.design.built(Program).columns)
        self.most_tasks = max(_JOB_NUMBERS // (len(self.rows) * (counters(design) + 4 * width)), 2)
        self.measured = False
        self.unit_seconds = 1e-9 if design.model.builtin and not design.needs_processes else 1e-7

    def units(self, cells: Array) -> Array:
        """The cost of one trial, by formula."""
        return self.group.size[cells] + float(TRIAL_OVERHEAD)

    def job(self, state: State, cells: Array, start: Array, stop: Array) -> Job:
        group = self.group
        return Job(
            {name: column[cells] for name, column in group.values.items()},
            group.keys[cells],
            group.truths[cells[:, None], self.rows],
            state.frames[group.first_row[cells, None] + self.rows],
            start,
            stop,
            group.chunk[cells],
            group.pilot[cells],
            group.size[cells],
        )


@dataclass
class Order:
    """A job, and where its results go."""

    part: Part
    cells: Array
    wanted: Array  # of the part's rows: the others have these trials already
    job: Job

    def learn(self, outcome: Outcome) -> None:
        units = np.sum((self.job.stop - self.job.start) * self.part.units(self.cells))
        self.part.unit_seconds = max(outcome.seconds / units, self.part.unit_seconds / 1000)
        self.part.measured = True

    def deliver(self, outcome: Outcome, state: State) -> None:
        self.learn(outcome)
        rows = (self.part.group.first_row[self.cells, None] + self.part.rows)[:, self.wanted]
        count = rows.shape[1]

        def flat(array: Array) -> Array:
            return (array if self.wanted.all() else array[:, self.wanted]).reshape(-1, *array.shape[2:])

        spans = np.repeat(outcome.start, count), np.repeat(outcome.stop, count)
        state.add_nodes(Nodes(rows[outcome.task].ravel(), *spans, flat(outcome.sums)), outcome.columns)
        state.add_counts(rows.ravel(), *map(flat, (outcome.frames, outcome.histograms, outcome.first_failures)))
        for task, kept in outcome.kept.items():
            first = self.job.start[task]
            state.kept[rows[task], :, first : first + kept.shape[2]] = kept[self.wanted]


@dataclass
class Demand:
    """Ranges of trials that the same rows of some cells lack."""

    part: Part
    wanted: Array
    cells: Array
    start: Array
    stop: Array

    @property
    def seconds(self) -> float:
        return float(np.sum((self.stop - self.start) * self.part.units(self.cells)) * self.part.unit_seconds)

    def next_order(self, state: State, workers: Workers) -> Order:
        """The cells take turns, so that all advance together and each job has a like mix of them."""
        part, threads = self.part, workers.threads
        budget = workers.job_seconds * threads
        if workers.jobs > 1:  # smaller towards the end, so that the workers finish together
            budget = min(budget, max(self.seconds / (3 * workers.jobs), 0.01))
        tasks = _TASKS_PER_THREAD * threads if threads > 1 else min(len(self.cells), _TASKS_PER_THREAD)
        tasks = min(tasks, part.most_tasks)  # with many rows a task's results are dear, so tasks are few and long
        most = part.most_tasks if part.measured else min(part.most_tasks, 2 * threads)
        cells, start, stop = self.cells[:most], self.start[:most], self.stop[:most]
        cost, group = part.units(cells) * part.unit_seconds, part.group
        piece = 2 ** np.floor(np.log2(np.clip(budget / tasks / cost, 1, 2**50))).astype(np.int64)
        if threads > 1 and len(self.cells) < tasks and budget / 100 < (left := self.seconds) < budget:
            piece >>= int(np.log2(budget / left))
        opens = np.where(state.frames["scale"][group.first_row[cells] + part.rows[-1]] == 0, group.pilot[cells], 0)
        piece = np.maximum(piece * part.measured, np.maximum(group.chunk[cells], opens))
        first = start // piece
        needed = (stop - 1) // piece - first + 1
        spent = np.cumsum(np.minimum(piece, stop - start) * cost)
        turns = int(np.clip(budget // spent[-1], 1, max(most // len(cells), 1)))
        turns = max(turns, -(-threads // len(cells)))
        taken = max(int(np.searchsorted(spent, budget)), threads)
        counts = np.minimum(needed, turns)[:taken]
        which = np.repeat(np.arange(len(counts)), counts)
        cut = (first[which] + positions(counts)) * piece[which]
        job = part.job(state, cells[which], np.maximum(cut, start[which]), np.minimum(cut + piece[which], stop[which]))
        reached = ((first + turns) * piece)[:taken]
        again = np.flatnonzero(reached < stop[:taken])
        self.cells = np.concatenate([self.cells[taken:], cells[again]])
        self.start = np.concatenate([self.start[taken:], reached[again]])
        self.stop = np.concatenate([self.stop[taken:], stop[again]])
        return Order(part, cells[which], self.wanted, job)


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._parts: dict[tuple[int, tuple[int, ...] | None], Part] = {}
        self._group_of, self._local = np.zeros((2, plan.cell_count), np.int64)
        self.opening = np.zeros(plan.cell_count, np.int64)  # trials in each cell's first task
        self.units = np.zeros(plan.cell_count)
        for number, group in enumerate(plan.groups):
            self.units[group.cells] = group.size + TRIAL_OVERHEAD
            self._group_of[group.cells], self._local[group.cells] = number, np.arange(len(group.cells))
            self.opening[group.cells] = np.maximum(group.chunk, group.pilot)

    def part(self, group: int, active: tuple[int, ...] | None = None) -> Part:
        if (group, active) not in self._parts:
            with self.plan.study.blamed():
                self._parts[group, active] = Part(self.plan.groups[group], active)
        return self._parts[group, active]

    def seconds_a_trial(self) -> Array:
        """For each cell, at the dearest rate seen."""
        seconds = np.zeros(self.plan.cell_count)
        for (number, _), part in self._parts.items():
            cells = self.plan.groups[number].cells
            seconds[cells] = np.maximum(seconds[cells], part.units(np.arange(len(cells))) * part.unit_seconds)
        return seconds

    def samples(self, state: State, cells: Array, most: int = 32) -> Iterator[Order]:
        """The first task of some cells, spread over those given, one to a job."""
        for cell in cells[np.unique(np.linspace(0, len(cells) - 1, min(most, len(cells))).astype(int))]:
            part, local = self.part(self._group_of[cell]), self._local[[cell]]
            job = part.job(state, local, np.zeros(1, np.int64), self.opening[[cell]])
            yield Order(part, local, np.ones(len(part.rows), bool), job)

    def gaps(self, state: State, start: Array, stop: Array) -> tuple[Array, Array, Array]:
        """What the plan's rows lack of their cells' ranges."""
        others = (0, len(state) - self.plan.row_count)
        return state.nodes.gaps(*(np.pad(limit[self.plan.cell_of_row], others) for limit in (start, stop)))

    def demands(self, state: State, start: Array, stop: Array) -> list[Demand]:
        row, start, stop = self.gaps(state, start, stop)
        cell = self.plan.cell_of_row[row]
        order = np.lexsort((stop, start, cell))
        row, cell, start, stop = row[order], cell[order], start[order], stop[order]
        firsts = np.flatnonzero(np.diff([cell, start, stop], prepend=-1).any(axis=0))
        counts, demands = np.diff(firsts, append=len(row)), []
        for number in np.flatnonzero(np.bincount(self._group_of[cell[firsts]])).tolist():
            group, own = self.plan.groups[number], self._group_of[cell[firsts]] == number
            size = len(group.design.rows)
            kinds: dict[tuple[int, ...], list[int]] = {}
            for first, count in zip(firsts[own & (counts < size)], counts[own & (counts < size)], strict=True):
                lacking = row[first : first + count] - group.first_row[self._local[cell[first]]]
                kinds.setdefault(tuple(lacking.tolist()), []).append(first)
            for rows, ranges in (*kinds.items(), (tuple(range(size)), firsts[own & (counts == size)])):
                if len(ranges):
                    active = tuple(sorted({group.design.rows[i].variant for i in rows})) if len(rows) < size else None
                    part, local = self.part(number, active), self._local[cell[ranges]]
                    run = len(group.cells) // _SHUFFLED_RUNS + 1
                    mixed = np.argsort(group.keys[local - local % run, 0], kind="stable")
                    spans = local[mixed], start[ranges][mixed], stop[ranges][mixed]
                    demands.append(Demand(part, np.isin(part.rows, rows), *spans))
        return demands


def orders(demands: list[Demand], state: State, workers: Callable[[], Workers]) -> Iterator[Order]:
    while demands:
        for demand in demands:
            yield demand.next_order(state, workers())
        demands = [demand for demand in demands if len(demand.cells)]
