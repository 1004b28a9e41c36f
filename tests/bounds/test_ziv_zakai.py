import numpy as np
import pytest
from scipy import integrate, stats

import estilab
from helpers import bounds_of, matches, row, with_priors

BOUND = "ziv_zakai_bound"


@estilab.model(unknown="theta")
def reading(theta, sigma, noise="normal"):
    if noise == "laplace":
        return stats.laplace(theta, sigma)
    if noise == "exponential":
        return stats.expon(theta, sigma)
    return stats.norm(theta, sigma)


@reading.draw
def theta():
    return stats.uniform(0, 1)


def over_the_unit_interval(least_error):
    return integrate.quad(lambda h: h * (1 - h) * least_error(h), 0, 1, points=[1e-5, 1e-3, 0.1])[0]


def test_a_uniform_prior_in_normal_noise():
    found = bounds_of(reading, {"sigma": [0.05, 0.5, 1e-6]}, BOUND)
    for sigma, expected in ((0.05, 0.00223404), (0.5, 0.0521388), (1e-6, 1e-12)):
        matches(row(found, sigma=sigma), BOUND, expected, rel=5e-6)
    assert np.all(found.ziv_zakai_bound_mcse < 1e-4 * found[BOUND])


def test_other_noise_is_simulated():
    found = bounds_of(reading, {"sigma": 0.2, "noise": ["laplace", "exponential"]}, BOUND)
    matches(row(found, noise="laplace"), BOUND, over_the_unit_interval(lambda h: np.exp(-h / 0.4) / 2))
    matches(row(found, noise="exponential"), BOUND, over_the_unit_interval(lambda h: np.exp(-h / 0.2) / 2))


def test_it_is_attained_under_a_normal_prior_and_takes_other_parameters_as_known():
    model = estilab.model(lambda A, b, gain: stats.norm(gain * A + b, 1), unknown=["A", "b"], jit=False)
    found = bounds_of(with_priors(model, A=lambda: stats.norm(0, 0.5)), {"b": 3, "gain": 1}, BOUND)
    matches(row(found, target="A"), BOUND, 0.2)
    assert found.ziv_zakai_bound_given.tolist() == ["b", ""] and "has a prior" in found.ziv_zakai_bound_reason[1]
    found = row(bounds_of(with_priors(model, gain=lambda rng: rng.uniform(0, 4)), {"b": 3}, BOUND), target="A")
    matches(found, BOUND, np.arctan(2) / 8)
    assert found.ziv_zakai_bound_given == "b, gain"


def test_from_hand_written_log_likelihoods():
    normal = estilab.model(lambda rng, A: np.array([A + rng.normal()]), unknown="A")
    normal.log_likelihood(lambda x, A: -((x[0] - A) ** 2) / 2)
    matches(row(bounds_of(with_priors(normal, A=lambda: stats.norm(0, 0.5)), {}, BOUND)), BOUND, 0.2)
    coin = estilab.model(lambda rng, p: rng.random(1) < p, unknown="p", bounds={"p": (0, 1)})
    coin.log_likelihood(lambda x, p: np.log(p if x[0] else 1 - p))
    found = row(bounds_of(with_priors(coin, p=lambda: stats.uniform()), {}, BOUND))
    matches(found, BOUND, over_the_unit_interval(lambda h: (1 - h) / 2))


def test_errors_that_wrap():
    model = estilab.model(
        lambda phase: estilab.complex_normal(np.exp(1j * phase), 2),
        unknown="phase",
        period={"phase": 2 * np.pi},
        jit=False,
    )
    found = row(bounds_of(with_priors(model, phase=lambda: stats.uniform(-np.pi, 2 * np.pi)), {}, BOUND))
    matches(found, BOUND, integrate.quad(lambda h: h * stats.norm.sf(np.sin(h / 2)), 0, np.pi)[0])


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (lambda rng: rng.random(), "as a law"),
        (lambda: stats.norm([0, 0], 1), "one real number"),
        (lambda: stats.poisson(2), "density"),
    ],
)
def test_where_it_does_not_apply_it_says_why(prior, reason):
    model = with_priors(estilab.model(lambda A: stats.norm(A, 1), unknown="A"), A=prior)
    assert all(reason in text for text in bounds_of(model, {}, BOUND).ziv_zakai_bound_reason)
