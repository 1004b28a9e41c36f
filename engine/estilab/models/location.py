"""Estimators of location that serve any model."""

from dataclasses import replace
from math import nan

import numpy as np
from scipy import special

from estilab.compiler import Floats, inline, maximum, reals, sqrt
from estilab.compiler.library.reductions import squares_about, sum_about
from estilab.compiler.library.selection import has_nan, median_of, select
from estilab.estimates import Estimate
from estilab.functions import Function
from estilab.kernels import Columns, component
from estilab.kernels.networks import network, sort_lanes
from estilab.models import Estimator, Parameter

_Z = 1.959963984540054  # McKean and Schrader's standard error is read off the 95% interval


@inline
def _numbers(x: np.ndarray) -> np.ndarray:
    return np.asarray(x, np.float64).ravel()


@inline
def mean_and_squares(x: np.ndarray) -> tuple[float, float]:
    """The mean, and the sum of squares about it."""
    mean = x[0] + sum_about(x, x[0]) / len(x)
    return mean, squares_about(x, mean)


def mean(x: np.ndarray) -> Estimate:
    y = _numbers(x)
    if len(y) == 0:
        return Estimate(nan)
    average, squares = mean_and_squares(y)
    return Estimate(average, se=sqrt(squares / (len(y) - 1) / len(y)), df=len(y) - 1)


def mean_on_lanes(sample: Columns, t: Floats) -> Estimate:
    n, shift, total, squares = sample.size, component(sample, 0), reals(0.0), reals(0.0)
    for i in range(1, n):
        gap = component(sample, i) - shift
        total, squares = total + gap, squares + gap * gap
    value, se = shift + total / n, sqrt(maximum(squares - total * total / n, 0.0) / (n - 1) / n)
    return Estimate(value, se, value - t[0] * se, value + t[0] * se)


def median(x: np.ndarray, se: bool) -> Estimate:
    y = _numbers(x)
    n = len(y)
    if has_nan(y):
        return Estimate(nan)
    value = median_of(y)
    if not se or n < 2:
        return Estimate(value)
    rank = max(round((n + 1) / 2 - _Z * sqrt(n / 4)), 1)  # McKean and Schrader (1984)
    return Estimate(value, se=(select(y, n - rank) - select(y, rank - 1)) / (2 * _Z))


def middle(n: int) -> np.ndarray:
    return network(n, (n - 1) // 2, n // 2 + 1)


@inline
def median_on_lanes(sample: Columns, middle: Floats, scratch: Floats) -> Estimate:
    x, n = sort_lanes(sample, middle, scratch), sample.size
    return Estimate((component(x, (n - 1) // 2) + component(x, n // 2)) / 2)


@inline
def _cut(n: int, trim: float) -> int:
    """How many go from each end: ⌊trim·n⌋, where 0.29 × 100 is 29 although its float falls short."""
    return min(int(trim * n * (1 + 2.0**-50)), (n - 1) // 2)


def trimmed_mean(x: np.ndarray, trim: float, se: bool) -> Estimate:
    y = _numbers(x)
    n = len(y)
    if n == 0 or has_nan(y):
        return Estimate(nan)
    cut = _cut(n, trim)
    kept = n - 2 * cut
    least, most = select(y, cut), select(y[cut:], kept - 1)
    value = mean_and_squares(y[cut : n - cut])[0]
    if not se:
        return Estimate(value)
    y[:cut], y[n - cut :] = least, most  # Tukey and McLaughlin (1963): the Winsorised variance
    return Estimate(value, se=sqrt(mean_and_squares(y)[1] / (n - 1) * n) / kept, df=kept - 1)


def _inner(n: int, trim: float) -> np.ndarray:
    return network(n, _cut(n, trim), n - _cut(n, trim))


def trimmed_mean_on_lanes(sample: Columns, trim: float, inner: Floats, scratch: Floats) -> Estimate:
    x, n = sort_lanes(sample, inner, scratch), sample.size
    cut = _cut(n, trim)
    shift, total = component(x, cut), reals(0.0)
    for i in range(cut, n - cut):
        total += component(x, i) - shift
    return Estimate(shift + total / (n - 2 * cut))


def _estimator(function: Function, on_lanes: Function, lookups: dict[str, Function], **options: Parameter) -> Estimator:
    name, summary = function.__name__, _SUMMARIES[function]
    made = Estimator(name, (), function, summary=summary, options=options, reports=False)
    return replace(made, on_lanes=on_lanes, lookups=lookups)


_SUMMARIES: dict[Function, str] = {
    mean: "the sample mean, with the t interval",
    median: "the sample median; se = true adds McKean and Schrader's standard error",
    trimmed_mean: "the mean without the share `trim` at each end; se = true adds Tukey and McLaughlin's interval",
}
_SE, _TRIM = Parameter("bool", default=False), Parameter(low=0, high=0.5, default=0.1)
LOCATION_ESTIMATORS = (
    _estimator(mean, mean_on_lanes, {"t": lambda n, level: special.stdtrit([n - 1], (1 + level) / 2)}),
    _estimator(median, median_on_lanes, {"middle": middle}, se=_SE),
    _estimator(trimmed_mean, trimmed_mean_on_lanes, {"inner": _inner}, trim=_TRIM, se=_SE),
)
