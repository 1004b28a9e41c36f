"""Cox's (1972) proportional hazards, with Efron's (1977) or Breslow's (1974) treatment of ties.

Subjects are sorted from the last time to the first, so a sum over a risk set is a running sum. At one time the censored
come first. An event's sum then lies between the running sums before and after its tied events, at a share of the way.

Risks are relative to a shift. Where they span too much for floats, the subjects fall into stretches, each with its own.
"""

import math
from math import inf
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    Floats,
    Ints,
    Record,
    address_of,
    array_start,
    fma,
    inline,
    ints,
    keep_alive,
    lanes_below,
    lean,
    load,
    local_record,
    maximum,
    offset,
    pointer_cast,
    reals,
    store,
    total,
    where,
)
from estilab.compiler.forms import public
from estilab.compiler.lanes import greatest
from estilab.compiler.library.arguments import option
from estilab.compiler.library.sorting import order_of
from estilab.compiler.linking import MATRIX, NEW_VECTOR, VECTOR, address_of_stage
from estilab.compiler.maths import exp_bounded, log_positive, split_binary
from estilab.compiler.memory import scratch
from estilab.fit.regression.ascent import OBJECTIVE, USUAL, Height, climb
from estilab.fit.regression.inputs import check_event, design, events, times
from estilab.fit.regression.result import Fit, failure, success
from estilab.fit.regression.tables import (
    combine,
    dot,
    factor_shape,
    fitting,
    orthonormalise,
    padded,
    row,
    table_shape,
    weighted_products,
)

_ties_of = option("ties", "breslow", "efron")
# Rows after the basis. These have a place for each subject, and the others for each event, then k more for the means.
_ZERO, _EVENT, _RISK, _RUNNING, _SHARE, _INVERSE, _MEANS = range(7)
_WIDEST = 600.0  # span of the log risks in one stretch
_STILL_MOVING = 0.1  # the last step, in a log hazard. Where the likelihood is monotone, it is 0.5 or more
_UNRESOLVED = 1e12  # a variance along an axis, from which the curvature is mostly rounding


class RiskSets(Record):
    n: int
    count: int  # of the events
    k: int
    size: int  # of a row, which has room for n + 1
    basis: Floats
    before: Ints  # for each event, how many subjects precede its tied events
    after: Ints
    stretches: int
    subjects: Ints  # at which each stretch starts, and then where the last one ends
    events: Ints  # likewise
    shifts: Floats


_risk_sets, _new_risk_sets = pointer_cast(RiskSets.many), local_record(RiskSets)


@inline
def _named(sets: RiskSets, name: int) -> Floats:
    return offset(sets.basis, (sets.k + name) * sets.size)


@lean
def _find_stretches(sets: RiskSets, etas: Floats) -> None:
    most, least = reals(0.0), reals(0.0)
    for i in range(0, sets.size, LANES):
        most, least = maximum(load(etas, i), most), maximum(-load(etas, i), least)
    sets.shifts[0], count = greatest(most), 1
    sets.subjects[0] = sets.events[0] = 0
    if sets.shifts[0] + greatest(least) > _WIDEST:
        top, seen, count = -inf, 0, 0
        for e in range(sets.count):
            for i in range(seen, sets.after[e]):
                top = max(top, etas[i])
            if count == 0 or top > sets.shifts[count - 1] + _WIDEST:
                sets.subjects[count], sets.events[count], sets.shifts[count], count = seen, e, top, count + 1
            seen = sets.after[e]
    sets.stretches, sets.subjects[count], sets.events[count] = count, sets.after[sets.count - 1], sets.count


@inline
def _carried(sets: RiskSets, stretch: int) -> float:
    """What a risk is multiplied by, as it passes from the stretch before."""
    return math.exp(sets.shifts[stretch - 1] - sets.shifts[stretch]) if stretch else 0.0


@lean
def _sum_over_risk_sets(sets: RiskSets, values: Floats, out: Floats) -> None:
    """Of each subject's risk times its value. Two go at a time, to halve the chain of additions."""
    risks, running, shares, so_far = _named(sets, _RISK), _named(sets, _RUNNING), _named(sets, _SHARE), 0.0
    before, after = sets.before, sets.after
    for stretch in range(sets.stretches):
        start, stop = sets.subjects[stretch], sets.subjects[stretch + 1]
        so_far *= _carried(sets, stretch)
        for i in range(start, stop - 1, 2):
            first, second = risks[i] * values[i], risks[i + 1] * values[i + 1]
            running[i], running[i + 1], so_far = so_far, so_far + first, so_far + (first + second)
        if (stop - start) % 2:
            running[stop - 1], so_far = so_far, so_far + risks[stop - 1] * values[stop - 1]
        running[stop] = so_far
        for e in range(sets.events[stretch], sets.events[stretch + 1]):
            low = running[before[e]]
            out[e] = low + shares[e] * (running[after[e]] - low)


@lean
def _weigh_risks(sets: RiskSets) -> None:
    """Multiply each risk by the baseline's cumulative hazard, which makes it the subject's expected events."""
    jumps, risks, hazard = _named(sets, _RUNNING), _named(sets, _RISK), 0.0
    shares, inverses, before, after = _named(sets, _SHARE), _named(sets, _INVERSE), sets.before, sets.after
    for i in range(0, sets.size, LANES):
        store(jumps, i, 0.0)
    for stretch in range(sets.stretches - 1, -1, -1):
        start = sets.subjects[stretch]
        for e in range(sets.events[stretch], sets.events[stretch + 1]):
            jumps[after[e]] += shares[e] * inverses[e]
            if shares[e] < 1:
                jumps[before[e]] += (1 - shares[e]) * inverses[e]
        for i in range(sets.subjects[stretch + 1], start, -1):
            hazard += jumps[i]
            risks[i - 1] *= hazard
        hazard, jumps[start] = (hazard + jumps[start]) * _carried(sets, stretch), 0.0


@fitting(OBJECTIVE, allocates=False)
def _log_likelihood(subject: int, height: Height) -> int:
    sets = _risk_sets(subject)[0]
    k, size, risks, inverses = sets.k, sets.size, _named(sets, _RISK), _named(sets, _INVERSE)
    combine(sets.basis, k, size, height.point, _named(sets, _ZERO), risks)
    _find_stretches(sets, risks)
    linear, logs, at_risk = reals(0.0), reals(0.0), sets.after[sets.count - 1]
    for stretch in range(1, sets.stretches):
        for i in range(sets.subjects[stretch], sets.subjects[stretch + 1]):
            risks[i] -= sets.shifts[stretch] - sets.shifts[0]
    for i in range(0, size, LANES):
        shifted = load(risks, i) - sets.shifts[0]
        linear = fma(shifted, load(_named(sets, _EVENT), i), linear)
        store(risks, i, where(lanes_below(at_risk - i), exp_bounded(shifted), 0.0))
    _sum_over_risk_sets(sets, offset(sets.basis, -size), inverses)
    product = reals(1.0)
    for e in range(0, sets.count, LANES):
        sums = where(lanes_below(sets.count - e), load(inverses, e), 1.0)
        store(inverses, e, 1.0 / sums)
        power, product = split_binary(product * sums)
        logs += power
    height.value = total(linear - fma(logs, math.log(2.0), log_positive(product)))
    if not height.needed < height.value < inf:
        return 0
    for j in range(k):
        means = _named(sets, _MEANS + j)
        _sum_over_risk_sets(sets, offset(sets.basis, j * size), means)
        for e in range(0, sets.count, LANES):
            store(means, e, where(lanes_below(sets.count - e), load(means, e) * load(inverses, e), 0.0))
    _weigh_risks(sets)
    weighted_products(sets.basis, k, size, risks, height.curvature, k)
    for a in range(k):
        axis = offset(sets.basis, a * size)
        height.gradient[a] = dot(axis, _named(sets, _EVENT), size) - dot(axis, risks, size)
        for b in range(a + 1):
            height.curvature[a * k + b] -= dot(_named(sets, _MEANS + a), _named(sets, _MEANS + b), sets.count)
    return 0


_objective = address_of_stage(_log_likelihood)


@lean
def _arrange(sets: RiskSets, time: np.ndarray, event: np.ndarray, order: np.ndarray, is_efrons: int) -> None:
    """From `order`, which has the latest first. It moves each time's events after its censored subjects."""
    shares, happened, zeros = _named(sets, _SHARE), _named(sets, _EVENT), _named(sets, _ZERO)
    places, before, after, n = ints(array_start(order)), sets.before, sets.after, sets.n
    count, last, has_ties = 0, math.nan, False
    for i in range(n):  # a censored subject's entries are overwritten, which spares a branch
        subject = np.uint64(places[i])
        before[count], after[count], shares[count], happened[i], zeros[i] = i, i + 1, 1.0, event[subject], 0.0
        count, last, has_ties = count + int(event[subject]), time[subject], has_ties | (time[subject] == last)
    sets.count = count
    if not has_ties:
        return
    start = count = 0
    while start < n:
        stop, first = start + 1, start + (event[places[start]] == 0)
        while stop < n and time[places[stop]] == time[places[start]]:
            if event[places[stop]] == 0:
                places[first], places[stop], first = places[stop], places[first], first + 1
            stop += 1
        for i in range(start, stop):
            before[count], after[count], happened[i] = first, stop, i >= first
            shares[count] = (i + 1 - first) / (stop - first) if is_efrons else 1.0
            count += i >= first
        start = stop


@fitting(NEW_VECTOR(MATRIX, VECTOR, VECTOR, types.int64), python=True)
def _fit(X: np.ndarray, time: np.ndarray, event: np.ndarray, is_efrons: int) -> np.ndarray:
    n, k = X.shape
    table = padded(scratch(table_shape(2 * k + _MEANS + 6, n + 1)))
    factor, point = scratch(factor_shape(k + 1)), scratch((k + 1,))
    sets, backwards, is_known = _new_risk_sets(), table[0, :n], True
    sets.n, sets.k, sets.size, sets.basis = n, k, table.shape[1], row(table, 1)
    sets.before, sets.after = ints(_named(sets, _MEANS + k)), ints(_named(sets, _MEANS + k + 1))
    sets.subjects, sets.events = ints(_named(sets, _MEANS + k + 2)), ints(_named(sets, _MEANS + k + 3))
    sets.shifts = _named(sets, _MEANS + k + 4)
    for i in range(n):
        check_event(event[i])
        backwards[i], is_known = -time[i], is_known & (time[i] == time[i]) & (event[i] == event[i])
    if not is_known:
        return failure(k)
    order = order_of(backwards)
    _arrange(sets, time, event, order, is_efrons)
    for i in range(n):
        table[0, i] = 1.0
        for j in range(k):
            table[j + 1, i] = X[order[i], j]
    if not (sets.count and orthonormalise(table, factor, False)):
        return failure(k)
    for i in range(n):
        table[0, i] = 1.0
    for j in range(k):
        point[j] = 0.0
    summit = climb(_objective(), address_of(sets), point[:k], USUAL)
    if not summit.iterations:
        return failure(k)
    has_peak, moves = True, _named(sets, _RISK)
    combine(sets.basis, k, sets.size, row(summit.table, k), _named(sets, _ZERO), moves)
    for i in range(n):
        has_peak &= abs(moves[i]) < _STILL_MOVING
    for j in range(k):
        has_peak &= summit.table[j, j] < _UNRESOLVED
    numbers = success(factor, 1, array_start(point), summit.table, inf, summit.iterations, summit.value)
    keep_alive((table, point))
    return numbers if has_peak else failure(k)


@public("estilab.fit.cox")
def cox(X: Any, time: Any, event: Any, ties: str = "efron") -> Fit:
    """Log hazard ratios by Cox's partial likelihood. X has no intercept. `ties` is "efron" or "breslow".

    `event` is true where the time was seen, and false where it was censored.
    """
    matrix = design(X)
    return Fit(_fit(matrix, times(time, matrix), events(event, matrix), _ties_of(ties)))
