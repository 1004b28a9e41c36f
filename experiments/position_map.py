"""A receiver measures its distance to each of some anchors."""

import numpy as np
from scipy import stats

import estilab


@estilab.model(unknown=["p"])
def ranges(p: np.ndarray, anchors: np.ndarray, sigma):
    """The distances from p to the anchors, each with normal noise."""
    return stats.norm(np.linalg.norm(anchors - p, axis=1), sigma)


@estilab.estimator("p")
def least_squares(r, anchors):
    """Differences of the squared ranges are linear in p."""
    levels = np.sum(anchors**2, axis=1) - r**2
    a = 2 * (anchors[1:] - anchors[0])
    return np.linalg.solve(a.T @ a, a.T @ (levels[1:] - levels[0]))
