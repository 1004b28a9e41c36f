"""The estimator's mean time for a trial, failed trials included."""

from estilab.measures import Column, Input, Measured, Sums, measure


@measure(
    Column("seconds", "seconds for a trial", "Time", __doc__, main=True, scale="log", of_outputs=True),
    optional=True,
    inputs=[Input.SECONDS],
)
def seconds(s: Sums) -> Measured:
    return {"seconds": s.mean("seconds")} if s.has("seconds") else {}
