"""Many one-sided z tests at once, of which the first few have a real effect."""

import numpy as np
from scipy import special, stats

import estilab


@estilab.model
def screen(tests: int, real: int, effect):
    """One z statistic for each test."""
    return stats.norm(effect * (np.arange(tests) < real), 1)


def judged(rejected, real):
    """The share of the discoveries that are false, and that of the real effects which are found."""
    return rejected[real:].sum() / max(rejected.sum(), 1), rejected[:real].mean()


@estilab.estimator(outputs=["false_discoveries", "power"])
def bonferroni(z, real, level):
    """It rejects where p is under (1 − level)/tests."""
    return judged(special.ndtr(-z) <= (1 - level) / len(z), real)


@estilab.estimator(outputs=["false_discoveries", "power"])
def benjamini_hochberg(z, real, level):
    """It rejects the k least p-values, for the greatest k whose own is under (1 − level)·k/tests."""
    p = special.ndtr(-z)
    ordered = np.sort(p)
    passing = ordered[ordered <= (1 - level) * np.arange(1, len(p) + 1) / len(p)]
    return judged(p <= (passing[-1] if len(passing) else -1.0), real)
