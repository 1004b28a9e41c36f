"""Trials out of a run, and estimates that were made elsewhere."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import estilab
from helpers import GAUSSIAN, alike, cli, identical, write

EXPORTED = {name: name for name in ("truth", "se", "lower", "upper", "p_value", "target")}
EXPORTED |= {"estimate": "value", "method": "estimator", "replicate": "trial"}
OF_THE_MODEL = (
    "crlb",
    "root_crlb",
    "efficiency",
    "bound_distance",
    "verdict",
    "iterations",
    "not_converged",
    "malformed",
)


@estilab.estimator("mu", outputs=["largest"], jit=False)
def shaky(x, level):
    if x[0] > 1.5:
        return None
    return estilab.Estimate(np.median(x), se=x.std() / 2, df=4 + x[1] ** 2), x.max()


@estilab.estimator("mu", jit=False)
def sign_test(x):
    return estilab.Estimate(p_value=stats.binom.sf((x > 0).sum() - 1, len(x), 0.5) if x[0] < 1 else np.nan)


@estilab.estimator("mu", jit=False)
def predicting(x):
    return estilab.Estimate(x[1:].mean(), se=1.1, truth=x[0])


def test_a_runs_exported_trials_give_its_table():
    keys = {"null": 0.2, "margin": 0.3, "reference": "mle"}
    study = GAUSSIAN | {"estimators": ["mle", predicting, shaky, sign_test], "level": [0.8, 0.95], "trials": 400}
    study["grid"] = {"n": [5, 8], "mu": 0.1, "sigma": 1}
    ran = estilab.run(estilab.Study(**study, **keys, keep=400), "r.h5")
    Path("t.csv").write_text(cli("trials", "r.h5", "--format", "csv").stdout)
    order = ["n", "estimator", "level", "target"]
    for source in ("t.csv", ran.trials().sample(frac=1, random_state=1)):
        again = estilab.analyse(source, **EXPORTED, by=["n", "mu", "sigma", "level"], **keys).to_pandas()
        names = [name for name in ran.columns if not name.startswith(OF_THE_MODEL) and name != "warnings"]
        expected, found = (frame.sort_values(order)[names] for frame in (ran.to_pandas(), again))
        alike(found.astype({"sigma": float}), expected)
    lines = json.loads(cli("trials", "r.h5", "--where", "estimator=mle", "--format", "json").stdout)
    assert len(lines) == 2 * 2 * 3 * 400 and list(lines[0])[-7:] == ["trial", *ran.kept, "truth"]


def estimates(count=3000):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"dataset": np.repeat(np.arange(count), 2), "method": ["CC", "MI"] * count})
    shared = np.repeat(rng.normal(0.5, 0.1, count), 2)
    frame = frame.assign(b=shared + rng.normal(0, 0.05, 2 * count), se=rng.uniform(0.08, 0.14, 2 * count))
    return frame.assign(df=rng.uniform(1, 30, 2 * count)).sample(frac=0.9, random_state=1)


def test_the_measures_are_those_of_their_formulas_in_any_order_and_with_lines_missing():
    frame, asked = estimates(), {"se": "se", "df": "df", "method": "method", "replicate": "dataset", "reference": "CC"}
    asked |= {"level": [0.9, 0.99], "null": 0.3, "alternative": "greater"}
    results = estilab.analyse(frame, "b", 0.5, **asked)
    identical(estilab.analyse(frame[::-1], "b", 0.5, **asked), results)
    for level in (0.9, 0.99):
        found = results.where(estimator="MI", level=level).to_pandas().iloc[0]
        judged = frame.assign(
            bias=frame["b"] - 0.5,
            mse=(frame["b"] - 0.5) ** 2,
            coverage=1.0 * (abs(frame["b"] - 0.5) <= frame["se"] * stats.t.ppf((1 + level) / 2, frame["df"])),
            rejection_rate=1.0 * (stats.t.sf((frame["b"] - 0.3) / frame["se"], frame["df"]) < 1 - level),
        ).pivot(index="dataset", columns="method")
        for name in ("bias", "mse", "coverage", "rejection_rate"):
            assert found[name] == pytest.approx(judged[name]["MI"].mean())
        for name, column in (("mse", "mse"), ("coverage", "coverage"), ("rejection", "rejection_rate")):
            paired = (judged[column]["MI"] - judged[column]["CC"]).dropna()
            assert found[[f"{name}_difference", f"{name}_difference_mcse"]].tolist() == pytest.approx(
                [paired.mean(), paired.sem()]
            )


def test_the_command_writes_a_file_with_every_table_and_the_report():
    estimates(300).to_csv("e.csv", index=False)
    given = ["analyse", "e.csv", "--estimate", "b", "--truth", "0.5", "--se", "se", "--method", "method"]
    assert "model_se" in cli(*given, "-o", "e.h5", "--report").stdout
    identical(estilab.load("e.h5"), estilab.analyse(estimates(300), "b", 0.5, se="se", method="method"))
    assert "Zip plot" in Path("e.html").read_text("utf-8") and "e.csv" in cli("status", "e.h5").stdout
    cli(*given, "-o", "e.h5")
    estilab.run(estilab.Study(**GAUSSIAN), "run.h5")
    assert "--overwrite" in cli(*given, "-o", "run.h5", status=2).stderr
    assert "itself" in cli(*given, "-o", "e.csv", "--overwrite", status=2).stderr
    with pytest.raises(estilab.InputError, match="made elsewhere"):
        estilab.run(estilab.Study(**GAUSSIAN), "e.h5")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"reference": "CC", "method": "method"}, "needs `method`, and `replicate`"),
        ({"replicate": "dataset"}, "is repeated"),
        ({"lower": "df", "upper": "se"}, "lower end is above"),
        ({"lower": "se", "upper": "df", "null": 0, "alternative": "less"}, "narrower interval"),
        ({"lower": "se", "upper": "df", "level": [0.9, 0.95]}, "at one level"),
        ({"by": "level"}, "a column called level"),
        ({"level": 95}, "level = 95"),
        ({"se": "SEE"}, "Did you mean 'se'"),
    ],
)
def test_a_request_that_would_mislead_is_refused(asked, message):
    with pytest.raises(estilab.InputError, match=message):
        estilab.analyse(estimates(20).assign(level=0.5), "b", 0.5, **asked)


def test_summarize_takes_df_and_a_truth_for_each_trial():
    frame = estimates().assign(truth=lambda frame: 0.5 + frame["se"])
    found = estilab.summarize(frame["b"], frame["truth"], se=frame["se"], df=frame["df"])
    errors = frame["b"] - frame["truth"]
    covers = abs(errors) <= frame["se"] * stats.t.ppf(0.975, frame["df"])
    assert [found["bias"], found["coverage"], found["mean"]] == pytest.approx(
        [errors.mean(), covers.mean(), frame["b"].mean()]
    )


def test_raising_keep_replays_only_the_trials_that_it_needs():
    write(
        "own.py",
        """
        import os
        import estilab

        @estilab.estimator("mu", jit=False)
        def logged(x):
            os.write(log := os.open("calls", os.O_APPEND | os.O_WRONLY | os.O_CREAT), b".")
            os.close(log)
            return x.mean()
        """,
    )
    study = estilab.Study(**GAUSSIAN, estimators="own.py:logged")
    before = estilab.run(study, "r.h5")
    with pytest.raises(estilab.InputError, match="keep = "):
        before.trials()
    estilab.run(study.replace(keep=500), "r.h5")
    Path("calls").write_text("")
    after = estilab.run(study.replace(keep=600), "r.h5")
    assert 100 <= Path("calls").stat().st_size < 250  # the others check that the code is the same
    identical(after, before)
    pd.testing.assert_frame_equal(after.trials(), estilab.run(study.replace(keep=600)).trials())
    assert len(estilab.run(study, "r.h5").trials()) == 600


def test_columns_may_be_called_by_numbers_and_scenarios_by_long_seeds():
    frame = pd.DataFrame({0: [4.0, 5.0, 7.0, 9.0], 1: 3.0, 2: 2**60 + np.arange(4) // 2})
    found = estilab.analyse(frame, estimate=0, se="1", truth=5, by=[2])
    assert list(found["bias"]) == [-0.5, 3] and list(found["model_se"]) == [3, 3]
    with pytest.raises(estilab.InputError, match=r"se is 1, and .* has a column called that"):
        estilab.analyse(frame, estimate=0, se=1, truth=5)
