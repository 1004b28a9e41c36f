"""The multivariate normal law. Its slots are the means, room for the conditional scales, and the covariance."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray

from estilab.compiler import LANES, Floats, fma, inline, keep_alive, lane_array, reals
from estilab.kernels.linear import cholesky
from estilab.laws import norm
from estilab.laws.drawing import sink_of, stream_at
from estilab.laws.family import Values, VectorFamily
from estilab.laws.layout import Drawing, Part, Work, slot

_ASYMMETRY = 1e-10  # of a correlation, up to which it is put down to rounding


def arrange(mean: np.ndarray | None, cov: np.ndarray) -> tuple[tuple[int, ...], int]:
    width = len(cov) if cov.ndim else 1 if mean is None else mean.size
    if cov.shape not in ((), (width,), (width, width)) or (mean is not None and (mean.ndim > 1 or mean.size != width)):
        raise ValueError("its mean must be a vector, and its cov a square matrix of the same size")
    return (width,), width


def _matrix(cov: np.ndarray, width: int) -> np.ndarray:
    return cov if cov.ndim == 2 else np.diag(np.broadcast_to(cov, width))


def spread(shape: tuple[int, ...], width: int, mean: np.ndarray | None, cov: np.ndarray) -> list[np.ndarray]:
    return [np.broadcast_to(0 if mean is None else mean, shape), np.zeros(shape, cov.dtype), _matrix(cov, width)]


def complaint(width: int, mean: np.ndarray | None, cov: np.ndarray) -> str:
    if mean is not None and not np.isfinite(mean).all():
        return f"its mean is {mean[~np.isfinite(mean)][0]}, and it must be finite"
    matrix = _matrix(cov, width)
    if not np.isfinite(matrix).all():
        return "its cov is not finite"
    if np.any(np.abs(matrix - matrix.T) > _ASYMMETRY * np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))):
        return f"its cov is not symmetric: {matrix.tolist() if width < 4 else 'compare it with its transpose'}"
    if not cholesky(matrix, np.zeros_like(matrix)):
        return f"its cov is not positive definite: it has the eigenvalue {np.linalg.eigvalsh(matrix)[0]:.6g}"
    return ""


@inline
def _covariance(part: Part, eta: Floats) -> np.ndarray:
    return carray(slot(part, eta, 2), (part.width, part.width))


def draw(part: Part, drawing: Drawing) -> int:
    width, means, data, stream = part.width, slot(part, drawing.eta, 0), sink_of(drawing), stream_at(drawing.stream)
    factor, room = np.empty((width, width)), np.empty((width + 2) * LANES)
    if not cholesky(_covariance(part, drawing.eta), factor):
        return 0
    z = lane_array(room)
    for row in range(0, part.count, width):
        for i in range(0, width, 2):
            z[i], z[i + 1] = norm.normal_pair(stream)
        for i in range(width):
            noise = reals(0.0)
            for j in range(i + 1):
                noise = fma(factor[i, j], z[j], noise)
            data[part.start + row + i] = means[row + i] + noise
    keep_alive(room)
    return 1


def condition(part: Part, work: Work) -> int:
    """With the covariance LLᵀ, component i has the scale Lᵢᵢ, and its mean gains Σ Lᵢⱼ·zⱼ from those before it."""
    width, means, scales, factor = (
        part.width,
        slot(part, work.eta, 0),
        slot(part, work.eta, 1),
        _covariance(part, work.eta),
    )
    if not cholesky(factor, factor):
        return 0
    for row in range(0, part.count, width):
        for i in range(width):
            for j in range(i):
                means[row + i] += factor[i, j] * scales[row + j]
            scales[row + i] = (work.x[part.start + row + i] - means[row + i]) / factor[i, i]  # zᵢ, for now
        for i in range(width):
            scales[row + i] = factor[i, i]
    return 1


def _matrices(width: int, cov: np.ndarray) -> np.ndarray:
    return cov.reshape(*cov.shape[:-1], width, width)


def _rows(width: int, means: np.ndarray) -> np.ndarray:
    return means.reshape(*means.shape[:-1], -1, width)


def allows(width: int, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> np.ndarray:
    matrices = _matrices(width, cov)
    roots = np.sqrt(np.einsum("pii->pi", matrices))
    correlations = np.nan_to_num(matrices / roots[:, :, None] / roots[:, None, :], nan=2.0, posinf=2.0, neginf=2.0)
    is_symmetric = np.all(np.abs(correlations - correlations.mT) <= _ASYMMETRY, axis=(1, 2)) & np.all(roots > 0, axis=1)
    return is_symmetric & np.isfinite(means).all(axis=1) & (np.linalg.eigvalsh(correlations)[:, 0] > 0)


def inverse_factors(width: int, cov: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(_matrices(width, cov)))


def whitener(width: int, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> Callable[..., np.ndarray]:
    inverses, rows = inverse_factors(width, cov), means.shape[1] // width

    def whitened(which: np.ndarray, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> np.ndarray:
        inverse, lower = inverses[which], np.tril(_matrices(width, cov))
        of_cov = np.sqrt(rows / 2) * inverse @ (lower + np.tril(lower, -1).mT) @ inverse.mT
        return np.hstack([(_rows(width, means) @ inverse.mT).reshape(len(which), -1), of_cov.reshape(len(which), -1)])

    return whitened


def log_products(width: int, true: Values, one: Values, other: Values) -> np.ndarray:
    """In units where the true law is standard, the others have the means a and b, and the precisions P and Q."""
    inverse, unit = inverse_factors(width, true[2]), np.eye(width)
    a, b = (_rows(width, law[0] - true[0]) @ inverse.mT for law in (one, other))
    if np.all(one[2] == true[2]) and np.all(other[2] == true[2]):
        return np.einsum("...rw,...rw->...r", a, b)
    p, q = (np.linalg.inv(inverse @ _matrices(width, law[2]) @ inverse.mT) for law in (one, other))
    exists = np.linalg.eigvalsh(p + q - unit)[..., :1] > 1e-6
    joint, pulled = np.where(exists[..., None], p + q - unit, unit), a @ p + b @ q
    own = np.sum(a @ p * a, axis=-1) + np.sum(b @ q * b, axis=-1)
    of_means = np.sum(np.linalg.solve(joint, pulled.mT).mT * pulled, axis=-1) - own
    of_spreads = np.linalg.slogdet(p)[1] + np.linalg.slogdet(q)[1] - np.linalg.slogdet(joint)[1]
    return np.where(exists, (of_means + of_spreads[..., None]) / 2, np.inf)


def nodes(width: int, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sigma points, which have the law's first two moments."""
    steps = np.sqrt(width) * np.linalg.cholesky(cov.reshape(width, width)).T
    return means.reshape(-1, width) + np.concatenate([steps, -steps])[:, None], np.full(2 * width, 0.5 / width)


def from_shares(width: int, shares: np.ndarray, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> np.ndarray:
    z = norm.quantile(shares, 1 - shares).reshape(-1, width)
    return means + (z @ np.linalg.cholesky(cov.reshape(width, width)).T).reshape(shares.shape)


def scipy(width: int, row: slice, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> Any:
    from scipy import stats

    factor = np.linalg.cholesky(cov.reshape(width, width))
    return stats.multivariate_normal(means[row], stats.Covariance.from_cholesky(factor))


family = VectorFamily(
    "multivariate_normal",
    {"mean": None, "cov": 1.0, "allow_singular": False, "seed": None},
    norm.family,
    arrange,
    spread,
    complaint,
    draw,
    condition,
    allows,
    whitener,
    log_products,
    nodes,
    scipy,
    from_shares,
)
