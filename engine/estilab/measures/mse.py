"""The mean squared error, and its root."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure, root

_WHY, _WHY_ROOT = "A biased estimator can lie under the bound.", "The root of the bound is in the same units."


@measure(
    Column("mse", "MSE", "Mean squared error", _WHY, main=True, scale="log", bounded_as="mse"),
    Column("rmse", "RMSE", "Root mean squared error", _WHY_ROOT, scale="log", bounded_as="mse", is_root=True),
)
def mse(s: Sums) -> Measured:
    b, mse = s.bias / s.scale, s.bias**2 + s.scale**2 * s.m2
    mcse = s.scale**2 * np.sqrt(np.maximum(s.m4 - s.m2**2 + 4 * b * s.m3 + 4 * b**2 * s.m2, 0) / (s.count - 1))
    mcse = np.hypot(mcse, 2 * s.bias * s.rows.truth_mcse)
    if len(s.whole):
        mse[s.whole], mcse[s.whole] = (x[s.whole] for x in s.mean("squares"))
    return {"mse": (mse, mcse), "rmse": root(mse, mcse)}
