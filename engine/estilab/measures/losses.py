"""The mean of each of the user's own losses, under its name."""

import numpy as np

from estilab.measures import Measured, Sums, loss_term, measure


@measure()
def losses(s: Sums) -> Measured:
    found = {}
    for name in s.settings.losses:
        value, mcse = s.mean(loss_term(name))
        incomplete = s[f"{loss_term(name)}.count"] < s.count  # a mean of the finite losses alone would flatter
        found[name] = np.where(incomplete, np.nan, value), mcse
    return found
