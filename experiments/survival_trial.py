"""A two-arm trial with a time-to-event outcome, in which follow-up ends at a fixed time."""

import numpy as np
from scipy import stats

import estilab
from estilab import fit


@estilab.model(unknown=["log_hazard_ratio", "shape", "scale"])
def trial(n, log_hazard_ratio, shape, end, scale=1.0):
    """Every other patient is treated. At shape 1 the hazard is constant."""
    scales = scale * np.exp(-log_hazard_ratio / shape * (np.arange(n) % 2))
    return estilab.censored(stats.weibull_min(shape, scale=scales), above=end)


@estilab.estimator("log_hazard_ratio")
def parametric(x, n, baseline="weibull"):
    return fit.survival(np.arange(n) % 2, x.value, x.observed, baseline)[0]


@estilab.estimator("log_hazard_ratio")
def cox(x, n):
    return fit.cox(np.arange(n) % 2, x.value, x.observed)[0]
