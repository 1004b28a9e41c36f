"""How often the error reaches the margin."""

import numpy as np

from estilab.measures.measure import Column, Measure, Measured
from estilab.measures.sums import Sums, rate


def _values(s: Sums) -> Measured:
    return {"miss_rate": rate(s["misses"], np.where(np.isnan(s.rows.margin), np.nan, s.count))}


_RATE = Column("miss_rate", "", "Miss rate", __doc__, main=True, scale="log if wide", is_rate=True)
measure = Measure(_values, [_RATE], key="margin")
