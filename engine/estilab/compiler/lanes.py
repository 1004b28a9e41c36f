"""SIMD lanes: Numba types over LLVM vectors, with ordinary arithmetic.

A lane is a float64, a 64-bit word or a truth value. Scalars spread over all lanes. Each function
with a NumPy body here also works on scalars in kernels and on arrays in Python, so that one formula
serves simulation, exact enumeration and real data.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast

from estilab.compiler.options import builtin, emitted, held_as, processor


class Lanes(float):
    """For type checkers. Lanes take part in arithmetic as floats do, but they also compare and mask lane by lane."""

    def _with(self, other: object = None) -> "Lanes":
        raise TypeError("lanes exist only in compiled code")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __neg__ = _with
    __and__ = __rand__ = __or__ = __xor__ = __lshift__ = __rshift__ = __invert__ = __abs__ = __getitem__ = _with
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _with  # type: ignore[assignment]


# Two registers' worth hides the latency of a stream's recurrence. No trial depends on the width.
LANES = 16 if "+avx512f" in processor()[2] else 8
MAX_LANES = 16

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ELEMENTS = {types.float64: ir.DoubleType(), types.uint64: _I64, types.boolean: ir.IntType(1)}


class LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number | types.Boolean) else None


REALS, WORDS, MASK = map(LanesType, _ELEMENTS)
held_as(LanesType, lambda manager, kind: ir.VectorType(_ELEMENTS[kind.element], LANES))


def splat(builder: Any, value: Any, count: int = LANES) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(vector, value, _I32(0))
    return builder.shuffle_vector(first, vector, ir.Constant(ir.VectorType(_I32, count), None))


@lower_cast(types.Number, LanesType)
@lower_cast(types.Boolean, LanesType)
@lower_cast(types.IntegerLiteral, LanesType)
@lower_cast(types.BooleanLiteral, LanesType)
def _spread(context: Any, builder: Any, source: Any, target: LanesType, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, target.element))


def llvm(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    """Call an LLVM intrinsic that is overloaded on its first argument's type."""
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    signature = ir.FunctionType(result or kind, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), values)


def _common(arguments: Any) -> Any:
    return next((kind for kind in arguments if isinstance(kind, LanesType)), None)


def _extend(function: Any, signature: Callable[..., Any], emit: Callable[..., Any], *patterns: Any) -> None:
    """`emit` takes the builder, the last argument's type, and the values."""
    builtin(function, signature, lambda _, builder, form, values: emit(builder, form.args[-1], *values), *patterns)


def _operator(name: str, on_reals: str | None, on_words: str | None) -> None:
    def signature(a: Any, b: Any) -> Any:
        kind = _common((a, b))
        if kind and (on_reals if kind == REALS else on_words):
            return kind(kind, kind) if all(x == kind or not isinstance(x, LanesType) for x in (a, b)) else None
        return None

    def emit(builder: Any, kind: Any, a: Any, b: Any) -> Any:
        return getattr(builder, str(on_reals if kind == REALS else on_words))(a, b)

    for function in (getattr(operator, name), getattr(operator, "i" + name.rstrip("_"))):
        _extend(function, signature, emit, (LanesType, LanesType))


def _comparison(function: Any, symbol: str) -> None:
    def signature(a: Any, b: Any) -> Any:
        kind = _common((a, b))
        return MASK(kind, kind) if kind else None

    def emit(builder: Any, kind: Any, a: Any, b: Any) -> Any:
        if kind != REALS:
            return builder.icmp_unsigned(symbol, a, b)
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)

    _extend(function, signature, emit, (LanesType, LanesType))


def _unary(function: Any, emit: Callable[..., Any]) -> None:
    _extend(function, lambda x: x(x) if isinstance(x, LanesType) else None, emit, (LanesType,))


for _name in ("add", "sub", "mul"):
    _operator(_name, f"f{_name}", _name)
_operator("truediv", "fdiv", None)
for _name, _instruction in {"and_": "and_", "or_": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"}.items():
    _operator(_name, None, _instruction)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(getattr(operator, _name), _symbol)
_unary(operator.neg, lambda builder, kind, x: builder.fneg(x))
_unary(operator.invert, lambda builder, kind, x: builder.xor(x, splat(builder, x.type.element(-1))))
_unary(abs, lambda builder, kind, x: llvm(builder, "fabs", x))
_extend(
    operator.getitem,
    lambda x, i: x.element(x, types.intp) if isinstance(x, LanesType) else None,
    lambda builder, kind, x, i: builder.extract_element(x, i),
    (LanesType, types.Integer),
)


def _elementwise(function: Callable[..., Any], emit: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function of arrays a compiled form, on lanes if any argument is lanes, else on floats."""

    def signature(*arguments: Any) -> Any:
        kind = _common(arguments) or types.float64
        return kind(*[kind] * len(arguments))

    _extend(function, signature, lambda builder, kind, *values: emit(builder, *values))
    return function


def _choose(symbol: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


sqrt = _elementwise(lambda x: np.sqrt(x), lambda builder, x: llvm(builder, "sqrt", x))
floor = _elementwise(lambda x: np.floor(x), lambda builder, x: llvm(builder, "floor", x))
fma = _elementwise(lambda a, b, c: a * b + c, lambda builder, *terms: llvm(builder, "fmuladd", *terms))
minimum = _elementwise(lambda a, b: np.where(a < b, a, b), partial(_choose, "<"))  # each is b if either is NaN
maximum = _elementwise(lambda a, b: np.where(a > b, a, b), partial(_choose, ">"))


def where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)


def _where_signature(condition: Any, a: Any, b: Any) -> Any:
    kind = _common((a, b)) or (REALS if condition == MASK else types.float64)
    return kind(MASK if condition == MASK else types.boolean, kind, kind)


_extend(where, _where_signature, lambda builder, kind, *values: builder.select(*values), (types.Any,) * 3)


@emitted(lambda x, coefficients: x(x, coefficients))
def polynomial(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """c₀ + c₁x + c₂x² + …. The terms after the first go by Horner's rule in x², as two chains that run side by side."""

    def horner(at: Any, terms: list[Any]) -> Any:
        return reduce(lambda total, term: llvm(builder, "fmuladd", total, at, term), terms[::-1])

    kind, coefficients = signature.return_type, cgutils.unpack_tuple(builder, values[1])
    terms = [context.cast(builder, c, types.float64, kind) for c in coefficients]
    square = builder.fmul(values[0], values[0])
    return horner(values[0], [terms[0], horner(square, terms[1::2]), horner(square, terms[2::2])])


def _primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    """A function of kernels alone, with one signature."""

    def function(*arguments: Any) -> Any:
        raise TypeError("lanes exist only in compiled code")

    _extend(function, lambda *_: signature, lambda builder, kind, *values: emit(builder, *values))
    return function


def _mask_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), _I64)


def _fold(builder: Any, x: Any, join: Callable[[Any, Any], Any]) -> Any:
    while x.type.count > 1:
        half = x.type.count // 2
        low, high = (ir.Constant(ir.VectorType(_I32, half), list(range(i, i + half))) for i in (0, half))
        x = join(builder.shuffle_vector(x, x, low), builder.shuffle_vector(x, x, high))
    return builder.extract_element(x, _I32(0))


def _multiply_halves(builder: Any, a: Any, b: Any) -> Any:
    low = splat(builder, _I64(0xFFFFFFFF))
    return builder.mul(builder.and_(a, low), builder.and_(b, low))


_DOUBLES, _INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_I64, LANES)

reals = _primitive(REALS(REALS), lambda builder, x: x)  # spreads a scalar
words = _primitive(WORDS(WORDS), lambda builder, x: x)
as_reals = _primitive(REALS(WORDS), lambda builder, x: builder.bitcast(x, _DOUBLES))  # the same bits
as_words = _primitive(WORDS(REALS), lambda builder, x: builder.bitcast(x, _INTEGERS))
popcount = _primitive(WORDS(WORDS), lambda builder, x: llvm(builder, "ctpop", x))
multiply_halves = _primitive(WORDS(WORDS, WORDS), _multiply_halves)  # the product of the low 32 bits
total = _primitive(types.float64(REALS), lambda builder, x: _fold(builder, x, builder.fadd))
greatest = _primitive(types.float64(REALS), lambda builder, x: _fold(builder, x, partial(_choose, ">", builder)))
mask_bits = _primitive(types.int64(MASK), _mask_bits)
count = _primitive(types.int64(MASK), lambda builder, x: llvm(builder, "ctpop", _mask_bits(builder, x)))
any_lane = _primitive(types.boolean(MASK), lambda builder, x: cgutils.is_not_null(builder, _mask_bits(builder, x)))
every_lane = _primitive(MASK(MASK), lambda builder, x: x)
lane_numbers = _primitive(  # first, first + 1, …
    WORDS(WORDS), lambda builder, first: builder.add(first, ir.Constant(_INTEGERS, list(range(LANES))))
)
