"""The estimator `em`: fitting, matching the labels, and standard errors."""

from math import inf, nan

import numpy as np
from numba import types

from estilab.compiler import by_type, inline, jitable, keep_alive, lean
from estilab.estimates import Estimate
from estilab.functions import Function
from estilab.kernels import Block
from estilab.kernels.linear import forward
from estilab.models.gaussian_mixture.em import climb, copy, start_from_data
from estilab.models.gaussian_mixture.passes import Mixture, Work, evaluate, feature_count, workspace
from estilab.tally import Array

Flat = tuple[Array, Array, Array, bool]  # the weights, means and spreads, and whether those are squared


@inline
def _columns(x: Array) -> Array:
    return x.reshape(len(x), x.size // len(x))


@lean
def gradient(weights: Array, roots: Array, k: int, i: int, j: int, row: Array) -> None:
    """Of component k's weight (i = j = −1), mean i (j = −1) or covariance i, j, by the local parameters."""
    p = feature_count(roots.shape[1])
    row[:] = 0.0
    if i < 0:
        for other in range(len(weights)):
            row[other * p] = weights[k] * ((other == k) - weights[other])
    for a in range(i + 1):
        if j < 0:
            row[k * p + (a + 1) * (a + 2) // 2] = roots[k, i, a]
        for b in range(j + 1):
            high, low = max(a, b) + 1, min(a, b) + 1
            row[k * p + high * (high + 1) // 2 + low] += roots[k, i, a] * roots[k, j, b]


@lean
def _set(work: Work, m: Mixture, weights: Array, means: Array, spreads: Array, squared: bool) -> None:
    """From flat arrays in the data's units. `spreads` are covariances if `squared`, else sigmas."""
    count, dim = m.means.shape
    for k in range(count):
        m.weights[k] = weights[k]
        for i in range(dim):
            m.means[k, i] = (means[k * dim + i] - work.centre[i]) / work.unit[i]
            for j in range(dim):
                spread = spreads[(k * dim + i) * dim + j]
                m.covariances[k, i, j] = (spread if squared else spread**2) / (work.unit[i] * work.unit[j])


@jitable
def _matching(m: Mixture, truth: Mixture) -> Array:
    """For each true component the fitted one, at the least total distance; by dynamic programming on subsets.

    With no truth, as on real data, the order is that of the means' first coordinate.
    """
    count, dim = m.means.shape
    costs = np.zeros((count, count))
    for true, fitted in np.ndindex(count, count):
        for j in range(dim):
            sd_gap = np.sqrt(m.covariances[fitted, j, j]) - np.sqrt(truth.covariances[true, j, j])
            costs[true, fitted] += (m.means[fitted, j] - truth.means[true, j]) ** 2 + sd_gap**2
            for i in range(j):  # for components that differ only in their correlations
                costs[true, fitted] += 1e-3 * (m.covariances[fitted, j, i] - truth.covariances[true, j, i]) ** 2
        if costs[true, fitted] != costs[true, fitted]:
            costs[true, fitted] = -true * m.means[fitted, 0]
    least, last = np.full(1 << count, inf), np.zeros(1 << count, np.int64)
    least[0] = 0.0
    for used in range((1 << count) - 1):
        true = 0
        for fitted in range(count):
            true += used >> fitted & 1
        for fitted in range(count):
            more = used | 1 << fitted
            if more != used and not least[used] + costs[true, fitted] >= least[more]:
                least[more], last[more] = least[used] + costs[true, fitted], fitted
    order, used = np.empty(count, np.int64), (1 << count) - 1
    for true in range(count - 1, -1, -1):
        order[true] = last[used]
        used ^= 1 << last[used]
    return order


@jitable
def _report(work: Work, m: Mixture, order: Array, squared: bool, precise: bool) -> tuple[Array, Array]:
    """The weights, means and spreads in the data's units, and their standard errors from `work.factor`."""
    count, dim = m.means.shape
    values, errors = np.empty(count * (1 + dim + dim * dim)), np.empty(count * (1 + dim + dim * dim))
    for place in range(count):
        k = order[place]
        for i in range(-1, dim):
            for j in range(-1, dim if i >= 0 else 0):
                gradient(m.weights, m.roots, k, i, j, work.step)
                se = np.sqrt(forward(work.factor, work.step)) if precise else nan
                if i < 0:
                    at, value, unit = place, m.weights[k], 1.0
                elif j < 0:
                    at, unit = count + place * dim + i, work.unit[i]
                    value = work.centre[i] + unit * m.means[k, i]
                else:
                    at, unit = count * (1 + dim) + (place * dim + i) * dim + j, work.unit[i] * work.unit[j]
                    value = unit * m.covariances[k, i, j]
                    if not squared:
                        value, unit = np.sqrt(value), unit / (2 * np.sqrt(value))
                values[at], errors[at] = value, unit * se
    return values, errors


@jitable
def _fit(
    x: Array, block: Block, rng: np.random.Generator, truth: Flat, starts: int, tolerance: float, limit: int
) -> tuple[Array, Array, bool, int]:
    """With `starts` at 0 it starts from the truth."""
    weights, means, spreads, squared = truth
    memory, work, (m, spare, true) = workspace(x, len(weights))
    _set(work, true, weights, means, spreads, squared)
    values = errors = np.full(len(weights) + len(means) + len(spreads), nan)
    top, iterations, converged = -inf, 0, False
    for turn in range(max(starts, 1)):
        if starts:
            start_from_data(work, m, spare, rng, turn > 0)
        else:
            copy(true, m)
        fit, reached, steps, settled = climb(block, work, m, spare, tolerance, limit)
        iterations += steps
        if reached == reached and (settled > converged or (settled == converged and reached > top + 1e-6)):
            top, converged = reached, settled
            values, errors = _report(work, fit, _matching(fit, true), squared, settled)
    keep_alive(memory)
    return values, errors, converged, iterations


@by_type
def _flat(weights: types.Type, means: types.Type, sigmas: types.Type, covariances: types.Type) -> Function:
    """The parameters as `_set` takes them."""
    if sigmas == types.none:
        return lambda weights, means, sigmas, covariances: (weights, means.ravel(), covariances.ravel(), True)
    return lambda weights, means, sigmas, covariances: (weights, means.ravel(), sigmas, False)


def em(
    x: Array,
    block: Block,
    rng: np.random.Generator,
    weights: Array,
    means: Array,
    sigmas: Array | None,
    covariances: Array | None,
    starts: int,
    start: str,
    tolerance: float,
    max_iterations: int,
) -> Estimate:
    truth, starts = _flat(weights, means, sigmas, covariances), starts if start == "data" else 0
    values, errors, converged, iterations = _fit(_columns(x), block, rng, truth, starts, tolerance, max_iterations)
    return Estimate(values, se=errors, converged=converged, iterations=iterations)


def log_likelihood(x: Array, weights: Array, means: Array, sigmas: Array | None, covariances: Array | None) -> float:
    memory, work, (m, _, _) = workspace(_columns(x), len(weights))
    _set(work, m, *_flat(weights, means, sigmas, covariances))
    reached = evaluate(work, m, False)
    keep_alive(memory)
    return reached
