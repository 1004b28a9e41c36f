import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import estilab
import estilab.study.keys
from estilab.study import files
from estilab.study.plan import Plan
from helpers import GAUSSIAN, STUDY, cli, identical, table, write


def axis(name, value):
    return Plan(estilab.Study(**GAUSSIAN | {"grid": GAUSSIAN["grid"] | {name: value}})).shown[name].tolist()


def test_ranges_give_the_decimals_that_a_person_would_type():
    assert axis("mu", {"from": 0.1, "to": 0.7, "step": 0.1}) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
    assert axis("mu", {"from": 0.3, "to": -0.3, "points": 7}) == [0.3, 0.2, 0.1, 0, -0.1, -0.2, -0.3]
    assert axis("sigma", {"from": 1e-3, "to": 1e3, "points": 7, "scale": "log"}) == [0.001, 0.01, 0.1, 1, 10, 100, 1000]
    assert axis("n", {"from": 1, "to": 5, "points": 9, "scale": "LOG"}) == [1, 2, 3, 4, 5]
    assert axis("mu", [1, 1.0, -0.0, 0]) == [1, 0]


def test_blocks_are_united():
    found = table(
        "two_binomials", [{"n": [5, 6], "p1": 0.5, "p2": 0.5}, {"n1": [6, 7], "n2": 6, "p1": 0.5, "p2": 0.5}], 10
    )
    assert found[["n1", "n2"]].to_numpy().tolist() == [[5, 5], [6, 6], [7, 6]]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("2000", "2e3").replace("[5, 10]", "[5.0, 1e1,]").encode(),
        lambda text: text.upper().encode(),
        lambda text: ('estimators = "MLE"\n' + text.replace("[grid]", "[[grid]]  # größe")).encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_result(saved):
    Path("saved.toml").write_bytes(saved(STUDY))
    identical(estilab.run("saved.toml"), estilab.run(write("clean.toml", STUDY)))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("trials", "trails", "unknown key 'trails'. Did you mean 'trials'?"),
        ("gaussian", "gausian", "Did you mean 'gaussian'?"),
        ("trials = 2000", "", "trials is missing"),
        ("2000", "2.5", "trials = 2.5: it must be a whole number"),
        ("2000", "0", "trials = 0"),
        ("2000", "true", "trials = True"),
        ("2000", "1,000", "not valid TOML"),
        ("2000", '5\nestimators = ["medain"]', "Did you mean 'median'?"),
        ("2000", '5\nestimators = ["mle", "MLE"]', "two estimators have the label"),
        (
            "2000",
            '5\nestimators = [{ name = "trimmed_mean", trim = 10 }]',
            "trim = 10: it must be at least 0 and at most 0.5",
        ),
        ("2000", '5\nestimators = [{ name = "median", trim = 0.1 }]', "unknown option 'trim'"),
        ("2000", '5\nestimators = ["nowhere.py:f"]', "there is no file"),
        ("2000", '5\nestimators = ["mle", "median"]\ntargets = ["sigma"]', "median gives only mu"),
        ("sigma = 1", "sigma = 1\n[stop]\nkl_mcse = 0.1", 'needs "kl" in `measures`'),
        ("2000", '5\ntitle = "a\\u0000"', "title"),
        ("2000", "5\nlevel = 95", "level = 95"),
        ("2000", "5\nmargin = -1", "margin = -1"),
        ("2000", "5\nmargin = { nu = 1 }", "unknown target in margin 'nu'"),
        ("2000", '5\nreference = "best"', "unknown reference 'best'"),
        ("2000", "1e9\nkeep = 1e9", "rows × keep"),
        ("sigma = 1", "sigma = -1", "sigma = -1: it must be at least 0"),
        ("sigma = 1", "sigma = nan", "finite"),
        ("sigma = 1", 'sigma = "1"', "without quotes"),
        ("sigma = 1", "", "needs a value for sigma"),
        ("sigma = 1", "sigma = 1\nseed = 3", "Move its line above the first [table]"),
        ("sigma = 1", "sigma = 1\nSigma = 2", "given twice"),
        ("sigma = 1", "sigma = 1\n[stop]\nbias = 0.1", "Did you mean 'bias_mcse'?"),
        ("sigma = 1", 'sigma = 1\n[[figure]]\nkind = "mse"\nx = "size"', "unknown axis"),
        ("[5, 10]", "2.5", "n = 2.5: it must be a whole number"),
        ("[5, 10]", "[]", "the axis n is empty"),
        ("[5, 10]", "1e16", "at most 1e+15"),
        ("[5, 10]", "{ from = 5, to = 1, step = 1 }", "the axis is empty"),
        ("[5, 10]", "{ from = 1, to = 1e15, step = 1 }", "the limit is 2,000,000"),
        ("[grid]\nn = [5, 10]", 'sampling = "observations"\n[grid]\nn = 1e11', "the limit is 10,000,000,000"),
        ("[grid]\nn = [5, 10]", 'estimators = "median"\n[grid]\nn = 1e9', "the limit is 268,435,456"),
        ('"gaussian"', "“gaussian”", "Retype the left double quotation mark"),
        ("mu = 0", "mu = .5", "'mu = .5'"),
        ('"gaussian"', '"normal"', "Did you mean 'gaussian'"),
        ("[grid]\n", "", "go under [grid]"),
        ("2000", '"2000"', "without quotes"),
        ("sigma = 1", "sigma = 1\n[stop]\nmse = 0.1", "Did you mean 'mse_mcse'"),
        ("sigma = 1", "sigma = 1\n[stop]\nseed = 3", "Move its line"),
        ("sigma = 1", "sigma = 1\n[[figure]]\nx = 'n'", "needs a kind"),
        ("sigma = 1", "sigma = 1\n[[figure]]\nkind = 'zip'", "needs kept trials"),
        ("sigma = 1", "sigma = 1\n[[figure]]\nkind = 'mse'\nwhere = 'nn>=5'", "Did you mean 'n'"),
        ("sigma = 1", "sigma = 1\n[[figure]]\nkind = 'mse'\nwhere = {estimator = ['mle', 'mel']}", "estimator=mel"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(old, new, complaint):
    message = cli("run", write("bad.toml", STUDY.replace(old, new)), "-o", "out.h5", status=2).stderr
    assert complaint in message and "bad.toml" in message and message.count("\n") == 1
    assert os.listdir() == ["bad.toml"]


def test_a_parameter_named_like_a_column_is_refused():
    with pytest.raises(estilab.InputError, match="named like a results column"):
        estilab.Study(model=estilab.model(lambda rng, mean: np.zeros(1)), trials=1)


NAMES = st.sampled_from(
    [
        "n",
        "mu",
        "sigma",
        "from",
        "to",
        "step",
        "points",
        "scale",
        "name",
        "label",
        "trim",
        "method",
        "start",
        "kind",
        "x",
        "where",
        "mle",
        "median",
        "trimmed_mean",
        "log",
        "kl",
        "bias_mcse",
        "",
        "a.py:b",
    ]
)
JUNK = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.sampled_from([0, 1, 2, 10**400]) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=1500)
@given(st.sampled_from([*estilab.study.keys.Keys.model_fields, "grid.n", "grid.mu", "option", "range"]), JUNK, JUNK)
def test_any_value_is_understood_or_refused_cleanly(key, value, other):
    change = {
        "option": {
            "estimators": [{"name": "mle", "method": "newton", "start": value}, {"name": "trimmed_mean", "trim": other}]
        },
        "range": {
            "grid": GAUSSIAN["grid"]
            | {"n": {"from": 1, "to": value, "points": 3}, "mu": {"from": other, "to": 1, "step": 0.5}}
        },
    }.get(key) or ({"grid": GAUSSIAN["grid"] | {key[5:]: value}} if "." in key else {key: value})
    try:
        study = estilab.Study(**GAUSSIAN | change)
        assert study.text and (study.grid.most_cells > 1000 or Plan(study).row_count > 0)
    except estilab.InputError as error:
        assert str(error)


@pytest.mark.parametrize("name", files.experiments())
def test_every_shipped_experiment_is_valid_and_has_its_comment_and_figure(name):
    cli("init", name)
    study = estilab.Study.from_file(f"{name}.toml")
    assert Plan(study).row_count > 1 and study.figures and "Expect" in study.text
