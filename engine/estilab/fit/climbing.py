"""Up a log-likelihood, by safeguarded Newton steps, BFGS or the gradient."""

from math import inf

import numpy as np

from estilab.compiler import inline, jitable, lean, maximum, minimum, sqrt
from estilab.fit.derivatives import Local, Problem, cross_terms, differentiate, margin, value_at
from estilab.kernels import log_step
from estilab.kernels.linear import cholesky, solve

BFGS, NEWTON, GRADIENT = range(3)
ARRIVED, NEARLY, STALLED, GAVE_UP = range(4)
_ARMIJO = 1e-4
_HIDDEN = 10  # times the noise: a gain that values cannot confirm, though the gradient shows it


@lean
def factorise(at: Local) -> bool:
    """Whether the curvature is that of a peak. If not, its diagonal is raised until it is."""
    damping = 1e-3
    while not cholesky(at.curvature, at.factor) and damping < 1e12:
        for j in range(len(at.point)):
            at.curvature[j, j] = abs(at.curvature[j, j]) * (1 + damping)
        damping *= 4
    return damping == 1e-3


@inline
def _note(problem: Problem, at: Local, f: float) -> None:
    if not problem.turn.used:
        log_step(problem.block, f, at.point)


@lean
def _update_inverse(inverse: np.ndarray, moved: np.ndarray, change: np.ndarray, spare: np.ndarray) -> None:
    """The BFGS update (Nocedal and Wright, 6.17), skipped where the step shows no curvature."""
    k, along, across = len(moved), 0.0, 0.0
    for i in range(k):
        spare[i] = 0.0
        for j in range(k):
            spare[i] += inverse[i, j] * change[j]
        along, across = along + moved[i] * change[i], across + spare[i] * change[i]
    if not along > 0:
        return
    for i in range(k):
        for j in range(k):
            outer = (1 + across / along) * moved[i] * moved[j] - moved[i] * spare[j] - spare[i] * moved[j]
            inverse[i, j] += outer / along


@lean
def _line_search(problem: Problem, at: Local, direction: np.ndarray, f: float) -> float:
    """Halve the step until it gains enough (Armijo). Leaves the point in `at.trial`; −inf if none does.

    It stops just short of a bound: on one, as at an amplitude of 0, the other parameters may have no effect.
    """
    length = 1.0
    for _ in range(60):
        promised = 0.0
        for j in range(len(direction)):
            x, short = at.point[j], margin(at, f, j, at.gradient[j]) / 2
            low, high = minimum(x, problem.low[j] + short), maximum(x, problem.high[j] - short)
            at.trial[j] = minimum(maximum(x + length * direction[j], low), high)
            promised += at.gradient[j] * (at.trial[j] - at.point[j])
        if promised > 0:
            if promised < 2.0**-53 * abs(f):
                break
            value = value_at(problem, at.trial)
            hidden = promised < _HIDDEN * at.noise[0] and value > f - _HIDDEN * at.noise[0]
            if (value > f and value >= f + _ARMIJO * promised) or (hidden and length == 1):
                return value
        length /= 2
    return -inf


@jitable
def climb(problem: Problem, at: Local, method: int, tolerance: float, limit: int) -> tuple[float, int, int]:
    """Returns the log-likelihood reached, the iterations, and how it ended."""
    k, f = len(at.point), value_at(problem, at.point)
    if f == -inf:
        return f, 0, GAVE_UP
    inverse, direction, moved, change = np.zeros((k, k)), np.zeros(k), np.zeros(k), np.zeros(k)
    for j in range(k):
        if not at.h[j]:
            at.h[j] = 1e-4 * (abs(at.point[j]) if at.point[j] else sqrt(0.5))  # a round step may be a period
    afresh, concave, before = True, False, 0.0
    for iteration in range(limit + 1):
        _note(problem, at, f)
        differentiate(problem, at, f)
        for j in range(k):
            change[j] -= at.gradient[j]
            afresh |= not at.free[j]
        if method == BFGS and not afresh:
            _update_inverse(inverse, moved, change, direction)
        if method == NEWTON:
            cross_terms(problem, at, f, iteration > 0 and before < 1)
            concave = factorise(at)
            for j in range(k):
                direction[j] = at.gradient[j]
            solve(at.factor, direction)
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
            return f, iteration, ARRIVED
        if iteration == limit:
            break
        value = _line_search(problem, at, direction, f)
        # What is left after a Newton step is at most its length times the last contraction.
        is_last = concave and to_go < 1e-7 and to_go * to_go < tolerance**2 * before
        if value > -inf and (is_last or maximum(to_go, steepness) < _HIDDEN * at.noise[0]):
            for j in range(k):
                at.point[j] = at.trial[j]
            _note(problem, at, value)
            return value, iteration + 1, ARRIVED
        before = to_go
        if value == -inf and (afresh or steepness < 1e-8):  # rounding, or a kink, hides any further gain
            return f, iteration, NEARLY if to_go < 1e-4 else STALLED
        afresh = method != BFGS or value == -inf
        if value > -inf:
            for j in range(k):
                moved[j], change[j], at.point[j], f = at.trial[j] - at.point[j], at.gradient[j], at.trial[j], value
    return f, limit, GAVE_UP
