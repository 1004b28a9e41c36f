"""The trial loop: threads take tasks in turn, and add each task's chunks in the fixed tree."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Annotated, Any

import numba
import numpy as np
from numba import prange, types

from estilab.kernels.block import Block, Step, output, series
from estilab.kernels.compiler import inline, kernel
from estilab.kernels.frames import fix_frames
from estilab.kernels.memory import Floats, Ints, Record, address, call, is_set, offset, pointer_cast, take_ticket
from estilab.kernels.tallying import FRAME_SIZE, Tallying, tally_chunk
from estilab.tally import FIRST_FAILURES, KEPT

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


class Batch(Record):
    """One thread's view of a batch of tasks. Results go by task, but sums by node."""

    tasks: Annotated[Any, Task.many]
    task_count: int
    ticket: Ints
    starts: Ints
    stops: Ints
    cell_words: int
    steps: Annotated[Any, Step.many]
    step_count: int
    fix_frames: int
    tally_chunk: int
    job: Annotated[Any, Tallying.many]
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
def _fill_series(block: Block, batch: Batch, task: Task, start: int, stop: int) -> bool:
    """Returns whether all the trials were run."""
    batch.held_from = batch.held_until = start
    for first in range(start, stop, task.block):
        block.first, block.count, block.at = first, min(task.block, stop - first), first - start
        for number in range(batch.step_count):
            step = batch.steps[number]
            call(step.stage, block, step)
        batch.held_until += block.count
        if is_set(block.stop) or is_set(block.late):
            return False
    return True


@inline
def _keep(block: Block, job: Tallying, task: Task) -> None:
    length = task.keep_until - task.keep_from
    for row in range(job.row_count):
        d = output(block, job.rows[row].out).d
        for field in range(_KEPT_FIELDS):
            source = series(block, job.rows[row].out + field)
            kept = offset(task.kept, (row * _KEPT_FIELDS + field) * length + job.first - task.keep_from)
            for i in range(job.start, min(job.stop, job.start + task.keep_until - job.first)):
                kept[i - job.start] = source[i] if field or d[i] == d[i] else np.nan


def work(block: Block, batch: Batch) -> int:
    """A stage: run tasks until none is left, or until it is late or told to stop."""
    job = batch.job[0]
    rows = job.row_count
    size = rows * job.width
    while True:
        number = take_ticket(batch.ticket)
        if number >= batch.task_count:
            return 0
        task = batch.tasks[number]
        batch.task, batch.held_from, batch.held_until = number, 0, 0
        for i in range(batch.cell_words):  # a copy, since steps write parameters into it
            block.cell[i] = task.cell[i]
        block.size = task.size
        job.truths, job.frames = offset(batch.truths, number * rows), offset(batch.frames, number * rows * FRAME_SIZE)
        job.histograms = offset(batch.histograms, number * rows * job.counters)
        job.first_failures = offset(batch.first_failures, number * rows * FIRST_FAILURES)
        if task.pilot:
            if not _fill_series(block, batch, task, 0, task.pilot):
                return 1
            job.start, job.stop = 0, task.pilot
            call(batch.fix_frames, block, job)
        for node in range(task.first_node, task.last_node):
            top = leaves = 0
            for start in range(batch.starts[node], batch.stops[node], task.chunk):
                stop = min(start + task.chunk, batch.stops[node])
                if stop > batch.held_until and not _fill_series(block, batch, task, start, stop):
                    return 1
                job.first, job.start, job.stop = start, start - batch.held_from, stop - batch.held_from
                job.sums = offset(batch.stack, top * size)
                call(batch.tally_chunk, block, job)
                if start < task.keep_until:
                    _keep(block, job, task)
                top, leaves, task.reached = top + 1, leaves + 1, stop
                carry = leaves
                while carry & 1 == 0:
                    top, carry = top - 1, carry >> 1
                    left, right = offset(batch.stack, (top - 1) * size), offset(batch.stack, top * size)
                    for i in range(size):
                        left[i] += right[i]
            for i in range(size):
                batch.sums[node * size + i] = batch.stack[i]


_block_at, _batch_at = pointer_cast(Block.one), pointer_cast(Batch.one)


def _on_all_threads(stage: int, blocks: np.ndarray, batches: np.ndarray) -> None:
    for thread in prange(len(blocks)):
        call(stage, _block_at(blocks[thread]), _batch_at(batches[thread]))


def _on_this_thread(stage: int, block: int, step: int) -> int:
    return call(stage, _block_at(block), _batch_at(step))


@cache
def stage_caller() -> Callable[[int, int, int], int]:
    """It runs any stage from Python, given three addresses."""
    signature = types.int64(types.int64, types.int64, types.int64)
    return kernel("call", lambda: _on_this_thread, signature, python=True, nogil=True)


def tallying_stages() -> tuple[int, int]:
    """The addresses for a batch's `fix_frames` and `tally_chunk`."""
    signature = types.int64(Block.one, Tallying.one)
    return (
        kernel("frames", lambda: fix_frames, signature).address,
        kernel("tally", lambda: tally_chunk, signature).address,
    )


class _Pool:
    """Numba's threads serve one caller at a time, and those of GNU OpenMP do not survive a fork."""

    lock = threading.Lock()
    inherited = False

    @classmethod
    def forked(cls) -> None:
        cls.lock = threading.Lock()
        if numba.np.ufunc.parallel._is_initialized:
            cls.inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Pool.forked)


def prepare(threads: int) -> None:
    """Load the loop's kernels, so that the first batch's time is that of its trials."""
    _worker(), tallying_stages()
    if threads > 1 and not _Pool.inherited:
        _parallel_loop()


def _worker() -> int:
    return kernel("work", lambda: work, types.int64(Block.one, Batch.one)).address


def _parallel_loop() -> Any:
    signature = types.none(types.int64, types.int64[::1], types.int64[::1])
    return kernel("threads", lambda: _on_all_threads, signature, python=True, nogil=True, parallel=True)


def run_batch(blocks: list[np.ndarray], batches: list[np.ndarray]) -> None:
    """Run `work` on one thread for each block."""
    stage, threads = _worker(), len(blocks)
    places = np.array([[address(record) for record in records] for records in (blocks, batches)])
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
