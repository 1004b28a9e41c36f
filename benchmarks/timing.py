"""Timing a workload beside its peers, in one process."""

import contextlib
import tempfile
import time
from dataclasses import dataclass

import estilab
from estilab.runner.workers import default_threads

THREADS = default_threads()


@dataclass
class Workload:
    name: str
    study: dict
    peers: dict  # by name, a list of functions of the trials: tunings, of which the fastest counts
    floor: tuple = (1, "Numba")
    seconds: float = 0.6  # for one run


def timed(run, *arguments):
    began = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - began


def _trials_for(run, seconds, least):
    """The trials that take about so long beyond what the fewest do; longer, to 3 s, where those take over a tenth."""
    run(least)  # compiles
    trials, fixed = least, min(timed(run, least), timed(run, least))
    seconds = max(seconds, min(10 * fixed, 3))
    while (took := timed(run, trials := 4 * trials) - fixed) < seconds / 6 or timed(run, trials) - fixed < seconds / 8:
        pass
    return max(int(trials * seconds / took) // least * least, least)


def rates(workload, repeats):
    """Trials a second, the best of several runs. The contenders take turns, so noise hits them alike."""
    runs = [("estilab", lambda trials: estilab.run(estilab.Study(trials=trials, **workload.study)), 16 * THREADS)]
    runs += [(name, peer, THREADS) for name, tunings in workload.peers.items() for peer in tunings]
    counts = [_trials_for(run, workload.seconds, least) for _, run, least in runs]
    best = {}
    for _ in range(repeats):
        for i, (name, run, _) in enumerate(runs):
            while (took := timed(run, counts[i])) < workload.seconds / 2:  # a stall misled the sizing
                counts[i] *= 2
            best[name] = max(best.get(name, 0), counts[i] / took)
    return best


def _rate(value):
    return next(
        f"{float(f'{value / size:.3g}'):g}{unit}"
        for size, unit in ((1e6, "M"), (1e3, "k"), (1, ""))
        if value >= size or size == 1
    )


def print_table(workloads, repeats=3):
    """Returns the names of the workloads under their floors."""
    print("| workload | estilab | peers | × fastest peer | floor |\n|---|--:|---|--:|---|")
    short = []
    for workload in workloads:
        found = rates(workload, repeats)
        ours = found.pop("estilab")
        factor, peer = workload.floor if workload.floor[1] in found else (3, "Numba")
        holds = ours >= factor * found[peer]
        short += [workload.name] * (not holds)
        theirs = ", ".join(f"{name} {_rate(rate)}" for name, rate in found.items())
        verdict = f"{factor:g}× {peer}{'' if holds else ': MISSED'}"
        print(
            f"| {workload.name} | {_rate(ours)} | {theirs} | {ours / max(found.values()):.3g} | {verdict} |", flush=True
        )
    return short


def print_waits(waits):
    """It runs them in an empty folder, and returns the names of those over their floors."""
    print("\n| wait | seconds | floor |\n|---|--:|--:|")
    short = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, seconds, floor in waits:
            print(f"| {name} | {seconds:.2g} | {floor:.2g}{': MISSED' if seconds > floor else ''} |", flush=True)
            if seconds > floor:
                short.append(name)
    return short
