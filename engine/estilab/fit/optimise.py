"""The numerical MLE of one data set: a start, a climb, and standard errors for every target."""

from math import inf, nan

from estilab.compiler import fetch, floats, lean, maximum, minimum, sqrt
from estilab.estimates import Estimate
from estilab.fit.derivatives import Local, Problem, along, new_local, unturned, value_at
from estilab.fit.search import search, summit
from estilab.kernels import FIELDS, Block, Step, inner, readers, series
from estilab.kernels.linear import forward
from estilab.kernels.trial_stages import put_numbers

SEARCH, FROM_SERIES, FROM_WORDS = range(3)


@lean
def _report(problem: Problem, step: Step, at: Local, converged: bool, smooth: bool, iterations: int) -> None:
    """Write the parameters, then the further inner steps' targets, with errors by the delta method."""
    block, k, slopes, direction = problem.block, len(at.point), at.gradient, at.free
    for number in range(k):
        for j in range(k):
            slopes[j], direction[j] = j == number, 0.0
        se = sqrt(forward(at.factor, slopes)) if smooth else nan
        put_numbers(block, step, number, Estimate(at.point[number], se, converged=converged, iterations=iterations))
    number = k
    for which in range(1, step.inner_count):
        function = inner(step, which)
        for out in range(function.out, function.out + function.outputs * FIELDS, FIELDS):
            target = Problem(block, function, out, problem.places, problem.low, problem.high, problem.turn)
            value, se = value_at(target, at.point), inf
            if smooth:
                for j in range(k):
                    direction[j] = 1.0
                    slopes[j], direction[j] = along(target, at.point, value, direction, at.h[j], at.trial)[0], 0.0
                se = sqrt(forward(at.factor, slopes))
            value, se = value if value > -inf else nan, se if se < inf else nan
            number = put_numbers(block, step, number, Estimate(value, se, converged=converged, iterations=iterations))


_read_maximise = fetch(readers(("places", "places", "array1", "array1", "int", "int", "float", "int")))


def maximise(block: Block, step: Step) -> int:
    """A stage. It is not told where the truth lies, unless that is its start."""
    places, starts, low, high, origin, method, tolerance, limit = _read_maximise(block, step.slots, 0, 0)
    likelihood, at = inner(step, 0), new_local(len(low))
    problem = Problem(block, likelihood, likelihood.out, places, low, high, unturned())
    if origin == SEARCH:
        _, iterations, converged, smooth = search(problem, at, method, tolerance, limit)
    else:
        for j in range(len(low)):
            place = starts[j]
            start = series(block, place)[block.index] if origin == FROM_SERIES else floats(block.cell)[place]
            at.point[j] = minimum(high[j], maximum(low[j], start))
        _, iterations, converged, smooth = summit(problem, at, method, tolerance, limit)
    _report(problem, step, at, converged, smooth, iterations)
    return 0
