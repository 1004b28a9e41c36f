"""Tables whose rows are variables, padded with zeros to whole lanes, and the sums over their observations."""

from functools import partial
from math import inf, sqrt

import numpy as np
from numba import types

from estilab.compiler import LANES, Floats, array_start, fma, inline, lean, load, offset, reals, store, total
from estilab.compiler.linking import NEW_MATRIX, linked

fitting = partial(linked, keeps_loops=True)  # for the fits' kernels, whose loops are short or on lanes
_SINGULAR = 1e12  # how much a combination of columns may cancel. Rounding alone leaves about 1e15
_AGAIN = 0.25  # of a row's squared length: with less left, it is projected twice (Daniel and others, 1976)


@inline
def new_table(count: int, n: int) -> np.ndarray:
    size = max((n + LANES - 1) // LANES, 1) * LANES
    table = np.empty((count, size))
    for j in range(count):
        store(array_start(table), (j + 1) * size - LANES, 0.0)
    return table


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
def combine(rows: Floats, k: int, size: int, factors: Floats, base: Floats, out: Floats) -> None:
    """out = base + Σ factorⱼ·rowⱼ."""
    for i in range(0, size, LANES):
        sums = load(base, i)
        for j in range(k):
            sums = fma(factors[j], load(rows, j * size + i), sums)
        store(out, i, sums)


@lean
def weighted_products(rows: Floats, k: int, size: int, weights: Floats, out: Floats, width: int) -> None:
    """The lower triangle of QᵀWQ, into a matrix of that width."""
    for a in range(k):
        for b in range(a + 1):
            out[a * width + b] = weighted_dot(weights, offset(rows, a * size), offset(rows, b * size), size)


@fitting(types.boolean(NEW_MATRIX, NEW_MATRIX))
def orthonormalise(table: np.ndarray, factor: np.ndarray) -> bool:
    """Gram and Schmidt's method, on the table's first k rows. False if they lack full rank, or any row is not finite.

    `factor` is count × k, with two rows more as scratch. Its first k rows become R⁻ᵀ, which says how each new row is
    made of the old ones. The table's other rows, up to `count`, lose their projections, whose coordinates go there too.
    """
    count, k, size = len(factor) - 2, factor.shape[1], table.shape[1]
    lengths, along = row(factor, count), row(factor, count + 1)
    for j in range(count):
        x, own, earlier = row(table, j), row(factor, j), min(j, k)
        whole = left = dot(x, x, size)
        for i in range(k):
            own[i] = 0.0
        for _ in range(2 if earlier else 0):
            for i in range(earlier):
                along[i] = -dot(row(table, i), x, size)
                own[i] -= along[i]
            combine(row(table, 0), earlier, size, along, x, x)
            left = dot(x, x, size)
            if left > _AGAIN * whole:
                break
        if not whole < inf:
            return False
        if j < k:
            own[j] = scale = 1 / sqrt(left)
            lengths[j] = cancelled = sqrt(whole)
            for i in range(0, size, LANES):
                store(x, i, load(x, i) * scale)
            for i in range(j):
                share = 0.0
                for m in range(i, j):
                    share -= own[m] * factor[m, i]
                own[i], cancelled = share * scale, cancelled + abs(share) * lengths[i]
            if not cancelled * scale < _SINGULAR:
                return False
    return True


@inline
def new_factor(k: int, projected: int) -> np.ndarray:
    return np.empty((k + projected + 2, k))
