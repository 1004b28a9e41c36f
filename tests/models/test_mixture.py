import numpy as np
import pytest
from pytest import approx
from scipy import differentiate, stats
from sklearn.mixture import GaussianMixture

import estilab
from helpers import data_sets, near, row, table

pytestmark = pytest.mark.xdist_group("mixture")  # one process compiles EM
LINE = {"n": 500, "weights": [0.4, 0.6], "means": [-2, 2], "sigmas": [1, 1]}
PLANE = {
    "n": 600,
    "weights": [0.3, 0.3, 0.4],
    "means": [[-3, 0], [0, 3], [3, 0]],
    "covariances": [[[1, 0.5], [0.5, 1]], [[1, 0], [0, 2]], [[2, -0.7], [-0.7, 1]]],
}


def study(grid, **keys):
    return estilab.Study(**{"model": "gaussian_mixture", "grid": grid, "trials": 1} | keys)


def test_the_bound_by_quadrature():
    found = table("gaussian_mixture", LINE, 64, estimators="labelled").set_index("target").crlb * 500
    names = ["weights[0]", "means[0]", "means[1]", "sigmas[0]", "sigmas[1]"]
    assert found[names].tolist() == approx([0.300882, 3.997000, 2.391506, 2.370585, 1.439070], abs=1e-6)


def test_the_simulated_bound_of_separate_components_is_that_of_the_labelled_data():
    found = table(
        "gaussian_mixture", PLANE | {"means": (20 * np.array(PLANE["means"])).tolist()}, 20_000, estimators="labelled"
    )
    for target, bound in {"weights[2]": 0.24, "means[1,1]": 2 / 0.3, "covariances[2,0,1]": (2 + 0.49) / 0.4}.items():
        one = row(found, target=target)
        assert abs(one.crlb * 600 - bound) <= 4.5 * 600 * one.crlb_mcse + 1e-9 and one.crlb_mcse < 0.01 * one.crlb
        assert one.variance * 600 == approx(bound, rel=0.06) and one.coverage == approx(0.95, abs=0.012)


@pytest.mark.parametrize("grid", [LINE, PLANE])
def test_em_agrees_with_scikit_learn(grid):
    count = len(grid["weights"])
    for x in data_sets(study(grid, estimators="labelled"), 4):
        ours = estilab.estimate("gaussian_mixture", "em", x, components=count)
        theirs = GaussianMixture(count, tol=1e-13, reg_covar=0, max_iter=5000, random_state=0).fit(
            x.reshape(len(x), -1)
        )
        order = np.argsort(theirs.means_[:, 0])
        spread = ours["sigmas"].value ** 2 if x.ndim == 1 else ours["covariances"].value
        assert ours["weights"].value == approx(theirs.weights_[order], abs=1e-5)
        assert ours["means"].value.ravel() == approx(theirs.means_[order].ravel(), abs=1e-5)
        assert spread.ravel() == approx(theirs.covariances_[order].ravel(), abs=3e-5)


def log_likelihood(p, x):
    w, a, b, s, t = (np.asarray(one)[..., None] for one in p)
    return np.log(w * stats.norm.pdf(x, a, s) + (1 - w) * stats.norm.pdf(x, b, t)).sum(axis=-1)


def test_overlapping_components_reach_the_peak_with_errors_from_its_curvature():
    for x in data_sets(study(LINE | {"means": [-1, 1]}, estimators="labelled"), 3):
        found = estilab.estimate("gaussian_mixture", "em", x, components=2)
        point, se = (np.concatenate([getattr(found[t], f) for t in found])[[0, 2, 3, 4, 5]] for f in ("value", "se"))
        inverse = np.linalg.inv(
            -differentiate.hessian(lambda p, x=x: log_likelihood(p, x), point, initial_step=0.003, maxiter=2).ddf
        )
        to_go = inverse @ differentiate.jacobian(lambda p, x=x: log_likelihood(p, x), point, initial_step=0.003).df
        assert np.abs(to_go).max() < 2e-6 and se == approx(np.sqrt(np.diag(inverse)), rel=1e-3)


def test_the_likelihood_never_falls():
    overlapping = study(LINE | {"means": [-0.7, 0.7]}, estimators=[{"name": "em", "starts": 1}])
    for trial in range(40):
        assert np.diff(estilab.replay(overlapping, trial).answers[0].path[:, 0]).min() > -1e-10


def test_labels_are_matched_at_any_offset_and_order():
    grid = LINE | {"means": [1e6 + 3e-3, 1e6 - 3e-3], "sigmas": [1e-3, 1e-3]}
    found = table("gaussian_mixture", grid, 4000, estimators=["em", "labelled"], measures="kl")
    for name in ("em", "labelled"):
        near(row(found, estimator=name, target="weights[0]"), bias=0, variance=0.24 / 500)
    assert row(found, estimator="em", target="means").efficiency == approx(1, abs=0.08)
    near(row(found, estimator="em", target="means"), kl=5 / 1000)
    assert (found.failures == 0).all() and 3 < found.iterations[0] < 40


def test_collapses_and_the_iteration_limit_are_failures():
    tiny = table(
        "gaussian_mixture", LINE | {"n": 6}, 1000, estimators=[{"name": "em", "starts": 1}], targets="sigmas", keep=1000
    )
    assert 0 < tiny.failures[0] < 1000
    capped = [{"name": "em", "max_iterations": [9, 1000], "start": "truth"}]
    found = table("gaussian_mixture", LINE | {"means": [-1, 1]}, 500, estimators=capped, targets="means")
    short, full = (row(found, target="means", max_iterations=limit) for limit in (9, 1000))
    assert short.failures >= short.not_converged > 50 > full.failures


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"weights": [0.5, 0.6]}, "weights .* sum to 1.1"),
        ({"means": [0, 1, 2]}, "means has 3 components, but weights has 2"),
        ({"sigmas": [1, 0]}, "sigmas .* above 0"),
        (PLANE | {"sigmas": None, "covariances": [[[1, 2], [2, 1]]] * 3}, r"covariances\[0\] .* positive definite"),
        (PLANE | {"sigmas": None, "covariances": [[[1]]] * 3}, r"covariances\[0\] must be 2 × 2"),
    ],
)
def test_bad_mixtures_are_refused_by_name(change, complaint):
    with pytest.raises(estilab.InputError, match=complaint):
        estilab.run(study(LINE | change))


@pytest.mark.parametrize("n", [101, 301])  # side by side, and one at a time
def test_labelled_gives_each_components_own_moments(n):
    apart = study(PLANE | {"n": n, "means": [[-100, 0], [0, 5], [100, 0]]}, estimators="labelled")
    trial = estilab.replay(apart, 0)
    found = trial.answers[0].estimates
    for k, own in enumerate(trial.data[np.rint(trial.data[:, 0] / 100) == k] for k in (-1, 0, 1)):
        assert found["weights"].value[k] == len(own) / n
        assert found["means"].value[k] == approx(own.mean(axis=0))
        assert found["means"].se[k] == approx(stats.sem(own, ddof=0))
        assert found["covariances"].value[k] == approx(np.cov(own.T, ddof=0))


def test_labelled_fails_as_a_whole_where_a_component_has_under_two_members():
    found = table("gaussian_mixture", LINE | {"n": 8}, 100_000, estimators="labelled")
    chance = stats.binom.cdf(1, 8, 0.4) + stats.binom.cdf(1, 8, 0.6)
    assert found.failures.nunique() == 1 and found.failures[0] / 100_000 == approx(chance, abs=0.0045)
