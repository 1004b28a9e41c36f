"""Slow trials come back one by one. The thresholds are lowered here, so that no test depends on a clock."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import estilab
from estilab import Estimate
from estilab.programs.program import Program
from estilab.runner import dispatch, sweep, timed
from estilab.runner.workers import Workers
from helpers import GAUSSIAN, alike, cli, identical, write


@estilab.model(unknown=["mu", "beta"])
def rich(rng, n, mu, beta: np.ndarray):
    return np.concatenate((mu + rng.standard_normal(n), beta + rng.standard_normal(2)))


@rich.log_likelihood
def _(x, mu, beta):
    return -(np.sum((x[:-2] - mu) ** 2) + np.sum((x[-2:] - beta) ** 2)) / 2


rich.fisher(lambda n: np.diag([n, 1, 1]))


@estilab.estimator("mu", "beta")
def fragile(x):
    return Estimate(x[0], se=1.0, converged=x[1] < 2, iterations=x[2] > 0), Estimate(x[-2:], se=1.0)


@estilab.estimator("mu")
def sign_test(x):
    return Estimate(p_value=0.01 if x[0] > 1 else 0.5)


def absolute(estimate, truth):
    return abs(estimate - truth)


RICH = {
    "model": rich,
    "estimators": ["mean", fragile, sign_test],
    "grid": {"n": [3, 8], "mu": 1, "beta": [1, 2]},
    "reference": "fragile",
    "margin": 0.5,
    "null": {"mu": 0},
    "measures": ["kl", "covariance", "biased_bound", "bias_eliminated_coverage", absolute],
    "keep": 150,
    "trials": 333,
}
BUILT_IN = [
    {"model": "cauchy", "estimators": ["mle", "median"], "grid": {"n": [5, 600], "loc": 0}, "trials": 333, "keep": 9},
    {"model": "poisson", "estimators": ["mle", "garwood"], "grid": {"n": 5, "lam": 2.5}, "trials": 1100, "null": 2},
]


@pytest.fixture
def slow(monkeypatch):
    """Call it to make every trial count as slow."""

    def make_slow(job_seconds=0):
        monkeypatch.setattr(timed, "_SLOW_SECONDS", 0)
        monkeypatch.setattr(Workers, "job_seconds", job_seconds)

    return make_slow


@pytest.fixture
def computed(monkeypatch):
    """The trials that jobs have run."""
    counts, original = [], Program.run

    def counting(self, job, *rest):
        outcome = original(self, job, *rest)
        counts.append(outcome.done.sum() if outcome else 0)
        return outcome

    monkeypatch.setattr(Program, "run", counting)
    return counts


def same_bits(one, other):
    identical(one, other)
    assert one.first_failures == other.first_failures
    for part in ("kept", "histograms"):
        np.testing.assert_equal(getattr(one._table, part), getattr(other._table, part))


def stopped_after(jobs, study, monkeypatch, **options):
    """A run whose time is up once so many jobs are added."""
    original, count = dispatch.Dispatch._add, itertools.count(1)

    def add(self, job, outcome):
        original(self, job, outcome)
        if next(count) == jobs:
            raise sweep.Stop

    with monkeypatch.context() as patch:
        patch.setattr(dispatch.Dispatch, "_add", add)
        return estilab.run(study, "out.h5", **options)


@pytest.mark.parametrize("keys", [RICH, RICH | {"trials": 50}, *BUILT_IN])
def test_loose_trials_end_with_the_bits_of_tallied_ones(keys, slow, monkeypatch):
    study = estilab.Study(**keys)
    whole = estilab.run(study)
    slow()
    held = 0
    for jobs in (3, 1, 5):
        part = stopped_after(jobs, study, monkeypatch)
        assert part["trials"].sum() > held and part.partial
        held = part["trials"].sum()
    same_bits(estilab.run(study, "out.h5"), whole)
    same_bits(estilab.load("out.h5"), whole)


def test_a_partial_table_has_the_measures_of_the_trials_so_far(slow, monkeypatch):
    slow()
    study = estilab.Study(**RICH | {"grid": RICH["grid"] | {"n": 3}, "keep": 20})
    part = stopped_after(24, study, monkeypatch, threads=1)
    assert part["trials"][0] >= 24
    same_bits(estilab.run(study, trials=part["trials"][0]), part)


@pytest.mark.parametrize("keys", [RICH | {"trials": 40_000}, BUILT_IN[0] | {"trials": 40_000}])
def test_a_job_that_runs_late_hands_in_what_it_has(keys, monkeypatch, computed):
    study = estilab.Study(**keys)
    whole = estilab.run(study)
    computed.clear()
    monkeypatch.setattr(timed, "LATE_SECONDS", 0.0005)
    same_bits(estilab.run(study), whole)
    assert sum(computed) == 2 * 40_000


@pytest.mark.parametrize(("trials", "shards"), [(2, 1), (7, 3), (333, 7), (20_000, 2)])
def test_shards_of_slow_trials_run_none_twice_and_merge_to_the_same_bits(trials, shards, slow, computed):
    study = estilab.Study(**RICH | {"trials": trials, "grid": RICH["grid"] | {"n": [3, 4, 8]}})
    whole = estilab.run(study)
    slow(0.01)
    computed.clear()
    for shard in range(1, shards + 1):
        estilab.run(study, f"{shard}.h5", shard=f"{shard}/{shards}")
    assert sum(computed) == 3 * trials + (128 if trials == 20_000 else 0)  # a large share repeats its cell's pilot
    same_bits(estilab.merge(Path().glob("?.h5"), "all.h5"), whole)


def test_a_slow_estimator_that_always_fails_stops_the_run(slow):
    slow()
    with pytest.raises(estilab.InputError, match="failed all its first trials"):
        estilab.run(estilab.Study(**GAUSSIAN | {"trials": 10**9}, estimators=estilab.estimator("mu")(lambda x: x[99])))


def test_a_shard_of_one_failed_trial_is_no_fault():
    study = estilab.Study(**GAUSSIAN | {"trials": 6}, estimators=estilab.estimator("mu")(lambda x: np.sqrt(x[0])))
    failures = [estilab.run(study, shard=f"{shard}/6")["failures"][0] for shard in range(1, 7)]
    assert 0 < sum(failures) == estilab.run(study)["failures"][0] < 6


def test_a_small_run_merges_into_a_larger_one_to_the_bit():
    _, many = (estilab.run(estilab.Study(**RICH), f"{trials}.h5", trials=trials) for trials in (30, 200))
    same_bits(estilab.merge(["30.h5", "200.h5"], "all.h5"), many)


def test_extending_a_few_trials_runs_only_the_new_ones(slow, computed):
    fewer = estilab.Study(**RICH | {"estimators": [fragile], "trials": 10})
    estilab.run(fewer, "out.h5")
    same_bits(estilab.run(fewer, "out.h5", trials=20), estilab.run(fewer, trials=20))
    assert sum(computed) == 2 * (20 + 20)
    slow()
    more = estilab.Study(**RICH | {"estimators": [fragile, "mean"]})
    same_bits(estilab.run(more, "out.h5"), estilab.run(more))
    alike(estilab.run(more, "out.h5", trials=500), estilab.run(more, trials=500))


def test_a_precision_stops_slow_trials_where_it_stops_quick_ones(slow):
    study = estilab.Study(**GAUSSIAN | {"trials": 10**5}, estimators="median", stop={"bias_mcse": 0.008})
    whole = estilab.run(study)
    slow(0.001)
    same_bits(estilab.run(study), whole)


COUNTING = """
    import estilab, time

    @estilab.estimator("mu", jit=False)
    def counted(x):
        with open("calls.txt", "a") as calls:
            calls.write(".")
        time.sleep({})
        return x[0]
"""


def counting_study(seconds, trials):
    write("mine.py", COUNTING.format(seconds))
    grid = "[grid]\nn = [1, 2, 3]\nmu = 0\nsigma = 1"
    return write("s.toml", f'model = "gaussian"\nestimators = ["mine.py:counted"]\ntrials = {trials}\n{grid}')


def test_two_trials_in_three_cells_take_six_calls_and_a_check():
    cli("run", counting_study(0, 2))
    assert 6 <= len(Path("calls.txt").read_text()) <= 8


def test_a_dry_run_does_not_wait_for_a_trial_of_an_hour(monkeypatch):
    monkeypatch.setattr("estilab.runner.dry_run._PATIENCE_SECONDS", 1)
    assert "no trial ended" in cli("run", counting_study(3600, 50), "--dry-run").stdout
