"""How often the error reaches the margin."""

import numpy as np

from estilab.measures import Column, Measured, Sums, measure, rate


@measure(Column("miss_rate", "", "Miss rate", __doc__, main=True, scale="log if wide", is_rate=True), key="margin")
def miss_rate(s: Sums) -> Measured:
    return {"miss_rate": rate(s["misses"], np.where(np.isnan(s.rows.margin), np.nan, s.count))}
