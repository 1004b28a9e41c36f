"""Intervals for the mean of lognormal data."""

import numpy as np
from scipy import stats

import estilab


@estilab.model(unknown=["mu", "sigma"])
def skewed(n, mu, sigma):
    """mu is the mean, and sigma the standard deviation of the logarithms."""
    return estilab.iid(stats.lognorm(sigma, scale=mu * np.exp(-(sigma**2) / 2)), n)


@estilab.estimator("mu")
def student(x):
    return estilab.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)), df=len(x) - 1)


@estilab.estimator("mu")
def resampled(x, rng, level, method="percentile"):
    return estilab.bootstrap(np.mean, x, rng, method=method, level=level)


@estilab.estimator("mu")
def studentized(x, rng, level):
    """Its statistic gives a standard error too."""
    return estilab.bootstrap(student, x, rng, method="studentized", level=level)
