"""Outputs, a truth for each trial, several levels, nulls, paired rates, time, common trials and messages."""

import time
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import estilab
from estilab.models.catalogue import estimators_of, model_named
from helpers import alike, cli, identical, near, row, table

Z = stats.norm.ppf(0.975)
NORMAL = {"n": 16, "mu": 0.5, "sigma": 1}


@estilab.model(unknown=["mu"])
def normal(rng, n, mu, theta0=0.0):
    return mu + rng.standard_normal(n)


@estilab.estimator("mu", outputs=["positives", "all_positive"])
def counting(x):
    return estilab.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)), df=len(x) - 1), (x > 0).sum(), (x > 0).all()


@estilab.estimator("mu")
def z_interval(x, level):
    half = special.ndtri((1 + level) / 2) / np.sqrt(len(x))
    return estilab.Estimate(x.mean(), lower=x.mean() - half, upper=x.mean() + half)


@estilab.estimator("mu")
def picky(x):
    if x[0] > 1.5:
        raise ValueError("the first is too large")
    return estilab.Estimate(x.mean(), se=0.5 / np.sqrt(len(x)))


@estilab.model
def arms(rng, means: np.ndarray, copy=0.0):
    return means + rng.standard_normal(len(means))


def _winner(x, means):
    return estilab.Estimate(x.max(), se=1.0, truth=means[x.argmax()])


winner = estilab.estimator("best", name="winner")(_winner)
WHOLE = {
    "model": normal,
    "estimators": [counting, z_interval, picky],
    "grid": {"n": [4, 9], "mu": 0.5, "theta0": 0.1},
    "level": [0.9, 0.99],
    "null": "theta0",
    "alternative": "greater",
    "reference": "z_interval",
    "keep": 100,
    "trials": 3000,
}


def spreads_like_its_mcse(frame, *names):
    """The rows are independent studies of one thing."""
    for name in names:
        ratio = frame[name].std() / np.sqrt(np.mean(frame[f"{name}_mcse"] ** 2))
        assert abs(ratio - 1) < 4.5 / np.sqrt(2 * len(frame)), (name, ratio)


def test_an_output_has_a_mean_and_a_spread_and_no_truth():
    found, p = table(normal, {"n": 6, "mu": 0.5}, estimators=counting, margin=0.1, null=0), stats.norm.cdf(0.5)
    assert list(found["target"]) == ["mu", "positives", "all_positive"]
    near(row(found, target="positives"), mean=6 * p, variance=6 * p * (1 - p))
    near(row(found, target="all_positive"), mean=p**6)
    outputs = found[1:]
    blank = [
        "truth",
        "bias",
        "mse",
        "mae",
        "miss_rate",
        "hit_rate",
        "coverage",
        "rejection_rate",
        "crlb",
        "median_error",
    ]
    assert outputs[blank].isna().all(axis=None) and set(outputs["verdict"]) == {""}


def test_an_estimator_may_have_only_outputs():
    found = estilab.run("false_discovery", trials=20_000).where(real=50).to_pandas()
    near(row(found, estimator="benjamini_hochberg", target="false_discoveries"), mean=0.05 * 150 / 200)
    near(row(found, estimator="bonferroni", target="power"), mean=stats.norm.sf(stats.norm.isf(0.05 / 200) - 3))
    gain = np.diff(found[found["target"] == "power"]["mean"])[0]
    assert row(found, estimator="benjamini_hochberg", target="power")["mean_difference"] == pytest.approx(gain)


@pytest.mark.parametrize("outputs", [["mu"], ["n"], ["a.b"]])
def test_an_output_needs_a_name_of_its_own(outputs):
    with pytest.raises(estilab.InputError, match="output"):
        estilab.Study(model=normal, estimators=estilab.estimator(outputs=outputs)(lambda x: 1.0), trials=1)


def test_a_truth_for_each_trial():
    """Clark (1961) gives the mean of the greater of two normals."""

    def shortfall(estimate, truth):
        return estimate - truth

    found = table(arms, {"means": [0.0, 1.0]}, estimators=winner, measures=[shortfall], keep=50).iloc[0]
    gap = 1 / np.sqrt(2)
    bias = np.sqrt(2) * stats.norm.pdf(gap)
    near(found, bias=bias, mean=stats.norm.cdf(gap) + bias)
    assert found["shortfall"] == pytest.approx(found["bias"]) and np.isnan(found[["truth", "crlb"]].astype(float)).all()
    near(table(arms, {"means": [2.0, 2.0]}, estimators=winner).iloc[0], coverage=0.975**2 - 0.025**2)


def test_an_own_truth_replaces_the_models_and_its_bound():
    @estilab.estimator("mu", "sigma", jit=False)
    def predicting(x):
        return estilab.Estimate(x[1:].mean(), truth=x[0] if x[1] < 2.5 else np.nan), x.std()

    results = estilab.run(estilab.Study(model="gaussian", estimators=predicting, grid=NORMAL, trials=4000, keep=4000))
    mu, sigma = (results.to_pandas().iloc[i] for i in range(2))
    assert np.isnan([mu["truth"], mu["crlb"]]).all() and (sigma["truth"], sigma["crlb"]) == pytest.approx((1, 1 / 32))
    assert abs(mu["failures"] - 4000 * stats.norm.sf(2)) < 45
    kept = results.where(target="mu").trials()
    assert np.mean((kept["value"] - kept["truth"]) ** 2) == pytest.approx(mu["mse"])


def test_a_target_that_no_one_knows_needs_a_truth():
    @estilab.estimator("best")
    def forgetful(x):
        return estilab.Estimate(x.max(), truth=x[0]) if len(x) > 5 else estilab.Estimate(x.max())

    with pytest.raises(estilab.InputError, match="gave no truth for best"):
        table(arms, {"means": [0.0, 1.0]}, 200, estimators=forgetful)


@pytest.mark.parametrize("level", [1e-3, 0.5, 0.95, 1 - 1e-9])
def test_the_quick_t_quantile_is_scipys(level):
    df = np.append(np.geomspace(0.5, 1e9, 300), [2, np.inf])
    frame = pd.DataFrame({"df": df, "b": 0.0})
    found = estilab.analyse(frame, "b", 0, se=1, df="df", by="df", level=level).to_pandas()
    assert found["width"].to_numpy() == pytest.approx(2 * stats.t.ppf((1 + level) / 2, found["df"]), rel=1e-12)


BUILT_IN = {
    "gaussian": NORMAL,
    "bernoulli": {"n": [20, 10**6], "p": 0.3},
    "poisson": {"n": 5, "lam": 2.5},
    "two_binomials": {"n": 15, "p1": 0.3, "p2": 0.5},
    "uniform": {"n": 7, "theta": 2},
}


@pytest.mark.parametrize("model", BUILT_IN)
def test_each_level_is_as_in_a_study_of_its_own(model):
    estimators = [name for name in estimators_of(model_named(model)) if name != "constant"]
    keys = {"estimators": estimators, "null": 0.2, "reference": estimators[0], "sampling": "auto"}
    grid = BUILT_IN[model] | ({"n": 20} if "median" in estimators and model == "bernoulli" else {})
    together = table(model, grid, 3000, level=[0.8, 0.99], **keys)
    for level in (0.8, 0.99):
        own = together[together["level"] == level].drop(columns="level").reset_index(drop=True)
        identical(own, table(model, grid, 3000, level=level, **keys).reset_index(drop=True))


def test_levels_and_a_one_sided_test_of_a_null_that_follows_a_parameter():
    keys = {name: WHOLE[name] for name in ("level", "null", "reference")} | {"estimators": [counting, z_interval]}
    for alternative, sign in (("greater", 1), ("less", -1)):
        found = table(normal, {"n": 9, "mu": 0.5, "theta0": [0.1, 0.5]}, alternative=alternative, **keys)
        for _, one in found[found["target"] == "mu"].iterrows():
            shift, level = sign * 3 * (0.5 - one["theta0"]), one["level"]
            by_z, by_t = stats.norm.sf(stats.norm.ppf(level) - shift), stats.nct.sf(stats.t.ppf(level, 8), 8, shift)
            power = by_t if one["estimator"] == "counting" else by_z
            near(one, coverage=level, rejection_rate=power, coverage_difference=0, rejection_difference=power - by_z)


def test_exact_one_sided_tests_of_the_truth():
    keys = {"estimators": "clopper_pearson", "null": "p", "alternative": "greater", "measures": "exact"}
    found = table("bernoulli", {"n": 30, "p": [0.2, 0.5]}, **keys)
    for _, one in found.iterrows():
        tails = stats.binom.sf(np.arange(-1, 31), 30, one["p"])
        assert one["exact_rejection_rate"] == pytest.approx(tails[tails < 0.05].max())
        near(one, rejection_rate=one["exact_rejection_rate"])


@pytest.mark.parametrize("keys", [{"level": [0.9, 0.95]}, {"null": 0, "alternative": "less"}])
def test_an_interval_that_cannot_follow_the_level_is_refused(keys):
    @estilab.estimator("mu")
    def fixed(x):
        return estilab.Estimate(x.mean(), lower=x.mean() - 0.5, upper=x.mean() + 0.5)

    with pytest.raises(estilab.InputError, match="Let it take the argument `level`"):
        table(normal, {"n": 4, "mu": 0}, 500, estimators=fixed, **keys)


def test_each_new_mcse_matches_the_spread_of_repeated_studies():
    grid = {"n": 5, "mu": 0.5, "theta0": np.arange(300) * 1e-12}
    found = table(normal, grid, 1000, estimators=[counting, z_interval], null=0, reference="z_interval")
    own = found[found["estimator"] == "counting"]
    spreads_like_its_mcse(own[own["target"] == "mu"], "coverage_difference", "rejection_difference", "mean")
    spreads_like_its_mcse(own[own["target"] == "positives"], "mean", "empirical_se")
    found = table(arms, {"means": [0.0, 1.0], "copy": np.arange(300)}, 1000, estimators=winner)
    spreads_like_its_mcse(found, "bias", "mean", "coverage", "mse")


def test_common_trials_are_those_in_which_every_estimator_succeeded():
    keys = {"estimators": ["known_sigma", picky], "common_trials": True, "level": [0.9, 0.95]}
    found = table("gaussian", NORMAL, **keys)
    failing = found[found["estimator"] == "picky"].iloc[0]["failures"]
    for _, one in found.iterrows():
        near(one, bias=stats.truncnorm.mean(-np.inf, 1) / 16)
        assert (one["failures"], one["left_out"]) == (failing, 0 if one["estimator"] == "picky" else failing)
    estilab.run(estilab.Study(model="gaussian", grid=NORMAL, trials=100, **keys), "r.h5")
    with pytest.raises(estilab.InputError, match="common_trials"):
        estilab.run(estilab.Study(model="gaussian", grid=NORMAL, trials=100, **keys | {"estimators": picky}), "r.h5")


def test_seconds_are_each_estimators_own():
    @estilab.estimator("mu", jit=False)
    def sleepy(x):
        time.sleep(0.004)
        return x.mean()

    found = table("gaussian", NORMAL, 40, estimators=["mle", picky, sleepy], targets="mu", measures="seconds")
    assert np.all(found["seconds"] > 0) and found["seconds"].iloc[2] >= 0.004
    assert found["seconds"].iloc[:2].max() < found["seconds"].iloc[2] and np.isfinite(found["seconds_mcse"]).all()


def test_the_first_texts_of_warnings_and_exceptions_are_kept():
    @estilab.estimator("mu", jit=False)
    def noisy(x):
        if x[0] > 1:
            warnings.warn(f"<b>large</b>\n{x[0]}", stacklevel=1)
        return {}["key"] if x[0] < -1 else x.mean()

    study = estilab.Study(model=normal, estimators=[picky, noisy], grid={"n": 3, "mu": [0, -50]}, trials=300)
    results = estilab.run(study, "r.h5")
    assert results.messages[0] == ["ValueError: the first is too large"] and results.messages[2] == []
    assert len(results.messages[1]) == 5 and results.messages[3] == ["KeyError: 'key'"]
    assert estilab.load("r.h5").messages == results.messages
    assert f"picky, as in trial {results.first_failures[0][0]} at mu = 0: ValueError" in cli("status", "r.h5").stdout
    assert "UserWarning: &lt;b&gt;large&lt;/b&gt; 1." in results.report("r.html").read_text("utf-8")


@pytest.mark.parametrize("common", [False, True])
def test_shards_extending_and_loose_trials_give_a_single_runs_table(common):
    study = estilab.Study(**WHOLE, common_trials=common)
    whole = estilab.run(study)
    for shard in (1, 2, 3):
        estilab.run(study, f"{shard}.h5", shard=f"{shard}/3")
    merged = estilab.merge(["1.h5", "2.h5", "3.h5"], "merged.h5")
    alike(merged, whole)
    pd.testing.assert_frame_equal(merged.trials(), whole.trials())
    estilab.run(study.replace(trials=50, keep=0) if common else study.replace(trials=700, level=0.99, keep=7), "r.h5")
    extended = estilab.run(study, "r.h5")
    measured = [name for name in whole.columns if name not in ("normal_distance", "median_error", "iqr")]
    alike(extended.to_pandas()[measured], whole.to_pandas()[measured])
    pd.testing.assert_frame_equal(extended.trials(), whole.trials())
    assert merged.messages == extended.messages == whole.messages


def test_stop_and_samplesize_take_the_new_measures():
    stop = {"mean_mcse": 0.02, "rejection_difference_mcse": 0.004}
    found = estilab.run(estilab.Study(**WHOLE | {"trials": 10**6, "stop": stop})).to_pandas()
    assert found["trials"].max() < 30_000
    assert all(found[name].max() <= limit for name, limit in stop.items())
    study = estilab.Study(model=normal, estimators=counting, grid={"n": 2, "mu": 0}, trials=20_000)
    assert estilab.samplesize(study, "positives>=10.25")["first_n"].tolist() == [21, 21]
    keys = {"estimators": "known_sigma", "level": [0.95, 0.99], "null": 0, "alternative": "greater"}
    sizes = estilab.samplesize(estilab.Study(model="gaussian", grid=NORMAL, trials=1e5, **keys), "rejection_rate>=0.8")
    assert sizes["normal_n"][:2].tolist() == [25, 41] and sizes["first_n"][:2].tolist() == pytest.approx(
        [25, 41], abs=1
    )


def test_a_component_as_the_target():
    grid = {"n": 5, "mu": [[1, 2, 3]], "sigma": 1}
    whole, one = (table("gaussian_vector", grid, 2000, targets=name, null={"mu[1]": 2}) for name in ("mu", "MU[1]"))
    identical(one.reset_index(drop=True), whole[whole["target"] == "mu[1]"].reset_index(drop=True))
    assert whole["rejection_rate"].notna().tolist() == [False, True, False, False]
    with pytest.raises(estilab.InputError, match=r"there is no mu\[3\]"):
        table("gaussian_vector", grid, 10, targets="mu[3]")
    estilab.run(estilab.Study(model="gaussian_vector", grid=grid, trials=10), "r.h5")
    with pytest.raises(estilab.InputError, match="only some components"):
        estilab.run(estilab.Study(model="gaussian_vector", grid=grid, trials=20, targets="mu[1]"), "r.h5")


def test_without_a_bound_the_table_is_a_simulation_studys():
    results = estilab.run(estilab.Study(model=normal, estimators=counting, grid={"n": 5, "mu": 0}, null=0, trials=500))
    heads = results.table().split("\n")[0].split()
    assert heads[2:-1] == ["mean", "bias", "empirical_se", "model_se", "coverage", "rejection_rate"]
    wide = results.table("csv", ["bias"], wide="estimator").splitlines()
    assert wide[:2] == ["target,bias counting,bias_mcse counting", f"mu,{results['bias'][0]},{results['bias_mcse'][0]}"]


def test_the_winners_curse_of_two_arms_is_half_the_expected_maximum():
    """The estimates have variance 2, so their maximum averages sqrt(2/pi), and half of that is noise."""
    found = estilab.run("winners_curse", trials=20_000).where(count=2).to_pandas()
    near(row(found, estimator="naive"), bias=np.sqrt(2 / np.pi) / 2, coverage=0.95)
    near(row(found, estimator="shrunk"), bias=0, mse=0.5)
    assert list(found["verdict"]) == ["biased", "no bound", "no bound"]
