import numpy as np
import pytest
from scipy import integrate, stats

import estilab
from helpers import bounds_of, matches, near, row, table, with_priors

BOUND = "bayesian_bound"


def level(n=1):
    return estilab.model(lambda A: estilab.iid(stats.norm(A, 1), n), unknown="A")


def by_hand(variance=1.0):
    model = estilab.model(lambda rng, n, a, h: a + h + rng.standard_normal(n), unknown=["a", "h"])
    model.log_likelihood(lambda x, a, h: -np.sum((x - a - h) ** 2) / (2 * variance))
    return with_priors(model, h=lambda: stats.norm(0, 1))


@estilab.estimator("A")
def shrunk(x, by):
    return x[0] / by


def test_a_posterior_mean_is_biased_given_the_draw_and_attains_the_bound():
    model, keys = with_priors(level(), A=lambda: stats.norm(0, 0.5)), {"estimators": {"name": shrunk, "by": [5.0, 1.0]}}
    judged, plain = table(model, {}, 100_000, measures=BOUND, **keys), table(model, {}, 100_000, **keys)
    assert judged[BOUND].tolist() == pytest.approx([0.2, 0.2], rel=1e-9) and f"{BOUND}_mcse" not in judged
    near(row(judged, by=5), mse=0.2, efficiency=1, bias=0)
    near(row(judged, by=1), mse=1, efficiency=0.2)
    assert judged.verdict.tolist() == ["efficient", "inefficient"]
    assert plain.verdict.tolist() == ["biased", "efficient"]
    assert 0.3 < abs(row(plain, by=5).bias_given_draw) < 0.8  # 0.8·E[A | its top fifth] is 0.56


def test_the_hybrid_bound_exists_where_the_crlb_does_not():
    model = estilab.model(lambda n, a, h: estilab.iid(stats.norm(a + h, 1), n), unknown=["a", "h"], location="a")
    found = row(
        table(
            with_priors(model, h=lambda: stats.norm(0, 1)),
            {"n": 10, "a": 2},
            100_000,
            estimators="mean",
            measures=BOUND,
        )
    )
    matches(found, BOUND, 1.1)
    near(found, mse=1.1)
    assert np.isnan(found.crlb) and found.verdict == "efficient"


def test_it_follows_from_a_hand_written_log_likelihood_or_fisher_matrix():
    matches(row(bounds_of(by_hand(), {"n": 10, "a": 2}, BOUND), target="a"), BOUND, 1.1)
    (model := by_hand()).fisher(lambda n: np.full((2, 2), n))
    assert row(bounds_of(model, {"n": 10, "a": 2}, BOUND), target="a")[BOUND] == pytest.approx(1.1)


def test_a_log_likelihood_that_is_not_the_models_gives_none():
    found = bounds_of(by_hand(variance=1.3), {"n": 10, "a": 2}, BOUND, "ziv_zakai_bound", "barankin_bound", targets="h")
    for name in (BOUND, "ziv_zakai_bound", "barankin_bound"):
        assert np.isnan(found[name][0]) and "not that of the model" in found[f"{name}_reason"][0]


def test_the_kalman_filter_lies_on_it():
    results = estilab.run("kalman").where(estimator="Kalman filter")
    variance, expected = 0.9, {}
    for n in range(1, 21):
        variance = expected[n] = 1 / (1 / (variance + 0.1) + 1)
    assert results[BOUND] == pytest.approx([expected[n] for n in results["n"]], rel=1e-7)
    assert results[BOUND][-1] == pytest.approx(0.270157, abs=1e-6) and set(results["verdict"]) == {"efficient"}


def test_poisson_counts_with_a_gamma_prior():
    model = estilab.model(lambda n, lam: estilab.iid(stats.poisson(lam), n), unknown="lam")
    with_priors(model, lam=lambda: stats.gamma(5, scale=2))

    @model.target
    def square(lam):
        return lam**2

    found, information = bounds_of(model, {"n": 7}, BOUND), 7 / (2 * 4) + 1 / (4 * 3)
    matches(row(found, target="lam"), BOUND, 1 / information)
    matches(row(found, target="square"), BOUND, 20**2 / information)
    near(row(found, target="square"), crlb=4 * stats.gamma(5, scale=2).moment(3) / 7)


def test_hierarchies_hyperparameters_and_complex_priors():
    model = estilab.model(lambda mu, theta: stats.norm(theta, 1), unknown=["mu", "theta"])
    with_priors(model, mu=lambda: stats.norm(0, 1), theta=lambda mu: stats.norm(mu, 1))
    assert bounds_of(model, {}, BOUND)[BOUND].tolist() == pytest.approx([2 / 3, 2 / 3])
    model = estilab.model(lambda n, mu, b: stats.norm(b, 1), unknown=["mu", "b"])
    with_priors(model, b=lambda n, mu: estilab.iid(stats.norm(mu, 2), n))
    matches(row(bounds_of(model, {"n": 4, "mu": 1}, BOUND), target="mu"), BOUND, 5 / 4)
    model = with_priors(
        estilab.model(lambda h: estilab.complex_normal(h, 1), unknown="h"), h=lambda: estilab.complex_normal(0, 2)
    )
    assert bounds_of(model, {}, BOUND)[BOUND].tolist() == pytest.approx([1 / 3, 1 / 3, 2 / 3])


def test_it_is_averaged_over_what_is_observed():
    model = estilab.model(lambda b, x: stats.norm(b * x, 1), unknown="b", jit=False)
    found = row(
        bounds_of(with_priors(model, b=lambda: stats.norm(0, 1), x=lambda rng: rng.standard_normal(3)), {}, BOUND)
    )
    matches(found, BOUND, stats.chi2(3).expect(lambda s: 1 / (1 + s)))
    assert found.bayesian_bound_given == found.crlb_given == "x"


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (lambda: stats.uniform(0, 1), "vanishes smoothly at its ends, and the uniform prior"),
        (lambda: stats.expon(), "vanishes smoothly"),
        (lambda: stats.beta(2, 2), "vanishes smoothly"),
        (lambda: stats.truncnorm(-1, 1), "vanishes smoothly"),
        (lambda: stats.poisson(3), "vanishes smoothly"),
        (lambda rng: rng.normal(), "return it as a law"),
    ],
)
def test_a_prior_that_it_cannot_take_is_named(prior, reason):
    assert reason in row(bounds_of(with_priors(level(), A=prior), {}, BOUND)).bayesian_bound_reason


def test_other_priors_by_quadrature():
    for prior, information in ((stats.laplace(0, 2), 1 / 4), (stats.t(5), 6 / 8), (stats.beta(3, 3), 40)):
        matches(
            row(bounds_of(with_priors(level(), A=lambda prior=prior: prior), {}, BOUND)), BOUND, 1 / (1 + information)
        )
    model = with_priors(
        estilab.model(lambda A: stats.norm(np.sin(3 * A), 0.5), unknown="A"), A=lambda: stats.norm(1, 1)
    )
    mean = integrate.quad(lambda a: 36 * np.cos(3 * a) ** 2 * stats.norm.pdf(a, 1), -9, 11, limit=200)[0]
    matches(row(bounds_of(model, {}, BOUND)), BOUND, 1 / (1 + mean))


def test_models_that_it_does_not_bind():
    normal = {"A": lambda: stats.norm(0, 1)}
    for law, details, reason in (
        (lambda A: stats.norm(A + 5 * (A > 0), 1), {}, "jumps"),
        (lambda A: stats.uniform(A, 1), {}, "support"),
        (lambda A: stats.norm(np.cos(A), 1), {"period": {"A": 2 * np.pi}}, "errors that wrap"),
    ):
        model = with_priors(estilab.model(law, unknown="A", **details), **normal)
        assert reason in row(bounds_of(model, {}, BOUND)).bayesian_bound_reason
    assert (
        "no unknown parameter has a prior"
        in row(bounds_of("poisson", {"n": 3, "lam": 1.5}, BOUND), target="lam").bayesian_bound_reason
    )
