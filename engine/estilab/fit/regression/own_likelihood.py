"""The maximum of a user's own log-likelihood, by the climber that `mle` uses."""

from math import inf, nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import address_of, array_start, call, floats, ints, keep_alive, local_record, offset
from estilab.compiler.callbacks import calling_back, evaluate
from estilab.compiler.forms import public
from estilab.compiler.linking import NEW_VECTOR, address_by, address_of_stage
from estilab.errors import InputError
from estilab.fit import differencing
from estilab.fit.climb import CLIMBER, Climb
from estilab.fit.climbing import NEWTON
from estilab.fit.regression.result import Fit, failure, success
from estilab.fit.regression.tables import factor_shape, fitting, row
from estilab.kernels import STAGE, Block, Step
from estilab.kernels.block import fixed_stage
from estilab.kernels.linear import solve

_TOLERANCE, _LIMIT = 1e-7, 500  # standard errors, and iterations
_new_block, _new_step, _new_climb = local_record(Block), local_record(Step), local_record(Climb)


@fitting(STAGE)
def _log_likelihood(block: Block, step: Step) -> int:
    """The block's cell holds the point. The step's `inner` and `word` are the callback's addresses."""
    evaluate(step.inner, step.word, floats(block.cell), step.outputs, block.series, 1)
    return 0


def _climber_address() -> int:
    return fixed_stage(differencing.summit, CLIMBER)


_stage, _climber = address_of_stage(_log_likelihood), address_by(_climber_address, [()])


@fitting(NEW_VECTOR(types.int64, types.int64, NEW_VECTOR, types.int64), python=True)
def _fit(function: int, context: int, start: np.ndarray, count: int) -> np.ndarray:
    if count != 1:
        raise InputError("f must return one number, the log-likelihood of all the data")
    k, block, likelihood, climber, climb = len(start), _new_block(), _new_step(), _new_step(), _new_climb()
    vectors, factor, covariance = np.empty((5, k + 1)), np.empty((k, k)), np.empty((k, k))
    block.cell, block.series = ints(row(vectors, 0)), offset(row(vectors, 0), k)
    block.stride = block.index = block.tracing = 0
    likelihood.stage, likelihood.inner, likelihood.word = _stage(), function, context
    likelihood.out, likelihood.outputs, climber.inner = 0, k, address_of(likelihood)
    climb.step, climb.k, climb.point, climb.factor = address_of(climber), k, array_start(start), array_start(factor)
    climb.places = ints(row(vectors, 1))
    climb.low = row(vectors, 2)
    climb.high = row(vectors, 3)
    climb.h = row(vectors, 4)
    climb.method, climb.tolerance, climb.limit, climb.to_beat = NEWTON, _TOLERANCE, _LIMIT, -inf
    for j in range(k):
        climb.places[j], climb.low[j], climb.high[j] = j, -inf, inf
    call(_climber(0), block, climb)
    keep_alive(vectors)
    if not climb.converged:
        return failure(k)
    axes = np.zeros(factor_shape(k))
    for a in range(k):
        axes[a, a] = 1.0
        for b in range(k):
            covariance[a, b] = axes[a, b] if climb.smooth else nan
        solve(factor, covariance[a])
    return success(axes, 0, array_start(start), covariance, inf, climb.iterations, climb.value)


_solve = calling_back(_fit)


@public("estilab.fit.maximum")
def maximum(f: Any, start: Any, args: Any = ()) -> Fit:
    """The peak of f(theta, *args) that a climb from `start` reaches.

    The standard errors take f to be a log-likelihood. They are NaN at a kink, or at the edge of its domain.
    """
    return Fit(_solve(f, start, args))
