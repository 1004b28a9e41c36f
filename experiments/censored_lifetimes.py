"""A life test that stops at a fixed time, so that some units are only known to have lasted that long."""

import numpy as np
from scipy import stats

import estilab


@estilab.model(unknown=["shape", "scale"])
def lifetimes(n, shape, scale, end):
    """n Weibull lifetimes, censored at the time `end`."""
    return estilab.censored(estilab.iid(stats.weibull_min(shape, scale=scale), n), above=end)


@estilab.estimator("scale")
def failures_only(x):
    """The 63rd percentile, which a Weibull's scale is, of the units that failed."""
    return np.quantile(x.value[x.observed], 1 - np.exp(-1)) if x.observed.any() else np.nan
