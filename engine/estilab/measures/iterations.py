"""The mean count of iterations, failed trials included, for an estimator that reports them."""

from estilab.measures import Column, Measured, Sums, measure


@measure(Column("iterations", "mean iterations", "Iterations", main=True, scale="log if wide", of_outputs=True))
def iterations(s: Sums) -> Measured:
    return {"iterations": s.mean("iterations")} if s["iterations.count"].any() else {}
