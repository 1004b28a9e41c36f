"""What stands for SciPy's distributions inside a model.

In Python it is a note of the call, since freezing a distribution takes a thousand times as long. In compiled code every
law is a checksum and a flat array of its parameters, so that a model may choose between families.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from estilab.compiler import by_type, compiled_form, inline
from estilab.functions import Function
from estilab.laws.family import Family, VectorFamily, compiled_family, family_of, is_compiled
from estilab.laws.law import censored, complex_normal, cov_of_parts, family_code, iid, mixed_in, scale_of_parts


@dataclass(frozen=True)
class Frozen:
    dist: Any
    args: tuple[object, ...]
    kwds: dict[str, object]

    def __getattr__(self, name: str) -> object:
        return getattr(self.dist(*self.args, **self.kwds), name)


@dataclass(frozen=True)
class _Freezer:
    distribution: Any

    def __call__(self, *args: object, **kwds: object) -> Frozen:
        return Frozen(self.distribution, args, kwds)

    def __getattr__(self, name: str) -> object:
        return getattr(self.distribution, name)


def in_python(value: object) -> object:
    return _Freezer(value) if family_of(value) else value


class Packed(NamedTuple):
    code: int
    numbers: np.ndarray


_PACKED = types.NamedTuple((types.int64, types.float64[::1]), Packed)


@by_type
def _array(x: types.Type) -> Function:
    """A list or a tuple as an array."""
    return (lambda x: np.array(x)) if isinstance(x, types.List | types.BaseTuple) else lambda x: x


@by_type
def _flat(x: types.Type) -> Function:
    """Its numbers, as a tuple or a vector."""
    if isinstance(x, types.NoneType):
        return lambda x: (0.0,)[:0]
    if isinstance(x, types.Complex):
        return lambda x: (x.real, x.imag)
    if isinstance(x, types.Number | types.Boolean):
        return lambda x: (x * 1.0,)
    if isinstance(getattr(x, "dtype", None), types.Complex):
        return lambda x: x.ravel().view(np.float64)
    return lambda x: _array(x).ravel()


@by_type
def _count(values: types.BaseTuple) -> Function:
    return (lambda values: len(values[0]) + _count(values[1:])) if len(values) else lambda values: 0


@by_type
def _write(numbers: types.Type, place: types.Type, values: types.BaseTuple) -> Function:
    def write(numbers: np.ndarray, place: int, values: tuple[np.ndarray, ...]) -> None:
        first = values[0]
        for i in range(len(first)):
            numbers[place + i] = first[i]
        _write(numbers, place + len(first), values[1:])

    if not len(values):
        return lambda numbers, place, values: None
    return (
        (lambda numbers, place, values: _write(numbers, place, values[1:])) if values[0] == types.Tuple(()) else write
    )


@by_type
def _each_flat(values: types.BaseTuple) -> Function:
    return (lambda values: (_flat(values[0]), *_each_flat(values[1:]))) if len(values) else lambda values: ()


@inline
def _packed(code: int, values: tuple[object, ...]) -> Packed:
    flat = _each_flat(values)
    numbers = np.empty(_count(flat))
    _write(numbers, 0, flat)
    return Packed(code, numbers)


@cache
def _packer(family: Family | VectorFamily) -> Callable[..., Packed]:
    code, count = family_code(family), 2 if isinstance(family, VectorFamily) else len(family.defaults)
    return lambda *values: _packed(code, values[:count])


def compiled(value: object) -> object:
    from estilab.laws.methods import distribution_form  # only a run that compiles needs it

    family = family_of(value)
    return distribution_form(family, _packer(family)) if is_compiled(family) else value


@by_type
def whole(law: types.Type) -> Function | None:
    """What a model returns, as one law."""

    def joined(law: tuple[Packed, ...]) -> Packed:
        rest = whole(law[1:])
        return _packed(mixed_in(law[0].code, rest.code), (law[0].numbers, rest.numbers))

    if law == _PACKED:
        return lambda law: law
    if isinstance(law, types.BaseTuple) and set(law) == {_PACKED}:
        return joined if len(law) > 1 else lambda law: law[0]
    return None


@compiled_form(iid)
def _iid(law: types.Type, n: types.Type) -> Function:
    if law == _PACKED:
        return lambda law, n: Packed(mixed_in(law.code, int(n)), law.numbers)
    return (lambda law, n: (iid(law[0], n), *iid(law[1:], n))) if len(law) else lambda law, n: ()


@compiled_form(censored)
def _censored(law: types.Type, below: types.Type = None, above: types.Type = None) -> Function:
    def censor(law: Packed, below: object = None, above: object = None) -> Packed:
        return _packed(mixed_in(law.code, int(below is None) - int(above is None)), (law.numbers, below, above))

    return censor


@compiled_form(complex_normal)
def _complex_normal(mean: types.Type, variance: types.Type = None, cov: types.Type = None) -> Function:
    apart, together = (family_code(compiled_family(name)) for name in ("norm", "multivariate_normal"))

    def independent(mean: object, variance: object = None, cov: object = None) -> Packed:
        return _packed(apart, (_complex(mean), scale_of_parts(_array(variance))))

    def correlated(mean: object, variance: object = None, cov: object = None) -> Packed:
        return _packed(together, (_complex(mean), cov_of_parts(_array(cov))))

    return independent if cov is None or isinstance(cov, types.NoneType | types.Omitted) else correlated


@by_type
def _complex(x: types.Type) -> Function:
    is_so = isinstance(x, types.Array) and x.dtype == types.complex128
    return (lambda x: x) if is_so else lambda x: _array(x) * np.complex128(1)
