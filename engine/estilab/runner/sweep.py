"""A run: rounds of jobs over all cells, until the trials are done or something says to stop."""

import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np

from estilab.errors import EstilabError, InputError
from estilab.measures import Input
from estilab.records import State
from estilab.results import hdf5, storage
from estilab.results.table import Table
from estilab.runner import failures, loose, resume, shards, signals, stopping, theory
from estilab.runner.checkpoints import Checkpoints
from estilab.runner.dispatch import Dispatch
from estilab.runner.identity import Identity
from estilab.runner.progress import Progress
from estilab.runner.schedule import Schedule
from estilab.runner.workers import Cluster, Processes, Threads, Workers, default_threads
from estilab.study.plan import Plan
from estilab.study.study import Study

MAX_THREADS = 4096
_ROUND_SECONDS = 1.0  # at least, once the cost is known; and each round has 16 times the trials so far
_SLOW_MODEL_SECONDS = 0.003  # for a data set and its log-likelihood: a cell's derived bound then takes minutes


class Options:
    def __init__(
        self,
        output: str | Path | None = None,
        threads: int | None = None,
        deadline: float = inf,  # on the monotonic clock
        shard: str | None = None,
        client: object = None,  # a Dask client, or a scheduler's address
        redo: str | Iterable[str] = (),
        overwrite: bool = False,
        progress: bool = False,
    ) -> None:
        self.output = None if output is None else Path(output).expanduser()
        self.shard = shards.Shard() if shard is None else shards.Shard.read(str(shard))
        self.redo = [redo] if isinstance(redo, str) else list(redo)
        self.threads, self.deadline, self.client = threads, deadline, client
        self.overwrite, self.progress = overwrite, progress


@dataclass(frozen=True)
class Ending:
    table: Table
    stopped: bool = False
    signal: int = 0


class Stop(Exception):
    """Time is up, or a signal came."""


def earlier_state(study: Study, options: Options) -> State | None:
    path = options.output
    if path is None or options.overwrite or not path.exists():
        return None
    try:
        state = hdf5.read_state(path)
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. To write over it, add --overwrite.") from None
    if state.about.source:
        raise InputError(f"{path} holds estimates that were made elsewhere. Write to another file with -o.")
    if not state.about.trials and not study.keys.trials:
        return state
    if not state.about.trials or not study.keys.trials:
        held = (
            "a run's trials. To add bounds to it, list them in `measures` and run it again"
            if state.about.trials
            else "bounds alone"
        )
        raise InputError(f"{path} holds {held}. Write to another file with -o, or write over it with --overwrite.")
    errors = [state.theory.columns[f"{name}_mcse"] for name in state.theory.bounds]
    simulated = state.trials().any() or np.any(np.array(errors) > 0)
    return state if simulated else None


def hire(plan: Plan, options: Options) -> Workers:
    threads = default_threads() if options.threads is None else options.threads
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads = {threads!r}: it must be a whole number from 1 to {MAX_THREADS}")
    if options.client is not None:
        return Cluster(options.client)
    return Processes(threads) if plan.needs_processes else Threads(threads)


class Sweep:
    def __init__(self, state: State, schedule: Schedule, workers: Workers, options: Options) -> None:
        self.plan, self.state, self.schedule, self.options = schedule.plan, state, schedule, options
        self.deadline = options.deadline
        self.progress = Progress(options.progress)
        self.checkpoints = Checkpoints(options.output, self.progress, len(state))
        self.dispatch = Dispatch(schedule, state, workers, options.output, self.progress)
        self.dispatch.attend = self._attend
        self.signals = signals.Signals()
        if options.shard.of > 1:
            shards.check_held(self.plan, state, schedule.start, schedule.stop, options.output)
        planned = state.loose.row < self.plan.row_count  # spare trials count once the study asks for them
        cell, trial = self.plan.cell_of_row[state.loose.row[planned]], state.loose.trial[planned]
        state.loose.spare[planned] &= (trial < schedule.start[cell]) | (trial >= schedule.stop[cell])

    def begin(self) -> None:
        """Start the checks, and do any theory that the trials need."""
        self._count_work()
        if Input.SCORE in self.plan.groups[0].design.inputs:
            self.work_out(self.theory_to_do())
        self.dispatch.checks.begin(self.progress.work_left > 0, self.options.shard.of > 1)

    def _only_bounds(self) -> None:
        self.dispatch.checks.begin_without_trials()
        self.dispatch.wait_for_checks()
        self.work_out(theory.to_do(self.plan, self.state, np.ones(self.plan.cell_count, bool)))

    def run(self) -> None:
        if not self.plan.study.keys.trials:
            self._only_bounds()
            return
        schedule, dispatch = self.schedule, self.dispatch
        self.begin()
        if self.progress.work_left and self.state.trials().any():
            self.progress.say(f"adding to the results in {self.options.output}")
        for note in self.plan.notes if self.progress.work_left else ():
            self.progress.say(note, always=True)
        if self.plan.study.exact and not self.plan.enumerates:
            countable = "only bernoulli, two_binomials and poisson can be enumerated"
            self.progress.say(f"the exact columns will be empty: {countable}")
        dispatch.reach(schedule.start + schedule.opening, wait=False)  # so that every cell has a rough answer early
        dispatch.wait_for_checks(blocking=True)
        finished = dispatch.is_idle and np.all(schedule.stop - schedule.start <= schedule.opening)
        self._judge_failures()
        self.checkpoints.soon()
        if not self.theory_is_slow:
            self.work_out(self.theory_to_do())
        if self.plan.study.stop:
            self._until_precise()
        reach = int(schedule.opening.min())
        while reach < (schedule.stop - schedule.start).max():
            affordable = _ROUND_SECONDS * dispatch.workers.cores / max(schedule.seconds_a_trial().sum(), 1e-12)
            reach = max(16 * reach, 1 << int(min(affordable, 2**50)).bit_length())
            dispatch.reach(schedule.start + reach, wait=False)
        if not dispatch.is_idle:
            dispatch.reach(schedule.stop)
        dispatch.replay_kept()
        if not finished:
            self._judge_failures()
        dispatch.wait_for_checks()
        dispatch.checks.finish()
        self.work_out(self.theory_to_do())
        dispatch.wait_for_checks()

    def _judge_failures(self) -> None:
        tallied = loose.tallied(self.state)
        self.dispatch.checks.compare_failures(tallied)
        failures.check_first_trials(self.dispatch, tallied)

    @property
    def theory_is_slow(self) -> bool:
        """A derived bound draws thousands of data sets. For a slow model, the trials go first."""
        return self.dispatch.checks.data_set_seconds > _SLOW_MODEL_SECONDS

    def theory_to_do(self) -> list[theory.Lack]:
        return theory.to_do(self.plan, self.state, self.schedule.stop > self.schedule.start)

    def work_out(self, todo: list[theory.Lack]) -> None:
        total = sum(len(lack.cells) for lack in todo)
        with closing(theory.work_out(self.plan, self.state, self.dispatch.workers, todo)) as counts:
            for done in counts:
                self.progress.of_theory(done, total)
                self.dispatch.gather()
                self._attend()
        self.progress.of_theory(0, 0)

    def _attend(self) -> None:
        if self.signals.received or time.monotonic() > self.deadline:
            raise Stop
        self.dispatch.workers.attend(self.progress.say)
        if not self.dispatch.checks.blocking:
            self.checkpoints.if_due(self.state)
        self.progress.refresh()

    def _until_precise(self) -> None:
        self.progress.at_most, stop = True, self.schedule.stop
        for mark in stopping.marks():
            self.dispatch.reach(mark)
            ends = stopping.ending(self.plan, self.state, mark) & (stop > mark)
            if ends.any():
                stop[ends] = mark
                self.state.rows.goal[: self.plan.row_count][ends[self.plan.cell_of_row]] = mark
                self._count_work()
            if mark >= stop.max():
                break
        if unmet := stopping.imprecise_cells(self.plan, loose.tallied(self.state)):
            cells, remedy = f"{unmet:,} of {self.plan.cell_count:,} cells", "To go on, raise `trials` and run again."
            self.progress.say(f"{cells} did not meet [stop] within the trials allowed. {remedy}")

    def _count_work(self) -> None:
        schedule, held = self.schedule, self.state.nodes.with_spans([self.state.loose.as_nodes()])
        row, start, stop = schedule.gaps(held, len(self.state), schedule.start, schedule.stop)
        self.progress.work_left = float(np.sum((stop - start) * schedule.units[self.plan.cell_of_row[row]]))


def prepared(study: Study, options: Options, resources: ExitStack) -> Sweep:
    old, identity = earlier_state(study, options), Identity(study)
    if options.output:
        resources.callback(identity.overlook_own_calls)
    plan = resume.plan_for(study, identity, old, options.output)
    workers = resources.enter_context(closing(hire(plan, options)))
    state = resume.starting_state(plan, identity, old, options.output, options.redo)
    shard = str(options.shard) if options.shard.of > 1 else ""
    state.about.shard, state.about.shards = shard, [shard] if shard else []
    schedule = Schedule(plan, options.shard)
    for group in plan.groups if study.keys.trials else ():  # so that faults in users' code show before any trial
        state.include(schedule.program(group).columns)
    sweep = Sweep(state, schedule, workers, options)
    resources.enter_context(sweep.dispatch.resources)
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
                try:
                    sweep.run()
                except Stop:
                    stopped = True
                    sweep.dispatch.gather()
            except Exception as error:
                if not noted.received:  # a signal to the whole process group also ends the workers
                    raise _after_saving(sweep, error) from error.__cause__
                stopped = True
            sweep.dispatch.workers.close()
            table = sweep.checkpoints.finally_(sweep.state)
            if options.progress and not stopped:
                for note in failures.notes(sweep.plan, loose.tallied(sweep.state), sweep.schedule.seconds_a_trial()):
                    sweep.progress.say(note)
        return Ending(table, stopped, noted.received)


def _after_saving(sweep: Sweep, error: BaseException) -> BaseException:
    """Keep what a failed run had finished, unless the study itself is at fault."""
    if isinstance(error, InputError):
        return error
    saves = sweep.options.output and (sweep.state.trials().any() or not sweep.state.about.trials)
    if saves:
        sweep.checkpoints.finally_(sweep.state)
    if cause := sweep.dispatch.workers.cause_of(error):
        return EstilabError(f"{cause}. What was done is saved, and the same command resumes." if saves else f"{cause}.")
    return error
