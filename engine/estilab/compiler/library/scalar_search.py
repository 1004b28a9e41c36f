"""Brent's (1973) methods for a root and for a minimum, with SciPy's tolerances, so that they stop where SciPy's do."""

from math import copysign, inf, nan, sqrt
from typing import Any, NamedTuple

from numba import types

from estilab.compiler.forms import chooses_form, form_of
from estilab.compiler.library.arguments import is_none, option
from estilab.compiler.options import by_type, inline, jitable
from estilab.compiler.wording import Unsupported

_LEAST_RTOL = 4 * 2.0**-52
_GOLDEN_SHARE = (3 - sqrt(5)) / 2
_GROWTH, _MOST_GROWTH = 1.618034, 110.0  # of a bracket in one step


@by_type
def as_arguments(args: Any) -> Any:
    """SciPy takes anything but a tuple as one argument."""
    return (lambda args: args) if isinstance(args, types.BaseTuple) else lambda args: (args,)


@inline
def _value(f: Any, x: float, args: tuple[object, ...]) -> float:
    value = f(x, *args) * 1.0
    if value != value:
        raise ValueError("brentq: the function is NaN")
    return value


@jitable
def root_between(f: Any, a: float, b: float, args: tuple[object, ...], xtol: float, rtol: float, limit: int) -> float:
    """`best` and `other` bracket the root, and `last` was the best before."""
    last, best, f_last, f_best = a, b, _value(f, a, args), _value(f, b, args)
    if f_last == 0 or f_best == 0:
        return a if f_last == 0 else b
    if (f_last < 0) == (f_best < 0):
        raise ValueError("brentq: f(a) and f(b) must have different signs")
    other = f_other = step = step_before = 0.0
    for _ in range(limit):
        if f_last != 0 and f_best != 0 and (f_last < 0) != (f_best < 0):
            other, f_other, step, step_before = last, f_last, best - last, best - last
        if abs(f_other) < abs(f_best):
            last, best, other, f_last, f_best, f_other = best, other, best, f_best, f_other, f_best
        least, half = (xtol + rtol * abs(best)) / 2, (other - best) / 2
        if f_best == 0 or abs(half) < least:
            return best
        guess = inf
        if abs(step_before) > least and abs(f_best) < abs(f_last):
            guess = -f_best * (best - last) / (f_best - f_last)  # by the secant
            if last != other:  # by inverse quadratic interpolation
                to_last, to_other = (f_last - f_best) / (last - best), (f_other - f_best) / (other - best)
                guess = -f_best * (f_other * to_other - f_last * to_last) / (to_other * to_last * (f_other - f_last))
        is_short = 2 * abs(guess) < min(abs(step_before), 3 * abs(half) - least)
        step_before, step = (step, guess) if is_short else (half, half)
        last, f_last = best, f_best
        best += step if abs(step) > least else copysign(least, half)
        f_best = _value(f, best, args)
    raise RuntimeError("brentq did not converge within maxiter steps")


@form_of("scipy.optimize.brentq")
def _brentq(
    f: Any, a: float, b: float, args: Any = (), xtol: float = 2e-12, rtol: float = _LEAST_RTOL, maxiter: int = 100
) -> float:
    if not (xtol > 0 and rtol >= _LEAST_RTOL):
        raise ValueError("brentq needs xtol above 0, and rtol of at least 8.9e-16")
    return root_between(f, float(a), float(b), as_arguments(args), xtol, rtol, maxiter)


class OptimizeResult(NamedTuple):
    x: float
    fun: float
    success: bool


@jitable
def _minimum_between(
    f: Any, args: tuple[object, ...], low: float, high: float, x: float, rtol: float, xtol: float, limit: int
) -> OptimizeResult:
    """Parabolas through the three lowest points x, w and v, and golden sections where those do not serve."""
    w = v = x
    fx = fw = fv = f(x, *args) * 1.0
    step = step_before = 0.0
    for _ in range(limit):
        middle, least = (low + high) / 2, rtol * abs(x) + xtol
        if not abs(x - middle) > 2 * least - (high - low) / 2:
            return OptimizeResult(x, fx, fx == fx)
        r, q = (x - w) * (fx - fv), (x - v) * (fx - fw)
        p, q = (x - v) * q - (x - w) * r, 2 * (q - r)
        p, q = -p if q > 0 else p, abs(q)
        if abs(step_before) > least and abs(p) < abs(q * step_before / 2) and q * (low - x) < p < q * (high - x):
            step_before, step = step, p / q
            if min(x + step - low, high - (x + step)) < 2 * least:
                step = least if middle >= x else -least
        else:
            step_before = low - x if x >= middle else high - x
            step = _GOLDEN_SHARE * step_before
        u = x + (max(step, least) if step >= 0 else min(step, -least))
        fu = f(u, *args) * 1.0
        if fu <= fx:
            low, high = (x, high) if u >= x else (low, x)
            v, fv, w, fw, x, fx = w, fw, x, fx, u, fu
            continue
        low, high = (u, high) if u < x else (low, u)
        if fu <= fw or w == x:
            v, fv, w, fw = w, fw, u, fu
        elif fu <= fv or v in (x, w):
            v, fv = u, fu
    return OptimizeResult(x, fx, False)


@jitable
def _downhill(f: Any, args: tuple[object, ...], a: float, b: float) -> tuple[float, float, float, bool]:
    """Three points, and whether the middle one is the lowest. It steps to a parabola's vertex where that lies ahead."""
    fa, fb = f(a, *args) * 1.0, f(b, *args) * 1.0
    if fa < fb:
        a, b, fa, fb = b, a, fb, fa
    c = b + _GROWTH * (b - a)
    fc = f(c, *args) * 1.0
    while fc < fb:
        left, right = (b - a) * (fb - fc), (b - c) * (fb - fa)
        vertex = b - ((b - c) * right - (b - a) * left) / (2 * (right - left if abs(right - left) >= 1e-21 else 1e-21))
        ahead, furthest = (vertex - c) / (c - b), b + _MOST_GROWTH * (c - b)
        new = c + _GROWTH * (c - b)
        if -1 < ahead < 0:
            f_vertex = f(vertex, *args) * 1.0
            if f_vertex < fc or f_vertex > fb:
                return (b, vertex, c, True) if f_vertex < fc else (a, b, vertex, True)
        elif ahead > 0:
            new = furthest if ahead >= _MOST_GROWTH - 1 else vertex
        f_new = f(new, *args) * 1.0
        if 0 < ahead < _MOST_GROWTH - 1 and f_new < fc:  # still falling at the vertex
            b, c, fb, fc, new = c, new, fc, f_new, new + _GROWTH * (new - c)
            f_new = f(new, *args) * 1.0
        a, b, c, fa, fb, fc = b, c, new, fb, fc, f_new
    return a, b, c, (fb < fa or fb < fc) and fb <= fc and abs(c) < inf


@by_type
def _bracket(f: Any, args: Any, given: Any) -> Any:
    def checked(f: Any, args: tuple[object, ...], given: tuple[float, ...]) -> tuple[float, float, float, bool]:
        a, b, c = given[0] * 1.0, given[1] * 1.0, given[2] * 1.0
        if not (min(a, c) < b < max(a, c) and f(b, *args) < min(f(a, *args), f(c, *args))):
            raise ValueError("the middle of a bracket must lie between its ends, and be the lowest")
        return a, b, c, True

    if is_none(given):
        return lambda f, args, given: _downhill(f, args, 0.0, 1.0)
    return checked if len(given) == 3 else lambda f, args, given: _downhill(f, args, given[0] * 1.0, given[1] * 1.0)


@by_type
def _first_given(a: Any, b: Any, otherwise: Any) -> Any:
    if is_none(a):
        return (lambda a, b, otherwise: otherwise) if is_none(b) else lambda a, b, otherwise: b
    return lambda a, b, otherwise: a


_with_bounds = option("with bounds, method", "bounded", "Bounded")
_without_bounds = option("without bounds, method", "brent", "Brent")


@chooses_form("scipy.optimize.minimize_scalar")
def _minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Any = None,
    *,
    options_xatol: Any = None,
    options_xtol: Any = None,
    options_maxiter: Any = 500,
) -> Any:
    def bounded(*given: Any) -> OptimizeResult:
        f, _, bounds, args, method, tol, xatol, _, limit = given
        _with_bounds(method)
        low, high = bounds[0] * 1.0, bounds[1] * 1.0
        if not -inf < low <= high < inf:
            raise ValueError("the bounds must be finite, and in order")
        first, xtol = low + _GOLDEN_SHARE * (high - low), _first_given(xatol, tol, 1e-5) / 3
        return _minimum_between(f, as_arguments(args), low, high, first, sqrt(2.2e-16), xtol, limit - 1)

    def unbounded(*given: Any) -> OptimizeResult:
        f, bracket, _, args, method, tol, _, xtol, limit = given
        _without_bounds(method)
        a, b, c, is_found = _bracket(f, as_arguments(args), bracket)
        if not is_found:
            return OptimizeResult(nan, nan, False)
        return _minimum_between(
            f, as_arguments(args), min(a, c), max(a, c), b, _first_given(xtol, tol, 1.48e-8), 1e-11, limit
        )

    if not is_none(options_xatol if is_none(bounds) else options_xtol):
        raise Unsupported("optimize.minimize_scalar's option is xatol with bounds, and xtol without")
    return unbounded if is_none(bounds) else bounded
