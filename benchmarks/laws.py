"""Models that return a law: a fit beside a hand-written loop, and the waits before a first answer."""

from pathlib import Path

import numpy as np
from scipy import stats

import estilab
import peers
from costs import command, least
from timing import Workload, print_table, print_waits, timed

STUDY = 'model = "{}"\nestimators = [{}]\ntrials = 1000\n[grid]\nn = 50\n{}\n'
OWN = """import numpy as np
from scipy import stats
import estilab

@estilab.model(unknown=["a", "b"])
def growth(n, a, b):
    return stats.{law}(np.exp(a + b * np.arange(n) / n))

@estilab.estimator("a")
def first(x):
    return np.log(x[:{count}].mean())
"""


@peers.inlined
def _weibull_mle(rng, logs, n, shape, scale):
    """Newton's method on the profile likelihood of the shape. It draws only the data's logarithms."""
    total = squares = 0.0
    for i in range(n):
        logs[i] = np.log(rng.standard_exponential()) / shape + np.log(scale)
        total, squares = total + logs[i], squares + logs[i] * logs[i]
    mean = total / n
    c = 1.2825498 / np.sqrt(squares / n - mean * mean)
    for _ in range(100):
        s0 = s1 = s2 = 0.0
        for i in range(n):
            y = logs[i] - mean
            w = np.exp(c * y)
            s0, s1, s2 = s0 + w, s1 + w * y, s2 + w * y * y
        information = 1 / (c * c) + s2 / s0 - (s1 / s0) ** 2
        step = (1 / c - s1 / s0) / information
        c = max(c + step, c / 2)
        if n * information * step * step < 1e-6:  # so that what is left is about 1e-6 standard errors
            break
    return c - shape, peers.Z / np.sqrt(n * information)


def _weibull(n):
    study = {"model": "scipy.stats:weibull_min", "grid": {"n": n, "c": 3, "scale": 2}}
    peer, trials = peers.numba_peer(_weibull_mle, n, 3.0, 2.0), 200_000
    ours = estilab.run(estilab.Study(**study, trials=trials)).where(target="c").to_pandas().iloc[0]
    for name, theirs in zip(("bias", "mse", "coverage"), peer(trials) / trials, strict=True):
        assert abs(theirs - ours[name]) < 5 * 2**0.5 * ours[f"{name}_mcse"], (name, theirs, ours[name])
    return Workload(f"Weibull `mle`, n {n}", study, {"Numba": [peer]})


def _first_run(model, estimators, grid):
    Path("s.toml").write_text(STUDY.format(model, estimators, grid))
    return timed(lambda: command("run", "s.toml", "--overwrite", ESTILAB_CACHE="kernels"))


def _own(law, count):
    Path("own.py").write_text(OWN.format(law=law, count=count))
    return _first_run("own.py:growth", '"mle", "own.py:first"', "a = 1\nb = 1")


def _on_real_data():
    model = estilab.model(lambda rng, n, c, scale: None, unknown=["c", "scale"], jit=False, name="weibull")
    model.log_likelihood(lambda x, c, scale: stats.weibull_min.logpdf(x, c, scale=scale).sum())
    x = stats.weibull_min.rvs(3, scale=2, size=50, random_state=0)
    scipys = least(lambda: stats.weibull_min.fit(x, floc=0))
    for name, fitted in (
        ("a hand-written SciPy log-likelihood", model),
        ("`scipy.stats:weibull_min`", stats.weibull_min),
    ):
        yield (
            f"`estimate` on {name} (SciPy's `fit` takes {scipys:.2g} s)",
            least(estilab.estimate, fitted, "mle", x),
            10 * scipys,
        )


def _waits():
    """In turn, on one kernel cache that starts empty. Each has its floor."""
    yield "`mle` on `weibull_min`, with nothing cached", _first_run("scipy.stats:weibull_min", '"mle"', "c = 3"), 10
    yield (
        "then on a new law, `genextreme`",
        _first_run("scipy.stats:genextreme", '"mle"', "c = 0\nloc = 0\nscale = 1"),
        10,
    )
    yield "the first `mle` that needs the search, on your own model", _own("poisson", 3), 10
    yield "then with a new law", _own("gamma", 3), 10
    yield "then after an edit to an estimator", _own("gamma", 4), 4
    yield from _on_real_data()


def print_tables():
    return print_table(map(_weibull, (5, 50, 500))) + print_waits(_waits())
