"""Starts and moment estimates for a family that has no compiled form."""

from collections.abc import Sequence
from math import nan

import numpy as np

from estilab.estimates import Estimate
from estilab.fit import moments as method
from estilab.laws.family import Family, Values


def _inside(family: Family, slot: int, mean: float) -> list[float]:
    """Some values that a shape may take."""
    allowed = list(family.shapes.values())[slot]
    if allowed.high < np.inf and allowed.low > -np.inf:
        return [allowed.low + share * (allowed.high - allowed.low) for share in (0.5, 0.1, 0.9)]
    return [max(allowed.low, 0.0) + step for step in (1.0, 4.0, abs(mean) + 0.1)]


def _by_quartiles(family: Family, x: np.ndarray, given: Values, unknown: Sequence[int]) -> list[float]:
    """For where SciPy has no fit: any shapes, and the location and scale that suit them."""
    (shapes, loc, scale), at_loc = family.split(given), len(family.shapes)
    shapes = [_inside(family, i, 0.0)[0] if i in unknown else shape for i, shape in enumerate(shapes)]
    seen, standard = np.quantile(x, [0.25, 0.5, 0.75]), family.scipy.ppf([0.25, 0.5, 0.75], *shapes)
    if at_loc + 1 in unknown:
        scale = (
            np.ptp(seen) / np.ptp(standard) if at_loc in unknown else np.abs(seen - loc).sum() / np.abs(standard).sum()
        )
    values = [*shapes, seen[1] - scale * standard[1], scale]
    return [float(values[i]) for i in unknown]


def start(family: Family, x: np.ndarray, given: Values, unknown: Sequence[int]) -> list[float]:
    """SciPy's own fit. It gets the data in standard units, since its steps and tolerances are absolute."""
    shapes, loc, scale = family.split(given)
    at_loc = len(shapes)
    origin = x.mean() if at_loc in unknown else loc
    unit = np.median(np.abs(x - origin)) or x.std() if at_loc + 1 in unknown else scale
    fixed = {f"f{i}": shape for i, shape in enumerate(shapes) if i not in unknown}
    fixed |= {key: value for i, key, value in ((at_loc, "floc", 0), (at_loc + 1, "fscale", 1)) if i not in unknown}
    try:
        *found, place, width = family.scipy.fit((x - origin) / unit, **fixed)
    except (NotImplementedError, RuntimeError, ValueError):
        return _by_quartiles(family, x, given, unknown)
    values = [*found, origin + unit * place, unit * width]
    return [float(values[i]) for i in unknown]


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
