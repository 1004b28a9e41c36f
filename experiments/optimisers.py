"""Weibull lifetimes: a likelihood with no closed-form maximum."""

import numpy as np

import estilab


@estilab.model(unknown=["shape", "scale"], bounds={"shape": (0, None), "scale": (0, None)})
def weibull(rng, n, shape, scale):
    """n lifetimes with the survival function exp(−(x/scale)^shape)."""
    return scale * rng.weibull(shape, n)


@weibull.log_likelihood
def _(x, shape, scale):
    logs = np.log(x / scale)
    return len(x) * np.log(shape / scale) + np.sum((shape - 1) * logs - np.exp(shape * logs))


@weibull.start
def _(x):
    """The exponential fit."""
    return 1.0, x.mean()
