"""The methods of SciPy's distributions in compiled code, frozen or not, from the laws' own formulas."""

from collections.abc import Callable
from dataclasses import make_dataclass, replace
from functools import cache
from inspect import Parameter, Signature
from math import inf, nan
from typing import Any

import numpy as np

from estilab.compiler import inline, jitable
from estilab.compiler.classes import compiled_class
from estilab.compiler.forms import FINDERS, Form
from estilab.compiler.library.arguments import each, elementwise, numbers_or_arrays
from estilab.compiler.tracing import traced_on_floats
from estilab.laws.family import Family, VectorFamily, family_of, is_compiled
from estilab.laws.jets import Value
from estilab.laws.vector_methods import VECTOR_METHODS

Method = Callable[[tuple[float, ...]], float]  # of a point or a share, and then the parameters
_ROUNDING = 1e-13  # by which a discrete law's cumulative chance may fall short of a share that it equals


def _allowed(family: Family) -> Method:
    def formula(x: Value, *values: Value) -> Value:
        allowed = (x == x) & family.allows(*values)
        for own, value in zip(family.shapes.values(), values, strict=False):
            allowed = allowed & (np.floor(value) == value) if own.whole else allowed
        return np.where(allowed, 1.0, 0.0)

    return traced_on_floats(formula)


def _end(family: Family, which: int) -> Method:
    def formula(_: Value, *values: Value) -> Value:
        shapes, loc, scale = family.split(values)
        return loc + scale * family.ends(shapes)[which]

    return traced_on_floats(formula)


def _log_density(family: Family) -> Method:
    allowed, formula = _allowed(family), traced_on_floats(family.logpdf)
    low, high, count = _end(family, 0), _end(family, 1), len(family.shapes)

    @inline
    def log_probability(given: tuple[float, ...]) -> float:
        is_count = (given[0] - given[count + 1]) % 1 == 0
        return (formula(given) if is_count else -inf) if allowed(given) else nan

    @jitable
    def limit_at_end(given: tuple[float, ...]) -> float:
        """A formula may be 0·∞ there. Two points just inside show whether the density vanishes, grows or levels off."""
        shapes, scale = given[1:-2], given[-1]
        standard = (0.0, *shapes, 0.0, 1.0)
        end = low(standard) if given[0] - low(given) < high(given) - given[0] else high(standard)
        gap = 1e-60 if end == 0 else -(2.0**-50) * end
        near, far = formula((end + gap, *standard[1:])), formula((end + 1024 * gap, *standard[1:]))
        return near - np.log(scale) if abs(near - far) < 1e-6 else inf if near > far else -inf

    @inline
    def log_density(given: tuple[float, ...]) -> float:
        value = formula(given) if allowed(given) else nan
        if value == value or not allowed(given):
            return value
        return limit_at_end(given) if given[0] in (low(given), high(given)) else -inf

    return log_probability if family.discrete else log_density


def _log_tail(family: Family, which: int) -> Method:
    allowed, formula = _allowed(family), traced_on_floats(lambda *given: family.log_tails(*given)[which])
    return inline(lambda given: formula(given) if allowed(given) else nan)


def _around_the_circle(family: Family, which: int) -> Method:
    """SciPy's distribution function of an angle gains 1 with each turn."""
    log_tail, period = _log_tail(family, which), family.period

    @inline
    def tail(given: tuple[float, ...]) -> float:
        turns = np.rint((given[0] - given[-2]) / given[-1] / period)
        return np.exp(log_tail((given[0] - turns * period * given[-1], *given[1:]))) + (-turns if which else turns)

    return tail


def _searched(family: Family) -> Method:
    """Of p, 1 − p and the parameters. It doubles a bracket, and then halves it."""
    lower, upper, at_loc, discrete = _log_tail(family, 0), _log_tail(family, 1), len(family.shapes) + 2, family.discrete
    placing, slack = (0.0, 1.0)[: 2 - discrete], _ROUNDING * discrete
    first, last = (-family.period / 2, family.period / 2) if family.period else (-1.0 * discrete, 1.0)

    @inline
    def is_enough(z: float, given: tuple[float, ...]) -> bool:
        p, q, at = given[0], given[1], (z, *given[2:at_loc], *placing)
        return lower(at) >= np.log(p) - slack if p < q else upper(at) <= np.log(q) + slack

    @jitable
    def quantile(given: tuple[float, ...]) -> float:
        low, high = first, last
        while high < inf and not is_enough(high, given):
            low, high = high, 2 * high
        while low < (middle := np.floor(low / 2 + high / 2) if discrete else low / 2 + high / 2) < high:
            low, high = (low, middle) if is_enough(middle, given) else (middle, high)
        return given[at_loc] + high * (1.0 if discrete else given[-1])

    return quantile


def _quantile(family: Family, of_upper_tail: bool) -> Method:
    allowed, low, high, discrete = _allowed(family), _end(family, 0), _end(family, 1), family.discrete
    inside = traced_on_floats(family.ppf) if family.quantile and not discrete else _searched(family)

    @inline
    def quantile(given: tuple[float, ...]) -> float:
        p, q = (1 - given[0], given[0]) if of_upper_tail else (given[0], 1 - given[0])
        if not (allowed(given) and p >= 0 and q >= 0):
            return nan
        return low(given) - discrete if p == 0 else high(given) if q == 0 else inside((p, q, *given[1:]))

    return quantile


def _exp(method: Method) -> Method:
    return inline(lambda given: np.exp(method(given)))


def _methods(family: Family) -> dict[str, Callable[[], Method]]:
    density = "pmf" if family.discrete else "pdf"
    methods = {density: lambda: _exp(_log_density(family)), f"log{density}": lambda: _log_density(family)}
    for which, name in enumerate(("cdf", "sf")):
        if family.period:
            methods[name] = lambda which=which: _around_the_circle(family, which)  # type: ignore[misc]
        else:
            methods[name] = lambda which=which: _exp(_log_tail(family, which))  # type: ignore[misc]
            methods[f"log{name}"] = lambda which=which: _log_tail(family, which)  # type: ignore[misc]
    return methods | {"ppf": lambda: _quantile(family, False), "isf": lambda: _quantile(family, True)}


_as_reals = each(inline(lambda x, _: x * np.float64(1)))


def _broadcasting(make: Callable[[], Method]) -> Callable[..., Any]:
    method = make()
    on_arrays = elementwise(inline(lambda given: method(_as_reals(given, None))))
    return lambda *given: on_arrays(*numbers_or_arrays(given, None))


def _parameters(names: dict[str, object]) -> Signature:
    return Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=x) for name, x in names.items()])


@cache
def methods_of(family: Family | VectorFamily) -> dict[str, Form]:
    """Each takes its point, and then the law's parameters."""
    if isinstance(family, VectorFamily):
        return VECTOR_METHODS[family.name]
    forms, family = {}, replace(family, own_ranges={})  # SciPy's functions take any loc and scale
    for name, make in _methods(family).items():
        point = "q" if name in ("ppf", "isf") else "k" if family.discrete else "x"
        body = cache(lambda make=make: _broadcasting(make))
        parameters = _parameters({point: Parameter.empty} | family.defaults)
        forms[name] = Form(f"stats.{family.name}.{name}", parameters, lambda *_, body=body: body())
    return forms


def _of_frozen(method: Form) -> Any:
    def bound(self: Any, x: Any) -> Any:
        return method(x, *self._values)  # type: ignore[operator]

    point = next(iter(method.parameters.parameters))
    return Form(method.name, _parameters(dict.fromkeys(("self", point), Parameter.empty)), lambda *_: bound)


@cache
def _frozen_class(family: Family | VectorFamily) -> Any:
    methods = {name: _of_frozen(method) for name, method in methods_of(family).items()}
    return compiled_class(make_dataclass(f"frozen_{family.name}", ["_values"], namespace=methods, frozen=True))


@cache
def distribution_form(family: Family | VectorFamily, freeze: Callable[..., Any] | None = None) -> Form:
    """`freeze` takes all the parameters, and gives what a call of the distribution does."""
    frozen = _frozen_class(family)
    body, names = freeze or (lambda *values: frozen(values)), family.defaults
    if isinstance(family, VectorFamily) and not freeze:  # its further arguments are options that no method here has
        names = dict(list(names.items())[:2])
    return Form(f"stats.{family.name}", _parameters(names), lambda *_: body, methods_of(family))


def _find(value: Any) -> object | None:
    is_frozen = type(value).__module__.startswith("scipy.stats") and hasattr(value, "dist") and hasattr(value, "kwds")
    family = family_of(value.dist if is_frozen else value)
    if not is_compiled(family):
        return None
    if not is_frozen:
        return distribution_form(family)
    given = _parameters(family.defaults).bind(*value.args, **value.kwds)
    given.apply_defaults()
    return _frozen_class(family)(tuple(np.array(x, float) if np.ndim(x) else float(x) for x in given.args))


FINDERS.append(_find)
