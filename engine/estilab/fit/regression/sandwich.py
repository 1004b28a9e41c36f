"""The middle of a robust covariance: White's (1980), MacKinnon and White's (1985), and Liang and Zeger's (1986)."""

from math import nan

import numpy as np
from numba import types

from estilab.compiler import Lanes, inline, keep_alive, sqrt, where
from estilab.compiler.library.arguments import option
from estilab.compiler.linking import NEW_MATRIX, VECTOR
from estilab.errors import InputError
from estilab.fit.regression.groups import count_groups
from estilab.fit.regression.tables import dot, fitting, new_table, row

MODEL, HC0, HC1, HC2, HC3 = range(5)
_covariance = option("cov", "model", "HC0", "HC1", "HC2", "HC3")
_ON_ITS_FIT = 1e-11  # 1 − leverage, under which a residual is only rounding


@inline
def covariance_kind(cov: str | None, is_clustered: bool) -> int:
    kind = _covariance(cov)
    if kind < 0:
        return HC1 if is_clustered else MODEL
    if is_clustered and kind != HC0 and kind != HC1:
        raise InputError("with cluster, cov must be 'HC1', which is the default, or 'HC0'")
    return kind


@inline
def inflated(residual: Lanes, leverage: Lanes, kind: int) -> Lanes:
    """To make up for the pull of each observation on its own fit."""
    rest = where(1.0 - leverage > _ON_ITS_FIT, 1.0 - leverage, nan)
    return residual / (rest if kind == HC3 else sqrt(rest))


@fitting(types.int64(NEW_MATRIX, types.int64, types.int64, VECTOR, VECTOR, NEW_MATRIX))
def fill_middle(
    scores: np.ndarray, n: int, kind: int, cluster: np.ndarray, weights: np.ndarray, middle: np.ndarray
) -> int:
    """From a table whose first rows hold each parameter's scores. It returns how many units are independent.

    Only observations that have weight count, there and in `n`.
    """
    k, units = len(middle), n
    if len(cluster):
        count, units = count_groups(cluster), 0
        if count == 0:
            return 0
        sums = new_table(k + 1, count)
        for j in range(k + 1):
            for group in range(count):
                sums[j, group] = 0.0
            for i in range(len(cluster)):
                sums[j, int(cluster[i])] += scores[j, i] if j < k else weights[i] if len(weights) else 1.0
        for group in range(count):
            units += sums[k, group] > 0
        scores = sums
    correction = units / (units - 1) * (n - 1) / (n - k) if kind == HC1 else 1.0
    if units < 2 or n <= k:  # the scores then vanish, whatever the noise
        correction = nan
    for a in range(k):
        for b in range(a + 1):
            middle[a, b] = middle[b, a] = correction * dot(row(scores, a), row(scores, b), scores.shape[1])
    keep_alive(scores)
    return units
