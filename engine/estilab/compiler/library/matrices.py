"""Norms, covariances and polynomials, as NumPy spells them."""

from math import inf
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.forms import chooses_form, form_of
from estilab.compiler.library.arguments import (
    REAL,
    array_type,
    as_array,
    as_floats,
    is_none,
    joined,
    number_or_array,
    option,
)
from estilab.compiler.library.axes import reducing
from estilab.compiler.library.special import special_function
from estilab.compiler.linking import NEW_MATRIX, NEW_VECTOR, VECTOR, linked
from estilab.compiler.options import by_type, inline, jitable
from estilab.compiler.wording import Unsupported

_EPSILON = 2.0**-52


@inline
def _length(x: np.ndarray, _: None) -> float:
    squares = 0.0
    for value in x:
        squares += (value.real * 1.0) ** 2 + (value.imag * 1.0) ** 2
    return np.sqrt(squares)


@jitable
def _norm_of_order(x: np.ndarray, order: float) -> float:
    sizes = np.abs(x * 1.0)
    if abs(order) == inf:
        return sizes.min() if order < 0 else sizes.max() if len(x) else 0.0
    return np.count_nonzero(sizes) * 1.0 if order == 0 else np.sum(sizes ** (order * 1.0)) ** (1 / order)


_frobenius = option("a matrix norm's ord, as text,", "fro", "f")


@chooses_form("numpy.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    is_of_vectors = isinstance(axis, types.Integer) or is_none(axis) and array_type(x).ndim == 1
    if isinstance(ord, REAL) and not is_of_vectors:
        if not is_none(axis) or keepdims != types.literal(False):
            raise Unsupported("compiled, np.linalg.norm takes an `ord` for one matrix, or along one axis")
        return lambda x, order, axis, keepdims: np.linalg.norm(as_array(x) * 1.0, order)
    if isinstance(ord, REAL):
        reduce = reducing(_norm_of_order, x, axis, ord, keepdims)
        return lambda x, order, axis, keepdims: reduce(x, axis, order)

    def length(x: np.ndarray, order: str | None, axis: int, keepdims: bool) -> object:
        _frobenius(order)
        return reduce(x, axis, None)

    reduce = reducing(_length, x, axis, types.none, keepdims)
    return length if is_none(ord) or not is_of_vectors else None


@chooses_form("numpy.linalg.lstsq")
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    if is_none(rcond):
        return lambda a, b, rcond: np.linalg.lstsq(a * 1.0, b * 1.0, _EPSILON * max(a.shape))
    return lambda a, b, rcond: np.linalg.lstsq(a * 1.0, b * 1.0, rcond * 1.0)


@by_type
def _variables(m: Any, rowvar: Any) -> Any:
    """One in each row."""
    if array_type(m).ndim == 1:
        return lambda m, rowvar: np.atleast_2d(as_array(m))
    return (lambda m, rowvar: as_array(m) if rowvar else as_array(m).T) if array_type(m).ndim == 2 else None


@by_type
def _all_variables(m: Any, y: Any, rowvar: Any) -> Any:
    if is_none(y):
        return lambda m, y, rowvar: _variables(m, rowvar)
    return lambda m, y, rowvar: joined((_variables(m, rowvar), _variables(y, rowvar)), 0)


@jitable
def _covariances(rows: np.ndarray, ddof: float) -> np.ndarray:
    (count, n), zero = rows.shape, rows[:0].sum() * np.float64(1)
    gaps, found = np.full((count, n), zero), np.full((count, count), zero)
    for i in range(count):
        mean = zero
        for k in range(n):
            mean += rows[i, k]
        for k in range(n):
            gaps[i, k] = rows[i, k] - mean / n
    for i in range(count):
        for j in range(i + 1):
            products = zero
            for k in range(n):
                products += gaps[i, k] * gaps[j, k].conjugate()
            found[i, j] = products * (1 / max(n - ddof, 0)) if n else products * inf
            found[j, i] = found[i, j].conjugate()
    return found


@by_type
def _squeezed(matrix: Any, m: Any, y: Any) -> Any:
    """One vector alone gives a number."""
    return (
        (lambda matrix, m, y: matrix[0, 0]) if is_none(y) and array_type(m).ndim == 1 else lambda matrix, m, y: matrix
    )


@form_of("numpy.cov")
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> object:
    return _squeezed(_covariances(_all_variables(m, y, rowvar), (0 if bias else 1) if ddof is None else ddof), m, y)


@form_of("numpy.corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> object:
    found = _covariances(_all_variables(x, y, rowvar), 1)
    spreads = np.sqrt(np.diag(found).real)
    for i in range(len(found)):
        for j in range(len(found)):
            r = found[i, j] * (1 / spreads[i] / spreads[j])
            found[i, j] = r / abs(r) if abs(r) > 1 else r
    return _squeezed(found, x, y)


@linked(types.Tuple((NEW_VECTOR, NEW_MATRIX))(VECTOR, VECTOR, types.int64, types.Optional(VECTOR), types.boolean))
def _fit_polynomial(x: np.ndarray, y: np.ndarray, degree: int, w: Any, with_cov: bool) -> tuple[np.ndarray, np.ndarray]:
    """The shortest least-squares solution for columns of unit length, which is NumPy's even where it is not unique."""
    n, count = len(x), degree + 1
    if degree < 0 or n == 0 or len(y) != n or (w is not None and len(w) != n):
        raise ValueError("np.polyfit needs deg from 0 up, and x, y and w of one length above 0")
    if with_cov and n <= count:
        raise ValueError("np.polyfit needs more points than coefficients for cov=True")
    powers, right, lengths = np.empty((n, count)), np.empty(n), np.zeros(count)
    for i in range(n):
        power = 1.0 if w is None else w[i]
        right[i] = power * y[i]
        for j in range(degree, -1, -1):
            powers[i, j], lengths[j], power = power, lengths[j] + power * power, power * x[i]
    for j in range(count):
        lengths[j] = np.sqrt(lengths[j])
        for i in range(n):
            powers[i, j] /= lengths[j]
    u, values, vt = np.linalg.svd(powers, False)
    coefficients, cov, residuals, squares = np.zeros(count), np.zeros((count, count)), right.copy(), 0.0
    for k in range(len(values)):
        if values[k] > n * _EPSILON * values[0]:
            share = 0.0
            for i in range(n):
                share += u[i, k] * right[i]
            for i in range(n):
                residuals[i] -= share * u[i, k]
            for j in range(count):
                coefficients[j] += share * vt[k, j] / (values[k] * lengths[j])
    for i in range(n):
        squares += residuals[i] ** 2
    for k in range(count if with_cov else 0):
        for i in range(count):
            for j in range(count):
                cov[i, j] += vt[k, i] * vt[k, j] / (values[k] ** 2 * lengths[i] * lengths[j]) * squares / (n - count)
    return coefficients, cov


@chooses_form("numpy.polyfit")
def _polyfit(x: Any, y: Any, deg: Any, *, w: Any = None, cov: Any = False) -> Any:
    if not isinstance(cov, types.BooleanLiteral):
        raise Unsupported("np.polyfit's cov must be written as True or False")
    if cov.literal_value:
        return lambda x, y, deg, w, cov: _fit_polynomial(as_floats(x), as_floats(y), int(deg), as_floats(w), True)
    return lambda x, y, deg, w, cov: _fit_polynomial(as_floats(x), as_floats(y), int(deg), as_floats(w), False)[0]


@form_of("numpy.polyval")
def _polyval(p: Any, x: Any) -> object:
    at, coefficients = number_or_array(x), as_array(p)
    value = at * (coefficients[:0].sum() * 0)
    for coefficient in coefficients:
        value = value * at + coefficient
    return value


_bessel = special_function("i0")


@form_of("numpy.i0")
def _i0(x: Any) -> object:
    return _bessel(x)
