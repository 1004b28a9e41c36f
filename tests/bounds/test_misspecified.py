import numpy as np
import pytest
from scipy import special, stats

import estilab
from helpers import bounds_of, identical, matches, near, row, table, with_priors

BOUND = "misspecified_bound"


def fitting(name, **options):
    return {
        "name": "mle",
        "model": f"scipy.stats:{name}" if isinstance(name, str) else name,
        "label": "wrong",
        **options,
    }


def test_an_exponential_fitted_to_gamma_data_lies_on_it():
    found = table(
        "gamma",
        {"n": [1, 10, 1000], "shape": 2, "scale": 1},
        20_000,
        estimators=["moments", fitting("expon")],
        targets="scale",
        measures=BOUND,
    )
    for n in (1, 10, 1000):
        matches(own := row(found, n=n, estimator="wrong"), BOUND, 2 / n, rel=1e-5)
        near(own, variance=2 / n, bias=1)
        assert own.pseudo_truth == pytest.approx(2) and own.crlb == row(found, n=n, estimator="moments").crlb
    others = found[found.estimator == "moments"]
    assert (
        others[[BOUND, "pseudo_truth"]].isna().all(axis=None)
        and "fits another model" in others.misspecified_bound_reason[0]
    )


def test_each_fitted_model_has_its_own(tmp_path):
    grid, fits = {"n": 20, "df": 9, "loc": 1, "scale": 2}, [fitting("norm"), fitting("laplace", label="median")]
    found = estilab.bound(
        "scipy.stats:t", grid, BOUND, estimators=fits, targets=["loc", "scale"], output="t.h5"
    ).to_pandas()
    variance, fourth = 4 * 9 / 7, stats.t(9, scale=2).moment(4)
    matches(row(found, estimator="wrong", target="loc"), BOUND, variance / 20, rel=1e-5)
    matches(
        own := row(found, estimator="wrong", target="scale"),
        BOUND,
        (fourth - variance**2) / (4 * variance * 20),
        rel=1e-5,
    )
    assert own.pseudo_truth == pytest.approx(np.sqrt(variance))
    matches(
        row(found, estimator="median", target="loc"), BOUND, 1 / (4 * 20 * stats.t(9, scale=2).pdf(0) ** 2), rel=2e-3
    )
    identical(
        found, estilab.bound("scipy.stats:t", grid, BOUND, estimators=fits, targets=["loc", "scale"], output="t.h5")
    )


def test_the_right_model_has_the_crlb():
    found = bounds_of(
        "scipy.stats:weibull_min", {"n": 50, "c": 3, "scale": 2}, BOUND, estimators=fitting("weibull_min")
    )
    assert found[BOUND].tolist() == pytest.approx([0.109427, 0.00985480], rel=1e-5)
    assert found.pseudo_truth.tolist() == pytest.approx([3, 2])


def test_counts_and_censoring():
    counts = estilab.model(lambda n, mu: estilab.iid(stats.nbinom(2, 2 / (2 + mu)), n), unknown="mu")
    matches(
        row(bounds_of(counts, {"n": 30, "mu": 3}, BOUND, estimators=fitting("poisson"))),
        BOUND,
        (3 + 9 / 2) / 30,
        rel=1e-5,
    )
    lives = estilab.model(
        lambda n, scale: estilab.censored(estilab.iid(stats.weibull_min(2, scale=scale), n), above=1), unknown="scale"
    )
    found = row(bounds_of(lives, {"n": 40, "scale": 1}, BOUND, estimators=fitting("expon")))
    share, time = 1 - np.exp(-1), np.sqrt(np.pi) / 2 * special.erf(1)
    theta = time / share
    spread = stats.weibull_min(2).expect(lambda x: (x - theta) ** 2, ub=1) + (1 - share)
    assert (found.pseudo_truth, found[BOUND]) == pytest.approx((theta, spread / share**2 / 40), rel=1e-5)


def test_whites_sandwich_under_unequal_variances():
    truth = estilab.model(lambda slope, x: stats.norm(slope * x, x), unknown="slope")
    even = estilab.model(lambda slope, x: stats.norm(slope * x, 1), unknown="slope", name="even")
    x, fit = np.arange(1.0, 7), fitting(even, start={"slope": 0})
    matches(
        row(bounds_of(truth, {"slope": 2, "x": [x]}, BOUND, estimators=fit)), BOUND, np.sum(x**4) / np.sum(x**2) ** 2
    )
    found = row(bounds_of(with_priors(truth, x=lambda rng: rng.uniform(1, 2, 6)), {"slope": 2}, BOUND, estimators=fit))
    matches(found, BOUND, (31 / 5) / (7 / 3) ** 2 / 6)
    near(found, pseudo_truth=2)
    assert found.misspecified_bound_given == "x"


def test_it_is_simulated_for_a_model_that_draws_its_data():
    model = estilab.model(lambda rng, n, scale: rng.gamma(2, scale, n), unknown="scale")
    matches(found := row(bounds_of(model, {"n": 10, "scale": 1}, BOUND, estimators=fitting("expon"))), BOUND, 0.2)
    near(found, pseudo_truth=2)


def test_where_there_is_none_it_says_why():
    found = bounds_of(
        "scipy.stats:t",
        {"n": 20, "df": 3, "loc": 0, "scale": 1},
        BOUND,
        estimators=fitting("norm"),
        targets=["loc", "scale"],
    )
    assert (
        found[BOUND][0] == pytest.approx(3 / 20, rel=1e-4)
        and "no finite variance" in found.misspecified_bound_reason[1]
    )
    edge = bounds_of("scipy.stats:gamma", {"n": 20, "a": 3, "scale": 1}, BOUND, estimators=fitting("uniform"))
    assert "no smooth peak" in row(edge).misspecified_bound_reason


def test_it_does_not_depend_on_an_offset():
    grid = {"n": 10**4, "loc": [0, 1e9, 1e10], "scale": 1}
    found = bounds_of("scipy.stats:logistic", grid, BOUND, estimators=[fitting("norm")], targets=["loc"])
    assert found[BOUND].dropna().tolist() == pytest.approx([np.pi**2 / 3e4] * 3, rel=1e-3)
