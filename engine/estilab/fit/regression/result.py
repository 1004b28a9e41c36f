"""What a fit gives. Its numbers lie in one array, so that a kernel allocates once."""

from dataclasses import dataclass
from math import exp, inf, nan, sqrt
from typing import Any

import numpy as np
from numba import types
from scipy import special

from estilab.compiler import compiled_form, inline
from estilab.compiler.classes import compiled_class
from estilab.compiler.library.special import special_function
from estilab.compiler.linking import MATRIX, NEW_VECTOR, VECTOR
from estilab.compiler.options import bounds_checked
from estilab.estimates import Estimate, Fitted
from estilab.fit.regression.tables import fitting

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
        return self._numbers[_COEFFICIENTS + _COVARIANCE * k :].reshape((k, k))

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


@fitting(NEW_VECTOR(MATRIX, VECTOR, MATRIX, types.float64, types.int64, types.float64))
def success(
    basis: np.ndarray, point: np.ndarray, covariance: np.ndarray, df: float, iterations: int, log_likelihood: float
) -> np.ndarray:
    """From a point and its covariance in the orthonormal basis. Each row of `basis` is one axis, in coefficients.

    An axis involves no later coefficient than its own.
    """
    size, k = basis.shape
    numbers = failure(k)
    for a in range(k):
        value, start = 0.0, _COEFFICIENTS + k * (_COVARIANCE + a)
        for b in range(a + 1):
            numbers[start + b] = 0.0
        for i in range(size - k, size):
            value, across = value + basis[i, a] * point[i], 0.0
            for j in range(size - k + a, size):
                across += covariance[i, j] * basis[j, a]
            for b in range(min(a, i - (size - k)) + 1):
                numbers[start + b] += across * basis[i, b]
        for b in range(a):
            numbers[_COEFFICIENTS + k * (_COVARIANCE + b) + a] = numbers[start + b]
        if not abs(value) < inf:
            return failure(k)
        variance = 0.0 if numbers[start + a] < 0 else numbers[start + a]  # as rounding can make it
        numbers[_COEFFICIENTS + a], numbers[_COEFFICIENTS + k + a] = value, sqrt(variance)
        set_df(numbers, a, df if df > 0 else nan)
    numbers[CONVERGED], numbers[ITERATIONS], numbers[LOG_LIKELIHOOD], numbers[DF] = 1.0, iterations, log_likelihood, df
    return numbers
