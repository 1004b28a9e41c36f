"""How often a test rejects: by its p-value, or else by an interval that leaves out the null."""

from estilab.measures.measure import Column, Measure, Measured
from estilab.measures.sums import Sums, rate

_WHY = "It is the size where the null is true, and the power elsewhere."


def _values(s: Sums) -> Measured:
    applies = s.settings.null is not None or s["tests"].any()
    return {"rejection_rate": rate(s["rejections"], s["tests"])} if applies else {}


measure = Measure(_values, [Column("rejection_rate", "", "Rejection rate", _WHY, main=True, is_rate=True)])
