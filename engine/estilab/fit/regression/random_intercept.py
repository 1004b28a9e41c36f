"""A linear model with a random intercept for each group, by restricted maximum likelihood (REML).

Given the ratio λ of the two variances the rest has a closed form, which needs only each group's size and means, and the
products within the groups. So the search is for a root of one slope.
"""

from math import inf, log, log1p, nan
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler import array_start, inline, keep_alive, lean
from estilab.compiler.forms import public
from estilab.compiler.library.scalar_search import root_between
from estilab.compiler.linking import MATRIX, NEW_VECTOR, VECTOR
from estilab.fit.regression.groups import count_groups
from estilab.fit.regression.inputs import design, outcomes, per_row
from estilab.fit.regression.linear import normal_log_likelihood
from estilab.fit.regression.result import FIRST_OWN, SECOND_OWN, MixedFit, failure, set_df, success
from estilab.fit.regression.tables import copy_columns, dot, factor_shape, fitting, new_table, orthonormalise, row
from estilab.kernels.linear import backward, cholesky, forward, solve

_groups = per_row("group", labels=True)
# Of λ times the mean size of a group. The scan always goes as far as the second, since there may be two peaks.
_FIRST, _SCANNED, _LAST, _GROWTH = 0.05, 1e3, 1e13, 4.0


class _Groups(NamedTuple):
    """The columns are X's orthonormal ones, and then y's residual."""

    sizes: np.ndarray
    means: np.ndarray
    within: np.ndarray
    df: int
    factor: np.ndarray  # Cholesky's, of the weighted products at the last λ
    spare: np.ndarray
    evaluations: np.ndarray  # one number


@lean
def _slope(ratio: float, groups: _Groups) -> float:
    """Twice that of the restricted log-likelihood by λ. NaN where the products are singular."""
    sizes, means, within, df, factor, z, evaluations = groups
    evaluations[0] += 1
    k, slope = len(z) - 1, 0.0
    for a in range(k + 1):
        for b in range(a + 1):
            factor[a, b] = within[a, b]
    for g in range(len(sizes)):
        weight = sizes[g] / (1 + sizes[g] * ratio)
        for a in range(k + 1):
            for b in range(a + 1):
                factor[a, b] += weight * means[g, a] * means[g, b]
    if not cholesky(factor, factor):
        return nan
    for g in range(len(sizes)):
        weight = sizes[g] / (1 + sizes[g] * ratio)
        for a in range(k + 1):
            z[a] = means[g, a]
        slope += weight * (weight * (forward(factor, z) + (df - 1) * z[k] ** 2) - 1)
    return slope


@lean
def _log_likelihood(ratio: float, groups: _Groups) -> float:
    _slope(ratio, groups)
    k = len(groups.spare) - 1
    value = normal_log_likelihood(groups.factor[k, k] ** 2, groups.df)
    for g in range(len(groups.sizes)):
        value -= log1p(groups.sizes[g] * ratio) / 2
    for j in range(k):
        value -= log(groups.factor[j, j])
    return value


@inline
def _best_ratio(groups: _Groups, mean_size: float) -> float:
    """It is NaN if the likelihood rises for ever."""
    low, high, slope = 0.0, _FIRST / mean_size, _slope(0.0, groups)
    best, greatest = (0.0, _log_likelihood(0.0, groups)) if slope <= 0 else (nan, -inf)
    while slope > 0 or low * mean_size < _SCANNED:
        before, slope = slope, _slope(high, groups)
        if slope != slope or high * mean_size > _LAST:
            return nan
        if before > 0 >= slope:
            root = root_between(_slope, low, high, (groups,), 1e-14 / mean_size, 1e-11, 200)
            if _log_likelihood(root, groups) > greatest:
                best, greatest = root, _log_likelihood(root, groups)
        low, high = high, _GROWTH * high
    return best


@inline
def _summarise(table: np.ndarray, members: np.ndarray, count: int) -> _Groups:
    """It takes each group's means out of the table."""
    width = len(table)
    sizes, means, within = np.zeros(count), np.zeros((count, width)), np.empty((width, width))
    for i in range(len(members)):
        sizes[members[i]] += 1
    for a in range(width):
        for i in range(len(members)):
            means[members[i], a] += table[a, i]
        for g in range(count):
            means[g, a] /= sizes[g]
        for i in range(len(members)):
            table[a, i] -= means[members[i], a]
        for b in range(a + 1):
            within[a, b] = dot(row(table, a), row(table, b), table.shape[1])
    room = np.empty((width, width)), np.empty(width), np.zeros(1)
    return _Groups(sizes, means, within, len(members) - width + 1, *room)


@inline
def _varies_within(X: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    """1 for each column that does, and 0 for the others."""
    one_of, varies = np.empty(count, np.int64), np.zeros(X.shape[1])
    for i in range(len(X)):
        one_of[members[i]] = i
    for i in range(len(X)):
        for j in range(X.shape[1]):
            if X[i, j] != X[one_of[members[i]], j]:
                varies[j] = 1.0
    return varies


@fitting(NEW_VECTOR(MATRIX, VECTOR, VECTOR), python=True)
def _fit(X: np.ndarray, y: np.ndarray, group: np.ndarray) -> np.ndarray:
    n, k = X.shape
    table, factor = new_table(k + 1, n), np.empty(factor_shape(k))
    members, count = np.empty(n, np.int64), count_groups(group)
    copy_columns(X, table, 0)
    for i in range(n):
        table[k, i], members[i] = y[i], group[i] if count else 0
    if not (count and orthonormalise(table, factor, True)):
        return failure(k)
    groups, varies, varying = _summarise(table, members, count), _varies_within(X, members, count), 0.0
    for j in range(k):
        varying += varies[j]
    df_between, df_within = count - (k - varying), n - count - varying
    if count < 2 or df_between < 1 or df_within < 1:
        return failure(k)
    ratio = _best_ratio(groups, n / count)
    if ratio != ratio:
        return failure(k)
    log_likelihood, point, covariance = _log_likelihood(ratio, groups), np.empty(k), np.empty((k, k))
    variance = groups.factor[k, k] ** 2 / groups.df
    for a in range(k):
        point[a] = groups.factor[k, a]
        for b in range(k):
            covariance[a, b] = variance if a == b else 0.0
        solve(groups.factor, covariance[a])
    backward(groups.factor, point)
    for j in range(k):
        log_likelihood += log(factor[j, j])
    numbers = success(factor, 0, array_start(point), covariance, df_between, int(groups.evaluations[0]), log_likelihood)
    for j in range(k):
        set_df(numbers, j, df_within if varies[j] else df_between)
    numbers[FIRST_OWN], numbers[SECOND_OWN] = variance, ratio * variance
    keep_alive(point)
    return numbers


@public("estilab.fit.mixed")
def mixed(X: Any, y: Any, group: Any) -> MixedFit:
    """y on X's columns and a normal intercept for each group, by REML. No fixed intercept is added."""
    matrix = design(X)
    return MixedFit(_fit(matrix, outcomes(y, matrix), _groups(group, matrix)))
