"""The numerical MLE of one data set: a start, a climb, and standard errors for every target."""

from math import nan

import numpy as np

from estilab.estimates import Estimate
from estilab.kernels.arguments import reader
from estilab.kernels.block import FIELDS, Block, Step, inner, output, series
from estilab.kernels.compiler import inline, lean
from estilab.kernels.lanes import maximum, minimum, sqrt
from estilab.kernels.likelihood import Local, Problem, new_local, unturned
from estilab.kernels.linear import forward
from estilab.kernels.memory import call, floats
from estilab.kernels.search import search, summit
from estilab.kernels.trial_stages import put_numbers

SEARCH, FROM_SERIES, FROM_WORDS = range(3)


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


MAXIMISE_KINDS = (*["array1"] * 4, "int", "int", "float", "int")
_read_maximise = reader(MAXIMISE_KINDS)


def maximise(block: Block, step: Step) -> int:
    """A stage. It is not told where the truth lies, unless that is its start."""
    places, low, high, starts, origin, method, tolerance, limit = _read_maximise(block, step.slots, 0, 0)
    problem, at = Problem(block, step, places, low, high, unturned()), new_local(len(places))
    if origin == SEARCH:
        _, iterations, converged, smooth = search(problem, at, method, tolerance, limit)
    else:
        for j in range(len(places)):
            place = int(starts[j])
            start = series(block, place)[block.index] if origin == FROM_SERIES else floats(block.cell)[place]
            at.point[j] = minimum(high[j], maximum(low[j], start))
        _, iterations, converged, smooth = summit(problem, at, method, tolerance, limit)
    _report(problem, at, converged, smooth, iterations)
    return 0
