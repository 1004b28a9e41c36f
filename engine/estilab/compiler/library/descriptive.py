"""The summaries of one sample in `scipy.stats`."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.forms import chooses_form
from estilab.compiler.library.arguments import as_floats, option
from estilab.compiler.library.axes import mapping, reducing
from estilab.compiler.library.reductions import mean_of, variance_of, without_nan
from estilab.compiler.library.selection import has_nan
from estilab.compiler.library.sorting import in_order, rank_method, ranks_of
from estilab.compiler.options import inline, jitable

PROPAGATE, OMIT, RAISE = range(3)
policy_of = option("nan_policy", "propagate", "omit", "raise")
_EPSILON = 2.0**-52


@inline
def refuse_nan(x: np.ndarray, policy: int) -> None:
    if policy == RAISE and has_nan(x):
        raise ValueError("the input contains NaN")


def summary(statistic: Callable[..., float], a: Any, axis: Any, extra: Any, keepdims: Any) -> Any:
    """As `reducing`, for statistic(floats, extra). Its option is a pair: the `nan_policy`'s number, and `extra`."""

    @inline
    def of_line(x: np.ndarray, asked: tuple[int, object]) -> float:
        values = as_floats(x)
        refuse_nan(values, asked[0])
        if asked[0] == OMIT:
            values = without_nan(values)
        return nan if len(values) == 0 or has_nan(values) else statistic(values, asked[1])

    return reducing(of_line, a, axis, types.Tuple((types.int64, types.unliteral(extra))), keepdims)


@inline
def _standard_moment(x: np.ndarray, order: int) -> float:
    """NaN where the spread is only rounding."""
    mean, squares, powers = mean_of(x), 0.0, 0.0
    for value in x:
        gap = value - mean
        squares, powers = squares + gap * gap, powers + gap * gap * (gap if order == 3 else gap * gap)
    variance = squares / len(x)
    return nan if variance <= (_EPSILON * mean) ** 2 else powers / len(x) / variance ** (order / 2)


@jitable
def _skewness(x: np.ndarray, biased: bool) -> float:
    n = float(len(x))
    return _standard_moment(x, 3) * (1.0 if biased or n <= 2 else np.sqrt(n * (n - 1)) / (n - 2))


@jitable
def _excess(x: np.ndarray, biased: bool) -> float:
    n, excess = float(len(x)), _standard_moment(x, 4) - 3
    return excess if biased or n <= 3 else (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * excess + 6)


@jitable
def _trimmed(x: np.ndarray, share: float) -> float:
    cut = int(share * len(x))
    if not 0 <= cut <= len(x) - cut:
        raise ValueError("proportiontocut must lie from 0 to 0.5")
    return mean_of(in_order(x)[cut : len(x) - cut])


_error_of_mean = inline(lambda x, ddof: np.sqrt(variance_of(x, ddof) / len(x)) if len(x) > 1 else nan)


@chooses_form("scipy.stats.skew")
def _skew(a: Any, axis: Any = 0, bias: Any = True, nan_policy: Any = "propagate", *, keepdims: Any = False) -> Any:
    reduce = summary(_skewness, a, axis, bias, keepdims)
    return lambda a, axis, bias, policy, keepdims: reduce(a, axis, (policy_of(policy), bool(bias)))


@chooses_form("scipy.stats.kurtosis")
def _kurtosis(
    a: Any, axis: Any = 0, fisher: Any = True, bias: Any = True, nan_policy: Any = "propagate", *, keepdims: Any = False
) -> Any:
    def kurtosis(a: np.ndarray, axis: int, fisher: bool, bias: bool, policy: str, keepdims: bool) -> object:
        return reduce(a, axis, (policy_of(policy), bool(bias))) + (0.0 if fisher else 3.0)

    reduce = summary(_excess, a, axis, bias, keepdims)
    return kurtosis


@chooses_form("scipy.stats.sem")
def _sem(a: Any, axis: Any = 0, ddof: Any = 1, nan_policy: Any = "propagate", *, keepdims: Any = False) -> Any:
    reduce = summary(_error_of_mean, a, axis, ddof, keepdims)
    return lambda a, axis, ddof, policy, keepdims: reduce(a, axis, (policy_of(policy), ddof))


@chooses_form("scipy.stats.trim_mean")
def _trim_mean(
    a: Any, proportiontocut: Any, axis: Any = 0, *, nan_policy: Any = "propagate", keepdims: Any = False
) -> Any:
    reduce = summary(_trimmed, a, axis, proportiontocut, keepdims)
    return lambda a, share, axis, policy, keepdims: reduce(a, axis, (policy_of(policy), share))


@inline
def _ranks(x: np.ndarray, asked: tuple[int, int]) -> np.ndarray:
    values, (method, policy) = as_floats(x), asked
    refuse_nan(values, policy)
    return np.full(len(x), nan) if policy == PROPAGATE and has_nan(values) else ranks_of(values, method)[0]


@chooses_form("scipy.stats.rankdata")
def _rankdata(a: Any, method: Any = "average", *, axis: Any = None, nan_policy: Any = "propagate") -> Any:
    along = mapping(_ranks, a, axis, types.UniTuple(types.int64, 2))
    return lambda a, method, axis, policy: along(a, axis, (rank_method(method), policy_of(policy)))
