"""Several treatments are tried, and the one that looks best is reported."""

import numpy as np
from scipy import stats

import estilab


@estilab.model
def arms(count: int, spread, effects: np.ndarray):
    """Two independent estimates of each effect, from the two halves of the trial. Their mean has variance 1."""
    return estilab.iid(stats.norm(effects, np.sqrt(2)), 2)


@arms.draw
def effects(rng, count, spread):
    return spread * rng.standard_normal(count)


@estilab.estimator("winner")
def naive(halves, effects):
    """The largest estimate, as it is."""
    means = halves.mean(axis=0)
    best = means.argmax()
    return estilab.Estimate(means[best], se=1.0, truth=effects[best])


@estilab.estimator("winner")
def split(halves, effects):
    """One half chooses the winner, and the other estimates it."""
    best = halves[0].argmax()
    return estilab.Estimate(halves[1, best], se=np.sqrt(2), truth=effects[best])


@estilab.estimator("winner")
def shrunk(halves, effects, spread):
    """The largest estimate's posterior mean, given how widely the effects spread."""
    means, share = halves.mean(axis=0), spread**2 / (spread**2 + 1)
    best = means.argmax()
    return estilab.Estimate(share * means[best], se=np.sqrt(share), truth=effects[best])
