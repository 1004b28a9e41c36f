"""What a fit gives. Its numbers lie in one array, so that a kernel allocates once."""

from dataclasses import dataclass
from math import exp, inf, nan, sqrt
from typing import Any

import numpy as np
from numba import types
from scipy import special

from estilab.compiler import LANES, Floats, array_start, compiled_form, floats, inline, keep_alive, offset, store
from estilab.compiler.classes import compiled_class
from estilab.compiler.library.special import special_function
from estilab.compiler.linking import MATRIX, NEW_MATRIX, NEW_VECTOR
from estilab.compiler.memory import FLOATS, scratch
from estilab.compiler.options import bounds_checked
from estilab.estimates import Estimate, Fitted
from estilab.fit.regression.tables import combine, fitting, row, weighted_rows

# After these come each coefficient's value, then their standard errors, their degrees of freedom and the covariance.
_SIZE, CONVERGED, ITERATIONS, LOG_LIKELIHOOD, DF, FIRST_OWN, SECOND_OWN, _COEFFICIENTS = range(8)
_VALUES, _ERRORS, _DEGREES, _COVARIANCE = range(4)
_compiled_stdtr = special_function("stdtr")


def _stdtr(df: np.ndarray, t: np.ndarray) -> np.ndarray:
    return special.stdtr(df, t)


compiled_form(_stdtr)(lambda df, t: lambda df, t: _compiled_stdtr(df, t))


@inline
def _part(numbers: np.ndarray, which: int) -> np.ndarray:
    k = int(numbers[_SIZE])
    return numbers[_COEFFICIENTS + which * k : _COEFFICIENTS + (which + 1) * k]


@inline
def coefficients(numbers: np.ndarray) -> np.ndarray:
    return _part(numbers, _VALUES)


@inline
def set_df(numbers: np.ndarray, j: int, df: float) -> None:
    numbers[_COEFFICIENTS + _DEGREES * int(numbers[_SIZE]) + j] = df


@bounds_checked
def _estimate(numbers: np.ndarray, which: Any) -> Estimate:
    value, se, df = _part(numbers, _VALUES)[which], _part(numbers, _ERRORS)[which], _part(numbers, _DEGREES)[which]
    return Estimate(value, se, nan, nan, df, nan, bool(numbers[CONVERGED]), numbers[ITERATIONS] or nan)


@compiled_class
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Fitted):
    """`fit[j]` is the Estimate of coefficient j. A fit that has not converged holds only NaN."""

    _numbers: np.ndarray

    coef = property(lambda self: coefficients(self._numbers))
    se = property(lambda self: _part(self._numbers, _ERRORS))
    df = property(lambda self: self._numbers[DF], doc="Of its t tests, or inf where they are z tests.")
    converged = property(lambda self: bool(self._numbers[CONVERGED]))
    iterations = property(lambda self: int(self._numbers[ITERATIONS]))
    log_likelihood = property(lambda self: self._numbers[LOG_LIKELIHOOD])

    @property
    def estimate(self) -> Estimate:
        return _estimate(self._numbers, slice(None))

    @property
    def cov(self) -> np.ndarray:
        k = int(self._numbers[_SIZE])
        return self._numbers[_COEFFICIENTS + _COVARIANCE * k :][: k * k].reshape((k, k))

    @property
    def p_value(self) -> np.ndarray:
        """Of each coefficient's two-sided Wald test against 0."""
        return 2 * _stdtr(_part(self._numbers, _DEGREES), -np.abs(self.coef / self.se))

    def __getitem__(self, which: Any) -> Estimate:
        return _estimate(self._numbers, which)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(coef={self.coef}, se={self.se}, df={self.df}, converged={self.converged})"


@compiled_class
class RegressionFit(Fit):
    dispersion = property(lambda self: self._numbers[FIRST_OWN], doc="σ², a gamma's φ, a negative binomial's α, or 1.")


@compiled_class
class MixedFit(Fit):
    residual_variance = property(lambda self: self._numbers[FIRST_OWN])
    group_variance = property(lambda self: self._numbers[SECOND_OWN])


@compiled_class
class SurvivalFit(Fit):
    """At X = 0 the cumulative hazard is exp(intercept)·t^shape, which is (t/scale)^shape."""

    shape = property(lambda self: self._numbers[FIRST_OWN])
    intercept = property(lambda self: self._numbers[SECOND_OWN])
    scale = property(lambda self: exp(-self.intercept / self.shape))


@inline
def failure(k: int) -> np.ndarray:
    numbers = np.empty(_COEFFICIENTS + k * (_COVARIANCE + k))
    for i in range(len(numbers)):
        numbers[i] = nan
    numbers[_SIZE], numbers[CONVERGED], numbers[ITERATIONS] = k, 0.0, 0.0
    return numbers


@fitting(NEW_VECTOR(NEW_MATRIX, types.int64, FLOATS, MATRIX, types.float64, types.int64, types.float64))
def success(
    factor: np.ndarray,
    first: int,
    point: Floats,
    covariance: np.ndarray,
    df: float,
    iterations: int,
    log_likelihood: float,
) -> np.ndarray:
    """From a point and its covariance, along the axes that `orthonormalise` gave, from the axis `first` on.

    The point counts from the outcome's projection. No earlier axis involves the coefficients from `first` on.
    """
    k, width = len(factor) - 2 - first, factor.shape[1]
    axes, half = offset(row(factor, first), first), scratch((k, width))
    numbers = np.empty(_COEFFICIENTS + k * (_COVARIANCE + k) + width)  # each row spills over, into the next one's place
    values = offset(array_start(numbers), _COEFFICIENTS)
    matrix = offset(array_start(numbers), _COEFFICIENTS + _COVARIANCE * k)
    combine(axes, k, width, point, offset(axes, k * width), values)
    for a in range(k):
        shares = floats(covariance.ctypes.data + a * covariance.strides[0])
        for i in range(0, width, LANES):
            store(row(half, a), i, weighted_rows(offset(axes, i), k, width, shares, covariance.strides[1] // 8))
    for a in range(k):
        for i in range(0, width, LANES):
            store(matrix, a * k + i, weighted_rows(offset(row(half, 0), i), k, width, offset(axes, a), width))
    keep_alive(half)
    for a in range(k):
        if not abs(values[a]) < inf:
            return failure(k)
        variance = matrix[a * k + a]
        values[_ERRORS * k + a] = sqrt(0.0 if variance < 0 else variance)  # as rounding can make it
        values[_DEGREES * k + a] = df if df > 0 else nan
        for b in range(a):
            matrix[b * k + a] = matrix[a * k + b]
    numbers[_SIZE], numbers[CONVERGED], numbers[ITERATIONS], numbers[DF] = k, 1.0, iterations, df
    numbers[LOG_LIKELIHOOD], numbers[FIRST_OWN], numbers[SECOND_OWN] = log_likelihood, nan, nan
    return numbers
