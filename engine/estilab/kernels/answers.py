"""Writing what an estimator returned for one trial into its outputs."""

from math import inf, nan

import numpy as np
from numba import types

from estilab.compiler.classes import InstanceType
from estilab.compiler.estimate_type import EstimateType, interval
from estilab.compiler.lending import present
from estilab.compiler.options import by_type, inline, jitable
from estilab.estimates import Estimate, Fitted
from estilab.functions import Function
from estilab.kernels import FIELDS, Block, Step, output
from estilab.kernels.flattening import count_numbers, element
from estilab.kernels.quantiles import quantile
from estilab.tally import ESTIMATED, FAILED, MISSHAPEN, TESTED


@jitable
def fail(block: Block, step: Step, status: float) -> None:
    """Mark the current trial as failed, for every output of a step."""
    for number in range(step.outputs):
        out, i = output(block, step.out + number * FIELDS), block.index
        out.value[i] = out.se[i] = out.lower[i] = out.upper[i] = out.p_value[i] = out.iterations[i] = nan
        out.truth[i] = out.df[i] = nan
        out.status[i], out.unconverged[i], out.malformed[i] = status, 0.0, 0.0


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
            number = put_numbers(block, step, number, part, truth)
            whole = whole and abs(value) < inf and abs(truth) != inf
        if not whole:  # a vector fails as one
            for i in range(first, min(number, step.outputs)):
                output(block, step.out + i * FIELDS).status[block.index] = FAILED
        return number

    def in_parts(block: Block, step: Step, number: int, result: Estimate) -> int:
        e, size = result, count_numbers(result.value) // 2
        lower, upper = _by_part(e.lower, size), _by_part(e.upper, size)
        df, p = _by_part(e.df, size), _by_part(e.p_value, size)
        value, se, truth = _by_part(e.value, size), _by_part(e.se, size), _by_part(e.truth + 0j, size)
        if _has_none(e.truth):
            return put(block, step, number, Estimate(value, se, lower, upper, df, p, e.converged, e.iterations))
        parts = Estimate(value, se, lower, upper, df, p, e.converged, e.iterations, truth=truth)
        return put(block, step, number, parts)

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
def fail_together(block: Block, step: Step) -> None:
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
        fail_together(block, step)
