"""How often a test rejects: by its p-value, or else by an interval that leaves out the null."""

from estilab.measures import Column, Measured, Sums, measure, rate

_WHY = "It is the size where the null is true, and the power elsewhere."


@measure(Column("rejection_rate", "", "Rejection rate", _WHY, main=True, is_rate=True, of_outputs=True))
def rejection_rate(s: Sums) -> Measured:
    applies = s.settings.null is not None or s["tests"].any()
    return {"rejection_rate": rate(s["rejections"], s["tests"])} if applies else {}
