"""Stages that run on one trial at a time, with its data set as an ordinary NumPy object.

A feeder draws a data set and lends it, by address, to each of the block's trial steps. Since a
step's stage knows only the data's type, a new mix of estimators compiles nothing again.
"""

from collections.abc import Callable
from math import inf, nan
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, njit, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload
from numba.np.unsafe.ndarray import to_fixed_tuple

from estilab.estimates import Estimate
from estilab.kernels.arguments import reader
from estilab.kernels.attempts import BEYOND_INTEGERS, attempt
from estilab.kernels.block import FIELDS, KEY, Block, Step, inner, output, run_inner, series
from estilab.kernels.compiler import OPTIONS, inline, jitable
from estilab.kernels.estimate_type import EstimateType, interval
from estilab.kernels.memory import address_of, call, floats, is_set, keep_alive, offset
from estilab.tally import ESTIMATED, FAILED, MISSHAPEN, RAISED, TESTED

_INLINE = {"forceinline": True, **OPTIONS}
_attempted = njit(no_cpython_wrapper=True, **_INLINE)


def _map_arrays(context: Any, builder: Any, kind: Any, value: Any, change: Callable[[Any, Any], Any]) -> Any:
    """A data set of the owned type, with each of its arrays changed."""
    if isinstance(kind, types.Array):
        return change(kind, value)
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        items = [_map_arrays(context, builder, member, item, change) for member, item in members]
        return context.make_tuple(builder, owned_type(kind), items)
    return value


def is_data(kind: Any) -> bool:
    """Whether compiled steps can be lent a data set of this type."""
    if isinstance(kind, types.BaseTuple):
        return all(map(is_data, kind))
    return isinstance(kind, types.Array | types.Number | types.Boolean)


def owned_type(kind: Any) -> Any:
    """The type of a data set whose arrays are contiguous and writable."""
    if isinstance(kind, types.Array):
        return types.Array(kind.dtype, kind.ndim, "C")
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([owned_type(m) for m in kind], getattr(kind, "instance_class", None))
    return types.unliteral(kind)


@intrinsic
def copied(typer: Any, data: Any) -> Any:
    """A copy of a data set, with contiguous arrays."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def copy(kind: Any, value: Any) -> Any:
            return context.compile_internal(builder, lambda x: x.copy(), owned_type(kind)(kind), [value])

        return _map_arrays(context, builder, data, values[0], copy)

    return owned_type(data)(data), emit


def _owned(data: Any) -> Any:
    """The data set itself, or a copy if it is strided or read-only."""


@overload(_owned, jit_options=_INLINE, strict=False)
def _owned_any(data: Any) -> Any:
    if not is_data(data):
        raise TypingError(f"a compiled model must return an array or a named tuple of arrays, not {data}")
    return (lambda data: data) if owned_type(data) == data else (lambda data: copied(data))


@intrinsic
def _lend(typer: Any, data: Any) -> Any:
    """The address of a view that counts no references, so that an exception cannot leak the data."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def uncounted(kind: Any, value: Any) -> Any:
            array = context.make_array(kind)(context, builder, value)
            array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
            return array._getvalue()

        view = _map_arrays(context, builder, data, values[0], uncounted)
        return builder.ptrtoint(cgutils.alloca_once_value(builder, view), ir.IntType(64))

    return types.int64(data), emit


def borrower(kind: Any) -> Any:
    """A kernel function that reads the data set at an address."""

    @intrinsic
    def borrow(typer: Any, place: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()))
            return impl_ret_borrowed(context, builder, kind, data)

        return kind(types.int64), emit

    return borrow


@jitable
def serve(block: Block, step: Step, data: Any) -> None:
    """Run each trial step on a data set."""
    data = _owned(data)
    block.datum = _lend(data)
    run_inner(block, step, step.draws, step.inner_count)
    keep_alive(data)


@jitable
def fail(block: Block, step: Step, status: float) -> None:
    """Mark the current trial as failed, for every output of a step."""
    for number in range(step.outputs):
        out, i = output(block, step.out + number * FIELDS), block.index
        out.value[i] = out.se[i] = out.lower[i] = out.upper[i] = out.p_value[i] = out.iterations[i] = nan
        out.status[i], out.unconverged[i], out.malformed[i] = status, 0.0, 0.0


@jitable
def _abandon(block: Block, step: Step) -> None:
    """The model raised, so every estimator fails this trial."""
    for number in range(step.draws, step.inner_count):
        fail(block, inner(step, number), RAISED)


@inline
def _raised(block: Block, step: Step, ending: int) -> bool:
    """Note how an attempt ended."""
    if ending:
        block.raised += 1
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


def feeder(function: Any, kinds: tuple[str, ...], data_type: Any) -> Any:
    """Build the stage that gets each data set from `function`."""
    read = reader(kinds)

    @_attempted
    def one_trial(block: Block, step: Step) -> None:
        serve(block, step, function(*read(block, step.slots, block.index, 0)))

    def stage(block: Block, step: Step) -> int:
        for at in range(block.at, block.at + block.count):
            block.index = at
            run_inner(block, step, 0, step.draws)
            if _raised(block, step, attempt(one_trial, (block, step))):
                _abandon(block, step)
            if _is_last(block):
                break
        return 0

    return stage


@intrinsic
def _t_quantile(typer: Any, function: Any, df: Any, p: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), ir.DoubleType(), ir.IntType(32)])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [*values[1:], ir.IntType(32)(0)])

    return types.float64(types.int64, types.float64, types.float64), emit


@inline
def _is_malformed(e: Any) -> bool:
    one_end = (e.lower == e.lower) != (e.upper == e.upper)
    return one_end | (e.lower > e.upper) | (e.se < 0) | (e.df <= 0) | (e.p_value < 0) | (e.p_value > 1)


@inline
def put_numbers(block: Block, step: Step, number: int, estimate: Any) -> int:
    """Write an Estimate of floats as the step's output `number`, and return the next number."""
    if number < step.outputs:
        out, i, quantile = output(block, step.out + number * FIELDS), block.index, block.z
        if estimate.df == estimate.df:
            if estimate.df != block.df:
                block.df, block.t = estimate.df, _t_quantile(block.t_quantile, estimate.df, block.upper_tail)
            quantile = block.t
        out.value[i], out.se[i] = estimate.value, estimate.se
        out.p_value[i] = estimate.p_value if 0 <= estimate.p_value <= 1 else nan
        out.lower[i], out.upper[i] = interval(estimate.value, estimate.se, estimate.lower, estimate.upper, quantile)
        out.iterations[i], out.unconverged[i] = estimate.iterations, not estimate.converged
        out.malformed[i] = _is_malformed(estimate)
        if estimate.valued:
            out.status[i] = ESTIMATED if estimate.converged and abs(estimate.value) < inf else FAILED
        else:
            out.status[i] = TESTED if estimate.converged and 0 <= estimate.p_value <= 1 else FAILED
    return number + 1


def _element(field: Any, i: int) -> float:
    """Element i of an array, or a number that stands for all elements."""
    return field


@overload(_element, jit_options=_INLINE, strict=False)
def _element_any(field: Any, i: Any) -> Any:
    if isinstance(field, types.Array):
        return lambda field, i: float(field.flat[i if field.size > 1 else 0])
    return lambda field, i: field


def _fits(field: Any, size: int) -> bool:
    """Whether it has a number for each of so many components, or one for all."""
    return np.size(field) in (1, size)


@overload(_fits, jit_options=_INLINE, strict=False)
def _fits_any(field: Any, size: Any) -> Any:
    if isinstance(field, types.Array):
        return lambda field, size: field.size in (1, size)
    return lambda field, size: True


def put(block: Block, step: Step, number: int, result: Any) -> int:
    """Write all the numbers in an estimator's result, in order, and return the next output's number."""
    return number


@overload(put, jit_options=_INLINE, strict=False)
def _put_any(block: Any, step: Any, number: Any, result: Any) -> Any:
    def vector(block: Block, step: Step, number: int, result: Any) -> int:
        e, first, whole, size = result, number, True, result.value.size
        fitting = _fits(e.se, size) and _fits(e.lower, size) and _fits(e.upper, size)
        if not (fitting and _fits(e.df, size) and _fits(e.p_value, size)):
            return step.outputs + 1
        for i in range(size):
            value = _element(e.value, i)
            part = Estimate(
                value,
                _element(e.se, i),
                _element(e.lower, i),
                _element(e.upper, i),
                _element(e.df, i),
                _element(e.p_value, i),
                e.converged,
                e.iterations,
            )
            number, whole = put_numbers(block, step, number, part), whole and abs(value) < inf
        for i in range(first, min(number, step.outputs) * (not whole)):  # a vector fails as one
            output(block, step.out + i * FIELDS).status[block.index] = FAILED
        return number

    def optional(block: Block, step: Step, number: int, result: Any) -> int:
        if result is None:
            fail(block, step, FAILED)
            return step.outputs
        return put(block, step, number, _present(result))

    if isinstance(result, EstimateType):
        if isinstance(result.members["value"], types.Array):
            return vector
        return lambda block, step, number, result: put_numbers(block, step, number, result)
    if isinstance(result, types.Optional):
        return optional
    if isinstance(result, types.BaseTuple):
        if len(result) == 0:
            return lambda block, step, number, result: number
        return lambda block, step, number, result: put(block, step, put(block, step, number, result[0]), result[1:])
    return lambda block, step, number, result: put(block, step, number, Estimate(result))


@intrinsic
def _present(typer: Any, optional: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, optional.type, values[0])

    return optional.type(optional.type), emit


@inline
def _share_convergence(block: Block, step: Step) -> None:
    """An estimator that did not converge for one target fails for all."""
    unconverged, i = False, block.index
    for number in range(step.outputs):
        unconverged |= output(block, step.out + number * FIELDS).unconverged[i] != 0
    if unconverged:
        for number in range(step.outputs):
            out = output(block, step.out + number * FIELDS)
            out.status[i], out.unconverged[i] = FAILED, 1.0


@inline
def put_result(block: Block, step: Step, result: Any) -> None:
    if put(block, step, 0, result) != step.outputs:
        fail(block, step, MISSHAPEN)
    elif step.outputs > 1:
        _share_convergence(block, step)


def _on_own_data(body: Any, data_type: Any, reads_data: bool) -> Any:
    """A kernel function that attempts body(block, step, the address of its data), and says whether it raised."""
    borrow, attempted = borrower(data_type), _attempted(body)

    @inline
    def raises(block: Block, step: Step) -> bool:
        data = borrow(block.datum if reads_data else _lend(0))
        own = copied(data) if step.shares else data
        ending = attempt(attempted, (block, step, _lend(own)))
        keep_alive(own)
        return _raised(block, step, ending)

    return raises


def estimator(function: Any, kinds: tuple[str, ...], data_type: Any) -> Any:
    """Build the stage of an estimator, which may overwrite its data, raise, or return NaN."""
    read, borrow = reader(kinds), borrower(data_type)

    def estimate(block: Block, step: Step, data: int) -> None:
        put_result(block, step, function(*read(block, step.slots, block.index, borrow(data))))

    raises = _on_own_data(estimate, data_type, "given" in kinds)

    def stage(block: Block, step: Step) -> int:
        if raises(block, step):
            fail(block, step, RAISED)
        return 0

    return stage


def scalar(function: Any, kinds: tuple[str, ...], data_type: Any) -> Any:
    """Build a stage that writes one number to its series, or NaN if the function raises."""
    read, borrow = reader(kinds), borrower(data_type)

    def evaluate(block: Block, step: Step, data: int) -> None:
        series(block, step.out)[block.index] = float(function(*read(block, step.slots, block.index, borrow(data))))

    raises = _on_own_data(evaluate, data_type, "given" in kinds)

    def stage(block: Block, step: Step) -> int:
        if raises(block, step):
            series(block, step.out)[block.index] = nan
        if step.word:
            floats(block.cell)[step.word] = series(block, step.out)[block.index]
        return 0

    return stage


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
        value, se, lower, upper, df, p, converged, iterations, valued = to_fixed_tuple(
            carray(offset(block.scratch, number * RAW_FIELDS), RAW_FIELDS), RAW_FIELDS
        )
        if valued:
            put_numbers(block, step, number, Estimate(value, se, lower, upper, df, p, converged, iterations))
        else:
            put_numbers(block, step, number, Estimate(p_value=p, converged=converged, iterations=iterations))
    _share_convergence(block, step)
    return 0
