"""The three t tests in `scipy.stats`, and Pearson's correlation."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numba import types

from estilab.compiler.classes import compiled_class
from estilab.compiler.forms import form_of
from estilab.compiler.library.arguments import as_floats, elementwise, option
from estilab.compiler.library.descriptive import policy_of, summary
from estilab.compiler.library.reductions import mean_of, variance_of
from estilab.compiler.library.special import special_function
from estilab.compiler.linking import VECTOR, linked
from estilab.compiler.options import by_type, inline

TWO_SIDED, LESS, GREATER = range(3)
side_of = option("alternative", "two-sided", "less", "greater")
_stdtr, _stdtrit, _ndtri = map(special_function, ("stdtr", "stdtrit", "ndtri"))


class ConfidenceInterval(NamedTuple):
    low: Any
    high: Any


@inline
def p_value_of_t(given: tuple[float, float, int]) -> float:
    t, df, side = given
    return 2 * _stdtr(df, -abs(t)) if side == TWO_SIDED else _stdtr(df, t if side == LESS else -t)


@inline
def _level_of_one_end(level: float, side: int) -> float:
    if not 0 <= level <= 1:
        raise ValueError("confidence_level must lie from 0 to 1")
    return (1 + level) / 2 if side == TWO_SIDED else level


_p_values = elementwise(p_value_of_t)


@compiled_class
@dataclass(frozen=True)
class TtestResult:
    statistic: Any
    df: Any
    _estimate: Any
    _error: Any
    _side: int

    @property
    def pvalue(self) -> Any:
        return _p_values(self.statistic, self.df, self._side)

    @property
    def unpacked(self) -> tuple[Any, Any]:
        return self.statistic, self.pvalue

    def __getitem__(self, place: int) -> Any:
        return self.unpacked[place]

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        reach = _stdtrit(self.df, _level_of_one_end(confidence_level, self._side)) * self._error
        low = self._estimate - (inf * self._error if self._side == LESS else reach)
        return ConfidenceInterval(low, self._estimate + (inf * self._error if self._side == GREATER else reach))


_SUMMARIES = inline(lambda x, _: len(x) * 1.0), mean_of, inline(lambda x, _: variance_of(x, 1))


@by_type
def _moments(a: Any, axis: Any, policy: Any) -> Any:
    """The count, the mean and the variance. All are NaN where there are no data, or where some are NaN."""
    count, mean, variance = (summary(one, a, axis, types.none, types.literal(False)) for one in _SUMMARIES)

    def moments(a: np.ndarray, axis: int, policy: str) -> tuple[object, ...]:
        asked = policy_of(policy), None
        return count(a, axis, asked), mean(a, axis, asked), variance(a, axis, asked)

    return moments


@form_of("scipy.stats.ttest_1samp")
def _one_sample(
    a: Any, popmean: Any, axis: int = 0, nan_policy: str = "propagate", alternative: str = "two-sided"
) -> TtestResult:
    n, mean, variance = _moments(a, axis, nan_policy)
    error = np.sqrt(variance / n)
    return TtestResult((mean - float(popmean)) / error, n - 1, mean, error, side_of(alternative))


@form_of("scipy.stats.ttest_rel")
def _paired(
    a: Any, b: Any, axis: int = 0, nan_policy: str = "propagate", alternative: str = "two-sided"
) -> TtestResult:
    first, second = as_floats(a), as_floats(b)
    if first.shape != second.shape:
        raise ValueError("a and b must have one shape")
    return _one_sample(first - second, 0.0, axis, nan_policy, alternative)


@inline
def _error_of_difference(given: tuple[Any, ...]) -> float:
    n, v, m, w, pooled = given
    if not pooled:
        return np.sqrt(v / n + w / m)
    return np.sqrt(
        ((0.0 if n == 1 else (n - 1) * v) + (0.0 if m == 1 else (m - 1) * w)) / (n + m - 2) * (1 / n + 1 / m)
    )


@inline
def _df_of_difference(given: tuple[Any, ...]) -> float:
    n, v, m, w, pooled = given
    welch = (v / n + w / m) ** 2 / ((v / n) ** 2 / (n - 1) + (w / m) ** 2 / (m - 1))
    return n + m - 2 if pooled or n + m != n + m else welch if welch == welch else 1.0


_errors, _degrees = elementwise(_error_of_difference), elementwise(_df_of_difference)


@form_of("scipy.stats.ttest_ind")
def _two_samples(
    a: Any,
    b: Any,
    *,
    axis: int = 0,
    equal_var: bool = True,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
) -> TtestResult:
    (n, first, v), (m, second, w) = _moments(a, axis, nan_policy), _moments(b, axis, nan_policy)
    gap, error = first - second, _errors(n, v, m, w, equal_var)
    return TtestResult(gap / error, _degrees(n, v, m, w, equal_var), gap, error, side_of(alternative))


@linked(types.float64(VECTOR, VECTOR))
def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """NaN if either is constant."""
    n, x_mean, y_mean, xx, yy, xy = len(x), 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(n):  # about the first pair, so that a constant has no spread at all
        x_mean, y_mean = x_mean + (x[i] - x[0]), y_mean + (y[i] - y[0])
    for i in range(n):
        u, v = (x[i] - x[0]) - x_mean / n, (y[i] - y[0]) - y_mean / n
        xx, yy, xy = xx + u * u, yy + v * v, xy + u * v
    r = xy / (np.sqrt(xx) * np.sqrt(yy))
    return np.sign(r) if abs(r) > 1 or n == 2 else r


@inline
def p_value_of_correlation(r: float, n: int, side: int) -> float:
    return p_value_of_t((r * np.sqrt((n - 2) / ((1 - r) * (1 + r))), n - 2.0, side))


@compiled_class
@dataclass(frozen=True)
class PearsonRResult:
    statistic: float
    _n: int
    _side: int

    @property
    def pvalue(self) -> float:
        return abs(self.statistic) if self._n == 2 else p_value_of_correlation(self.statistic, self._n, self._side)

    @property
    def correlation(self) -> float:
        return self.statistic

    @property
    def unpacked(self) -> tuple[float, float]:
        return self.statistic, self.pvalue

    def __getitem__(self, place: int) -> float:
        return self.unpacked[place]

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """By Fisher's transformation."""
        z, reach = (
            np.arctanh(self.statistic),
            _ndtri(_level_of_one_end(confidence_level, self._side)) / np.sqrt(self._n - 3),
        )
        low = -1.0 if self._side == LESS or self._n <= 3 else np.tanh(z - reach)
        return ConfidenceInterval(low, 1.0 if self._side == GREATER or self._n <= 3 else np.tanh(z + reach))


@form_of("scipy.stats.pearsonr")
def _pearsonr(x: Any, y: Any, *, alternative: str = "two-sided") -> PearsonRResult:
    if len(x) != len(y) or len(x) < 2:
        raise ValueError("x and y must have one length, of at least 2")
    return PearsonRResult(correlation(as_floats(x), as_floats(y)), len(x), side_of(alternative))
