"""The methods of users' `rng`: NumPy's numbers, its checks of the parameters, and arrays as parameters."""

from collections.abc import Callable
from math import copysign, inf, sqrt
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.cgutils import is_nonelike

from estilab.compiler import by_type, inline, jitable
from estilab.compiler.library.arguments import array_type, number_or_array, raveled
from estilab.compiler.library.arrangements import up_to
from estilab.compiler.library.generator import rng_method, standard
from estilab.compiler.library.numpy_samplers import WHOLE, sampler

_LARGEST_MEAN = 2.0**63 - 10 * sqrt(2.0**63)  # of a Poisson law in NumPy
_LARGEST_URN = 10**9


@inline
def _negative(x: float) -> bool:
    """As NumPy judges it: −0.0 is, and NaN is not."""
    return x == x and copysign(1.0, x) < 0


class Method(NamedTuple):
    """Its functions take three parameters, of which those beyond `names` are 0."""

    names: tuple[str, ...]
    refuses: Callable[..., bool]
    defaults: tuple[float, ...] = ()
    draw: Callable[..., Any] | None = None  # inlined, where a call to NumPy's sampler would cost more than the draw


def _scale_is_negative(loc: float, scale: float, _: float) -> bool:
    return _negative(scale)


def _first_is_negative(a: float, b: float, c: float) -> bool:
    return _negative(a)


def _first_is_not_positive(a: float, b: float, c: float) -> bool:
    return a <= 0


def _either_is_not_positive(a: float, b: float, c: float) -> bool:
    return a <= 0 or b <= 0


def _bad_negative_binomial(n: float, p: float, _: float) -> bool:
    return not (n > 0 and 0 < p <= 1) or (1 - p) / p * (n + 10 * sqrt(n)) > _LARGEST_MEAN


def _bad_urn(good: int, bad: int, sample: int) -> bool:
    return not (0 <= good < _LARGEST_URN and 0 <= bad < _LARGEST_URN and 0 <= sample <= good + bad)


_PLACED = ("loc", "scale"), _scale_is_negative, (0.0, 1.0)
METHODS = {
    "beta": Method(("a", "b"), _either_is_not_positive),
    "binomial": Method(("n", "p"), lambda n, p, _: not (-1 < n < 2.0**63 and 0 <= p <= 1)),
    "chisquare": Method(("df",), _first_is_not_positive),
    "exponential": Method(("scale",), _first_is_negative, (1.0,), lambda g, a, b, c: a * g.standard_exponential()),
    "f": Method(("dfnum", "dfden"), _either_is_not_positive),
    "gamma": Method(("shape", "scale"), lambda a, b, _: _negative(a) or _negative(b), (1.0,)),
    "geometric": Method(("p",), lambda p, b, c: not 0 < p <= 1),
    "gumbel": Method(*_PLACED),
    "hypergeometric": Method(("ngood", "nbad", "nsample"), _bad_urn),
    "laplace": Method(*_PLACED),
    "logistic": Method(*_PLACED),
    "lognormal": Method(("mean", "sigma"), _scale_is_negative, (0.0, 1.0)),
    "logseries": Method(("p",), lambda p, b, c: not 0 <= p < 1),
    "negative_binomial": Method(("n", "p"), _bad_negative_binomial),
    "noncentral_chisquare": Method(("df", "nonc"), lambda df, nonc, _: df <= 0 or _negative(nonc)),
    "noncentral_f": Method(("dfnum", "dfden", "nonc"), lambda a, b, nonc: a <= 0 or b <= 0 or _negative(nonc)),
    "normal": Method(*_PLACED, lambda g, a, b, c: a + b * g.standard_normal()),
    "pareto": Method(("a",), _first_is_not_positive),
    "poisson": Method(("lam",), lambda lam, b, c: not 0 <= lam <= _LARGEST_MEAN, (1.0,)),
    "power": Method(("a",), _first_is_not_positive),
    "rayleigh": Method(("scale",), _first_is_negative, (1.0,)),
    "standard_t": Method(("df",), _first_is_not_positive),
    "triangular": Method(("left", "mode", "right"), lambda a, b, c: a > b or b > c or a == c),
    "uniform": Method(
        ("low", "high"),
        lambda low, high, _: not abs(float(high) - low) < inf or _negative(float(high) - low),
        (0.0, 1.0),
        lambda g, low, high, _: low + (float(high) - low) * g.random(),
    ),
    "vonmises": Method(("mu", "kappa"), _scale_is_negative),
    "wald": Method(("mean", "scale"), _either_is_not_positive),
    "weibull": Method(("a",), _first_is_negative),
    "zipf": Method(("a",), lambda a, b, c: not a > 1),
}


@by_type
def _shape(a: Any, b: Any, c: Any, size: Any) -> Any:
    """That of the result."""
    return (lambda a, b, c, size: (a + b + c).shape) if is_nonelike(size) else (lambda a, b, c, size: size)


def _with_numpys_names(name: str, method: Method, function: Any) -> Any:
    """So that callers may pass the parameters by keyword."""

    def one(rng: Any, a: Any, size: Any) -> Any:
        return function(rng, a, 0, 0, size)

    def two(rng: Any, a: Any, b: Any, size: Any) -> Any:
        return function(rng, a, b, 0, size)

    def three(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        return function(rng, a, b, c, size)

    form: Any = (one, two, three)[len(method.names) - 1]
    code = form.__code__.replace(co_varnames=("rng", *method.names, "size"))
    return FunctionType(code, form.__globals__, name, (*method.defaults, None), form.__closure__)


def _add(name: str, method: Method) -> None:
    refuses, complaint = inline(method.refuses), f"a parameter of rng.{name} is out of range"
    draw = inline(method.draw) if method.draw else sampler(name, len(method.names))
    kind = np.int64 if name in WHOLE else np.float64
    counts = {"binomial": 1, "hypergeometric": 3}.get(name, 0)  # leading parameters that are whole numbers

    @inline
    def check(a: Any, b: Any, c: Any) -> None:
        if refuses(a, b, c):
            raise ValueError(complaint)

    @inline
    def one(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        check(a, b, c)
        return draw(rng, a, b, c)

    @inline
    def many(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        check(a, b, c)
        out = np.empty(size, kind)
        flat = raveled(out)
        for i in range(len(flat)):
            flat[i] = draw(rng, a, b, c)
        return out

    @inline
    def many_normals(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        check(a, b, c)
        out = rng.standard_normal(size)
        flat = raveled(out)
        for i in range(len(flat)):
            flat[i] = a + b * flat[i]
        return out

    @jitable
    def arrays(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        out = np.empty(_shape(a, b, c, size), kind)
        first, second = np.broadcast_to(a, out.shape).flat, np.broadcast_to(b, out.shape).flat
        flat = raveled(out)
        for i, (x, y, z) in enumerate(zip(first, second, np.broadcast_to(c, out.shape).flat)):  # noqa: B905
            flat[i] = one(rng, x, y, z, None)
        return out

    @inline
    def lists(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        return arrays(rng, number_or_array(a), number_or_array(b), number_or_array(c), size)

    def choose(rng: Any, a: Any, b: Any, c: Any, size: Any) -> Any:
        if any(isinstance(x, types.Array) and isinstance(x.dtype, types.Float) for x in (a, b, c)[:counts]):
            return None  # NumPy refuses an array of floats as counts
        if any(isinstance(x, types.List | types.BaseTuple) for x in (a, b, c)):
            return _with_numpys_names(name, method, lists)
        if any(isinstance(x, types.Array) for x in (a, b, c)):
            return _with_numpys_names(name, method, arrays)
        if is_nonelike(size):
            return _with_numpys_names(name, method, one)
        return _with_numpys_names(name, method, many_normals if name == "normal" else many)

    rng_method(name)(_with_numpys_names(name, method, choose))


for _name, _method in METHODS.items():
    _add(_name, _method)


@rng_method("standard_gamma")
def _standard_gamma(rng: Any, shape: Any, size: Any = None, dtype: Any = None) -> Any:
    def of_dtype(rng: Any, shape: Any, size: Any = None, dtype: Any = None) -> Any:
        if _negative(shape):
            raise ValueError("a parameter of rng.standard_gamma is out of range")
        return standard(rng).standard_gamma(shape, size, dtype)

    return (lambda rng, shape, size=None, dtype=None: rng.gamma(shape, 1.0, size)) if is_nonelike(dtype) else of_dtype


@rng_method("integers")
def _integers(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = False) -> Any:
    """Numba's lets an empty range through if it ends at 0 or under, and overflows on one of 2⁶³ or more."""

    def of_dtype(
        rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = False
    ) -> Any:
        _check_range(low, high, endpoint)
        return standard(rng).integers(low, high, size, dtype, endpoint)

    def signed(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = False) -> Any:
        _check_range(low, high, endpoint)
        span = np.uint64(high) - np.uint64(low) - np.uint64(not endpoint)
        return _shifted(standard(rng).integers(np.uint64(0), span, size, np.uint64, True), np.int64(low))

    def arrays(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = False) -> Any:
        lows, highs = number_or_array(low), number_or_array(high)
        out = np.empty(_shape(lows, highs, 0, size), np.int64)
        flat, ends = raveled(out), zip(np.broadcast_to(lows, out.shape).flat, np.broadcast_to(highs, out.shape).flat)  # noqa: B905
        for i, (first, last) in enumerate(ends):
            _check_range(first, last, endpoint)
            flat[i] = first + up_to(rng, last - first - (not endpoint))
        return out

    if is_nonelike(high):
        return lambda rng, low, high=None, size=None, dtype=None, endpoint=False: rng.integers(
            0, low, size, dtype, endpoint
        )
    is_signed = is_nonelike(dtype) or getattr(dtype, "dtype", None) == types.int64
    if all(isinstance(end, types.Integer | types.Boolean) for end in (low, high)):
        return signed if is_signed else of_dtype
    return (
        arrays if is_signed and all(isinstance(array_type(end).dtype, types.Integer) for end in (low, high)) else None
    )


@inline
def _check_range(low: int, high: int, endpoint: bool) -> None:
    if low > high or (low == high and not endpoint):
        raise ValueError("rng.integers needs low < high")


@by_type
def _shifted(offsets: Any, low: Any) -> Any:
    """Unsigned draws as signed ones from `low` on."""

    def in_place(offsets: Any, low: int) -> Any:
        numbers = offsets.view(np.int64)
        numbers += low
        return numbers

    return in_place if isinstance(offsets, types.Array) else lambda offsets, low: np.int64(offsets) + low
