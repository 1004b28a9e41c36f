"""The Cramér–Rao bound over the variance."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure

_LABEL, _WHY = "efficiency (CRLB / variance)", "It is 1 for an estimator on the bound."


@measure(Column("efficiency", _LABEL, "Efficiency", _WHY, main=True, ideal=1, scale="log if wide"))
def efficiency(s: Sums) -> Measured:
    crlb, (variance, mcse) = s.theory["crlb"], s.measured["variance"]
    return {"efficiency": (crlb / variance, crlb / variance * np.hypot(mcse / variance, s.theory["crlb_mcse"] / crlb))}
