"""Observations that share a label."""

from math import nan

import numpy as np

from estilab.compiler import inline
from estilab.compiler.library.sorting import order_of
from estilab.compiler.linking import NEW_VECTOR, VECTOR, linked


@linked(NEW_VECTOR(VECTOR))
def numbered(labels: np.ndarray) -> np.ndarray:
    """Each observation's group, counted from 0 in the order of the labels. NaN stays NaN."""
    groups, is_sorted, count, last = np.empty(len(labels)), True, 0, nan
    for i in range(1, len(labels)):
        is_sorted &= labels[i - 1] <= labels[i]
    order = order_of(labels[:0] if is_sorted else labels)
    for place in range(len(labels)):
        i = place if is_sorted else order[place]
        count, last = count + (labels[i] != last), labels[i]
        groups[i] = count - 1 if last == last else nan
    return groups


@inline
def count_groups(groups: np.ndarray) -> int:
    """None, if a label is missing."""
    last = -1.0
    for i in range(len(groups)):
        if groups[i] != groups[i]:
            return 0
        last = groups[i] if groups[i] > last else last
    return int(last) + 1
