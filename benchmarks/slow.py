"""Trials of one second on two workers: what a time limit saves, and whether kills change a bit.

python benchmarks/slow.py
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd

import estilab

ESTIMATOR = """
import time
import estilab

@estilab.estimator("mu", jit=False)
def slow(x):
    time.sleep(1)
    return estilab.Estimate(x.mean(), se=x.std() / 3)
"""
STUDY = 'model = "gaussian"\nestimators = ["mine.py:slow"]\ntrials = 150\n[grid]\nn = 10\nmu = 0\nsigma = 1\n'


def run(output, *options, killed_after=None):
    line = [sys.executable, "-m", "estilab", "run", "s.toml", "-o", output, "--threads", "2", *options]
    with contextlib.suppress(subprocess.TimeoutExpired):  # which sends SIGKILL
        subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=killed_after)
    with warnings.catch_warnings(action="ignore"):
        return estilab.load(output).to_pandas()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        os.chdir(place)
        Path("mine.py").write_text(ESTIMATOR)
        Path("s.toml").write_text(STUDY)
        whole = run("whole.h5")
        print("saved by a time limit of 20 s:", run("parts.h5", "--time-limit", "20s").trials[0])
        for seconds in (7, 15, 18):
            print(f"after a kill at {seconds} s:", run("parts.h5", killed_after=seconds).trials[0])
        pd.testing.assert_frame_equal(run("parts.h5"), whole, check_exact=True)
        print("the result is bit-identical")
        os.chdir("..")
