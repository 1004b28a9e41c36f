"""The numerical MLE of one data set: a start, a climb, and standard errors for every target."""

from math import inf, nan, sinh

import numpy as np

from estilab.estimates import Estimate
from estilab.kernels.arguments import reader
from estilab.kernels.block import FIELDS, Block, Step, inner, output, series
from estilab.kernels.climbing import GAVE_UP, STALLED
from estilab.kernels.compiler import inline, lean
from estilab.kernels.lanes import maximum, minimum, sqrt
from estilab.kernels.likelihood import Local, Problem, height, new_local, unturned
from estilab.kernels.linear import forward
from estilab.kernels.memory import call, floats
from estilab.kernels.peaks import ROUGH, is_peak
from estilab.kernels.ridges import ascend
from estilab.kernels.trial_stages import put_numbers

SEARCH, FROM_SERIES, FROM_WORDS = range(3)
# Each attempt of a search scans so far from zero, at so many points; one tries a ladder of magnitudes.
_REACHES, _POINTS, _LADDER = (0.0, 0.5, -0.5, 4.0, 0.0, -4.0, 100.0), (0, 512, 512, 2048, 0, 2048, 4096), 4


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
                point[j] = low + (share + attempt * j * 0.382 / count) % 1 * (high - low)
            else:  # outward from zero or from the one bound, so that of equal peaks the nearest is found
                reach = sinh(60 * (share - 0.5)) / 1e3 if ladder else _REACHES[attempt] * share
                point[j] = low + abs(reach) if low > -inf else high - abs(reach) if high < inf else reach
            value = height(problem, point)
            if value > best:
                best, chosen = value, point[j]
        point[j] = chosen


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
    """A stage. A search keeps its highest peak, and widens until that is above the truth's likelihood.

    On real data there is no truth to cut it short, so it makes every attempt.
    """
    places, true_places, low, high, starts, origin, method, tolerance, limit = _read_maximise(block, step.slots, 0, 0)
    k, problem, words = len(places), Problem(block, step, places, low, high, unturned()), floats(block.cell)
    at = new_local(k)
    for j in range(k):
        place = int(true_places[j] if origin == SEARCH else starts[j])
        start = series(block, place)[block.index] if origin == FROM_SERIES else words[place]
        at.point[j] = minimum(high[j], maximum(low[j], start))
    to_beat, known = height(problem, at.point) - 1e-6 if origin == SEARCH else -inf, at.point[0] == at.point[0]
    best, top, f, iterations, ending, shape = at.point.copy(), -inf, -inf, 0, GAVE_UP, ROUGH
    for attempt in range(len(_REACHES) + 1):
        if attempt == len(_REACHES):
            for j in range(k):
                at.point[j] = best[j]
        elif origin == SEARCH:
            _scan(problem, at.point, attempt)
        f, steps, ending, shape = ascend(problem, at, method, tolerance, limit)
        iterations += steps
        if origin != SEARCH or (known and (steps >= limit or (f >= to_beat - (ending == STALLED) and f > -inf))):
            break
        for j in range(k if f > top + 1e-6 else 0):
            best[j] = at.point[j]
        top = maximum(f, top)
    converged = smooth = False
    if ending != GAVE_UP:
        converged, smooth = is_peak(problem, at, f, ending, shape)
        converged &= f >= to_beat or height(problem, at.point) >= to_beat
    _report(problem, at, converged, smooth, iterations)
    return 0
