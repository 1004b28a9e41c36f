import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import estilab
from estilab.api import seconds
from estilab.conditions import matching
from estilab.models.catalogue import MODELS
from estilab.report.numbers import rounded, with_mcse
from helpers import STUDY, cli, write


@pytest.fixture
def results():
    estimators = (
        'estimators = ["mle", "constant", { name = "trimmed_mean", trim = [0.1, 0.2], label = "=1+1 & $x_1$ <b>|" }]\n'
    )
    return estilab.run(write("s.toml", f'targets = "mu"\n{estimators}{STUDY}'), "out.h5")


def test_the_demo_prints_the_same_table_however_often():
    first, again = cli("run", "two_treatments", "--trials", "1e5"), cli("run", "two_treatments", "--trials", "100_000")
    assert first.stdout == again.stdout and "miss_rate" in first.stdout and "results/two_treatments.h5" in again.stderr


def test_csv_and_json_hold_every_column_at_full_precision(results):
    expected = results.to_pandas()
    numbers = list(expected.select_dtypes("number"))
    csv = pd.read_csv(io.StringIO(cli("table", "out.h5", "--format", "csv").stdout), dtype=str)
    records = json.loads(cli("table", "out.h5", "--format", "json").stdout, parse_constant=pytest.fail)
    for found in (csv, pd.DataFrame(records)):
        assert list(found) == list(expected)
        np.testing.assert_array_equal(found[numbers].astype(float), expected[numbers])
    assert records[1]["coverage"] is None and records[1]["efficiency"] == np.inf


def test_users_text_stays_text(results):
    assert ",'=1+1 & $x_1$ <b>|," in cli("table", "out.h5", "--format", "csv").stdout
    assert (
        r"=1+1 \& \$x\_1\$ \textless{}b\textgreater{}\textbar{}" in cli("table", "out.h5", "--format", "latex").stdout
    )
    assert r"=1+1 \& \$x_1\$ \<b\>\|" in cli("table", "out.h5", "--format", "markdown").stdout
    assert "&lt;b&gt;" in results._repr_html_() and "<b>" not in results._repr_html_()


def test_wide_sets_estimators_side_by_side(results):
    lines = cli(
        "table",
        "out.h5",
        "--wide",
        "estimator",
        "--columns",
        "mse",
        "--where",
        "estimator=mle,constant",
        "--format",
        "csv",
    ).stdout.splitlines()
    assert lines[0] == "n,target,mse mle,mse constant,mse_mcse mle,mse_mcse constant"
    assert lines[1] == f"5,mu,{results['mse'][0]},0.0,{results['mse_mcse'][0]},0.0" and len(lines) == 3
    assert with_mcse(results["mse"][0], results["mse_mcse"][0]) in cli("table", "out.h5", "--wide", "estimator").stdout


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        (["N=1e1"], 4),
        (["n=5", "trim=0.2"], 1),
        (["n > 5"], 4),
        (["estimator!=MLE"], 6),
        (["n=5,10", "estimator=mle"], 2),
        (["estimator==1+1 & $x_1$ <b>|".replace("==", "===")], 4),
    ],
)
def test_where(results, where, rows):
    assert len(json.loads(cli("table", "out.h5", "--format", "json", "--where", *where).stdout)) == rows


def test_any_condition_is_understood_or_refused_cleanly(results):
    @settings(max_examples=500)
    @given(
        st.lists(
            st.sampled_from(["n", "trim", "estimator", "mle", "5", "1e999", "nan", *'=<>!,[]" \0é-.']), max_size=6
        ).map("".join)
    )
    def check(text):
        try:
            assert len(results.where(text)) > 0
        except estilab.InputError as error:
            assert str(error)

    check()
    assert "There are: 5, 10" in cli("table", "out.h5", "--where", "n=7", status=2).stderr
    assert "Did you mean 'bias'" in cli("table", "out.h5", "--columns", "bais", status=2).stderr


def test_text_keeps_the_digits_that_the_mcse_supports():
    assert [rounded(0.123456, mcse) for mcse in (0.004, 0.0012, 0.5, np.nan)] == ["0.123", "0.1235", "0.1", "0.1235"]
    assert [with_mcse(*pair) for pair in ((-1e-7, 0.003), (1.23456e-12, 3e-15), (np.inf, np.nan))] == [
        "0.000 (0.003)",
        "1.235e-12 (3e-15)",
        "inf",
    ]


def test_time_limits():
    assert [seconds(text) for text in (90, "45m", "8H", "1h30m", "1.5 hours", "7:30:00", "2d")] == [
        90,
        2700,
        28800,
        5400,
        5400,
        27000,
        172800,
    ]
    for text in ("soon", "-1", "0", True, [1], "nan", "1,5h", "1:30", "1h30"):
        with pytest.raises(estilab.InputError):
            seconds(text)


@pytest.mark.parametrize(
    "option", ["--threads 0", "--shard 0/3", "--shard 4/3", "--trials 2.5", "--time-limit x", "--redo best"]
)
def test_bad_options(option):
    cli("run", write("s.toml", STUDY), *option.split(), status=2)
    assert not Path("results/s.h5").exists()


def test_replay_shows_the_trial_that_the_run_used():
    kept = (
        estilab.run(write("s.toml", f'keep = 9\nestimators = ["mle", "median"]\n{STUDY}'))
        .where(n=10, target="mu")
        .kept["value"]
    )
    found = json.loads(cli("replay", "s.toml", "--where", "n=10", "--trial", 8, "--format", "json").stdout)
    assert [answer["estimates"]["mu"]["value"] for answer in found["answers"]] == kept[:, 8].tolist()
    assert np.median(found["data"]) == kept[1, 8]
    assert "2 cells match" in cli("replay", "s.toml", "--trial", 8, status=2).stderr


def test_replay_traces_the_optimisers():
    text = cli("replay", "optimisers", "--where", "n=20", "--trial", 0, "--trace", "--figure", "steps.svg").stdout
    assert text.count("step  log-likelihood") == 3 and "gradient_descent" in Path("steps.svg").read_text()


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    assert name in cli("models").stdout and "estimators" in cli("models", name).stdout


def test_init_replaces_no_edited_file():
    assert "tone" in cli("init").stdout and "tone.py" in cli("init", "tone").stdout
    write("tone.py", "mine")
    cli("init", "tone", status=2)
    assert Path("tone.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("where", "complaint"),
    [
        ("estimator=mle,medain", "estimator=medain"),
        ("estimator!=medain", "estimator=medain"),
        ("n=5,12", "n=12"),
        ("estimator=mle,n=5", "its own --where"),
        ("verdict=efficient,n=5", "its own --where"),
    ],
)
def test_a_slip_in_a_list_of_values_is_not_passed_over(results, where, complaint):
    assert complaint in cli("table", "out.h5", "--where", where, status=2).stderr


def test_where_on_brackets_near_numbers_and_nan():
    columns = {"target": np.array(["w", "m[0,0]", "m[0,1]"], object), "mu": np.array([0, 1000000.1, np.nan])}
    assert matching(columns, "target=w,m[0,1]", 3).tolist() == [0, 2]
    assert matching(columns, "mu!=nan", 3).tolist() == [0, 1]
    with pytest.raises(estilab.InputError, match="no row has"):
        matching(columns, "mu=1000000", 3)


def test_columns_may_be_repeated(results):
    assert cli("table", "out.h5", "--columns", "n,mse", "--columns", "bias", "--format", "csv").stdout.startswith(
        "n,mse,bias\n"
    )


def test_status_counts_the_trials_that_the_file_holds():
    cli("run", write("s.toml", STUDY), "--trials", 5000)
    cli("run", "s.toml")
    assert "5,000 for each cell, and the study asks for 2,000" in cli("status", "results/s.h5").stdout
