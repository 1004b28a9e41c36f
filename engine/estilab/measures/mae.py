"""The mean absolute error."""

import numpy as np

from estilab.measures import Column, Measured, Sums, mean, measure


@measure(Column("mae", "mean absolute error", "Mean absolute error", scale="log"))
def mae(s: Sums) -> Measured:
    mae, mcse = (s.scale * x for x in mean(s["a1"], s["a2"], s.count))
    mae += np.abs(s.frames["centre"])
    if len(s.whole):
        mae[s.whole], mcse[s.whole] = (x[s.whole] for x in s.mean("sizes"))
    return {"mae": (mae, mcse)}
