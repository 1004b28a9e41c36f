"""Finishing a climb where differences along the parameters mislead: under rounding noise, or on a ridge.

On a ridge the curvature is a small difference of large terms. Along axes in which it is near the
identity it can be measured directly, so the climb goes on in those.
"""

from math import inf

import numpy as np

from estilab.compiler import array_start, jitable, keep_alive, lean, sqrt
from estilab.fit import derivatives
from estilab.fit.climbing import ARRIVED, GAVE_UP, NEARLY, NEWTON, climb, factorise
from estilab.fit.derivatives import Local, Problem, Turn, cross_terms, differentiate, value_beside, wanted_fall
from estilab.fit.peaks import FLAT, ROUGH, ROUND, fall_ratio, is_smooth, levels_off
from estilab.kernels import log_step
from estilab.kernels.linear import backward, cholesky

_TURNS = 5
_STINT = 50  # iterations, after which Newton's method is taken to be in trouble


@lean
def _is_round(at: Local, f: float) -> bool:
    """Whether the parameters are so loosely tied that `at.factor`, which this fills, can be trusted."""
    least, fine = max(0.02, 300 * at.noise[0] / wanted_fall(at, f)), cholesky(at.curvature, at.factor)
    for j in range(len(at.point)):
        fine &= at.factor[j, j] ** 2 >= least * at.curvature[j, j]
    return fine


@lean
def _is_rough(problem: Problem, at: Local, f: float) -> bool:
    """As at a kink or a bound."""
    differentiate(problem, at, f)
    for j in range(len(at.point)):  # noqa: SIM110  (Numba compiles no generator here)
        if not is_smooth(problem, at, f, j):
            return True
    return False


@lean
def _compose(factor: np.ndarray, more: np.ndarray, axes: np.ndarray) -> None:
    """Multiply one lower triangle by another, and make each row of `axes` a step of one standard error."""
    k = len(factor)
    for i in range(k):
        for j in range(i + 1):
            entry = 0.0
            for m in range(j, i + 1):
                entry += factor[i, m] * more[m, j]
            factor[i, j] = entry
    for i in range(k):
        for j in range(k):
            axes[i, j] = i == j
        backward(factor, axes[i])


@lean
def _steepness(turned: Problem, own: Local, f: float) -> float:
    """The falls over a unit step each way along every axis. A ridge that bends away from an axis adds to them."""
    falls = 0.0
    for j in range(len(own.point)):
        up, down = value_beside(turned, own.point, j, 1.0, j, 0.0), value_beside(turned, own.point, j, -1.0, j, 0.0)
        falls += abs(2 * f - up - down)
    return falls


@lean
def _straighten(turned: Problem, own: Local, f: float) -> None:
    """Choose which parameters move by factors. That straightens a ridge along which a product is fixed."""
    k, turn, least = len(own.point), turned.turn, _steepness(turned, own, f)
    for trial in range(k + 1):  # all of them, and then each
        if least < 2 * k:
            break
        for undo in range(2):
            for j in range(k):
                if trial in (0, j + 1):
                    turn.geometric[j] = turn.origin[j] != 0 and not turn.geometric[j]
            falls = inf if undo else _steepness(turned, own, f)
            if falls < least:
                least = falls
                break


@jitable
def _along_ridge(problem: Problem, at: Local, f: float, tolerance: float, limit: int) -> tuple[float, int, int, int]:
    k, before, iterations, ending, regular = len(at.point), f, 0, GAVE_UP, False
    own, factor, axes, endless = derivatives.new_local(k), np.eye(k), np.eye(k), np.full(k, inf)
    geometric, low, high = np.zeros(k), array_start(problem.low), array_start(problem.high)
    turn = Turn(True, array_start(at.point), array_start(axes), array_start(geometric), low, high)
    turned = Problem(problem.block, problem.step, problem.series, problem.places, -endless, endless, turn)
    factorise(at)
    _compose(factor, at.factor, axes)
    for _ in range(_TURNS):
        own.noise[0] = at.noise[0]
        _straighten(turned, own, f)
        f, steps, ending = climb(turned, own, NEWTON, tolerance, min(limit, _STINT))
        iterations += steps
        own.noise[0] = at.noise[0] = derivatives.noise(turned, own, f)
        differentiate(turned, own, f)
        cross_terms(turned, own, f, True)
        regular = ending in (ARRIVED, NEARLY)
        for j in range(k):  # a bent ridge adds a term in the step's fourth power, and a flat one has only that
            ratio = (fall_ratio(turned, own, f, j, 3.0) + fall_ratio(turned, own, f, j, -3.0)) / 2
            regular &= 0.8 < ratio < 3
            own.curvature[j, j] *= derivatives.extrapolated(ratio, 1.0, 3.0) if regular else 1.0
        regular = regular and _is_round(own, f)
        for j in range(k):
            x = derivatives.shifted(turn, j, own.point)
            for i in range(k):
                factor[j, i] *= at.point[j] / x if geometric[j] else 1.0
            at.point[j] = x
        for j in range(k):
            own.point[j] = own.h[j] = 0.0
        factorise(own)
        _compose(factor, own.factor, axes)
        is_settled = True  # until the axes are nearly the curvature's own, its errors are magnified
        for j in range(k):
            is_settled &= 0.5 < own.factor[j, j] ** 2 < 2 and own.curvature[j, j] < 2
        if regular and is_settled:
            break
    reach = max(0.03, sqrt(100 * at.noise[0]))
    for j in range(k):  # so many standard errors should cost half their square either way, but not on a plateau
        for sign in (-1.0, 1.0):
            regular &= 0.05 < (f - value_beside(turned, own.point, j, sign * reach, j, 0.0)) / reach**2 < 500
    keep_alive(geometric)
    differentiate(problem, at, f)
    for i in range(k):
        for j in range(k):
            at.factor[i, j] = factor[i, j]
    if f > before:
        log_step(problem.block, f, at.point)
    return f, iterations, ending, ROUND if regular else FLAT


@jitable
def ascend(problem: Problem, at: Local, method: int, tolerance: float, limit: int) -> tuple[float, int, int, int]:
    """As `climb`, and also the shape where it ended. If that is ROUND, `at.factor` is that of the curvature."""
    iterations = 0
    while True:
        stint = min(limit - iterations, _STINT if method == NEWTON else limit)
        f, more, ending = climb(problem, at, method, tolerance, stint)
        iterations += more
        if ending == GAVE_UP and (iterations >= limit or f == -inf):
            return f, iterations, ending, ROUGH
        assumed = wanted_fall(at, f)
        at.noise[0] = derivatives.noise(problem, at, f)
        if not assumed / 16 < wanted_fall(at, f) < 2 * assumed:
            f, more, ending = climb(problem, at, NEWTON, tolerance, min(limit, _STINT))
            iterations += more
        if ending == ARRIVED:  # its last step came after its last differences
            differentiate(problem, at, f)
        cross_terms(problem, at, f, True)
        shape = ROUND if _is_round(at, f) else ROUGH if _is_rough(problem, at, f) else FLAT
        if shape == FLAT and not levels_off(problem, at, f):
            f, more, ending, shape = _along_ridge(problem, at, f, tolerance, limit)
            iterations += more
        if ending != GAVE_UP or iterations >= limit:
            return f, iterations, ending, shape
