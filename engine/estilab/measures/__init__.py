"""The measures of a row's trials: one file each, with a `@measure` of its name. Imports no Numba."""

from collections.abc import Collection
from importlib import import_module

from estilab.measures.declaration import REFERENCE, Column, Input, Measure, Measured, Products, RowTerms
from estilab.measures.declaration import FIXED_ENDS, LEFT_OUT, PAIRED, loss_term, measure, score_term
from estilab.measures.sums import OWN_TRUTH, OWN_TRUTH_REASON, Sums, mean, propagated, rate, root

_FILES = (  # in the order of their columns. One may use those before it
    *("bias", "bias_given_draw", "variance", "mse", "mae", "coverage", "model_se", "efficiency", "miss_rate"),
    *("hit_rate", "rejection_rate", "reference", "paired_rates"),
    *("kl", "biased_bound", "bias_eliminated_coverage", "covariance", "losses", "seconds", "iterations", "mean_value"),
)
MEASURES: dict[str, Measure] = {name: getattr(import_module(f"{__name__}.{name}"), name) for name in _FILES}


def chosen_measures(listed: Collection[str]) -> list[Measure]:
    return [one for name, one in MEASURES.items() if name in listed or not one.optional]
