"""Finding a likelihood's highest peak from the data alone: a climb, and wider scans if there are signs of a rival."""

from math import inf, sinh

import numpy as np

from estilab.compiler import inline, jitable, lean
from estilab.fit.climbing import GAVE_UP
from estilab.fit.derivatives import Local, Problem, new_local, value_at, value_beside
from estilab.fit.peaks import is_peak, levels_off
from estilab.fit.ridges import ascend
from estilab.kernels import forget_steps, steps_noted

# Each attempt of a search scans so far from zero, at up to so many points; one tries a ladder of magnitudes.
_REACHES, _POINTS, _LADDER = (0.0, 0.5, -0.5, 4.0, 0.0, -4.0, 100.0), (0, 512, 512, 2048, 0, 2048, 4096), 4
_LEAST_POINTS, _POINTS_A_LOBE = 48, 16
_GLANCE_POINTS, _PATH_POINTS = 6, 5
_EQUAL = 1e-6
_NOTICEABLE = 0.1  # a fall or a rise of the log-likelihood
_STRIDE, _STRIDES = 1.6, 14  # a look along an axis goes in growing steps, to some hundreds of standard errors


@lean
def _scan(problem: Problem, point: np.ndarray, attempt: int, lobes: np.ndarray, backwards: bool) -> None:
    """Choose a start, one coordinate at a time, more widely at each attempt. `lobes` are widths, or 0 if unknown.

    Going backwards it sets out from ones, since a parameter at 0, such as an amplitude, can hide all the others.
    """
    best, choice = -inf, 1.0
    for turn in range(3):
        guess = 1.0 if backwards else (0.0, 1.0, choice)[turn]  # the last turn returns to the better of the two
        for j in range(len(point)):
            low, high = problem.low[j], problem.high[j]
            inside = low < guess < high
            within = (low + high) / 2 if high - low < inf else low + 1 if low > -inf else high - 1
            point[j] = guess if inside else within
        value = value_at(problem, point)
        if value > best:
            best, choice = value, guess
    glance = True  # where no axis shows a rival
    for lobe in lobes:
        glance &= lobe == inf
    for turn in range(len(point) * (1 if glance or attempt == 0 or len(point) == 1 else 2)):
        j = (-1 - turn if backwards else turn) % len(point)
        low, high, chosen = problem.low[j], problem.high[j], point[j]
        bounded, ladder = high - low < inf, attempt == _LADDER or (attempt == 0 and best == -inf)
        count = min(16 << 2 * attempt, 16384) if bounded else 96 if ladder else _POINTS[attempt]
        if glance:
            count = _GLANCE_POINTS + attempt % 2
        elif lobes[j] and (bounded or not ladder):
            span = high - low if bounded else abs(_REACHES[attempt])
            count = int(min(count, _LEAST_POINTS + attempt + _POINTS_A_LOBE * span / lobes[j]))
        for i in range(count):
            share = (i + 0.5) / count
            if bounded:
                point[j] = low + (share + attempt * j * 0.382 / count) % 1 * (high - low)
            else:  # outward from zero or from the one bound, so that of equal peaks the nearest is found
                reach = sinh(60 * (share - 0.5)) / 1e3 if ladder else _REACHES[attempt] * share
                point[j] = low + abs(reach) if low > -inf else high - abs(reach) if high < inf else reach
            value = value_at(problem, point)
            if value > best:
                best, chosen = value, point[j]
        point[j] = chosen


@lean
def _look_around(problem: Problem, at: Local, f: float, lobes: np.ndarray, rival: np.ndarray) -> bool:
    """Whether the likelihood rises again along some axis. It notes how soon, and the highest point past a dip."""
    highest = -inf
    for j in range(len(at.point)):
        lobe = inf
        for sign in (-1.0, 1.0):
            distance, lowest, strides = 512 * at.h[j], f, 0
            for _ in range(_STRIDES + 12):  # much further along a plateau, only rounding would rise
                if strides == _STRIDES or not problem.low[j] <= at.point[j] + sign * distance <= problem.high[j]:
                    break
                value = value_beside(problem, at.point, j, sign * distance, j, 0.0)
                if value > lowest + _NOTICEABLE + 1e-9 * abs(lowest):
                    lobe = min(lobe, distance / _STRIDE)
                    if value > highest:
                        highest = value
                        for i in range(len(rival)):
                            rival[i] = at.point[i] + (sign * distance if i == j else 0.0)
                if value == -inf:
                    break
                lowest = min(lowest, value)
                strides += lowest < f - _NOTICEABLE
                distance *= _STRIDE if strides else 4.0
        lobes[j] = min(lobes[j], lobe) if lobes[j] else lobe
    return highest > -inf


@lean
def _leads_to(problem: Problem, at: Local, peak: np.ndarray) -> bool:
    """Whether the likelihood rises all along the line from the point to a peak, so that a climb can be spared."""
    before = -inf
    for i in range(_PATH_POINTS + 1):
        for j in range(len(peak)):
            at.trial[j] = at.point[j] + (peak[j] - at.point[j]) * i / _PATH_POINTS
        value = value_at(problem, at.trial)
        if not value >= before:
            return False
        before = value
    return True


@jitable
def summit(problem: Problem, at: Local, method: int, tolerance: float, limit: int) -> tuple[float, int, bool, bool]:
    """Climb from `at.point`. It returns the log-likelihood, the iterations, and if that is a peak, and smooth."""
    f, iterations, ending, shape = ascend(problem, at, method, tolerance, limit)
    if ending == GAVE_UP:
        return f, iterations, False, False
    converged, smooth = is_peak(problem, at, f, ending, shape)
    return f if smooth else max(f, value_at(problem, at.point)), iterations, converged, smooth


@lean
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Assigning a slice takes Numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@lean
def _copy_peak(source: Local, target: Local) -> None:
    """All that the estimates and their errors are read from."""
    _copy(source.point, target.point)
    _copy(source.h, target.h)
    for i in range(len(source.point)):
        _copy(source.factor[i], target.factor[i])


@inline
def _is_better(f: float, converged: bool, spent: bool, top: float, top_converged: bool, top_spent: bool) -> bool:
    """A peak beats a dead end, whose value may be all rounding. A climb that ran out of steps goes by its value."""
    if converged and not top_converged:
        return f > top - _EQUAL or not top_spent
    return f > top + _EQUAL and (converged or spent or not top_converged)


@jitable
def search(problem: Problem, at: Local, method: int, tolerance: float, limit: int) -> tuple[float, int, bool, bool]:
    """As `summit`. It keeps the highest peak of its attempts, which scan coarsely unless there are signs of a rival."""
    k, iterations, exhausted, rivals = len(at.point), 0, 0, False
    best, top, top_converged, top_smooth, top_exhausted = new_local(k), -inf, False, False, False
    rival, lobes = np.zeros(k), np.zeros(k)
    attempt, scans = -1, len(_REACHES)
    while attempt < (2 * scans if k > 1 else scans):
        attempt += 1
        settled = top_converged and not rivals
        if attempt == scans:  # between the scans forwards and those backwards, the rival itself
            if not rivals:
                break
            _copy(rival, at.point)
        elif settled and 0 < abs(_REACHES[attempt]) < 1:  # it would only find that peak again
            continue
        else:
            _scan(problem, at.point, attempt % (scans + 1), lobes, attempt > scans)
        if settled and _leads_to(problem, at, best.point):
            continue
        noted = steps_noted(problem.block)
        f, steps, converged, smooth = summit(problem, at, method, tolerance, limit)
        iterations, exhausted = iterations + steps, exhausted + (steps >= limit)
        earlier_peak = top_converged
        if _is_better(f, converged, steps >= limit, top, top_converged, top_exhausted):
            top, top_converged, top_smooth, top_exhausted = f, converged, smooth, steps >= limit
            _copy_peak(at, best)
            forget_steps(problem.block, 0, noted)
            if converged:
                _copy(at.point, rival)
                if (_look_around(problem, at, f, lobes, rival) or earlier_peak) and not rivals:
                    rivals, attempt = True, 0  # the scans so far were too coarse
            elif not rivals and levels_off(problem, at, f):  # as under separation: coarse scans will do
                for j in range(k):
                    lobes[j] = inf
        else:
            forget_steps(problem.block, noted, steps_noted(problem.block))
        if not rivals and (k == 1 if top_converged else exhausted == 2):  # one axis has been seen whole
            break
    _copy_peak(best, at)
    return top, iterations, top_converged, top_smooth
