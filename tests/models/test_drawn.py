"""Drawn arrays, priors that are laws, and targets of drawn parameters."""

import numpy as np
import pytest
from scipy import stats

import estilab
from helpers import alike, bounds_of, near, row, table, with_priors


def regression(jit=True):
    model = estilab.model(lambda n, beta, X: stats.norm(X @ beta, 2), unknown="beta", jit=jit)
    return with_priors(model, X=lambda rng, n: rng.standard_normal((n, 2)))


@estilab.estimator("beta")
def least_squares(y, X):
    return np.linalg.solve(X.T @ X, X.T @ y)


def test_an_observed_design_is_taken_as_known_and_named():
    keys = {"grid": {"n": [12, 30], "beta": [[1, -1]]}, "estimators": least_squares}
    results = estilab.run(estilab.Study(model=regression(), trials=40_000, **keys))
    for n in (12, 30):
        near(found := row(results.to_pandas(), n=n, target="beta[0]"), variance=4 / (n - 3), crlb=4 / (n - 3))
        assert found.crlb_given == "X" and found.verdict == "efficient"
    assert "The CRLB takes X as known." in repr(results)
    assert "The CRLB takes X as known." in results.report("r.html").read_text("utf-8")
    replayed = estilab.replay(estilab.Study(model=regression(), trials=1, **keys), 5, {"n": 12})
    assert replayed.answers[0].estimates["beta"].value == pytest.approx(
        np.linalg.lstsq(replayed.cell["X"], replayed.data)[0]
    )
    plain, compiled = (
        estilab.replay(estilab.Study(model=regression(jit), trials=1, **keys), 5, {"n": 12}) for jit in (False, True)
    )
    np.testing.assert_allclose(plain.data, compiled.data)


def test_drawn_arrays_keep_their_type():
    model = estilab.model(lambda rng, mu, order, kept: (mu + np.arange(4.0))[order][kept], unknown="mu")
    with_priors(model, order=lambda rng: rng.permutation(4), kept=lambda rng: rng.random(4) < 2)
    first = estilab.estimator("mu")(lambda x, order: x[0] - order[0])
    assert row(table(model, {"mu": 3}, 200, estimators=first)).mse == 0


@pytest.mark.parametrize(
    "prior",
    [
        stats.gamma(3, scale=2),
        stats.binom(9, 0.3),
        stats.triang(0.2),
        stats.multivariate_normal([1, 2], [[2, 1], [1, 3]]),
    ],
)
def test_a_law_as_a_prior_gives_that_laws_draws(prior):
    model = with_priors(estilab.model(lambda rng, z: np.zeros(1), name="hidden"), z=lambda: prior)
    zero = estilab.estimator("z")(lambda x, z: 0 * z)
    found = table(model, {}, 3000, estimators=zero, keep=3000).iloc[0]
    mean, variance = (prior.mean[0], prior.cov[0, 0]) if hasattr(prior, "cov") else prior.stats()
    near(found, bias=-mean, variance=variance)


def test_a_prior_may_take_another_draw_and_a_target_may_depend_on_both():
    model = estilab.model(lambda mu, theta: stats.norm(theta, 1), unknown=["mu", "theta"])
    with_priors(model, mu=lambda: stats.norm(0, 2), theta=lambda mu: stats.norm(mu, 1))

    @model.target
    def gaps(mu, theta):
        return np.array([theta - mu, theta**2])

    def absolute(estimate, truth):
        return abs(estimate - truth)

    guess = estilab.estimator("gaps")(lambda x: np.array([0.0, x * x - 1]))
    study = estilab.Study(model=model, estimators=guess, measures=absolute, trials=100_000)
    found = estilab.run(study).to_pandas()
    near(row(found, target="gaps[0]"), bias=0, mse=1, absolute=np.sqrt(2 / np.pi))
    near(row(found, target="gaps[1]"), bias=0, mse=4 * 5 + 2)
    assert found.truth.isna().all() and found.verdict.tolist() == ["biased", "no bound", "biased"]
    replayed = estilab.replay(study, 3)
    assert replayed.truth["gaps[0]"] == pytest.approx(replayed.cell["theta"] - replayed.cell["mu"])


def test_the_crlb_of_a_drawn_target_is_its_mean_over_the_draws():
    by_hand = estilab.model(lambda rng, a: a + rng.standard_normal(4), unknown="a")
    by_hand.log_likelihood(lambda x, a: -np.sum((x - a) ** 2) / 2)
    for model in (by_hand, estilab.model(lambda a: estilab.iid(stats.norm(a, 1), 4), unknown="a")):

        @with_priors(model, a=lambda rng: rng.uniform(1, 2)).target
        def square(a):
            return a * a

        found = row(bounds_of(model, {}), target="square")
        near(found, crlb=7 / 3)
        assert found.crlb_mcse < 0.03


def test_bias_is_judged_given_a_nuisance_that_is_drawn():
    model = with_priors(estilab.model(lambda a, z: stats.norm(a + z, 1), unknown="a"), z=lambda rng: rng.normal())
    blind, seeing = (
        estilab.estimator("a", name="blind")(lambda x: x),
        estilab.estimator("a", name="seeing")(lambda x, z: x - z),
    )
    whole = estilab.run(study := estilab.Study(model=model, estimators=[blind, seeing], grid={"a": 1}, trials=40_000))
    assert whole["verdict"].tolist() == ["biased", "efficient"] and "bias_given_draw" in whole.table()
    for shard in ("1/2", "2/2"):
        estilab.run(study.replace(trials=300), f"{shard[0]}.h5", shard=shard)
    alike(estilab.merge(["1.h5", "2.h5"], "all.h5"), estilab.run(study, trials=300))


@pytest.mark.parametrize(
    ("priors", "complaint"),
    [
        ({"z": lambda rng: np.zeros(rng.integers(1, 99))}, "one type and shape in every trial"),
        ({"z": lambda rng: "text"}, "must give a number, an array"),
        ({"z": lambda: stats.norm(0, -1)}, "its scale is -1"),
        ({"z": lambda: (stats.norm(), stats.norm())}, "or one law"),
        ({"z": lambda rng, a: a, "a": lambda rng: 1.0}, "put that of a above it"),
    ],
)
def test_a_faulty_draw_is_refused(priors, complaint):
    model = with_priors(estilab.model(lambda a=1.0, z=0.0: stats.norm(a, 1), unknown="a"), **priors)
    with pytest.raises(estilab.InputError, match=complaint):
        table(model, {}, 10)
