"""The headline workloads: one target and one estimator each, with all default measures."""

import numpy as np

import fitting
import peers
from timing import Workload

_BLOCKS = (1 << 14, 1 << 16, 1 << 18)  # numbers in one of MKL's blocks


def _both(trial, values, row, numbers, *draws):
    found = {"Numba": [peers.numba_peer(trial, *values)]}
    if peers.mkl_random:
        found["MKL"] = [peers.mkl_peer(draw, row, numbers, block, *values) for draw in draws for block in _BLOCKS]
    return found


def _twice(a):
    return a, a


def _sorted(a):
    a.sort(axis=1)
    return a, a


def gaussian(n=100, mu=1.0, sigma=2.0):
    study = {"model": "gaussian", "targets": ["mu"], "grid": {"n": n, "mu": mu, "sigma": sigma}}
    values = (n, mu, sigma)

    def normals(state, trials, size=n):
        return state.normal(mu, sigma, (trials, size), method="ICDF")

    def statistic(state, trials):
        return state.normal(mu, sigma / np.sqrt(n), trials, method="ICDF"), state.chisquare(n - 1, trials)

    odd = (n + 1, mu, sigma)
    return [
        Workload(
            f"gaussian, n {n}, observations",
            study | {"sampling": "observations"},
            _both(peers.gaussian, values, peers.gaussian_row, n, lambda s, t: _twice(normals(s, t))),
            (1, "MKL"),
        ),
        Workload(
            "gaussian, auto",
            study,
            _both(peers.gaussian_statistic, values, peers.gaussian_statistic_row, 2, statistic),
            (1.5, "Numba"),
        ),
        Workload(
            f"gaussian `median`, n {n + 1}",
            study | {"estimators": ["median"], "grid": study["grid"] | {"n": n + 1}},
            _both(peers.gaussian_median, odd, peers.median_row, n, lambda s, t: _sorted(normals(s, t, n + 1))),
            (1, "MKL"),
        ),
    ]


def poisson(n=100, lam=4.0):
    draws = [lambda s, t, m=method: _twice(s.poisson(lam, (t, n), method=m)) for method in ("POISNORM", "PTPE")]
    return Workload(
        f"poisson, lam {lam:g}, n {n}, observations",
        {"model": "poisson", "targets": ["lam"], "sampling": "observations", "grid": {"n": n, "lam": lam}},
        _both(peers.poisson, (n, lam), peers.poisson_row, n, *draws),
        (0.8, "MKL"),
    )


def two_binomials(n=193, p1=0.75, p2=0.25):
    study, values = {"model": "two_binomials", "grid": {"n": n, "p1": p1, "p2": p2}}, (n, p1, p2)

    def observations(state, trials):
        """MKL's quickest Bernoulli draws: 32 random bits each, for the reduction to compare."""
        return np.frombuffer(state.bytes(8 * trials * n), np.uint32).reshape(2, trials, n)

    def counts(state, trials):
        return state.binomial(n, p1, trials), state.binomial(n, p2, trials)

    return [
        Workload(
            f"two_binomials, n {n}, p {p1:g} and {p2:g}, observations",
            study | {"sampling": "observations"},
            _both(peers.two_binomials, values, peers.two_binomials_row, 2 * n, observations),
            (2, "MKL"),
        ),
        Workload(
            "two_binomials, auto", study, _both(peers.two_counts, values, peers.two_counts_row, 2, counts), (2, "MKL")
        ),
    ]


def workloads():
    observed, auto, median = gaussian()
    # Quarters end after two binary digits, which flatters a sampler that compares digit by digit.
    return [
        observed,
        poisson(),
        two_binomials()[0],
        two_binomials(p1=0.7, p2=0.3)[0],
        auto,
        two_binomials()[1],
        median,
        fitting.em(),
        fitting.em(1.0),
        fitting.compiled(),
    ]
