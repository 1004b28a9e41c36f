"""The method of moments: as many of the mean, variance, skewness and kurtosis as there are unknowns.

A symmetric law's odd moments say nothing but where its centre is. So they are passed over, and if the centre is known
the others are taken about it. The equations are weighted by the inverse covariance of the sample's moments. That
changes no root, but makes the objective's curvature give the delta method's standard errors.
"""

from collections.abc import Collection
from itertools import islice

import numpy as np

from estilab.laws.family import Family, Values
from estilab.laws.jets import Jet, Value

LEAST_VALUE = -1e-8  # of the objective, which is 0 at a root
_RIDGE = 1e-12  # keeps the weights finite where the data have fewer distinct values than there are equations


def _orders(family: Family, unknown: Collection[int]) -> list[int]:
    if not family.symmetric:
        return [1, 2, 3, 4][: len(unknown)]
    return ([1, 2, 4] if len(family.shapes) in unknown else [2, 4])[: len(unknown)]


def memo_size(k: int) -> int:
    return 2 + k + k * (k + 1) // 2


def of_data(family: Family, unknown: Collection[int], x: Value, values: Values) -> Values:
    """The centre, the unit, the moments in that unit, and the Cholesky factor of their influences' covariance."""
    orders = _orders(family, unknown)
    centre = x.mean() if 1 in orders else values[len(family.shapes)]
    unit = np.sqrt(((x - centre) ** 2).mean())
    unit = np.where(unit > 0, unit, 1.0)
    y = (x - centre) / unit
    skewness, kurtosis = (y**3).mean() if orders[-1] > 2 else 0.0, (y**4).mean() if orders[-1] > 3 else 0.0
    influences = {1: y, 2: y * y - 1, 3: y**3 - 3 * y - 1.5 * skewness * (y * y - 1) - skewness}
    influences[4] = y**4 - 2 * kurtosis * (y * y - 1) - kurtosis - (4 * skewness * y if 1 in orders else 0.0)
    found = {1: 0.0, 2: np.log((y * y).mean()), 3: skewness, 4: kurtosis - 3}
    factor: list[list[Value]] = []
    for i, order in enumerate(orders):
        factor.append([])
        for j in range(i + 1):
            rest = (influences[order] * influences[orders[j]]).mean() - sum(
                factor[i][m] * factor[j][m] for m in range(j)
            )
            factor[i].append(rest / factor[j][j] if j < i else np.sqrt(np.maximum(rest, _RIDGE)))
    return [centre, unit, *(found[order] for order in orders), *(number for row in factor for number in row)]


def residuals(family: Family, unknown: Collection[int], memo: Values, values: Values) -> Values:
    """Of the law with those values, each with a variance near 1/n."""
    assert family.moments
    (shapes, loc, scale), orders, (centre, unit, *rest) = family.split(values), _orders(family, unknown), memo
    own = dict(enumerate(family.moments(*shapes), 1))
    own[1] = ((loc - centre) + scale * own[1]) / unit
    if 2 in orders:
        own[2] = np.log(own[2] * (scale / unit) ** 2)
    factor, found = iter(rest[len(orders) :]), list[Value]()
    for order, seen in zip(orders, rest, strict=False):
        *others, diagonal = islice(factor, len(found) + 1)
        found.append((own[order] - seen - sum(map(np.multiply, others, found))) / diagonal)
    return found


def objective(family: Family, unknown: Collection[int], memo: Values, values: Values, n: Value) -> Values:
    """As `Jet.terms` orders them, with the bends of Gauss and Newton."""
    found, k = list(map(Jet.of, residuals(family, unknown, memo, values))), len(unknown)
    slopes = [[r.slopes.get(j, 0.0) for r in found] for j in range(k)]
    levels = [r.value for r in found]

    def product(one: Values, other: Values) -> Value:
        return -n * sum(map(np.multiply, one, other))

    value = np.where(family.allows(*values), product(levels, levels) / 2, -np.inf)
    bends = (product(slopes[i], slopes[j]) for i in range(k) for j in range(i + 1))
    return [value, *(product(levels, row) for row in slopes), *bends]
