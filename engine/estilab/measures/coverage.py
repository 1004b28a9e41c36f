"""How often the intervals hold the truth, and how wide they are."""

from estilab.measures.measure import Column, Measure, Measured
from estilab.measures.sums import Sums, mean, rate

_WHY = "How often the interval holds the truth."


def _values(s: Sums) -> Measured:
    width, mcse = (s.scale * x for x in mean(s["w1"], s["w2"], s["intervals"]))
    return {"coverage": rate(s["covered"], s["intervals"]), "width": (s.frames["width"] + width, mcse)}


_COVERAGE = Column("coverage", "", "Coverage", _WHY, main=True, ideal="level", is_rate=True)
measure = Measure(_values, [_COVERAGE, Column("width", "mean interval width", "Width of the intervals", scale="log")])
