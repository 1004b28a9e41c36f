"""Those of `scipy.special`'s commonest functions that it does not export to compiled code."""

from math import factorial, inf, nan
from typing import Any

import numpy as np
from numba import types
from scipy.special import bernoulli

from estilab.compiler.forms import chooses_form, form_of
from estilab.compiler.library.arguments import as_array, as_floats, elementwise, is_none, number_or_array
from estilab.compiler.library.axes import reducing
from estilab.compiler.library.special import special_function
from estilab.compiler.options import inline, jitable

_binom, _gamma, _psi, _zetac = map(special_function, ("binom", "gamma", "psi", "zetac"))
_EULER_MACLAURIN = tuple(float(bernoulli(2 * k)[-1]) / factorial(2 * k) for k in range(1, 11))
_FAR = 12.0  # beyond the exponent, from where those terms give a sum's tail to the last bit


@jitable
def _log_sum_exp(x: np.ndarray, _: None) -> float:
    """The greatest term is kept apart, so that the others are not lost beside it."""
    values = as_floats(x)
    if len(values) == 0:
        return -inf
    top, rest = values.argmax(), 0.0
    if not abs(values[top]) < inf:
        return values[top]
    for i in range(len(values)):
        rest += 0.0 if i == top else np.exp(values[i] - values[top])
    return values[top] + np.log1p(rest)


@chooses_form("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    reduce = reducing(_log_sum_exp, a, axis, types.none, keepdims)
    return lambda a, axis, keepdims: reduce(a, axis, None)


@form_of("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> np.ndarray:
    return as_array(x) - _logsumexp(x, axis, keepdims=True)


@form_of("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> np.ndarray:
    return np.exp(_log_softmax(x, axis))


@jitable
def _hurwitz(given: tuple[float, float]) -> float:
    """Σ (q + k)^−s over k from 0, by the Euler–Maclaurin formula."""
    s, q = given[0] * 1.0, given[1] * 1.0
    if s == 1 or (s > 1 and q <= 0 and q % 1 == 0):
        return inf
    if not (s > 1 and (q > 0 or (q > -inf and s % 1 == 0))):
        return nan
    total = 0.0
    while q < _FAR + s:
        term = q**-s
        total, q = total + term, q + 1
        if q > 1 and term <= 1e-18 * abs(total):
            return total
    total, term = total + q ** (1 - s) / (s - 1) + q**-s / 2, s * q ** (-s - 1)
    for k in range(len(_EULER_MACLAURIN)):
        total, term = total + _EULER_MACLAURIN[k] * term, term * (s + 2 * k + 1) * (s + 2 * k + 2) / (q * q)
    return total


@inline
def _polygamma_at(given: tuple[int, float]) -> float:
    n, x = given
    return _psi(x) if n == 0 else (-1.0) ** (n + 1.0) * _gamma(n + 1.0) * _hurwitz((n + 1.0, x))


_zeta_each, _polygamma_each = elementwise(_hurwitz), elementwise(_polygamma_at)
_comb_each = elementwise(inline(lambda given: _binom(*given) if 0 <= given[1] <= given[0] else 0.0))
_factorial_each = elementwise(inline(lambda given: 0.0 if given[0] < 0 else _gamma(given[0] + 1.0)))


@chooses_form("scipy.special.zeta")
def _zeta(x: Any, q: Any = None) -> Any:
    if is_none(q):
        return lambda x, q: _zetac(x) + 1
    return lambda x, q: _zeta_each(number_or_array(x), number_or_array(q))


@form_of("scipy.special.polygamma")
def _polygamma(n: Any, x: Any) -> Any:
    return _polygamma_each(number_or_array(n), number_or_array(x))


@form_of("scipy.special.comb")
def _comb(N: Any, k: Any) -> Any:
    return _comb_each(number_or_array(N), number_or_array(k))


@form_of("scipy.special.factorial")
def _factorial(n: Any) -> Any:
    return _factorial_each(number_or_array(n))
