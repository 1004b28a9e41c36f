"""Workloads whose estimators iterate, or are the user's own."""

import multiprocessing
import warnings
from dataclasses import replace

import numba
import numpy as np
from scipy import optimize, stats
from threadpoolctl import threadpool_limits

import estilab
import peers
from peers import fast, inlined
from timing import THREADS, Workload


@fast
def _em_step(x, p):
    """One EM step for two components, from (weight, means, sigmas). It also gives the log-likelihood."""
    w, a, b, s, t = p
    r0 = r1 = r2 = total = squares = height = 0.0
    shift, u, v, product = np.log((1 - w) * s / (w * t)), 0.5 / (s * s), 0.5 / (t * t), 1.0
    for y in x:
        first = (y - a) * (y - a) * u
        odds = 1 + np.exp(shift + first - (y - b) * (y - b) * v)
        r, height, product = 1 / odds, height - first, product * odds
        r0, r1, r2, total, squares = r0 + r, r1 + r * y, r2 + r * y * y, total + y, squares + y * y
        if product > 1e150:
            height, product = height + np.log(product), 1.0
    rest = len(x) - r0
    a, b = r1 / r0, (total - r1) / rest
    new = np.array([r0 / len(x), a, b, np.sqrt(r2 / r0 - a * a), np.sqrt((squares - r2) / rest - b * b)])
    return new, height + np.log(product) + len(x) * np.log(w / s)


@inlined
def _mixture(rng, x, n, mean):
    """EM with SQUAREM (Varadhan and Roland, 2008), stopped on the distance still to go."""
    for i in range(n):
        x[i] = (-mean if rng.random() < 0.4 else mean) + rng.standard_normal()
    centre, spread = x.mean(), x.std()
    p = np.array([0.5, centre - 0.8 * spread, centre + 0.8 * spread, 0.6 * spread, 0.6 * spread])
    for _ in range(1000):
        once, height = _em_step(x, p)
        twice, _ = _em_step(x, once)
        r, v = once - p, twice - 2 * once + p
        stretch = max(np.sqrt(np.sum(r * r) / np.sum(v * v)), 1.0)
        if stretch * np.abs(r).max() < 1e-6:
            break
        leap = p + 2 * stretch * r + stretch * stretch * v
        p = twice
        if 0 < leap[0] < 1 and leap[3] > 0 and leap[4] > 0:
            settled, reached = _em_step(x, leap)
            p = settled if reached >= height else twice
    return p[1] + mean, 0.0


def em(mean=2.0, n=500):
    grid = {"n": n, "weights": [0.4, 0.6], "means": [-mean, mean], "sigmas": [1, 1]}
    return Workload(
        f"gaussian_mixture `em`, means ±{mean:g}, n {n:,}, one start",
        {"model": "gaussian_mixture", "estimators": [{"name": "em", "starts": 1}], "targets": "means", "grid": grid},
        {"Numba": [peers.numba_peer(_mixture, n, mean)]},
        (5, "Numba"),
    )


def _normal(rng, n, mu):
    return mu + rng.standard_normal(n)


def _midrange(x):
    return (x.min() + x.max()) / 2


def _average(x):
    return x.mean()


def compiled(n=100, estimators=(_midrange,)):
    draw, first, second = (numba.njit(nogil=True)(function) for function in (_normal, estimators[0], estimators[-1]))
    both = len(estimators) > 1

    @inlined
    def trial(rng, _, n, mu):
        x = draw(rng, n, mu)
        return first(x) - mu, second(x) if both else 0.0

    study = {"model": estilab.model(_normal), "estimators": [estilab.estimator("mu")(f) for f in estimators]}
    name = f"own compiled model and {'two estimators' if both else 'estimator'}, n {n:,}"
    return Workload(
        name, study | {"grid": {"n": n, "mu": 1}}, {"Numba": [peers.numba_peer(trial, n, 1.0)]}, (0.8, "Numba")
    )


def _loop(trial, seed, trials):
    rng = np.random.default_rng(seed)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return np.sum([trial(rng) for _ in range(trials)])


def _in_processes(trial):
    def peer(trials):
        with multiprocessing.get_context("fork").Pool(THREADS) as pool:
            return pool.starmap(_loop, [(trial, seed, trials // THREADS) for seed in range(THREADS)])

    return peer


@estilab.model(unknown=["shape", "scale"], bounds={"shape": (0, None), "scale": (0, None)})
def hand_written(rng, n, shape, scale):
    return scale * rng.weibull(shape, n)


@hand_written.log_likelihood
def _(x, shape, scale):
    logs = np.log(x / scale)
    return len(x) * np.log(shape / scale) + np.sum((shape - 1) * logs - np.exp(shape * logs))


def _weibull_trial(rng):
    x = 2 * rng.weibull(3, 50)

    def objective(p):
        logs = np.log(x / p[1])
        return -len(x) * np.log(p[0] / p[1]) - np.sum((p[0] - 1) * logs - np.exp(p[0] * logs))

    return optimize.minimize(objective, [1.0, x.mean()]).x[0]


def _trimmed(x):
    return stats.trim_mean(x, 0.1)


def _trimmed_trial(rng):
    return _trimmed(_normal(rng, 50, 1.0))


_WEIGHTS, _MEANS = [0.3, 0.3, 0.4], np.array([[-3.0, 0], [0, 3], [3, 0]])
_COVARIANCES = np.array([[[1, 0.5], [0.5, 1]], [[1, 0], [0, 2]], [[2, -0.7], [-0.7, 1]]])


def _plane_trial(rng):
    """scikit-learn stops on the gain in mean log-likelihood: at 1e-12 its parameters are within about 1e-6."""
    from sklearn.mixture import GaussianMixture

    labels = rng.choice(3, 500, p=_WEIGHTS)
    x = _MEANS[labels] + np.einsum(
        "nij,nj->ni", np.linalg.cholesky(_COVARIANCES)[labels], rng.standard_normal((500, 2))
    )
    return GaussianMixture(3, tol=1e-12, reg_covar=0, max_iter=5000).fit(x).means_.sum()


def against_libraries():
    """Each with its peer's name and floor, and the seconds for which to run it."""
    import sklearn.mixture  # noqa: F401  (before the fork, so that the peer does not pay for it)

    started, grid = replace(hand_written, starter=lambda x: (1.0, x.mean())), {"n": 50, "shape": 3, "scale": 2}
    plane = {"n": 500, "weights": _WEIGHTS, "means": _MEANS.tolist(), "covariances": _COVARIANCES.tolist()}
    plain = estilab.estimator("mu", jit=False)(_trimmed)
    cases = [
        (
            "`mle` on a Weibull log-likelihood, n 50, with a start",
            {"model": started, "grid": grid},
            _weibull_trial,
            (50, "SciPy"),
            3,
        ),
        ("the same, with a search", {"model": hand_written, "grid": grid}, _weibull_trial, (20, "SciPy"), 3),
        (
            "`em`, 3 components in 2 dimensions, n 500, one start",
            {"model": "gaussian_mixture", "estimators": [{"name": "em", "starts": 1}], "grid": plane},
            _plane_trial,
            (100, "scikit-learn"),
            3,
        ),
        (
            "`jit=False`, SciPy's trimmed mean, n 50",
            {"model": estilab.model(_normal, jit=False), "estimators": plain, "grid": {"n": 50, "mu": 1}},
            _trimmed_trial,
            (0.8, "a process pool"),
            15,
        ),
    ]
    return [
        Workload(name, study, {floor[1]: [_in_processes(trial)]}, floor, seconds)
        for name, study, trial, floor, seconds in cases
    ]
