"""How often the intervals hold the mean estimate, in place of the truth."""

import numpy as np

from estilab.measures import Column, Input, Measured, Sums, measure, rate
from estilab.tally import COVER_COUNTERS, COVER_POINTS, COVER_UNIT, Array, cover_points

_SLOPE_POINTS = 6  # either side, over which the slope of the coverage is read


@measure(Column("bias_eliminated_coverage", ideal="level", is_rate=True), optional=True, inputs=[Input.COVER_COUNTS])
def bias_eliminated_coverage(s: Sums) -> Measured:
    """Read between the two candidate centres around the mean. Its MCSE allows for the noise in that mean."""
    count = s["intervals"]
    changes = s.state.histograms[:, -COVER_COUNTERS:].reshape(len(count), 2, -1)
    covers, errors = np.cumsum(changes, axis=2).swapaxes(0, 1) / count[:, None]
    low, step = cover_points(s.frames["centre"], s.scale)
    place = (s.bias - low) / step
    inside = (place >= _SLOPE_POINTS) & (place < COVER_POINTS - 1 - _SLOPE_POINTS)
    left = np.where(inside, place, 0).astype(int)
    share = np.where(inside, place - left, np.nan)

    def at(curve: Array, shift: int) -> Array:
        return np.take_along_axis(curve, left[:, None] + shift, axis=1)[:, 0]

    jump = at(covers, 1) - at(covers, 0)
    value, mcse = rate((at(covers, 0) + share * jump) * count, count)
    slope = (at(covers, 1 + _SLOPE_POINTS) - at(covers, -_SLOPE_POINTS)) / (2 * _SLOPE_POINTS + 1) * s.scale / step
    together = at(errors, 0) / COVER_UNIT - at(covers, 0) * s.m1
    variance = np.maximum(mcse**2 + (2 * slope * together + slope**2 * s.m2) / count, mcse**2 / 16)
    atom = np.minimum(share, 1 - share) * (jump - slope * step / s.scale)  # an interval's end may lie between the two
    return {"bias_eliminated_coverage": (value, np.sqrt(variance + atom**2))}
