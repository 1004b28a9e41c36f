"""Firth's (1993) penalised log-likelihood under a canonical link: it adds half of log|information|."""

from math import inf, log

import numpy as np

from estilab.compiler import LANES, keep_alive, load, offset, reals, store
from estilab.fit.regression.ascent import OBJECTIVE, Height
from estilab.fit.regression.predictors import BEND, SLOPE, Y, evaluate, named, predictor_at
from estilab.fit.regression.tables import dot, fitting, multiply, new_table, row, weighted_dot
from estilab.kernels.linear import cholesky


@fitting(OBJECTIVE)
def penalised(subject: int, height: Height) -> int:
    """With z = L⁻¹q for each observation, and w′ and w″ the derivatives of its weight by η, the penalty has the slopes
    ½Σw′|z|²q, and the second derivatives ½Σw″|z|²qqᵀ − ½⟨Σw′qₐzzᵀ, Σw′q_b zzᵀ⟩."""
    model = predictor_at(subject)
    k, size, height.needed = model.k, model.size, -inf
    evaluate(model, height)
    table, factor, along = new_table(k + 4, model.n), np.empty((k, k)), np.empty(k)
    rises, pulls, bends, spare = row(table, k), row(table, k + 1), row(table, k + 2), row(table, k + 3)
    for a in range(k):
        for b in range(a + 1):
            factor[a, b] = height.curvature[a * k + b]
    if not (height.value > -inf and cholesky(factor, factor)):
        height.value = -inf
        return 0
    for i in range(0, size, LANES):
        w, length = load(named(model, BEND), i), reals(0.0)
        for a in range(k):
            z = load(model.basis, a * size + i)
            for b in range(a):
                z -= factor[a, b] * load(row(table, b), i)
            z *= 1 / factor[a, a]
            store(row(table, a), i, z)
            length += z * z
        mean = load(named(model, Y), i) - load(named(model, SLOPE), i)
        first, second = (w * (1.0 - 2.0 * mean), w * (1.0 - 6.0 * w)) if model.top == 1 else (w, w)
        store(rises, i, first)
        store(pulls, i, 0.5 * first * length)
        store(bends, i, 0.5 * second * length)
    for a in range(k):
        axis = offset(model.basis, a * size)
        height.value += log(factor[a, a])
        height.gradient[a] += dot(axis, pulls, size)
        for b in range(a + 1):
            height.curvature[a * k + b] -= weighted_dot(bends, axis, offset(model.basis, b * size), size)
    for c in range(k):
        for d in range(c + 1):
            multiply(row(table, c), row(table, d), spare, size)
            for a in range(k):
                along[a] = weighted_dot(rises, spare, offset(model.basis, a * size), size)
                for b in range(a + 1):
                    height.curvature[a * k + b] += (0.5 if c == d else 1.0) * along[a] * along[b]
    keep_alive(table)
    return 0
