"""Cutting missing trials into jobs. Timings size the jobs, but the tree makes every cut give the same sums.

Quick trials are tallied in their job, a chunk or more at a time. Slow ones come back loose, a few at a time.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from estilab.programs import Job, Portable
from estilab.records import State
from estilab.runner import shards
from estilab.runner.timed import TimedProgram
from estilab.runner.workers import Workers
from estilab.study.groups import Group
from estilab.study.plan import Plan
from estilab.tally import Array, Nodes, positions

_TASKS_PER_THREAD = 32  # so that threads finish a job within a few percent of each other
_SHUFFLED_RUNS = 2048  # of neighbouring cells, which keep together for the cache's sake
_LOOSE_CELLS = 64  # that take turns at once, which bounds the loose trials that a large grid holds
_LOOSE_TRIALS = 1024  # in a task
_MOST_LOOSE = 2_000_000  # rows × trials, up to which a study with fewer trials than a pilot runs no others


@dataclass
class Backlog:
    """Ranges of trials that the same rows of some cells lack."""

    program: TimedProgram
    wanted: list[int]
    cells: Array
    start: Array
    stop: Array
    loose: bool
    only_kept: bool = False

    @property
    def seconds(self) -> float:
        return float(np.sum((self.stop - self.start) * self.program.seconds(self.cells)))

    def next_job(self, state: State, workers: Workers) -> Job:
        return self._next_loose(state, workers) if self.loose else self._next_tallied(state, workers)

    def _next_loose(self, state: State, workers: Workers) -> Job:
        """Of the first cells, those that are furthest behind. A cell of unknown cost gets one trial."""
        program, turn = self.program, np.argsort(self.start[: max(_LOOSE_CELLS, 2 * workers.cores)], kind="stable")
        cost, left = program.seconds(self.cells[turn]), (self.stop - self.start)[turn]
        budget = min(workers.job_seconds, max(self.seconds / (2 * workers.cores), workers.job_seconds / 25))
        least = program.least_trials
        counts = np.minimum(np.clip(budget // cost, least, _LOOSE_TRIALS).astype(np.int64) // least * least, left)
        taken = max(int(np.searchsorted(np.cumsum(counts * cost), budget)), 1)
        turn, counts = turn[:taken], counts[:taken]
        job = program.job(state, self.cells[turn], self.start[turn], self.start[turn] + counts, self.wanted)
        job.only_kept = self.only_kept
        self.start[turn] += counts
        if (done := self.start[turn] == self.stop[turn]).any():
            self.cells, self.start, self.stop = (np.delete(a, turn[done]) for a in (self.cells, self.start, self.stop))
        return job

    def _next_tallied(self, state: State, workers: Workers) -> Job:
        """The cells take turns, so that all advance together and each job has a like mix of them."""
        program, threads = self.program, workers.threads
        budget = workers.job_seconds * threads
        if workers.jobs > 1:  # smaller towards the end, so that the workers finish together
            budget = min(budget, max(self.seconds / (3 * workers.jobs), 0.01))
        tasks = _TASKS_PER_THREAD * threads if threads > 1 else min(len(self.cells), _TASKS_PER_THREAD)
        tasks = min(tasks, program.most_tasks)  # with many rows a task's results are dear, so tasks are few and long
        most = program.most_tasks if program.measured else min(program.most_tasks, 2 * threads)
        cells, start, stop = self.cells[:most], self.start[:most], self.stop[:most]
        cost, group = program.seconds(cells), program.group
        length = 2 ** np.floor(np.log2(np.clip(budget / tasks / cost, 1, 2**50))).astype(np.int64)
        if threads > 1 and len(self.cells) < tasks and budget / 100 < (left := self.seconds) < budget:
            length >>= int(np.log2(budget / left))
        opens = np.where(state.frames["scale"][group.first_row[cells] + program.rows[-1]] == 0, group.pilot[cells], 0)
        length = np.maximum(length if program.measured else 0, np.maximum(group.chunk[cells], opens))
        first = start // length
        needed = (stop - 1) // length - first + 1
        spent = np.cumsum(np.minimum(length, stop - start) * cost)
        turns = int(np.clip(budget // spent[-1], 1, max(most // len(cells), 1)))
        turns = max(turns, -(-threads // len(cells)))
        taken = max(int(np.searchsorted(spent, budget)), threads)
        counts = np.minimum(needed, turns)[:taken]
        which = np.repeat(np.arange(len(counts)), counts)
        cut = (first[which] + positions(counts)) * length[which]
        spans = np.maximum(cut, start[which]), np.minimum(cut + length[which], stop[which])
        job = program.job(state, cells[which], *spans, self.wanted, tallied=True)
        reached = ((first + turns) * length)[:taken]
        again = np.flatnonzero(reached < stop[:taken])
        self.cells = np.concatenate([self.cells[taken:], cells[again]])
        self.start = np.concatenate([self.start[taken:], reached[again]])
        self.stop = np.concatenate([self.stop[taken:], stop[again]])
        return job


class Schedule:
    def __init__(self, plan: Plan, shard: shards.Shard) -> None:
        self.plan = plan
        self.start, self.stop = shards.owned(plan, shard)
        self._programs: dict[tuple[Group, tuple[int, ...] | None], TimedProgram] = {}
        self._by_design: dict[Portable, TimedProgram] = {}
        self._chunk, self._pilot = plan.by_cell(lambda group: group.chunk), plan.by_cell(lambda group: group.pilot)
        self.units = plan.by_cell(lambda group: group.cells.size) + float(shards.TRIAL_OVERHEAD)
        self.opening = np.maximum(self._chunk, self._pilot)  # trials in each cell's first task
        # These cells run only their own trials, and no pilot. A formula picks them, since their frames may differ.
        trials, owned = plan.study.keys.trials, self.stop - self.start
        few = (trials < self._pilot) & (plan.row_count * trials <= _MOST_LOOSE)
        small_share = (owned < trials) & (owned <= shards.SMALL_SHARE)
        self._without_pilot = plan.groups[0].design.is_open_ended & (few | small_share)

    def program(self, group: Group, active: tuple[int, ...] | None = None) -> TimedProgram:
        if (group, active) not in self._programs:
            with self.plan.study.blamed():
                made = TimedProgram(group, active)
            self._programs[group, active] = self._by_design[made.design] = made
        return self._programs[group, active]

    def program_of(self, job: Job) -> TimedProgram:
        return self._by_design[job.design]

    def check(self, state: State, cell: int, start: ArrayLike, stop: ArrayLike) -> Job:
        """For ranges of a cell's trials that are to be looked at, and not added."""
        group, place = self.plan.locate(cell)
        return self.program(group).job(state, np.full(np.size(start), place), np.array(start), np.array(stop))

    def seconds_a_trial(self) -> Array:
        """For each cell, at the dearest rate seen."""
        seconds = np.zeros(self.plan.cell_count)
        for program in (program for program in self._programs.values() if program.measured):
            cells = program.group.numbers
            seconds[cells] = np.maximum(seconds[cells], np.nan_to_num(program.seconds(np.arange(len(cells))), posinf=0))
        return seconds

    def gaps(self, held: Nodes, rows: int, start: Array, stop: Array) -> tuple[Array, Array, Array]:
        """What the plan's rows lack of their cells' ranges."""
        others = (0, rows - self.plan.row_count)
        return held.gaps(*(np.pad(limit[self.plan.cell_of_row], others) for limit in (start, stop)))

    def _with_pilots(self, state: State, held: Nodes, begun: Array, reach: Array) -> tuple[Array, Array, Array]:
        """The gaps; and where loose trials wait for a frame, any of its pilot that others own."""
        ranges = [(self.start, reach)]
        if begun.any():
            unframed = np.bincount(self.plan.cell_of_row, state.frames["scale"][: self.plan.row_count] == 0) > 0
            pilot = self._pilot * (begun & unframed & ~self._without_pilot)
            ranges += [(0 * pilot, np.minimum(self.start, pilot)), (self.stop, pilot)]
        gaps = (self.gaps(held, len(state), *pair) for pair in ranges)
        row, start, stop = map(np.concatenate, zip(*gaps, strict=True))
        owned = (start >= self.start[self.plan.cell_of_row[row]]) & (stop <= self.stop[self.plan.cell_of_row[row]])
        needed = owned | (state.frames["scale"][row] == 0)
        return row[needed], start[needed], stop[needed]

    def backlogs(self, state: State, reach: Array | int, running: Collection[Job] = ()) -> list[Backlog]:
        """For the trials under `reach` that are neither done nor running."""
        loose_spans = [state.loose.as_nodes(), *(job.spans() for job in running if not job.tallied)]
        under_way = [*loose_spans, *(job.spans() for job in running if job.tallied)]
        loose_until = np.zeros(self.plan.cell_count, np.int64)  # a chunk that was begun loose must be finished so
        for spans in loose_spans:
            planned = spans[spans.row < self.plan.row_count]
            np.maximum.at(loose_until, self.plan.cell_of_row[planned.row], planned.stop)
        begun = loose_until > 0
        loose_until = np.maximum(-(-loose_until // self._chunk) * self._chunk, self._pilot * begun)
        held = state.nodes.with_spans(under_way)
        row, start, stop = self._with_pilots(state, held, begun, np.minimum(reach, self.stop))
        backlogs = []
        for program, wanted, local, start_at, stop_at in self._by_program(row, start, stop):
            cells = program.group.numbers[local]
            slow = program.is_slow(local) | self._without_pilot[cells]
            finishing = ~slow & (start_at < loose_until[cells])
            stop_at = np.where(finishing, np.minimum(stop_at, loose_until[cells]), stop_at)
            for loose, chosen in ((True, slow | finishing), (False, ~slow & ~finishing)):
                if chosen.any():
                    backlogs.append(Backlog(program, wanted, local[chosen], start_at[chosen], stop_at[chosen], loose))
        return backlogs

    def replays(self, state: State) -> list[Backlog]:
        spans = state.unkept()
        found = self._by_program(spans.row, spans.start, spans.stop)
        return [Backlog(*parts, loose=True, only_kept=True) for parts in found]

    def _by_program(
        self, row: Array, start: Array, stop: Array
    ) -> Iterator[tuple[TimedProgram, list[int], Array, Array, Array]]:
        """Gaps by the rows that share them: a program, which of its rows, and the ranges of its cells."""
        cell = self.plan.cell_of_row[row]
        order = np.lexsort((stop, start, cell))
        row, cell, start, stop = row[order], cell[order], start[order], stop[order]
        firsts = np.flatnonzero(np.diff([cell, start, stop], prepend=-1).any(axis=0))
        counts = np.diff(firsts, append=len(row))
        for number in np.flatnonzero(np.bincount(self.plan.group_of[cell[firsts]])).tolist():
            group, own = self.plan.groups[number], self.plan.group_of[cell[firsts]] == number
            size = len(group.design.rows)
            kinds: dict[tuple[int, ...], list[int]] = {}
            for first, count in zip(firsts[own & (counts < size)], counts[own & (counts < size)], strict=True):
                lacking = row[first : first + count] - group.first_row[self.plan.place_in_group[cell[first]]]
                kinds.setdefault(tuple(lacking.tolist()), []).append(first)
            for rows, ranges in (*kinds.items(), (tuple(range(size)), firsts[own & (counts == size)])):
                if len(ranges):
                    active = tuple(sorted({group.design.rows[i].variant for i in rows})) if len(rows) < size else None
                    program, local = self.program(group, active), self.plan.place_in_group[cell[ranges]]
                    run = len(group.cells) // _SHUFFLED_RUNS + 1
                    mixed = np.argsort(group.cells.keys[local - local % run, 0], kind="stable")
                    yield (
                        program,
                        np.flatnonzero(np.isin(program.rows, rows)).tolist(),
                        local[mixed],
                        start[ranges][mixed],
                        stop[ranges][mixed],
                    )


def jobs(backlogs: list[Backlog], state: State, workers: Callable[[], Workers]) -> Iterator[Job]:
    while backlogs:
        for backlog in backlogs:
            yield backlog.next_job(state, workers())
        backlogs = [backlog for backlog in backlogs if len(backlog.cells)]
