"""The bootstrap."""

from typing import Any

import numpy as np

from estilab.compiler import jitable, keep_alive
from estilab.compiler.forms import public
from estilab.compiler.lending import uncounted
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.fit.resampling.intervals import (
    BCA,
    LOWER,
    SE,
    STUDENTIZED,
    UPPER,
    VALUE,
    method_of,
    record_jackknife_errors,
    summarise,
)
from estilab.fit.resampling.picks import SEEDS, count_of, every_row, new_picker, next_batch
from estilab.fit.resampling.replicates import as_estimate, record, shaped_like, width_of
from estilab.fit.resampling.rows import as_rows, count_rows, room_like, take


@jitable
def _left_out(statistic: Any, x: Any, n: int, width: int) -> np.ndarray:
    """The jackknife's table: the statistic without each row in turn."""
    table, kept, room = np.empty((n, 2 * width)), every_row(n), room_like(x, n - 1)
    for i in range(n):
        if i:
            kept[i] = i - 1
        record(statistic(take(x, kept, 1, n - 1, room)), table, i)
    return table


@public("estilab.bootstrap")
def bootstrap(
    statistic: Any, x: Any, rng: Any, resamples: int = 999, method: str = "percentile", level: float = 0.95
) -> Estimate:
    """statistic(x), with the standard error and the interval that resampling x's rows gives.

    x is a vector, a matrix, or a named tuple of arrays. `method` is "percentile", "basic", "bca" or "studentized".
    The last takes each resample's standard error from the statistic, if that gives an Estimate, and else by jackknife.
    """
    data, kind, count = as_rows(x), method_of(method), count_of(resamples)
    if not 0 < level < 1:
        raise InputError("level must lie between 0 and 1")
    n = count_rows(data)
    if n < 2:
        raise InputError("x must have at least 2 rows to resample")
    owned = room_like(data, n), new_picker(rng.random(SEEDS), n), every_row(n)
    room, picker, picks = uncounted(owned)
    first = as_estimate(statistic(take(data, picks, 0, n, room)))
    width = width_of(first.value)
    table = np.empty((count + 1, 2 * width))
    source, results = uncounted(data), uncounted(table)
    record(first, results, 0)
    needs_jackknife = kind == STUDENTIZED and results[0, width] != results[0, width]
    if needs_jackknife:
        record_jackknife_errors(_left_out(statistic, take(source, picks, 0, n, room), n, width), results, 0)
    place = 1
    while place <= count:
        picks = next_batch(picker, n, False)
        batch = min(len(picks) // n, count + 1 - place)
        for i in range(batch):
            record(statistic(take(source, picks, i * n, n, room)), results, place + i)
        for i in range(batch if needs_jackknife else 0):
            left_out = _left_out(statistic, take(source, picks, i * n, n, room), n, width)
            record_jackknife_errors(left_out, results, place + i)
        place += batch
    left_out = _left_out(statistic, take(data, every_row(n), 0, n, room), n, width) if kind == BCA else table
    keep_alive((owned, data))
    found, like = summarise(table, left_out, kind, float(level)), first.value
    ends = shaped_like(like, found[LOWER]), shaped_like(like, found[UPPER])
    is_whole = bool(found[VALUE, 0] == found[VALUE, 0])
    return Estimate(shaped_like(like, found[VALUE]), shaped_like(like, found[SE]), ends[0], ends[1], converged=is_whole)
