"""A trial that looks at its data five times, and stops at the first look whose z statistic crosses a boundary."""

import numpy as np
from scipy import stats

import estilab

# Two-sided boundaries of size 0.05 for five equal looks (Jennison and Turnbull, 2000, tables 2.1 and 2.3).
LOOKS = np.arange(1, 6)
POCOCK, OBRIEN_FLEMING = np.full(5, 2.413), 2.040 * np.sqrt(5 / LOOKS)
AT_THE_END = np.array([np.inf, np.inf, np.inf, np.inf, 1.96])


@estilab.model(unknown=["effect"])
def trial(n, effect):
    """The differences within n pairs of patients, in units of their known standard deviation."""
    return estilab.iid(stats.norm(effect, 1), n)


@estilab.estimator("effect", outputs=["pairs_used", "rejects"])
def stopped(x, boundary="none"):
    """The mean at the look where the trial stops, with the interval that ignores the stopping."""
    limits = POCOCK if boundary == "Pocock" else OBRIEN_FLEMING if boundary == "O'Brien-Fleming" else AT_THE_END
    for look in LOOKS:
        used = len(x) * look // 5
        mean, se = x[:used].mean(), 1 / np.sqrt(used)
        if abs(mean) > limits[look - 1] * se:
            break
    return estilab.Estimate(mean, se), used, abs(mean) > limits[look - 1] * se
