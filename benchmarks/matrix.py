"""Every built-in model and estimator, far from the headline points, beside a Numba loop.

The peer always draws as its row does, and computes no optional measure.
"""

from dataclasses import replace

import numpy as np
from scipy import special

import fitting
import peers
from peers import Z, fast, inlined
from timing import Workload

SIZES = (2, 10, 100, 10_000, 1_000_000)


@inlined
def bernoulli(rng, x, n, p):
    k = 0
    for _ in range(n):
        k += rng.random() < p
    return k / n - p, Z * np.sqrt(k * (n - k) / n) / n


@inlined
def bernoulli_count(rng, x, n, p):
    k = rng.binomial(n, p)
    return k / n - p, Z * np.sqrt(k / n * (n - k)) / n


@inlined
def poisson_count(rng, x, n, lam):
    k = rng.poisson(n * lam)
    return k / n - lam, Z * np.sqrt(k) / n


@inlined
def rayleigh(rng, x, n, b):
    total = 0.0
    for _ in range(n):
        total += rng.standard_exponential()
    return b * total / n - b, Z * b * total / n**1.5


@inlined
def rayleigh_statistic(rng, x, n, b):
    estimate = b * rng.standard_gamma(n) / n
    return estimate - b, Z * estimate / np.sqrt(n)


@inlined
def uniform(rng, x, n, theta):
    largest = 0.0
    for _ in range(n):
        largest = max(largest, rng.random())
    return theta * largest - theta, 0.0


@inlined
def uniform_statistic(rng, x, n, theta):
    return theta * np.exp(-rng.standard_exponential() / n) - theta, 0.0


@inlined
def switching(rng, x, n, theta):
    total = 0.0
    for _ in range(n):
        total += rng.standard_normal() + np.sqrt(2) * rng.standard_normal()
    return total / (2 * n), Z * np.sqrt(0.75 / n)


@inlined
def switching_statistic(rng, x, n, theta):
    return (rng.standard_normal() + np.sqrt(2) * rng.standard_normal()) / (2 * np.sqrt(n)), Z * np.sqrt(0.75 / n)


@inlined
def vector(rng, x, dim, n, draws):
    squares = shifted = total = 0.0
    for _ in range(dim):
        error = 0.0
        for _ in range(draws):
            error += rng.standard_normal()
        error /= np.sqrt(n * draws)
        squares, shifted, total = squares + error * error, shifted + (1 + error) ** 2, total + error
    return np.sqrt(squares) + total / shifted, 0.0


@inlined
def gamma(rng, x, n, shape, scale):
    """Minka's closed form, which is only the start of estilab's iteration."""
    total = logs = 0.0
    for _ in range(n):
        y = scale * rng.standard_gamma(shape)
        total, logs = total + y, logs + np.log(y)
    s = np.log(total / n) - logs / n
    return (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s) - shape, 0.0


@inlined
def cauchy(rng, x, n, loc):
    """The peak nearest the median, by safeguarded Newton steps."""
    for i in range(n):
        x[i] = np.tan(np.pi * rng.random())
    t, bend = np.median(x), 0.0
    for _ in range(2000):
        slope = bend = weights = 0.0
        for y in x:
            w = 1 / (1 + (y - t) ** 2)
            slope, bend, weights = slope + w * (y - t), bend + w * (2 * w - 1), weights + w
        step = slope / bend if abs(slope) < 0.3 * bend else slope / weights
        t += step
        if abs(step) < 1e-8:
            break
    return t, Z / np.sqrt(2 * bend)


@inlined
def cauchy_mean(rng, x, n, loc):
    total = 0.0
    for _ in range(n):
        total += np.tan(np.pi * rng.random())
    return total / n, 0.0


def absolute(estimate, truth):
    return abs(estimate - truth)


@fast
def _trim(x):
    cut = len(x) // 10
    return np.partition(x, [cut, len(x) - cut - 1])[cut : len(x) - cut].mean()


@inlined
def trimmed(rng, x, n, mu, sigma):
    for i in range(n):
        x[i] = mu + sigma * rng.standard_normal()
    return _trim(x) - mu, 0.0


@inlined
def several(rng, x, n, mu, sigma):
    error, _ = trimmed(rng, x, n, mu, sigma)
    return error + x.mean(), np.median(x) + x.std()


@inlined
def labelled(rng, x, n, mean):
    members = total = squares = others = other_squares = 0.0
    for _ in range(n):
        first, y = rng.random() < 0.4, rng.standard_normal()
        members, total, squares = members + first, total + first * y, squares + first * y * y
        others, other_squares = others + y, other_squares + y * y
    return total / members + others / n, np.sqrt(squares + other_squares) / members


def _tabled(lower, upper):
    """An interval looked up by the count, from SciPy's table."""

    @inlined
    def trial(rng, x, n, p):
        k = rng.binomial(n, p)
        return k / n - p, 1.0 * (lower[k] <= p <= upper[k])

    return trial


def _row(model, grid, trial, values, estimators=None, route="auto", **keys):
    names = [estimators] if isinstance(estimators, str) else estimators
    words = [
        model,
        *(f"`{name}`" for name in names or ()),
        *(f"{k} {v:g}" if k != "n" else f"n {v:,}" for k, v in grid.items() if k in ("n", "p", "lam", "dim", "shape")),
        route,
    ]
    words += [
        f"with `{getattr(value, '__name__', value)}`" if key == "measures" else f"with `{key}`"
        for key, value in keys.items()
        if key != "targets"
    ]
    study = {"model": model, "grid": grid, "estimators": estimators, "sampling": route, **keys}
    return Workload(", ".join(words), study, {"Numba": [peers.numba_peer(trial, *values)]}, seconds=0.25)


def _both_routes():
    models = [
        ("gaussian", {"mu": 1.0, "sigma": 2.0}, "mu", peers.gaussian, peers.gaussian_statistic),
        ("bernoulli", {"p": 0.3}, "p", bernoulli, bernoulli_count),
        ("two_binomials", {"p1": 0.7, "p2": 0.3}, "delta", peers.two_binomials, peers.two_counts),
        ("poisson", {"lam": 4.0}, "lam", peers.poisson, poisson_count),
        ("rayleigh", {"b": 2.0}, "b", rayleigh, rayleigh_statistic),
        ("uniform", {"theta": 2.0}, "theta", uniform, uniform_statistic),
        ("switching_variance", {"theta": 1.0}, "theta", switching, switching_statistic),
    ]
    for model, grid, target, observed, drawn in models:
        for route, trial, sizes in (("observations", observed, SIZES), ("auto", drawn, SIZES[::2])):
            yield from (
                _row(model, {"n": n} | grid, trial, (n, *grid.values()), None, route, targets=target) for n in sizes
            )


def _observations_only():
    normal = {"mu": 1.0, "sigma": 2.0}
    for n in SIZES:
        yield _row("gaussian", {"n": n} | normal, peers.gaussian_median, (n, 1.0, 2.0), "median", "observations")
        yield _row("gaussian", {"n": n} | normal, trimmed, (n, 1.0, 2.0), "trimmed_mean", "observations")
        yield _row(
            "gamma", {"n": n, "shape": 2, "scale": 1}, gamma, (n, 2.0, 1.0), "mle", "observations", targets="shape"
        )
        yield _row("cauchy", {"n": n, "loc": 0}, cauchy, (n, 0.0), "mle", "observations")
        yield _row("cauchy", {"n": n, "loc": 0}, cauchy_mean, (n, 0.0), "mean", "observations")
        yield fitting.compiled(n)
    yield fitting.compiled(10, (fitting._midrange, fitting._average))
    yield _row(
        "gaussian",
        {"n": 100} | normal,
        several,
        (100, 1.0, 2.0),
        ["mle", "unbiased", "median", "trimmed_mean"],
        "observations",
    )
    yield _row("rayleigh", {"n": 100, "b": 2}, rayleigh, (100, 2.0), "moments", "observations", targets="b")
    yield _row("uniform", {"n": 100, "theta": 2}, uniform, (100, 2.0), "moments", "observations")
    yield _row(
        "gamma", {"n": 100, "shape": 2, "scale": 1}, gamma, (100, 2.0, 1.0), "moments", "observations", targets="shape"
    )
    for n in (30, 500, 10_000):
        mixture = {"n": n, "weights": [0.4, 0.6], "means": [-2, 2], "sigmas": [1, 1]}
        yield _row("gaussian_mixture", mixture, labelled, (n, 2.0), "labelled", "observations", targets="means")
    yield from (replace(fitting.em(n=n), floor=(1, "Numba")) for n in (30, 10_000))


def _awkward():
    for p in (1e-6, 0.999):
        yield _row("bernoulli", {"n": 100, "p": p}, bernoulli, (100, p), None, "observations")
        yield _row("bernoulli", {"n": 100, "p": p}, bernoulli_count, (100, p))
    for lam in (0.001, 1000.0, 1e6):
        yield _row("poisson", {"n": 100, "lam": lam}, peers.poisson, (100, lam), None, "observations", targets="lam")
    for shape in (0.1, 1.0, 1e4):
        yield _row(
            "gamma",
            {"n": 100, "shape": shape, "scale": 1},
            gamma,
            (100, shape, 1.0),
            "mle",
            "observations",
            targets="shape",
        )
    for dim, n, route in ((3, 10, "observations"), (3, 10, "auto"), (1000, 10, "observations"), (1000, 10, "auto")):
        grid = {"n": n, "dim": dim, "mu": 1, "sigma": 1}
        row = _row("gaussian_vector", grid, vector, (dim, n, n if route != "auto" else 1), "mle", route)
        yield replace(row, seconds=2) if dim > 100 else row  # setting up 1,001 rows can take 0.1 s


def _estimators_and_measures():
    k = np.arange(101)
    tabled = _tabled(
        np.nan_to_num(special.betaincinv(k, 101 - k, 0.025)), special.betaincinv(k + 1, 100.001 - k, 0.975)
    )
    normal = {"n": 100, "mu": 1.0, "sigma": 2.0}
    for name in ("wilson", "agresti_coull", "clopper_pearson", "jeffreys"):
        yield _row("bernoulli", {"n": 100, "p": 0.3}, tabled, (100, 0.3), name)
    yield _row("bernoulli", {"n": 10**9, "p": 0.3}, bernoulli_count, (10**9, 0.3), "clopper_pearson")
    for name in ("agresti_caffo", "newcombe"):
        yield _row("two_binomials", {"n": 100, "p1": 0.7, "p2": 0.3}, peers.two_counts, (100, 0.7, 0.3), name)
    for name in ("mle", "score", "garwood"):
        yield _row("poisson", {"n": 100, "lam": 4}, poisson_count, (100, 4.0), name)
    for name in ("unbiased", "known_sigma", "constant", "mean"):
        yield _row("gaussian", normal, peers.gaussian_statistic, (100, 1.0, 2.0), name, targets="mu")
    for name in ("james_stein", "james_stein_plus"):
        yield _row("gaussian_vector", {"n": 1, "dim": 10, "mu": 1, "sigma": 1}, vector, (10, 1, 1), name)
    yield _row("uniform", {"n": 100, "theta": 2}, uniform_statistic, (100, 2.0), "unbiased")
    yield _row("switching_variance", {"n": 100, "theta": 1}, switching_statistic, (100, 1.0), "weighted")
    extras = [{"measures": name} for name in ("kl", "covariance", "biased_bound", "bias_eliminated_coverage", absolute)]
    for extra in (*extras, {"reference": "mle"}, {"margin": 0.1, "null": 0}, {"keep": 1000}):
        yield _row("gaussian", normal, peers.gaussian_statistic, (100, 1.0, 2.0), targets="mu", **extra)
    yield _row("bernoulli", {"n": 100, "p": 0.3}, bernoulli_count, (100, 0.3), measures="exact")


def workloads():
    for family in (_both_routes, _observations_only, _awkward, _estimators_and_measures):
        yield from family()
