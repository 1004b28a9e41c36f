"""Users' estimators that call `fit`, `bootstrap` or `permutation_test`, beside hand-written peers, and their waits."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

import estilab
import peers
from costs import command
from estilab import fit
from timing import Workload, print_table, print_waits, timed

SLOPE, RESAMPLES = 0.5, 999


class Regression(NamedTuple):
    X: np.ndarray
    y: np.ndarray


class Lifetimes(NamedTuple):
    X: np.ndarray
    time: np.ndarray
    event: np.ndarray


@estilab.model(unknown=["slope"])
def linear(rng, n, slope):
    X = rng.standard_normal((n, 5))
    return Regression(X, slope * X[:, 1] + rng.standard_normal(n) * (1 + np.abs(X[:, 1])))


@estilab.model(unknown=["slope"])
def binary(rng, n, slope):
    X = rng.standard_normal((n, 4))
    return Regression(X, rng.random(n) < 1 / (1 + np.exp(-slope * X[:, 1])))


@estilab.model(unknown=["slope"])
def lifetimes(rng, n, slope):
    X = rng.standard_normal((n, 2))
    life, end = rng.standard_exponential(n) * np.exp(-slope * X[:, 1]), 2 * rng.standard_exponential(n)
    return Lifetimes(X, np.minimum(life, end), life < end)


@estilab.model(unknown=["slope"])
def skewed(rng, n, slope):
    return slope * rng.standard_exponential(n)


@estilab.estimator("slope")
def hc3(d):
    return fit.ols(d.X, d.y, cov="HC3")[1]


@estilab.estimator("slope")
def logistic(d):
    return fit.glm(d.X, d.y, "binomial")[1]


@estilab.estimator("slope")
def cox(d):
    return fit.cox(d.X, d.time, d.event)[1]


@estilab.estimator("slope")
def percentile(x, rng):
    return estilab.bootstrap(np.mean, x, rng)


@estilab.estimator("slope")
def permuted(x, rng):
    return estilab.permutation_test(lambda a, b: a.mean() - b.mean(), x[: len(x) // 2], x[len(x) // 2 :], rng)


@peers.inlined
def _invert(A, k):
    """In place, by Gauss and Jordan."""
    for p in range(k):
        scale, A[p, p] = 1 / A[p, p], 1.0
        for j in range(k):
            A[p, j] *= scale
        for i in range(k):
            if i != p:
                factor, A[i, p] = A[i, p], 0.0
                for j in range(k):
                    A[i, j] -= factor * A[p, j]


@peers.inlined
def _products(X, w, r, A, k, n):
    """XᵀWX, and Xᵀr in row k. X has a row for each column, so that these loops vectorise."""
    for a in range(k):
        total = 0.0
        for i in range(n):
            total += X[a, i] * r[i]
        A[k, a] = total
        for b in range(a + 1):
            total = 0.0
            for i in range(n):
                total += w[i] * X[a, i] * X[b, i]
            A[a, b] = A[b, a] = total


@peers.inlined
def _room(room, n, k):
    """X, four more vectors, and a small matrix."""
    rows = room[: (k + 4) * n].reshape((k + 4, n))
    return rows, rows[k], rows[k + 1], rows[k + 2], rows[k + 3], room[(k + 4) * n : (k + 4) * n + 64].reshape((8, 8))


@peers.inlined
def _newton_step(A, k):
    """It adds to the coefficients in row k + 1, and returns the step's squared length in standard errors."""
    _invert(A, k)
    length = 0.0
    for a in range(k):
        step = 0.0
        for b in range(k):
            step += A[a, b] * A[k, b]
        A[k + 1, a], length = A[k + 1, a] + step, length + step * A[k, a]
    return length


@peers.inlined
def _hc3_peer(rng, room, size, n, t):
    X, y, w, _, _, A = _room(room, n, 5)
    for i in range(n):
        for j in range(5):
            X[j, i] = rng.standard_normal()
        y[i], w[i] = SLOPE * X[1, i] + rng.standard_normal() * (1 + abs(X[1, i])), 1.0
    _products(X, w, y, A, 5, n)
    A[6] = 0.0
    _newton_step(A, 5)
    variance = 0.0
    for i in range(n):
        residual, leverage, pull = y[i], 0.0, 0.0
        for a in range(5):
            along = 0.0
            for b in range(5):
                along += A[a, b] * X[b, i]
            residual, leverage = residual - A[6, a] * X[a, i], leverage + along * X[a, i]
            pull = along if a == 1 else pull
        variance += (pull * residual / (1 - leverage)) ** 2
    return A[6, 1] - SLOPE, t * np.sqrt(variance)


@peers.inlined
def _logistic_peer(rng, room, size, n):
    X, y, w, r, _, A = _room(room, n, 4)
    for i in range(n):
        for j in range(4):
            X[j, i] = rng.standard_normal()
        y[i] = rng.random() < 1 / (1 + np.exp(-SLOPE * X[1, i]))
    A[5] = 0.0
    for iteration in range(30):
        for i in range(n):
            eta = A[5, 0] * X[0, i] + A[5, 1] * X[1, i] + A[5, 2] * X[2, i] + A[5, 3] * X[3, i]
            p = 1 / (1 + np.exp(-eta)) if iteration else 0.5
            w[i], r[i] = p * (1 - p), y[i] - p
        _products(X, w, r, A, 4, n)
        if _newton_step(A, 4) < 1e-8:
            return A[5, 1] - SLOPE, peers.Z * np.sqrt(A[1, 1])
    return 0.0, -1.0  # separated


@peers.inlined
def _cox_peer(rng, room, size, n):
    """It knows that there are no ties."""
    X, time, event, u, v, A = _room(room, n, 2)
    for i in range(n):
        u[i], v[i] = rng.standard_normal(), rng.standard_normal()
        life, end = rng.standard_exponential() * np.exp(-SLOPE * v[i]), 2 * rng.standard_exponential()
        time[i], event[i] = -min(life, end), life < end
    for place, i in enumerate(np.argsort(time)):
        X[0, place], X[1, place], time[place] = u[i], v[i], event[i]
    A[3] = 0.0
    for iteration in range(30):
        s = s0 = s1 = s00 = s01 = s11 = g0 = g1 = h00 = h01 = h11 = 0.0
        for i in range(n):
            a, b = X[0, i], X[1, i]
            risk = np.exp(A[3, 0] * a + A[3, 1] * b) if iteration else 1.0
            s, s0, s1 = s + risk, s0 + risk * a, s1 + risk * b
            s00, s01, s11 = s00 + risk * a * a, s01 + risk * a * b, s11 + risk * b * b
            d, inverse = time[i], 1 / s
            m0, m1 = s0 * inverse, s1 * inverse
            g0, g1, h01 = g0 + d * (a - m0), g1 + d * (b - m1), h01 + d * (s01 * inverse - m0 * m1)
            h00, h11 = h00 + d * (s00 * inverse - m0 * m0), h11 + d * (s11 * inverse - m1 * m1)
        A[0, 0], A[0, 1], A[1, 0], A[1, 1], A[2, 0], A[2, 1] = h00, h01, h01, h11, g0, g1
        if _newton_step(A, 2) < 1e-8:
            break
    return A[3, 1] - SLOPE, peers.Z * np.sqrt(A[1, 1])


@peers.inlined
def _bootstrap_peer(rng, room, size, n):
    x, means = room[:n], room[n : n + RESAMPLES]
    for i in range(n):
        x[i] = SLOPE * rng.standard_exponential()
    for b in range(RESAMPLES):
        total = 0.0
        for _ in range(n):
            total += x[np.uint64(rng.random() * n)]
        means[b] = total / n
    low, high = np.quantile(means, np.array([0.025, 0.975]))
    return x.mean() - SLOPE, np.inf if low <= SLOPE <= high else -1.0


def _batched(trials_of, n, numbers):
    """trials_of(rng, x) gives each trial's error and whether it is covered, for a batch of so many numbers in all."""

    @peers.on_all_cores
    def peer(seed, trials):
        rng, sums, step = np.random.Generator(np.random.SFC64(seed)), np.zeros(3), max(numbers // (n * RESAMPLES), 1)
        for done in range(0, trials, step):
            error, covered = trials_of(rng, SLOPE * rng.standard_exponential((min(step, trials - done), n)))
            sums += error.sum(), (error**2).sum(), covered.sum()
        return sums

    return peer


def _bootstrap_in_numpy(rng, x):
    means = [row.take(rng.integers(len(row), size=(RESAMPLES, len(row)))) @ np.ones(len(row)) for row in x]
    low, high = np.quantile(means, [0.025, 0.975], axis=1) / x.shape[1]
    return x.mean(axis=1) - SLOPE, (low <= SLOPE) & (high >= SLOPE)


def _permutation_in_numpy(rng, x):
    """It is "covered" where the test rejects."""
    half = x.shape[1] // 2
    sums = rng.permuted(np.repeat(x[:, None], RESAMPLES, axis=1), axis=2)[:, :, :half].sum(axis=2)
    gaps = sums - x[:, :half].sum(axis=1, keepdims=True)
    fewer = np.minimum((gaps <= 1e-12).sum(axis=1), (gaps >= -1e-12).sum(axis=1))
    return np.zeros(len(x)), 2 * (fewer + 1) / (RESAMPLES + 1) <= 0.05


def _workload(name, model, estimator, n, rivals, measures=("bias", "mse", "coverage")):
    """Each peer's answers are first held to estilab's, unless fits fail, which the peers do not count."""
    study = {"model": model, "estimators": [estimator], "grid": {"n": n, "slope": SLOPE}}
    ours = estilab.run(estilab.Study(**study, trials=4000)).to_pandas().iloc[0]
    for tunings in rivals.values():
        for measure, theirs in zip(measures, tunings[0](4000) / 4000, strict=True):
            if measure and not ours["failures"]:
                assert abs(theirs - ours[measure]) <= 5 * 2**0.5 * ours[f"{measure}_mcse"], (name, n, measure, theirs)
    return Workload(f"{name}, n {n:,}", study, rivals, (1, next(iter(rivals))))


def _numba(trial, n, *values):
    return {"Numba": [peers.numba_peer(trial, 10 * n + 2 * RESAMPLES, n, *values)]}


def _numpy(trials_of, n):
    return {"NumPy": [_batched(trials_of, n, numbers) for numbers in (2**17, 2**20)]}


def workloads():
    for n in (10, 100, 1000):
        yield _workload("least squares with HC3", linear, hc3, n, _numba(_hc3_peer, n, stats.t.ppf(0.975, n - 5)))
    for n in (20, 200, 2000):
        yield _workload("logistic regression", binary, logistic, n, _numba(_logistic_peer, n))
    for n in (50, 500, 5000):
        yield _workload("Cox", lifetimes, cox, n, _numba(_cox_peer, n))
    for n in (3, 30, 300):
        rivals = _numba(_bootstrap_peer, n) | _numpy(_bootstrap_in_numpy, n)
        yield _workload("percentile bootstrap of a mean", skewed, percentile, n, rivals)
    for n in (6, 60, 600):
        rivals = _numpy(_permutation_in_numpy, n)
        yield _workload("permutation test", skewed, permuted, n, rivals, (None, None, "rejection_rate"))


OWN = """from typing import NamedTuple
import numpy as np
import estilab
from estilab import fit

class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    event: np.ndarray

@estilab.model(unknown=["slope"])
def model(rng, n, slope):
    X = rng.standard_normal((n, 2))
    return Data(X, rng.standard_exponential(n) * np.exp(-slope * X[:, 1]), rng.random(n) < 0.5)

@estilab.estimator("slope")
def own(d, rng):
    return {}
"""
CALLS = {
    "`fit.ols`, with nothing cached": ("fit.ols(d.X, d.y)[1]", 10),
    "then `fit.glm`": ("fit.glm(d.X, d.event, 'binomial')[1]", 10),
    "then after an edit to the estimator": ("fit.glm(d.X, d.event, 'binomial', cov='HC0')[1]", 4),
    "then `fit.cox`": ("fit.cox(d.X, d.y, d.event)[1]", 10),
    "then `fit.survival`": ("fit.survival(d.X, d.y, d.event)[1]", 10),
    "then `fit.mixed`": ("fit.mixed(d.X, d.y, np.arange(len(d.y)) // 5)[1]", 10),
    "then `fit.least_squares`": ("fit.least_squares(lambda b: d.y - np.exp(-b[0] * d.X[:, 1]), [0.0])[0]", 10),
    "then `fit.maximum`": ("fit.maximum(lambda b: -np.sum((d.y - b[0]) ** 2), [0.0])[0]", 10),
    "then `bootstrap`": ("estilab.bootstrap(np.mean, d.y, rng, 99)", 10),
    "then after an edit to its statistic": ("estilab.bootstrap(np.std, d.y, rng, 99)", 4),
}


def _waits():
    Path("s.toml").write_text(
        'model = "own.py:model"\nestimators = ["own.py:own"]\ntrials = 1000\n[grid]\nn = 50\nslope = 1\n'
    )
    for name, (call, floor) in CALLS.items():
        Path("own.py").write_text(OWN.format(call))
        yield name, timed(lambda: command("run", "s.toml", "--overwrite", ESTILAB_CACHE="kernels")), floor


def print_tables():
    return print_table(workloads()) + print_waits(_waits())
