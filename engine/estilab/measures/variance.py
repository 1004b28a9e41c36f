"""The variance of the estimates, and its root. For a whole vector it is summed over the components."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure, root

_WHY = "No unbiased estimator can lie under the bound."


@measure(
    Column("variance", "", "Variance", _WHY, main=True, scale="log", bounded_as="variance", of_outputs=True),
    Column("empirical_se", "empirical SE", scale="log", bounded_as="variance", is_root=True, of_outputs=True),
)
def variance(s: Sums) -> Measured:
    n = s.count
    variance = s.scale**2 * s.m2 * n / (n - 1)
    mcse = s.scale**2 * np.sqrt(np.maximum(s.m4 - s.m2**2 * (n - 3) / (n - 1), 0) / n)
    if len(s.whole):
        variance[s.whole], mcse[s.whole] = s.over_components(variance), s.mean("deviations")[1][s.whole]
    return {"variance": (variance, mcse), "empirical_se": root(variance, mcse)}
