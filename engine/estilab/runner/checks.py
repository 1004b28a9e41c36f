"""What a run does, beside its trials, to be sure that they may be trusted and added.

No digest sees all that Python code depends on, and Numba's arithmetic is not Python's. So behaviour is compared:
compiled code with plain, saved answers with fresh ones, and a worker's late trials with a fresh copy of the code.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from estilab.errors import InputError, describe
from estilab.programs import Job, Outcome, Portable, comparison
from estilab.programs.comparison import Place
from estilab.records import State, Trials
from estilab.results.likeness import Disagreement, disagreement, files_difference
from estilab.runner import remote, theory
from estilab.runner.progress import Progress
from estilab.runner.resume import REMEDY
from estilab.runner.schedule import Schedule
from estilab.runner.timed import TimedProgram
from estilab.runner.workers import Workers
from estilab.study.groups import Group
from estilab.tally import NO_TRIAL, Array
from estilab.theory.information import seconds_a_data_set

_COMPARED_CELLS, _COMPARED_TRIALS = 24, 32  # at most, and for a single cell
_SAMPLES = 8  # of each program, that a run saves
_COMMON_TRIALS = 4  # that every shard runs, for `merge` to compare
_AUDIT_PAUSE = 100  # times as long as the last audit took
_AUDITED_SHARE, _AUDITED_TRIALS = 1 / 50, 16  # at most, of a worker's trials and in one audit
_FINAL_AUDIT_SECONDS = 0.5


def _varied_cells(group: Group) -> Array:
    """The ends of each axis, and a spread of the others, with the smallest data sets first."""
    axes = list(group.cells.values.values())
    numeric = [column for column in axes if column.dtype != object]
    texts = [column for column in axes if column.dtype == object and isinstance(column[0], str)]
    chosen = [int(end(column)) for column in numeric for end in (np.argmin, np.argmax)]
    chosen += [int(first) for column in texts for first in np.unique(column, return_index=True)[1]]
    chosen += np.argsort(group.cells.keys[:, 0])[:_COMPARED_CELLS].tolist()
    cells = np.array(list(dict.fromkeys(chosen))[:_COMPARED_CELLS])
    return cells[np.argsort(group.cells.size[cells], kind="stable")]


@dataclass
class _Running:
    future: Future[Any]
    judge: Callable[[Any], None]
    blocks: bool  # whether no trial may be added until it has passed


class Checks:
    def __init__(
        self, schedule: Schedule, state: State, output: Path | None, hired: Callable[[], Workers], progress: Progress
    ) -> None:
        self._schedule, self._plan, self._state, self._output = schedule, schedule.plan, state, output
        self._workers, self._say = hired, progress.say
        self._running: list[_Running] = []
        self._samples: dict[Portable, int] = {}
        self._failures_compared: set[tuple[Group, int]] = set()
        self._audit_due, self._audit_seconds = 0.0, 0.0
        self._unaudited: tuple[Job, Outcome] | None = None
        self.data_set_seconds = 0.0  # to draw one and find its log-likelihood, where the bound is derived

    @property
    def futures(self) -> list[Future[Any]]:
        return [check.future for check in self._running]

    @property
    def blocking(self) -> bool:
        return any(check.blocks for check in self._running)

    def _start(
        self, judge: Callable[[Any], None], blocks: bool, function: Callable[..., object], *arguments: object
    ) -> None:
        self._running.append(_Running(self._workers().aside(function, *arguments), judge, blocks))

    def collect(self) -> None:
        """Raises if a finished check has failed."""
        for check in [check for check in self._running if check.future.done()]:
            with self._plan.study.blamed():
                result = check.future.result()
            check.judge(result)
            self._running.remove(check)

    def begin(self, has_work: bool, is_shard: bool) -> None:
        self._recheck_saved()
        for group in self._plan.groups[:_COMPARED_CELLS] if has_work else ():
            if comparison.has_compiled_code(group.design):
                cells, design = _varied_cells(group), self._schedule.program(group).design
                places = [Place(group.cells[[cell]], 0, max(_COMPARED_TRIALS // len(cells), 4)) for cell in cells]
                self._start(self._note_uncompared, True, remote.compare_with_python, design, places)
        if theory.simulates(model := self._plan.model, self._state) and model.likelihood and not model.information:
            group, note = self._plan.groups[0], partial(setattr, self, "data_set_seconds")
            largest = group.cells[[int(np.argmax(group.cells.size))]]
            self._start(note, True, seconds_a_data_set, group.for_theory, largest)
        if is_shard and has_work and not len(self._state.samples):
            self._sample_in_common()

    def begin_without_trials(self) -> None:
        """A law's compiled form is compared with Python's wherever it is used."""
        for group in self._plan.groups[:_COMPARED_CELLS] if theory.simulates(self._plan.model, self._state) else ():
            if not group.design.model.law and comparison.has_compiled_code(group.design):
                places = [Place(group.cells[[cell]], 0, 4) for cell in _varied_cells(group)]
                self._start(self._note_uncompared, True, remote.compare_model, group.for_theory, places)

    def _note_uncompared(self, names: list[str]) -> None:
        if names:
            self._say(f"there was no time to compare compiled {', '.join(names)} with plain Python")

    def _rerun(self, job: Job, judge: Callable[[Outcome], None], blocks: bool, afresh: bool = False) -> None:
        def read(outcome: Outcome) -> None:
            self._note_files(outcome)
            judge(outcome)

        self._start(read, blocks, remote.recheck, job, afresh)

    def _recheck_saved(self) -> None:
        """A trial of each cell first, and then the rest for as long as there is time."""
        saved = self._state.samples[self._state.samples.row < self._plan.row_count]
        cell_of, tasks = self._plan.cell_of_row[saved.row], defaultdict[TimedProgram, list[tuple[int, int, int]]](list)
        for cell in np.unique(cell_of):
            own, (group, place) = saved[cell_of == cell], self._plan.locate(cell)
            active = sorted({group.design.rows[row - group.first_row[place]].variant for row in np.unique(own.row)})
            has_all = len(active) == len({row.variant for row in group.design.rows})
            spans = Trials.united([replace(own, row=0 * own.row)]).as_nodes()
            program = self._schedule.program(group, None if has_all else tuple(active))
            tasks[program] += [(place, *span) for span in zip(spans.start, spans.stop, strict=True)]
        if tasks and self._plan.groups[0].design.is_open_ended:
            self._say("first running a few saved trials again, to check that they still give the same answers")
        for program in list(tasks)[: self._workers().cores + _SAMPLES]:
            cells, start, stop = np.array(tasks[program]).T
            cells, start, stop = np.tile(cells, 2), np.append(start, start + 1), np.append(start + 1, stop)
            some = start < stop
            job = program.job(self._state, cells[some], start[some], stop[some])
            self._rerun(job, partial(self._judge_saved, saved), blocks=True)

    def _judge_saved(self, saved: Trials, fresh: Outcome) -> None:
        same_machine = self._state.about.versions == self._state.earlier_versions
        if found := disagreement(saved, fresh.loose, self._state.settings, same_machine):
            label, where = self._subject(found)
            there, here = found.values()
            raise InputError(
                f"{self._output} holds unlike results: {where}, {label} gave {there} there and gives {here} here. "
                "Something that it or the model depends on has changed: a data file, a package or estilab itself. "
                f"If only the estimator has, recompute it with --redo {label}. Otherwise: {REMEDY}"
            )

    def _subject(self, found: Disagreement) -> tuple[str, str]:
        group, cell, _ = self._plan.locate_row(found.row)
        return self._state.labels()[found.row], f"in trial {found.trial} at {describe(group.cells.one(cell))}"

    def _sample_in_common(self) -> None:
        cell = int(np.argmin(self._plan.by_cell(lambda group: group.cells.keys[:, 0])))
        job = self._schedule.check(self._state, cell, [0, 1], [1, _COMMON_TRIALS])
        self._rerun(job, lambda outcome: self._state.add_samples(outcome.loose), blocks=False)

    def _note_files(self, outcome: Outcome) -> None:
        for (label, path), digest in outcome.files.items():
            readers = [variant for variant in self._state.about.estimators if variant.label == label]
            for files in [reader.files for reader in readers] or [self._state.about.files]:
                if text := files_difference(files, {path: digest}):
                    subject = f"the estimator {label}" if readers else "the model"
                    remedy = f"Restore it, or recompute the estimator with --redo {label}." if readers else REMEDY
                    raise InputError(f"the trials so far are of another form of {subject}: {text}. {remedy}")
                files[path] = digest

    def see(self, job: Job, outcome: Outcome) -> None:
        """Before an outcome is added."""
        self._note_files(outcome)
        if not len(outcome.sample):
            return
        if self._output and self._samples.get(job.design, 0) < _SAMPLES:
            self._samples[job.design] = self._samples.get(job.design, 0) + 1
            sample, held = outcome.sample, self._state.samples
            lacking = np.bincount(held.row, minlength=len(self._state))[sample.row] < 2 * _AUDITED_TRIALS
            self._state.add_samples(sample[lacking])
        if self._plan.needs_processes and outcome.trials_run > 1:
            self._unaudited = job, outcome
            if time.monotonic() > self._audit_due:
                self._audit()

    def _audit(self) -> None:
        """Run a worker's last trials backwards, on a copy of the code that has run none."""
        assert self._unaudited
        (job, outcome), self._unaudited, self._audit_due = self._unaudited, None, np.inf
        first = Trials.united([outcome.sample])
        count = int(np.clip(_AUDITED_SHARE * outcome.trials_run, 1, _AUDITED_TRIALS))
        trials, (_, cell, _) = np.unique(first.trial)[::-1][:count], self._plan.locate_row(first.row[0])
        again = self._schedule.program_of(job).job(self._state, np.full(len(trials), cell), trials, trials + 1)
        self._rerun(again, partial(self._judge_audit, first), blocks=False, afresh=True)

    def _judge_audit(self, first: Trials, outcome: Outcome) -> None:
        self._audit_seconds = outcome.seconds
        self._audit_due = time.monotonic() + _AUDIT_PAUSE * outcome.seconds / self._workers().cores
        if found := disagreement(first, outcome.loose, self._state.settings):
            label, where = self._subject(found)
            once, again = found.values()
            raise InputError(
                f"a trial does not repeat itself: {where}, {label} gave {once}, and {again} when that trial was run "
                "again alone. The model or an estimator keeps something from one trial to the next, such as a global "
                "object that it changes, or draws from a generator that estilab cannot seed. Copy what you change, "
                "and draw from `rng`."
            )

    def compare_failures(self, state: State) -> None:
        """Compiled code may fail where Python would not."""
        failing = np.flatnonzero(state.first_failures[: self._plan.row_count, 0] < NO_TRIAL)
        for row in failing[np.unique(state.rows.variant[failing], return_index=True)[1]][:_COMPARED_CELLS]:
            group, cell, kind = self._plan.locate_row(row)
            if (group, kind.variant) not in self._failures_compared and comparison.has_compiled_code(group.design):
                self._failures_compared.add((group, kind.variant))
                trials = [trial for trial in state.first_failures[row].tolist() if trial < NO_TRIAL]
                places = [Place(group.cells[[cell]], trial, 1) for trial in trials]
                design = self._schedule.program(group).design
                self._start(lambda _: None, False, remote.compare_with_python, design, places)

    def finish(self) -> None:
        """Once all the trials are done, and the checks so far."""
        worthwhile = self._unaudited and _AUDITED_SHARE * self._unaudited[1].trials_run >= 1
        if worthwhile and self._audit_seconds < _FINAL_AUDIT_SECONDS:
            self._audit()
