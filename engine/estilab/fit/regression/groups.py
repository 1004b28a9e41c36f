"""Observations that share a label."""

import numpy as np
from numba import types

from estilab.compiler.library.sorting import order_of
from estilab.compiler.linking import VECTOR, linked


@linked(types.Tuple((types.int64[::1], types.int64))(VECTOR))
def numbered(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Each observation's group, counted from 0, and how many there are: none, if a label is NaN."""
    groups, in_order, count = np.empty(len(labels), np.int64), True, 0
    for i in range(len(labels)):
        if labels[i] != labels[i]:
            return groups, 0
        in_order &= i == 0 or labels[i - 1] <= labels[i]
    order = groups if in_order else order_of(labels)
    last = np.nan
    for place in range(len(labels)):
        i = place if in_order else order[place]
        count, last = count + (labels[i] != last), labels[i]
        groups[i] = count - 1
    return groups, count
