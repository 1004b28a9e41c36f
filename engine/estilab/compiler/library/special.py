"""SciPy's special functions and some of C's, linked by symbol, so that code which calls them can still be cached."""

import ctypes
import re
import sys
from functools import cache
from inspect import Parameter, Signature
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from estilab.compiler.forms import FINDERS, Form
from estilab.compiler.library.arguments import REAL, array_type, elementwise, numbers_or_arrays
from estilab.compiler.options import emitted
from estilab.compiler.symbols import external

_FROM_C = {"arctan": "atan", "arctan2": "atan2", "log1p": "log1p", "expm1": "expm1"}
_NUMBERS = {"double": types.float64, "Py_ssize_t": types.intp}
_NUMBERS["long"] = types.int64 if ctypes.sizeof(ctypes.c_long) == 8 else types.int32
_SKIPS_DISPATCH = "int __pyx_skip_dispatch"


class Export(NamedTuple):
    """One of the C functions in `scipy.special.cython_special`, which has one for each of a ufunc's types."""

    name: str
    inputs: tuple[Any, ...]
    pointers: int  # through which it gives its results, if it has several


@cache
def _exports() -> dict[str, list[Export]]:
    """Those of real numbers, by the ufunc's name."""
    from scipy.special import cython_special

    found: dict[str, list[Export]] = {}
    for name, capsule in cython_special.__pyx_capi__.items():
        declared = re.search(r'"(?:double|void) \((.*)\)"', repr(capsule))
        given = declared[1].split(", ") if declared else ["other"]
        if set(given) <= {*_NUMBERS, "double *", _SKIPS_DISPATCH}:
            export = Export(name, tuple(_NUMBERS[kind] for kind in given if kind in _NUMBERS), given.count("double *"))
            found.setdefault(re.sub(r"^__pyx_fuse_\d+(_\d+)*", "", name), []).append(export)
    return found


def address_of_export(name: str) -> int:
    return get_cython_function_address("scipy.special.cython_special", name)


def _export_for(name: str, kinds: Any) -> Export | None:
    """As the ufunc chooses: whole numbers stay so where they can."""

    def fits(export: Export) -> bool:
        pairs = zip(export.inputs, kinds, strict=True)
        return all(isinstance(kind, REAL if own == types.float64 else types.Integer) for own, kind in pairs)

    return min(filter(fits, _exports().get(name, ())), key=lambda e: e.inputs.count(types.float64), default=None)


def address_on_floats(name: str, count: int) -> int:
    return address_of_export(_export_on_floats(name, count).name)


def _export_on_floats(name: str, count: int) -> Export:
    export = _export_for(name, [types.float64] * count)
    if export is None:
        raise TypeError(f"{name} has no compiled form")
    return export


def _pure(function: Any) -> Any:
    """So that a call whose result is not used costs nothing."""
    set.update(function.attributes, ("readnone", "nounwind", "willreturn"))  # llvmlite does not know the last
    return function


def _emit(builder: Any, export: Export, values: list[Any], result: int = 0) -> Any:
    real = ir.DoubleType()
    results = [cgutils.alloca_once(builder, real) for _ in range(export.pointers)]
    given = [*values, *(results or [ir.IntType(32)(0)])]
    kind = ir.FunctionType(ir.VoidType() if results else real, [value.type for value in given])
    function = external(builder, kind, address_of_export, export.name)
    value = builder.call(function if results else _pure(function), given)
    return builder.load(results[result]) if results else value


def call_on_floats(builder: Any, name: str, values: list[Any]) -> Any:
    """Emit a call of the function that NumPy or `scipy.special` has under that name."""
    if name in _FROM_C:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(values))
        return builder.call(_pure(cgutils.get_or_insert_function(builder.module, kind, _FROM_C[name])), values)
    return _emit(builder, _export_on_floats(name, len(values)), values)


@cache
def _on_arrays(export: Export, result: int) -> Any:
    @emitted(lambda numbers: types.float64(numbers))
    def on_numbers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], export.inputs, strict=True)
        return _emit(builder, export, [context.cast(builder, *each) for each in given], result)

    return elementwise(on_numbers)


@cache
def special_function(name: str) -> Any:
    """The form of a ufunc in `scipy.special`, which library code may call."""
    from scipy import special

    def choose(*kinds: Any) -> Any:
        export = _export_for(name, [array_type(kind).dtype for kind in kinds])
        if export is None:
            return None
        a, b, c, d = (_on_arrays(export, result) for result in range(4))

        def four(*given: Any) -> Any:
            values = numbers_or_arrays(given, None)
            return a(*values), b(*values), c(*values), d(*values)

        def two(*given: Any) -> Any:
            values = numbers_or_arrays(given, None)
            return a(*values), b(*values)

        return {0: lambda *given: a(*numbers_or_arrays(given, None)), 2: two, 4: four}[export.pointers]

    inputs = [Parameter(f"x{i + 1}", Parameter.POSITIONAL_ONLY) for i in range(getattr(special, name).nin)]
    return Form(f"special.{name}", Signature(inputs), choose)


def _find(value: object) -> Form | None:
    name = value.__name__ if isinstance(value, np.ufunc) else ""
    is_scipys = name and getattr(sys.modules.get("scipy.special"), name, None) is value
    return special_function(name) if is_scipys and name in _exports() else None


FINDERS.append(_find)
