"""The covariance matrix of an estimator's targets, and the least eigenvalue of its excess over the bound."""

from collections import defaultdict
from itertools import combinations_with_replacement

import numpy as np

from estilab.measures import Column, Input, Measured, Products, RowTerms, Sums, measure, propagated


def _sums(row: RowTerms) -> Products:
    if row.errors[:1] != [row.error]:
        return {}
    return {f"covariance{len(row.errors)}": [*zip(row.errors), *combinations_with_replacement(row.errors, 2)]}


@measure(Column("least_eigenvalue", ideal=0), optional=True, inputs=[Input.BOUND_MATRIX], sums=_sums)
def covariance(s: Sums) -> Measured:
    """Each variant's first row holds the sums for all its targets in the cell."""
    found: Measured = defaultdict(s.blank)
    scalar, unknown = np.flatnonzero(s.rows.components == 0), s.blank()[0]
    for k in map(int, s.named("covariance")):
        pairs = list(combinations_with_replacement(range(k), 2))
        for first in np.flatnonzero(s[f"covariance{k}.count"] > 1):
            (count,), (means,), (covariance,) = s.means(f"covariance{k}", k + len(pairs), np.array([first]))
            rows = scalar[np.searchsorted(scalar, first) :][:k]
            names, scales, mean = s.rows.target[rows], s.scale[rows], means[:k]
            matrix, gradients = np.empty((k, k)), np.zeros((k, k, len(means)))
            for place, (i, j) in enumerate(pairs, k):
                matrix[i, j] = matrix[j, i] = (means[place] - mean[i] * mean[j]) * count / (count - 1)
                gradients[i, j, place] = 1
                np.subtract.at(gradients[i, j], [i, j], [mean[j], mean[i]])
                gradients[j, i] = gradients[i, j]
            matrix, gradients = matrix * np.outer(scales, scales), gradients * np.outer(scales, scales)[..., None]
            errors = np.sqrt(np.maximum(np.sum(gradients @ covariance * gradients, axis=2), 0))
            entries = {f"covariance[{name}]": (matrix[:, j], errors[:, j]) for j, name in enumerate(names)}
            excess = matrix - np.stack([s.theory.get(f"crlb[{name}]", unknown)[rows] for name in names], axis=1)
            if np.isfinite(excess).all():
                values, vectors = np.linalg.eigh(excess)
                gradient = np.einsum("i,j,ijt->t", vectors[:, 0], vectors[:, 0], gradients)
                entries["least_eigenvalue"] = (values[0], propagated(gradient[None], covariance[None])[0])
            for name, (value, mcse) in entries.items():
                found[name][0][rows], found[name][1][rows] = value, mcse
    return {**found, "least_eigenvalue": found["least_eigenvalue"]}
