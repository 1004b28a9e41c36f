"""The multivariate normal law. Its slots are the means, room for the conditional scales, and the covariance."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray

from estilab.compiler import LANES, Floats, fma, inline, keep_alive, lane_array, reals
from estilab.kernels.linear import cholesky
from estilab.laws import norm
from estilab.laws.drawing import sink_of, stream_at
from estilab.laws.family import VectorFamily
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


def whitener(width: int, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> Callable[..., np.ndarray]:
    inverse, rows = np.linalg.inv(np.linalg.cholesky(cov.reshape(width, width))), len(means) // width

    def whitened(means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> np.ndarray:
        lower = np.tril(cov.reshape(width, width))
        of_cov = np.sqrt(rows / 2) * inverse @ (lower + np.tril(lower, -1).T) @ inverse.T
        return np.append(means.reshape(rows, width) @ inverse.T, of_cov)

    return whitened


def nodes(width: int, means: np.ndarray, _: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sigma points, which have the law's first two moments."""
    steps = np.sqrt(width) * np.linalg.cholesky(cov.reshape(width, width)).T
    return means.reshape(-1, width) + np.concatenate([steps, -steps])[:, None], np.full(2 * width, 0.5 / width)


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
    whitener,
    nodes,
    scipy,
)
