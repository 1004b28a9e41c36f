"""The mean error, and that over the truth."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure


@measure(
    Column("bias", "", "Bias", "The mean of the estimate minus the truth.", main=True, ideal=0),
    Column("relative_bias", ideal=0),
)
def bias(s: Sums) -> Measured:
    at_least = np.sqrt(np.nan_to_num(s.theory["crlb"]) / (s.count - 1))
    mcse = np.hypot(np.where(s.yet_to_vary, at_least, s.scale * np.sqrt(s.m2 / (s.count - 1))), s.rows.truth_mcse)
    truth = np.where(s.truth == 0, np.nan, s.truth)
    return {"bias": (s.bias, mcse), "relative_bias": (s.bias / truth, mcse / np.abs(truth))}
