"""Run a small study of every univariate distribution in scipy.stats, and count how each ends.

    python benchmarks/every_law.py [LAW ...]

Each has SciPy's own example of its shapes, all of them unknown; or its scale, if it has none to fit.
A study that outlasts its time is counted as slow. It exits with status 1 if any crashes.
"""

import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import estilab
from estilab.models.named import parameter_names, univariate_names, usual_unknowns

SECONDS, TRIALS = 120, 4
EXAMPLES = {name: shapes for name, shapes in reversed([*distcont, *distdiscrete]) if isinstance(name, str)}
EXAMPLES["vonmises_line"] = EXAMPLES["vonmises"]


def outcome(name):
    model = f"scipy.stats:{name}"
    grid = {"n": 100} | dict(zip(parameter_names(model), EXAMPLES[name], strict=False))
    if isinstance(getattr(stats, name), stats.rv_continuous) and usual_unknowns(model) in (["scale"], ["loc", "scale"]):
        grid["scale"] = 2
    try:
        found = estilab.run(estilab.Study(model=model, grid=grid, trials=TRIALS), threads=1).to_pandas()
    except estilab.InputError as refusal:
        return "refused", str(refusal).splitlines()[0]
    failures = f"{found.failures.max()} of {TRIALS} failed. " if found.failures.any() else ""
    return "a bound" if np.isfinite(found.crlb).all() else "no bound", failures + found.crlb_reason.max()


def apart(name):
    began = time.monotonic()
    try:
        done = subprocess.run(
            [sys.executable, __file__, "--one", name], capture_output=True, text=True, timeout=SECONDS
        )
        kind, detail = done.stdout.strip("\n").split("\t") if done.returncode == 0 else ("CRASHED", done.stderr[-300:])
    except subprocess.TimeoutExpired:
        kind, detail = "slow", ""
    print(f"| {name} | {kind} | {time.monotonic() - began:.0f} | {detail} |", flush=True)
    return kind


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(*outcome(sys.argv[2]), sep="\t")
    else:
        print("| law | outcome | seconds | detail |\n|---|---|--:|---|")
        with ThreadPoolExecutor(2) as pool:
            counts = Counter(pool.map(apart, sys.argv[1:] or univariate_names()))
        print(dict(counts))
        sys.exit(int("CRASHED" in counts))
