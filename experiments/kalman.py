"""Tracking a random walk that is seen in noise."""

import numpy as np
from scipy import stats

import estilab


@estilab.model(unknown=["states"])
def random_walk(n, states: np.ndarray, step_variance):
    """n states of a random walk from N(0, 1), each read with N(0, 1) noise."""
    return stats.norm(states, 1)


@random_walk.draw
def states(n, step_variance):
    steps = np.arange(n)
    return stats.multivariate_normal(np.zeros(n), 1 + step_variance * np.minimum.outer(steps, steps))


@random_walk.target
def last_state(states):
    return states[-1]


@estilab.estimator("last_state")
def kalman_filter(readings, step_variance):
    state, variance = 0.0, 1.0 - step_variance
    for reading in readings:
        variance += step_variance
        gain = variance / (variance + 1)
        state, variance = state + gain * (reading - state), (1 - gain) * variance
    return estilab.Estimate(state, se=np.sqrt(variance))


@estilab.estimator("last_state")
def last_reading(readings):
    return estilab.Estimate(readings[-1], se=1.0)
