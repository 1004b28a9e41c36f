"""What follows from each trial's answer before it is tallied: other levels, tests, times, and which trials count."""

from math import inf, nan

from estilab.compiler import Floats, Ints, Lanes, fetch, floor, fma, inline, maximum, minimum, reals, where
from estilab.compiler.clock import nanoseconds
from estilab.estimates import Estimate
from estilab.kernels import FIELD, Block, Columns, Step, component, output, readers, series
from estilab.kernels.quantiles import quantile
from estilab.tally import ESTIMATE, ESTIMATED, FAILED, LEFT_OUT, TESTED

_VALUE, _SE, _LOWER, _UPPER, _P_VALUE = (FIELD[name] for name in ESTIMATE)
_TRUTH, _STATUS, _REJECTS, _DF = (FIELD[name] for name in ("truth", "status", "rejects", "df"))
_read_level, _read_common = fetch(readers(("int", "lookup"))), fetch(readers(("places", "int", "int")))


@inline
def _leaves_out(point: Lanes, value: Lanes, lower: Lanes, upper: Lanes) -> Lanes:
    """Beyond a tie, as in `tally.tie_tolerance`. The point's distance from the estimate stands for the spread."""
    spread, ulps = abs(value - point), 2.0**-50 * abs(point)
    tie = fma(2.0**-32, spread, where(lower == upper, ulps, minimum(2.0**-20 * spread, ulps)))
    return maximum(lower - point, point - upper) > tie


@inline
def _nearest(point: Lanes, to: Lanes, period: float) -> Lanes:
    """The whole periods by which a point must move, to lie nearest another."""
    return period * floor((to - point) / period + 0.5)


def leaves_out(answer: Columns, narrower: Columns, null: Lanes, side: float, period: float) -> Lanes:
    """1 where the interval rejects the null, 0 where it does not, and NaN where there is none.

    `side` is 1 if the alternative is greater, −1 if it is less, and else 0. A one-sided test goes by the `narrower`
    interval, unless the answer's own is open on that side.
    """
    value, lower, upper = component(answer, _VALUE), component(answer, _LOWER), component(answer, _UPPER)
    if side > 0:
        lower, upper = where(upper == inf, lower, component(narrower, _LOWER)), reals(inf)
    if side < 0:
        lower, upper = reals(-inf), where(lower == -inf, upper, component(narrower, _UPPER))
    point = null + _nearest(null, value, period) if period else reals(null)
    return where((lower <= upper) & (point == point), where(_leaves_out(point, value, lower, upper), 1.0, 0.0), nan)


def status_of_both(answer: Columns, narrower: Columns) -> Lanes:
    """An answer's status, or the failure of the run that its one-sided test needs."""
    status, other, p = component(answer, _STATUS), component(narrower, _STATUS), component(answer, _P_VALUE)
    is_open = (component(answer, _LOWER) == -inf) | (component(answer, _UPPER) == inf)
    return where(is_open | (p == p) | (status >= FAILED) | (other < FAILED), status, other)


def own_or(answer: Columns, truth: Lanes) -> Lanes:
    """A trial's own truth, or else that one."""
    return where(component(answer, _TRUTH) == component(answer, _TRUTH), component(answer, _TRUTH), truth)


def drawn_truth(truth: Lanes) -> Lanes:
    """Infinity fails the trial, where NaN would stand for the row's truth."""
    return where(truth == truth, truth, inf)


def own_or_drawn(answer: Columns, truth: Lanes) -> Lanes:
    own = component(answer, _TRUTH)
    return where(own == own, own, where(truth == truth, truth, inf))


def drop_fixed_ends(out: Columns, marks: Columns, only_test: bool) -> None:
    """Mark an interval that came with its ends, and blank it and its test. With `only_test`, its level is right."""
    lower, upper, p = component(out, _LOWER), component(out, _UPPER), component(out, _P_VALUE)
    is_given = (component(out, _DF) != component(out, _DF)) & (lower < upper)
    is_fixed = is_given & ((upper - lower < inf) & (p != p) if only_test else (lower > -inf) | (upper < inf))
    marks[0] = where(is_fixed, 1.0, 0.0)
    out[_REJECTS] = where(is_fixed, nan, component(out, _REJECTS))
    if not only_test:
        out[_LOWER], out[_UPPER] = where(is_fixed, nan, lower), where(is_fixed, nan, upper)


def unchanged(numbers: Lanes) -> Lanes:
    return numbers


def demand_truth(answer: Columns) -> Lanes:
    """The status of an estimate whose target the model does not know."""
    status, truth = component(answer, _STATUS), component(answer, _TRUTH)
    return where((status == ESTIMATED) & (truth != truth), FAILED, status)


def wrap(out: Columns, truth: Lanes, period: float) -> None:
    """Move an estimate and its interval by whole periods, to lie nearest the truth."""
    turns = _nearest(truth, component(out, _VALUE), period)
    for field in (_VALUE, _LOWER, _UPPER):
        out[field] = component(out, field) - turns


def covers_and_rejects(answer: Columns, truth: Lanes, alpha: float) -> tuple[Lanes, Lanes]:
    """Each is 1 or 0, or NaN where the trial does not count towards that rate."""
    value, lower, upper = component(answer, _VALUE), component(answer, _LOWER), component(answer, _UPPER)
    status, p = component(answer, _STATUS), component(answer, _P_VALUE)
    is_estimate = (status == ESTIMATED) & (abs(value - truth) < inf)
    covers = where(_leaves_out(reals(truth), value, lower, upper), 0.0, 1.0)
    rejects = where(p == p, where(p <= alpha, 1.0, 0.0), component(answer, _REJECTS))
    return where(is_estimate & (lower <= upper), covers, nan), where(is_estimate | (status == TESTED), rejects, nan)


def less_reference(own: Columns, reference: Columns) -> tuple[Lanes, Lanes]:
    return component(own, 0) - component(reference, 0), component(own, 1) - component(reference, 1)


def with_normal_interval(answer: Columns) -> Estimate:
    """A formula's answer again, at its step's level."""
    return Estimate(component(answer, _VALUE), component(answer, _SE))


def at_level(block: Block, step: Step) -> int:
    """A stage that copies an output, or leaves it in place, with the intervals that se implies at another level."""
    quantiles: Floats
    first, quantiles = _read_level(block, step.slots, 0, 0)
    for field in range(0 if first == step.out else len(output(block, first)) - 1):
        source, target = series(block, first + field), series(block, step.out + field)
        for i in range(block.at, block.at + block.count):
            target[i] = source[i]
    out, df, reach = output(block, step.out), nan, nan
    for i in range(block.at, block.at + block.count):
        if out.df[i] == out.df[i]:
            if out.df[i] != df:
                df, reach = out.df[i], quantile(quantiles, block.t_quantile, out.df[i])
            out.lower[i], out.upper[i] = out.value[i] - reach * out.se[i], out.value[i] + reach * out.se[i]
    return 0


def keep_common(block: Block, step: Step) -> int:
    """A stage that leaves out, for all the outputs, the trials that any of the first few fails.

    Each output is its first series, and whether it is a formula's. The step's own series mark what each has lost.
    """
    outputs: Ints
    outputs, count, deciding = _read_common(block, step.slots, 0, 0)
    for i in range(block.at, block.at + block.count):
        is_common = True
        for number in range(count):
            out = output(block, outputs[2 * number])
            if outputs[2 * number + 1]:
                out.status[i] = ESTIMATED
            if out.status[i] == ESTIMATED and (not abs(out.value[i]) < inf or abs(out.truth[i]) == inf):
                out.status[i] = FAILED
            is_common &= number >= deciding or out.status[i] < FAILED
        for number in range(count):
            status = output(block, outputs[2 * number]).status
            is_lost = status[i] < FAILED and not is_common
            status[i], series(block, step.out + number)[i] = LEFT_OUT if is_lost else status[i], is_lost
    return 0


def start_clock(block: Block, step: Step) -> int:
    block.clock = nanoseconds()
    return 0


def stop_clock(block: Block, step: Step) -> int:
    """A stage that writes the seconds of the current trial, or with `outputs` shares them among the block's trials."""
    seconds, out = (nanoseconds() - block.clock) * 1e-9, series(block, step.out)
    if not step.outputs:
        out[block.index] = seconds
    for i in range(block.at, block.at + block.count * step.outputs):
        out[i] = seconds / block.count
    return 0


def add(one: Lanes, other: Lanes) -> Lanes:
    return one + other
