"""Files of scenarios and of estimates, in the ways that people save them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import estilab
from helpers import cli, identical, table, write

ESTIMATES = [
    ["dataset", "n", "method", "b", "se"],
    ["1", "10", "NA", "0.25", "0.5"],
    ["1", "10", "007", "-1.5e-05", "1.25"],
    ["2", "10", "NA", None, None],
    ["2", "10", "007", "0.75", "0.125"],
    ["3", "10", "NA", "1.125", None],
    ["3", "10", "007", "3", "2.5"],
    ["1", "1000", "a, b; c", "0.5", "0.25"],
]
ASKED = {"estimate": "b", "truth": 0.5, "se": "se", "method": "method", "replicate": "dataset", "by": ["n"]}
SCENARIOS = [["label", "n", "mu", "sigma"], ["NA", "10", "0.5", "1.25"], ["007", "1e3", "-2", "0.125"]]
WAYS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from([",", ";", "\t", ", "]),
        "commas": st.booleans(),
        "ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "start": st.sampled_from(["", "\ufeff", "\n", "\ufeff\n"]),
        "missing": st.sampled_from(["", "NA", ".", "NaN", ".a", "#N/A"]),
        "quotes": st.booleans(),
        "extra": st.sampled_from(["", "write.csv", "write.table", "trailing"]),
        "blank": st.sampled_from(["none", "empty", "separators"]),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "last": st.booleans(),
    }
)


def save(lines, separator, commas, ending, start, missing, quotes, extra, blank, case, last):
    def field(text):
        if text is None:
            return missing
        if re.fullmatch(r"-?[1-9].*|-?0\..*", text):
            return text.replace(".", ",") if commas and separator[0] != "," else text
        return f'"{text}"' if quotes or separator[0] in text else text

    rows = [list(map(field, line)) for line in (map(case, lines[0]), *lines[1:])]
    if extra.startswith("write"):
        rows = [
            ['""', *rows[0]] if extra == "write.csv" else rows[0],
            *([f'"{i}"', *x] for i, x in enumerate(rows) if i),
        ]
    if extra == "trailing":
        rows = [rows[0], *([*line, ""] for line in rows[1:])]
    texts = [separator.join(line) for line in rows]
    if blank != "none":
        empty = "" if blank == "empty" else separator * (len(rows[1]) - 1)
        texts = [*texts[:2], empty, *texts[2:], empty]
    Path("f.csv").write_bytes((start + ending.join(texts) + ending * last).encode())
    return "f.csv"


@given(WAYS)
def test_every_way_of_saving_estimates_gives_the_clean_result(way):
    frame = pd.DataFrame(ESTIMATES[1:], columns=ESTIMATES[0]).astype(
        {"dataset": int, "n": int, "b": float, "se": float}
    )
    found = estilab.analyse(save(ESTIMATES, **way), **ASKED).to_pandas()
    identical(found.rename(columns=str.lower), estilab.analyse(frame, **ASKED))
    assert found["estimator"].tolist() == ["007", "NA", "a, b; c"] and found["failures"].tolist() == [0, 1, 0]


@given(WAYS)
def test_every_way_of_saving_scenarios_gives_the_clean_grid(way):
    grid = estilab.Study(model="gaussian", grid=save(SCENARIOS, **way), trials=1).grid
    assert {name: column.tolist() for name, column in (grid.names() | grid.cells()).items()} == {
        "label": ["NA", "007"],
        "n": [10, 1000],
        "mu": [0.5, -2],
        "sigma": [1.25, 0.125],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My results\nr,b\n1,0.5\n", "line 2: it has 2 fields.*title"),
        ("My results,\nr,b\n1,0.5\n", "line 1: it is a title"),
        ("Results, May\nr,b\n1,0.5\n", "line 1: unknown column"),
        ("r,b\n1,0.5\n\n2,oops\n", "line 4: b is 'oops', which is not a number"),
        ("r,b\n1,0.5\nr,b\n2,0.7\n", "line 3: b is 'b'"),
        ("r,b\n1,0.5\n2,0.6\n1,0.7\n", "line 4: r 1 is repeated from line 2"),
        ("r,b\n1,0.5\n,0.6\n", "line 3: r is missing"),
        ("r,b\n1,0,5\n2,0,7\n", "line 2: it has 3 fields.*decimal commas"),
        ('r,b\n1,"0,5"\n', "line 2: b is '0,5'"),
        ("r;b\n1;0,5\n2;0.7\n", "both decimal points and commas"),
        ("r;b\n1;1.000\n2;2.500\n", "line 2: .*thousands"),
        ("r,b\n" + "".join(f"{i},0.5\n" for i in range(300)) + "300", "line 302: it has 1 field"),
        ("r,b\n" + "".join(f"{i},0.5\n" for i in range(300)) + "300,1,2\n", "line 302: it has 3 fields"),
        ("r,b,b\n1,2,3\n", "two columns are called 'b'"),
        ('r,b\n1,"0.5\n2,0.6\n', "quotation mark"),
        ("r,b\n", "no lines"),
        ("", "empty"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(text, message):
    Path("f.csv").write_text(text)
    with pytest.raises(estilab.InputError, match=message):
        estilab.analyse("f.csv", "b", 0, replicate="r")


def test_other_encodings_and_too_many_lines_are_refused(monkeypatch):
    Path("f.csv").write_bytes("method,b\nµ,1\n".encode("cp1252"))
    assert "CSV UTF-8" in cli("analyse", "f.csv", "--estimate", "b", status=2).stderr
    monkeypatch.setattr("estilab.analysis.long_table.MAX_LINES", 2)
    with pytest.raises(estilab.InputError, match="over 2 lines"):
        estilab.analyse(write("f.csv", "b\n1\n2\n3\n"), "b", 0)


@estilab.model(unknown=["beta"])
def regression(rng, X: np.ndarray, beta: np.ndarray, errors="normal", centred=False, sd=1.0):
    return X @ beta + sd * rng.standard_normal(len(X))


@estilab.estimator("beta")
def least_squares(y, X):
    return np.linalg.lstsq(X, y)[0]


def cells_of(grid):
    return estilab.Study(model=regression, estimators=least_squares, grid=grid, trials=1).grid.cells()


def test_a_scenario_has_vectors_texts_truth_values_and_defaults():
    cells = cells_of(write("s.csv", 'X,beta,errors,centred,sd\n"[[1]]","[2]",5,TRUE,\n"[[1],[2]]",[3],NA,false,2\n'))
    assert [cells[name].tolist() for name in ("errors", "centred", "sd")] == [["5", "NA"], [True, False], [1, 2]]
    assert cells["X"][1].tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,mu,sigma\n10,0,1\n20,0,-1\n", "s.csv, line 3: sigma = -1"),
        ("n,mu,sigma\n10,0,1\n2.5,0,1\n", "line 3: n = 2.5: it must be a whole number"),
        ("n,mu,sigma\n10,,1\n", "line 2: mu has no value"),
        ("n,mu,sigma\n10,5%,1\n", "line 2: mu is '5%'"),
        ("n,mu,sigm\n10,0,1\n", "line 1: unknown parameter of gaussian 'sigm'"),
        ("n;mu;sigma\n1.000;0,5;1\n", "line 2: n is '1.000', in which '.' may set off thousands"),
        ("label,n,mu,sigma\na,10,0,1\nb,10,0,1\n", "a and b have the same values"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_line(text, message):
    with pytest.raises(estilab.InputError, match=message):
        table("gaussian", write("s.csv", text), 10)


def test_scenarios_are_the_cells_that_blocks_give_and_may_be_renamed():
    blocks = [{"label": "=base", "n": 10, "mu": 0, "sigma": 1}, {"label": "1.10", "n": 20, "mu": 1, "sigma": 2}]
    Path("in").mkdir()
    pd.DataFrame(blocks).to_csv("in/s.csv")
    write("in/s.toml", 'model = "gaussian"\ntargets = "mu"\ntrials = 500\ngrid = "s.csv"\n')
    expected = table("gaussian", blocks, 500, targets="mu")
    identical(estilab.run("in/s.toml", "r.h5"), expected)
    by_frame = estilab.Study(model="gaussian", grid=pd.DataFrame(blocks).set_index("label"), trials=500, targets="mu")
    identical(estilab.run(write("again.toml", by_frame.text)), expected)
    assert "\n'=base,10," in cli("table", "r.h5", "--format", "csv").stdout
    assert estilab.replay("in/s.toml", 0, {"label": "1.10"}).cell["n"] == 20
    pd.DataFrame(blocks).assign(label=["small", "large"]).to_csv("in/s.csv")
    identical(estilab.run("in/s.toml", "r.h5"), expected.assign(label=["small", "large"]))
    assert estilab.samplesize("in/s.toml", "mse<=0.1")["label"][:2].tolist() == ["small", "large"]


def test_named_arrays_are_shown_by_name_and_stored_once():
    designs = {"balanced": np.repeat(np.eye(2), [50, 50], 0), "a/b": np.repeat(np.eye(2), [90, 10], 0)}
    keys = {"model": regression, "estimators": least_squares, "targets": "beta[1]", "trials": 20_000}
    results = estilab.run(estilab.Study(grid={"X": designs, "beta": [1, 2], "sd": [1, 2]}, **keys), "r.h5")
    assert results["X"].tolist() == ["balanced", "balanced", "a/b", "a/b"]
    assert np.all(np.abs(results["variance"] - [0.02, 0.08, 0.1, 0.4]) < 4.5 * results["variance_mcse"])
    np.testing.assert_equal(estilab.load("r.h5").arrays, {"X": designs})
    with pytest.raises(estilab.InputError, match="the X called balanced is another array"):
        estilab.run(estilab.Study(grid={"X": {"balanced": np.eye(2)}, "beta": [1, 2]}, **keys), "r.h5")


def test_a_list_whose_commas_may_be_decimal_marks_is_refused():
    def grid(line):
        return estilab.Study(model="gaussian_vector", grid=write("g.csv", f"n;dim;mu;sigma\n{line}\n"), trials=10)

    for line in ("10;2;[0,5];1,5", "10;2;[0,5];1", "10;4;[0,5, 1,5];1,5"):
        with pytest.raises(estilab.InputError, match=r"line 2: mu is .* a comma may be a decimal mark"):
            estilab.run(grid(line))
    for line in ("10;2;[0, 5];1,5", "10;2;[0,5];1.5"):
        assert list(estilab.run(grid(line))["truth"][:2]) == [0, 5]


def test_labels_are_kept_though_the_first_is_empty():
    found = table("gaussian", write("g.csv", "label,n,mu,sigma\n,10,0,1\npilot,20,0,1\n"), targets="mu", trials=10)
    assert list(dict.fromkeys(found["label"])) == ["", "pilot"]
