"""A row's frame, from its first trials: where its errors lie, and the edges of its histogram."""

from math import frexp, inf, ldexp

import numpy as np

from estilab.compiler import Floats, floor, inline, maximum, minimum, offset
from estilab.compiler.library.selection import sort_by_rank
from estilab.kernels import Block, output
from estilab.kernels.tallying import FRAME_SIZE, Span, frame_at, truth_of
from estilab.tally import ESTIMATED

_NORMAL_IQR = 1.349


@inline
def _lattice(errors: Floats, size: int) -> float:
    """The spacing that all the sorted errors keep, or 0."""
    span = errors[size - 1] - errors[0]
    step = span
    for i in range(1, size):
        gap = errors[i] - errors[i - 1]
        step = minimum(gap, step) if gap > 1e-6 * span else step
    step = span / floor(span / step + 0.5)
    for i in range(size):
        steps = (errors[i] - errors[0]) / step
        if abs(steps - floor(steps + 0.5)) > 1e-3:
            return 0.0
    return step


@inline
def _fix(frame: np.record, errors: Floats, size: int, truth: float, bins: int) -> None:
    least, most = (errors[0], errors[size - 1]) if size else (0.0, 0.0)
    frame.centre = errors[size // 2] if size else 0.0
    span = most - least
    if span > 0:
        quartiles = errors[3 * size // 4] - errors[size // 4]
        frame.spread = quartiles / _NORMAL_IQR if quartiles > 1e-6 * span else span / 2
        frame.lattice, unit = _lattice(errors, size), frame.spread
        low = maximum(least - span / 2, frame.centre - 10 * unit)
        high = minimum(most + span / 2, frame.centre + 10 * unit)
    else:  # nothing has varied yet, as with a constant or a rare event
        unit = maximum(abs(frame.centre), abs(truth))
        unit = unit if unit > 0 else 1.0
        low, high = frame.centre - 8 * unit * (1 + 1 / bins), frame.centre + 8 * unit * (1 - 1 / bins)
    frame.scale = ldexp(1.0, max(min(frexp(unit)[1], 1000), -1000))
    frame.low, frame.bin = low, (high - low) / bins
    if frame.lattice:  # whole numbers of lattice points in each bin, and edges between points
        frame.bin = -frame.lattice * floor(-frame.bin / frame.lattice)
        below = floor((frame.centre - (low + high - bins * frame.bin) / 2) / frame.lattice)
        frame.low = frame.centre - (below + 0.5) * frame.lattice


def fix_frames(block: Block, span: Span) -> int:
    """A stage: fix the frames that are not yet fixed, from the trials that `span` names."""
    found, errors = block.scratch, offset(block.scratch, span.stop)
    for number in range(span.row_count):
        frame, truth = frame_at(offset(span.frames, number * FRAME_SIZE)), span.truths[number]
        if frame.scale:
            continue
        if span.rows[number].components:
            frame.scale = frame.bin = 1.0
            continue
        out, size, width, se = output(block, span.rows[number].out), 0, inf, inf
        for i in range(span.stop):
            found[size] = out.value[i] - truth_of(out, i, truth)
            if abs(found[size]) < inf and out.status[i] == ESTIMATED:
                size += 1
                width, se = minimum(abs(out.upper[i] - out.lower[i]), width), minimum(abs(out.se[i]), se)
        sort_by_rank(found, size, errors)
        _fix(frame, errors, size, truth, span.bins)
        frame.width = width if width < inf else 0.0
        frame.se2 = (se / frame.scale) * (se / frame.scale) if se < inf else 0.0
    return 0
