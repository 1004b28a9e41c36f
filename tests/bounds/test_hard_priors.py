"""Rare states, jumps, narrow rises and far tails, which a few draws or nodes would miss."""

import numpy as np
import pytest
from scipy import integrate, stats

import estilab
from helpers import bounds_of, matches, row, with_priors


def two_states(model):
    return with_priors(model, sigma=lambda rng, p: 0.1 if rng.random() < p else 1.0)


def within_its_error(found, name, expected):
    assert np.all(np.abs(found[name] - expected) < 4.5 * found[f"{name}_mcse"]), (found[name], expected)


def test_a_rare_state_counts():
    model = two_states(estilab.model(lambda mu, sigma, p: stats.norm(mu, sigma), unknown="mu"))
    p = np.array([0.01, 0.02, 0.03, 0.1, 0.95, 0.98])
    found = bounds_of(with_priors(model, mu=lambda: stats.norm(0, 1)), {"p": p}, "bayesian_bound", "barankin_bound")
    within_its_error(found, "crlb", 0.01 * p + 1 - p)
    within_its_error(found, "barankin_bound", 0.01 * p + 1 - p)
    within_its_error(found, "bayesian_bound", p / 101 + (1 - p) / 2)


def test_a_rare_state_counts_for_a_log_likelihood():
    model = estilab.model(lambda rng, mu, sigma, p: rng.normal(mu, sigma, 1), unknown="mu")
    model.log_likelihood(lambda x, mu, sigma: -((x[0] - mu) ** 2) / (2 * sigma**2))
    p = np.array([0.01, 0.02, 0.9])
    within_its_error(bounds_of(two_states(model), {"mu": 0, "p": p}), "crlb", 0.01 * p + 1 - p)


def test_barankins_bound_over_two_states_is_the_mean_of_each_ones():
    def shifted():
        return estilab.model(lambda mu, sigma, p: estilab.iid(stats.expon(mu, sigma), 5), unknown="mu")

    small, large = bounds_of(shifted(), {"mu": 0, "p": 0, "sigma": [0.1, 1]}, "barankin_bound")["barankin_bound"]
    found = bounds_of(two_states(shifted()), {"mu": 0, "p": [0.1, 0.5]}, "barankin_bound")
    within_its_error(found, "barankin_bound", found.p * small + (1 - found.p) * large)


def test_a_target_that_jumps_has_no_bayesian_bound():
    model = with_priors(estilab.model(lambda d: stats.norm(d, 3), unknown="d"), d=lambda: stats.norm(100, 10))

    @model.target
    def fraction(d):
        return d % 1

    @model.target
    def double(d):
        return 2 * d

    found = bounds_of(model, {}, "bayesian_bound")
    assert row(found, target="fraction").bayesian_bound_reason == "the target jumps within the prior"
    matches(row(found, target="double"), "bayesian_bound", 4 / (1 / 9 + 1 / 100))


def test_information_in_a_narrow_part_of_the_prior_is_found_or_is_a_reason():
    model = estilab.model(lambda mu, s: stats.norm(np.tanh(mu / s), 0.1), unknown="mu")
    found = bounds_of(with_priors(model, mu=lambda: stats.norm(0, 1)), {"s": [1e-3, 1e-6]}, "bayesian_bound")
    information = integrate.quad(lambda u: 1e5 * stats.norm.pdf(u / 1000) / np.cosh(u) ** 4, -30, 30)[0]
    matches(found.iloc[0], "bayesian_bound", 1 / (1 + information), 1e-4)
    assert "too narrow a part of the prior" in found.bayesian_bound_reason[1]


def test_a_censored_law_with_a_prior():
    """Amemiya's information for the Tobit model."""

    def information(mu):
        chance, density = stats.norm.cdf(-mu), stats.norm.pdf(mu)
        return chance + mu * density + density**2 / stats.norm.cdf(mu)

    model = estilab.model(lambda mu: estilab.iid(estilab.censored(stats.norm(mu, 1), above=0), 5), unknown="mu")
    found = row(bounds_of(with_priors(model, mu=lambda: stats.norm(0, 0.25)), {}, "bayesian_bound"))
    mean = stats.norm(0, 0.25).expect
    matches(found, "bayesian_bound", 1 / (16 + 5 * mean(information, lb=-3, ub=3)), 1e-4)
    matches(found, "crlb", mean(lambda mu: 1 / (5 * information(mu)), lb=-3, ub=3))


def test_a_prior_whose_tail_is_lost_to_rounding():
    model = estilab.model(lambda mu, sigma: stats.norm(mu, sigma), unknown="mu")
    found = bounds_of(with_priors(model, mu=lambda: stats.pareto(0.3)), {"sigma": [1, 1e-20]}, "ziv_zakai_bound")
    h, shares = np.linspace(0, 14, 701)[1:, None], (np.arange(20_000) + 0.5) / 20_000
    odds = (1 + h / stats.pareto(0.3).ppf(shares)) ** -1.3
    errors = stats.norm.cdf(np.log(odds) / h - h / 2) + odds * stats.norm.cdf(-np.log(odds) / h - h / 2)
    assert found.ziv_zakai_bound[0] == pytest.approx(np.sum(h[:, 0] / 2 * errors.mean(axis=1)) * 0.02, rel=1e-3)
    assert "rounding" in found.ziv_zakai_bound_reason[1]
