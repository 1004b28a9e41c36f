"""A Gaussian mixture's MLE with the labels seen: each component's share, mean and covariance."""

from math import nan
from typing import Any

import numpy as np

from estilab.estimates import Estimate
from estilab.kernels.compiler import inline
from estilab.kernels.lanes import LANES, Lanes, count, fma, reals, sqrt, total, where
from estilab.kernels.linear import cholesky
from estilab.kernels.memory import array_start, load_padded


@inline
def _from(row: np.ndarray, i: int) -> Lanes:
    return load_padded(array_start(row), i, len(row), nan)


@inline
def _moments(x: np.ndarray, labels: np.ndarray, k: int, mean: np.ndarray, covariance: np.ndarray) -> int:
    """Fill in component k's, from the coordinates in the rows of x. Returns the count of its members."""
    members = 0
    for a in range(len(x)):
        members, sums = 0, reals(0.0)
        for i in range(0, len(labels), LANES):
            own = _from(labels, i) == k
            members, sums = members + count(own), sums + where(own, _from(x[a], i) - x[a, 0], 0.0)
        mean[a] = x[a, 0] + total(sums) / members
        for b in range(a + 1):
            products = reals(0.0)
            for i in range(0, len(labels), LANES):
                more = fma(_from(x[a], i) - mean[a], _from(x[b], i) - mean[b], products)
                products = where(_from(labels, i) == k, more, products)
            covariance[a, b] = covariance[b, a] = total(products) / members
    return members


def labelled(x: np.ndarray, values: np.ndarray, weights: np.ndarray, sigmas: Any) -> Estimate:
    n, components, dim = len(x), len(weights), x.size // len(x)
    coordinates = x.reshape(1, n) if dim == 1 else np.ascontiguousarray(x.reshape(n, dim).T)
    size = components * (1 + dim + dim * dim)
    found, se, s, root = np.empty(size), np.empty(size), np.empty((dim, dim)), np.empty((dim, dim))
    for k in range(components):
        means, spreads = components + k * dim, components * (1 + dim) + k * dim * dim
        members = _moments(coordinates, values[x.size :], k, found[means:], s)
        found[k] = members / n if members > dim and cholesky(s, root) else nan
        se[k] = sqrt(found[k] * (1 - found[k]) / n)
        for a in range(dim):
            se[means + a] = sqrt(s[a, a] / members)
            for b in range(dim):
                found[spreads + a * dim + b] = s[a, b]
                se[spreads + a * dim + b] = sqrt((s[a, a] * s[b, b] + s[a, b] ** 2) / members)
        if sigmas is not None:
            found[spreads], se[spreads] = sqrt(s[0, 0]), sqrt(s[0, 0] / (2 * members))
    return Estimate(found, se=se)
