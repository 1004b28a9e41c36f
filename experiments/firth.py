"""Logistic regression on a treatment and a covariate, in small samples."""

from typing import NamedTuple

import numpy as np
from scipy import special

import estilab
from estilab import fit


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray


@estilab.model(unknown=["log_odds_ratio"])
def trial(rng, n, log_odds_ratio, intercept=-1.0, slope=1.0):
    """Every other patient is treated, and each has a standard normal covariate."""
    X = np.column_stack([np.ones(n), np.arange(n) % 2, rng.standard_normal(n)])
    return Sample(X, rng.random(n) < special.expit(X @ np.array([intercept, log_odds_ratio, slope])))


@estilab.estimator("log_odds_ratio")
def ordinary(d):
    return fit.glm(d.X, d.y, "binomial")[1]


@estilab.estimator("log_odds_ratio")
def penalised(d):
    return fit.glm(d.X, d.y, "binomial", firth=True)[1]
