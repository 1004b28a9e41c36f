"""Unordered vectors, losses of whole vectors, and the hit rate."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import estilab
from estilab.kernels.matching import assignment
from helpers import alike, near, row, table


@given(st.integers(1, 9), st.integers(0, 2**32), st.booleans())
def test_the_assignment_has_the_least_cost(count, seed, with_ties):
    cost = np.random.default_rng(seed).uniform(0, 3, (count, count))
    cost = np.floor(cost) if with_ties else cost
    order = assignment(cost)
    assert sorted(order) == list(range(count))
    assert cost[order, np.arange(count)].sum() == pytest.approx(cost[optimize.linear_sum_assignment(cost)].sum())


@estilab.loss(whole=True)
def worst(estimate, truth):
    return np.abs(estimate - truth).max()


def shuffled(x, rng):
    order = rng.permutation(len(x))
    return estilab.Estimate(x[order], se=np.ones(x.size)), order * 1.0


@pytest.mark.parametrize(
    ("theta", "period"),
    [([2.0, 0.0, 1.0], {}), ([0.1, 2.0, 3.9], {"theta": 4}), (np.array([[0, 0], [1, 0.5], [0, 1]]), {})],
)
def test_estimates_are_matched_by_least_squared_error_and_companions_follow(theta, period):
    def law(theta: np.ndarray, label: np.ndarray):
        return stats.norm(theta, 1)

    model = estilab.model(law, unknown="theta", unordered=[("theta", "label")], period=period)
    keys = {
        "estimators": estilab.estimator("theta", "label")(shuffled),
        "measures": worst,
        "margin": 1,
        "keep": 40,
        "trials": 40,
    }
    study = estilab.Study(model=model, grid={"theta": theta, "label": [0, 1, 2]}, **keys)
    results, errors, orders = estilab.run(study), [], []
    for trial in range(40):
        x, turn = estilab.replay(study, trial).data, period.get("theta", 1e9)
        each = {order: (x[list(order)] - theta + turn / 2) % turn - turn / 2 for order in permutations(range(3))}
        orders.append(min(each, key=lambda order, each=each: np.sum(each[order] ** 2)))
        errors.append(each[orders[-1]].ravel())
    whole, sizes = row(results.to_pandas(), target="theta"), np.abs(errors).max(axis=1)
    assert (whole.mse, whole.worst) == pytest.approx((np.sum(np.square(errors)) / 40, sizes.mean()), rel=1e-5)
    assert whole.hit_rate == np.mean(sizes < 1)
    np.testing.assert_array_equal(results.kept["value"][-4:-1].T, orders)


def test_the_hit_rate_counts_failed_trials_as_misses():
    sometimes = estilab.estimator("mu")(lambda x, rng: x[0] * (1.0 if rng.random() < 0.8 else np.nan))
    study = estilab.Study(
        model="gaussian_vector", estimators=sometimes, grid={"n": 1, "mu": [0, 5], "sigma": 1}, margin=1, trials=100_000
    )
    found, within = estilab.run(study).to_pandas(), stats.norm.cdf(1) - stats.norm.cdf(-1)
    near(row(found, target="mu[0]"), hit_rate=0.8 * within, miss_rate=1 - within)
    near(row(found, target="mu"), hit_rate=0.8 * within**2)
    estilab.run(study, "grown.h5", trials=50)  # which are kept loose
    alike(estilab.run(study, "grown.h5", trials=1000), estilab.run(study, trials=1000))


@pytest.mark.parametrize(
    ("unordered", "complaint"),
    [("sigma", "takes vectors"), ("nu", "unknown target in `unordered`"), ([("mu", "other")], "of one length")],
)
def test_what_cannot_be_matched_is_refused(unordered, complaint):
    model = estilab.model(lambda mu, sigma, other: stats.norm(mu, sigma), unknown="mu", unordered=unordered)
    with pytest.raises(estilab.InputError, match=complaint):
        table(model, {"mu": [[0, 1]], "sigma": 1, "other": [[1, 2, 3]]}, 10)
