"""Keeping the workers busy with the trials that are missing, and adding what comes back."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np

from estilab.programs import Job, Outcome
from estilab.records import State
from estilab.runner import loose
from estilab.runner.checks import Checks
from estilab.runner.progress import Progress
from estilab.runner.schedule import Schedule, jobs
from estilab.runner.workers import Processes, Threads, Workers, finished

_LEAK_BYTES = 64 << 20
_REPLAN_SECONDS = 1.0  # while trials come back loose, and longer where planning takes over a twentieth of that


class Dispatch:
    def __init__(
        self, schedule: Schedule, state: State, workers: Workers, output: Path | None, progress: Progress
    ) -> None:
        self.schedule, self.state, self.workers, self._progress = schedule, state, workers, progress
        self.checks = Checks(schedule, state, output, lambda: self.workers, progress)
        self.attend: Callable[[], None] = lambda: None  # called at least ten times a second
        self.resources = ExitStack()
        self._running: dict[Future[Outcome | None], Job] = {}
        self._resident = 0  # bytes, when compiled code first raised
        self._surprised = False  # whether the backlogs no longer fit what trials cost

    def reach(self, reach: np.ndarray | int, wait: bool = True) -> None:
        """Run the trials under `reach`. Unless it is to wait, the last slow ones may still be running afterwards."""
        while True:
            began, self._surprised = time.monotonic(), False
            loose.settle(self.state)
            backlogs = self.schedule.backlogs(self.state, reach, self._running.values())
            simple = not self._running and not any(backlog.loose for backlog in backlogs)
            if not backlogs and (not self._running or not (wait or self._quick_ones_running())):
                return
            until = inf if simple else time.monotonic() + max(_REPLAN_SECONDS, 20 * (time.monotonic() - began))
            if self._start_all(jobs(backlogs, self.state, lambda: self.workers), until):
                while not self._surprised and self._quick_ones_running():
                    self._collect()
                if simple and not self._surprised:
                    return
            if not backlogs and self._running:
                self._collect()

    def replay_kept(self) -> None:
        """Run again the finished trials that are to be kept, and were not."""
        loose.settle(self.state)
        while backlogs := self.schedule.replays(self.state):
            self._surprised = False
            self._start_all(jobs(backlogs, self.state, lambda: self.workers), inf)
            while self._running:
                self._collect()

    def _quick_ones_running(self) -> bool:
        return not all(self.schedule.program_of(job).takes_long(job) for job in self._running.values())

    def _has_room(self) -> bool:
        """Each core has a job, and another waits, but not before anything is known of the cost."""
        running = self._running.values()
        busy = sum(self.workers.threads if job.tallied else 1 for job in running)
        blind = any(self.schedule.program_of(job).is_blind(job) for job in running)
        return busy < self.workers.cores * (1 if blind and not self.checks.blocking else 2)

    def _start_all(self, waiting: Iterator[Job], until: float) -> bool:
        """False if it is time to plan anew."""
        while True:
            while not self._has_room():
                self._collect()
            if self._surprised or time.monotonic() > until:
                return False
            if (job := next(waiting, None)) is None:
                return True
            self._running[self.workers.start(job)] = job

    def _collect(self) -> None:
        """Wait briefly, and add whatever has finished."""
        self.attend()
        finished([*self.checks.futures, *(() if self.checks.blocking else self._running)])
        self.gather()

    def gather(self) -> None:
        self.checks.collect()
        for future in [] if self.checks.blocking else [future for future in self._running if future.done()]:
            job, outcome = self._running.pop(future), future.result()
            assert outcome is not None
            self._add(job, outcome)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def wait_for_checks(self, blocking: bool = False) -> None:
        """For all, or for those that must pass before any trial is added."""
        while self.checks.blocking if blocking else self.checks.futures:
            self._collect()

    def _add(self, job: Job, outcome: Outcome) -> None:
        program, cells = self.schedule.program_of(job), job.numbers
        self.checks.see(job, outcome)
        was_slow, was_blind = program.is_slow(cells), program.is_blind(job)
        program.learn(job, outcome)
        ran_late = np.any(outcome.done < job.stop - job.start)
        self._surprised |= bool(was_blind or ran_late or np.any(was_slow != program.is_slow(cells)))
        if outcome.raised:
            self._contain_leak()
        if job.only_kept:
            self.state.keep_trials(outcome.loose)
            return
        self.state.add_messages(outcome.messages)
        if outcome.tallies:
            self.state.add(outcome.tallies)
        if len(trials := outcome.loose):
            cell = self.schedule.plan.cell_of_row[trials.row]
            spare = (trials.trial < self.schedule.start[cell]) | (trials.trial >= self.schedule.stop[cell])
            self.state.add_loose(replace(trials, spare=spare))
        self._progress.advance(float(outcome.done @ program.units(cells) * len(job.wanted)), float(outcome.done.sum()))

    def _contain_leak(self) -> None:
        """Numba leaks the arrays alive at an exception. Once that tells, go on in processes that get replaced."""
        import psutil

        resident = psutil.Process().memory_info().rss
        self._resident = self._resident or resident
        if isinstance(self.workers, Threads) and resident > self._resident + _LEAK_BYTES:
            self.workers = self.resources.enter_context(closing(Processes(self.workers.cores)))

    def look_at(self, job: Job) -> Outcome:
        """Run trials that are not to be added."""
        future = self.workers.start(job)
        while not finished([future]):
            self.attend()
        outcome = future.result()
        assert outcome is not None
        return outcome
