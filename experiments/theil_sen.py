"""A line through noise with heavy tails. One estimator is plain Python, so it may call any library."""

import numpy as np
from scipy import stats

import estilab
from estilab import fit


@estilab.model(unknown=["intercept", "slope"])
def line(n, slope, df, intercept=0.0):
    """The noise follows Student's t."""
    return stats.t(df, loc=intercept + slope * np.arange(n))


@estilab.estimator("slope")
def least_squares(y):
    return fit.ols(np.column_stack([np.ones(len(y)), np.arange(len(y))]), y)[1]


@estilab.estimator("slope", jit=False)
def theil_sen(y, level):
    found = stats.theilslopes(y, alpha=level)
    return estilab.Estimate(found.slope, lower=found.low_slope, upper=found.high_slope)
