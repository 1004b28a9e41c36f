"""Over random small models, no estimator that a bound binds lies beyond noise under it."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import estilab
from helpers import table

NOISES = ("normal", "laplace", "logistic", "uniform", "exponential", "counts")
CASES = {
    "noise": st.sampled_from(NOISES),
    "gains": st.lists(st.floats(0.3, 2), min_size=1, max_size=4),
    "scale": st.floats(0.1, 3),
    "seed": st.integers(0, 2**32),
}


def law(theta, gains: np.ndarray, scale, noise):
    """Each has the mean gains·exp(theta)."""
    mean = gains * np.exp(theta)
    if noise == "normal":
        return stats.norm(mean, scale)
    if noise == "laplace":
        return stats.laplace(mean, scale)
    if noise == "logistic":
        return stats.logistic(mean, scale)
    if noise == "uniform":
        return stats.uniform(0, 2 * mean)
    if noise == "exponential":
        return stats.expon(mean - scale, scale)
    return stats.poisson(mean)


fixed, drawn = estilab.model(law, unknown="theta"), estilab.model(law, unknown="theta")


@fixed.target
def level(theta):
    return np.exp(theta)


@drawn.draw
def theta(scale):
    return stats.norm(0.5, 0.2 + scale / 4)


@estilab.estimator("level")
def unbiased(x, gains, noise, scale, power):
    """Weighted means. Where the support moves, a power of 0 stands for the estimate from the extreme reading."""
    if power == 0 and noise == "uniform":
        return np.max(x / gains) / 2 * (1 + 1 / len(x))
    if power == 0 and noise == "exponential":
        return np.min((x + scale) / gains) - scale / gains.sum()
    return np.sum(gains**power * x) / np.sum(gains ** (power + 1))


@estilab.estimator("theta")
def posterior_mean(x, gains, scale, noise):
    """No estimator has a smaller MSE."""
    z = np.linspace(-5, 5, 201)
    points, logs = 0.5 + (0.2 + scale / 4) * z, -z * z / 2
    for i in range(len(x)):
        mean = gains[i] * np.exp(points)
        gap = (x[i] - mean) / scale
        if noise == "normal":
            logs -= gap**2 / 2
        elif noise == "laplace":
            logs -= np.abs(gap)
        elif noise == "logistic":
            logs -= np.abs(gap) + 2 * np.log1p(np.exp(-np.abs(gap)))
        elif noise == "uniform":
            logs += np.where(x[i] <= 2 * mean, -np.log(mean), -1e4)
        elif noise == "exponential":
            logs += np.where(gap >= -1, -gap, -1e4)
        else:
            logs += x[i] * np.log(mean) - mean
    weights = np.exp(logs - logs.max())
    return np.sum(weights * points) / weights.sum()


def holds(found, measure, bound):
    noise = np.hypot(found[f"{measure}_mcse"], np.nan_to_num(found.get(f"{bound}_mcse", 0)))
    assert not np.any(found[measure] < found[bound] - 4.5 * noise), found[[measure, bound]]


@settings(max_examples=30)
@given(theta=st.floats(-1, 2), **CASES)
def test_unbiased_estimators_lie_over_barankins_bound_and_that_over_the_crlb(seed, gains, **cell):
    estimators = {"name": unbiased, "power": [0.0, 1.0]}
    found = table(fixed, cell | {"gains": gains}, 50_000, estimators=estimators, measures="barankin_bound", seed=seed)
    assert np.all(np.abs(found.bias) < 4.5 * found.bias_mcse) and np.all(found.barankin_bound > 0)
    holds(found, "variance", "barankin_bound")
    assert not np.any(found.barankin_bound < found.crlb)


@settings(max_examples=12)
@given(**CASES)
def test_the_posterior_mean_lies_over_the_bayesian_bounds(seed, gains, **cell):
    measures = ["bayesian_bound", "ziv_zakai_bound"]
    found = table(drawn, cell | {"gains": gains}, 20_000, estimators=posterior_mean, measures=measures, seed=seed)
    assert found.ziv_zakai_bound[0] > 0.5 * found.mse[0] and found.verdict[0] != "below bound"
    assert np.isnan(found.bayesian_bound[0]) == (cell["noise"] in ("uniform", "exponential"))
    for bound in measures:
        holds(found, "mse", bound)
