"""A program, what its trials have been seen to cost, and the jobs for it."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from estilab.compiler import LANES
from estilab.measures import Input
from estilab.programs import Job, Outcome, Portable
from estilab.programs.program import Program, counters
from estilab.records import State
from estilab.runner.shards import TRIAL_OVERHEAD
from estilab.study.groups import Group

LATE_SECONDS = 1.0  # after which a job returns what it has finished. Most are sized for a quarter of that
_SLOW_SECONDS = 0.5  # for a cell's first task, above which its trials come back loose
_JOB_NUMBERS = 1 << 20  # in a job's results
_SURELY_QUICK = 4096  # numbers in a data set that only our own code reads


class TimedProgram:
    """For some of a group's estimators. `cells` are numbers in that group."""

    def __init__(self, group: Group, active: tuple[int, ...] | None) -> None:
        self.group, design = group, replace(group.design, active=active)
        self.design = Portable(design)
        place = {row: i for i, row in enumerate(group.design.rows)}
        self.rows = np.array([place[row] for row in design.rows])
        program = self.design.built(Program)
        self.columns = program.columns
        self.most_tasks = max(_JOB_NUMBERS // (len(self.rows) * (counters(design) + 4 * len(self.columns))), 2)
        self.least_trials = 1 if program.sampling.reads_data else LANES  # which cost no more than one
        self.measured = False
        self._unit_seconds = 1e-9
        # For a trial of each cell: NaN where the formula will do, and infinite where it must be measured.
        self._cell_seconds = np.where(design.is_open_ended | (group.cells.size > _SURELY_QUICK), inf, np.nan)

    def units(self, cells: np.ndarray) -> np.ndarray:
        """The cost of one trial, by formula."""
        return self.group.cells.size[cells] + float(TRIAL_OVERHEAD)

    def seconds(self, cells: np.ndarray) -> np.ndarray:
        own = self._cell_seconds[cells]
        return np.where(np.isnan(own), self.units(cells) * self._unit_seconds, own)

    def is_slow(self, cells: np.ndarray) -> np.ndarray:
        return self.seconds(cells) * np.maximum(self.group.chunk[cells], self.group.pilot[cells]) > _SLOW_SECONDS

    def learn(self, job: Job, outcome: Outcome) -> None:
        cells = job.numbers
        if not self.measured:
            self._cell_seconds[:], self.measured = np.nan, True
        if units := np.sum(outcome.done * self.units(cells)):
            seconds = outcome.seconds if outcome.task_seconds is None else outcome.task_seconds.sum()
            self._unit_seconds = max(seconds / units, self._unit_seconds / 1000) if job.tallied else seconds / units
        ran = outcome.done > 0
        if outcome.task_seconds is None:
            self._cell_seconds[cells[ran]] = np.nan
            self._cell_seconds[cells[outcome.interrupted]] = inf
        else:
            self._cell_seconds[cells[ran]] = outcome.task_seconds[ran] / outcome.done[ran]

    def is_blind(self, job: Job) -> bool:
        """Whether it was sent to find out what a trial costs."""
        return not (job.tallied or self.measured)

    def takes_long(self, job: Job) -> bool:
        return not job.tallied and self.measured and bool(self.is_slow(job.numbers).all())

    def job(
        self,
        state: State,
        cells: np.ndarray,
        start: np.ndarray,
        stop: np.ndarray,
        wanted: Sequence[int] = (),
        tallied: bool = False,
    ) -> Job:
        group, rows = self.group, self.group.first_row[cells, None] + self.rows
        wanted = list(wanted or range(len(self.rows)))
        scales = np.ones((len(cells), group.design.unknown_count if Input.SCORE in group.design.inputs else 0))
        for i in range(scales.shape[1]):
            if (column := state.theory.columns.get(f"scale.{i}")) is not None:
                scales[:, i] = column[state.lines[rows[:, 0]]]
        known = group.cells[cells], cells, rows[:, wanted], group.truths[cells[:, None], self.rows], state.frames[rows]
        sizes = group.chunk[cells], group.pilot[cells]
        return Job(self.design, wanted, *known, scales, start, stop, *sizes, tallied, LATE_SECONDS)
