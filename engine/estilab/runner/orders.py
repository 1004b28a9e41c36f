"""A job with the place that its results go to, and what its estimators have been seen to cost."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from estilab.kernels.lanes import LANES
from estilab.programs.design import Answers, Job, Outcome, Tallies
from estilab.programs.portable import Portable
from estilab.programs.program import Program, counters
from estilab.results.state import State
from estilab.results.trials import Trials
from estilab.runner.shards import TRIAL_OVERHEAD
from estilab.study.plan import Group
from estilab.tally import Array, Nodes

LATE_SECONDS = 1.0  # after which a job returns what it has finished. Most are sized for a quarter of that
_SLOW_SECONDS = 0.5  # for a cell's first task, above which its trials come back loose
_JOB_NUMBERS = 1 << 20  # in a job's results
_SURELY_QUICK = 4096  # numbers in a built-in model's data set


class Part:
    """Some of a group's estimators."""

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
        self._cell_seconds = np.where(design.is_open_ended | (group.size > _SURELY_QUICK), inf, np.nan)

    def units(self, cells: Array) -> Array:
        """The cost of one trial, by formula."""
        return self.group.size[cells] + float(TRIAL_OVERHEAD)

    def seconds(self, cells: Array) -> Array:
        own = self._cell_seconds[cells]
        return np.where(np.isnan(own), self.units(cells) * self._unit_seconds, own)

    def is_slow(self, cells: Array) -> Array:
        return self.seconds(cells) * np.maximum(self.group.chunk[cells], self.group.pilot[cells]) > _SLOW_SECONDS

    def learn(self, cells: Array, job: Job, outcome: Outcome) -> None:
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

    def order(self, state: State, cells: Array, start: Array, stop: Array, wanted: Array, tallied: bool) -> "Order":
        group = self.group
        job = Job(
            {name: column[cells] for name, column in group.values.items()},
            group.keys[cells],
            group.truths[cells[:, None], self.rows],
            state.frames[group.first_row[cells, None] + self.rows],
            start,
            stop,
            group.chunk[cells],
            group.pilot[cells],
            group.size[cells],
            tallied,
            LATE_SECONDS,
        )
        return Order(self, cells, wanted, job)

    def check(self, state: State, cells: Array, start: Array, stop: Array) -> "Order":
        """For trials that are to be looked at, and not added."""
        return self.order(state, cells, start, stop, np.ones(len(self.rows), bool), tallied=False)


@dataclass
class Order:
    part: Part
    cells: Array
    wanted: Array  # of the part's rows: the others have these trials already
    job: Job

    @property
    def rows(self) -> Array:
        """Tasks × the wanted rows: their numbers in the state."""
        return self.part.group.first_row[self.cells, None] + self.part.rows[self.wanted]

    @property
    def is_blind(self) -> bool:
        """Whether it was sent to find out what a trial costs."""
        return not (self.job.tallied or self.part.measured)

    @property
    def is_slow(self) -> bool:
        return not self.job.tallied and self.part.measured and bool(self.part.is_slow(self.cells).all())

    def spans(self) -> Nodes:
        rows = self.rows
        start, stop = (np.repeat(ends, rows.shape[1]) for ends in (self.job.start, self.job.stop))
        return Nodes.spans(rows.ravel(), start, stop)

    def trials(self, answers: Answers) -> Trials:
        if not len(answers):
            return Trials.none()
        rows, numbers = self.rows[answers.task], answers.numbers[:, self.wanted]
        fields = {name: numbers[..., i].ravel() for i, name in enumerate(answers.fields)}
        return Trials(rows.ravel(), np.repeat(answers.trial, rows.shape[1]), np.zeros(rows.size, bool), fields)

    def add_tallies(self, tallies: Tallies, state: State) -> None:
        rows = self.rows

        def flat(array: Array) -> Array:
            return (array if self.wanted.all() else array[:, self.wanted]).reshape(-1, *array.shape[2:])

        spans = np.repeat(tallies.start, rows.shape[1]), np.repeat(tallies.stop, rows.shape[1])
        state.add_nodes(Nodes(rows[tallies.task].ravel(), *spans, flat(tallies.sums)), tallies.columns)
        state.add_counts(rows.ravel(), *map(flat, (tallies.frames, tallies.histograms, tallies.first_failures)))
        for task, kept in tallies.kept.items():
            first = self.job.start[task]
            state.kept[rows[task], :, first : first + kept.shape[2]] = kept[self.wanted]
