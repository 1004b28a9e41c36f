"""Stages that run on one trial at a time, with its data set as an ordinary NumPy object.

A feeder draws a data set and lends it, by address, to each of the block's trial steps. Since a
step's stage knows only the data's type, a new mix of estimators compiles nothing again.
"""

from math import nan

from numba import carray, njit, types

from estilab.compiler.calls import BEYOND_INTEGERS, attempt, fetch
from estilab.compiler.lending import borrower, copied, lend, owned
from estilab.compiler.linking import linked
from estilab.compiler.memory import address_of, call, floats, is_set, keep_alive, offset
from estilab.compiler.options import INLINED, inline, jitable
from estilab.estimates import Estimate
from estilab.functions import Function
from estilab.kernels import KEY, Block, Step, inner, readers, run_inner, series
from estilab.kernels.answers import fail, fail_together, put_numbers, put_result
from estilab.kernels.flattening import count_numbers, flatten
from estilab.tally import RAISED

attemptable = njit(no_cpython_wrapper=True, **INLINED)


@jitable
def serve(block: Block, step: Step, data: object) -> None:
    """Run each trial step on a data set."""
    data = owned(data)
    block.datum = lend(data)
    run_inner(block, step, step.draws, step.inner_count)
    keep_alive(data)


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
    fail_together(block, step)
    return 0
