"""How often the intervals hold the truth, and how wide they are."""

from estilab.measures import Column, Measured, Sums, mean, measure, rate

_WHY = "How often the interval holds the truth."


@measure(
    Column("coverage", "", "Coverage", _WHY, main=True, ideal="level", is_rate=True),
    Column("width", "mean interval width", "Width of the intervals", scale="log"),
)
def coverage(s: Sums) -> Measured:
    width, mcse = (s.scale * x for x in mean(s["w1"], s["w2"], s["intervals"]))
    return {"coverage": rate(s["covered"], s["intervals"]), "width": (s.frames["width"] + width, mcse)}
