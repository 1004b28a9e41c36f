"""Kill a sweep with SIGKILL at random moments, and check that it ends as an undisturbed one does.

python benchmarks/kills.py [KILLS]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import estilab

STUDY = """
model = "gaussian"
estimators = ["mle", "median"]
trials = {trials}
keep = 20
[grid]
n = [5, 20, 101]
mu = {{ from = 0, to = 1, points = 40 }}
sigma = 1
"""


def survive(folder, kills, trials):
    """Returns how many kills struck a running sweep, and how many of those struck a save."""
    study, output, draft = folder / "study.toml", folder / "out" / "sweep.h5", folder / "out" / ".sweep.h5.draft"
    study.write_text(STUDY.format(trials=trials))
    expected, chance = estilab.run(study), random.Random(2027)
    command = [sys.executable, "-m", "estilab", "run", study, "-o", output, "--quiet"]
    struck = in_save = done = 0
    began = time.monotonic()
    subprocess.run([*command, "--time-limit", "0.001"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    start_up = time.monotonic() - began
    output.unlink()
    for _ in range(kills):
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, env=os.environ | {"ESTILAB_CHECKPOINT_SECONDS": "0.02"}
        )
        stamp = draft.stat().st_mtime_ns if draft.exists() else 0
        if chance.random() < 0.5:
            time.sleep(chance.uniform(start_up / 2, start_up + 0.7))
        else:  # aim at a save
            for _ in range(chance.randint(1, 3)):
                while process.poll() is None and (draft.exists() and stamp):
                    time.sleep(0.001)
                while process.poll() is None and not draft.exists():
                    time.sleep(0.0002)
                stamp = 1
        process.kill()
        struck, in_save = struck + (process.wait() < 0), in_save + draft.exists()
        if output.exists():
            with warnings.catch_warnings(action="ignore"):
                now = estilab.load(output)["trials"].sum()
            assert now >= done
            done = now
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    found = estilab.load(output)
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), check_exact=True)
    np.testing.assert_array_equal(found.kept["value"], expected.kept["value"])
    assert [path.name for path in output.parent.iterdir()] == [output.name]
    return struck, in_save


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as place:
        print(
            "{} kills, {} of them during a write: the result is bit-identical".format(
                *survive(Path(place), count, 150_000 * count)
            )
        )
