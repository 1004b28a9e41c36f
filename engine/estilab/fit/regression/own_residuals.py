"""Nonlinear least squares, by Levenberg and Marquardt's method. Each step is a linear least-squares fit."""

from math import inf, sqrt
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import Floats, array_start, inline, keep_alive, lean
from estilab.compiler.callbacks import calling_back, evaluate
from estilab.compiler.forms import public
from estilab.compiler.linking import NEW_VECTOR
from estilab.fit.derivatives import difference
from estilab.fit.regression import linear
from estilab.fit.regression.result import ITERATIONS, RegressionFit, coefficients, failure
from estilab.fit.regression.sandwich import MODEL
from estilab.fit.regression.tables import dot, fitting, new_table, row

_LIMIT, _MOST_DAMPING = 500, 1e16
_ARRIVED, _NEARLY = 1e-15, 1e-6  # squared standard errors to go. Within the second, rounding may end the search
_MOVE = 1e-4  # of the residuals' length: how far a difference should move them, and the most that it should bend them
_OVER_ROUNDING = 1e-9  # of the model's length: the least that it should move them
_RESIDUALS, _UP, _DOWN, _ROWS = range(4)  # of the table, before those of the Jacobian


@lean
def _differentiate(
    function: int, context: int, point: np.ndarray, j: int, h: float, wanted: float, table: np.ndarray, n: int
) -> float:
    """Fill parameter j's row of the Jacobian, and return the step, which moves the residuals as far as wanted."""
    x, middle, up, down, slopes = (
        point[j],
        row(table, _RESIDUALS),
        row(table, _UP),
        row(table, _DOWN),
        row(table, _ROWS + j),
    )
    ceiling = inf
    for _ in range(12):
        h = (x + max(h, 1e-13 * abs(x))) - x
        point[j] = x + h
        evaluate(function, context, array_start(point), len(point), up, n)
        point[j] = x - h
        evaluate(function, context, array_start(point), len(point), down, n)
        point[j], rises, falls = x, 0.0, 0.0
        for i in range(n):
            rise, fall = difference(up[i], middle[i], down[i])
            slopes[i], rises, falls = rise / h, rises + rise * rise, falls + fall * fall
        if not falls < inf:
            h = ceiling = h / 100
            continue
        if falls > (10 * _MOVE) ** 2 * rises and falls > (_MOVE**2 * wanted) ** 2:
            ceiling = h * max(_MOVE * sqrt(rises / falls), 1e-3)
        better = min(h * min(wanted / sqrt(rises), 1e3), ceiling) if wanted else h
        if 0.2 * h < better < 20 * h:
            break
        h = better
    return h


@inline
def _squares(values: Floats, table: np.ndarray) -> float:
    return dot(values, values, table.shape[1])


@fitting(NEW_VECTOR(types.int64, types.int64, NEW_VECTOR, types.int64), python=True)
def _fit(function: int, context: int, point: np.ndarray, n: int) -> np.ndarray:
    k = len(point)
    table, steps, scales, trial = new_table(_ROWS + k, n + k), np.empty(k), np.empty(k), np.empty(k)
    residuals, tried, jacobian, none = row(table, _RESIDUALS), row(table, _UP), table[_ROWS:].T, steps[:0]
    for j in range(k):
        steps[j], scales[j] = 1e-5 * abs(point[j]) if point[j] else 1e-5, 0.0
        for name in range(_ROWS + k):
            table[name, n + j] = 0.0
    evaluate(function, context, array_start(point), k, residuals, n)
    squares, size, damping = _squares(residuals, table), 0.0, 1e-4
    for iteration in range(_LIMIT if squares < inf else 0):
        wanted, size = max(_MOVE * sqrt(squares), _OVER_ROUNDING * size), 0.0
        for j in range(k):
            steps[j], table[_ROWS + j, n + j] = (
                _differentiate(function, context, point, j, steps[j], wanted, table, n),
                0.0,
            )
            length = sqrt(_squares(row(table, _ROWS + j), table))
            scales[j], size = max(scales[j], length), max(size, length * abs(point[j]))
        numbers, gain = linear.solve(jacobian[:n], table[_RESIDUALS, :n], none, MODEL, none), 0.0
        newtons = coefficients(numbers)
        for i in range(n):
            change = 0.0
            for j in range(k):
                change += jacobian[i, j] * newtons[j]
            gain += change * change
        has_arrived, has_moved = n * gain <= _ARRIVED * squares or gain < (1e-15 * size) ** 2, False
        while not (has_arrived or has_moved) and damping < _MOST_DAMPING:
            for j in range(k):
                table[_ROWS + j, n + j] = sqrt(damping) * scales[j] if scales[j] else 1.0
            step = coefficients(linear.solve(jacobian[: n + k], table[_RESIDUALS, : n + k], none, MODEL, none))
            for j in range(k):
                trial[j] = point[j] - step[j]
            evaluate(function, context, array_start(trial), k, tried, n)
            has_moved = _squares(tried, table) < squares
            damping = max(damping / 10, 1e-30) if has_moved else damping * 10
        if not has_moved:
            if not (has_arrived or n * gain < _NEARLY * squares or gain < (1e-13 * size) ** 2):
                break
            for j in range(k):
                newtons[j] = point[j] - newtons[j]
            numbers[ITERATIONS] = iteration + 1
            return numbers
        for j in range(k):
            point[j] = trial[j]
        for i in range(n):
            residuals[i] = tried[i]
        squares = _squares(residuals, table)
    keep_alive(table)
    return failure(k)


_solve = calling_back(_fit)


@public("estilab.fit.least_squares")
def least_squares(residuals: Any, start: Any, args: Any = ()) -> RegressionFit:
    """Minimise the sum of the squares of residuals(theta, *args), from `start`.

    The standard errors take the residuals to be independent, with one unknown variance.
    """
    return RegressionFit(_solve(residuals, start, args))
