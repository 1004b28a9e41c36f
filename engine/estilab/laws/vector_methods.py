"""The densities of SciPy's multivariate normal and multinomial laws, in compiled code."""

from collections.abc import Callable
from math import inf, lgamma, nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import by_type, inline
from estilab.compiler.forms import Form, plain_form
from estilab.compiler.library.arguments import array_type, as_floats, is_none
from estilab.compiler.library.axes import reducing
from estilab.compiler.linking import MATRIX, NEW_MATRIX, ROW, VECTOR, linked
from estilab.kernels.linear import cholesky, forward
from estilab.laws.formulas import LOG_ROOT_TWO_PI


@linked(NEW_MATRIX(MATRIX, types.int64))
def _factor(cov: np.ndarray, k: int) -> np.ndarray:
    factor = np.zeros((k, k))
    if cov.shape != (k, k) or not cholesky(cov, factor):
        raise ValueError("cov must be positive definite, with a row for each element of the mean")
    return factor


@linked(types.float64(ROW, VECTOR, MATRIX))
def _log_normal(x: np.ndarray, mean: np.ndarray, factor: np.ndarray) -> float:
    if len(x) != len(mean):
        raise ValueError("x must have the mean's length along its last axis")
    gaps, constant = np.empty(len(x)), 0.0
    for i in range(len(x)):
        gaps[i], constant = x[i] - mean[i], constant + np.log(factor[i, i]) + LOG_ROOT_TWO_PI
    return -forward(factor, gaps) / 2 - constant


@linked(types.float64(ROW, types.float64, VECTOR))
def _log_multinomial(x: np.ndarray, n: float, p: np.ndarray) -> float:
    if len(x) != len(p):
        raise ValueError("x must have p's length along its last axis")
    if not (n >= 0 and n % 1 == 0 and p.min() >= 0 and abs(p.sum() - 1) < 1e-8):
        return nan
    total = lgamma(n + 1)
    for i in range(len(x)):
        if not (x[i] >= 0 and x[i] % 1 == 0):
            return -inf
        total += (x[i] * np.log(p[i]) if x[i] else 0.0) - lgamma(x[i] + 1)
    return total if x.sum() == n else -inf


_normal_row = inline(lambda x, law: _log_normal(as_floats(x), law[0], law[1]))
_multinomial_row = inline(lambda x, law: _log_multinomial(as_floats(x), law[0], law[1]))


def _of_rows(row: Callable[..., float]) -> Any:
    @by_type
    def of_rows(x: Any, law: Any) -> Any:
        reduce = reducing(row, x, types.int64, law, types.literal(False))
        return lambda x, law: reduce(x, -1, law)

    return of_rows


_normal_rows, _multinomial_rows = _of_rows(_normal_row), _of_rows(_multinomial_row)


@by_type
def _as_matrix(cov: Any, k: Any) -> Any:
    """A number or a vector is the diagonal."""
    return (
        (lambda cov, k: as_floats(cov))
        if array_type(cov).ndim == 2
        else lambda cov, k: np.diag(np.ones(k) * as_floats(cov))
    )


@by_type
def _as_mean(mean: Any, cov: Any) -> Any:
    return (lambda mean, cov: np.zeros(len(cov))) if is_none(mean) else lambda mean, cov: as_floats(mean)


@inline
def _normal_logpdf(x: Any, mean: Any = None, cov: Any = 1.0) -> Any:
    centre = _as_mean(mean, cov)
    return _normal_rows(x, (centre, _factor(_as_matrix(cov, len(centre)), len(centre))))


def _normal_pdf(x: Any, mean: Any = None, cov: Any = 1.0) -> Any:
    return np.exp(_normal_logpdf(x, mean, cov))


@inline
def _multinomial_logpmf(x: Any, n: Any, p: Any) -> Any:
    return _multinomial_rows(x, (float(n), as_floats(p)))


def _multinomial_pmf(x: Any, n: Any, p: Any) -> Any:
    return np.exp(_multinomial_logpmf(x, n, p))


def _forms(law: str, **methods: Callable[..., Any]) -> dict[str, dict[str, Form]]:
    return {law: {name: plain_form(f"stats.{law}.{name}", method) for name, method in methods.items()}}


VECTOR_METHODS = _forms("multivariate_normal", pdf=_normal_pdf, logpdf=_normal_logpdf)
VECTOR_METHODS |= _forms("multinomial", pmf=_multinomial_pmf, logpmf=_multinomial_logpmf)
