"""The law of a data set: one of SciPy's frozen distributions, and what `iid`, `censored` and `complex_normal` make."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from inspect import Parameter
from math import inf, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler import inline
from estilab.errors import InputError, describe, shown
from estilab.functions import like
from estilab.laws.family import Family, VectorFamily, compiled_family, family_of
from estilab.laws.layout import ABOVE, BELOW, MOST_PARAMETERS

ONCE, EACH = 1, 2  # a slot has one number for all elements, or one for each. Without any it is 0
SIDES = ("below", "above")


class LawError(InputError):
    """The parameters make no law."""


class Censored(NamedTuple):
    """Where `observed` is false, `value` is the limit beyond which the observation lies."""

    value: np.ndarray
    observed: np.ndarray


class PartForm(NamedTuple):
    """All of a law that compiled code depends on."""

    family: Any
    slots: tuple[int, ...]  # ONCE, EACH or 0
    written: tuple[int, ...]  # the slots that the model sets, and that can vary smoothly
    dimensions: int
    is_complex: bool

    @property
    def element(self) -> Family:
        return getattr(self.family, "element", self.family)

    @property
    def is_censored(self) -> bool:
        return bool(self.slots[BELOW] or self.slots[ABOVE])

    def with_own_limits(self) -> "PartForm":
        """For real data, in which each censored value is its own limit."""
        if not self.is_censored or (self.slots[BELOW] and self.slots[ABOVE]):
            return self
        return self._replace(slots=(*self.slots[:BELOW], *(EACH if kind else 0 for kind in self.slots[BELOW:])))


@inline
def mixed_in(code: int, number: int) -> int:
    """A running checksum."""
    return (code * 8191 + number) % 2147483647


def family_code(family: Family | VectorFamily) -> int:
    return zlib.crc32(family.name.encode())


@dataclass(frozen=True, eq=False)
class Law:
    """Independent elements, or rows, of one family."""

    family: Any
    given: tuple[Any, ...]  # its parameters as the model gave them
    written: tuple[int, ...]
    shape: tuple[int, ...]  # of the data. Complex ones have a last axis for their two parts
    code: int
    width: int = 1
    limits: tuple[Any, Any] = (None, None)  # of censoring
    is_complex: bool = False

    def __repr__(self) -> str:
        return f"<{'censored ' * self.is_censored}{self.family.name} law of shape {self.data_shape}>"

    @property
    def is_vector(self) -> bool:
        return isinstance(self.family, VectorFamily)

    @property
    def is_censored(self) -> bool:
        return any(limit is not None for limit in self.limits)

    @property
    def data_shape(self) -> tuple[int, ...]:
        return self.shape[:-1] if self.is_complex else self.shape

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * (1 + self.is_censored)

    def arrays(self) -> list[Any]:
        """The parameters and the limits, with None for any that is absent."""
        return [_real(self.family.name, x) for x in (*self.given, *self.limits)]

    def places(self, first: int) -> tuple[list[np.ndarray | None], int]:
        """Of its arrays' numbers, when they stand in a row from `first` on; and the next place."""
        found: list[np.ndarray | None] = []
        for array in self.arrays():
            found.append(None if array is None else np.arange(first, first + array.size).reshape(array.shape))
            first += 0 if array is None else array.size
        return found, first

    def slots(self, arrays: Sequence[Any] | None = None) -> list[np.ndarray]:
        """Flat. Other `arrays` of the same shapes, such as their places, are spread in the same way."""
        *given, below, above = arrays or self.arrays()

        def spread(x: np.ndarray | None) -> np.ndarray:
            return (
                np.zeros(0, int) if x is None else x if x.shape in ((), self.shape) else np.broadcast_to(x, self.shape)
            )

        own = self.family.spread(self.shape, self.width, *given) if self.is_vector else list(map(spread, given))
        return [x.ravel() for x in (*own, *[spread(None)] * (MOST_PARAMETERS - len(own)), spread(below), spread(above))]

    @property
    def form(self) -> PartForm:
        kinds = [0 if x is None else EACH if np.ndim(x) else ONCE for x in (*self.given, *self.limits)]
        own = [EACH, EACH, ONCE] if self.is_vector else kinds[:-2]
        slots = (*own, *[0] * (MOST_PARAMETERS - len(own)), *kinds[-2:])
        return PartForm(self.family, slots, self.written, len(self.data_shape), self.is_complex)

    def check(self) -> None:
        if text := self._complaint():
            raise LawError(f"the law {self.family.name} is not defined: {text}")

    def _complaint(self) -> str:
        *given, below, above = self.arrays()
        if not self.count:
            return f"its data would have the shape {self.data_shape}, and so be empty"
        if self.is_vector:
            return self.family.complaint(self.width, *given)
        for (name, allowed), x in zip(self.family.parameters.items(), given, strict=True):
            if text := allowed.complaint(name, x):
                return text
        shapes = self.family.split(given)[0]
        if self.family.scipy and np.isnan(self.family.ends(shapes)).any():
            return f"SciPy refuses {describe(dict(zip(self.family.shapes, shapes, strict=True)))}"
        if self.is_censored and not np.all((-inf if below is None else below) < (inf if above is None else above)):
            return f"it is censored below {shown(below)} and above {shown(above)}, which leaves nothing to observe"
        return ""


def _real(name: str, x: Any) -> np.ndarray | None:
    try:
        return None if x is None else np.asarray(x).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise LawError(f"the law {name} takes real numbers, not {shown(x)}") from None


def _broadcast(what: str, shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    distinct = set(shapes.values()) - {()}
    try:
        return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise LawError(f"the shapes in {what} do not broadcast: {listed}") from None


def _of_family(family: Any, args: Sequence[Any], kwds: dict[str, Any]) -> Law:
    named = dict(zip(family.defaults, args, strict=False)) | kwds
    values = family.defaults | named
    if (
        len(named) < len(args) + len(kwds)
        or len(values) > len(family.defaults)
        or any(x is Parameter.empty for x in values.values())
    ):
        raise LawError(f"the law {family.name} takes {', '.join(family.defaults)}")
    if isinstance(family, VectorFamily):
        given = tuple(getattr(x, "covariance", x) for x in values.values())[:2]
        try:
            shape, width = family.arrange(*(_real(family.name, x) for x in given))
        except ValueError as error:
            shapes = " and ".join(f"{name} {np.shape(x)}" for name, x in zip(values, given, strict=False))
            raise LawError(f"the law {family.name} has the shapes {shapes}: {error}") from None
        return Law(
            family, given, family.element.smooth_among(family.element.parameters), shape, family_code(family), width
        )
    if family.name == "poisson_binom":
        raise LawError("poisson_binom takes a vector for each element, which estilab's laws cannot. Use bernoulli(p).")
    shape = _broadcast(f"the law {family.name}", {name: np.shape(x) for name, x in values.items()})
    return Law(family, tuple(values.values()), family.smooth_among(named), shape, family_code(family))


def law_of_family(name: str, *args: Any, **kwds: Any) -> Law:
    """What SciPy's distribution of that name would give, without importing it."""
    return _of_family(compiled_family(name), args, kwds)


def is_law(value: object) -> bool:
    return isinstance(value, Law) or hasattr(value, "kwds") or type(value).__name__.endswith("_frozen")


def as_law(frozen: Any) -> Law:
    if isinstance(frozen, Law):
        return frozen
    if hasattr(frozen, "kwds") and (family := family_of(frozen.dist)):
        return _of_family(family, frozen.args, frozen.kwds)
    if type(frozen).__name__ in ("multivariate_normal_frozen", "multinomial_frozen"):
        family = compiled_family(type(frozen).__name__.removesuffix("_frozen"))
        return _of_family(family, [getattr(frozen, name) for name in list(family.defaults)[:2]], {})
    if family := family_of(frozen):
        raise LawError(f"stats.{family.name} is a family, not a law. Call it with its parameters.")
    raise LawError(
        f"a {type(frozen).__name__} is not a law that estilab knows. Give a frozen univariate distribution such as "
        "stats.norm(mu, sigma), a multinomial or a multivariate_normal. To draw data yourself, take `rng`."
    )


def parts_of(law: Any) -> list[Law]:
    if isinstance(law, tuple) and law:
        return list(map(as_law, law))
    return [as_law(law)]


def numbers_of(laws: Sequence[Law]) -> np.ndarray:
    """Their parameters and limits in a row, as a compiled model gives them."""
    return np.concatenate([x.ravel() for law in laws for x in law.arrays() if x is not None])


def code_of(laws: Sequence[Law]) -> int:
    return reduce(lambda rest, law: mixed_in(law.code, rest), laws[-2::-1], laws[-1].code)


def iid(law: Any, n: int) -> Any:
    """n independent copies of a law, along a new first axis."""
    if isinstance(law, tuple):
        return like(law, (iid(part, n) for part in law))
    if not isinstance(n, Real) or not (n >= 1 and float(n).is_integer()):  # type: ignore[operator]
        raise LawError(f"iid takes a whole number of copies from 1 up, not {shown(n)}")
    law = as_law(law)
    return replace(law, shape=(int(n), *law.shape), code=mixed_in(law.code, int(n)))


def censored(law: Any, below: Any = None, above: Any = None) -> Law:
    """What lies under `below` or over `above` is seen only to do so. The data are a named tuple (value, observed)."""
    if isinstance(law, tuple) or (law := as_law(law)).is_vector or law.is_complex or law.is_censored:
        raise LawError("censored takes one real, univariate law that is not censored already")
    if law.family.period:
        raise LawError(f"{law.family.name} gives angles, which have no order by which to censor them")
    if below is None and above is None:
        raise LawError("censored needs a limit, as in above=10")
    shape = _broadcast("censored", {"the law": law.shape, "below": np.shape(below), "above": np.shape(above)})
    return replace(law, shape=shape, limits=(below, above), code=mixed_in(law.code, (below is None) - (above is None)))


@inline
def scale_of_parts(variance: Any) -> Any:
    """Of the real and the imaginary part."""
    return np.sqrt(variance / 2)


@inline
def cov_of_parts(cov: np.ndarray) -> np.ndarray:
    """Of a circular vector's real and imaginary parts, in turn."""
    real = np.empty((2 * cov.shape[0], 2 * cov.shape[1]))
    for i in range(cov.shape[0]):
        for j in range(cov.shape[1]):
            real[2 * i, 2 * j] = real[2 * i + 1, 2 * j + 1] = cov[i, j].real / 2
            real[2 * i + 1, 2 * j], real[2 * i, 2 * j + 1] = cov[i, j].imag / 2, -cov[i, j].imag / 2
    return real


def complex_normal(mean: Any, variance: Any = None, cov: Any = None) -> Law:
    """Circular normal noise about a mean. `variance` is E|noise|²; or else `cov` holds along the mean's last axis."""
    if (variance is None) == (cov is None):
        raise LawError("complex_normal takes either a variance, or cov=R")
    mean = np.asarray(mean, complex)
    parts = np.ascontiguousarray(mean).view(float).reshape(*mean.shape, 2)
    if cov is None:
        family, variance = compiled_family("norm"), _real("complex_normal", variance)
        if text := family.parameters["scale"].complaint("variance", variance):
            raise LawError(f"the law complex_normal is not defined: {text}")
        shape = _broadcast("complex_normal", {"mean": mean.shape, "variance": variance.shape})
        given = parts, scale_of_parts(variance[..., None] if variance.ndim else variance)
        return Law(family, given, (0, 1), (*shape, 2), family_code(family), is_complex=True)
    family, cov = compiled_family("multivariate_normal"), np.asarray(cov, complex)
    if cov.ndim != 2 or cov.shape[0] != cov.shape[1]:
        raise LawError(f"the cov of complex_normal must be a square matrix, not of shape {cov.shape}")
    shape = _broadcast("complex_normal", {"mean": mean.shape, "a row of cov": cov.shape[1:]})
    return Law(
        family, (parts, cov_of_parts(cov)), (0, 1), (*shape, 2), family_code(family), 2 * len(cov), is_complex=True
    )
