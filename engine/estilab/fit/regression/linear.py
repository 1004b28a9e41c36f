"""Least squares."""

from math import log, nan, pi, sqrt
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import LANES, fma, inline, keep_alive, load, reals, store
from estilab.compiler.forms import public
from estilab.compiler.linking import MATRIX, NEW_VECTOR, VECTOR
from estilab.compiler.memory import scratch
from estilab.errors import InputError
from estilab.fit.regression.inputs import clusters, design, outcomes, per_row
from estilab.fit.regression.result import FIRST_OWN, RegressionFit, failure, success
from estilab.fit.regression.sandwich import HC2, MODEL, covariance_kind, fill_middle, inflated
from estilab.fit.regression.tables import (
    copy_columns,
    copy_vector,
    dot,
    factor_shape,
    fitting,
    multiply,
    orthonormalise,
    padded,
    row,
    table_shape,
)

_weights = per_row("weights", optional=True)


@inline
def normal_log_likelihood(squares: float, n: int) -> float:
    """At the variance that maximises it."""
    return -n / 2 * (log(2 * pi * squares / n) + 1)


@inline
def _make_scores(table: np.ndarray, k: int, kind: int) -> None:
    """Of the basis, and the residuals in row k."""
    for i in range(0, table.shape[1], LANES):
        residual, leverage = load(row(table, k), i), reals(0.0)
        if kind >= HC2:
            for j in range(k):
                leverage = fma(load(row(table, j), i), load(row(table, j), i), leverage)
            residual = inflated(residual, leverage, kind)
        for j in range(k):
            store(row(table, j), i, load(row(table, j), i) * residual)


@fitting(NEW_VECTOR(MATRIX, VECTOR, VECTOR, types.int64, VECTOR), python=True)
def solve(X: np.ndarray, y: np.ndarray, weights: np.ndarray, kind: int, cluster: np.ndarray) -> np.ndarray:
    n, k = X.shape
    table, factor, covariance = padded(scratch(table_shape(k + 2, n))), scratch(factor_shape(k)), scratch((k, k))
    size, residuals, spare = table.shape[1], row(table, k), row(table, k + 1)
    copy_columns(X, table, 0)
    copy_vector(y, residuals)
    log_weights = 0.0
    for i in range(len(weights)):
        if weights[i] < 0:
            raise InputError("weights must not be negative")
        spare[i], n = sqrt(weights[i]), n - (weights[i] == 0)
        log_weights += log(weights[i]) if weights[i] else 0.0
    for j in range(k + 1 if len(weights) else 0):
        multiply(row(table, j), spare, row(table, j), size)
    if n == 0 or not orthonormalise(table, factor, True):
        return failure(k)
    squares, df = dot(residuals, residuals, size), n - k
    variance = squares / df if df else nan
    if kind == MODEL:
        for a in range(k):
            for b in range(k):
                covariance[a, b] = variance if a == b else 0.0
    else:
        _make_scores(table, k, kind)
        units = fill_middle(table, n, kind, cluster, weights, covariance)
        if units == 0:
            return failure(k)
        df = units - 1 if len(cluster) else df
    for j in range(k):
        factor[k + 1, j] = 0.0
    numbers = success(
        factor, 0, row(factor, k + 1), covariance, df, 0, normal_log_likelihood(squares, n) + log_weights / 2
    )
    numbers[FIRST_OWN] = variance
    keep_alive(table)
    return numbers


@public("estilab.fit.ols")
def ols(X: Any, y: Any, weights: Any = None, cov: str | None = None, cluster: Any = None) -> RegressionFit:
    """Least squares of y on X's columns. No intercept is added.

    `weights` are inverse variances. `cov` is "model", or "HC0" to "HC3". `cluster` labels the independent units.
    """
    matrix = design(X)
    kind = covariance_kind(cov, cluster is not None)
    return RegressionFit(solve(matrix, outcomes(y, matrix), _weights(weights, matrix), kind, clusters(cluster, matrix)))
