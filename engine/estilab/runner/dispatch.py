"""Keeping the workers busy with the trials that are missing, and adding what comes back."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np

from estilab.programs.design import Outcome
from estilab.results.state import State
from estilab.runner import loose
from estilab.runner.checks import Checks
from estilab.runner.orders import Order
from estilab.runner.progress import Progress
from estilab.runner.schedule import Schedule, orders
from estilab.runner.workers import Processes, Threads, Workers, finished
from estilab.tally import Array

_LEAK_BYTES = 64 << 20
_REPLAN_SECONDS = 1.0  # while trials come back loose, and longer where planning takes over a twentieth of that


class Dispatch:
    def __init__(
        self, schedule: Schedule, state: State, workers: Workers, output: Path | None, progress: Progress
    ) -> None:
        self.schedule, self.state, self.workers, self._progress = schedule, state, workers, progress
        self.checks = Checks(schedule, state, output, lambda: self.workers, progress.say)
        self.attend: Callable[[], None] = lambda: None  # called at least ten times a second
        self.resources = ExitStack()
        self._running: dict[Future[Outcome | None], Order] = {}
        self._resident = 0  # bytes, when compiled code first raised
        self._surprised = False  # whether the demands no longer fit what trials cost

    def reach(self, reach: Array | int, wait: bool = True) -> None:
        """Run the trials under `reach`. Unless it is to wait, the last slow ones may still be running afterwards."""
        while True:
            began, self._surprised = time.monotonic(), False
            loose.settle(self.state)
            demands = self.schedule.demands(self.state, reach, self._running.values())
            simple = not self._running and not any(demand.loose for demand in demands)
            if not demands and (not self._running or not (wait or self._quick_ones_running())):
                return
            until = inf if simple else time.monotonic() + max(_REPLAN_SECONDS, 20 * (time.monotonic() - began))
            if self._start_all(orders(demands, self.state, lambda: self.workers), until):
                while not self._surprised and self._quick_ones_running():
                    self._collect()
                if simple and not self._surprised:
                    return
            if not demands and self._running:
                self._collect()

    def _quick_ones_running(self) -> bool:
        return not all(order.is_slow for order in self._running.values())

    def _has_room(self) -> bool:
        """Each core has a job, and another waits, but not before anything is known of the cost."""
        orders = self._running.values()
        busy = sum(self.workers.threads if order.job.tallied else 1 for order in orders)
        blind = any(order.is_blind for order in orders)
        return busy < self.workers.cores * (1 if blind and not self.checks.blocking else 2)

    def _start_all(self, waiting: Iterator[Order], until: float) -> bool:
        """False if it is time to plan anew."""
        while True:
            while not self._has_room():
                self._collect()
            if self._surprised or time.monotonic() > until:
                return False
            if (order := next(waiting, None)) is None:
                return True
            self._running[self.workers.start(order.part.design, order.job)] = order

    def _collect(self) -> None:
        """Wait briefly, and add whatever has finished."""
        self.attend()
        finished([*self.checks.futures, *(() if self.checks.blocking else self._running)])
        self.gather()

    def gather(self) -> None:
        self.checks.collect()
        for future in [] if self.checks.blocking else [future for future in self._running if future.done()]:
            order, outcome = self._running.pop(future), future.result()
            assert outcome is not None
            self._add(order, outcome)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def wait_for_checks(self, blocking: bool = False) -> None:
        """For all, or for those that must pass before any trial is added."""
        while self.checks.blocking if blocking else self.checks.futures:
            self._collect()

    def _add(self, order: Order, outcome: Outcome) -> None:
        part, job = order.part, order.job
        self.checks.see(order, outcome)
        was_slow, was_blind = part.is_slow(order.cells), order.is_blind
        part.learn(order.cells, job, outcome)
        ran_late = np.any(outcome.done < job.stop - job.start)
        self._surprised |= bool(was_blind or ran_late or np.any(was_slow != part.is_slow(order.cells)))
        if outcome.tallies:
            order.add_tallies(outcome.tallies, self.state)
        if len(trials := order.trials(outcome.loose)):
            cell = self.schedule.plan.cell_of_row[trials.row]
            spare = (trials.trial < self.schedule.start[cell]) | (trials.trial >= self.schedule.stop[cell])
            self.state.add_loose(replace(trials, spare=spare))
        self._progress.advance(
            float(outcome.done @ part.units(order.cells) * order.wanted.sum()), float(outcome.done.sum())
        )
        if outcome.raised:
            self._contain_leak()

    def _contain_leak(self) -> None:
        """Numba leaks the arrays alive at an exception. Once that tells, go on in processes that get replaced."""
        import psutil

        resident = psutil.Process().memory_info().rss
        self._resident = self._resident or resident
        if isinstance(self.workers, Threads) and resident > self._resident + _LEAK_BYTES:
            self.workers = self.resources.enter_context(closing(Processes(self.workers.cores)))

    def look_at(self, order: Order) -> Outcome:
        """Run trials that are not to be added."""
        future = self.workers.start(order.part.design, order.job)
        while not finished([future]):
            self.attend()
        outcome = future.result()
        assert outcome is not None
        return outcome
