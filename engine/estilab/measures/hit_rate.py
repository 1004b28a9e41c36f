"""The share of all trials, failed ones included, whose every component is within the margin."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure, rate

_WHY = "A failed trial counts as a miss. For close sources it is the probability of resolution."


@measure(Column("hit_rate", "", "Hit rate", _WHY, is_rate=True), key="margin")
def hit_rate(s: Sums) -> Measured:
    has_margin = ~np.isnan(s.rows.margin)
    hits = np.where(has_margin & ((s.count > 0) | (s["tests"] == 0)), s.count - s["misses"], np.nan)
    is_counted = (s["hits.count"] == s.count)[s.whole]  # release 0.1.0 did not count them
    hits[s.whole] = np.where(is_counted & has_margin[s.whole - 1], s["hits.0"][s.whole], np.nan)
    return {"hit_rate": rate(hits, s.count + (0 if s.settings.common_trials else s["failures"]))}
