"""The mean of an output, or of the estimates."""

import numpy as np

from estilab.measures import OWN_TRUTH, Column, Measured, Products, RowTerms, Sums, measure
from estilab.tally import Array


def _sums(row: RowTerms) -> Products:
    return {OWN_TRUTH: [(row.error,), (row.named[OWN_TRUTH],)]} if OWN_TRUTH in row.named else {}


def _with_own_truths(s: Sums) -> tuple[Array, Array]:
    """An estimate is the model's truth, its error, and a shift to the trial's own truth if it has one."""
    given, errors, truths = (s[f"{OWN_TRUTH}.{name}"] for name in ("count", "0", "1"))
    usual = np.where(given == s.count, 0.0, s.rows.truth)
    shift = (truths - given * usual) / s.count
    square = (s[f"{OWN_TRUTH}.1*1"] - usual * (2 * truths - given * usual)) / s.count
    product = (s[f"{OWN_TRUTH}.0*1"] - usual * errors) / s.count
    variance = s.scale**2 * s.m2 + 2 * s.scale * (product - s.m1 * shift) + square - shift**2
    return usual + s.bias + shift, np.sqrt(np.maximum(variance, 0) / (s.count - 1))


@measure(Column("mean", of_outputs=True), sums=_sums)
def mean_value(s: Sums) -> Measured:
    value, mcse = np.where(s.rows.is_output, 0.0, s.truth) + s.bias, s.scale * np.sqrt(s.m2 / (s.count - 1))
    if s.has(OWN_TRUTH):
        value, mcse = np.where(s.has_own_truth, _with_own_truths(s), (value, mcse))
    return {"mean": (value, mcse)}
