"""What stages share: a block of trials, the steps that run on it, and the series that they fill.

A series holds one number for each trial of a chunk. Statistics, estimates and scores are all series.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from estilab.compiler import Floats, Ints, Pointer, Record, call, inline, kernel, offset, pointer_cast
from estilab.compiler.cache import identity
from estilab.functions import Function

# The first words of a cell's record; its named values follow.
KEY, TWEAK, NAMED = range(3)


class Step(Record):
    """One use of a stage."""

    stage: int  # its address
    slots: Ints  # for each argument, its word in the cell's record or its series
    out: int  # the first series that it writes
    outputs: int  # how many numbers its function must return
    copies_data: int  # since a later step needs them unchanged
    word: int  # a word of the cell's record that it writes or reads, or 0
    salt: int  # makes its streams differ from those of the data
    run_bits: int  # runs of 2**run_bits trials get the same stream
    inner: int  # the address of the steps that it calls
    inner_count: int
    z: float  # the normal quantile of its intervals, if it runs on lanes
    draws: int  # how many of those draw parameters, before the data


class Raising(Record):
    key: int  # of the cell
    out: int  # of the step
    trial: int
    pickle: int
    length: int


class Block(Record):
    """One thread's workspace, and the trials that it is on."""

    cell: Ints
    first: int  # the index of the block's first trial
    count: int
    at: int  # its place in each series
    series: Floats
    stride: int
    data: Floats
    size: int  # numbers in one data set, or 0 if no step reads the data
    by_trial: int  # whether each data set is contiguous, or LANES of them are interleaved
    scratch: Floats
    room: Floats  # scratch that the sampler alone writes, and keeps
    stop: Ints
    z: float  # that of the current step on lanes, if it writes a vector's estimates
    quantiles: Floats  # at the level of the other steps' intervals. See `kernels.quantiles`
    t_quantile: int  # the address of SciPy's stdtrit
    clock: int  # the time at which the current estimator began
    index: int  # the current trial's place in each series
    datum: int  # the address of its data set
    generator: Ints  # room for the state of the rng
    raised: int
    exception: Ints  # the address and the length of the last one's pickle
    exceptions: Pointer[Raising]  # the first of each kind, in each task
    exception_count: int
    exception_room: int
    overflowed: int  # the address of the first step whose integers outgrew 64 bits, or 0
    overflowed_key: int  # its cell's
    overflowed_trial: int
    late: Ints  # set once a job has had its time
    cut: int  # whether the block was then cut short, after its last whole trial
    trace: Floats  # numbers used, numbers allowed, then a row for each step; only where `tracing`
    tracing: int


STAGE = types.int64(Block.one, Step.one)


def fixed_stage(function: Function, signature: object = STAGE) -> int:
    """The address of one of estilab's own functions."""
    return kernel(identity(function), lambda: function, signature).address


class Output(NamedTuple):
    """The series of one estimator for one target."""

    value: Floats
    se: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    truth: Floats  # NaN unless the trial has its own
    status: Floats
    rejects: Floats  # whether the interval leaves out the null
    df: Floats  # where the standard error gave the interval, and infinite for the normal. Otherwise NaN
    iterations: Floats
    unconverged: Floats
    warnings: Floats
    malformed: Floats  # 1 where the estimate came with an impossible interval, standard error or p-value
    d: Floats  # the error in the row's frame, NaN on failure


FIELD = {name: place for place, name in enumerate(Output._fields)}
FIELDS = len(FIELD)


_steps_at = pointer_cast(Step.many)


@inline
def inner(step: Step, number: int) -> Step:
    return _steps_at(step.inner)[number]


@inline
def run_inner(block: Block, step: Step, start: int, stop: int) -> None:
    for number in range(start, stop):
        following = inner(step, number)
        call(following.stage, block, following)


@inline
def series(block: Block, number: int) -> Floats:
    return offset(block.series, number * block.stride)


@inline
def output(block: Block, first: int) -> Output:
    def at(field: int) -> Floats:
        return series(block, first + field)

    return Output(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10), at(11), at(12), at(13))


@inline
def log_step(block: Block, log_likelihood: float, point: np.ndarray) -> None:
    """Note one step of an iterative estimator, for `estilab replay --trace`."""
    if block.tracing and block.trace[0] + len(point) + 2 <= block.trace[1]:
        row = offset(block.trace, 2 + int(block.trace[0]))
        row[0], row[1] = len(point), log_likelihood
        for i in range(len(point)):
            row[2 + i] = point[i]
        block.trace[0] += len(point) + 2


@inline
def steps_noted(block: Block) -> int:
    """A mark in the trace."""
    return int(block.trace[0]) if block.tracing else 0


@inline
def forget_steps(block: Block, start: int, stop: int) -> None:
    """Those between two marks, so that the trace shows only the climb that won."""
    if block.tracing:
        for i in range(stop, int(block.trace[0])):
            block.trace[2 + i - (stop - start)] = block.trace[2 + i]
        block.trace[0] -= stop - start
