"""The methods of users' `rng` that draw vectors. Each takes the random words that NumPy's does."""

from typing import Any

import numpy as np
from numba import types

from estilab.compiler.library.arguments import array_type, as_array, as_floats, is_none, option
from estilab.compiler.library.arrangements import count_of, shape_of
from estilab.compiler.library.generator import GENERATOR, rng_method
from estilab.compiler.library.numpy_samplers import routine, sampler
from estilab.compiler.linking import MATRIX, NEW_MATRIX, VECTOR, linked
from estilab.compiler.memory import keep_alive
from estilab.compiler.options import by_type, inline, jitable

_beta, _gamma, _binomial = sampler("beta", 2), sampler("gamma", 2), sampler("binomial", 2)
_by_marginals = routine("multivariate_hypergeometric_marginals", types.int32)
_by_count = routine("multivariate_hypergeometric_count", types.int32)
_SVD, _EIGH, _CHOLESKY = range(3)
_factoring, _urn_method = option("method", "svd", "eigh", "cholesky"), option("method", "marginals", "count")
_checking = option("check_valid", "ignore", "warn", "raise")
_SMALL_ALPHA = 0.1  # under which gammas may all be 0, so that NumPy breaks a stick instead
_LARGEST_URN = 10**9


@linked(NEW_MATRIX(GENERATOR, VECTOR, types.int64))
def _shares(rng: Any, alpha: np.ndarray, count: int) -> np.ndarray:
    k, rests = len(alpha), np.zeros(len(alpha) + 1)
    for j in range(k - 1, -1, -1):
        if not alpha[j] >= 0:
            raise ValueError("rng.dirichlet needs alpha from 0 up")
        rests[j] = rests[j + 1] + alpha[j]
    rows = np.zeros((count, k))
    for i in range(count if rests[0] > 0 else 0):
        if alpha.max() < _SMALL_ALPHA:
            stick = 1.0
            for j in range(k - 1):
                share = _beta(rng, alpha[j], rests[j + 1], 0)
                rows[i, j], stick = stick * share, stick * (1 - share)
                if rests[j + 1] == 0:
                    break
            rows[i, k - 1] = stick
        else:
            total = 0.0
            for j in range(k):
                rows[i, j] = _gamma(rng, alpha[j], 1.0, 0)
                total += rows[i, j]
            for j in range(k):
                rows[i, j] *= 1 / total
    return rows


@rng_method("dirichlet")
def _dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    def dirichlet(rng: Any, alpha: Any, size: Any = None) -> np.ndarray:
        shape = shape_of(size)
        return _shares(rng, as_floats(alpha), count_of(shape)).reshape((*shape, len(alpha)))

    return dirichlet


@jitable
def _deal_counts(rng: Any, n: int, p: np.ndarray, counts: np.ndarray) -> None:
    if n < 0 or len(p) == 0 or not (p.min() >= 0 and p.max() <= 1 and p[:-1].sum() <= 1 + 1e-12):
        raise ValueError("rng.multinomial needs n from 0 up, and probabilities that sum to at most 1")
    rest = 1.0
    for j in range(len(p) - 1):
        counts[j] = _binomial(rng, n, p[j] / rest, 0)
        n, rest = n - counts[j], rest - p[j]
        if n <= 0:
            break
    counts[-1] = n


@rng_method("multinomial")
def _multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    def alike(rng: Any, n: Any, pvals: Any, size: Any = None) -> np.ndarray:
        p, shape = as_floats(pvals), shape_of(size)
        rows = np.zeros((count_of(shape), len(p)), np.int64)
        for i in range(len(rows)):
            _deal_counts(rng, int(n), p, rows[i])
        return rows.reshape((*shape, len(p)))

    def broadcast(rng: Any, n: Any, pvals: Any, size: Any = None) -> np.ndarray:
        p, totals = as_floats(pvals), as_array(n)
        shape, k = _shape_of_rows(totals, p, size), p.shape[-1]
        rows, each_n = np.zeros((count_of(shape), k), np.int64), np.broadcast_to(totals, shape).ravel()
        each_p = np.broadcast_to(p, (*shape, k)).copy().reshape(rows.shape)
        for i in range(len(rows)):
            _deal_counts(rng, each_n[i], each_p[i], rows[i])
        return rows.reshape((*shape, k))

    if array_type(n).ndim == 0 and array_type(pvals).ndim == 1:
        return alike
    return broadcast if isinstance(array_type(n).dtype, types.Integer) else None


@by_type
def _shape_of_rows(n: Any, p: Any, size: Any) -> Any:
    return (
        (lambda n, p, size: np.broadcast_shapes(n.shape, p.shape[:-1]))
        if is_none(size)
        else lambda n, p, size: shape_of(size)
    )


@rng_method("multivariate_hypergeometric")
def _from_urn(rng: Any, colors: Any, nsample: Any, size: Any = None, method: Any = "marginals") -> Any:
    def from_urn(rng: Any, colors: Any, nsample: Any, size: Any = None, method: Any = "marginals") -> np.ndarray:
        balls, shape = as_array(colors).astype(np.int64).ravel(), shape_of(size)
        if (balls < 0).any() or not 0 <= nsample <= balls.sum() < _LARGEST_URN:
            raise ValueError("a parameter of rng.multivariate_hypergeometric is out of range")
        rows = np.zeros((*shape, len(balls)), np.int64)
        given = (
            balls.sum(),
            len(balls),
            np.int64(balls.ctypes.data),
            np.int64(nsample),
            count_of(shape),
            np.int64(rows.ctypes.data),
        )
        if _urn_method(method):
            _by_count(rng, given)
        else:
            _by_marginals(rng, given)
        keep_alive(balls)
        return rows

    return (
        from_urn if isinstance(array_type(colors).dtype, types.Integer) and isinstance(nsample, types.Integer) else None
    )


@inline
def _scaled(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    root = np.empty(vectors.shape)
    for i in range(len(values)):
        for j in range(len(values)):
            root[i, j] = vectors[i, j] * np.sqrt(abs(values[j]))
    return root


@linked(NEW_MATRIX(GENERATOR, VECTOR, MATRIX, types.int64, types.int64, types.boolean, types.float64))
def _normal_rows(
    rng: Any, mean: np.ndarray, cov: np.ndarray, count: int, method: int, checks: bool, tol: float
) -> np.ndarray:
    """Where NumPy only warns of a matrix that is no covariance, this raises."""
    k = len(mean)
    if cov.shape != (k, k):
        raise ValueError("rng.multivariate_normal needs a square cov, with a row for each element of mean")
    noise, root = rng.standard_normal((count, k)), np.zeros((k, k))
    if method == _CHOLESKY:
        root = np.ascontiguousarray(np.linalg.cholesky(cov))
    elif method == _SVD:
        vectors, values, _ = np.linalg.svd(cov)
        root = _scaled(vectors, values)
    else:
        values, vectors = np.linalg.eigh(cov)
        root = _scaled(vectors, values)
    for i in range(k if checks else 0):
        for j in range(k if method == _SVD else i + 1):
            if not abs(_dot(root[i], root[j]) - cov[i, j]) <= tol * (1 + np.sqrt(abs(cov[i, i] * cov[j, j]))):
                raise ValueError("rng.multivariate_normal needs a cov that is symmetric and positive semidefinite")
    rows = np.empty((count, k))
    for i in range(count):
        for j in range(k):
            rows[i, j] = mean[j] + _dot(root[j], noise[i])
    return rows


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@rng_method("multivariate_normal")
def _multivariate_normal(
    rng: Any, mean: Any, cov: Any, size: Any = None, check_valid: Any = "warn", tol: Any = 1e-8, method: Any = "svd"
) -> Any:
    def draw(
        rng: Any,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        method: str = "svd",
    ) -> np.ndarray:
        shape, checks = shape_of(size), _checking(check_valid) > 0
        rows = _normal_rows(rng, as_floats(mean), as_floats(cov), count_of(shape), _factoring(method), checks, tol)
        return rows.reshape((*shape, len(mean)))

    return draw
