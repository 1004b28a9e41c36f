"""The climber for a log-likelihood of which only values are known."""

from numba import carray

from estilab.compiler import pointer_cast
from estilab.fit.climb import Climb
from estilab.fit.climbing import GAVE_UP
from estilab.fit.derivatives import Problem, new_local, unturned, value_at
from estilab.fit.peaks import is_peak, levels_off
from estilab.fit.ridges import ascend
from estilab.kernels import Block, Step, inner

_step_at = pointer_cast(Step.one)


def summit(block: Block, climb: Climb) -> int:
    """A stage of the signature CLIMBER, whose inner step is the log-likelihood."""
    k, likelihood, at = climb.k, inner(_step_at(climb.step), 0), new_local(climb.k)
    low, high = carray(climb.low, k), carray(climb.high, k)
    problem = Problem(block, likelihood, likelihood.out, climb.places, low, high, unturned())
    for j in range(k):
        at.point[j] = climb.point[j]
    f, climb.iterations, ending, shape = ascend(problem, at, climb.method, climb.tolerance, climb.limit)
    converged, smooth = (False, False) if ending == GAVE_UP else is_peak(problem, at, f, ending, shape)
    climb.value = f if smooth or ending == GAVE_UP else max(f, value_at(problem, at.point))
    climb.converged, climb.smooth = converged, smooth
    climb.levels_off = not converged and levels_off(problem, at, climb.value)
    for j in range(k):
        climb.point[j], climb.h[j] = at.point[j], at.h[j]
        for i in range(k):
            climb.factor[j * k + i] = at.factor[j, i]
    return 0
