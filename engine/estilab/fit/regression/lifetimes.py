"""Proportional hazards with a Weibull or an exponential baseline, under right censoring."""

from math import inf, log
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import address_of, array_start, keep_alive
from estilab.compiler.forms import public
from estilab.compiler.library.arguments import option
from estilab.compiler.linking import MATRIX, NEW_VECTOR, VECTOR, address_by, address_of_stage
from estilab.errors import InputError
from estilab.fit.regression import predictors
from estilab.fit.regression.ascent import USUAL, climb
from estilab.fit.regression.inputs import check_event, design, events, times
from estilab.fit.regression.predictors import ETA, OFFSET, ROWS, Likelihood, Y, named
from estilab.fit.regression.result import FIRST_OWN, SECOND_OWN, SurvivalFit, failure, success
from estilab.fit.regression.tables import copy_columns, factor_shape, fitting, new_table, orthonormalise
from estilab.laws.jets import Value

_baseline_of = option("baseline", "exponential", "weibull")


def _exponential(event: Value, log_hazard: Value) -> Value:
    """Of the cumulative hazard's logarithm, whose offset is log t. It is the log-likelihood of log t."""
    return event * log_hazard - np.exp(log_hazard)


def _weibull(event: Value, eta: Value, shape: Value, log_time: Value) -> Value:
    return _exponential(event, eta + (shape - 1) * log_time) + event * np.log(shape)


def _likelihood_address() -> int:
    return predictors.stage_address(("lifetimes",), Likelihood(_exponential, with_extra=_weibull))


_stage, _objective = address_by(_likelihood_address, [()]), address_of_stage(predictors.log_likelihood)


@fitting(NEW_VECTOR(MATRIX, VECTOR, VECTOR, types.int64), python=True)
def _fit(X: np.ndarray, time: np.ndarray, event: np.ndarray, has_shape: int) -> np.ndarray:
    n, k = len(X), X.shape[1] + 1
    table, factor, model = new_table(k + ROWS, n), np.empty(factor_shape(k)), predictors.new_predictor()
    predictors.set_up(model, _stage(0), table, n, k, inf)
    copy_columns(X, table, 1)
    log_times, centre, exposure, count, log_jacobian = named(model, OFFSET), 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        check_event(event[i])
        if time[i] <= 0:
            raise InputError("time must be above 0")
        table[0, i], named(model, Y)[i], log_times[i] = 1.0, event[i], log(time[i])
        centre, exposure, count = centre + log_times[i] / n, exposure + time[i], count + event[i]
        log_jacobian -= event[i] * log_times[i]
    if n == 0 or not orthonormalise(table, factor, False):
        return failure(k - 1)
    log_rate = log(count / exposure)
    for i in range(n):
        named(model, ETA)[i], log_times[i] = log_rate + log_times[i], log_times[i] - centre
    point, model.has_extra = np.empty(k + has_shape), has_shape
    point[-1] = 1.0
    predictors.start_from_eta(model, point)
    summit = climb(_objective(), address_of(model), point, USUAL)
    if not (summit.iterations and predictors.has_peak(model, summit)):
        return failure(k - 1)
    numbers = success(
        factor, 1, array_start(point[1:]), summit.table[1:, 1:], inf, summit.iterations, summit.value + log_jacobian
    )
    numbers[FIRST_OWN] = shape = point[k] if has_shape else 1.0
    numbers[SECOND_OWN] = -shape * centre
    for j in range(k):
        numbers[SECOND_OWN] += factor[j, 0] * point[j]
    keep_alive(table)
    return numbers


@public("estilab.fit.survival")
def survival(X: Any, time: Any, event: Any, baseline: str = "weibull") -> SurvivalFit:
    """Log hazard ratios under a "weibull" or an "exponential" baseline, which holds the intercept.

    `event` is true where the time was seen, and false where it was censored.
    """
    matrix = design(X)
    return SurvivalFit(_fit(matrix, times(time, matrix), events(event, matrix), _baseline_of(baseline)))
