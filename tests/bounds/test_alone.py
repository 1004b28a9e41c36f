"""Bounds without trials: the function, the command, the file and the figures. And a model's own bounds."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import estilab
from estilab.runner import theory
from helpers import GAUSSIAN, STUDY, alike, bounds_of, cli, identical, matches, row, table, with_priors, write

ANCHORS = np.array([[0.0, 0], [100, 0], [0, 100]])


@estilab.model(unknown="p")
def ranges(p: np.ndarray, anchors: np.ndarray, sigma):
    return stats.norm(np.linalg.norm(anchors - p, axis=1), sigma)


def position_bound(p, anchors):
    directions = (p - anchors) / np.linalg.norm(p - anchors, axis=1, keepdims=True)
    return np.sqrt(np.trace(np.linalg.inv(directions.T @ directions)))


def test_it_has_a_row_for_each_cell_and_target_with_a_runs_bounds():
    grid = {"n": [5, 50], "shape": 2, "scale": 3}
    found, run = bounds_of("gamma", grid), table("gamma", grid, 10)
    alike(found[["n", "target", "truth", "crlb", "root_crlb"]], run[["n", "target", "truth", "crlb", "root_crlb"]])
    assert "mse" not in found and not found.trials.any()
    identical(estilab.bound(estilab.Study(model="gamma", grid=grid, trials=5, margin=1, measures="kl")), found)


def test_a_map_of_the_position_error_bound():
    grid = {
        "p": [{"from": -20, "to": 120, "step": 2.5}, {"from": 0, "to": 100, "step": 2}],
        "anchors": ANCHORS,
        "sigma": 1,
    }
    results = estilab.bound(ranges, grid, output="map.h5")
    whole, points = results.where(target="p"), [(x, y) for x in np.arange(-20, 121, 2.5) for y in range(0, 101, 2)]
    on_an_anchor = np.array([np.any(np.all(p == ANCHORS, axis=1)) for p in np.array(points)])
    assert np.isnan(whole["crlb"][on_an_anchor]).all() and all(whole["crlb_reason"][on_an_anchor])
    expected = [position_bound(p, ANCHORS) for p in np.array(points)[~on_an_anchor]]
    assert whole["root_crlb"][~on_an_anchor] == pytest.approx(expected, rel=1e-8)
    axes = estilab.load("map.h5").plot("heatmap", x="p[0]", y="p[1]")
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan).T.ravel(), whole["root_crlb"])
    assert axes.images[0].get_extent() == [-21.25, 121.25, -1, 101] and axes.collections and axes.texts
    assert "position error bound" in axes.figure.axes[1].get_ylabel()
    assert len(results.where("p[0]=5", "p[1]<=2")) == 6
    plt.close("all")


def test_a_large_grid_still_refuses_the_one_cell_that_has_no_law():
    model = estilab.model(lambda a: stats.norm(0, 1 + a), unknown="a")
    with pytest.raises(estilab.InputError, match="at a = -1.0: the law norm is not defined"):
        estilab.bound(model, {"a": [*np.linspace(0, 1, 40), -1]})


def test_cells_may_differ_in_their_laws_shapes_and_families():
    model = estilab.model(
        lambda a, end: (stats.norm if end < 4 else stats.laplace)(a * np.ones(int(end)), 2), unknown="a", jit=False
    )
    ends = np.linspace(1, 6, 30)
    assert bounds_of(model, {"a": 1, "end": ends}).crlb.tolist() == pytest.approx(4 / ends.astype(int))


def test_hundreds_of_complex_unknowns():
    rng, sensors = np.random.default_rng(1), np.arange(8)[:, None]

    @estilab.model(unknown=["angles", "waves"])
    def array(angles: np.ndarray, waves: np.ndarray):
        return estilab.complex_normal(np.exp(1j * np.pi * sensors * np.sin(angles)) @ waves, 0.5)

    angles, waves = np.array([0.1, 0.3]), rng.normal(size=(2, 100)) + 1j * rng.normal(size=(2, 100))
    a = np.exp(1j * np.pi * sensors * np.sin(angles))
    d = 1j * np.pi * sensors * np.cos(angles) * a
    # Stoica and Nehorai (1990)
    information = 4 * np.real(d.conj().T @ (d - a @ np.linalg.pinv(a) @ d) * (waves @ waves.conj().T).T)
    found = bounds_of(array, {"angles": angles, "waves": waves}, targets="angles")
    assert found.crlb[:2].tolist() == pytest.approx(np.diag(np.linalg.inv(information)), rel=1e-8)


def test_the_command_writes_a_file_that_every_reader_takes():
    study = write("s.toml", 'measures = ["barankin_bound", "kl"]\n' + STUDY.replace("trials = 2000\n", ""))
    assert re.search(r"crlb +root_crlb +barankin_bound", cli("bound", study, "--report").stdout)
    assert estilab.load("results/s.bounds.h5").where(target="mu")["crlb"] == pytest.approx([0.2, 0.1])
    assert "bounds alone" in cli("status", "results/s.bounds.h5").stdout
    for form in ("text", "csv", "json", "markdown", "latex"):
        assert "barankin" in cli("table", "results/s.bounds.h5", "--format", form, "--where", "n=5").stdout
    assert "crlb n=5" in cli("table", "results/s.bounds.h5", "--wide", "n").stdout
    page = Path("results/s.bounds.html").read_text("utf-8")
    assert "√Barankin bound" in page and "estilab bound s.toml" in page and "cannot be drawn" not in page


def test_bounds_and_trials_do_not_write_over_each_other():
    estilab.run(estilab.Study(**GAUSSIAN), "run.h5")
    estilab.bound("gaussian", GAUSSIAN["grid"], output="bounds.h5")
    with pytest.raises(estilab.InputError, match="holds a run's trials"):
        estilab.bound("gaussian", GAUSSIAN["grid"], output="run.h5")
    with pytest.raises(estilab.InputError, match="holds bounds alone"):
        estilab.run(estilab.Study(**GAUSSIAN), "bounds.h5")
    with pytest.raises(estilab.InputError, match="kl needs trials"):
        estilab.bound("gaussian", GAUSSIAN["grid"], ["kl"])


def test_it_is_saved_as_it_goes_and_resumes(monkeypatch, capsys):
    grid, found, put = {"n": [2, 3, 4, 5, 6, 7], "theta": 1}, [], theory.Lack.put

    def put_then_fail(lack, state, result):
        if "barankin_bound" in lack.bounds:
            found.append(lack.cells[0])
            if len(found) == 3:
                raise RuntimeError("the power fails")
        put(lack, state, result)

    monkeypatch.setattr(theory.Lack, "put", put_then_fail)
    monkeypatch.setattr("estilab.runner.progress._LINE_SECONDS", (0, 0))
    with pytest.raises(RuntimeError):
        estilab.bound("uniform", grid, "barankin_bound", output="b.h5", threads=1, progress=True)
    assert "the bounds of 0 of 6 cells" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="33.3% of the bounds are done"):
        assert np.isfinite(estilab.load("b.h5")["barankin_bound"]).sum() == 2
    identical(
        estilab.bound("uniform", grid, "barankin_bound", output="b.h5"), bounds_of("uniform", grid, "barankin_bound")
    )
    assert len(found) == 3 + 4 + 6
    assert len(estilab.bound("uniform", {"n": 9, "theta": 1}, "barankin_bound", output="b.h5")) == 7


def with_own(function):
    model = estilab.model(lambda n, mu, sigma: estilab.iid(stats.norm(mu, sigma), n), unknown="mu")
    function.__name__ = "mine"
    model.bound(function)
    return model


def test_a_models_own_bound_is_a_column_and_a_curve_and_follows_edits():
    keys = {"grid": {"n": [4, 8], "mu": 0, "sigma": 2}, "trials": 100, "estimators": "mean"}
    first = estilab.run(estilab.Study(model=with_own(lambda n, sigma: {"mu": sigma**2 / (n + 1)}), **keys), "own.h5")
    assert first["mine"] == pytest.approx([4 / 5, 4 / 9]) and "mine" in first.table()
    axes = first.plot("mse")
    assert "mine" in [text.get_text() for text in axes.get_legend().texts]
    assert any(list(line.get_ydata()) == pytest.approx([4 / 5, 4 / 9]) for line in axes.lines)
    second = estilab.run(estilab.Study(model=with_own(lambda n: {"mu": 1 / n}), **keys), "own.h5")
    assert second["mine"] == pytest.approx([1 / 4, 1 / 8]) and np.all(second["mse"] == first["mse"])
    plt.close("all")


def test_own_bounds_of_vectors_and_of_drawn_parameters():
    grid = {"n": 2, "mu": [[0, 0]], "sigma": 1}
    assert bounds_of(with_own(lambda: {"mu": [1, 2]}), grid).mine.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(bounds_of(with_own(lambda: {"mu": 5, "mu[1]": 2}), grid).mine, [np.nan, 2, 5])
    model = with_priors(with_own(lambda sigma: {"mu": sigma**2}), sigma=lambda: stats.uniform(1, 1))
    matches(row(bounds_of(model, {"n": 2, "mu": 0})), "mine", 7 / 3)


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda: 0.1, "must return a table"),
        (lambda: {"nu": 1}, "unknown target in the bound mine"),
        (lambda: {"mu": -1}, "a real number from 0 up"),
        (lambda: {"mu": [1, 2]}, "one number"),
        (lambda m: {"mu": 1}, "takes 'm', which is not a parameter"),
    ],
)
def test_a_faulty_bound_is_refused(function, complaint):
    with pytest.raises(estilab.InputError, match=complaint):
        bounds_of(with_own(function), {"n": 2, "mu": 0, "sigma": 1})
