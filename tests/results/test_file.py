import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray

import estilab
from helpers import STUDY, cli, identical, python, write


@pytest.fixture
def results():
    return estilab.run(write("s.toml", f'title = "größe"\nseed = {2**70}\nkeep = 3\n{STUDY}'), "out.h5")


def test_plain_xarray_reads_the_table(results):
    with xarray.open_dataset("out.h5") as dataset:
        pd.testing.assert_frame_equal(
            dataset.to_dataframe(), results.to_pandas(), check_dtype=False, check_index_type=False
        )
        assert dataset.attrs["seed"] == str(2**70) and dataset.attrs["format_version"] == 3
        assert dataset.attrs["study"] == Path("s.toml").read_text("utf-8") and "numba" in json.loads(
            dataset.attrs["versions"]
        )
        xarray.testing.assert_equal(dataset, results.to_xarray())
    identical(estilab.load("out.h5"), results)


@pytest.mark.skipif(not shutil.which("h5dump"), reason="h5dump is not installed")
def test_h5dump_reads_it_all(results):
    dump = subprocess.run(["h5dump", "out.h5"], capture_output=True, text=True, errors="replace", check=True)
    assert 'DATASET "coverage"' in dump.stdout and '"variance"' in dump.stdout and not dump.stderr


def test_the_first_formats_file_still_opens_and_resumes():
    """The file was written by the release that introduced format 1. Never write it again."""
    shutil.copy(Path(__file__).with_name("format-1.h5"), "old.h5")
    old = estilab.load("old.h5")
    assert old["estimator"].tolist() == ["mle", "median"] and old["trials"].tolist() == [1500, 1500]
    assert old["bias"] == pytest.approx(old.kept["value"].mean(axis=1) - 3)
    assert old["bias"] == pytest.approx(old.trials().groupby("estimator", sort=False)["value"].mean().to_numpy() - 3)
    more = estilab.run(write("s.toml", old.about["study"]), "old.h5", trials=3000)
    assert more["mse"] == pytest.approx(estilab.run("s.toml", trials=3000)["mse"], rel=1e-9)


def test_the_second_formats_file_still_opens_and_resumes():
    """The file was written by the release that introduced format 2, and its trials are loose. Never write it again."""
    shutil.copy(Path(__file__).with_name("format-2.h5"), "old.h5")
    old = estilab.load("old.h5")
    assert old["estimator"].tolist() == ["mle", "first"] and old["trials"].tolist() == [40, 40]
    assert old["bias"] == pytest.approx(old.kept["value"].mean(axis=1) - 3)
    write("mine.py", 'import estilab\n@estilab.estimator("mu")\ndef first(x):\n    return x[0]\n')
    more = estilab.run(write("s.toml", old.about["study"]), "old.h5", trials=3000)
    assert more["mse"] == pytest.approx(estilab.run("s.toml", trials=3000)["mse"], rel=1e-9)


PICKY = """import estilab
@estilab.estimator("mu", outputs=["first"])
def picky(x):
    if x[0] > 4:
        raise ValueError("too large")
    return estilab.Estimate(x.mean(), se=0.5), x[0]
"""


def test_the_third_formats_file_still_opens_and_resumes():
    """The file was written by the release that introduced format 3. Never write it again."""
    shutil.copy(Path(__file__).with_name("format-3.h5"), "old.h5")
    old = estilab.load("old.h5")
    assert old["target"].tolist() == ["mu", "mu", "mu", "first", "mu", "first"] and set(old["label"]) == {"pilot"}
    assert len(old.trials()) == 6 * 20 and "too large" in str(old.messages)
    write("mine.py", PICKY)
    more, fresh = (estilab.run(write("s.toml", old.about["study"]), name, trials=3000) for name in ("old.h5", None))
    for name in ("mean", "rejection_rate", "coverage_difference"):
        assert more[name] == pytest.approx(fresh[name], rel=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    "command", ["--help", "table out.h5", "status out.h5", "merge out.h5 -o copy.h5", "report out.h5", "init"]
)
def test_reading_imports_no_numba(results, command):
    script = f"import sys; from estilab.cli import main; main({command.split()}, standalone_mode=False)"
    script += "; print('numba' in sys.modules)"
    assert python(script).endswith("False\n")


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 4


def foreign(path):
    with h5py.File(path, "w") as file:
        file["x"] = 1


def flipped(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (newer, "format 4, newer than"),
        (foreign, "not an estilab results file"),
        (flipped, "truncated or damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:30_000]), "truncated or damaged"),
        (lambda path: path.write_text("my thesis"), "not an estilab results file"),
        (lambda path: path.write_text(""), "not an estilab results file"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(results, spoil, complaint):
    spoil(Path("out.h5"))
    before = Path("out.h5").read_bytes()
    for command in ("table out.h5", "status out.h5", "report out.h5", "merge out.h5 -o new.h5", "run s.toml -o out.h5"):
        assert complaint in cli(*command.split(), status=2).stderr
    assert Path("out.h5").read_bytes() == before


@pytest.mark.parametrize("output", [".", "s.toml/out.h5", "s.toml", "/dev/null", "x" * 300])
def test_an_unwritable_output_is_refused_before_any_trial(output):
    cli("run", write("s.toml", STUDY.replace("2000", "1e15")), "-o", output, "--overwrite", status=2)
    assert "gaussian" in Path("s.toml").read_text()


def test_a_link_and_the_permissions_survive_a_save(results):
    Path("link.h5").symlink_to("out.h5")
    Path("out.h5").chmod(0o600)
    estilab.run("s.toml", "link.h5", trials=3000)
    assert Path("link.h5").is_symlink() and Path("out.h5").stat().st_mode & 0o777 == 0o600
    assert np.all(estilab.load("out.h5")["trials"] == 3000)
