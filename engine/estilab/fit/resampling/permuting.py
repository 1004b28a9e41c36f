"""The permutation test of two samples."""

from math import inf, nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import keep_alive
from estilab.compiler.forms import public
from estilab.compiler.lending import uncounted
from estilab.compiler.library.t_tests import GREATER, LESS, side_of
from estilab.compiler.linking import MATRIX, linked
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.fit.resampling.picks import SEEDS, count_of, every_row, new_picker, next_batch
from estilab.fit.resampling.replicates import as_estimate, record, width_of
from estilab.fit.resampling.rows import pooled, room_like, take

_TIED = 1e-9  # of the replicates' usual distance from the statistic: nearer ones differ only by the order of a sum


@linked(types.float64(MATRIX, types.int64), python=True)
def _p_value(table: np.ndarray, side: int) -> float:
    """The first row is of the data. It counts among the permutations, so that the test keeps its level."""
    observed, usual, finite = table[0, 0], 0.0, 0
    for i in range(min(len(table), 64)):
        if abs(table[i, 0] - observed) < inf and table[i, 0] != observed:
            usual, finite = usual + np.log(abs(table[i, 0] - observed)), finite + 1
    tie = _TIED * np.exp(usual / finite) + 1e-14 * abs(observed) if finite else 0.0
    at_most = at_least = 0
    for i in range(len(table)):
        if table[i, 0] != table[i, 0]:
            return nan
        at_most, at_least = at_most + (table[i, 0] <= observed + tie), at_least + (table[i, 0] >= observed - tie)
    extreme = at_most if side == LESS else at_least if side == GREATER else 2 * min(at_most, at_least)
    return min(extreme / len(table), 1.0)


@public("estilab.permutation_test")
def permutation_test(
    statistic: Any, a: Any, b: Any, rng: Any, resamples: int = 999, alternative: str = "two-sided"
) -> Estimate:
    """The p-value of statistic(a, b), where the rows of a and b are exchangeable.

    `alternative` is "greater", "less", or "two-sided", which doubles the smaller of those two.
    """
    data, side, count = pooled(a, b), side_of(alternative), count_of(resamples)
    n, m = len(data), len(a)
    if not 0 < m < n:
        raise InputError("a and b must each have at least one row")
    rooms = room_like(data, m), room_like(data, n - m)
    owned = data, rooms, np.empty((count + 1, 2)), new_picker(rng.random(SEEDS), n), every_row(n)
    (data, (first, second), table, picker, picks), start = uncounted(owned), 0
    for place in range(count + 1):
        if start == len(picks):
            picks, start = next_batch(picker, n, True), 0
        result = as_estimate(statistic(take(data, picks, start, m, first), take(data, picks, start + m, n - m, second)))
        if width_of(result.value) != 1:
            raise InputError("the statistic must give one number")
        record(result, table, place)
        start += n
    p_value = _p_value(table, side)
    keep_alive(owned)
    return Estimate(p_value=p_value, converged=p_value == p_value)
