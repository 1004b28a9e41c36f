"""EM for a Gaussian mixture, finished by Newton's method on Louis's observed information.

Plain EM can contract by 0.995 a step, so that a small step says little about the distance still to
go. Newton's step is that distance. It is damped towards EM's where the peak is not yet in sight,
and given up for EM's whenever it would lower the likelihood.
"""

from math import exp, inf, log, nan

import numpy as np

from estilab.compiler import LANES, fma, inline, lanes_below, lean, load, minimum, offset, reals, store, total, where
from estilab.kernels import Block, log_step
from estilab.kernels.linear import cholesky, solve
from estilab.models.gaussian_mixture.passes import Mixture, Work, evaluate

_REACH = 0.5  # of a Newton step, in a component's standard deviations
_CANDIDATES = 4  # for each of k-means++'s centres
_NEAR = 0.3  # an EM step shorter than this suggests that Newton's would hold


@lean
def copy(source: Mixture, m: Mixture) -> None:
    count, dim = m.means.shape
    for k in range(count):
        m.weights[k] = source.weights[k]
        for i in range(dim):
            m.means[k, i] = source.means[k, i]
            for j in range(dim):
                m.covariances[k, i, j] = source.covariances[k, i, j]


@lean
def _move(old: Mixture, step: np.ndarray, new: Mixture) -> float:
    """Apply a step in the components' own coordinates, and return its length."""
    (count, dim), p = old.means.shape, old.score.shape[1]
    weights = length = 0.0
    for k in range(count):
        new.weights[k] = old.weights[k] * exp(step[k * p])
        weights += new.weights[k]
        root, turned = old.roots[k], new.roots[k]
        for i in range(dim):
            new.means[k, i] = old.means[k, i]
            for b in range(dim):
                turned[i, b] = root[i, b] if b <= i else 0.0  # L(I + B)
                for a in range(i + 1):
                    high, low = max(a, b) + 1, min(a, b) + 1
                    turned[i, b] += root[i, a] * step[k * p + high * (high + 1) // 2 + low]
                new.means[k, i] += root[i, b] * step[k * p + (b + 1) * (b + 2) // 2] if b <= i else 0.0
            for j in range(i + 1):
                entry = 0.0
                for b in range(j + 1):
                    entry += turned[i, b] * root[j, b]
                new.covariances[k, i, j] = new.covariances[k, j, i] = entry
    for k in range(count):
        new.weights[k] /= weights
    for value in step:
        length = max(length, abs(value))
    return length


@lean
def _em_step(work: Work, old: Mixture, new: Mixture) -> float:
    (count, dim), p = old.means.shape, old.score.shape[1]
    for k in range(count):
        members, step = old.score[k, 0], work.step[k * p :]
        step[0] = log(members / (work.n * old.weights[k]))
        for a in range(1, dim + 1):
            row = a * (a + 1) // 2
            step[row] = old.score[k, row] / members
            for b in range(1, a + 1):
                step[row + b] = (1 + (a == b)) * old.score[k, row + b] / members - step[row] * step[b * (b + 1) // 2]
    return _move(old, work.step, new)


@lean
def _factorise(work: Work, m: Mixture, trust: float) -> bool:
    """The complete data's information, less `trust` times the missing part. 1 gives the observed information."""
    (count, dim), number = m.means.shape, 0
    for k in range(count):
        for a in range(dim + 1):
            for b in range(a + 1):
                for other in range(number + 1):
                    work.matrix[number, other] = -trust * work.missing[number, other]
                work.matrix[number, number] += m.score[k, 0] * (0.5 if a == b > 0 else 1.0)
                number += 1
    return cholesky(work.matrix, work.factor)


@lean
def _newton_step(work: Work, old: Mixture, new: Mixture, damping: float) -> tuple[float, float]:
    """Returns the step's full length, and the damping that it needed."""
    count, p = old.score.shape
    while True:
        if _factorise(work, old, 1 - damping) or damping >= 1:
            for k in range(count):
                for number in range(p):
                    work.step[k * p + number] = old.score[k, number] - (number == 0) * work.n * old.weights[k]
            solve(work.factor, work.step)
            length = 0.0
            for value in work.step:
                length = max(length, abs(value))
            if length <= _REACH or damping >= 1:
                return _move(old, work.step, new), damping
        damping = min(max(4 * damping, 2.0**-10), 1.0)


@inline
def _trace(block: Block, work: Work, m: Mixture, log_likelihood: float) -> None:
    if block.tracing:
        count, dim = m.means.shape
        point = work.step[: count * (1 + dim)]
        for k in range(count):
            point[k] = m.weights[k]
            for j in range(dim):
                point[count + k * dim + j] = work.centre[j] + work.unit[j] * m.means[k, j]
        log_step(block, log_likelihood, point)


@lean
def climb(
    block: Block, work: Work, m: Mixture, spare: Mixture, tolerance: float, limit: int
) -> tuple[Mixture, float, int, bool]:
    """Returns the fit, its log-likelihood (NaN on a collapse), the iterations and whether it converged.

    If it did, `work.factor` is that of the observed information.
    """
    now, trial, newton, converged, iteration = m, spare, False, False, 0
    log_likelihood, last, damping = evaluate(work, now, False), inf, 0.0
    dear = 3 * (1 + len(work.step) / 12)  # a few Newton steps, counted in EM steps
    while log_likelihood == log_likelihood and iteration < limit and not converged:
        _trace(block, work, now, log_likelihood)
        iteration, reached = iteration + 1, nan
        if newton:
            length, damping = _newton_step(work, now, trial, damping)
            # What is left after the step is at most its length times the last contraction.
            if damping == 0 and (
                length < tolerance or (length < 100 * tolerance and length * length < tolerance * last)
            ):
                copy(trial, now)
                converged = True
                continue
            reached = evaluate(work, trial, True)
            if reached >= log_likelihood - 1e-14 * (abs(log_likelihood) + work.n):
                last = length * (damping == 0)
                damping = damping / 8 if damping > 2.0**-10 else 0.0
            else:
                reached, damping = nan, min(max(8 * damping, 2.0**-8), 0.25)
        if reached != reached:
            length = _em_step(work, now, trial)
            newton |= length < tolerance or (length < _NEAR and length * (length / last) ** dear > tolerance**2)
            reached, last = evaluate(work, trial, newton), 0.0 if newton else length
        now, trial, log_likelihood = trial, now, reached
    for k in range(len(m.weights)):
        if now.score[k, 0] < m.means.shape[1] + 1:  # too few members to span the space
            log_likelihood = nan
    return now, log_likelihood, iteration, converged


@inline
def _approach(work: Work, dim: int, point: int, keep: bool, first: bool) -> float:
    """The sum of squared distances to the nearest centre, if an observation joined the centres."""
    nearest, sums = offset(work.points, dim * work.padded), reals(0.0)
    for i in range(0, work.n, LANES):
        square = reals(0.0)
        for j in range(dim):
            gap = load(work.points, j * work.padded + i) - work.points[j * work.padded + point]
            square = fma(gap, gap, square)
        square = where(lanes_below(work.n - i), square if first else minimum(square, load(nearest, i)), 0.0)
        sums += square
        if keep:
            store(nearest, i, square)
    return total(sums)


@inline
def _pick(work: Work, dim: int, left: float) -> int:
    """The observation at which the running sum of squared distances passes `left`."""
    nearest, i = offset(work.points, dim * work.padded), 0
    while i + LANES < work.n and left > total(load(nearest, i)):
        left, i = left - total(load(nearest, i)), i + LANES
    while i + 1 < work.n and left > nearest[i]:
        left, i = left - nearest[i], i + 1
    return i


@lean
def start_from_data(work: Work, m: Mixture, spare: Mixture, rng: np.random.Generator, wild: bool) -> None:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007), then the moments of its soft clusters.

    A `wild` start is not greedy, and its clusters differ in width, for the peaks that k-means never finds.
    """
    (count, dim), spread = m.means.shape, 0.0
    for k in range(count):
        chosen, least = int(rng.random() * work.n), inf
        candidates = 0 if k == 0 else 1 if wild else _CANDIDATES  # the first centre is any observation
        for _ in range(candidates):
            candidate = _pick(work, dim, rng.random() * spread)
            potential = _approach(work, dim, candidate, False, False)
            if potential < least:
                chosen, least = candidate, potential
        spread, m.weights[k] = _approach(work, dim, chosen, True, k == 0), 1 / count
        for j in range(dim):
            m.means[k, j] = work.points[j * work.padded + chosen]
    for k in range(count):
        variance = spread / (2 * work.n * dim) * (exp(5 * rng.random() - 2) if wild else 1.0)
        for i in range(dim):
            for j in range(dim):
                m.covariances[k, i, j] = (i == j) * variance
    if evaluate(work, m, False) > -inf:
        _em_step(work, m, spare)
        for k in range(count):
            m.weights[k] = spare.weights[k]
            for i in range(dim):
                m.means[k, i] = spare.means[k, i]
                for j in range(dim):  # a small cluster's covariance may be singular
                    m.covariances[k, i, j] = spare.covariances[k, i, j] + m.covariances[k, i, j] / m.score[k, 0]
