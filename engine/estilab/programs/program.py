"""A design's steps, ready to run."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from estilab.kernels import loop
from estilab.kernels.lanes import MAX_LANES
from estilab.kernels.loop import Batch, Task
from estilab.kernels.memory import address, aligned
from estilab.kernels.tallying import EXTRA_BINS, Tallying
from estilab.kernels.trial_stages import RAW_FIELDS
from estilab.programs.design import Design, Job, Outcome, Values
from estilab.programs.estimating import Estimating
from estilab.programs.measuring import Measuring
from estilab.programs.sampling import Sampling
from estilab.programs.workspace import Workspace
from estilab.tally import COVER_COUNTERS, FIRST_FAILURES, KEPT, NO_TRIAL, Array, run_starts, split

_CACHED_NUMBERS = 2048  # data sets of a block, where several groups of lanes fit the first-level cache
_HELD_NUMBERS = 1 << 27  # and at most, unless one data set is larger


def counters(design: Design) -> int:
    """The length of a row's histogram."""
    return design.bins + EXTRA_BINS + COVER_COUNTERS * ("bias_eliminated_coverage" in design.measures)


def block_size(size: Array, chunk: Array) -> Array:
    """How many trials' data sets are held at once."""
    groups = np.maximum(_CACHED_NUMBERS // MAX_LANES // np.maximum(size, 1), 1) * MAX_LANES
    return np.where(size, np.clip(_HELD_NUMBERS // np.maximum(size, 1), 1, np.minimum(groups, chunk)), chunk)


class Steps:
    """Packed steps, with workspaces to run them in."""

    def __init__(self, estimating: Estimating, terms: int = 0) -> None:
        self.estimating, self.sampling, self.design = estimating, estimating.sampling, estimating.design
        self.steps = self.sampling.wiring.pack(estimating.steps())
        self._terms = terms
        self._idle: list[Workspace] = []
        self._lock = threading.Lock()

    def held(self, size: Array) -> Array:
        """The numbers of each data set that must be stored."""
        return size * (self.sampling.reads_data and self.design.model.builtin and self.sampling.given is None)

    @contextmanager
    def workspaces(self, count: int, trials: int, size: Array, block: Array, stop: Array) -> Iterator[list[Workspace]]:
        wiring, python, design = self.sampling.wiring, self.sampling.python, self.design
        outputs, spaces = self.estimating.all_outputs, []
        for _ in range(count):
            with self._lock:
                space = self._idle.pop() if self._idle else None
            if space is None or space.capacity < trials:
                space = Workspace(
                    wiring.word_count, wiring.series_count, outputs, trials, design.level, bool(self.sampling.on_data)
                )
            lead = 0 if design.by_trial else int(size.max())
            data = int((size * (block if design.by_trial else np.maximum(block, MAX_LANES))).max())
            scratch = max((trials + 2 * MAX_LANES) * (self._terms + 2), lead * MAX_LANES, len(outputs) * RAW_FIELDS)
            space.reserve(lead, data, scratch)
            space.set(by_trial=design.by_trial, stop=stop, raised=0)
            python.workspaces[space.address] = space
            spaces.append(space)
        with python.counting_warnings() if self.sampling.calls_python else nullcontext():
            yield spaces
        for space in spaces:
            if space.error:
                raise space.error
        self._idle += spaces

    @contextmanager
    def trials(
        self, values: Values, key: Array, size: int, first: int, count: int, trace: bool = False
    ) -> Iterator[Workspace]:
        """Run the steps on some trials of one cell, on this thread, and yield the filled series."""
        words, _tables = self.sampling.wiring.fill(values, key[None])
        held, stop = self.held(np.array([size])), np.zeros(1, np.int64)
        block = block_size(held, np.array([count]))
        with self.workspaces(1, count, held, block, stop) as (space,):
            space.cell[:] = words[0]
            if trace:
                space.start_trace()
            for at in range(0, count, block[0]):
                space.set(size=held[0], first=first + at, at=at, count=min(block[0], count - at))
                for number in range(len(self.steps)):
                    loop.call_stage(self.steps["stage"][number], space.address, address(self.steps[number:]))
            yield space


class Program(Steps):
    """Draws, estimates and tallies."""

    def __init__(self, design: Design) -> None:
        estimating = Estimating(Sampling(design))
        self._measuring = Measuring(estimating)
        self.columns = self._measuring.columns
        self._rows, self._moments = self._measuring.records()
        super().__init__(estimating, self._measuring.most_terms)

    def run(self, job: Job, threads: int = 1, stop: Array | None = None) -> Outcome | None:
        """Tally a job. Returns None if `stop` was set meanwhile."""
        began, design, rows, width = time.perf_counter(), self.design, len(self._rows), len(self.columns)
        stop = np.zeros(1, np.int64) if stop is None else stop
        words, _tables = self.sampling.wiring.fill(job.values, job.keys)
        owner, starts, stops = split(job.start, job.stop, job.chunk)
        count = len(job.start)
        tasks = np.zeros(count, Task.dtype)
        tasks["cell"] = address(words) + np.arange(count) * words.strides[0]
        tasks["chunk"], tasks["size"] = job.chunk, self.held(job.size)
        tasks["block"] = block_size(tasks["size"], job.chunk)
        tasks["pilot"] = job.pilot * (job.frames["scale"] == 0).any(axis=1)
        tasks["first_node"] = run_starts(owner)
        tasks["last_node"] = np.append(tasks["first_node"][1:], len(owner))
        tasks["keep_from"], tasks["keep_until"] = job.start, np.minimum(job.stop, design.keep)
        kept = {}
        for number in np.flatnonzero(job.start < design.keep).tolist():
            kept[number] = np.empty((rows, len(KEPT), tasks["keep_until"][number] - job.start[number]))
            tasks["kept"][number] = address(kept[number])
        results = {
            "truths": np.ascontiguousarray(job.truths),
            "frames": job.frames.copy(),
            "sums": np.empty((len(owner), rows, width)),
            "histograms": np.zeros((count, rows, counters(design)), np.int64),
            "first_failures": np.full((count, rows, FIRST_FAILURES), NO_TRIAL),
        }
        shared = {"tasks": tasks, "ticket": aligned(1), "starts": starts, "stops": stops, "steps": self.steps}
        threads = min(threads, count)
        depth = int(np.max((stops - starts) // job.chunk[owner])).bit_length() + 1  # sums that wait for their siblings
        trials = int(max(job.chunk.max(), job.pilot.max()))
        with self.workspaces(threads, trials, tasks["size"], tasks["block"], stop) as spaces:
            views = [self._batch(shared | results, words.shape[1], depth) for _ in spaces]
            loop.run_batch([space.record for space in spaces], [view[0] for view in views])
            raised = sum(int(space.block["raised"]) for space in spaces)
        if stop[0]:
            return None
        del results["truths"]
        seconds = (time.perf_counter() - began) * threads
        return Outcome(self.columns, owner, starts, stops, **results, kept=kept, raised=raised, seconds=seconds)

    def _batch(self, shared: dict[str, Array], cell_words: int, depth: int) -> tuple[Array, ...]:
        """One thread's `Batch`, and the arrays that it points to."""
        rows, width = len(self._rows), len(self.columns)
        job = Tallying.new()
        job["rows"], job["row_count"], job["width"] = address(self._rows), rows, width
        job["moments"], job["moments_count"] = address(self._moments), len(self._moments)
        job["bins"], job["counters"] = self.design.bins, counters(self.design)
        batch, stack = Batch.new(), aligned(depth * rows * width)
        for name, array in (shared | {"job": job, "stack": stack}).items():
            batch[name] = address(array)
        batch["task_count"], batch["step_count"] = len(shared["tasks"]), len(self.steps)
        batch["cell_words"] = cell_words
        batch["fix_frames"], batch["tally_chunk"] = loop.tallying_stages()
        return batch, job, stack
