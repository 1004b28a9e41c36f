"""Hold `mle` to SciPy's own fit, for every compiled law, at two sizes and in three units.

    python benchmarks/against_scipy.py [DATA_SETS] [LAW ...]

A data set counts where SciPy's answer shows that a maximum exists: it is a peak of the likelihood, and not a point on
the way to infinity. SciPy fits each data set in units of 1, where it does best, and its answer is scaled to the others.
It exits with status 1 if `mle` falls short of SciPy's likelihood, or fails in over 0.1% of some case.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import optimize, stats

import estilab
from estilab.kernels import FIELD
from estilab.programs.estimating import Estimating
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps
from estilab.runner.workers import default_threads
from estilab.study.plan import Plan

# The truth of each unknown parameter. A whole number is known.
LAWS = {
    "norm": {"loc": 1.0, "scale": 2.0},
    "expon": {"loc": 1.0, "scale": 2.0},
    "gamma": {"a": 2.5, "scale": 2.0},
    "beta": {"a": 2.0, "b": 5.0},
    "lognorm": {"s": 0.8, "scale": 2.0},
    "weibull_min": {"c": 1.5, "scale": 2.0},
    "t": {"df": 4.0, "loc": 1.0, "scale": 2.0},
    "chi2": {"df": 3.0, "scale": 2.0},
    "f": {"dfn": 5.0, "dfd": 8.0, "scale": 2.0},
    "laplace": {"loc": 1.0, "scale": 2.0},
    "logistic": {"loc": 1.0, "scale": 2.0},
    "cauchy": {"loc": 1.0, "scale": 2.0},
    "uniform": {"loc": 1.0, "scale": 2.0},
    "rayleigh": {"loc": 1.0, "scale": 2.0},
    "rice": {"b": 1.5, "scale": 2.0},
    "pareto": {"b": 2.5, "scale": 2.0},
    "genpareto": {"c": 0.2, "scale": 2.0},
    "genextreme": {"c": -0.1, "loc": 4.0, "scale": 1.0},
    "gumbel_r": {"loc": 1.0, "scale": 2.0},
    "vonmises": {"kappa": 0.5, "loc": 3.14},
    "invgauss": {"mu": 0.7, "scale": 2.0},
    "bernoulli": {"p": 0.2},
    "binom": {"n": 7, "p": 0.3},
    "poisson": {"mu": 0.4},
    "nbinom": {"n": 3.0, "p": 0.4},
    "geom": {"p": 0.7},
}
SIZES, UNITS = (12, 500), (1e-8, 1.0, 1e8)
ROUNDING = 1e-6  # of a log-likelihood
LIMIT = 1e-3  # where an estimate is infinite, so that there is no maximum, and SciPy's density loses its digits


def log_likelihood(name, x, values):
    law = getattr(stats, name)
    if name in ("t", "f"):  # an infinite estimate is the limit
        values = {key: min(value, 1e7) if key.startswith("df") else value for key, value in values.items()}
    return np.sum(law.logpmf(x, **values) if hasattr(law, "logpmf") else law.logpdf(x, **values))


def scipys_fit(name, x, truth):
    law = getattr(stats, name)
    if not hasattr(law, "fit"):
        if name == "nbinom":  # stats.fit takes only a whole n, so maximise the profile

            def fit(u):
                return {"n": np.exp(u), "p": 1 / (1 + x.mean() / np.exp(u))}

            return fit(optimize.minimize_scalar(lambda u: -log_likelihood(name, x, fit(u)), bounds=(-7, 14)).x)
        bounds = {
            key: (value, value) if type(value) is int else (0, 1 if key == "p" else 20) for key, value in truth.items()
        }

        def bounded(function, bounds, **_):
            return optimize.minimize(
                function, [(low + high) / 2 for low, high in bounds], bounds=bounds, method="Nelder-Mead"
            )

        found = stats.fit(law, x, bounds, optimizer=bounded).params
        return {key: getattr(found, key) for key in truth}
    fixed = {f"f{key}": value for key, value in (("loc", 0), ("scale", 1)) if key not in truth}
    names = [*filter(None, (law.shapes or "").split(", ")), "loc", "scale"]
    return {key: value for key, value in zip(names, law.fit(x, **fixed), strict=True) if key in truth}


def is_a_maximum(name, x, fit):
    """Not where these laws' likelihoods are unbounded, nor where they only tend to another law's."""
    if name == "genextreme":
        return -len(x) / 4 < fit["c"] < 1
    if name == "genpareto":
        return fit["c"] > -1
    if name == "nbinom":
        return x.var() > x.mean()
    if name == "t":
        return fit["df"] > 2 / (len(x) - 1)
    return np.isfinite(log_likelihood(name, x, fit))


def trials(name, n, unit, count):
    """The data sets of a run, and the estimates from each, as it gets them. The stream is the same in all units."""
    truth = {key: value * unit if key in ("loc", "scale") else value for key, value in LAWS[name].items()}
    grid = {"size" if key == "n" else key: value for key, value in truth.items()} | {"n": n}
    (group,) = Plan(estilab.Study(model=f"scipy.stats:{name}", grid=grid, trials=count)).groups
    estimating, seen = Estimating(Sampling(group.design)), {}
    firsts = {"n" if key == "size" else key: estimating.output(0, key) for key in group.design.targets}
    estimating.pipeline.on_data.append(estimating.sampling.spy(seen))
    cell = replace(group.cells, keys=np.array([[2027, n]]))
    with Steps(estimating.sampling, estimating.pipeline).trials(cell, 0, count) as space:
        for i in range(count):
            found = {key: space.series[first + FIELD["value"], i] for key, first in firsts.items()}
            yield seen[i], None if space.series[min(firsts.values()) + FIELD["unconverged"], i] else truth | found


def case(name, n, count):
    """For each unit: how many count, fail, and fall short; and the worst shortfall."""
    warnings.simplefilter("ignore")
    peaks, rows = [], []
    for x, _ in trials(name, n, 1.0, count):
        fit = scipys_fit(name, x, LAWS[name])
        peaks.append(log_likelihood(name, x, fit) if is_a_maximum(name, x, fit) else None)
    for unit in UNITS if "scale" in LAWS[name] else [1.0]:
        pairs = [
            (peak, *trial) for peak, trial in zip(peaks, trials(name, n, unit, count), strict=True) if peak is not None
        ]
        gaps = np.array(
            [peak - n * np.log(unit) - log_likelihood(name, x, fit) if fit else np.nan for peak, x, fit in pairs]
        )
        allowed = np.array([ROUNDING if np.isfinite(list((fit or {}).values())).all() else LIMIT for *_, fit in pairs])
        rows.append(
            (name, n, unit, len(gaps), np.isnan(gaps).sum(), np.sum(gaps > allowed), np.nanmax(gaps, initial=-np.inf))
        )
    return rows


if __name__ == "__main__":
    count, names = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:] or LAWS
    print("| law | n | unit | with a maximum | failed | short | worst shortfall |\n|---|--:|--:|--:|--:|--:|--:|")
    missed = False
    with ProcessPoolExecutor(default_threads()) as pool:
        for future in [pool.submit(case, name, n, count) for name in names for n in SIZES]:
            for name, n, unit, counted, failed, short, worst in future.result():
                print(f"| {name} | {n} | {unit:g} | {counted} | {failed} | {short} | {worst:.2g} |", flush=True)
                missed |= short > 0 or failed > counted / 1000
    sys.exit(int(missed))
