"""Logistic regression on one normal covariate."""

from typing import NamedTuple

import numpy as np

import estilab


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@estilab.model(unknown=["intercept", "slope"])
def logistic(rng, n, intercept, slope):
    """P(y = 1) = 1 / (1 + exp(−intercept − slope·x)), with x drawn from N(0, 1)."""
    x = rng.standard_normal(n)
    return Sample(x, rng.random(n) < 1 / (1 + np.exp(-intercept - slope * x)))


@logistic.log_likelihood
def _(data, intercept, slope):
    logits = intercept + slope * data.x
    return -np.sum(np.logaddexp(0.0, np.where(data.y, -logits, logits)))
