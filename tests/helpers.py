import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

import estilab
from estilab.cli import main

ROUTES = ["auto", "observations"]
COMMAND = [sys.executable, "-m", "estilab"]
GAUSSIAN = {"model": "gaussian", "grid": {"n": 10, "mu": 0, "sigma": 1}, "trials": 2000}
STUDY = 'model = "gaussian"\ntrials = 2000\n[grid]\nn = [5, 10]\nmu = 0\nsigma = 1\n'


def table(model, grid, trials=400_000, **keys):
    return estilab.run(estilab.Study(model=model, grid=grid, trials=trials, **keys)).to_pandas()


def bounds_of(model, grid, *measures, **keys):
    return estilab.bound(model, grid, measures, **keys).to_pandas()


def matches(found, name, expected, rel=1e-6):
    """A bound is its exact value: to so many digits, or within 4.5 of its MCSE, which is under 1%."""
    mcse = found.get(f"{name}_mcse", 0)
    assert abs(found[name] - expected) <= rel * abs(expected) + 4.5 * mcse, (
        found[name],
        mcse,
        expected,
        found.get(f"{name}_reason"),
    )
    assert mcse < 0.01 * abs(expected)


def with_priors(model, **priors):
    for name, prior in priors.items():
        prior.__name__ = name
        model.draw(prior)
    return model


def row(frame, **values):
    for name, value in values.items():
        frame = frame[frame[name] == value]
    assert len(frame) == 1, frame
    return frame.iloc[0]


def near(found, **expected):
    """Each measure is within 4.5 MCSE of its exact value, which is quoted to six decimals."""
    for name, value in expected.items():
        assert abs(found[name] - value) <= 4.5 * found[f"{name}_mcse"] + 1e-6 * min(abs(value), 1), (
            name,
            found[name],
            value,
        )


def identical(one, other):
    one, other = (x if isinstance(x, pd.DataFrame) else x.to_pandas() for x in (one, other))
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def alike(one, other):
    """Equal to rounding."""
    one, other = (x if isinstance(x, pd.DataFrame) else x.to_pandas() for x in (one, other))
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), rtol=1e-7, atol=1e-10)


def write(name, text):
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def data_sets(study, count, **where):
    return [estilab.replay(study, trial, where).data for trial in range(count)]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
