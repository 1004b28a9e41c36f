"""A Gaussian mixture's Cramér–Rao bound: by quadrature in one dimension, and by simulation in more."""

from functools import lru_cache

import numpy as np
from scipy import special

from estilab.models.gaussian_mixture.estimators import gradient

_REPLICATES, _POINTS = 32, 16_384  # from each component


def _information(
    weights: np.ndarray, means: np.ndarray, roots: np.ndarray, x: np.ndarray, mass: np.ndarray | None
) -> np.ndarray:
    """Σ mass·density·score·scoreᵀ in the parameters of `passes`; with no mass, the mean over x."""
    dim = means.shape[1]
    u = (x - means[:, None]) @ np.linalg.inv(roots).swapaxes(1, 2)
    log_peaks = np.log(weights) - np.log(np.einsum("kii->ki", roots)).sum(axis=1) - dim * np.log(2 * np.pi) / 2
    logs = log_peaks[:, None] - np.sum(u * u, axis=2) / 2
    density = special.logsumexp(logs, axis=0)
    v, (a, b) = np.concatenate([np.ones_like(u[..., :1]), u], axis=2), np.tril_indices(dim + 1)
    diagonal = (a == b) & (a > 0)
    features = (v[..., a] * v[..., b] - diagonal) / (1 + diagonal)
    score = np.concatenate(np.exp(logs - density)[..., None] * features, axis=1)
    return score.T * (1 / len(x) if mass is None else mass * np.exp(density)) @ score


@lru_cache(maxsize=16)
def _for_one_observation(packed: tuple[bytes, ...], dim: int, squared: bool) -> np.ndarray:
    weights, means, roots = map(np.frombuffer, packed)
    count, means, roots = len(weights), means.reshape(-1, dim), roots.reshape(-1, dim, dim)
    means = means - means.mean(axis=0)
    if dim == 1:  # Gauss–Legendre, on panels a quarter of each component's sigma wide
        edges = np.unique(means + roots[:, 0] * np.linspace(-12, 12, 97))
        (nodes, masses), half = np.polynomial.legendre.leggauss(10), np.diff(edges)[:, None] / 2
        x = (edges[:-1, None] + half * (nodes + 1)).reshape(-1, 1)
        matrices = _information(weights, means, roots, x, (half * masses).ravel())[None]
    else:
        rng, parts = np.random.default_rng(0), list(zip(weights, means, roots, strict=True))

        def replicate() -> np.ndarray:
            draws = [(w, mean + rng.standard_normal((_POINTS // count, dim)) @ root.T) for w, mean, root in parts]
            return np.sum([w * _information(weights, means, roots, x, None) for w, x in draws], axis=0)

        matrices = np.array([replicate() for _ in range(_REPLICATES)])
    entries = [(k, -1, -1) for k in range(count)] + [(k, i, -1) for k, i in np.ndindex(count, dim)]
    entries += list(np.ndindex(count, dim, dim))
    jacobian = np.zeros((len(entries), matrices.shape[1]))
    for row, (k, i, j) in zip(jacobian, entries, strict=True):
        gradient(weights, roots, k, i, j, row)
        row /= 1 if squared or j < 0 else 2 * roots[k, 0, 0]
    pooled = matrices.mean(axis=0)
    values = np.linalg.eigvalsh(pooled / np.sqrt(np.outer(np.diag(pooled), np.diag(pooled))))
    if not values[0] > 1e-13 * values[-1]:
        return np.full((1, len(entries), len(entries)), np.nan)
    weighted = np.linalg.solve(pooled, jacobian.T)
    return 2 * jacobian @ weighted - weighted.T @ matrices @ weighted  # the inverse, linearised about the mean


def replicates(n: int, weights: np.ndarray, means: np.ndarray, roots: np.ndarray, squared: bool) -> np.ndarray:
    """Of the bound's matrix over the weights, the means, and the covariances or (not `squared`) sigmas."""
    packed = tuple(array.tobytes() for array in (weights, means, roots))
    return _for_one_observation(packed, roots.shape[1], squared) / n
