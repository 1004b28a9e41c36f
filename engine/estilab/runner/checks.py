"""What a run does, beside its trials, to be sure that they may be trusted and added.

No digest sees all that Python code depends on, and Numba's arithmetic is not Python's. So behaviour is compared:
compiled code with plain, saved answers with fresh ones, and a worker's late trials with a fresh copy of the code.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.programs import comparison
from estilab.programs.comparison import Place
from estilab.programs.design import Outcome
from estilab.results.likeness import Disagreement, disagreement, files_difference
from estilab.results.state import State
from estilab.results.trials import Trials
from estilab.runner import remote
from estilab.runner.orders import Order, Part
from estilab.runner.resume import REMEDY
from estilab.runner.schedule import Schedule
from estilab.runner.workers import Workers
from estilab.study.grid import describe
from estilab.study.plan import Group
from estilab.tally import NO_TRIAL, Array
from estilab.theory.bounds import is_derived
from estilab.theory.information import seconds_a_data_set

_COMPARED_CELLS, _COMPARED_TRIALS = 24, 32  # at most, and for a single cell
_SAMPLES = 8  # of each part, that a run saves
_COMMON_TRIALS = 4  # that every shard runs, for `merge` to compare
_AUDIT_PAUSE = 100  # times as long as the last audit took
_AUDITED_SHARE, _AUDITED_TRIALS = 1 / 50, 16  # at most, of a worker's trials and in one audit
_FINAL_AUDIT_SECONDS = 0.5


def _place(group: Group, cell: int, first: int, trials: int) -> Place:
    values = {name: column[cell : cell + 1] for name, column in group.values.items()}
    return Place(values, group.keys[cell], group.size[cell], first, trials, describe(group.cell(cell)))


def _varied_cells(group: Group) -> Array:
    """The ends of each axis, and a spread of the others, with the smallest data sets first."""
    axes = [group.values[name] for name in group.design.example]
    numeric = [column for column in axes if column.dtype != object]
    texts = [column for column in axes if column.dtype == object and isinstance(column[0], str)]
    chosen = [int(end(column)) for column in numeric for end in (np.argmin, np.argmax)]
    chosen += [int(first) for column in texts for first in np.unique(column, return_index=True)[1]]
    cells = np.array(list(dict.fromkeys([*chosen, *np.argsort(group.keys[:, 0])[:_COMPARED_CELLS]]))[:_COMPARED_CELLS])
    return cells[np.argsort(group.size[cells], kind="stable")]


@dataclass
class _Running:
    future: Future[Any]
    judge: Callable[[Any], None]
    blocks: bool  # whether no trial may be added until it has passed


class Checks:
    def __init__(
        self,
        schedule: Schedule,
        state: State,
        output: Path | None,
        hired: Callable[[], Workers],
        say: Callable[[str], None],
    ) -> None:
        self._schedule, self._plan, self._state, self._output = schedule, schedule.plan, state, output
        self._workers, self._say = hired, say
        self._running: list[_Running] = []
        self._samples: dict[Part, int] = {}
        self._failures_compared: set[tuple[Group, int]] = set()
        self._audit_due, self._audit_seconds = 0.0, 0.0
        self._unaudited: tuple[Order, Outcome] | None = None
        self.data_set_seconds = 0.0  # to draw one and find its log-likelihood, where the bound is derived

    @property
    def futures(self) -> list[Future[Any]]:
        return [check.future for check in self._running]

    @property
    def blocking(self) -> bool:
        return any(check.blocks for check in self._running)

    def _start(self, judge: Callable[[Any], None], blocks: bool, function: Callable[..., Any], *arguments: Any) -> None:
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
        for number, group in enumerate(self._plan.groups[:_COMPARED_CELLS] if has_work else ()):
            if comparison.has_compiled_code(group.design):
                cells = _varied_cells(group)
                places = [_place(group, cell, 0, max(_COMPARED_TRIALS // len(cells), 4)) for cell in cells]
                self._start(
                    self._note_uncompared, True, remote.compare_with_python, self._schedule.part(number).design, places
                )
        if is_derived(self._plan.model) and self._state.lacks_theory().any():
            group = self._plan.groups[0]
            place = _place(group, int(np.argmax(group.size)), 0, 1)
            self._start(
                partial(setattr, self, "data_set_seconds"), True, seconds_a_data_set, group.portable, *place[:3]
            )
        if is_shard and has_work and not len(self._state.samples):
            self._sample_in_common()

    def _note_uncompared(self, names: list[str]) -> None:
        if names:
            self._say(f"there was no time to compare compiled {', '.join(names)} with plain Python")

    def _rerun(
        self, order: Order, judge: Callable[[Trials, Outcome], None], blocks: bool, afresh: bool = False
    ) -> None:
        def read(outcome: Outcome) -> None:
            self._note_files(outcome)
            judge(Trials.united([order.trials(outcome.loose)]), outcome)

        self._start(read, blocks, remote.recheck, order.part.design, order.job, afresh)

    def _recheck_saved(self) -> None:
        """A trial of each cell first, and then the rest for as long as there is time."""
        saved = self._state.samples[self._state.samples.row < self._plan.row_count]
        cell_of, by_part = self._plan.cell_of_row[saved.row], dict[Part, list[tuple[int, int, int]]]()
        for cell in np.unique(cell_of):
            own = saved[cell_of == cell]
            whole, local = self._schedule.place(cell)
            kinds = whole.group.design.rows
            active = sorted({kinds[row - whole.group.first_row[local[0]]].variant for row in np.unique(own.row)})
            part = (
                whole
                if len(active) == len({kind.variant for kind in kinds})
                else self._schedule.place(cell, tuple(active))[0]
            )
            spans = Trials.united([replace(own, row=0 * own.row)]).as_nodes()
            by_part.setdefault(part, []).extend((local[0], *span) for span in zip(spans.start, spans.stop, strict=True))
        if by_part and self._plan.groups[0].design.is_open_ended:
            self._say("first running a few saved trials again, to check that they still give the same answers")
        for part, tasks in list(by_part.items())[: self._workers().cores + _SAMPLES]:
            cells, start, stop = np.array(tasks).T
            cells, start, stop = np.tile(cells, 2), np.append(start, start + 1), np.append(start + 1, stop)
            order = part.check(self._state, *(array[start < stop] for array in (cells, start, stop)))
            self._rerun(order, partial(self._judge_saved, saved), blocks=True)

    def _judge_saved(self, saved: Trials, fresh: Trials, outcome: Outcome) -> None:
        if found := disagreement(saved, fresh, self._state.about["versions"] == self._state.earlier_versions):
            label, where = self._subject(found)
            there, here = found.values()
            raise InputError(
                f"{self._output} holds unlike results: {where}, {label} gave {there} there and gives {here} here. "
                "Something that it or the model depends on has changed: a data file, a package or estilab itself. "
                f"If only the estimator has, recompute it with --redo {label}. Otherwise: {REMEDY}"
            )

    def _subject(self, found: Disagreement) -> tuple[str, str]:
        part, local = self._schedule.place(self._plan.cell_of_row[found.row])
        return self._state.labels()[found.row], f"in trial {found.trial} at {describe(part.group.cell(local[0]))}"

    def _sample_in_common(self) -> None:
        group = min(self._plan.groups, key=lambda group: group.keys[:, 0].min())
        part, local = self._schedule.place(group.cells[np.argmin(group.keys[:, 0])])
        order = part.check(self._state, np.tile(local, 2), np.array([0, 1]), np.array([1, _COMMON_TRIALS]))
        self._rerun(order, lambda trials, _: self._state.add_samples(trials), blocks=False)

    def _note_files(self, outcome: Outcome) -> None:
        for (label, path), digest in outcome.files.items():
            readers = [variant for variant in self._state.variants if variant["label"] == label]
            for record in readers or [self._state.about]:
                if text := files_difference(record.setdefault("files", {}), {path: digest}):
                    subject = f"the estimator {label}" if readers else "the model"
                    remedy = f"Restore it, or recompute the estimator with --redo {label}." if readers else REMEDY
                    raise InputError(f"the trials so far are of another form of {subject}: {text}. {remedy}")
                record["files"][path] = digest

    def see(self, order: Order, outcome: Outcome) -> None:
        """Before an outcome is added."""
        self._note_files(outcome)
        if not len(outcome.sample):
            return
        if self._output and self._samples.get(order.part, 0) < _SAMPLES:
            self._samples[order.part] = self._samples.get(order.part, 0) + 1
            sample, held = order.trials(outcome.sample), self._state.samples
            lacking = np.bincount(held.row, minlength=len(self._state))[sample.row] < 2 * _AUDITED_TRIALS
            self._state.add_samples(sample[lacking])
        if order.part.group.design.needs_processes and outcome.trials_run > 1:
            self._unaudited = order, outcome
            if time.monotonic() > self._audit_due:
                self._audit()

    def _audit(self) -> None:
        """Run a worker's last trials backwards, on a copy of the code that has run none."""
        assert self._unaudited
        (order, outcome), self._unaudited, self._audit_due = self._unaudited, None, np.inf
        sample = outcome.sample[::-1][: int(np.clip(_AUDITED_SHARE * outcome.trials_run, 1, _AUDITED_TRIALS))]
        again = order.part.check(self._state, order.cells[sample.task], sample.trial, sample.trial + 1)
        first = Trials.united([order.trials(outcome.sample)])
        self._rerun(again, partial(self._judge_audit, first), blocks=False, afresh=True)

    def _judge_audit(self, first: Trials, second: Trials, outcome: Outcome) -> None:
        self._audit_seconds = outcome.seconds
        self._audit_due = time.monotonic() + _AUDIT_PAUSE * outcome.seconds / self._workers().cores
        if found := disagreement(first, second):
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
        for row in failing[np.unique(state.rows["variant"][failing], return_index=True)[1]][:_COMPARED_CELLS]:
            part, (cell,) = self._schedule.place(self._plan.cell_of_row[row])
            group = part.group
            variant = group.design.rows[row - group.first_row[cell]].variant
            if (group, variant) not in self._failures_compared and comparison.has_compiled_code(group.design):
                self._failures_compared.add((group, variant))
                trials = [trial for trial in state.first_failures[row].tolist() if trial < NO_TRIAL]
                self._start(
                    lambda _: None,
                    False,
                    remote.compare_with_python,
                    part.design,
                    [_place(group, cell, t, 1) for t in trials],
                )

    def finish(self) -> None:
        """Once all the trials are done, and the checks so far."""
        worthwhile = self._unaudited and _AUDITED_SHARE * self._unaudited[1].trials_run >= 1
        if worthwhile and self._audit_seconds < _FINAL_AUDIT_SECONDS:
            self._audit()
