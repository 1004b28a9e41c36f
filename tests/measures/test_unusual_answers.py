"""Intervals with unequal tails, and estimators that give ends, truths or exceptions in only some trials."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import estilab
from helpers import near, row, table

GRID, SE = {"n": 16, "mu": 0.5, "sigma": 1}, 0.25


def run(output=None, **keys):
    return estilab.run(estilab.Study(**{"model": "gaussian", "grid": GRID, "trials": 2000} | keys), output)


@pytest.mark.parametrize(("alternative", "null", "power"), [("less", 2.2, 0.05 * 1.1**20), ("greater", 1.9, None)])
def test_a_one_sided_test_has_its_size_though_the_interval_has_unequal_tails(alternative, null, power):
    keys = {"estimators": ["mle", "unbiased"], "alternative": alternative, "level": [0.9, 0.95]}
    for found in table("uniform", {"n": 20, "theta": 2}, null="theta", **keys).to_dict("records"):
        near(found, rejection_rate=1 - found["level"], coverage=found["level"])
    found = table("uniform", {"n": 20, "theta": 2}, null=null, **keys)
    near(row(found, estimator="mle", level=0.95), rejection_rate=power or 1 - 0.95 * 0.95**20)


@estilab.model(unknown=["b"], unordered=["b"], jit=False)
def unordered(rng, b: np.ndarray):
    return b + 0.1 * rng.standard_normal(3)


@estilab.estimator("b", jit=False)
def negated(x, b):
    return estilab.Estimate(-x[::-1], se=0.1, truth=-b)


def test_an_unordered_vector_is_matched_to_the_trials_own_truth():
    found = run(model=unordered, estimators=negated, grid={"b": [0, 1, 5]}).to_pandas()
    near(row(found, target="b"), mse=0.03)
    near(row(found, target="b[0]"), bias=0, coverage=0.95)


@estilab.estimator("mu", jit=False)
def rootless(x, level, limit=0.75):
    if level < 0.92 and x.mean() > limit:
        raise ValueError("no root")
    return estilab.Estimate(x.mean(), lower=x.mean() - stats.norm.ppf(0.5 + level / 2) * SE, upper=x.mean() + 1)


def test_a_trial_fails_with_the_run_that_its_one_sided_test_needs():
    found = run(estimators=rootless, null=0, alternative="greater")
    assert stats.binomtest(int(found["failures"][0]), 2000, stats.norm.sf(1)).pvalue > 1e-5
    assert "no root" in str(found.messages)
    with pytest.raises(estilab.InputError, match="(?s)failed all its first trials.*no root"):
        run(estimators=[{"name": rootless, "limit": -9}], null=0, alternative="greater")


@estilab.estimator("mu", jit=False)
def falling_back(x, cut):
    if x[0] > cut:
        return estilab.Estimate(x.mean(), lower=x.mean() - 9, upper=x.mean() + 9)
    return estilab.Estimate(x.mean(), se=SE)


def test_ends_that_come_in_only_some_trials_never_stand_for_another_level():
    with pytest.raises(estilab.InputError, match="needed at each level"):
        run(estimators=[{"name": falling_back, "cut": 1.5}], level=[0.5, 0.95])
    found = run(estimators=[{"name": falling_back, "cut": 3.3}], level=[0.5, 0.95], trials=8000, keep=8000)
    trials = found.trials()
    assert found["missing_interval"][0] == trials["se"][:8000].isna().sum() > 0
    assert (trials["upper"] - trials["lower"]).max() < 1


@estilab.estimator("mu", jit=False)
def sometimes_own(x, mu):
    return estilab.Estimate(x.mean(), truth=mu + 1) if x[0] > 0 else estilab.Estimate(x.mean())


def test_the_mean_is_that_of_the_estimates_where_only_some_trials_give_a_truth():
    found = run(estimators=[sometimes_own, "mle"], targets="mu", keep=2000, level=[0.9, 0.95])
    values = found.where(estimator="sometimes_own", level=0.9).trials()["value"]
    assert (found["mean"][0], found["mean_mcse"][0]) == pytest.approx((values.mean(), values.sem()), rel=1e-9)
    page = Path(found.report("page.html")).read_text("utf-8")
    assert "There is no bound for mu by sometimes_own at every level" in page and "2 cells" not in page


@estilab.estimator("mu", outputs=["first"], jit=False)
def with_output(x):
    return estilab.Estimate(x.mean(), se=SE), x[0]


def test_a_file_of_outputs_takes_a_target_to_which_its_null_applies():
    run("out.h5", estimators=with_output, targets=["first"], null=0)
    found = run("out.h5", estimators=with_output, targets=["first", "mu"], null=0).to_pandas()
    near(row(found, target="mu"), rejection_rate=stats.norm.sf(stats.norm.ppf(0.975) - 2))
