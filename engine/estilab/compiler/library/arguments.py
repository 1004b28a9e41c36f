"""Arguments as people give them: lists for arrays, whole numbers for floats, text for options, arrays for numbers."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.cpython.unicode import _get_code_point
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.np import arrayobj, npyimpl, numpy_support

from estilab.compiler.lending import present
from estilab.compiler.options import builtin, by_type, call_type, compiled_form, emit_call, emitted, inline, jitable
from estilab.errors import InputError

NUMBER, REAL = types.Number | types.Boolean, types.Integer | types.Float | types.Boolean
_FNV_PRIME = 0x100000001B3


def is_none(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def each(function: Callable[..., Any]) -> Any:
    """A kernel function of a tuple or a list, and one more argument. It gives each item to `function`, with that."""

    def typed(items: Any, extra: Any) -> Any:
        return types.Tuple([call_type(function, item, extra).return_type for item in items])(items, extra)

    @emitted(typed)
    def of_tuple(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (kinds, extra), items = signature.args, []
        for i, kind in enumerate(kinds):
            items.append(
                emit_call(context, builder, function, [kind, extra], [builder.extract_value(values[0], i), values[1]])
            )
        return context.make_tuple(builder, signature.return_type, items)

    @by_type
    def mapped(items: Any, extra: Any) -> Any:
        if isinstance(items, types.BaseTuple):
            return lambda items, extra: of_tuple(items, extra)
        return lambda items, extra: [function(item, extra) for item in items]

    return mapped


@inline
def axis_of(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError("axis is out of bounds for the array")
    return axis % ndim


@inline
def split_at(shape: tuple[int, ...], axis: int) -> tuple[int, int]:
    """How many elements lie along the axes before that one, and along those after it."""
    outer = inner = 1
    for i in range(len(shape)):
        outer, inner = outer * (shape[i] if i < axis else 1), inner * (shape[i] if i > axis else 1)
    return outer, inner


@emitted(lambda array: array.copy(readonly=True)(array.copy(readonly=True)))
def _read_only(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return impl_ret_borrowed(context, builder, signature.return_type, values[0])


@emitted(lambda array: array.copy(ndim=1)(array))
def _as_one_line(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    old, new = context.make_array(signature.args[0])(context, builder, values[0]), signature.return_type
    line = context.make_array(new)(context, builder)
    arrayobj.populate_array(line, old.data, [old.nitems], [old.itemsize], old.itemsize, old.meminfo)
    return impl_ret_borrowed(context, builder, new, line._getvalue())


@by_type
def raveled(array: Any) -> Any:
    """Numba's `ravel` calls a general reshape even for a vector, which takes longer than a short mean."""
    return (lambda array: _as_one_line(array)) if array.layout == "C" else lambda array: array.ravel()


@by_type
def _contiguous_as(array: Any, dtype: Any) -> Any:
    """So that all the items have one type."""
    if array.dtype != dtype.dtype:
        return lambda array, dtype: _read_only(np.ascontiguousarray(array.astype(dtype)))
    if array.layout != "C":
        return lambda array, dtype: _read_only(array.copy())
    return lambda array, dtype: _read_only(array)


_each_contiguous = each(_contiguous_as)


@jitable
def _joined_alike(arrays: Any, axis: int) -> np.ndarray:
    if len(arrays) == 0:
        raise ValueError("there must be at least one array to join")
    first, length = arrays[0], 0
    axis = axis_of(axis, first.ndim)
    for array in arrays:
        if tuple_setitem(array.shape, axis, 0) != tuple_setitem(first.shape, axis, 0):
            raise ValueError(
                "the arrays to be joined must have one shape, but for the axis along which they are joined"
            )
        length += array.shape[axis]
    result = np.empty(tuple_setitem(first.shape, axis, length), first.dtype)
    (outer, inner), flat, start = split_at(result.shape, axis), raveled(result), 0
    for array in arrays:
        source, width = raveled(array), array.shape[axis] * inner
        for i in range(outer):
            for j in range(width):
                flat[np.uint64(start + i * length * inner + j)] = source[np.uint64(i * width + j)]
        start += width
    return result


@by_type
def joined(arrays: Any, axis: Any) -> Any:
    """np.concatenate, of a tuple or a list of arrays."""
    kinds = list(arrays) if isinstance(arrays, types.BaseTuple) else [arrays.dtype]
    dtype = np.result_type(*(numpy_support.as_dtype(kind.dtype) for kind in kinds))
    return lambda arrays, axis: _joined_alike(_each_contiguous(arrays, dtype), axis)


def _holds_arrays(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_arrays, kind))
    return isinstance(kind, types.Array) or isinstance(kind, types.List) and _holds_arrays(kind.dtype)


@by_type
def as_array(x: Any) -> Any:
    if isinstance(x, types.Array):
        return lambda x: x
    if _holds_arrays(x):
        return lambda x: joined(with_new_axis(x, 0), 0)
    return (lambda x: np.array(x)) if isinstance(x, NUMBER | types.List | types.BaseTuple) else None


with_new_axis = each(inline(lambda item, axis: np.expand_dims(as_array(item), axis)))


def array_type(kind: Any) -> Any:
    return kind if isinstance(kind, types.Array) else call_type(as_array, kind).return_type


@by_type
def number_or_array(x: Any) -> Any:
    return (lambda x: x) if isinstance(x, NUMBER | types.NoneType) else lambda x: as_array(x)


def as_floats(x: Any) -> Any:
    """An array of float64, in which whatever is masked is NaN. None stays None."""
    if x is None:
        return None
    if np.iscomplexobj(x):
        raise InputError("the numbers must be real, not complex")
    return (
        np.ma.filled(x.astype(float), np.nan) if np.ma.isMA(x) else np.require(np.asarray(x, float), requirements="A")
    )


@compiled_form(as_floats)
def _as_floats(x: Any) -> Any:
    if isinstance(x, types.Optional):
        return lambda x: None if x is None else as_floats(present(x))
    if is_none(x) or getattr(x, "dtype", None) == types.float64 and isinstance(x, types.Array):
        return lambda x: x
    return (lambda x: as_array(x).astype(np.float64)) if isinstance(array_type(x).dtype, REAL) else None


@inline
def _code_of(text: str) -> np.uint64:
    """The Fowler–Noll–Vo hash. Numba's comparison of texts takes a second to compile."""
    code = np.uint64(1)
    for i in range(text._length):  # type: ignore[attr-defined]
        code = (code ^ np.uint64(_get_code_point(text, i))) * np.uint64(_FNV_PRIME)
    return code


def option(name: str, *choices: str) -> Callable[[Any], int]:
    """A function, of Python and of kernels, that gives a text's place among the choices. None has the place −1."""
    complaint = f"{name} must be {', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
    codes = [1] * len(choices)
    for i, choice in enumerate(choices):
        for letter in choice:
            codes[i] = (codes[i] ^ ord(letter)) * _FNV_PRIME % 2**64
    known = tuple(map(np.uint64, codes))

    def place(text: Any) -> int:
        if text is not None and text not in choices:
            raise InputError(f"{complaint}, not {text!r}")
        return -1 if text is None else choices.index(text)

    def compiled(text: str) -> int:
        code = _code_of(text)
        for i in range(len(known)):
            if code == known[i]:
                return i
        raise ValueError(complaint)

    def choose(text: Any) -> Any:
        if is_none(text) or getattr(text, "literal_value", None) in choices:
            found = place(getattr(text, "literal_value", None))
            return lambda text: found
        return compiled

    compiled_form(place, literal=True)(choose)
    return place


def elementwise(function: Any) -> Any:
    """A kernel function of numbers or arrays, which broadcast. `function` takes a tuple of numbers, and gives one."""

    def applied(*values: Any) -> Any:
        raise TypeError("it exists only in compiled code")

    def typed(*given: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in given]
        result = call_type(function, types.Tuple([getattr(kind, "dtype", kind) for kind in kinds])).return_type
        ndim = max(getattr(kind, "ndim", 0) for kind in kinds)
        return (types.Array(result, ndim, "C") if ndim else result)(*kinds)

    class Element(npyimpl._Kernel):
        def generate(self, *numbers: Any) -> Any:
            kind = types.Tuple(self.outer_sig.args)
            return emit_call(
                self.context, self.builder, function, [kind], [self.context.make_tuple(self.builder, kind, numbers)]
            )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ufunc = SimpleNamespace(nin=len(values), nout=1, __name__="elementwise")
        return npyimpl.numpy_ufunc_kernel(context, builder, signature, values, ufunc, Element)

    builtin(applied, typed, emit)
    return applied


numbers_or_arrays = each(inline(lambda item, _: number_or_array(item)))
