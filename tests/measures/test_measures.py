import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import estilab
from helpers import near, rms, row, table


@given(st.integers(5, 3000), st.sampled_from([0, 1e6]), st.booleans())
def test_summarize_agrees_with_the_definitions(count, truth, ordered):
    rng = np.random.default_rng(count)
    x, se = truth + rng.gamma(2, size=count) - 1.5, rng.uniform(0.5, 2, count)
    x = np.sort(x) if ordered else x
    found = estilab.summarize(
        np.append(x, [np.nan, np.inf]), truth, se=np.append(se, [1, 1]), margin=1, null=truth + 1, crlb=2
    )
    e, z = x - truth, stats.norm.ppf(0.975)
    expected = {
        "trials": count + 2,
        "failures": 2,
        "bias": e.mean(),
        "bias_mcse": stats.sem(e),
        "variance": e.var(ddof=1),
        "mse": np.mean(e**2),
        "mse_mcse": stats.sem(e**2),
        "rmse": rms(e),
        "mae": np.abs(e).mean(),
        "mae_mcse": stats.sem(np.abs(e)),
        "coverage": np.mean(np.abs(e) <= z * se),
        "width": 2 * z * se.mean(),
        "width_mcse": 2 * z * stats.sem(se),
        "model_se": rms(se),
        "se_ratio": rms(se) / e.std(ddof=1),
        "miss_rate": np.mean(np.abs(e) >= 1),
        "rejection_rate": np.mean(np.abs(e - 1) > z * se),
        "efficiency": 2 / e.var(ddof=1),
        "skewness": stats.skew(e),
        "kurtosis": stats.kurtosis(e),
        "mean": x.mean(),
    }
    assert {name: found[name] for name in expected} == approx(expected, rel=1e-8, abs=1e-9)
    assert found["normal_distance"] <= stats.kstest(e, stats.norm(e.mean(), e.std(ddof=1)).cdf).statistic + 1e-9


def test_a_missing_standard_error_keeps_the_estimate():
    found = estilab.summarize([1, 2, 3, 10], 2, se=[1, 1, np.nan, np.nan])
    assert [found[name] for name in ("bias", "coverage", "missing_se", "missing_interval", "failures")] == [
        2,
        1,
        2,
        2,
        0,
    ]
    assert np.isnan([estilab.summarize([1, 2], 2)[name] for name in ("coverage", "width", "missing_se", "crlb")]).all()


def cubed(estimate, truth):
    return abs(estimate - truth) ** 3


REPEATS = 1500
EVERYTHING = {"margin": 0.1, "measures": ["kl", "biased_bound", "covariance", "bias_eliminated_coverage", cubed]}


@pytest.mark.parametrize(
    ("model", "fixed", "axis", "keys"),
    [
        (
            "gaussian",
            {"n": 12, "mu": 1},
            ("sigma", 1),
            {
                "estimators": ["mle", "unbiased", "median"],
                "reference": "median",
                "null": 1.3,
                "targets": ["mu", "variance"],
                **EVERYTHING,
            },
        ),
        ("rayleigh", {"n": 5}, ("b", 1), {"estimators": ["mle", "moments"], "reference": "mle", **EVERYTHING}),
        (
            "bernoulli",
            {"n": 20},
            ("p", 0.01),
            {"estimators": ["mle", "wilson"], "margin": 0.02, "null": 0.15, "measures": ["kl"]},
        ),
        ("gaussian_vector", {"n": 2, "dim": 6, "mu": 1}, ("sigma", 1), {"estimators": ["mle", "james_stein"]}),
    ],
)
def test_each_mcse_matches_the_spread_of_repeated_studies(model, fixed, axis, keys):
    """Cells that differ in the twelfth digit are independent repeats of one study."""
    found = table(model, fixed | {axis[0]: axis[1] * (1 + 1e-12 * np.arange(REPEATS))}, 5000, **keys)
    checked = 0
    for (estimator, target), repeats in found.groupby(["estimator", "target"]):
        for name in (column[:-5] for column in found if column.endswith("_mcse")):
            values, mcse = repeats[name], repeats[f"{name}_mcse"]
            if np.isfinite(values).all() and values.std() > 1e-8 * values.abs().max() + 1e-12:
                assert rms(mcse) / values.std() == approx(1, abs=0.09), (estimator, target, name)
                checked += 1
    assert checked >= 20


def test_paired_comparisons():
    found = table(
        "gaussian", {"n": 3, "mu": 0, "sigma": 1}, estimators=["mle", "median"], targets="mu", reference="mle"
    )
    median, variance = row(found, estimator="median"), 1 - 3**0.5 / np.pi
    near(median, relative_precision=1 / 3 / variance, mse_difference=variance - 1 / 3)
    assert median.mse_difference_mcse < 0.8 * median.mse_mcse


def test_bias_eliminated_coverage():
    found = row(
        table("gaussian", {"n": 10, "mu": 0, "sigma": 1}, 2e6, targets="variance", measures="bias_eliminated_coverage")
    )
    reach = stats.norm.ppf(0.975) * 0.2**0.5
    near(found, bias_eliminated_coverage=np.diff(stats.chi2.cdf([9 / (1 + reach), 9 / (1 - reach)], 9))[0])


def test_the_covariance_matrix_and_the_bounds():
    found = table(
        "gaussian",
        {"n": 10, "mu": 0, "sigma": 1},
        estimators="unbiased",
        targets=["mu", "variance"],
        measures="covariance",
    )
    near(row(found, target="mu"), **{"covariance[mu]": 0.1, "covariance[variance]": 0, "least_eigenvalue": 0})
    near(row(found, target="variance"), **{"covariance[variance]": 2 / 9})
    assert found[["crlb[mu]", "crlb[variance]"]].to_numpy() == approx(np.diag([0.1, 0.2]))


def test_verdicts():
    estimators = ["mle", "median", "constant", {"name": "constant", "value": 1, "label": "wrong"}]
    keys = {"model": "gaussian", "grid": {"n": 10, "mu": 0, "sigma": 1}, "estimators": estimators, "targets": "mu"}
    assert table(**keys).verdict.tolist() == ["efficient", "inefficient", "below bound", "biased"]
    assert table(**keys, trials=500).verdict[0] == "too few trials"
    assert table(**keys, trials=1).verdict[0] == "too few trials"


def test_noise_is_no_verdict():
    found = table("gaussian", {"n": 5, "mu": np.arange(3000), "sigma": 1}, 8000, targets="mu")
    assert set(found.verdict) == {"efficient", "too few trials"}


@pytest.mark.parametrize("trials", [40, 300, 1500, 5000, 20_000, 50_000])
def test_efficient_means_shown_to_be(trials):
    last = estilab.estimator("mu", name="last")(lambda x, dropped: x[dropped:].mean())
    estimators = {"name": last, "dropped": [5, 3, 1, 0]}  # of 100, so the efficiencies are 0.95, 0.97, 0.99 and 1
    found = table("gaussian", {"n": 100, "mu": np.arange(100), "sigma": 1}, trials, estimators=estimators)
    counts = (found.verdict == "efficient").to_numpy().reshape(100, 4).sum(axis=0)
    assert counts[0] <= 5 and np.all(np.diff(counts) >= 0) and (trials < 50_000 or counts[-1] >= 95)


def test_a_skewed_efficient_estimator_is_shown_to_be_at_50_000_trials():
    found = table("rayleigh", {"n": 1, "b": 1 + np.arange(2000)}, 50_000, targets="b")  # an exponential, of kurtosis 6
    assert np.mean(found.verdict == "efficient") > 0.94


def test_bias_is_judged_without_a_bound_but_not_from_an_event_unseen():
    shifted = estilab.model(lambda rng, n, mu, shift: mu + shift + rng.standard_normal(n))
    assert table(shifted, {"n": 1, "mu": 0, "shift": [0, 3]}, 2000).verdict.tolist() == ["no bound", "biased"]
    own = estilab.model(lambda rng, n, mu: 1.0 * (rng.random(n) < mu))
    assert table(own, {"n": 10, "mu": 2e-8}, 10_000).verdict[0] == "no bound"
    for model, grid in (("bernoulli", {"n": 10, "p": 2e-8}), ("poisson", {"n": 3, "lam": 1e-9})):
        found = table(model, grid, 10_000).iloc[0]
        assert found.variance == 0 and found.verdict == "too few trials"
        assert found.bias_mcse == approx(np.sqrt(found.crlb / 9999))
    stuck = estilab.estimator("mu")(lambda x: 3.0)
    assert table("gaussian", {"n": 5, "mu": 0, "sigma": 1}, 100, estimators=stuck).verdict[0] == "biased"


@pytest.mark.parametrize(
    ("model", "grid", "estimators"),
    [
        (
            "bernoulli",
            {"n": [1, 7, 40], "p": [0, 0.02, 0.3, 0.5, 0.9]},
            ["mle", "wilson", "agresti_coull", "clopper_pearson", "jeffreys"],
        ),
        (
            "two_binomials",
            {"n1": [3, 20], "n2": [10, 25], "p1": [0.1, 0.5], "p2": [0.2, 1]},
            ["mle", "agresti_caffo", "newcombe"],
        ),
        ("poisson", {"n": [1, 10, 1000], "lam": [0.05, 1, 2.5, 30]}, ["mle", "score", "garwood"]),
    ],
)
def test_each_exact_column_agrees_with_its_simulated_twin(model, grid, estimators):
    found = table(model, grid, 200_000, estimators=estimators, margin=0.1, null=0.3, measures="exact")
    twins = [name[6:] for name in found if name.startswith("exact_")]
    assert {"bias", "variance", "mse", "coverage", "miss_rate", "rejection_rate"} <= set(twins)
    for name in twins:
        noise = found[f"{name}_mcse"]
        if name.endswith(("coverage", "rate")):  # a rare event's own MCSE is too rough a yardstick
            noise = np.sqrt(found[f"exact_{name}"] * (1 - found[f"exact_{name}"]).clip(0) / 200_000) + 1 / 200_000
        assert ((found[name] - found[f"exact_{name}"]).abs() <= 4.5 * noise + 1e-12).all(), name


def test_exact_states_its_limit():
    with pytest.raises(estilab.InputError, match="limit is 20,000,000"):
        table("two_binomials", {"n": 1e7, "p1": 0.5, "p2": 0.5}, measures="exact")


def test_exact_is_empty_where_nothing_can_be_enumerated():
    assert table("gaussian", {"n": 5, "mu": 0, "sigma": 1}, 100, measures="exact").exact_mse.isna().all()
