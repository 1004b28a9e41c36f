"""The Cramér–Rao bound over the variance; or where there is a Bayesian bound, that over the MSE."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure

_WHY = "The CRLB over the variance, or a Bayesian bound over the MSE. It is 1 for an estimator on the bound."


@measure(Column("efficiency", "", "Efficiency", _WHY, main=True, ideal=1, scale="log if wide"))
def efficiency(s: Sums) -> Measured:
    by_mse = ~np.isnan(s.mse_bound[0])
    bound, bound_mcse = np.where(by_mse, s.mse_bound, (s.theory["crlb"], s.theory["crlb_mcse"]))
    error, mcse = np.where(by_mse, s.measured["mse"], s.measured["variance"])
    return {"efficiency": (bound / error, bound / error * np.hypot(mcse / error, bound_mcse / bound))}
