"""A run: rounds of jobs over all cells, until the trials are done or something says to stop."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from estilab.errors import EstilabError, InputError
from estilab.programs.design import Outcome
from estilab.results import hdf5, storage
from estilab.results.state import State
from estilab.results.table import Table
from estilab.runner import replay, resume, shards, signals, stopping, theory
from estilab.runner.checkpoints import Checkpoints
from estilab.runner.progress import Progress
from estilab.runner.schedule import Order, Schedule, orders
from estilab.runner.workers import Cluster, Processes, Threads, Workers, default_threads, finished
from estilab.study.plan import Plan
from estilab.study.study import Study
from estilab.tally import Array

MAX_THREADS = 4096
_ROUND_SECONDS = 1.0  # at least, once the cost is known; and each round has 16 times the trials so far
_LEAK_BYTES = 64 << 20
_EXPLAINED = 3  # estimators whose failures are explained after a run


@dataclass(frozen=True)
class Options:
    output: Path | None = None
    threads: int | None = None
    deadline: float = inf  # on the monotonic clock
    shard: shards.Shard = shards.Shard()
    client: Any = None  # a Dask client, or a scheduler's address
    redo: Sequence[str] = ()
    overwrite: bool = False
    progress: bool = False

    def named_after(self, study: Study) -> "Options":
        """With the command line's default output."""
        assert study.path
        shard = f".shard-{self.shard.number}-of-{self.shard.of}" * (self.shard.of > 1)
        return replace(self, output=self.output or Path("results", f"{study.path.stem}{shard}.h5"))


@dataclass(frozen=True)
class Ending:
    table: Table
    stopped: bool = False
    signal: int = 0


class _Stop(Exception):
    """Time is up, or a signal came."""


def earlier_state(options: Options) -> State | None:
    path = options.output
    if path is None or options.overwrite or not path.exists():
        return None
    try:
        state = hdf5.read_state(path)
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. To write over it, add --overwrite.") from None
    simulated = state.trials().any() or np.any(state.rows["crlb_mcse"] > 0)
    return state if simulated else None


def hire(plan: Plan, options: Options) -> Workers:
    threads = default_threads() if options.threads is None else options.threads
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads = {threads!r}: it must be a whole number from 1 to {MAX_THREADS}")
    if options.client is not None:
        return Cluster(options.client)
    return Processes(threads) if plan.groups[0].design.needs_processes else Threads(threads)


class Sweep:
    def __init__(self, plan: Plan, state: State, schedule: Schedule, workers: Workers, options: Options) -> None:
        self.plan, self.state, self.schedule, self.workers, self.options = plan, state, schedule, workers, options
        self.progress = Progress(options.progress)
        self.checkpoints = Checkpoints(options.output, self.progress, len(state))
        self.start, self.stop = shards.owned(plan, options.shard)
        if options.shard.of > 1:
            shards.check_held(plan, state, self.start, self.stop, options.output)
        self._running: dict[Future[Outcome | None], Order] = {}
        self._resident = 0  # bytes, when compiled code first raised
        self.resources = ExitStack()
        self.signals = signals.Signals()

    def run(self) -> None:
        self._count_work()
        if self.progress.work_left and self.state.trials().any():
            self.progress.say(f"adding to the results in {self.options.output}")
        if "exact" in self.plan.study.measures and "support" not in self.plan.model.hooks:
            self.progress.say(
                "the exact columns will be empty: only bernoulli, two_binomials and poisson can be enumerated"
            )
        # Faults in a log-likelihood show before any trial, but every cell has a rough answer before the rest.
        todo = self.theory_to_do()
        first = len(todo) if "biased_bound" in self.plan.study.measures else self.workers.cores
        self.work_out(todo[:first], len(todo))
        self._round(self.start + self.schedule.opening)
        self._check_failures()
        self.checkpoints.soon()
        self.work_out(todo[first:], len(todo) - first)
        if self.plan.study.stop:
            self._until_precise()
        reach = int(self.schedule.opening.min())
        while reach < (self.stop - self.start).max():
            affordable = _ROUND_SECONDS * self.workers.cores / max(self.schedule.seconds_a_trial().sum(), 1e-12)
            reach = max(16 * reach, 1 << int(min(affordable, 2**50)).bit_length())
            self._round(self.start + reach)

    def theory_to_do(self) -> list[theory.Piece]:
        return theory.pieces(self.plan, self.state, self.stop > self.start)

    def work_out(self, todo: list[theory.Piece], left: int) -> None:
        with closing(theory.work_out(self.plan, self.state, self.workers, todo)) as counts:
            for done in counts:
                self.progress.busy = f"working out the theory, with {left - done:,} parts to go"
                self._attend()
        self.progress.busy = ""
        theory.share_scales(self.plan, self.state)

    def _attend(self) -> None:
        if self.signals.received or time.monotonic() > self.options.deadline:
            raise _Stop
        self.checkpoints.if_due(self.state)
        self.progress.refresh()

    def _until_precise(self) -> None:
        self.progress.at_most = True
        for mark in stopping.marks():
            self._round(mark)
            ends = stopping.ending(self.plan, self.state, mark) & (self.stop > mark)
            if ends.any():
                self.stop[ends] = mark
                self.state.rows["goal"][: self.plan.row_count][ends[self.plan.cell_of_row]] = mark
                self._count_work()
            if mark >= self.stop.max():
                break
        if unmet := stopping.unmet(self.plan, self.state):
            self.progress.say(
                f"{unmet:,} of {self.plan.cell_count:,} cells did not meet [stop] within the trials allowed. "
                "To go on, raise `trials` and run again."
            )

    def _count_work(self) -> None:
        row, start, stop = self.schedule.gaps(self.state, self.start, self.stop)
        self.progress.work_left = float(np.sum((stop - start) * self.schedule.units[self.plan.cell_of_row[row]]))

    def _round(self, reach: Array | int) -> None:
        demands = self.schedule.demands(self.state, self.start, np.minimum(reach, self.stop))
        for order, outcome in self.outcomes(orders(demands, self.state, lambda: self.workers)):
            order.deliver(outcome, self.state)
            trials = order.job.stop - order.job.start
            self.progress.advance(
                float(trials @ order.part.units(order.cells) * order.wanted.sum()), float(trials.sum())
            )

    def outcomes(self, waiting: Iterator[Order]) -> Iterator[tuple[Order, Outcome]]:
        running = self._running
        while True:
            while len(running) < 2 * self.workers.jobs and (order := next(waiting, None)):
                running[self.workers.start(order.part.design, order.job)] = order
            if not running:
                return
            self._attend()
            for future in finished(running):
                order, outcome = running.pop(future), future.result()
                assert outcome is not None
                yield order, outcome
                if outcome.raised:
                    self._contain_leak()

    def _contain_leak(self) -> None:
        """Numba leaks the arrays alive at an exception. Once that tells, go on in processes that get replaced."""
        import psutil

        resident = psutil.Process().memory_info().rss
        self._resident = self._resident or resident
        if isinstance(self.workers, Threads) and resident > self._resident + _LEAK_BYTES:
            self.workers = self.resources.enter_context(closing(Processes(self.workers.cores)))

    def _failing(self) -> dict[str, tuple[Array, Array, Array]]:
        """For each label: its rows in the plan, their failures and their trials."""
        state, count = self.state, self.plan.row_count
        failures = np.bincount(state.nodes.row, state.nodes.sums[:, state.columns.index("failures")], len(state))
        if not failures.any():
            return {}
        labels, trials = (
            np.array([v["label"] for v in state.variants], object)[state.rows["variant"][:count]],
            state.trials(),
        )
        rows = {label: np.flatnonzero(labels == label) for label in dict.fromkeys(labels[failures[:count] > 0])}
        return {label: (own, failures[own], trials[own]) for label, own in rows.items()}

    def _check_failures(self) -> None:
        for label, (rows, failures, trials) in self._failing().items():
            if np.all(failures == trials) and not self._succeeds_elsewhere(rows[trials == 0]):
                row = rows[np.argmax(trials > 0)]
                why = replay.explain(self.plan, row, int(self.state.first_failures[row, 0]), whole=True)
                raise InputError(f"estimator {label} failed all its first trials in every cell. {why}")

    def _succeeds_elsewhere(self, rows: Array) -> bool:
        """Try some of the cells that other shards own."""
        cells = np.unique(self.plan.cell_of_row[rows])
        for order, outcome in self.outcomes(self.schedule.samples(self.state, cells)):
            own = np.isin(order.part.group.first_row[order.cells, None] + order.part.rows, rows)[outcome.task]
            failures = outcome.sums[..., outcome.columns.index("failures")]
            if np.any(own & (failures < (outcome.stop - outcome.start)[:, None])):
                self._running.clear()
                return True
        return False

    def explain_failures(self) -> None:
        for label, (rows, failures, trials) in list(self._failing().items())[:_EXPLAINED]:
            row = rows[np.argmax(failures > 0)]
            why = replay.explain(self.plan, row, int(self.state.first_failures[row, 0]), whole=False)
            self.progress.say(f"{label} failed in {failures.sum() / trials.sum():.2%} of its trials. {why}")


def prepared(study: Study, options: Options, resources: ExitStack) -> Sweep:
    old = earlier_state(options)
    plan = resume.plan_for(study, old, options.output)
    workers = resources.enter_context(closing(hire(plan, options)))
    state = resume.starting_state(plan, old, options.output, options.redo)
    shard = str(options.shard) if options.shard.of > 1 else ""
    state.about |= {"shard": shard, "shards": [shard] if shard else []}
    schedule = Schedule(plan)
    for number in range(len(plan.groups)):  # so that faults in users' code show before any trial
        schedule.part(number)
    sweep = Sweep(plan, state, schedule, workers, options)
    resources.enter_context(sweep.resources)
    resources.callback(sweep.progress.close)
    return sweep


def run(study: Study, options: Options) -> Ending:
    with signals.watched() as noted, ExitStack() as held:
        if options.output:
            held.enter_context(storage.claimed(options.output))
            if study.path and options.output.resolve() == study.path.resolve():
                raise InputError(f"the output {options.output} is the study file itself")
        with ExitStack() as resources:
            with Progress(options.progress).if_slow("preparing: code is compiled when first used, and then cached"):
                sweep, stopped = prepared(study, options, resources), False
            sweep.signals, noted.deferred = noted, True
            try:
                sweep.run()
            except _Stop:
                stopped = True
            except Exception as error:
                if not noted.received:  # a signal to the whole process group also ends the workers
                    raise _after_saving(sweep, error) from error.__cause__
                stopped = True
        table = sweep.checkpoints.finally_(sweep.state)
        if options.progress and not stopped:
            sweep.explain_failures()
        return Ending(table, stopped, noted.received)


def _after_saving(sweep: Sweep, error: Exception) -> Exception:
    """Keep what a failed run had finished, unless the study itself is at fault."""
    if not isinstance(error, InputError) and sweep.state.trials().any():
        sweep.checkpoints.finally_(sweep.state)
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
        return EstilabError(
            "a worker process died, by a crash in the study's code or for lack of memory. What was done is saved."
        )
    return error
