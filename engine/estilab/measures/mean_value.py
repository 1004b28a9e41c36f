"""The mean of an output, or of the estimates."""

import numpy as np

from estilab.measures import OWN_TRUTH, Column, Measured, Products, RowTerms, Sums, measure, propagated


def _sums(row: RowTerms) -> Products:
    return {OWN_TRUTH: [(row.error,), (row.named[OWN_TRUTH],)]} if OWN_TRUTH in row.named else {}


@measure(Column("mean", of_outputs=True), sums=_sums)
def mean_value(s: Sums) -> Measured:
    value, mcse = np.where(s.rows.is_output, 0.0, s.truth) + s.bias, s.scale * np.sqrt(s.m2 / (s.count - 1))
    if s.has(OWN_TRUTH):
        count, means, covariance = s.means(OWN_TRUTH, 2)
        always, gradient = (count == s.count) & s.has_own_truth, np.stack([s.scale, np.ones(len(count))], axis=1)
        value = np.where(always, s.bias + means[:, 1], value)
        mcse = np.where(always, propagated(gradient, covariance), mcse)
    return {"mean": (value, mcse)}
