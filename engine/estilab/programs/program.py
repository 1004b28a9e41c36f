"""A design's steps, ready to run jobs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

import numpy as np

from estilab.kernels import loop
from estilab.kernels.block import FIELD
from estilab.kernels.loop import Batch, Task
from estilab.kernels.memory import address, aligned
from estilab.kernels.tallying import EXTRA_BINS
from estilab.programs.design import Answers, Design, Job, Outcome, Tallies
from estilab.programs.estimating import Estimating
from estilab.programs.measuring import Measuring
from estilab.programs.recipe import REFERENCE, Recipe, Source
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps, block_size, flag
from estilab.programs.workspace import Workspace
from estilab.tally import ANSWER, COVER_COUNTERS, FIRST_FAILURES, KEPT, NO_TRIAL, Array, run_starts, split

_SAMPLE_TRIALS, _SAMPLE_ANSWERS = 64, 512  # an outcome's sample has at most so many trials, and rows × trials
_NOWHERE = -1


def counters(design: Design) -> int:
    """The length of a row's histogram."""
    return design.bins + EXTRA_BINS + COVER_COUNTERS * ("bias_eliminated_coverage" in design.measures)


def _fields(source: Source) -> dict[str, int]:
    """The series that make a row's answer. With them its trial can be tallied later."""
    fields = {name: source.out + FIELD[name] for name in ANSWER} | source.terms
    if source.components:  # the tally uses these for itself
        fields |= dict.fromkeys(("value", "se", "lower"), _NOWHERE)
    if REFERENCE in fields:
        out = fields.pop(REFERENCE) - FIELD["d"]
        fields |= {f"{REFERENCE} {name}": out + FIELD[name] for name in ("value", "status")}
    return fields


@contextmanager
def _set_after(seconds: float) -> Iterator[Array]:
    late = flag()
    timer = threading.Timer(seconds, late.fill, [1])
    timer.daemon = True
    if seconds < inf:
        timer.start()
    try:
        yield late
    finally:
        timer.cancel()


class Program(Steps):
    """Draws, estimates and tallies."""

    def __init__(self, design: Design) -> None:
        estimating = Estimating(Sampling(design))
        self._recipe = Recipe(Measuring(estimating).sources, "covariance" in design.measures)
        self.columns = self._recipe.columns
        by_row = [_fields(source) for source in self._recipe.sources]
        self._names = list(dict.fromkeys(name for fields in by_row for name in fields))
        self._series = np.array([[fields.get(name, _NOWHERE) for name in self._names] for fields in by_row])
        self._trials_run = 0
        super().__init__(estimating, self._recipe.most_terms)

    def run(self, job: Job, threads: int = 1, stop: Array | None = None) -> Outcome | None:
        """Returns None if `stop` was set meanwhile."""
        began, stop = time.perf_counter(), flag() if stop is None else stop
        with _set_after(job.seconds) as late:
            outcome = self._tallied(job, threads, stop, late) if job.tallied else self._loose(job, stop, late)
        outcome.seconds = (time.perf_counter() - began) * min(threads, len(job.start))
        outcome.files = self.sampling.python.files.take()
        self._trials_run += int(outcome.done.sum())
        outcome.trials_run = self._trials_run
        return None if stop[0] else outcome

    def answers(self, job: Job) -> Outcome:
        """For checks, which add nothing to the results."""
        with _set_after(job.seconds) as late:
            outcome = self._loose(job, flag(), late)
        outcome.files = self.sampling.python.files.take()
        return outcome

    def _read(self, space: Workspace, task: int, first: int, start: int, stop: int) -> Answers:
        """Trials `start` to `stop`, from series that begin with trial `first`."""
        numbers = space.series[self._series, start - first : stop - first]
        numbers[self._series == _NOWHERE] = np.nan
        return Answers(np.full(stop - start, task), np.arange(start, stop), numbers.transpose(2, 0, 1), self._names)

    @property
    def _sample_size(self) -> int:
        return int(np.clip(_SAMPLE_ANSWERS // len(self._series), 1, _SAMPLE_TRIALS))

    def _loose(self, job: Job, stop: Array, late: Array) -> Outcome:
        words, _tables = self.sampling.wiring.fill(job.values, job.keys)
        held, counts = self.held(job.size), job.stop - job.start
        blocks, done, seconds, parts = block_size(held, counts), 0 * counts, np.zeros(len(counts)), []
        with self.workspaces(1, int(counts.max()), held, blocks, stop, late) as (space,):
            for task, first in enumerate(job.start.tolist()):
                began, space.cell[:] = time.perf_counter(), words[task]
                done[task] = self.fill(space, held[task], blocks[task], first, counts[task])
                seconds[task] = time.perf_counter() - began
                parts.append(self._read(space, task, first, first, first + done[task]))
                if space.is_interrupted:
                    break
            raised = int(space.block["raised"])
        return Outcome(done, Answers.joined(parts), parts[-1][-self._sample_size :], raised, task_seconds=seconds)

    def _tasks(self, job: Job, words: Array, owner: Array) -> tuple[Array, dict[int, Array]]:
        """The `Task` records, and room for their kept trials."""
        count, keep = len(job.start), self.design.keep
        tasks = np.zeros(count, Task.dtype)
        tasks["cell"] = address(words) + np.arange(count) * words.strides[0]
        tasks["chunk"], tasks["size"] = job.chunk, self.held(job.size)
        tasks["block"] = block_size(tasks["size"], job.chunk)
        tasks["pilot"] = job.pilot * (job.frames["scale"] == 0).any(axis=1)
        tasks["first_node"] = run_starts(owner)
        tasks["last_node"] = np.append(tasks["first_node"][1:], len(owner))
        tasks["keep_from"], tasks["keep_until"], tasks["reached"] = job.start, np.minimum(job.stop, keep), job.start
        kept = {}
        for number in np.flatnonzero(job.start < keep).tolist():
            kept[number] = np.empty((len(self._series), len(KEPT), tasks["keep_until"][number] - job.start[number]))
            tasks["kept"][number] = address(kept[number])
        return tasks, kept

    def _tallied(self, job: Job, threads: int, stop: Array, late: Array) -> Outcome:
        rows, width, count = len(self._series), len(self.columns), len(job.start)
        words, _tables = self.sampling.wiring.fill(job.values, job.keys)
        owner, starts, stops = split(job.start, job.stop, job.chunk)
        tasks, kept = self._tasks(job, words, owner)
        results = {
            "frames": job.frames.copy(),
            "sums": np.empty((len(owner), rows, width)),
            "histograms": np.zeros((count, rows, counters(self.design)), np.int64),
            "first_failures": np.full((count, rows, FIRST_FAILURES), NO_TRIAL),
        }
        shared = results | {"tasks": tasks, "ticket": aligned(1), "starts": starts, "stops": stops, "steps": self.steps}
        shared["truths"] = np.ascontiguousarray(job.truths)
        depth = int(np.max((stops - starts) // job.chunk[owner])).bit_length() + 1  # sums that wait for their siblings
        trials = int(max(job.chunk.max(), job.pilot.max()))
        with self.workspaces(min(threads, count), trials, tasks["size"], tasks["block"], stop, late) as spaces:
            views = [self._batch(shared, words.shape[1], depth) for _ in spaces]
            loop.run_batch([space.record for space in spaces], [view[0] for view in views])
            raised, reached = sum(int(space.block["raised"]) for space in spaces), tasks["reached"]
            tallies = Tallies(self.columns, owner, starts, stops, **results, kept=kept)
            sample, loose, interrupted = Answers.joined([]), [], []
            for space, (batch, _, stack) in zip(spaces, views, strict=True):
                task, first, last = (int(batch[name][0]) for name in ("task", "held_from", "held_until"))
                if last > first:
                    sample = self._read(space, task, first, max(last - self._sample_size, first), last)
                if last > first and reached[task] < job.stop[task]:
                    interrupted.append(task)
                    untallied = self._read(space, task, first, first, last)
                    loose.append(untallied[(untallied.trial >= reached[task]) & (untallied.trial < job.stop[task])])
                    tallies.cut(task, reached[task], job.chunk[task], stack.reshape(depth, rows, width))
        tallies.drop_unfinished(job.start, reached)
        answers = Answers.joined(loose)
        done = reached - job.start + np.bincount(answers.task, minlength=count)
        return Outcome(done, answers, sample, raised, tallies, interrupted)

    def _batch(self, shared: dict[str, Array], cell_words: int, depth: int) -> tuple[Array, ...]:
        """One thread's `Batch`, and the arrays that it points to."""
        job = self._recipe.tallying(self.design.bins, counters(self.design))
        batch, stack = Batch.new(), aligned(depth * len(self._series) * len(self.columns))
        for name, array in (shared | {"job": job, "stack": stack}).items():
            batch[name] = address(array)
        batch["task_count"], batch["step_count"] = len(shared["tasks"]), len(self.steps)
        batch["cell_words"] = cell_words
        batch["fix_frames"], batch["tally_chunk"] = loop.tallying_stages()
        return batch, job, stack
