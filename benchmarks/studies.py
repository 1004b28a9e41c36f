"""What three levels cost against one, and `analyse` against pandas reading the same file."""

import contextlib
import tempfile

import numpy as np
import pandas as pd

import estilab
import regressions
from costs import command, least, print_costs

GAUSSIAN, BERNOULLI = {"n": 10, "mu": 0, "sigma": 1}, {"n": 50, "p": 0.2}
LINES = 10_000_000


@estilab.estimator("mu")
def with_varying_df(x):
    return estilab.Estimate(x.mean(), se=x.std() / 3, df=5 + abs(x[0]))


STUDIES = {
    "gaussian `mle` of mu": ("gaussian", "mle", GAUSSIAN, 1e8, {"targets": "mu"}),
    "gaussian `unbiased`, three targets": ("gaussian", "unbiased", GAUSSIAN, 5e7, {}),
    "the same, each with a test": ("gaussian", "unbiased", GAUSSIAN, 5e7, {"null": 1}),
    "bernoulli `wilson`": ("bernoulli", "wilson", BERNOULLI, 1e8, {}),
    "bernoulli `clopper_pearson`": ("bernoulli", "clopper_pearson", BERNOULLI, 1e8, {}),
    "a mean whose df varies, n 10": ("gaussian", with_varying_df, GAUSSIAN, 1e7, {}),
    "Weibull `mle`, n 50": ("scipy.stats:weibull_min", "mle", {"n": 50, "c": 2, "scale": 1}, 5e5, {}),
    "least squares with HC3, n 30": (regressions.linear, regressions.hc3, {"n": 30, "slope": 0.5}, 1e6, {}),
}


def _levels():
    for name, (model, estimator, grid, trials, keys) in STUDIES.items():
        study = estilab.Study(model=model, estimators=estimator, grid=grid, trials=trials, **keys)
        seconds = [least(estilab.run, study.replace(level=level), repeats=3) for level in ([0.9, 0.95, 0.99], 0.95)]
        yield f"three levels: {name}", *seconds, "one", 1.5


def _analysing():
    rng, place = np.random.default_rng(0), np.arange(LINES)
    lines = {"dataset": place // 20, "n": 10 * (1 + place // 4 % 5), "method": np.array(list("ABCD"))[place % 4]}
    pd.DataFrame(lines | {"b": rng.normal(0.5, 0.15, LINES), "se": rng.uniform(0.1, 0.2, LINES)}).to_csv(
        "big.csv", index=False
    )
    asked = {"estimate": "b", "truth": 0.5, "se": "se", "method": "method", "replicate": "dataset", "by": "n"}
    asked |= {"reference": "A", "null": 0}
    reading = least(pd.read_csv, "big.csv", repeats=3)
    yield "`analyse`, Python", least(lambda: estilab.analyse("big.csv", **asked), repeats=3), reading, "`read_csv`", 3
    words = [f"--{name}={value}" for name, value in asked.items()]
    reading = least(command, "-c", "import pandas; pandas.read_csv('big.csv')", repeats=3)
    analysing = least(command, "analyse", "big.csv", *words, repeats=3)
    yield "`analyse`, command line", analysing, reading, "a script that only reads", 3


def print_table():
    """Returns the names of the costs past their limits."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return print_costs([*_levels(), *_analysing()])
