import numpy as np
import pytest
from pytest import approx
from scipy import stats

import estilab
from helpers import ROUTES, near, row, table

routes = pytest.mark.parametrize("sampling", ROUTES)


@routes
def test_an_error_equal_to_the_margin_misses(sampling):
    found = row(
        table("two_binomials", {"n": 200, "p1": 0.5, "p2": 0.5}, 2e6, margin=0.1, sampling=sampling, measures="exact")
    )
    near(found, miss_rate=0.051040)
    assert found.exact_miss_rate == approx(0.051040, abs=1e-6)


def test_ties_survive_operands_much_larger_than_the_margin():
    found = row(table("two_binomials", {"n": 5000, "p1": 0.9, "p2": 0.9}, 2e6, margin=0.0002, measures="exact"))
    equal = np.sum(stats.binom.pmf(np.arange(5001), 5000, 0.9) ** 2)
    near(found, miss_rate=1 - equal)
    assert found.exact_miss_rate == approx(1 - equal, abs=1e-9)


def test_margin_zero_is_the_zero_one_risk():
    hits = np.sum(stats.binom.pmf(np.arange(2, 11), 10, 0.3) * stats.binom.pmf(np.arange(9), 10, 0.1))
    near(row(table("two_binomials", {"n": 10, "p1": 0.3, "p2": 0.1}, margin=0)), miss_rate=1 - hits)


def test_an_interval_that_ends_at_the_truth_covers_and_does_not_reject():
    found = estilab.summarize([0.5, 0.6], 0.3, lower=[0.1 + 0.2, 0.3000001], upper=1, null=0.3)
    assert (found["coverage"], found["rejection_rate"]) == (0.5, 0.5)


@routes
def test_boundaries_give_defined_rows(sampling):
    names = ["mle", "wilson", "agresti_coull", "clopper_pearson", "jeffreys"]
    for found in (
        table("bernoulli", {"n": [1, 20], "p": [0, 1]}, 500, estimators=names, sampling=sampling),
        table("poisson", {"n": [1, 20], "lam": 0}, 500, estimators=["mle", "score", "garwood"], sampling=sampling),
        table("gaussian", {"n": 5, "mu": 1.1, "sigma": 0}, 500, estimators=["mle", "unbiased"], sampling=sampling),
    ):
        assert (found[["failures", "bias", "mse"]] == 0).all().all() and (found.coverage == 1).all()
        assert (found.coverage_mcse > 0).all() and set(found.verdict) == {"no bound"}


@routes
def test_one_observation(sampling):
    found = table("gaussian", {"n": 1, "mu": 0, "sigma": 2}, estimators=["mle", "unbiased"], sampling=sampling)
    near(row(found, estimator="unbiased", target="mu"), variance=4)
    assert np.isnan(row(found, estimator="unbiased", target="mu").coverage)
    assert row(found, estimator="mle", target="variance").bias == -4
    assert row(found, estimator="unbiased", target="variance")[["failures", "verdict"]].tolist() == [
        400_000,
        "unreliable",
    ]


@routes
def test_a_large_offset_keeps_the_variance_and_the_coverage(sampling):
    found = table("gaussian", {"n": 10, "mu": 1e9, "sigma": 1e-3}, 4e6, estimators=["unbiased"], sampling=sampling)
    assert row(found, target="mu").variance == approx(1e-7, rel=0.004)
    near(row(found, target="mu"), coverage=0.95)
    assert row(found, target="variance")["mean"] == approx(1e-6, rel=0.001)


@pytest.mark.parametrize("sigma", [1e-120, 1e120])
def test_extreme_scales(sigma):
    found = row(table("gaussian", {"n": 4, "mu": 0, "sigma": sigma}, targets="mu"))
    near(found, efficiency=1)
    assert abs(found["kurtosis"]) < 0.04 and found.verdict == "efficient"


def test_huge_samples_on_the_statistic():
    names = ["mle", "clopper_pearson", "jeffreys"]
    for found in (
        table("bernoulli", {"n": [1e6, 1e12], "p": 0.3}, 100_000, estimators=names),
        table("poisson", {"n": [1e6, 1e12], "lam": 2.5}, 100_000, estimators=["mle", "garwood"]),
        table("gaussian", {"n": 1e15, "mu": 0, "sigma": 1}, 100_000, estimators=["unbiased"]),
    ):
        for _, one in found.iterrows():
            for_discreteness = (one.estimator in ("clopper_pearson", "garwood")) / one.n
            near(one, coverage=0.95, efficiency=1, width=2 * 1.959964 * one.crlb**0.5 + for_discreteness)


def test_regret_is_infinite_where_the_fit_can_land_on_the_boundary():
    found, k = row(table("bernoulli", {"n": 10, "p": 0.2}, measures="kl")), np.arange(1, 10)
    chances = stats.binom.pmf(k, 10, 0.2)
    rest = chances @ (0.2 * np.log(2 / k) + 0.8 * np.log(8 / (10 - k))) / chances.sum()
    assert found.kl == found.log_loss == np.inf
    near(found, kl_infinite_rate=1 - chances.sum(), kl_finite=rest)
    near(row(table("poisson", {"n": 2, "lam": 1}, targets="lam", measures="kl")), kl_infinite_rate=np.exp(-2))


@pytest.mark.parametrize("n", [10, 193, 100_000])
def test_histogram_edges_fall_between_lattice_points(n):
    import h5py

    estilab.run(estilab.Study(model="bernoulli", grid={"n": n, "p": 0.4}, trials=400_000), "out.h5")
    with h5py.File("out.h5") as file:
        low, width, counts = (file[f"histograms/{name}"][0] for name in ("low", "bin", "counts"))
    edges = (0.4 + low + width * np.arange(len(counts) - 1)) * n
    assert edges % 1 == approx(0.5, abs=1e-6)
    assert np.abs(np.cumsum(counts)[:-1] / 400_000 - stats.binom.cdf(np.floor(edges), n, 0.4)).max() < 2 / 400_000**0.5


def test_newton_is_safeguarded_on_the_rayleigh_likelihood():
    newton = {"name": "mle", "label": "newton", "method": "newton", "start": [0.01, 1.6, 1000]}
    found = table("rayleigh", {"n": 10, "b": 1}, 2000, estimators=["mle", newton], targets="b")
    assert (found.failures == 0).all() and found.mse.tolist() == approx([found.mse[0]] * 4, rel=1e-6)
