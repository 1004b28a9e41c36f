"""What users expect of `rng` and Numba lacks: arrays as parameters, NumPy's checks of them, and `choice`.

Each draws the same numbers as NumPy does.
"""

from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core.cgutils import is_nonelike
from numba.extending import overload, overload_method

from estilab.kernels.compiler import OPTIONS, inline
from estilab.kernels.generator import QuickGeneratorType, standard

# By method: its parameters, their defaults, when they are valid, and the draw.
_METHODS: dict[str, tuple[Any, ...]] = {
    "normal": (("loc", "scale"), (0.0, 1.0), lambda a, b: not b < 0, lambda g, a, b, n: a + b * g.standard_normal(n)),
    "uniform": (("low", "high"), (0.0, 1.0), lambda a, b: a <= b, lambda g, a, b, n: standard(g).uniform(a, b, n)),
    "laplace": (("loc", "scale"), (0.0, 1.0), lambda a, b: not b < 0, lambda g, a, b, n: standard(g).laplace(a, b, n)),
    "lognormal": (("mean", "sigma"), (0.0, 1.0), lambda a, b: not b < 0, lambda g, a, b, n: np.exp(g.normal(a, b, n))),
    "gamma": (("shape", "scale"), (1.0,), lambda a, b: min(a, b) >= 0, lambda g, a, b, n: standard(g).gamma(a, b, n)),
    "beta": (("a", "b"), (), lambda a, b: min(a, b) > 0, lambda g, a, b, n: standard(g).beta(a, b, n)),
    "binomial": (
        ("n", "p"),
        (),
        lambda a, b: a >= 0 and 0 <= b <= 1,
        lambda g, a, b, n: standard(g).binomial(int(a), b, n),
    ),
    "negative_binomial": (
        ("n", "p"),
        (),
        lambda a, b: a > 0 and 0 < b <= 1,
        lambda g, a, b, n: standard(g).negative_binomial(a, b, n),
    ),
    "exponential": (("scale",), (1.0,), lambda a, b: not a < 0, lambda g, a, b, n: standard(g).exponential(a, n)),
    "poisson": (("lam",), (1.0,), lambda a, b: 0 <= a < 9e18, lambda g, a, b, n: standard(g).poisson(a, n)),
    "chisquare": (("df",), (), lambda a, b: a > 0, lambda g, a, b, n: standard(g).chisquare(a, n)),
    "standard_t": (("df",), (), lambda a, b: a > 0, lambda g, a, b, n: standard(g).standard_t(a, n)),
    "weibull": (("a",), (), lambda a, b: a >= 0, lambda g, a, b, n: standard(g).weibull(a, n)),
}


def _shape(a: Any, b: Any, size: Any) -> Any:
    """That of the result."""


@overload(_shape, jit_options=OPTIONS, strict=False)
def _shape_any(a: Any, b: Any, size: Any) -> Any:
    return (lambda a, b, size: (a + b).shape) if is_nonelike(size) else (lambda a, b, size: size)


def _add(name: str, names: tuple[str, ...], defaults: tuple[float, ...], valid: Any, draw: Any) -> None:
    valid, draw, complaint = inline(valid), inline(draw), f"a parameter of rng.{name} is out of range"
    kind = np.int64 if "binomial" in name or name == "poisson" else np.float64

    def numbers(rng: Any, a: Any, b: Any, size: Any) -> Any:
        if not valid(a, b):
            raise ValueError(complaint)
        return draw(rng, a, b, size)

    def arrays(rng: Any, a: Any, b: Any, size: Any) -> Any:
        out = np.empty(_shape(a, b, size), kind)
        first, second, flat = np.broadcast_to(a, out.shape).flat, np.broadcast_to(b, out.shape).flat, out.ravel()
        for i, (x, y) in enumerate(zip(first, second)):  # noqa: B905
            flat[i] = numbers(rng, x, y, None)
        return out

    inline(numbers), inline(arrays)

    def with_numpys_names(function: Any) -> Any:
        """So that callers may pass the parameters by keyword."""

        def two(rng: Any, a: Any, b: Any, size: Any) -> Any:
            return function(rng, a, b, size)

        def one(rng: Any, a: Any, size: Any) -> Any:
            return function(rng, a, 0.0, size)

        form: Any = two if len(names) == 2 else one
        code = form.__code__.replace(co_varnames=("rng", *names, "size"))
        return FunctionType(code, form.__globals__, name, (*defaults, None), form.__closure__)

    def choose(rng: Any, a: Any, b: Any, size: Any) -> Any:
        return with_numpys_names(arrays if isinstance(a, types.Array) or isinstance(b, types.Array) else numbers)

    overload_method(QuickGeneratorType, name, jit_options=OPTIONS, strict=False)(with_numpys_names(choose))


for _name, _details in _METHODS.items():
    _add(_name, *_details)


@overload_method(QuickGeneratorType, "choice", prefer_literal=True, jit_options=OPTIONS, strict=False)
def _choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    count = inline((lambda a: len(a)) if isinstance(a, types.Array) else (lambda a: a))
    pick = inline((lambda a, i: a[i]) if isinstance(a, types.Array) else (lambda a, i: i))

    def evenly(rng: Any, count: int, size: Any, p: Any) -> Any:
        return rng.integers(0, count, size)

    def by_weight(rng: Any, count: int, size: Any, p: Any) -> Any:
        sums = np.cumsum(p)
        if len(p) != count or p.min() < 0 or abs(sums[-1] - 1) > 1e-8:
            raise ValueError("p must be one probability for each choice, and sum to 1")
        return np.searchsorted(sums / sums[-1], rng.random(size), side="right")

    places = inline(evenly if is_nonelike(p) else by_weight)

    def choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return pick(a, places(rng, count(a), size, p))

    return choice if replace is True or isinstance(replace, types.Omitted) or replace == types.literal(True) else None
