"""A measure or a bound is one new file and one name in its registry."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import estilab
from estilab.columns import MEASURED, is_reserved
from estilab.measures import MEASURES
from helpers import COMMAND, near, python, row, write

OVERSHOOT = '''
"""The mean of the error's positive part."""

from estilab.measures import Column, Measured, Sums, measure


def excess(value: float, truth: float) -> float:
    return max(value - truth, 0.0)


@measure(Column("overshoot", "mean excess", "Overshoot", main=True), optional=True, terms=[excess])
def overshoot(s: Sums) -> Measured:
    return {"overshoot": s.mean("excess")}
'''
NUISANCE_KNOWN = '''
"""The Cramér–Rao bound if the other parameters were known."""

import numpy as np

from estilab.bounds.bound import Bound, Limits
from estilab.models import needs


def _values(at) -> Limits:
    gradient, information = at.gradients()[0], np.linalg.inv(at.information().by_parameters)
    return Limits(np.max(gradient**2 / np.einsum("cii->ci", information)[:, None], axis=2))


bound = Bound(_values, "conditional CRLB", [needs.regularity, needs.unknowns, needs.information])
'''
STUDY = """
model = "gamma"
estimators = "moments"
targets = "scale"
measures = ["overshoot", "conditional"]
trials = 1e6
keep = 3000
[grid]
n = [20, 40]
shape = 3
scale = 2
[stop]
overshoot_mcse = 0.01
"""


def test_a_new_measure_and_a_new_bound_need_no_other_edit(tmp_path):
    package = shutil.copytree(Path(estilab.__file__).parent, tmp_path / "engine" / "estilab")
    (package / "experiments").mkdir(exist_ok=True)
    for folder, name, code, last in (
        ("measures", "overshoot", OVERSHOOT, '"iterations"'),
        ("bounds", "conditional", NUISANCE_KNOWN, '"crlb"'),
    ):
        (package / folder / f"{name}.py").write_text(code, encoding="utf-8")
        registry = package / folder / "__init__.py"
        registry.write_text(registry.read_text("utf-8").replace(last, f'{last}, "{name}"'), encoding="utf-8")
    environment = {"PYTHONPATH": str(package.parent)}

    def command(*words):
        done = subprocess.run([*COMMAND, *words], env=os.environ | environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert re.search("crlb +conditional .* overshoot", command("run", write("s.toml", STUDY), "-o", "s.h5", "--report"))
    results = estilab.load("s.h5")
    assert results["conditional"] == pytest.approx(2**2 / (3 * results["n"]))
    assert results["trials"].max() <= 3000 + 1024 and np.all(results["overshoot_mcse"] <= 0.01)
    excess = np.maximum(results.kept["value"][1, : results["trials"][1]] - 2, 0)
    assert [results["overshoot"][1], results["overshoot_mcse"][1]] == pytest.approx([excess.mean(), stats.sem(excess)])
    page = Path("s.html").read_text("utf-8")
    assert "conditional CRLB" in page and "mean excess" in page
    chosen = command("table", "s.h5", "--where", "conditional<0.05", "overshoot>0", "--columns", "n", "--format", "csv")
    assert chosen.split() == ["n", "40"]
    read = "import sys, estilab; estilab.load('s.h5').table(); print('numba' in sys.modules)"
    assert python(read, **environment).strip() == "False"


@pytest.mark.parametrize("name", MEASURES)
def test_a_measure_declares_itself_soundly(name):
    measure = MEASURES[name]
    assert measure.optional or not (measure.terms or measure.inputs or measure.needs)
    assert all(MEASURED[column.name] == name and is_reserved(column.name) for column in measure.columns)


def test_every_declared_column_is_given_with_its_error():
    optional = [name for name, measure in MEASURES.items() if measure.optional]
    keys = {"measures": optional, "margin": 1, "null": 0, "reference": "mle", "trials": 5000}
    estimators = ["mle", {"name": "mle", "method": "newton", "start": "mle", "label": "searched"}]
    results = estilab.run(estilab.Study(model="poisson", estimators=estimators, grid={"n": 30, "lam": 2.5}, **keys))
    found = row(results.to_pandas(), estimator="searched", target="lam")
    of_other_studies = {"least_eigenvalue", "bias_given_draw", "mean_difference"}  # with targets, draws and outputs
    assert all(np.isfinite([found[name], found[f"{name}_mcse"]]).all() for name in set(MEASURED) - of_other_studies)
    near(found, variance=2.5 / 30, biased_bound=2.5 / 30)
