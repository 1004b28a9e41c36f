"""One pass of a Gaussian mixture over a data set, with the observations on lanes.

Derivatives are in each component's own coordinates: with u = L⁻¹(x − mean), the parameters are the
log weight, a shift of u, and B in covariance = L(I + B)Lᵀ. Their scores are then the features
1, uᵢ and uᵢuⱼ − δᵢⱼ (halved on the diagonal), numbered by the pairs i ≥ j of (1, u). The weights are
left free, and the likelihood pays n for each unit of their sum, which brings that sum to 1.
"""

from math import inf, nan, pi
from typing import NamedTuple

import numpy as np
from numba import carray

from estilab.compiler.lanes import LANES, MAX_LANES, fma, maximum, reals, total, where
from estilab.compiler.maths import exp_bounded, log, log_positive
from estilab.compiler.memory import Floats, aligned_start, lanes_below, load, offset, store
from estilab.compiler.options import inline, jitable, lean
from estilab.compiler.references import ROOM, stored
from estilab.kernels.linear import cholesky

TILE = 512  # observations at a time, so that their features stay in the cache
_STRIDE = TILE + 8
_PADDING = 8 * 32  # each of a workspace's arrays, of which there are fewer than 32, starts a cache line of 8 floats
COLLAPSED = 1e-8  # a component's standard deviation, over that of the data


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    roots: np.ndarray  # the covariances' Cholesky factors
    score: np.ndarray  # by component: the sums of responsibility × feature


class Work(NamedTuple):
    """A data set with each coordinate scaled to variance 1, and room to work on it."""

    n: int
    padded: int
    points: Floats  # by coordinate
    centre: np.ndarray
    unit: np.ndarray
    u: Floats
    r: Floats  # the responsibilities
    features: Floats
    weighted: Floats
    missing: np.ndarray  # the information that the unseen labels would add
    matrix: np.ndarray
    factor: np.ndarray
    step: np.ndarray


@inline
def feature_count(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


@inline
def _take(cursor: np.ndarray, start: Floats, size: int) -> Floats:
    cursor[0] += (size + 7) // 8 * 8
    return offset(start, cursor[0] - (size + 7) // 8 * 8)


@jitable
def workspace(x: np.ndarray, count: int) -> tuple[np.ndarray, Work, tuple[Mixture, ...]]:
    """Memory, which the caller must keep, and in it the standardised data and three mixtures."""
    n, dim = x.shape
    padded, p = -(-n // MAX_LANES) * MAX_LANES, feature_count(dim)
    size, tiles = count * p, count * (dim + 2 + 2 * p)
    for_work = (dim + 1) * padded + 2 * dim + tiles * _STRIDE + 3 * size * size + size + ROOM
    for_a_mixture = count * (1 + dim + 2 * dim * dim) + size + ROOM
    memory = np.empty(for_work + 3 * for_a_mixture + _PADDING)
    start, at = aligned_start(memory), np.zeros(1, np.int64)
    points, step = _take(at, start, (dim + 1) * padded), carray(_take(at, start, size), size)
    centre, unit = carray(_take(at, start, dim), dim), carray(_take(at, start, dim), dim)
    u, r = _take(at, start, count * (dim + 1) * _STRIDE), _take(at, start, count * _STRIDE)
    features, weighted = _take(at, start, size * _STRIDE), _take(at, start, size * _STRIDE)
    squares = carray(_take(at, start, 3 * size * size), (3, size, size))
    work = Work(n, padded, points, centre, unit, u, r, features, weighted, squares[0], squares[1], squares[2], step)
    for j in range(dim):
        _standardise(x, work, j)
    mixtures = _mixture(at, start, count, dim), _mixture(at, start, count, dim), _mixture(at, start, count, dim)
    return memory, stored(work, _take(at, start, ROOM)), mixtures


@jitable
def _mixture(at: np.ndarray, start: Floats, count: int, dim: int) -> Mixture:
    square, p = (count, dim, dim), feature_count(dim)
    weights, means = carray(_take(at, start, count), count), carray(_take(at, start, count * dim), (count, dim))
    covariances = carray(_take(at, start, count * dim * dim), square)
    roots, score = carray(_take(at, start, count * dim * dim), square), carray(_take(at, start, count * p), (count, p))
    return stored(Mixture(weights, means, covariances, roots, score), _take(at, start, ROOM))


@inline
def _standardise(x: np.ndarray, work: Work, j: int) -> None:
    row, sums, squares = offset(work.points, j * work.padded), reals(0.0), reals(0.0)
    store(row, work.padded - LANES, 0.0)
    store(row, work.padded - MAX_LANES, 0.0)
    for i in range(work.n):
        row[i] = x[i, j] - x[0, j]
    for i in range(0, work.n, LANES):
        sums, squares = sums + load(row, i), fma(load(row, i), load(row, i), squares)
    mean = total(sums) / work.n
    work.centre[j], work.unit[j] = x[0, j] + mean, np.sqrt(total(squares) / work.n - mean * mean)
    for i in range(0, work.n, LANES):
        store(row, i, (load(row, i) - mean) * (1 / work.unit[j]))


@inline
def _whiten(work: Work, m: Mixture, k: int, first: int, size: int) -> None:
    """Fill a component's (1, u), and its log density in `r`."""
    dim = m.means.shape[1]
    u, r = offset(work.u, k * (dim + 1) * _STRIDE), offset(work.r, k * _STRIDE)
    peak = m.weights[k]
    for j in range(dim):
        peak /= m.roots[k, j, j]
    log_peak = log(peak)
    for j in range(dim):
        points, mean, inverse = offset(work.points, j * work.padded + first), m.means[k, j], 1 / m.roots[k, j, j]
        for i in range(0, size, LANES):
            rest = load(points, i) - mean
            for earlier in range(j):
                rest = fma(-m.roots[k, j, earlier], load(u, (earlier + 1) * _STRIDE + i), rest)
            rest *= inverse
            store(u, (j + 1) * _STRIDE + i, rest)
            store(r, i, fma(-0.5 * rest, rest, load(r, i) if j else reals(log_peak)))
    if first == 0:
        for i in range(0, size, LANES):
            store(u, i, 1.0)


@inline
def _weigh(work: Work, count: int, size: int) -> float:
    """Turn log densities into responsibilities, and return the log-likelihood."""
    r, peaks, product = work.r, reals(0.0), reals(1.0)
    for i in range(0, size, LANES):
        peak, density, inside = load(r, i), reals(0.0), lanes_below(size - i)
        for k in range(1, count):
            peak = maximum(load(r, k * _STRIDE + i), peak)
        for k in range(count):
            part = exp_bounded(load(r, k * _STRIDE + i) - peak)
            store(r, k * _STRIDE + i, part)
            density += part
        inverse = where(inside, 1 / density, 0.0)
        for k in range(count):
            store(r, k * _STRIDE + i, load(r, k * _STRIDE + i) * inverse)
        peaks, product = peaks + where(inside, peak, 0.0), product * where(inside, density, 1.0)
    return total(peaks + log_positive(product))


@inline
def _add_scores(work: Work, m: Mixture, k: int, size: int, keep: bool) -> None:
    dim, p = m.means.shape[1], m.score.shape[1]
    u, r, number = offset(work.u, k * (dim + 1) * _STRIDE), offset(work.r, k * _STRIDE), 0
    for a in range(dim + 1):
        for b in range(a + 1):
            place, sums = (k * p + number) * _STRIDE, reals(0.0)
            half, less = (0.5, 0.5) if a == b > 0 else (1.0, 0.0)
            for i in range(0, size, LANES):
                feature = fma(half * load(u, a * _STRIDE + i), load(u, b * _STRIDE + i), -less)
                weighted = feature * load(r, i)
                sums += weighted
                if keep:
                    store(work.features, place + i, feature)
                    store(work.weighted, place + i, weighted)
            m.score[k, number] += total(sums)
            number += 1


@inline
def _add_missing(work: Work, count: int, p: int, size: int) -> None:
    """Louis (1982): the variance of the complete data's score, given the observations."""
    for a in range(count * p):
        own, weighted = offset(work.features, a * _STRIDE), offset(work.weighted, a * _STRIDE)
        for i in range(0, size, LANES):  # within a component, the factor is r(1 − r) in place of −r·r′
            store(own, i, load(weighted, i) - load(own, i))
        for b in range(a + 1):
            left, right = own if b >= a - a % p else weighted, offset(work.weighted, b * _STRIDE)
            even = odd = reals(0.0)
            for i in range(0, size - LANES, 2 * LANES):
                even = fma(load(left, i), load(right, i), even)
                odd = fma(load(left, i + LANES), load(right, i + LANES), odd)
            if (size - 1) // LANES % 2 == 0:
                last = (size - 1) // LANES * LANES
                even = fma(load(left, last), load(right, last), even)
            work.missing[a, b] -= total(even + odd)


@inline
def _two_on_a_line(work: Work, m: Mixture, curvature: bool) -> float:
    """The commonest case without the features: every feature is a quadratic in the narrower component's u.

    So one exponential gives both responsibilities r and r′, and five moments of r·r′ give `missing`.
    """
    a = int(m.roots[1, 0, 0] < m.roots[0, 0, 0])
    b, mean, inverse = 1 - a, m.means[a, 0], 1 / m.roots[a, 0, 0]
    slope, shift = m.roots[a, 0, 0] / m.roots[b, 0, 0], (mean - m.means[b, 0]) / m.roots[b, 0, 0]
    odds = log(m.weights[b] / m.weights[a] * slope)
    r0 = r1 = r2 = s0 = s1 = s2 = c0 = c1 = c2 = c3 = c4 = logs = reals(0.0)
    gaps, lessers, us, both = work.r, work.u, work.features, work.weighted
    for first in range(0, work.n, TILE):  # short loops overlap their steps better than one long one
        size, product = min(work.n - first, TILE), reals(1.0)
        for i in range(0, size, LANES):
            inside, u = lanes_below(size - i), (load(work.points, first + i) - mean) * inverse
            v = fma(slope, u, shift)
            log_r, log_s = -0.5 * u * u, fma(-0.5 * v, v, odds)
            logs += where(inside, maximum(log_r, log_s), 0.0)
            store(gaps, i, log_s - log_r)
            store(us, i, u)
        for i in range(0, size, LANES):
            store(lessers, i, exp_bounded(-abs(load(gaps, i))))
        for i in range(0, size, LANES):
            inside, u = lanes_below(size - i), load(us, i)
            v, lesser, swapped = fma(slope, u, shift), where(inside, load(lessers, i), 0.0), load(gaps, i) > 0.0
            more, uu = where(inside, 1 / (1.0 + lesser), 0.0), u * u
            r, s = where(swapped, lesser * more, more), where(swapped, more, lesser * more)
            r0, r1, r2, product = r0 + r, fma(r, u, r1), fma(r, uu, r2), fma(product, lesser, product)
            s0, s1, s2 = s0 + s, fma(s, v, s1), fma(s * v, v, s2)
            store(both, i, r * s)
        if curvature:  # in a loop apart, or the sums would not fit in AVX2's registers
            for i in range(0, size, LANES):
                c, u = load(both, i), load(us, i)
                uu = u * u
                c0, c1, c2, c3, c4 = c0 + c, fma(c, u, c1), fma(c, uu, c2), fma(c * uu, u, c3), fma(c * uu, uu, c4)
        logs += log_positive(product)
    m.score[a, 0], m.score[a, 1], m.score[a, 2] = total(r0), total(r1), total(r2 - r0) / 2
    m.score[b, 0], m.score[b, 1], m.score[b, 2] = total(s0), total(s1), total(s2 - s0) / 2
    if curvature:
        moments = total(c0), total(c1), total(c2), total(c3), total(c4)
        own = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (-0.5, 0.0, 0.5)  # the features' coefficients in 1, u and u²
        other = (-1.0, 0.0, 0.0), (-shift, -slope, 0.0), ((1 - shift * shift) / 2, -slope * shift, -slope * slope / 2)
        features = other + own if a else own + other
        for row in range(6):
            for column in range(row + 1):
                entry = 0.0
                for p in range(3):
                    for q in range(3):
                        entry += features[row][p] * features[column][q] * moments[p + q]
                work.missing[row, column] = entry
    return total(logs) + work.n * log(m.weights[a] * inverse)


@lean
def evaluate(work: Work, m: Mixture, curvature: bool) -> float:
    """The log-likelihood, or NaN if a component has collapsed. Fills the score, and perhaps `missing`."""
    (count, dim), p = m.means.shape, m.score.shape[1]
    log_likelihood = -work.n * dim * log(2 * pi) / 2
    for k in range(count):
        if not (m.weights[k] > 0 and cholesky(m.covariances[k], m.roots[k])):
            return nan
        for j in range(dim):
            if m.roots[k, j, j] < COLLAPSED:
                return nan
        for number in range(p):
            m.score[k, number] = 0.0
    if curvature:
        for a in range(count * p):
            for b in range(a + 1):
                work.missing[a, b] = 0.0
    if count == 2 and dim == 1:
        log_likelihood += _two_on_a_line(work, m, curvature)
    else:
        for first in range(0, work.n, TILE):
            size = min(work.n - first, TILE)
            for k in range(count):
                _whiten(work, m, k, first, size)
            log_likelihood += _weigh(work, count, size)
            for k in range(count):
                _add_scores(work, m, k, size, curvature)
            if curvature:
                _add_missing(work, count, p, size)
    for j in range(dim):
        log_likelihood -= work.n * log(work.unit[j])
    return log_likelihood if abs(log_likelihood) < inf else nan
