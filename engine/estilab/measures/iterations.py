"""The mean count of iterations, failed trials included, for an estimator that reports them."""

from estilab.measures.measure import Column, Measure, Measured
from estilab.measures.sums import Sums


def _values(s: Sums) -> Measured:
    return {"iterations": s.mean("iterations")} if s["iterations.count"].any() else {}


measure = Measure(_values, [Column("iterations", "mean iterations", "Iterations", main=True, scale="log if wide")])
