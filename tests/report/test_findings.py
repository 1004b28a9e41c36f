import re

import numpy as np

import estilab
from estilab.report.findings import Findings
from estilab.report.view import View


def findings(model, grid, trials=400_000, options=None, **keys):
    results = estilab.run(estilab.Study(model=model, grid=grid, trials=trials, **keys), **options or {})
    with np.errstate(all="ignore"):
        return {topic.title: " ".join(topic.sentences) for topic in Findings(View(results._table)).topics()}


def test_efficient_and_biased():
    found = findings("rayleigh", {"n": 10, "b": 1}, estimators=["mle", "moments"], targets="b")
    assert found["The bound"] == "mle attains the Cramér–Rao bound for b, within Monte Carlo error."
    assert "mle shows no bias for b" in found["Bias"] and "moments is biased for b, by 0.02" in found["Bias"]
    assert found["Least MSE"] == "The least MSE for b is that of mle, 13% under the next best."


def test_inefficient():
    found = findings("gaussian", {"n": 10, "mu": 0, "sigma": 1}, estimators=["unbiased", "median"], targets="mu")
    assert "median is inefficient for mu: the efficiency is 0.72" in found["The bound"]
    assert found["Intervals"] == "The 95% intervals of unbiased for mu keep their level." and "Take care" not in found


def test_under_coverage():
    found = findings("bernoulli", {"n": 10, "p": [0.01, 0.05, 0.1]}, estimators=["mle", "clopper_pearson"])
    assert "intervals of mle for p under-cover in all 3 cells: the least coverage is 0.09" in found["Intervals"]
    assert "clopper_pearson for p keep their level" in found["Intervals"] and "have the same MSE" in found["Least MSE"]


def test_no_bound_and_the_rates():
    found = findings("uniform", {"n": [10, 1000, 3000, 10_000], "theta": 1}, 100_000, estimators=["mle", "moments"])
    assert found["The bound"] == "There is no bound for theta in all 4 cells: the support depends on the parameter."
    assert "mle for theta goes as n^−2.0" in found["Rate"] and "moments for theta goes as n^−1.0" in found["Rate"]
    assert "mle for theta is poor" in found["Normality"] and "moments for theta is good" in found["Normality"]


def test_where_the_best_changes_and_from_where_the_normal_holds():
    found = findings(
        "gaussian", {"n": [10, 30, 300, 1000], "mu": 0.1, "sigma": 1}, estimators=["mle", "constant"], targets="mu"
    )
    assert "mle where n ≥ 300" in found["Least MSE"] and "constant where n ≤ 30" in found["Least MSE"]
    assert "constant for mu does not fall" in found["Rate"]
    assert "good from n = 100 on" in findings("rayleigh", {"n": [5, 20, 100, 500], "b": 1}, targets="b")["Normality"]


def test_noise_is_never_a_finding_and_a_small_real_bias_has_its_size():
    found = findings(
        "gaussian",
        {"n": 9, "mu": np.arange(500), "sigma": 1},
        20_000,
        estimators=["unbiased", "known_sigma"],
        targets="mu",
    )
    assert not any(
        word in " ".join(found.values())
        for word in ("biased for", "negligible", "under-cover", "short", "inefficient", "poor", "least MSE")
    )
    assert (
        "real but negligible bias for sigma: at most -0.0012"
        in findings("rayleigh", {"n": 100, "b": 1}, 1e7, targets="sigma")["Bias"]
    )


def test_what_deserves_no_trust():
    assert (
        "A few trials carry the variance of mean"
        in findings("cauchy", {"n": 5, "loc": 0}, estimators="mean")["Take care"]
    )
    found = findings("gaussian", {"n": [1, 5], "mu": 0, "sigma": 1}, 500, {"shard": "1/2"}, estimators="unbiased")[
        "Take care"
    ]
    assert "partial" in found and "too few trials" in found
    assert (
        "fails for variance at n = 1, in 100.0%"
        in findings("gaussian", {"n": [1, 5], "mu": 0, "sigma": 1}, estimators="unbiased")["Take care"]
    )


def test_a_few_lattice_points_are_not_normal_and_pairing_sharpens_a_comparison():
    assert "poor in all 2 cells" in findings("bernoulli", {"n": [5, 100], "p": 0.01})["Normality"]
    keys = {"estimators": ["mle", "trimmed_mean"], "targets": "mu", "reference": "mle"}
    assert "is that of mle" in findings("gaussian", {"n": 10, "mu": 0, "sigma": 1}, 10_000, **keys)["Least MSE"]


def test_cells_without_n():
    grid = [{"n": 10, "p1": 0.3, "p2": 0.4}, {"n1": [3, 5], "n2": 10, "p1": 0.3, "p2": 0.4}]
    assert "nan" not in " ".join(findings("two_binomials", grid).values())


def test_a_change_over_two_axes_is_placed():
    grid = {"n": [10, 30, 300, 1000, 3000], "mu": 0.1, "sigma": [1, 2]}
    found = findings("gaussian", grid, estimators=["mle", "constant"], targets="mu")
    assert "mle where n ≥ 300 (at sigma = 1) and n ≥ 1000 (at sigma = 2)" in found["Least MSE"]


def test_coverage_among_few_intervals_is_no_finding():
    choosy = estilab.estimator("mu", name="choosy")(lambda x: estilab.Estimate(x[0], se=1.0 if x[1] > 0 else np.nan))
    found = findings("gaussian", {"n": 2, "mu": 0, "sigma": 1}, 100_000, estimators=choosy)
    assert re.search(r"choosy gives no interval for mu, in (49|50)\.\d% of", found["Take care"])
    assert "Intervals" not in found


def test_below_the_bound_names_a_wrong_likelihood_as_a_cause():
    laplace = estilab.model(lambda rng, n, mu: rng.laplace(mu, 0.5**0.5, n), unknown=["mu"])
    laplace.log_likelihood(lambda x, mu: -np.sum((x - mu) ** 2) / 2)
    found = findings(laplace, {"n": 41, "mu": 0}, 20_000, estimators="median")["The bound"]
    assert "less than the bound" in found and "a log-likelihood that is not the model's" in found


def test_missing_p_values_and_an_unseen_event():
    patchy = estilab.estimator("mu")(lambda x: estilab.Estimate(x[0], p_value=0.5 if x[1] > 0 else np.nan))
    assert (
        "no p-value for mu, in 50."
        in findings("gaussian", {"n": 2, "mu": 0, "sigma": 1}, estimators=patchy)["Take care"]
    )
    assert "Bias" not in findings("bernoulli", {"n": 10, "p": 2e-8}, 10_000)
