"""Whether a climb ended on a maximum: not on a ridge, a saddle, or a slope that only levels off."""

from math import inf, nan

import numpy as np

from estilab.kernels.climbing import ARRIVED, STALLED
from estilab.kernels.compiler import jitable, lean
from estilab.kernels.lanes import maximum, sqrt
from estilab.kernels.likelihood import STEP, Local, Problem, cross_terms, differentiate, height, height_beside
from estilab.kernels.linear import backward, cholesky


@lean
def _levels_off(problem: Problem, at: Local, f: float) -> bool:
    """Whether the likelihood falls towards zero but not away from it, in one parameter or all together."""
    k = len(at.point)
    for ray in range(k + (k > 1)):
        for factor in (1.1, 2.0, 1e-3):
            inside = True
            for j in range(k):
                at.trial[j] = at.point[j] * (factor if ray in (j, k) else 1.0)
                inside &= problem.low[j] <= at.trial[j] <= problem.high[j]
            fall = f - height(problem, at.trial) if inside else inf
            if factor < 1 and inside and fall > 1e-4:
                return True
            if fall > 1e-9:
                break
    return False


@jitable
def _remeasure(problem: Problem, at: Local, f: float, j: int) -> bool:
    """Along a ridge the curvature is a small difference of large terms, so take it again, directly.

    False if the ridge proves flat.
    """
    k, reach, fall = len(at.point), 3 * STEP, 2 * f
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
def _is_parabola(problem: Problem, at: Local, f: float, j: int, strictly: bool) -> bool:
    """Whether the fall well beyond h is what the curvature foretells."""
    far = 16 * at.h[j]
    if not problem.low[j] < at.point[j] - far < at.point[j] + far < problem.high[j]:
        return False
    expected = at.curvature[j, j] * far * far / 2
    ratio = (f - height_beside(problem, at.point, j, far, j, 0.0)) / expected
    if abs(ratio - 1) < 0.03 and not strictly:
        return True
    other = (f - height_beside(problem, at.point, j, -far, j, 0.0)) / expected
    return abs(ratio + other - 2) < 0.06 and abs(ratio - other) < 0.5


@lean
def _shifted(problem: Problem, at: Local, j: int, by: float) -> float:
    inside = problem.low[j] <= at.point[j] + by <= problem.high[j]
    return height_beside(problem, at.point, j, by, j, 0.0) if inside else -inf


@lean
def _polish(problem: Problem, at: Local, f: float) -> float:
    """Compass search, which needs no derivative, to finish at a kink."""
    for _ in range(50):
        before = f
        for j in range(len(at.point)):
            step = 1024 * at.h[j]
            for _ in range(200):
                up, down = _shifted(problem, at, j, step), _shifted(problem, at, j, -step)
                if maximum(up, down) > f + 1e-15 * abs(f):
                    at.point[j], f = at.point[j] + (step if up > down else -step), maximum(up, down)
                elif step < at.h[j] / 1024:
                    break
                else:
                    step /= 2
        if f < before + 1e-11:
            return f
    return nan


@lean
def _falls(problem: Problem, at: Local, f: float, j: int, sign: int) -> bool:
    """Whether the likelihood ever falls that way, or meets a bound."""
    for power in range(12):  # noqa: SIM110  (Numba compiles no generator here)
        if f - _shifted(problem, at, j, sign * at.h[j] * 16.0**power) > 1e-7:
            return True
    return False


@jitable
def is_peak(problem: Problem, at: Local, f: float, ending: int) -> tuple[bool, bool]:
    """Whether the point is a maximum, and whether it is smooth enough for standard errors.

    It may move the point onto a kink. With kinks in several parameters, no such search proves a maximum.
    """
    k, smooth, near_zero = len(at.point), ending != STALLED, False
    for j in range(k):
        smooth = smooth and _is_parabola(problem, at, f, j, ending != ARRIVED)
        near_zero |= abs(at.point[j]) < 160 * at.h[j]
    if (near_zero or not smooth) and _levels_off(problem, at, f):
        return False, False
    if smooth:
        cross_terms(problem, at, f, True)
        regular = cholesky(at.curvature, at.factor)
        for j in range(k if regular else 0):
            if at.factor[j, j] ** 2 < 0.02 * at.curvature[j, j]:
                regular &= _remeasure(problem, at, f, j)
        return regular, regular
    f, kinks, enclosed = _polish(problem, at, f), 0, True
    differentiate(problem, at, f)
    for j in range(k):
        reach = 16 * at.h[j]
        on_bound = not problem.low[j] < at.point[j] - reach < at.point[j] + reach < problem.high[j]
        kinks += not (on_bound or _is_parabola(problem, at, f, j, True))
        enclosed &= _falls(problem, at, f, j, 1) and _falls(problem, at, f, j, -1)
    return kinks <= 1 and enclosed and not _levels_off(problem, at, f), False
