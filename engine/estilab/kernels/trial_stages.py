"""Stages that run on one trial at a time, with its data set as an ordinary NumPy object.

A feeder draws a data set and lends it, by address, to each of the block's trial steps. Since a
step's stage knows only the data's type, a new mix of estimators compiles nothing again.
"""

from math import inf, nan

import numpy as np
from numba import carray, njit, types

from estilab.compiler.calls import BEYOND_INTEGERS, attempt, fetch
from estilab.compiler.classes import InstanceType
from estilab.compiler.estimate_type import EstimateType, interval
from estilab.compiler.lending import borrower, copied, lend, owned, present
from estilab.compiler.linking import linked
from estilab.compiler.memory import address_of, call, floats, is_set, keep_alive, offset
from estilab.compiler.options import INLINED, by_type, inline, jitable
from estilab.estimates import Estimate, Fitted
from estilab.functions import Function
from estilab.kernels import FIELDS, KEY, Block, Step, inner, output, readers, run_inner, series
from estilab.kernels.flattening import count_numbers, element, flatten
from estilab.kernels.quantiles import quantile
from estilab.tally import ESTIMATED, FAILED, MISSHAPEN, RAISED, TESTED

attemptable = njit(no_cpython_wrapper=True, **INLINED)


@jitable
def serve(block: Block, step: Step, data: object) -> None:
    """Run each trial step on a data set."""
    data = owned(data)
    block.datum = lend(data)
    run_inner(block, step, step.draws, step.inner_count)
    keep_alive(data)


@jitable
def fail(block: Block, step: Step, status: float) -> None:
    """Mark the current trial as failed, for every output of a step."""
    for number in range(step.outputs):
        out, i = output(block, step.out + number * FIELDS), block.index
        out.value[i] = out.se[i] = out.lower[i] = out.upper[i] = out.p_value[i] = out.iterations[i] = nan
        out.truth[i] = out.df[i] = nan
        out.status[i], out.unconverged[i], out.malformed[i] = status, 0.0, 0.0


@jitable
def _abandon(block: Block, step: Step) -> None:
    """The model raised, so every estimator fails this trial."""
    for number in range(step.draws, step.inner_count):
        fail(block, inner(step, number), RAISED)


@linked(types.none(Block.one, Step.one), keeps_loops=True, allocates=False)
def _note_exception(block: Block, step: Step) -> None:
    key, count, (pickle, length) = block.cell[KEY], block.exception_count, (block.exception[0], block.exception[1])
    trial = block.first + block.index - block.at
    for i in range(count - 1, -1, -1):
        noted = block.exceptions[i]
        if noted.key != key:
            break
        if noted.out == step.out and noted.pickle == pickle:
            noted.trial = min(noted.trial, trial)
            return
    if count < block.exception_room:
        noted, block.exception_count = block.exceptions[count], count + 1
        noted.key, noted.out, noted.trial, noted.pickle, noted.length = key, step.out, trial, pickle, length


@inline
def note_ending(block: Block, step: Step, ending: int) -> bool:
    """Note how an attempt ended, and return whether it raised."""
    if ending:
        block.raised += 1
        _note_exception(block, step)
    if ending == BEYOND_INTEGERS and not block.overflowed:
        block.overflowed, block.overflowed_key = address_of(step), block.cell[KEY]
        block.overflowed_trial = block.first + block.index - block.at
    return ending != 0


@inline
def _is_last(block: Block) -> bool:
    """Whether a feeder ends with this trial. If the job is late, the later steps finish the trials so far."""
    if not block.cut and is_set(block.late):
        block.count, block.cut = block.index + 1 - block.at, 1
        return True
    return is_set(block.stop)


def feeder(function: Function, kinds: tuple[str, ...], data_type: types.Type) -> Function:
    """Build the stage that gets each data set from `function`."""
    read = fetch(readers(kinds))

    @attemptable
    def one_trial(block: Block, step: Step) -> None:
        serve(block, step, function(*read(block, step.slots, block.index, 0)))

    def stage(block: Block, step: Step) -> int:
        for at in range(block.at, block.at + block.count):
            block.index = at
            run_inner(block, step, 0, step.draws)
            if note_ending(block, step, attempt(one_trial, (block, step), block.exception)):
                _abandon(block, step)
            if _is_last(block):
                break
        return 0

    return stage


@inline
def _is_malformed(e: Estimate) -> bool:
    one_end = (e.lower == e.lower) != (e.upper == e.upper)
    return one_end | (e.lower > e.upper) | (e.se < 0) | (e.df <= 0) | (e.p_value < 0) | (e.p_value > 1)


@inline
def put_numbers(block: Block, step: Step, number: int, estimate: Estimate, truth: float) -> int:
    """Write an Estimate of floats as the step's output `number`, and return the next number. No truth is NaN."""
    if number < step.outputs:
        out, i = output(block, step.out + number * FIELDS), block.index
        has_ends, df = estimate.lower == estimate.lower or estimate.upper == estimate.upper, estimate.df
        out.df[i] = nan if has_ends else df if df == df else inf
        reach = quantile(block.quantiles, block.t_quantile, out.df[i])
        out.value[i], out.se[i], out.truth[i] = estimate.value, estimate.se, truth
        out.p_value[i] = estimate.p_value if 0 <= estimate.p_value <= 1 else nan
        out.lower[i], out.upper[i] = interval(estimate.value, estimate.se, estimate.lower, estimate.upper, reach)
        out.iterations[i], out.unconverged[i] = estimate.iterations, not estimate.converged
        out.malformed[i] = _is_malformed(estimate)
        if estimate.valued:  # type: ignore[attr-defined]  # compiled ones say whether a value was given
            is_finite = abs(estimate.value) < inf and abs(truth) != inf
            out.status[i] = ESTIMATED if estimate.converged and is_finite else FAILED
        else:
            out.status[i] = TESTED if estimate.converged and 0 <= estimate.p_value <= 1 else FAILED
    return number + 1


@by_type
def _fits(field: types.Type, size: types.Type) -> Function:
    """Whether it has a number for each of so many components, or one for all."""
    if isinstance(field, types.Array):
        return lambda field, size: field.size in (1, size)
    return lambda field, size: True


@by_type
def _has_none(truth: types.Type) -> Function:
    return (lambda truth: truth != truth) if truth == types.float64 else lambda truth: False


@by_type
def _truth_of(truth: types.Type, i: types.Type) -> Function:
    """NaN among an array's truths fails the trial. Alone, it stands for none."""
    if isinstance(truth, types.Array):
        return lambda truth, i: element(truth, i) if element(truth, i) == element(truth, i) else inf
    return lambda truth, i: truth


@by_type
def _by_part(field: types.Type, size: types.Type) -> Function:
    """A field of an estimate of so many complex numbers, for their real and imaginary parts. A real one serves both."""
    is_complex = isinstance(getattr(field, "dtype", field), types.Complex)

    def spread(field: np.ndarray, size: int) -> np.ndarray:
        found = np.empty(2 * size if _fits(field, size) else 0)
        for i in range(len(found) // 2):
            x = element(field, i)
            found[2 * i], found[2 * i + 1] = x.real, x.imag if is_complex else x.real
        return found

    return spread if is_complex or isinstance(field, types.Array) else lambda field, size: field


@by_type
def put(block: types.Type, step: types.Type, number: types.Type, result: types.Type) -> Function:
    """Write all the numbers in an estimator's result, in order, and return the next output's number."""

    def vector(block: Block, step: Step, number: int, result: Estimate) -> int:
        e, first, whole, size = result, number, True, result.value.size
        fitting = _fits(e.se, size) and _fits(e.lower, size) and _fits(e.upper, size)
        if not (fitting and _fits(e.df, size) and _fits(e.p_value, size) and _fits(e.truth, size)):
            return step.outputs + 1
        for i in range(size):
            value = element(e.value, i)
            se, lower, upper = element(e.se, i), element(e.lower, i), element(e.upper, i)
            df, p_value = element(e.df, i), element(e.p_value, i)
            part = Estimate(value, se, lower, upper, df, p_value, e.converged, e.iterations)
            truth = _truth_of(e.truth, i)
            number, whole = (
                put_numbers(block, step, number, part, truth),
                whole and abs(value) < inf and abs(truth) != inf,
            )
        if not whole:  # a vector fails as one
            for i in range(first, min(number, step.outputs)):
                output(block, step.out + i * FIELDS).status[block.index] = FAILED
        return number

    def in_parts(block: Block, step: Step, number: int, result: Estimate) -> int:
        e, size = result, count_numbers(result.value) // 2
        ends = (_by_part(e.lower, size), _by_part(e.upper, size))
        df = _by_part(e.df, size)
        p = _by_part(e.p_value, size)
        value, se, truth = _by_part(e.value, size), _by_part(e.se, size), _by_part(e.truth + 0j, size)
        if _has_none(e.truth):
            return put(block, step, number, Estimate(value, se, *ends, df, p, e.converged, e.iterations))
        return put(block, step, number, Estimate(value, se, *ends, df, p, e.converged, e.iterations, truth=truth))

    def optional(block: Block, step: Step, number: int, result: Estimate) -> int:
        if result is None:
            fail(block, step, FAILED)
            return step.outputs
        return put(block, step, number, present(result))

    if isinstance(result, EstimateType):
        kind = result.members["value"]
        if isinstance(getattr(kind, "dtype", kind), types.Complex):
            return in_parts
        if isinstance(kind, types.Array):
            return vector
        return lambda block, step, number, result: put_numbers(block, step, number, result, result.truth)
    if isinstance(result, types.Optional):
        return optional
    if isinstance(result, InstanceType) and issubclass(result.of, Fitted):
        return lambda block, step, number, result: put(block, step, number, result.estimate)
    if isinstance(result, types.BaseTuple):
        if len(result) == 0:
            return lambda block, step, number, result: number
        return lambda block, step, number, result: put(block, step, put(block, step, number, result[0]), result[1:])
    return lambda block, step, number, result: put(block, step, number, Estimate(result))


@inline
def _fail_together(block: Block, step: Step) -> None:
    """An estimator that did not converge for one target fails for all."""
    unconverged, i = False, block.index
    for number in range(step.outputs):
        unconverged |= output(block, step.out + number * FIELDS).unconverged[i] != 0
    if unconverged:
        for number in range(step.outputs):
            out = output(block, step.out + number * FIELDS)
            out.status[i], out.unconverged[i] = FAILED, 1.0


@inline
def put_result(block: Block, step: Step, result: Estimate) -> None:
    if put(block, step, 0, result) != step.outputs:
        fail(block, step, MISSHAPEN)
    elif step.outputs > 1:
        _fail_together(block, step)


def _on_own_data(body: Function, data_type: types.Type, reads_data: bool) -> Function:
    """A kernel function that attempts body(block, step, the address of its data), and says whether it raised."""
    borrow, attempted = borrower(data_type), attemptable(body)

    @inline
    def raises(block: Block, step: Step) -> bool:
        data = borrow(block.datum if reads_data else lend(0))
        own = copied(data) if step.copies_data else data
        ending = attempt(attempted, (block, step, lend(own)), block.exception)
        keep_alive(own)
        return note_ending(block, step, ending)

    return raises


def estimator(function: Function, kinds: tuple[str, ...], data_type: types.Type) -> Function:
    """Build the stage of an estimator, which may overwrite its data, raise, or return NaN."""
    read, borrow = fetch(readers(kinds)), borrower(data_type)

    def estimate(block: Block, step: Step, data: int) -> None:
        put_result(block, step, function(*read(block, step.slots, block.index, borrow(data))))

    raises = _on_own_data(estimate, data_type, "given" in kinds)

    def stage(block: Block, step: Step) -> int:
        if raises(block, step):
            fail(block, step, RAISED)
        return 0

    return stage


def scalar(function: Function, kinds: tuple[str, ...], data_type: types.Type) -> Function:
    """Build a stage that writes one number to its series, or NaN if the function raises."""
    read, borrow = fetch(readers(kinds)), borrower(data_type)

    def evaluate(block: Block, step: Step, data: int) -> None:
        series(block, step.out)[block.index] = float(function(*read(block, step.slots, block.index, borrow(data))))

    raises = _on_own_data(evaluate, data_type, "given" in kinds)

    def stage(block: Block, step: Step) -> int:
        if raises(block, step):
            series(block, step.out)[block.index] = nan
        return 0

    return stage


@inline
def _unchanged(result: object) -> object:
    return result


def value(function: Function, kinds: tuple[str, ...], data_type: types.Type, finish: Function = _unchanged) -> Function:
    """Build a stage that writes a result's numbers from its word on: NaN if the function raises, or gives others."""
    read = fetch(readers(kinds))

    @attemptable
    def evaluate(block: Block, step: Step) -> None:
        result = finish(function(*read(block, step.slots, block.index, 0)))
        if count_numbers(result) == step.outputs:
            flatten(result, offset(floats(block.cell), step.word))

    def stage(block: Block, step: Step) -> int:
        for i in range(step.outputs):
            floats(block.cell)[step.word + i] = nan
        note_ending(block, step, attempt(evaluate, (block, step), block.exception))
        return 0

    return stage


def keep_words(block: Block, step: Step) -> int:
    """A stage that copies the trial's numbers, from its word on, to its series."""
    for i in range(step.outputs):
        series(block, step.out + i)[block.index] = floats(block.cell)[step.word + i]
    return 0


def python_feeder(block: Block, step: Step) -> int:
    """A stage whose last inner step is Python: it draws the data set, and returns 0 unless it raised.

    Where compiled steps follow, it lends them the data through `serve` itself, and returns −1.
    """
    for at in range(block.at, block.at + block.count):
        block.index = at
        run_inner(block, step, 0, step.draws)
        model = inner(step, step.inner_count)
        outcome = call(model.stage, block, step)
        if outcome > 0:
            _abandon(block, step)
        elif outcome == 0:
            run_inner(block, step, step.draws, step.inner_count)
        if _is_last(block):
            break
    return 0


RAW_FIELDS = len(Estimate.__dataclass_fields__) + 1


def python_estimator(block: Block, step: Step) -> int:
    """A stage whose inner step is Python. That returns a status, or 0 with its numbers in the scratch."""
    status = call(inner(step, 0).stage, block, step)
    if status:
        fail(block, step, status)
        return 0
    for number in range(step.outputs):
        raw = carray(offset(block.scratch, number * RAW_FIELDS), RAW_FIELDS)
        value, se, lower, upper, df, p, converged, iterations, truth, valued = raw
        if valued:
            put_numbers(block, step, number, Estimate(value, se, lower, upper, df, p, converged, iterations), truth)
        else:
            put_numbers(block, step, number, Estimate(p_value=p, converged=converged, iterations=iterations), nan)
    _fail_together(block, step)
    return 0
