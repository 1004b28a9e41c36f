"""Timing a workload beside its peers, in one process."""

import time
from dataclasses import dataclass

import estilab
import peers
from estilab.runner.workers import default_threads

THREADS = default_threads()


@dataclass
class Workload:
    name: str
    study: dict
    peers: dict  # by name, a list of tunings; the fastest counts
    floor: tuple = (1, "Numba")


def _timed(run, trials):
    began = time.perf_counter()
    run(trials)
    return time.perf_counter() - began


def _trials_for(run, seconds, least):
    run(least)  # compiles
    trials = least
    while (took := _timed(run, trials)) < seconds / 8:
        trials *= 8
    return max(int(trials * seconds / took) // least * least, least)


def rates(workload, seconds, repeats):
    """Trials a second, the best of several runs. The contenders take turns, so noise hits them alike."""
    runs = [("estilab", lambda trials: estilab.run(estilab.Study(trials=trials, **workload.study)), 16 * THREADS)]
    for name, tunings in workload.peers.items():
        runs += [(name, lambda trials, p=peer: peers.on_all_cores(p, trials, THREADS), THREADS) for peer in tunings]
    sized = [(name, run, _trials_for(run, seconds, least)) for name, run, least in runs]
    best = {}
    for _ in range(repeats):
        for name, run, trials in sized:
            best[name] = max(best.get(name, 0), trials / _timed(run, trials))
    return best


def print_table(workloads, seconds=0.6, repeats=3):
    """Returns the names of the workloads under their floors."""
    print("| workload | estilab | Numba | MKL | × fastest peer | floor |\n|---|--:|--:|--:|--:|---|")
    short = []
    for workload in workloads:
        found = rates(workload, seconds, repeats)
        factor, peer = workload.floor if workload.floor[1] in found else (3, "Numba")
        ratio = found["estilab"] / found[peer]
        short += [workload.name] * (ratio < factor)
        cells = [f"{found[name] / 1e6:.3g}" if name in found else "" for name in ("estilab", "Numba", "MKL")]
        fastest = found["estilab"] / max(rate for name, rate in found.items() if name != "estilab")
        verdict = f"{factor:g}× {peer}: {'holds' if ratio >= factor else 'MISSED'} ({ratio:.3g}×)"
        print(f"| {workload.name} | {' | '.join(cells)} | {fastest:.3g} | {verdict} |", flush=True)
    return short
