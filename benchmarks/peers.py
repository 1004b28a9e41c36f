"""What a skilled user would write by hand, computing only bias, MSE and coverage.

A peer is a function of the trials. It runs them on all cores, and returns the three sums.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from timing import THREADS

os.environ.setdefault("MKL_NUM_THREADS", "1")  # the peers use all cores through threads of their own
try:
    import mkl_random
except ImportError:
    mkl_random = None

Z = 1.959963984540054
fast = numba.njit(nogil=True, fastmath=True, error_model="numpy")
inlined = numba.njit(nogil=True, fastmath=True, error_model="numpy", forceinline=True)


def on_all_cores(part):
    def peer(trials):
        with ThreadPoolExecutor(THREADS) as pool:
            return sum(pool.map(part, range(THREADS), [trials // THREADS] * THREADS))

    return peer


def numba_peer(trial, *values):
    """A fused loop over an SFC64 Generator. trial(rng, x, *values) gives the error and the half-width."""

    @fast
    def loop(rng, trials, x, values):
        bias = mse = covered = 0.0
        for _ in range(trials):
            error, half = trial(rng, x, *values)
            bias, mse, covered = bias + error, mse + error * error, covered + (abs(error) <= half)
        return np.array([bias, mse, covered])

    @on_all_cores
    def peer(seed, trials):
        return loop(np.random.Generator(np.random.SFC64(seed)), trials, np.empty(min(values[0], 10**7)), values)

    return peer


def mkl_peer(draw, row, numbers, block, *values):
    """Fills blocks with draw(state, trials), and reduces them in Numba with row(a, b, i, *values)."""

    @fast
    def reduce(a, b, values):
        bias = mse = covered = 0.0
        for i in range(len(a)):
            error, half = row(a, b, i, *values)
            bias, mse, covered = bias + error, mse + error * error, covered + (abs(error) <= half)
        return np.array([bias, mse, covered])

    @on_all_cores
    def peer(seed, trials):
        state, step = mkl_random.MKLRandomState(seed, brng="SFMT19937"), max(block // numbers, 1)
        return sum(reduce(*draw(state, min(step, trials - done)), values) for done in range(0, trials, step))

    return peer


@inlined
def _wald(total, squares, n, mu):
    mean = total / n
    return mean - mu, Z * np.sqrt((squares - total * mean) / (n * n))


@inlined
def _two_shares(k1, k2, n, delta):
    p1, p2 = k1 / n, k2 / n
    return p1 - p2 - delta, Z * np.sqrt((p1 * (1 - p1) + p2 * (1 - p2)) / n)


@inlined
def gaussian(rng, x, n, mu, sigma):
    total = squares = 0.0
    for _ in range(n):
        y = mu + sigma * rng.standard_normal()
        total, squares = total + y, squares + y * y
    return _wald(total, squares, n, mu)


@inlined
def gaussian_row(a, b, i, n, mu, sigma):
    total = squares = 0.0
    for j in range(a.shape[1]):
        total, squares = total + a[i, j], squares + a[i, j] * a[i, j]
    return _wald(total, squares, n, mu)


@inlined
def gaussian_statistic(rng, x, n, mu, sigma):
    return sigma / np.sqrt(n) * rng.standard_normal(), Z * sigma / n * np.sqrt(rng.chisquare(n - 1))


@inlined
def gaussian_statistic_row(a, b, i, n, mu, sigma):
    return a[i] - mu, Z * sigma / n * np.sqrt(b[i])


@inlined
def gaussian_median(rng, x, n, mu, sigma):
    for i in range(n):
        x[i] = mu + sigma * rng.standard_normal()
    return np.median(x) - mu, 0.0


@inlined
def median_row(a, b, i, n, mu, sigma):
    return a[i, n // 2] - mu, 0.0


@inlined
def poisson(rng, x, n, lam):
    total = 0
    for _ in range(n):
        total += rng.poisson(lam)
    return total / n - lam, Z * np.sqrt(total) / n


@inlined
def poisson_row(a, b, i, n, lam):
    total = np.int32(0)
    for j in range(a.shape[1]):
        total = np.int32(total + a[i, j])
    return total / n - lam, Z * np.sqrt(total) / n


@inlined
def two_binomials(rng, x, n, p1, p2):
    k1 = k2 = 0
    for _ in range(n):
        k1, k2 = k1 + (rng.random() < p1), k2 + (rng.random() < p2)
    return _two_shares(k1, k2, n, p1 - p2)


@inlined
def two_binomials_row(a, b, i, n, p1, p2):
    k1 = k2 = np.int32(0)
    t1, t2 = np.uint32(p1 * 2**32), np.uint32(p2 * 2**32)
    for j in range(a.shape[1]):
        k1, k2 = np.int32(k1 + (a[i, j] < t1)), np.int32(k2 + (b[i, j] < t2))
    return _two_shares(k1, k2, n, p1 - p2)


@inlined
def two_counts(rng, x, n, p1, p2):
    return _two_shares(rng.binomial(n, p1), rng.binomial(n, p2), n, p1 - p2)


@inlined
def two_counts_row(a, b, i, n, p1, p2):
    return _two_shares(a[i], b[i], n, p1 - p2)
