"""Slopes at single points would miss a jump or a narrow rise. Halving segments finds them."""

from collections.abc import Callable

import numpy as np

from estilab.tally import Array

_HALVINGS = 36  # after which only a jump is left of a segment's change


def segments(points: Array, k: int, count: int, rng: np.random.Generator) -> Array:
    """Between some of the points, along which only the first k numbers move: 2 × segments × numbers."""
    some = points[rng.permutation(len(points))[:count]]
    return np.array([some, np.hstack([np.roll(some[:, :k], 1, axis=0), some[:, k:]])])


def _change(one: Array, other: Array) -> Array:
    return np.where(one == other, 0.0, np.abs(one - other)).max(axis=1)


def halved(ends: Array, evaluate: Callable[[Array], Array]) -> tuple[Array, bool]:
    """The point that is left of each segment, if the half that changes more is kept. And whether one is at a jump."""
    ends, values = ends.copy(), np.array([evaluate(end) for end in ends])
    largest, every = np.zeros(ends.shape[1]), np.arange(ends.shape[1])
    for _ in range(_HALVINGS):
        middle = ends.mean(axis=0)
        own = evaluate(middle)
        halves = np.array([_change(values[0], own), _change(values[1], own)])
        dropped, largest = np.argmin(halves, axis=0), np.maximum(largest, halves.max(axis=0))
        ends[dropped, every], values[dropped, every] = middle, own
    is_over_rounding = largest > 1e-9 * np.abs(np.nan_to_num(values[0], neginf=0)).max(axis=1)
    return ends[0], bool(np.any((_change(*values) >= 1e-3 * largest) & is_over_rounding))
