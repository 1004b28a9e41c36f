"""Every built-in model on both routes, against a stored run, so that no sampler or formula changes unnoticed.

Files of earlier releases are resumed on the strength of these numbers. If one must change, raise STREAM_VERSION or
the estimator's revision, and then store the runs again with `python tests/models/test_reference_runs.py`.
"""

import json
import platform
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy

import estilab
from estilab.compiler.options import processor
from estilab.models.catalogue import MODELS, estimators_of, model_named

STORED = Path(__file__).with_name("reference_runs.json")
COLUMNS = ("bias", "variance", "mae", "coverage", "width", "model_se", "failures", "median_error", "crlb")
GRIDS = {  # between them, the cells take each branch of each sampler
    "gaussian": {"n": [1, 7, 600], "mu": 1, "sigma": 2},
    "bernoulli": [{"n": [5, 70], "p": 0.3}, {"n": 60_000, "p": 0.6}],
    "two_binomials": [{"n1": 6, "n2": 90, "p1": 0.7, "p2": 0.25}, {"n": 50_000, "p1": 0.5, "p2": 0.01}],
    "poisson": [{"n": [3, 600], "lam": 4.5}, {"n": 4, "lam": 20_000.5}],
    "rayleigh": {"n": [1, 9, 600], "b": 3},
    "gaussian_vector": {"n": [1, 200], "mu": [1, 0, -2], "sigma": 2},
    "gaussian_mixture": [
        {"n": [80, 600], "weights": [0.4, 0.6], "means": [-4, 4], "sigmas": [1, 1.5]},
        {"n": 100, "weights": [0.5, 0.5], "means": [[-5, 0], [5, 1]], "covariances": [[[1, 0.5], [0.5, 1]]] * 2},
    ],
    "gamma": [{"n": 8, "shape": [0.4, 30], "scale": 2}, {"n": 600, "shape": 2, "scale": 2}],
    "cauchy": {"n": [5, 600], "loc": 3, "scale": 2},
    "uniform": {"n": [1, 9, 600], "theta": 2},
    "switching_variance": {"n": [4, 300], "theta": [-1, 2]},
}
RUNS = [f"{model} {route}" for model in MODELS for route in ("statistic", "observations")]
RUNS = [run for run in RUNS if run.endswith("observations") or model_named(run.split()[0]).statistic.sufficient]


def machine():
    return [*processor(), platform.python_version(), *(library.__version__ for library in (numba, np, scipy))]


def numbers(run):
    name, route = run.split()
    estimators = list(estimators_of(model_named(name))) if route == "observations" else None
    sampling = "observations" if route == "observations" else "auto"
    study = estilab.Study(model=name, estimators=estimators, grid=GRIDS[name], sampling=sampling, trials=300, keep=2)
    results = estilab.run(study)
    assert results.about["settings"]["route"] == route
    return {column: results[column].tolist() for column in COLUMNS} | {"first trials": results.kept["value"].tolist()}


@pytest.mark.parametrize("run", RUNS)
def test_a_built_in_model_gives_its_stored_numbers(run):
    """To the bit on the machine that stored them, and elsewhere to the tolerance of the iterative fits."""
    stored = json.loads(STORED.read_text())
    relative, absolute = (0, 0) if stored["machine"] == machine() else (1e-5, 1e-7)
    for name, found in numbers(run).items():
        expected = np.array(stored[run][name])
        if name == "first trials":
            expected[np.isnan(stored[run]["bias"])] = np.nan  # a whole vector keeps no value
        np.testing.assert_allclose(found, expected, rtol=relative, atol=absolute, err_msg=name)


if __name__ == "__main__":
    runs = {"machine": machine()} | {run: numbers(run) for run in RUNS}
    STORED.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(runs[key])}" for key in runs) + "\n}\n")
