"""The numerical maximum of a log-likelihood, by BFGS, safeguarded Newton or gradient ascent.

Derivatives are central differences. Steps and tolerances are in units of each parameter's
standard error, read from the curvature, so that no scaling is asked of the user.
"""

from math import inf, nan, sinh
from typing import NamedTuple

import numpy as np

from estilab.estimates import Estimate
from estilab.kernels.arguments import reader
from estilab.kernels.block import FIELDS, Block, Step, inner, log_step, output, series
from estilab.kernels.compiler import inline, jitable, lean
from estilab.kernels.lanes import maximum, minimum, sqrt
from estilab.kernels.linear import backward, cholesky, forward, solve
from estilab.kernels.memory import call, floats
from estilab.kernels.trial_stages import put_numbers

BFGS, NEWTON, GRADIENT = range(3)
SEARCH, FROM_SERIES, FROM_WORDS = range(3)
_STEP = 1e-3  # of a difference: its bias and its rounding are both near 1e-7 standard errors
_ARMIJO = 1e-4
# Each attempt of a search scans so far from zero, at so many points; one tries a ladder of magnitudes.
_REACHES, _POINTS, _LADDER = (0.0, 0.5, -0.5, 4.0, 0.0, -4.0, 100.0), (0, 512, 512, 2048, 0, 2048, 4096), 4


class Problem(NamedTuple):
    """The step's first inner step is the log-likelihood, and reads the point from `places` of the cell."""

    block: Block
    step: Step
    places: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Local(NamedTuple):
    """What is known at the current point."""

    point: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray  # minus the Hessian
    h: np.ndarray
    free: np.ndarray  # 0 for a parameter that is pressed against its bound
    trial: np.ndarray
    factor: np.ndarray


@lean
def height(problem: Problem, point: np.ndarray) -> float:
    block, likelihood = problem.block, inner(problem.step, 0)
    for j in range(len(point)):
        floats(block.cell)[int(problem.places[j])] = point[j]
    call(likelihood.stage, block, likelihood)
    value = series(block, likelihood.out)[block.index]
    return value if abs(value) < inf else -inf


@lean
def _moved(problem: Problem, point: np.ndarray, i: int, by_i: float, j: int, by_j: float) -> float:
    old_i, old_j = point[i], point[j]
    point[i] += by_i
    point[j] += by_j
    value = height(problem, point)
    point[i], point[j] = old_i, old_j
    return value


@lean
def _differentiate(problem: Problem, at: Local, f: float) -> None:
    """The gradient and the curvature's diagonal. Each h adapts until f falls by about _STEP² over it."""
    wanted = _STEP**2 * maximum(1.0, sqrt(abs(f) * 1e-4))
    for j in range(len(at.point)):
        x, slope, bend = at.point[j], 0.0, 0.0
        ceiling = (problem.high[j] - problem.low[j]) / 4
        for attempt in range(12):
            h = (x + minimum(maximum(at.h[j], abs(x) * 1e-15), ceiling)) - x
            side = 1 if x - h < problem.low[j] else -1 if x + h > problem.high[j] else 0
            up = _moved(problem, at.point, j, (side + 1) * h, j, 0.0) if side >= 0 else f
            down = _moved(problem, at.point, j, (side - 1) * h, j, 0.0) if side <= 0 else f
            middle = _moved(problem, at.point, j, side * h, j, 0.0) if side else f
            fall = 2 * middle - up - down
            if not abs(fall) < inf:
                at.h[j] = ceiling = h / 8
                continue
            bend = fall / (h * h)
            slope = (up - down) / (2 * h) + side * h * bend
            at.h[j] = h
            if wanted / 16 < abs(fall) < wanted * 16 or attempt == 11 or (h >= ceiling and abs(fall) < wanted):
                break
            at.h[j] = h * minimum(maximum(sqrt(wanted / abs(fall)), 1e-3), 30.0)
        pressed = (x <= problem.low[j] and slope < 0) or (x >= problem.high[j] and slope > 0)
        at.free[j], at.gradient[j] = not pressed, 0.0 if pressed else slope
        at.curvature[j, j] = bend if bend != 0 and not pressed else wanted / at.h[j] ** 2


@lean
def _cross_terms(problem: Problem, at: Local, f: float, central: bool) -> None:
    """The curvature off its diagonal. Far from the peak a difference on one side does, at half the cost."""
    for i in range(len(at.point)):
        for j in range(i):
            term = 0.0
            if at.free[i] and at.free[j]:
                a, b = at.h[i], at.h[j]
                fall = f - _moved(problem, at.point, i, a, j, b)
                if central:
                    fall += f - _moved(problem, at.point, i, -a, j, -b)
                else:
                    fall = 2 * (fall + at.gradient[i] * a + at.gradient[j] * b)
                term = (fall - at.curvature[i, i] * a * a - at.curvature[j, j] * b * b) / (2 * a * b)
            at.curvature[i, j] = at.curvature[j, i] = term if abs(term) < inf else 0.0


@lean
def _newton_direction(at: Local, direction: np.ndarray) -> None:
    """Where the curvature is not that of a peak, its diagonal is raised until it is."""
    k, damping = len(direction), 1e-3
    while not cholesky(at.curvature, at.factor) and damping < 1e12:
        for j in range(k):
            at.curvature[j, j] = abs(at.curvature[j, j]) * (1 + damping)
        damping *= 4
    for j in range(k):
        direction[j] = at.gradient[j]
    solve(at.factor, direction)


@lean
def _update_inverse(inverse: np.ndarray, moved: np.ndarray, change: np.ndarray, spare: np.ndarray) -> None:
    """The BFGS update (Nocedal and Wright, 6.17), skipped where the step shows no curvature."""
    k, along, across = len(moved), 0.0, 0.0
    for i in range(k):
        spare[i] = 0.0
        for j in range(k):
            spare[i] += inverse[i, j] * change[j]
        along, across = along + moved[i] * change[i], across + spare[i] * change[i]
    for i in range(k if along > 0 else 0):
        for j in range(k):
            outer = (1 + across / along) * moved[i] * moved[j] - moved[i] * spare[j] - spare[i] * moved[j]
            inverse[i, j] += outer / along


@lean
def _line_search(problem: Problem, at: Local, direction: np.ndarray, f: float) -> float:
    """Halve the step until it gains enough (Armijo). Leaves the point in `at.trial`; −inf if none does."""
    length = 1.0
    for _ in range(60):
        promised = 0.0
        for j in range(len(direction)):
            at.trial[j] = minimum(maximum(at.point[j] + length * direction[j], problem.low[j]), problem.high[j])
            promised += at.gradient[j] * (at.trial[j] - at.point[j])
        if promised > 0:
            if promised < 2.0**-53 * abs(f):
                break
            value = height(problem, at.trial)
            if value > f and value >= f + _ARMIJO * promised:
                return value
        length /= 2
    return -inf


@jitable
def _climb(problem: Problem, at: Local, method: int, tolerance: float, limit: int) -> tuple[float, int, bool]:
    """Returns the height reached, the iterations, and whether the point stopped moving."""
    k, f = len(at.point), height(problem, at.point)
    inverse, direction, moved, change = np.zeros((k, k)), np.zeros(k), np.zeros(k), np.zeros(k)
    for j in range(k):
        at.h[j] = 1e-4 * (abs(at.point[j]) if at.point[j] else 1.0)
    afresh, before = True, 0.0
    for iteration in range(limit + 1 if f > -inf else 0):
        log_step(problem.block, f, at.point)
        _differentiate(problem, at, f)
        for j in range(k):
            change[j] -= at.gradient[j]
            afresh |= not at.free[j]
        if method == BFGS and not afresh:
            _update_inverse(inverse, moved, change, direction)
        if method == NEWTON:
            _cross_terms(problem, at, f, iteration > 0 and before < 1)
            _newton_direction(at, direction)
        to_go = steepness = 0.0
        for i in range(k):
            if method != NEWTON:
                direction[i] = 0.0
                for j in range(k):
                    if afresh:
                        inverse[i, j] = (i == j) / abs(at.curvature[i, i])
                    direction[i] += inverse[i, j] * at.gradient[j]
            to_go += direction[i] * at.gradient[i]
            steepness += at.gradient[i] ** 2 / abs(at.curvature[i, i])
        if maximum(to_go, steepness) < tolerance**2:
            return f, iteration, True
        if iteration == limit:
            break
        value = _line_search(problem, at, direction, f)
        if method == NEWTON and value > -inf and to_go < 1e-7 and to_go * to_go < tolerance**2 * before:
            for j in range(k):  # what is left after this step is at most its length times the last contraction
                at.point[j] = at.trial[j]
            log_step(problem.block, value, at.point)
            return value, iteration + 1, True
        before = to_go
        if value == -inf and (afresh or steepness < 1e-8):  # rounding, or a kink, hides any further gain
            return f, iteration, to_go < 1e-4
        afresh = method != BFGS or value == -inf
        for j in range(k if value > -inf else 0):
            moved[j], change[j], at.point[j], f = at.trial[j] - at.point[j], at.gradient[j], at.trial[j], value
    return f, limit if f > -inf else 0, False


@lean
def _scan(problem: Problem, point: np.ndarray, attempt: int) -> None:
    """Choose a start without knowing the truth, one coordinate at a time, more widely at each attempt."""
    best, choice = -inf, 1.0
    for turn in range(3):
        guess = (0.0, 1.0, choice)[turn]  # the last turn returns to the better of the two
        for j in range(len(point)):
            low, high = problem.low[j], problem.high[j]
            inside = low < guess < high
            point[j] = (
                guess if inside else (low + high) / 2 if high - low < inf else low + 1 if low > -inf else high - 1
            )
        value = height(problem, point)
        if value > best:
            best, choice = value, guess
    for turn in range(len(point) * (1 + (attempt > 0 and len(point) > 1))):
        j = turn % len(point)
        low, high, chosen = problem.low[j], problem.high[j], point[j]
        ladder = attempt == _LADDER or (attempt == 0 and best == -inf)
        count = min(16 << 2 * attempt, 16384) if high - low < inf else 96 if ladder else _POINTS[attempt]
        for i in range(count):
            share = (i + 0.5) / count
            if high - low < inf:
                point[j] = low + share * (high - low)
            else:  # outward from zero or from the one bound, so that of equal peaks the nearest is found
                reach = sinh(60 * (share - 0.5)) / 1e3 if ladder else _REACHES[attempt] * share
                point[j] = low + abs(reach) if low > -inf else high - abs(reach) if high < inf else reach
            value = height(problem, point)
            if value > best:
                best, chosen = value, point[j]
        point[j] = chosen


@jitable
def _remeasure(problem: Problem, at: Local, f: float, j: int) -> bool:
    """Along a ridge the curvature is a small difference of large terms, so take it again, directly.

    False if the ridge proves flat.
    """
    k, reach, fall = len(at.point), 3 * _STEP, 2 * f
    along = np.zeros(k)
    along[j] = reach
    backward(at.factor, along)
    for sign in (-1, 1):
        for i in range(k):
            at.trial[i] = at.point[i] + sign * along[i]
        fall -= height(problem, at.trial)
    for i in range(j, k):
        at.factor[i, j] *= sqrt(fall) / reach
    return 0.25 < fall / reach**2 < 4


@lean
def _levels_off(problem: Problem, at: Local, f: float) -> bool:
    """Whether the likelihood falls towards zero but not away from it, in one parameter or all together."""
    k = len(at.point)
    for ray in range(k + (k > 1)):
        for factor in (1.1, 2.0, 0.0):
            inside = True
            for j in range(k):
                at.trial[j] = at.point[j] * (factor if ray in (j, k) else 1.0)
                inside &= problem.low[j] <= at.trial[j] <= problem.high[j]
            fall = f - height(problem, at.trial) if inside else inf
            if factor == 0 and inside and fall > 1e-4:
                return True
            if fall > 1e-9:
                break
    return False


@jitable
def _is_peak(problem: Problem, at: Local, f: float) -> tuple[bool, bool]:
    """Whether the point is a maximum, and whether it is smooth enough for standard errors.

    Where the likelihood only levels off, as under separation, it falls far faster than a parabola.
    """
    smooth = parabolic = True
    for j in range(len(at.point)):
        far = 16 * at.h[j]
        if problem.low[j] < at.point[j] - far and at.point[j] + far < problem.high[j]:
            expected = at.curvature[j, j] * far * far
            ratio = 2 * (f - _moved(problem, at.point, j, far, j, 0.0)) / expected
            if not (0.9 < ratio < 1.1 and abs(at.point[j]) > 10 * far):
                parabolic, ratio = False, ratio / 2 + (f - _moved(problem, at.point, j, -far, j, 0.0)) / expected
            if ratio <= 0 or 4 < ratio < inf:
                return False, False
            smooth &= 0.5 < ratio < inf
        else:
            smooth = parabolic = False
    if not parabolic and _levels_off(problem, at, f):
        return False, False
    _cross_terms(problem, at, f, True)
    regular = cholesky(at.curvature, at.factor)
    for j in range(len(at.point) if regular and smooth else 0):
        if at.factor[j, j] ** 2 < 0.02 * at.curvature[j, j]:
            regular &= _remeasure(problem, at, f, j)
    return regular or not smooth, regular and smooth


@inline
def _target(problem: Problem, target: Step, point: np.ndarray, component: int) -> float:
    for j in range(len(point)):
        floats(problem.block.cell)[int(problem.places[j])] = point[j]
    call(target.stage, problem.block, target)
    return output(problem.block, target.out + component * FIELDS).value[problem.block.index]


@lean
def _report(problem: Problem, at: Local, converged: bool, smooth: bool, iterations: int) -> None:
    """Write the parameters, then the further inner steps' targets, with errors by the delta method."""
    block, step, k, slopes = problem.block, problem.step, len(at.point), at.trial
    for number in range(k):
        for j in range(k):
            slopes[j] = j == number
        se = sqrt(forward(at.factor, slopes)) if smooth else nan
        put_numbers(block, step, number, Estimate(at.point[number], se, converged=converged, iterations=iterations))
    number = k
    for which in range(1, step.inner_count):
        target = inner(step, which)
        for component in range(target.outputs):
            for j in range(k if smooth else 0):
                x = at.point[j]
                at.point[j] = x + at.h[j]
                up = _target(problem, target, at.point, component)
                at.point[j] = x - at.h[j]
                slopes[j] = (up - _target(problem, target, at.point, component)) / (2 * at.h[j])
                at.point[j] = x
            se = sqrt(forward(at.factor, slopes)) if smooth else nan
            value = _target(problem, target, at.point, component)
            number = put_numbers(block, step, number, Estimate(value, se, converged=converged, iterations=iterations))


MAXIMISE_KINDS = (*["array1"] * 5, "int", "int", "float", "int")
_read_maximise = reader(MAXIMISE_KINDS)


def maximise(block: Block, step: Step) -> int:
    """A stage. With no start given, the truth's likelihood only tells when a search has missed the top."""
    places, true_places, low, high, starts, origin, method, tolerance, limit = _read_maximise(block, step.slots, 0, 0)
    k, problem, words = len(places), Problem(block, step, places, low, high), floats(block.cell)
    at = Local(np.zeros(k), np.zeros(k), np.zeros((k, k)), np.zeros(k), np.zeros(k), np.zeros(k), np.zeros((k, k)))
    to_beat, f, iterations, converged = -inf, -inf, 0, False
    if origin == SEARCH:
        for j in range(k):
            at.point[j] = words[int(true_places[j])]
        to_beat = height(problem, at.point) - 1e-6
    for attempt in range(len(_REACHES)):
        if origin == SEARCH:
            _scan(problem, at.point, attempt)
        for j in range(k if origin != SEARCH else 0):
            start = series(block, int(starts[j]))[block.index] if origin == FROM_SERIES else words[int(starts[j])]
            at.point[j] = minimum(high[j], maximum(low[j], start))
        f, steps, converged = _climb(problem, at, method, tolerance, limit)
        iterations += steps
        if origin != SEARCH or (f >= to_beat and f > -inf) or steps == limit:
            break
    smooth = False
    converged &= f >= to_beat
    if converged:
        converged, smooth = _is_peak(problem, at, f)
    _report(problem, at, converged, smooth, iterations)
    return 0


PROBE_KINDS = ("array1", "array1", "table")
_read_probe = reader(PROBE_KINDS)


def probe(block: Block, step: Step) -> int:
    """A stage: the log-likelihood at the truth plus each row of a table, into one series each.

    The table starts with its count of rows.
    """
    places, true_places, offsets = _read_probe(block, step.slots, 0, 0)
    k, problem = len(places), Problem(block, step, places, places, places)
    point = np.empty(k)
    for row in range(int(offsets[0])):
        for j in range(k):
            point[j] = floats(block.cell)[int(true_places[j])] + offsets[1 + row * k + j]
        series(block, step.out + row)[block.index] = height(problem, point)
    return 0
