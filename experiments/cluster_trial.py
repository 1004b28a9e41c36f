"""A trial that randomises whole clusters, of unequal sizes."""

from typing import NamedTuple

import numpy as np

import estilab
from estilab import fit


class Trial(NamedTuple):
    X: np.ndarray  # an intercept and the arm
    y: np.ndarray
    cluster: np.ndarray


@estilab.model(unknown=["effect"])
def trial(rng, clusters: int, effect, icc):
    """Every other cluster is treated, and each has 5 to 35 people. The share icc of the variance lies between them."""
    cluster = np.repeat(np.arange(clusters), rng.integers(5, 36, clusters))
    treated, n = cluster % 2, len(cluster)
    y = effect * treated + rng.normal(0, np.sqrt(icc), clusters)[cluster] + rng.normal(0, np.sqrt(1 - icc), n)
    return Trial(np.column_stack([np.ones(n), treated]), y, cluster)


@estilab.estimator("effect")
def naive(d):
    return fit.ols(d.X, d.y)[1]


@estilab.estimator("effect")
def robust(d):
    return fit.ols(d.X, d.y, cluster=d.cluster)[1]


@estilab.estimator("effect")
def mixed(d):
    return fit.mixed(d.X, d.y, d.cluster)[1]
