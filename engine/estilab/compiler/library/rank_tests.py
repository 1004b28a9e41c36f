"""The tests on ranks in `scipy.stats`: Mann and Whitney's, Wilcoxon's and Spearman's."""

from dataclasses import dataclass
from math import ceil, floor, nan
from typing import Any, NamedTuple

import numpy as np
from numba import types

from estilab.compiler.classes import compiled_class
from estilab.compiler.forms import form_of
from estilab.compiler.library.arguments import as_floats, is_none, option
from estilab.compiler.library.descriptive import OMIT, policy_of, refuse_nan
from estilab.compiler.library.reductions import without_nan
from estilab.compiler.library.sorting import AVERAGE, ranks_of
from estilab.compiler.library.special import special_function
from estilab.compiler.library.t_tests import GREATER, LESS, TWO_SIDED, correlation, p_value_of_correlation, side_of
from estilab.compiler.linking import VECTOR, linked
from estilab.compiler.options import by_type, inline, jitable

_AUTO, _ASYMPTOTIC, _EXACT = range(3)
_WILCOX, _PRATT, _SPLIT = range(3)
_method_of, _zeros_of = (
    option("method", "auto", "asymptotic", "exact"),
    option("zero_method", "wilcox", "pratt", "zsplit"),
)
# SciPy's limits for an exact test: of the smaller sample, of the differences, and of differences with ties or zeros.
_EXACT_SAMPLE, _EXACT_DIFFERENCES, _EXACT_WITH_TIES = 8, 50, 13
_ndtr = special_function("ndtr")


class TestResult(NamedTuple):
    statistic: float
    pvalue: float


_RESULT, _WHOLE = types.NamedUniTuple(types.float64, 2, TestResult), types.int64


@inline
def _p_value(lower: float, upper: float, side: int) -> float:
    """From the chances of a statistic at most, and at least, as great."""
    p = lower if side == LESS else upper if side == GREATER else 2 * min(lower, upper)
    return 1.0 if p > 1 else p


@inline
def _normal_p_value(gap: float, sd: float, correction: float, side: int) -> float:
    return _p_value(_ndtr((gap + correction) / sd), _ndtr((correction - gap) / sd), side)


@jitable
def _chance_of_u_up_to(u: int, few: int, many: int) -> float:
    """By Mann and Whitney's (1947) recurrence, on which sample has the greatest value. Nothing cancels in it."""
    if u < 0 or 2 * u > few * many:
        return 0.0 if u < 0 else 1 - _lower_half(few * many - u - 1, few, many)
    return _lower_half(u, few, many)


@jitable
def _lower_half(u: int, few: int, many: int) -> float:
    chances = np.ones((few + 1, u + 1))  # of U up to each value, for each size of the one sample
    for n in range(1, many + 1):
        for m in range(1, few + 1):
            stays, moves = n / (m + n), m / (m + n)
            for k in range(u + 1):
                chances[m, k] = stays * chances[m, k] + (moves * chances[m - 1, k - n] if k >= n else 0.0)
    return chances[few, u] if u >= 0 else 0.0


@linked(_RESULT(VECTOR, VECTOR, types.boolean, _WHOLE, _WHOLE, _WHOLE))
def _mann_whitney(x: np.ndarray, y: np.ndarray, corrects: bool, side: int, method: int, policy: int) -> TestResult:
    first, second = without_nan(x), without_nan(y)
    m, n, both = len(first), len(second), np.empty(len(first) + len(second))
    refuse_nan(x, policy)
    refuse_nan(y, policy)
    if m * n == 0 or (policy != OMIT and m + n < len(x) + len(y)):
        return TestResult(nan, nan)
    for i in range(m + n):
        both[i] = first[i] if i < m else second[i - m]
    ranks, ties = ranks_of(both, AVERAGE)
    u = ranks[:m].sum() - m * (m + 1) / 2
    if method == _EXACT or (method == _AUTO and min(m, n) <= _EXACT_SAMPLE and not ties):
        extreme = u if side == GREATER else m * n - u if side == LESS else max(u, m * n - u)
        tail = _chance_of_u_up_to(m * n - int(extreme), min(m, n), max(m, n))
        return TestResult(u, _p_value(tail, tail, side))
    sd = np.sqrt(m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1))))
    return TestResult(u, _normal_p_value(u - m * n / 2, sd, 0.5 * corrects, side))


@form_of("scipy.stats.mannwhitneyu")
def _mannwhitneyu(
    x: Any,
    y: Any,
    use_continuity: bool = True,
    alternative: str = "two-sided",
    *,
    method: str = "auto",
    nan_policy: str = "propagate",
) -> TestResult:
    side, policy = side_of(alternative), policy_of(nan_policy)
    return _mann_whitney(as_floats(x), as_floats(y), bool(use_continuity), side, _method_of(method), policy)


@jitable
def _chance_of_sum_up_to(most: int, terms: np.ndarray) -> float:
    """Where each of these whole numbers counts with the chance ½."""
    chances = np.ones(max(most, 0) + 1)
    for term in terms:
        for k in range(most, -1, -1):
            chances[k] = (chances[k] + (chances[k - int(term)] if k >= term else 0.0)) / 2
    return chances[most] if most >= 0 else 0.0


@linked(_RESULT(VECTOR, _WHOLE, types.boolean, _WHOLE, _WHOLE, _WHOLE))
def _signed_ranks(given: np.ndarray, zeros_by: int, corrects: bool, side: int, method: int, policy: int) -> TestResult:
    refuse_nan(given, policy)
    d = without_nan(given)
    if len(d) == 0 or (policy != OMIT and len(d) < len(given)):
        return TestResult(nan, nan)
    sizes, zeros, count = np.empty(len(d)), 0.0, 0
    for i in range(len(d)):
        sizes[i], zeros = nan if d[i] == 0 and zeros_by == _WILCOX else abs(d[i]), zeros + (d[i] == 0)
        count += sizes[i] == sizes[i]
    ranks, ties = ranks_of(sizes, AVERAGE)
    above = below = squares = 0.0
    for i in range(len(d)):
        above, below = above + (ranks[i] if d[i] > 0 else 0.0), below + (ranks[i] if d[i] < 0 else 0.0)
        squares += ranks[i] ** 2 if d[i] != 0 or zeros_by == _SPLIT else 0.0
        ranks[i] = 2 * ranks[i] if d[i] != 0 else 0.0  # whole numbers, for the exact test
    halves = zeros * (zeros + 1) / 4 if zeros_by == _SPLIT else 0.0
    statistic = (min(above, below) if side == TWO_SIDED else above) + halves
    if method == _EXACT:  # it takes the ranks to be 1 to n, whatever the ties
        terms, total = np.arange(1.0, count + 1), count * (count + 1) // 2
        lower, upper = (
            _chance_of_sum_up_to(ceil(above + halves), terms),
            _chance_of_sum_up_to(total - floor(above + halves), terms),
        )
        return TestResult(statistic, _p_value(lower, upper, side))
    if method == _AUTO and zeros == len(d) == 1:
        raise ValueError("one difference of 0 allows no test")
    if method == _AUTO and len(d) <= (_EXACT_WITH_TIES if ties or zeros else _EXACT_DIFFERENCES):
        tail = _chance_of_sum_up_to(
            int(2 * (above if side == LESS else below if side == GREATER else min(above, below))), ranks
        )
        return TestResult(statistic, _p_value(tail, tail, side))
    return TestResult(statistic, _normal_p_value((above - below) / 2, np.sqrt(squares) / 2, 0.5 * corrects, side))


@by_type
def _differences(x: Any, y: Any) -> Any:
    def differences(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if len(x) != len(y):
            raise ValueError("x and y must have one length")
        return as_floats(x) - as_floats(y)

    return (lambda x, y: as_floats(x)) if is_none(y) else differences


@form_of("scipy.stats.wilcoxon")
def _wilcoxon(
    x: Any,
    y: Any = None,
    zero_method: str = "wilcox",
    correction: bool = False,
    alternative: str = "two-sided",
    method: str = "auto",
    *,
    nan_policy: str = "propagate",
) -> TestResult:
    zeros, side, policy = _zeros_of(zero_method), side_of(alternative), policy_of(nan_policy)
    return _signed_ranks(_differences(x, y), zeros, bool(correction), side, _method_of(method), policy)


@linked(types.UniTuple(types.float64, 2)(VECTOR, VECTOR, _WHOLE, _WHOLE))
def _spearman(a: np.ndarray, b: np.ndarray, side: int, policy: int) -> tuple[float, float]:
    if len(a) != len(b):
        raise ValueError("a and b must have one length")
    refuse_nan(a, policy)
    refuse_nan(b, policy)
    x, y, n = np.empty(len(a)), np.empty(len(a)), 0
    for i in range(len(a)):
        x[n], y[n] = a[i], b[i]
        n += policy != OMIT or (a[i] == a[i] and b[i] == b[i])
    if n == 1 < len(a) and (x[0] or y[0]):  # as SciPy has it
        raise ValueError("only one pair is left when NaN is omitted")
    r = correlation(ranks_of(x[:n], AVERAGE)[0], ranks_of(y[:n], AVERAGE)[0])
    return r, p_value_of_correlation(r, n, side)


@compiled_class
@dataclass(frozen=True)
class SignificanceResult:
    unpacked: tuple[float, float]

    statistic = correlation = property(lambda self: self.unpacked[0])
    pvalue = property(lambda self: self.unpacked[1])

    def __getitem__(self, place: int) -> float:
        return self.unpacked[place]


@form_of("scipy.stats.spearmanr")
def _spearmanr(a: Any, b: Any, *, nan_policy: str = "propagate", alternative: str = "two-sided") -> SignificanceResult:
    return SignificanceResult(_spearman(as_floats(a), as_floats(b), side_of(alternative), policy_of(nan_policy)))
