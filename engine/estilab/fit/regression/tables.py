"""Tables whose rows are variables, padded with zeros to whole lanes, and the sums over their observations."""

from functools import partial
from math import inf, nan, sqrt

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    Floats,
    Lanes,
    array_start,
    fma,
    inline,
    lanes_below,
    lean,
    load,
    offset,
    reals,
    store,
    total,
    where,
)
from estilab.compiler.linking import NEW_MATRIX, linked
from estilab.compiler.memory import FLOATS

fitting = partial(linked, keeps_loops=True)  # for the fits' kernels, whose loops are short or on lanes
_SINGULAR = 1e12  # how much a combination of columns may cancel. Rounding alone leaves about 1e15
_AGAIN = 100.0  # and from how much it is projected twice, which is enough (Giraud, Langou and Rozložník, 2005)
_NO_PIVOT = 1e-13  # a pivot's share of its diagonal entry


@inline
def table_shape(count: int, n: int) -> tuple[int, int]:
    return count, max((n + LANES - 1) // LANES, 1) * LANES


@inline
def padded(table: np.ndarray) -> np.ndarray:
    """A new array of a `table_shape`, once its padding is cleared."""
    for j in range(len(table)):
        store(array_start(table), (j + 1) * table.shape[1] - LANES, 0.0)
    return table


@inline
def new_table(count: int, n: int) -> np.ndarray:
    return padded(np.empty(table_shape(count, n)))


@inline
def row(table: np.ndarray, j: int) -> Floats:
    return offset(array_start(table), j * table.shape[1])


@inline
def copy_vector(x: np.ndarray, out: Floats) -> None:
    source, step, whole = array_start(x), x.strides[0] // 8, len(x) // 4 * 4
    for i in range(0, whole, 4):
        out[i], out[i + 1] = source[i * step], source[(i + 1) * step]
        out[i + 2], out[i + 3] = source[(i + 2) * step], source[(i + 3) * step]
    for i in range(whole, len(x)):
        out[i] = source[i * step]


@lean
def copy_columns(X: np.ndarray, table: np.ndarray, first: int) -> None:
    for j in range(X.shape[1]):
        copy_vector(X[:, j], row(table, first + j))


@inline
def dot(a: Floats, b: Floats, size: int) -> float:
    sums = reals(0.0)
    for i in range(0, size, LANES):
        sums = fma(load(a, i), load(b, i), sums)
    return total(sums)


@inline
def weighted_dot(weights: Floats, a: Floats, b: Floats, size: int) -> float:
    sums = reals(0.0)
    for i in range(0, size, LANES):
        sums = fma(load(weights, i) * load(a, i), load(b, i), sums)
    return total(sums)


@inline
def sum_of(a: Floats, size: int) -> float:
    sums = reals(0.0)
    for i in range(0, size, LANES):
        sums += load(a, i)
    return total(sums)


@inline
def multiply(a: Floats, b: Floats, out: Floats, size: int) -> None:
    for i in range(0, size, LANES):
        store(out, i, load(a, i) * load(b, i))


@inline
def weighted_rows(rows: Floats, k: int, size: int, factors: Floats, step: int) -> Lanes:
    """The first lanes of Σ factorⱼ·rowⱼ. The factors lie that many places apart."""
    sums = reals(0.0)
    for j in range(k):
        sums = fma(factors[j * step], load(rows, j * size), sums)
    return sums


@inline
def combine(rows: Floats, k: int, size: int, factors: Floats, base: Floats, out: Floats) -> None:
    """out = base + Σ factorⱼ·rowⱼ."""
    for i in range(0, size, LANES):
        store(out, i, load(base, i) + weighted_rows(offset(rows, i), k, size, factors, 1))


@inline
def weighted_products(rows: Floats, k: int, size: int, weights: Floats, out: Floats, width: int) -> None:
    """The lower triangle of QᵀWQ, into a matrix of that width. Two entries go at a time, which share their loads."""
    for a in range(k):
        for b in range(a, -1, -2):
            other, first, second = max(b - 1, 0), reals(0.0), reals(0.0)
            for i in range(0, size, LANES):
                weighted = load(weights, i) * load(rows, a * size + i)
                first = fma(weighted, load(rows, b * size + i), first)
                second = fma(weighted, load(rows, other * size + i), second)
            out[a * width + b], out[a * width + other] = total(first), total(second)


@inline
def _is_place(j: int, first: int) -> Lanes:
    """Of the lanes from the place `first` on."""
    return lanes_below(j + 1 - first) & ~lanes_below(j - first)


@inline
def _add_row(table: np.ndarray, source: int, share: float, target: int) -> None:
    for i in range(0, table.shape[1], LANES):
        store(row(table, target), i, fma(share, load(row(table, source), i), load(row(table, target), i)))


@inline
def _scale_row(table: np.ndarray, j: int, scale: float) -> None:
    for i in range(0, table.shape[1], LANES):
        store(row(table, j), i, load(row(table, j), i) * scale)


@inline
def _project_out(table: np.ndarray, factor: np.ndarray, source: int, inverse_square: float, target: int) -> None:
    share = dot(row(table, source), row(table, target), table.shape[1]) * -inverse_square
    _add_row(table, source, share, target)
    _add_row(factor, source, share, target)


@inline
def _cancelled(factor: np.ndarray, j: int, lengths: Floats) -> float:
    """The sum of the lengths of the terms that row j is made of."""
    summed = 0.0
    for i in range(j + 1):
        summed += abs(row(factor, j)[i]) * lengths[i]
    return summed


@inline
def factor_shape(k: int) -> tuple[int, int]:
    return table_shape(k + 2, k)


@fitting(types.boolean(NEW_MATRIX, NEW_MATRIX, types.boolean), allocates=False)
def orthonormalise(table: np.ndarray, factor: np.ndarray, has_outcome: bool) -> bool:
    """Gram and Schmidt's modified method, on the first k rows. False if they lack full rank, or are not finite.

    `factor` has the `factor_shape` of k. Its first k rows become R⁻ᵀ, which says how each new row is made of the old
    ones. An outcome, in the table's row k, becomes its residual. Its coefficients, or zeros, go in the factor's row k.
    """
    k, size = len(factor) - 2, table.shape[1]
    count, lengths, whole = k + has_outcome, row(factor, k + 1), 0.0
    for j in range(k + 2):
        for i in range(0, factor.shape[1], LANES):
            store(row(factor, j), i, where(_is_place(j if j < k else -1, i), 1.0, 0.0))
    for j in range(count):
        squares = dot(row(table, j), row(table, j), size)
        whole += squares
        if j < k:
            lengths[j] = sqrt(squares)
    for j in range(k):
        left, cancelled = dot(row(table, j), row(table, j), size), _cancelled(factor, j, lengths)
        if cancelled > _AGAIN * sqrt(left):
            for earlier in range(j):
                _project_out(table, factor, earlier, 1.0, j)
            left = dot(row(table, j), row(table, j), size)
        if not cancelled < _SINGULAR * sqrt(left):
            return False
        for later in range(j + 1, count):
            _project_out(table, factor, j, 1 / left, later)
        _scale_row(table, j, 1 / sqrt(left))
        _scale_row(factor, j, 1 / sqrt(left))
    _scale_row(factor, k, -1.0)
    return whole < inf


@fitting(types.none(FLOATS, types.int64, NEW_MATRIX), allocates=False)
def invert(triangle: Floats, k: int, inverse: np.ndarray) -> None:
    """Into a table, from a k × k matrix's lower triangle, by Gauss and Jordan. NaN unless it is positive definite."""
    for a in range(k):
        store(row(inverse, a), inverse.shape[1] - LANES, 0.0)
        for b in range(a + 1):
            row(inverse, a)[b] = row(inverse, b)[a] = triangle[a * k + b]
    for p in range(k):
        pivot = row(inverse, p)[p]
        scale = 1 / pivot if pivot > _NO_PIVOT * triangle[p * k + p] and pivot > 0 else nan
        for i in range(0, inverse.shape[1], LANES):
            store(row(inverse, p), i, where(_is_place(p, i), 1.0, load(row(inverse, p), i)) * scale)
        for a in range(k):
            share = -row(inverse, a)[p]
            for i in range(0, inverse.shape[1] if a != p else 0, LANES):
                rest = where(_is_place(p, i), 0.0, load(row(inverse, a), i))
                store(row(inverse, a), i, fma(share, load(row(inverse, p), i), rest))
