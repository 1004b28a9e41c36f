"""An estimator against the reference, on the trials where both succeed."""

import numpy as np

from estilab.measures import REFERENCE, Column, Measured, Products, RowTerms, Sums, measure, propagated


def _sums(row: RowTerms) -> Products:
    own, other = row.error, row.named.get(REFERENCE)
    return {} if other is None else {REFERENCE: [(own,), (own, own), (other,), (other, other)]}


@measure(
    Column("relative_precision", main=True, ideal=1),
    Column("mse_difference", ideal=0),
    Column("mean_difference", ideal=0, of_outputs=True),
    key="reference",
    sums=_sums,
)
def reference(s: Sums) -> Measured:
    if not s.has(REFERENCE):
        return {}
    _, means, covariance = s.means(REFERENCE, 4)
    other = s.frames[s.state.references]
    (d, dd, r, rr), c, a, c_r, a_r = means.T, s.frames["centre"], s.scale, other["centre"], other["scale"]
    own, theirs = dd - d * d, rr - r * r
    precision = a_r**2 * theirs / (a**2 * own)
    gradient = np.stack([2 * d / own, -1 / own, -2 * r / theirs, 1 / theirs], axis=1)
    precision_mcse = precision * propagated(gradient, covariance)
    gradient = np.stack([2 * c * a, a**2, -2 * c_r * a_r, -(a_r**2)], axis=1)
    difference = c**2 - c_r**2 + (gradient[:, :2] * means[:, :2]).sum(1) + (gradient[:, 2:] * means[:, 2:]).sum(1)
    difference_mcse = propagated(gradient, covariance)
    found = {"relative_precision": (precision, precision_mcse), "mse_difference": (difference, difference_mcse)}
    if s.rows.is_output.any():
        mcse = propagated(np.stack([a, 0 * a, -a_r, 0 * a], axis=1), covariance)
        found["mean_difference"] = np.where(s.rows.is_output, (c - c_r) + (a * d - a_r * r), np.nan), mcse
    return found
