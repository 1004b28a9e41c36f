"""Exact values, from closed forms, enumeration or quadrature, at the level 0.95."""

import numpy as np
import pytest
from pytest import approx

from helpers import ROUTES, near, row, table

routes = pytest.mark.parametrize("sampling", ROUTES)


@routes
def test_gaussian(sampling):
    found = table(
        "gaussian",
        {"n": 10, "mu": 3, "sigma": 1},
        2e6,
        sampling=sampling,
        measures=["kl", "biased_bound"],
        estimators=["mle", "unbiased", "known_sigma", "mean", {"name": "constant", "value": 2}],
    )
    near(row(found, estimator="mle", target="variance"), bias=-0.1, mse=0.19, biased_bound=0.162, relative_bias=-0.1)
    near(row(found, estimator="mle", target="sigma"), bias=-0.077254)
    mu = row(found, estimator="mle", target="mu")
    near(mu, bias=0, variance=0.1, coverage=0.904093, kl=0.175431, mae=(0.2 / np.pi) ** 0.5, model_se=0.3, efficiency=1)
    near(mu, log_loss=0.175431 + np.log(2 * np.pi * np.e) / 2, se_ratio=0.9**0.5)
    near(row(found, estimator="unbiased", target="variance"), bias=0, variance=2 / 9, coverage=0.95)
    near(row(found, estimator="unbiased", target="sigma"), bias=0, coverage=0.95, se_ratio=1 / 0.9726592741)
    near(row(found, estimator="mean"), coverage=0.95)
    near(row(found, estimator="known_sigma"), coverage=0.95, width=2 * 1.959963984540054 / 10**0.5)
    assert found[found.estimator == "mle"].crlb.tolist() == approx([0.1, 0.2, 0.05])
    assert row(found, estimator="constant")[["bias", "variance", "mse", "verdict"]].tolist() == [-1, 0, 1, "biased"]
    assert mu.verdict == "efficient" and mu.normal_distance < 2 / 2e6**0.5 > mu.bound_distance
    assert mu.iqr == approx(1.34898 * 0.1**0.5, rel=0.005) and abs(mu.median_error) < 0.002
    variance = row(found, estimator="mle", target="variance")
    assert (variance.skewness, variance["kurtosis"], variance["mean"]) == approx(
        ((8 / 9) ** 0.5, 12 / 9, 0.9), rel=0.03
    )


@routes
def test_bernoulli(sampling):
    coverage = {"mle": 0.877463, "wilson": 0.965891, "clopper_pearson": 0.982607, "jeffreys": 0.934730}
    found = table(
        "bernoulli", {"n": 100, "p": 0.05}, 2e6, estimators=list(coverage), sampling=sampling, measures="exact"
    )
    for name, value in coverage.items():
        near(row(found, estimator=name), coverage=value, bias=0, variance=0.000475)
    assert found.exact_coverage.tolist() == approx(list(coverage.values()), abs=1e-6)


@routes
def test_two_binomials(sampling):
    coverage = {"mle": 0.952724, "agresti_caffo": 0.954494, "newcombe": 0.947293}
    grid = {"n": 193, "p1": 0.75, "p2": 0.25}
    found = table(
        "two_binomials", grid, 4e6, estimators=list(coverage), margin=0.1, sampling=sampling, measures="exact"
    )
    for name, value in coverage.items():
        near(row(found, estimator=name), coverage=value, miss_rate=0.025348, efficiency=1)
    assert found.exact_coverage.tolist() == approx(list(coverage.values()), abs=1e-6)
    assert found.exact_miss_rate[0] == approx(0.025348, abs=1e-6)


@routes
def test_poisson(sampling):
    coverage = {"mle": 0.930737, "score": 0.945817, "garwood": 0.956019}
    found = table("poisson", {"n": 10, "lam": 3}, 2e6, estimators=list(coverage), targets="lam", sampling=sampling)
    for name, value in coverage.items():
        near(row(found, estimator=name), coverage=value, efficiency=1)


@routes
def test_the_poisson_tail_has_no_bound_at_its_jump(sampling):
    found = table("poisson", {"n": 100, "lam": [2.5, 3]}, targets="tail", sampling=sampling, measures="exact")
    near(row(found, lam=2.5), bias=-0.000765)
    near(row(found, lam=3), bias=0.109720)
    assert found.exact_bias.tolist() == approx([-0.000765, 0.109720], abs=1e-6)
    assert found.crlb[0] == approx((np.exp(-2.5) * 2.5**2 / 2) ** 2 * 2.5 / 100)
    assert np.isnan(found.crlb[1]) and found.verdict[1] == "biased" and "derivative" in found.crlb_reason[1]


@routes
def test_rayleigh(sampling):
    found = table("rayleigh", {"n": 10, "b": 1}, 2e6, sampling=sampling, measures=["kl", "biased_bound"])
    near(row(found, target="b"), bias=0, variance=0.1, biased_bound=0.1, kl=2.251753 - np.log(10) + 1 / 9)
    near(row(found, target="sigma"), bias=-0.012417)
    assert found.crlb.tolist() == approx([0.1, 0.025])


def test_rayleigh_moments():
    found = table("rayleigh", {"n": [10, 500], "b": 1}, estimators=["moments"], targets="b")
    near(row(found, n=10), bias=0.027324, variance=0.114413)
    near(row(found, n=500), efficiency=0.914948, coverage=0.95)


@routes
def test_gaussian_vector(sampling):
    found = table(
        "gaussian_vector", {"n": 25, "mu": [1, -2, 0], "sigma": 2}, sampling=sampling, measures=["kl", "biased_bound"]
    )
    assert found.target.tolist() == ["mu[0]", "mu[1]", "mu[2]", "mu"] and found.mu[0] == "[1.0, -2.0, 0.0]"
    near(row(found, target="mu"), mse=0.48, variance=0.48, mae=0.957461, kl=0.06)
    near(row(found, target="mu[1]"), bias=0, coverage=0.95, biased_bound=0.16)
    assert row(found, target="mu").crlb == approx(0.48)


@routes
def test_james_stein(sampling):
    grid = {"n": 1, "dim": 10, "mu": [[0], [1]], "sigma": 1}
    found = table("gaussian_vector", grid, estimators=["james_stein", "james_stein_plus"], sampling=sampling)
    near(row(found, target="mu", mu="[0.0]", estimator="james_stein"), mse=2)
    near(row(found, target="mu", mu="[1.0]", estimator="james_stein"), mse=6.209130)
    near(row(found, target="mu", mu="[1.0]", estimator="james_stein_plus"), mse=6.109309)


def test_a_thousand_dimensions():
    found = table("gaussian_vector", {"n": 4, "dim": 1000, "mu": 0.5, "sigma": 2}, 2000)
    near(row(found, target="mu"), mse=1000)
    assert len(found) == 1001 and row(found, target="mu").verdict == "efficient"


@routes
def test_switching_variance(sampling):
    found = table(
        "switching_variance", {"n": 1, "theta": [-1, 0, 1]}, estimators=["equal", "weighted"], sampling=sampling
    )
    for (_, one), variance in zip(found.iterrows(), [1 / 2, 5 / 9, 3 / 4, 2 / 3, 3 / 4, 2 / 3], strict=True):
        near(one, bias=0, variance=variance)
    assert found.crlb[::2].tolist() == approx([1 / 2, np.nan, 2 / 3], nan_ok=True)


@routes
def test_uniform(sampling):
    found = table("uniform", {"n": 10, "theta": 1}, estimators=["mle", "unbiased"], sampling=sampling)
    near(row(found, estimator="mle"), bias=-1 / 11, mse=1 / 66, coverage=0.95)
    near(row(found, estimator="unbiased"), bias=0, variance=1 / 120, se_ratio=(1 + 1 / 120) ** 0.5)
    assert found.verdict.tolist() == ["biased", "no bound"]


def test_cauchy_and_its_mean_without_moments():
    found = table("cauchy", {"n": 21, "loc": 5}, estimators=["median", "mean", "mle"])
    near(row(found, estimator="median"), variance=0.136678)
    assert found.crlb.tolist() == approx([2 / 21] * 3)
    mean = row(found, estimator="mean")
    assert mean.verdict == "unreliable" and abs(mean.median_error) < 0.015 and mean.iqr == approx(2, rel=0.015)


def test_gamma():
    found = table("gamma", {"n": 50, "shape": 2, "scale": 3}, 1e6, targets="shape")
    near(row(found), bias=0.114726, variance=0.172492)
    assert row(found).crlb == approx(0.137994, abs=1e-6)


def test_median_and_trimmed_mean_against_order_statistics():
    found = table(
        "gaussian", {"n": 3, "mu": 0, "sigma": 1}, estimators=["median", {"name": "trimmed_mean", "trim": [0, 0.4]}]
    )
    for (_, one), variance in zip(found.iterrows(), [1 - 3**0.5 / np.pi, 1 / 3, 1 - 3**0.5 / np.pi], strict=True):
        near(one, variance=variance)
    assert found.trim.tolist() == approx([np.nan, 0, 0.4], nan_ok=True) and found.coverage.isna().all()
