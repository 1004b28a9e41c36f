"""The measures of a row's trials: one file each, which defines `measure`. Imports no Numba."""

from collections.abc import Collection
from importlib import import_module

from estilab.measures.measure import Measure

_FILES = (  # in the order of their columns. One may use those before it
    *("bias", "variance", "mse", "mae", "coverage", "model_se", "efficiency", "miss_rate", "rejection_rate"),
    *("reference", "kl", "biased_bound", "bias_eliminated_coverage", "covariance", "losses", "iterations"),
)
MEASURES: dict[str, Measure] = {name: import_module(f"{__name__}.{name}").measure for name in _FILES}


def chosen_measures(listed: Collection[str]) -> list[Measure]:
    return [measure for name, measure in MEASURES.items() if name in listed or not measure.optional]
