"""The climber for a log-likelihood of which only values are known."""

import numpy as np

from estilab.compiler import lean, maximum, pointer_cast, sqrt
from estilab.fit.climb import Climb
from estilab.fit.climbing import GAVE_UP
from estilab.fit.derivatives import Local, Problem, new_local, unturned, value_at, wanted_fall
from estilab.fit.peaks import is_all_rounding, is_peak, levels_off
from estilab.fit.ridges import ascend
from estilab.kernels import Block, Step, inner

_RESTARTS = 2  # beside one for each bound
_ESCAPED = 0.01  # a gain, in the test of a peak, which shows that the climb had only stuck, as on a saddle
_step_at = pointer_cast(Step.one)


@lean
def _move_onto_bounds(problem: Problem, at: Local, f: float) -> bool:
    """A climb stops just short of a bound. Put it on each such that has a likelihood, and say if there was one.

    Where a bound has none, the problem's own bound comes to the point instead.
    """
    moved = False
    for j in range(len(at.point)):
        x, low, high = at.point[j], problem.low[j], problem.high[j]
        bound = low if x - low < high - x else high
        if 0 < abs(x - bound) <= at.h[j]:
            at.point[j] = bound
            if abs(value_at(problem, at.point) - f) < 16 * sqrt(wanted_fall(at, f)):
                moved = True
            else:
                at.point[j] = x
                if not at.free[j] and not (is_all_rounding(problem, at, f) or levels_off(problem, at, f)):
                    (problem.low if bound == low else problem.high)[j] = x
    return moved


def summit(block: Block, climb: Climb) -> int:
    """A stage of the signature CLIMBER, whose inner step is the log-likelihood."""
    k, likelihood, at = climb.k, inner(_step_at(climb.step), 0), new_local(climb.k)
    low, high = np.zeros(k), np.zeros(k)
    problem = Problem(block, likelihood, likelihood.out, climb.places, low, high, unturned())
    for j in range(k):
        at.point[j], low[j], high[j] = climb.point[j], climb.low[j], climb.high[j]
    climb.iterations = 0
    for _ in range(k + _RESTARTS):
        f, steps, ending, shape = ascend(problem, at, climb.method, climb.tolerance, climb.limit)
        climb.iterations, climb.value, converged, smooth = climb.iterations + steps, f, False, False
        if ending == GAVE_UP:
            break
        if _move_onto_bounds(problem, at, f):
            continue
        converged, smooth = is_peak(problem, at, f, ending, shape)
        if not smooth:
            climb.value = maximum(f, value_at(problem, at.point))
        if climb.value < f + _ESCAPED:
            break
    climb.converged, climb.smooth = converged, smooth
    climb.levels_off = not converged and levels_off(problem, at, climb.value)
    for j in range(k):
        x = at.point[j]
        climb.point[j], climb.h[j] = climb.low[j] if x == low[j] else climb.high[j] if x == high[j] else x, at.h[j]
        for i in range(k):
            climb.factor[j * k + i] = at.factor[j, i]
    return 0
