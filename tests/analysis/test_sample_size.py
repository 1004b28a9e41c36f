import numpy as np
import pytest
from scipy import stats

import estilab
from helpers import cli, write

SIZES = ["normal_n", "first_n", "stable_n"]


def test_the_sawtooth_of_two_treatments():
    write(
        "s.toml",
        'model = "two_binomials"\ntrials = 1\nmargin = 0.1\n'
        "[[grid]]\np1 = 0.75\np2 = 0.25\n[[grid]]\np1 = 0.5\np2 = 0.5",
    )
    found = estilab.samplesize("s.toml", "miss_rate<=0.05")
    assert found[SIZES].to_numpy().tolist() == [[145, 142, 151], [193, 191, 201], [193, 191, 201]]
    assert (
        found.case.tolist() == ["cell", "cell", "worst"]
        and set(found.method) == {"exact"}
        and found.horizon.min() >= 302
    )


def test_the_command_line():
    lines = cli("samplesize", "two_treatments", "--until", "miss_rate <= 0.05", "--format", "csv").stdout.splitlines()
    assert lines[1].startswith("cell,0.75,0.25,mle,delta,145,142,151,")
    assert "margin" in cli("samplesize", "rayleigh", "--until", "miss_rate<=0.05", status=2).stderr
    assert "unknown measure" in cli("samplesize", "rayleigh", "--until", "skewness<=0.05", status=2).stderr


def test_a_bias_counts_whatever_its_sign():
    """That of the variance's MLE is −1/n."""
    study = estilab.Study(model="gaussian", targets="variance", grid={"n": 2, "mu": 0, "sigma": 1}, trials=10**6)
    assert estilab.samplesize(study, "bias<=0.095", horizon=30).iloc[0].stable_n == 11


def test_coverage_against_scipy():
    def coverage(n):
        k = np.arange(n + 1)
        return stats.binom.pmf(k, n, 0.2) @ (np.abs(k / n - 0.2) <= 1.959963984540054 * np.sqrt(k * (n - k) / n**3))

    holds = np.array([coverage(n) >= 0.93 for n in range(1, 301)])
    study = estilab.Study(model="bernoulli", grid={"n": 1, "p": 0.2}, trials=1)
    found = estilab.samplesize(study, "coverage>=0.93", horizon=300).iloc[0]
    assert (found.first_n, found.stable_n, found.horizon) == (np.argmax(holds) + 1, np.flatnonzero(~holds)[-1] + 2, 300)
    assert estilab.samplesize(study, "mse<=1e-4", horizon=50).first_n.isna().all()


@pytest.mark.parametrize(
    ("until", "estimator", "exact", "normal"),
    [
        ("mse<=0.0011", "mle", 3637, 3637),
        ("miss_rate<=0.05", "mle", 1537, 1537),
        ("width<=0.5", "known_sigma", 246, 246),
        ("rejection_rate>=0.8", "unbiased", 128, 126),
    ],
)
def test_simulated_sizes_bracket_the_closed_form(until, estimator, exact, normal):
    grid = {"n": 10, "mu": 0.5, "sigma": 2}
    study = estilab.Study(
        model="gaussian", estimators=estimator, targets="mu", grid=grid, margin=0.1, null=0, trials=400_000
    )
    found = estilab.samplesize(study, until).iloc[0]
    assert (found.method, found.normal_n) == ("simulated", normal)
    assert (
        0.97 * exact < found.n_low <= min(found.first_n, exact)
        and max(found.stable_n, exact) <= found.n_high < 1.03 * exact
    )


def test_an_inefficient_estimator_needs_more_and_an_inconsistent_one_never_arrives():
    keys = {"model": "gaussian", "targets": "mu", "grid": {"n": 1, "mu": 1, "sigma": 1}, "trials": 40_000}
    found = estilab.samplesize(estilab.Study(estimators=["median", "constant"], **keys), "mse<=0.01")
    assert found.loc[0, SIZES].tolist() == pytest.approx([157] * 3, rel=0.04) and found.loc[1, SIZES].isna().all()


def test_the_search_goes_on_while_the_condition_holds_further_out():
    wald = estilab.Study(model="bernoulli", grid={"n": 2, "p": 0.001}, trials=20_000)
    assert estilab.samplesize(wald, "coverage>=0.94").first_n[0] == 2860
