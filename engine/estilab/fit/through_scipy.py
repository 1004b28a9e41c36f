"""Starts and moment estimates for a family that has no compiled form."""

from collections.abc import Sequence
from math import nan

import numpy as np

from estilab.estimates import Estimate
from estilab.fit import moments as method
from estilab.laws.family import Family, Values


def start(family: Family, x: np.ndarray, given: Values, unknown: Sequence[int]) -> list[float]:
    """SciPy's own fit. It gets the data in standard units, since its steps and tolerances are absolute."""
    shapes, loc, scale = family.split(given)
    at_loc = len(shapes)
    origin = x.mean() if at_loc in unknown else loc
    unit = np.median(np.abs(x - origin)) or x.std() if at_loc + 1 in unknown else scale
    fixed = {f"f{i}": shape for i, shape in enumerate(shapes) if i not in unknown}
    fixed |= {key: value for i, key, value in ((at_loc, "floc", 0), (at_loc + 1, "fscale", 1)) if i not in unknown}
    *found, place, width = family.scipy.fit((x - origin) / unit, **fixed)
    values = [*found, origin + unit * place, unit * width]
    return [float(values[i]) for i in unknown]


def _inside(family: Family, slot: int, mean: float) -> list[float]:
    """Some values that a discrete law's shape may take."""
    allowed = list(family.shapes.values())[slot]
    if allowed.high < np.inf:
        return [allowed.low + share * (allowed.high - allowed.low) for share in (0.5, 0.1, 0.9)]
    return [max(allowed.low, 0.0) + step for step in (1.0, 4.0, abs(mean) + 0.1)]


def moments(family: Family, x: np.ndarray, given: Values, unknown: Sequence[int]) -> list[Estimate]:
    from scipy.optimize import least_squares

    memo = method.of_data(family, unknown, x, given)

    def residuals(point: np.ndarray) -> np.ndarray:
        own = dict(zip(unknown, point, strict=True))
        found = method.residuals(family, unknown, memo, [own.get(i, value) for i, value in enumerate(given)])
        return np.sqrt(len(x)) * np.array(found, float)

    if family.discrete:
        starts = np.transpose([_inside(family, i, x.mean()) for i in unknown])
    else:
        first = np.array(start(family, x, given, unknown))
        starts = first * np.where(np.array(unknown) < len(family.shapes), [[1.0], [3.0], [0.3]], 1.0)
    for point in (point for point in starts if np.isfinite(residuals(point)).all()):
        units = np.where(np.array(unknown) == len(family.shapes), x.std(), np.where(point == 0, 1.0, np.abs(point)))
        found = least_squares(lambda u: residuals(point + units * u), 0 * point, x_scale="jac", xtol=1e-12)  # noqa: B023
        if -found.cost > method.LEAST_VALUE:
            errors = units * np.linalg.norm(np.linalg.pinv(found.jac), axis=1)
            return [Estimate(value, se) for value, se in zip(point + units * found.x, errors, strict=True)]
    return [Estimate(nan, converged=False)] * len(unknown)
