import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats
from statsmodels.stats import proportion, rates

import estilab
from estilab.models.catalogue import model_named
from helpers import data_sets

X = np.random.default_rng(1).gamma(3.0, 2.0, 40)


def ends(estimate):
    return estimate.lower, estimate.upper


def ones(k, n):
    return [1] * k + [0] * (n - k)


@given(st.integers(1, 60), st.integers(1, 60), st.sampled_from([0.8, 0.95, 0.999]))
def test_intervals_for_a_proportion(k, rest, level):
    for ours, theirs in {
        "wilson": "wilson",
        "agresti_coull": "agresti_coull",
        "clopper_pearson": "beta",
        "jeffreys": "jeffreys",
    }.items():
        found = estilab.estimate("bernoulli", ours, ones(k, k + rest), level=level)["p"]
        assert ends(found) == approx(proportion.proportion_confint(k, k + rest, 1 - level, theirs), abs=1e-9)


@given(st.integers(0, 20), st.integers(0, 31))
def test_intervals_for_a_difference(k1, k2):
    for ours, theirs in {"mle": "wald", "agresti_caffo": "agresti-caffo", "newcombe": "newcomb"}.items():
        found = estilab.estimate("two_binomials", ours, (ones(k1, 20), ones(k2, 31)))["delta"]
        assert ends(found) == approx(proportion.confint_proportions_2indep(k1, 20, k2, 31, theirs), abs=1e-9)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=9))
def test_intervals_for_a_rate(x):
    for ours, theirs in {"score": "score", "garwood": "exact-c"}.items():
        assert ends(estilab.estimate("poisson", ours, x)["lam"]) == approx(
            rates.confint_poisson(sum(x), len(x), theirs), abs=1e-9
        )


def test_gaussian():
    found = estilab.estimate("gaussian", "unbiased", X)
    assert ends(found["mu"]) == approx(stats.ttest_1samp(X, 0).confidence_interval())
    assert ends(found["variance"]) == approx(40 * X.var() / stats.chi2.ppf([0.975, 0.025], 39))
    assert estilab.estimate("gaussian", "known_sigma", X, sigma=2)["mu"].se == approx(2 / 40**0.5)
    with pytest.raises(estilab.InputError, match="known value of sigma"):
        estilab.estimate("gaussian", "known_sigma", X)


@given(
    st.lists(st.integers(-5, 5) | st.floats(-1e3, 1e3), min_size=1, max_size=40), st.sampled_from([0, 0.1, 0.25, 0.49])
)
def test_median_and_trimmed_mean(x, trim):
    assert estilab.estimate("gaussian", "median", x)["mu"].value == np.median(x)
    assert estilab.estimate("gaussian", "trimmed_mean", x, trim=trim)["mu"].value == approx(
        stats.trim_mean(x, trim), abs=1e-9
    )


@pytest.mark.parametrize("n", [1, 2, 3, 8, 17, 100, 101, 512, 513, 2000])
def test_simulated_estimates_are_those_of_the_replayed_data(n):
    estimators = ["mle", "median", {"name": "trimmed_mean", "trim": 0.2}]
    study = estilab.Study(
        model="poisson", estimators=estimators, targets="lam", grid={"n": n, "lam": 30}, trials=20, keep=20
    )
    x = np.array(data_sets(study, 20)[::3])
    expected = [x.mean(axis=1), np.median(x, axis=1), stats.trim_mean(x, 0.2, axis=1)]
    np.testing.assert_allclose(estilab.run(study).kept["value"][:, ::3], expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        ("gaussian", {"mu": 1, "sigma": 2}),
        ("bernoulli", {"p": 0.3}),
        ("two_binomials", {"p1": 0.3, "p2": 0.6}),
        ("rayleigh", {"b": 2}),
        ("gamma", {"shape": 0.7, "scale": 2}),
        ("uniform", {"theta": 2}),
        ("switching_variance", {"theta": 2}),
        ("gaussian_vector", {"mu": [1, 2, 3], "sigma": 2}),
    ],
)
def test_the_samplers_statistic_is_that_of_its_data(model, grid):
    trial = estilab.replay(estilab.Study(model=model, grid=grid | {"n": 71}, trials=1, sampling="observations"), 5)
    answer = trial.answers[0]
    known = {name: value for name, value in grid.items() if name not in model_named(model).unknown}
    for target, found in estilab.estimate(model, answer.label, trial.data, **known).items():
        assert np.array(ends(found)) == approx(np.array(ends(answer.estimates[target])), rel=1e-11)


@pytest.mark.parametrize("shape", [0.05, 1, 7.9, 300])
def test_the_gamma_mle_agrees_with_scipy(shape):
    x = np.random.default_rng(2).gamma(shape, 2, 30)
    found, (a, _, scale) = estilab.estimate("gamma", "mle", x), stats.gamma.fit(x, floc=0)
    assert (found["shape"].value, found["scale"].value) == approx((a, scale), rel=1e-9)
    general = estilab.estimate("gamma", "mle", x, method="newton")
    assert (general["shape"].value, general["shape"].se, general["scale"].se) == approx(
        (a, found["shape"].se, found["scale"].se), rel=1e-3
    )


def test_the_cauchy_mle_is_the_highest_peak():
    for x in np.random.default_rng(3).standard_cauchy((300, 5)):
        peaks = [
            optimize.minimize_scalar(lambda t, x=x: np.log1p((x - t) ** 2).sum(), bounds=(c - 1, c + 1)) for c in x
        ]
        assert estilab.estimate("cauchy", "mle", x, scale=1)["loc"].value == approx(
            min(peaks, key=lambda peak: peak.fun).x, abs=1e-4
        )


@pytest.mark.parametrize(
    ("model", "x", "complaint"),
    [
        ("bernoulli", [0, 2], "zeros and ones"),
        ("poisson", [1.5], "counts"),
        ("gaussian", [], "at least one"),
        ("gaussian", [1, np.nan], "finite"),
        ("gaussian", ["a"], "numbers"),
    ],
)
def test_bad_data_are_refused(model, x, complaint):
    with pytest.raises(estilab.InputError, match=complaint):
        estilab.estimate(model, "mle", x)


def test_nothing_given_is_silently_ignored():
    with pytest.raises(estilab.InputError, match="the data have n = 1"):
        estilab.estimate("poisson", "garwood", [37], n=10)
    with pytest.raises(estilab.InputError, match="scale"):
        estilab.estimate("cauchy", "mle", X)
    with pytest.raises(estilab.InputError, match="real numbers"):
        estilab.summarize([1j, 2], truth=0)
    assert estilab.summarize(np.ma.array([1, 3, 1e9], mask=[0, 0, 1]), truth=1)["bias"] == 1


@pytest.mark.parametrize("n", [3, 10, 60])
def test_the_cauchy_mle_of_a_trial_is_that_of_its_data_set(n):
    study = estilab.Study(model="cauchy", grid={"n": n, "loc": 3, "scale": 2}, trials=40, keep=40)
    kept = estilab.run(study).kept
    alone = [estilab.estimate("cauchy", "mle", x, scale=2)["loc"] for x in data_sets(study, 40)]
    assert kept["value"][0] == approx([e.value for e in alone], abs=1e-6)
    assert kept["se"][0] == approx([e.se for e in alone], rel=1e-5)


def test_a_value_that_would_be_ignored_is_refused():
    with pytest.raises(estilab.InputError, match="would ignore scale=1"):
        estilab.estimate("gamma", "mle", X, scale=1)


def test_a_data_set_of_unlike_arrays():
    model = estilab.model(lambda rng, n, slope: None, unknown=["slope"])
    through_zero = estilab.estimator("slope")(lambda data: data[1].sum() / data[0][:, 1].sum())
    assert estilab.estimate(model, through_zero, (np.ones((5, 2)), np.arange(5.0)))["slope"].value == 2


def test_a_vector_target_that_is_no_parameter():
    model = estilab.model(lambda rng, n, mu: rng.normal(mu, 1, n), unknown=["mu"])

    @model.target
    def both(mu):
        return np.array([mu, 2 * mu])

    estimator = estilab.estimator("both")(lambda x: np.array([x.mean(), 2 * x.mean()]))
    assert estilab.estimate(model, estimator, [1.0, 2, 3])["both"].value.tolist() == [2, 4]
