"""Bounds without trials: a map beside JAX, a bound of many unknowns, and what one cell of each further bound costs."""

import contextlib
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats

import estilab
from costs import command, least
from timing import timed

ANCHORS = np.array([[0.0, 0], [100, 0], [80, 90], [10, 60]])
AXIS = np.arange(-49.0, 150, 2)


@estilab.model(unknown=["p"])
def ranges(p: np.ndarray):
    return stats.norm(np.sqrt(np.sum((ANCHORS - p) ** 2, axis=1)), 1)


@estilab.model(unknown=["angles", "signals"])
def array(angles: np.ndarray, signals: np.ndarray):
    return estilab.complex_normal(np.exp(1j * np.pi * np.outer(np.arange(8), np.sin(angles))) @ signals, 0.1)


def _our_map():
    found = estilab.bound(ranges, {"p": [{"from": -49, "to": 149, "step": 2}] * 2})
    return found.where(target="p")["root_crlb"]


def _jax_map():
    import jax

    def position_error_bound(p):
        slopes = jax.jacfwd(lambda p: jax.numpy.linalg.norm(ANCHORS - p, axis=1))(p)
        (a, b), (_, d) = slopes.T @ slopes
        return jax.numpy.sqrt((a + d) / (a * d - b * b))

    points = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), axis=-1).reshape(-1, 2)
    return np.asarray(jax.jit(jax.vmap(position_error_bound))(points))


def _many_unknowns():
    signals = np.exp(2j * np.pi * np.random.default_rng(0).random((2, 100)))
    found = estilab.bound(array, {"angles": [[-0.3, 0.4]], "signals": [signals]}, targets=["angles"])
    assert np.isfinite(found["crlb"]).all()


def _start_ours():
    estilab.run(estilab.Study(model="poisson", grid={"n": 1, "lam": 1}, trials=10))


def _start_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.jit(jax.numpy.sqrt)(2.0)


def _in_a_new_process(start, run):
    """The seconds of the first call, once a tiny unrelated job has started the compiler; and its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start) as pool:
        seconds = pool.submit(timed, run).result()
        return seconds, pool.submit(run).result()


def _first_call(start, run):
    return min((_in_a_new_process(start, run) for _ in range(4)), key=lambda found: found[0])


def _with_a_prior(model):
    @model.draw
    def mu():
        return stats.norm(0, 0.5)

    return model


def _by_hand():
    model = estilab.model(lambda rng, n, mu: rng.logistic(mu, 1, n), unknown="mu", name="by_hand")
    model.log_likelihood(lambda x, mu: np.sum(mu - x - 2 * np.logaddexp(0.0, mu - x)))
    return model


def _cells():
    """For each kind of model, one without a prior and one with."""
    kinds = {
        "a normal law": lambda: estilab.model(lambda n, mu: estilab.iid(stats.norm(mu, 1), n), unknown="mu"),
        "a logistic law": lambda: estilab.model(lambda n, mu: estilab.iid(stats.logistic(mu, 1), n), unknown="mu"),
        "a logistic log-likelihood, by hand": _by_hand,
    }
    return [(name, make(), _with_a_prior(make())) for name, make in kinds.items()]


def _print_costs():
    print("\n| seconds for one cell | n | Bayesian | Ziv–Zakai | Barankin | misspecified |\n|---|--:|--:|--:|--:|--:|")
    wrong = estilab.model(lambda n, mu: estilab.iid(stats.t(5, mu, 1), n), unknown="mu")
    for name, fixed, drawn in _cells():
        for n in (10, 1000):
            grid, fit = {"n": n, "mu": 0}, [{"name": "mle", "model": wrong}]
            runs = [
                (drawn, {"n": n}, ["bayesian_bound"], {}),
                (drawn, {"n": n}, ["ziv_zakai_bound"], {}),
                (fixed, grid, ["barankin_bound"], {}),
                (fixed, grid, ["misspecified_bound"], {"estimators": fit}),
            ]
            seconds = [least(_one_cell, *run, repeats=2) for run in runs]
            print(f"| {name} | {n:,} | {' | '.join(f'{value:.2g}' for value in seconds)} |", flush=True)


def _one_cell(model, grid, bounds, keys):
    assert np.isfinite(estilab.bound(model, grid, bounds, **keys)[bounds[0]]).any()


def print_tables():
    (ours, our_map), (theirs, their_map) = _first_call(_start_ours, _our_map), _first_call(_start_jax, _jax_map)
    np.testing.assert_allclose(our_map, their_map, rtol=1e-7)
    waits = {
        f"a 100 × 100 map of the position bound (JAX takes {theirs:.2g} s)": ours,
        "2 sources, 8 sensors and 100 snapshots: 402 unknowns": _first_call(_start_ours, _many_unknowns)[0],
    }
    floor = 10 * theirs
    print("| wait | seconds | floor |\n|---|--:|--:|")
    for name, seconds in waits.items():
        print(f"| {name} | {seconds:.2g} | {floor:.2g}{': MISSED' * (seconds > floor)} |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        seconds = least(command, "bound", "position_map", "--overwrite")
        print(f"| `estilab bound position_map`, from start to exit | {seconds:.2g} | |", flush=True)
    _print_costs()
    return [name for name, seconds in waits.items() if seconds > floor]
