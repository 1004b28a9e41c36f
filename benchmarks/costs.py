"""What the engine costs besides its trials: start-up, cells, threads, memory, and each command."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import estilab
from timing import THREADS, timed

TINY = 'model = "gaussian"\ntrials = 1000\n[grid]\nn = 10\nmu = 0\nsigma = 1\n'


def _start(*words, **environment):
    line = [sys.executable, *(words if words[0] == "-c" else ("-m", "estilab", *words))]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return psutil.Popen(list(map(str, line)), env=os.environ | environment, **quiet)


def command(*words, **environment):
    process = _start(*words, **environment)
    process.communicate()
    assert process.returncode == 0, words


def memory(*words):
    """A command's resident megabytes, every hundredth of a second."""
    process, sizes = _start(*words), []
    with contextlib.suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            sizes.append(process.memory_info().rss / 1e6)
            time.sleep(0.01)
    return sizes


def least(run, *arguments, repeats=5):
    return min(timed(run, *arguments) for _ in range(repeats))


def sweep(name, cells, trials, n=100, route="auto"):
    grid = f"n = {n}\nmu = {{ from = 1, to = {cells}, step = 1 }}\nsigma = 1\n"
    Path(name).write_text(
        f'model = "gaussian"\ntargets = ["mu"]\ntrials = {trials}\nsampling = "{route}"\n[grid]\n{grid}'
    )
    return name


def _in_python(study, threads=None):
    estilab.run(study, "out.h5", overwrite=True, threads=threads)


def _from_shell(study):
    return command("run", study, "-o", "out.h5", "--overwrite")


def _floors():
    """Each cost, its ratio to its yardstick, and the limit on that ratio (negative for a least value)."""
    Path("tiny.toml").write_text(TINY)
    imports = least(command, "-c", "import numba, h5py, scipy.special")
    yield "a tiny run, kernels cached", least(_from_shell, "tiny.toml"), imports, "importing Numba, h5py and SciPy", 3
    yield (
        "the same, first time",
        timed(lambda: command("run", "tiny.toml", ESTILAB_CACHE="empty")),
        imports,
        "those imports",
        25,
    )
    for route in ("auto", "observations"):
        many, one = sweep("many.toml", 10_000, 10_000, route=route), sweep("one.toml", 1, 10**8, route=route)
        for face, run in (("command line", _from_shell), ("Python", _in_python)):
            seconds = [least(run, study, repeats=5 if route == "auto" else 1) for study in (many, one)]
            yield f"10,000 cells × 10,000 trials, {route}, {face}", *seconds, "one cell of 10⁸", 3
    for route, trials in (("auto", 10**9), ("observations", 8 * 10**7)) if THREADS > 1 else ():
        study = sweep("one.toml", 1, trials, route=route)
        yield (
            f"one thread, {route}",
            least(_in_python, study, 1, repeats=2),
            least(_in_python, study, 2, repeats=3),
            "two",
            -1.8,
        )
    small, large = sweep("a.toml", 10_000, 10_000), sweep("b.toml", 100_000, 10_000)
    yield "10× the cells", least(_in_python, large), least(_in_python, small), "10,000 cells", 11
    small, large = sweep("a.toml", 1, 10**5, 10**4, "observations"), sweep("b.toml", 1, 10**5, 10**5, "observations")
    yield "10× n", least(_in_python, large, repeats=1), least(_in_python, small), "n 10,000", 11


def _commands():
    print("\n| command | 100 rows | 100,000 rows | from Python, 100,000 rows |\n|---|--:|--:|--:|")
    for name, cells in (("small", 100), ("large", 100_000)):
        for shard in ("1/2", "2/2"):
            estilab.run(sweep(f"{name}.toml", cells, 2048), f"{name}{shard[0]}.h5", shard=shard)
        estilab.run(f"{name}.toml", f"{name}.h5")
    lines = {
        "run {}.toml -o {}.h5": lambda: estilab.run("large.toml", "large.h5"),
        "run {}.toml --dry-run": None,
        "status {}.h5": None,
        "table {}.h5": lambda: estilab.load("large.h5").table(),
        "table {}.h5 --where mu=7": lambda: estilab.load("large.h5").where(mu=7).to_pandas(),
        "table {}.h5 --format csv": lambda: estilab.load("large.h5").table("csv"),
        "merge {}1.h5 {}2.h5 -o both.h5 --overwrite": lambda: estilab.merge(
            ["large1.h5", "large2.h5"], "both.h5", overwrite=True
        ),
        "replay {}.toml --where mu=7 --trial 5": lambda: estilab.replay("large.toml", 5, {"mu": 7}),
        "report {}.h5": lambda: estilab.load("large.h5").report("large.html"),
    }
    for line, call in lines.items():
        seconds = [least(command, *line.replace("{}", name).split(), repeats=2) for name in ("small", "large")]
        inside = f"{least(call, repeats=2):.2f} s" if call else ""
        print(f"| `{line.replace('{}', 'F')}` | {seconds[0]:.2f} s | {seconds[1]:.2f} s | {inside} |", flush=True)
    print(f"\nThe report of 100,000 rows has {Path('large.html').stat().st_size / 1e6:.1f} MB.")
    others = {
        "--help": ["--help"],
        "models": ["models"],
        "init": ["init"],
        "samplesize two_treatments": ["samplesize", "two_treatments", "--until", "miss_rate<=0.05"],
    }
    print(
        "; ".join(f"`{name}` takes {least(command, *words, repeats=2):.2f} s" for name, words in others.items()) + "."
    )


def print_costs(costs):
    """Returns the names of those past their limits."""
    short = []
    print("| cost | seconds | against | ratio | floor |\n|---|--:|---|--:|---|")
    for name, seconds, yardstick, what, limit in costs:
        ratio = seconds / yardstick
        holds = ratio <= limit if limit > 0 else ratio >= -limit
        short += [name] * (not holds)
        floor = f"at {'most' if limit > 0 else 'least'} {abs(limit)}{'' if holds else ': MISSED'}"
        print(f"| {name} | {seconds:.2f} | {what}, {yardstick:.2f} s | {ratio:.2f} | {floor} |", flush=True)
    return short


def print_table():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        short = print_costs(_floors())
        few, many = (
            max(memory("run", sweep("m.toml", 100, trials), "--overwrite")) for trials in (400_000, 40_000_000)
        )
        print(f"\nPeak memory is {few:.0f} MB for 100 cells of 400,000 trials, and {many:.0f} MB at 100× the trials.")
        _commands()
    return short
