"""A two-arm trial with a baseline covariate, in which outcomes go missing according to that covariate."""

from typing import NamedTuple

import numpy as np

import estilab
from estilab import fit


class Trial(NamedTuple):
    treated: np.ndarray
    baseline: np.ndarray
    outcome: np.ndarray  # NaN where it is missing


@estilab.model(unknown=["effect"])
def trial(rng, n, effect, errors, slope=0.8):
    """Treated patients with a low baseline tend to drop out. The errors have variance 1 under each law."""
    treated = np.arange(n) % 2.0
    baseline = rng.standard_normal(n)
    if errors == "normal":
        noise = rng.standard_normal(n)
    elif errors == "skewed":
        noise = rng.standard_exponential(n) - 1
    else:
        noise = rng.standard_t(5, n) * np.sqrt(3 / 5)
    outcome = effect * treated + slope * baseline + noise
    outcome[rng.random(n) < 1 / (1 + np.exp(1.5 + 1.5 * baseline * treated))] = np.nan
    return Trial(treated, baseline, outcome)


def welch(y, treated):
    a, b = y[(treated == 1) & ~np.isnan(y)], y[(treated == 0) & ~np.isnan(y)]
    va, vb = a.var() / (len(a) - 1), b.var() / (len(b) - 1)
    df = (va + vb) ** 2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1))
    return estilab.Estimate(a.mean() - b.mean(), se=np.sqrt(va + vb), df=df)


@estilab.estimator("effect")
def unadjusted(x):
    """The difference of the observed means, with Welch's interval."""
    return welch(x.outcome, x.treated)


@estilab.estimator("effect")
def change(x):
    """The same, on the change from baseline."""
    return welch(x.outcome - x.baseline, x.treated)


@estilab.estimator("effect")
def ancova(x):
    """Least squares on the arm and the baseline."""
    seen = ~np.isnan(x.outcome)
    return fit.ols(np.column_stack([x.treated, x.baseline, np.ones(len(seen))])[seen], x.outcome[seen])[0]
