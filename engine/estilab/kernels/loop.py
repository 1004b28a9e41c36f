"""The trial loop: threads take tasks in turn, and add each task's chunks in the fixed tree."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import prange, types

from estilab.compiler import memory
from estilab.compiler.cache import kernel
from estilab.compiler.memory import Floats, Ints, Pointer, Record, address, call, is_set, offset, pointer_cast
from estilab.compiler.options import inline, threads_have_started
from estilab.kernels import Block, Step, output, series
from estilab.kernels.frames import fix_frames
from estilab.kernels.tallying import FRAME_SIZE, Span, tally_chunk
from estilab.tally import ESTIMATED, FIRST_FAILURES, KEPT

_KEPT_FIELDS = len(KEPT)


class Task(Record):
    """Consecutive nodes of one cell's tree."""

    cell: Ints
    chunk: int
    block: int  # trials whose data sets are held at once
    size: int  # numbers in a data set, where steps read the data
    pilot: int  # the trials that fix the frames, or 0 if they are fixed
    first_node: int
    last_node: int  # exclusive
    kept: Floats  # rows × fields × trials, for the task's trials under `keep_until`
    keep_from: int
    keep_until: int
    reached: int  # the trial up to which it has been tallied


class JobView(Record):
    """One thread's view of a job. Results go by task, but sums by node."""

    tasks: Pointer[Task]
    task_count: int
    ticket: Ints
    starts: Ints
    stops: Ints
    cell_words: int
    steps: Pointer[Step]
    step_count: int
    fix_frames: int
    tally_chunk: int
    span: Pointer[Span]
    stack: Floats
    truths: Floats
    frames: Floats
    sums: Floats
    histograms: Ints
    first_failures: Ints
    task: int  # the last that this thread took
    held_from: int  # and its trials that the series hold
    held_until: int


@inline
def _fill_series(block: Block, job: JobView, task: Task, start: int, stop: int) -> bool:
    """Returns whether all the trials were run."""
    job.held_from = job.held_until = start
    for first in range(start, stop, task.block):
        block.first, block.count, block.at = first, min(task.block, stop - first), first - start
        for number in range(job.step_count):
            step = job.steps[number]
            call(step.stage, block, step)
        job.held_until += block.count
        if is_set(block.stop) or is_set(block.late):
            return False
    return True


@inline
def _keep(block: Block, span: Span, task: Task) -> None:
    length = task.keep_until - task.keep_from
    for row in range(span.row_count):
        out = output(block, span.rows[row].out)
        for field in range(_KEPT_FIELDS):
            source = series(block, span.rows[row].out + field)
            kept = offset(task.kept, (row * _KEPT_FIELDS + field) * length + span.first - task.keep_from)
            for i in range(span.start, min(span.stop, span.start + task.keep_until - span.first)):
                is_estimate = out.status[i] == ESTIMATED and abs(out.value[i]) < np.inf and abs(out.truth[i]) != np.inf
                kept[i - span.start] = source[i] if field or is_estimate else np.nan


def work(block: Block, job: JobView) -> int:
    """A stage: run tasks until none is left, or until it is late or told to stop."""
    span = job.span[0]
    rows = span.row_count
    size = rows * span.width
    while True:
        number = memory.take_ticket(job.ticket)
        if number >= job.task_count:
            return 0
        task = job.tasks[number]
        job.task, job.held_from, job.held_until = number, 0, 0
        for i in range(job.cell_words):  # a copy, since steps write parameters into it
            block.cell[i] = task.cell[i]
        block.size = task.size
        span.truths, span.frames = offset(job.truths, number * rows), offset(job.frames, number * rows * FRAME_SIZE)
        span.histograms = offset(job.histograms, number * rows * span.counters)
        span.first_failures = offset(job.first_failures, number * rows * FIRST_FAILURES)
        if task.pilot:
            if not _fill_series(block, job, task, 0, task.pilot):
                return 1
            span.start, span.stop = 0, task.pilot
            call(job.fix_frames, block, span)
        for node in range(task.first_node, task.last_node):
            top = leaves = 0
            for start in range(job.starts[node], job.stops[node], task.chunk):
                stop = min(start + task.chunk, job.stops[node])
                if stop > job.held_until and not _fill_series(block, job, task, start, stop):
                    return 1
                span.first, span.start, span.stop = start, start - job.held_from, stop - job.held_from
                span.sums = offset(job.stack, top * size)
                call(job.tally_chunk, block, span)
                if start < task.keep_until:
                    _keep(block, span, task)
                top, leaves, task.reached = top + 1, leaves + 1, stop
                carry = leaves
                while carry & 1 == 0:
                    top, carry = top - 1, carry >> 1
                    left, right = offset(job.stack, (top - 1) * size), offset(job.stack, top * size)
                    for i in range(size):
                        left[i] += right[i]
            for i in range(size):
                job.sums[node * size + i] = job.stack[i]


_block_at, _view_at = pointer_cast(Block.one), pointer_cast(JobView.one)


def _on_all_threads(stage: int, blocks: np.ndarray, views: np.ndarray) -> None:
    for thread in prange(len(blocks)):
        call(stage, _block_at(blocks[thread]), _view_at(views[thread]))


def _on_this_thread(stage: int, block: int, step: int) -> int:
    return call(stage, _block_at(block), _view_at(step))


@cache
def stage_caller() -> Callable[[int, int, int], int]:
    """It runs any stage from Python, given three addresses."""
    signature = types.int64(types.int64, types.int64, types.int64)
    return kernel("call", lambda: _on_this_thread, signature, python=True, nogil=True)


def tallying_stages() -> tuple[int, int]:
    """The addresses for a job's `fix_frames` and `tally_chunk`."""
    signature = types.int64(Block.one, Span.one)
    frames, tally = kernel("frames", lambda: fix_frames, signature), kernel("tally", lambda: tally_chunk, signature)
    return frames.address, tally.address


class _Pool:
    """Numba's threads serve one caller at a time, and those of GNU OpenMP do not survive a fork."""

    lock = threading.Lock()
    inherited = False

    @classmethod
    def forked(cls) -> None:
        cls.lock = threading.Lock()
        if threads_have_started():
            cls.inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Pool.forked)


def prepare(threads: int) -> None:
    """Load the loop's kernels, so that the first job's time is that of its trials."""
    _worker(), tallying_stages()
    if threads > 1 and not _Pool.inherited:
        _parallel_loop()


def _worker() -> int:
    return kernel("work", lambda: work, types.int64(Block.one, JobView.one)).address


def _parallel_loop() -> Any:
    signature = types.none(types.int64, types.int64[::1], types.int64[::1])
    return kernel("threads", lambda: _on_all_threads, signature, python=True, nogil=True, parallel=True)


def run_tasks(blocks: list[np.ndarray], views: list[np.ndarray]) -> None:
    """Run `work` on one thread for each block."""
    stage, threads = _worker(), len(blocks)
    places = np.array([[address(record) for record in records] for records in (blocks, views)])
    if threads == 1:
        stage_caller()(stage, *places[:, 0])
    elif not _Pool.inherited and threads <= numba.config.NUMBA_NUM_THREADS and _Pool.lock.acquire(blocking=False):
        try:
            numba.set_num_threads(threads)
            _parallel_loop()(stage, *places)
        finally:
            _Pool.lock.release()
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(stage_caller(), [stage] * threads, *places))
