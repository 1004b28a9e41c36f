"""A regression on a skewed covariate, whose noise grows with it."""

from typing import NamedTuple

import numpy as np

import estilab
from estilab import fit


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray


@estilab.model(unknown=["slope"])
def unequal(rng, n, slope, growth):
    """x is lognormal, and the noise has the standard deviation x^growth."""
    x = rng.lognormal(0, 0.6, n)
    return Sample(np.column_stack([np.ones(n), x]), 1 + slope * x + rng.normal(0, x**growth))


@estilab.estimator("slope")
def ols(d, cov="model"):
    return fit.ols(d.X, d.y, cov=cov)[1]
