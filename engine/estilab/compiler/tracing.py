"""Formulas in plain NumPy, compiled for lanes by running them once on values that emit code.

Numba infers no types inside such a formula, so it compiles in a moment however long it is. A sample stands for an
array of observations. What depends on it is put off until a sum, and the rest is computed once, outside that loop.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.lib.mixins import NDArrayOperatorsMixin

from estilab.compiler import maths, samples
from estilab.compiler.lanes import LANES, MASK, REALS, llvm, splat
from estilab.compiler.library.special import call_on_floats
from estilab.compiler.memory import FLOATS, LANE_ARRAY
from estilab.compiler.options import emit_call, emitted

SAMPLE = types.NamedTuple((FLOATS, types.int64, types.int64, types.boolean), samples.Sample)
_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negative": "fneg"}
_INSTRUCTIONS |= {"bitwise_and": "and_", "bitwise_or": "or_", "invert": "not_", "where": "select"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}
_INTRINSICS = {"sqrt": "sqrt", "absolute": "fabs", "floor": "floor", "ceil": "ceil", "fma": "fmuladd"}
_ON_LANES = {"log": maths.log, "exp": maths.exp, "log1p": maths.log1p, "expm1": maths.expm1}


class _Code(NamedTuple):
    """The function that is being compiled."""

    context: Any
    builder: Any

    def call(self, function: Callable[..., Any], kinds: Sequence[types.Type], values: Sequence[Any]) -> Any:
        return emit_call(self.context, self.builder, function, kinds, values)

    def constant(self, value: Any) -> Any:
        element = ir.IntType(1)(int(value)) if isinstance(value, bool | np.bool_) else ir.DoubleType()(float(value))
        return ir.Constant(ir.VectorType(element.type, LANES), [element] * LANES)

    def emit(self, name: str, values: list[Any]) -> Any:
        """NumPy's function of that name."""
        builder = self.builder
        if name in _INSTRUCTIONS:
            return getattr(builder, _INSTRUCTIONS[name])(*values)
        if name in _COMPARISONS:
            return builder.fcmp_ordered(_COMPARISONS[name], *values)
        if name in ("minimum", "maximum"):
            return builder.select(builder.fcmp_ordered("<" if name == "minimum" else ">", *values), *values)
        if name in _INTRINSICS:
            return llvm(builder, _INTRINSICS[name], *values)
        return self.transcendental(name, values)

    def transcendental(self, name: str, values: list[Any]) -> Any:
        builder = self.builder
        if name in _ON_LANES:
            return self.call(_ON_LANES[name], [REALS], values)
        if name in ("sin", "cos"):
            return builder.extract_value(self.call(maths.sine_and_cosine, [REALS], values), int(name == "cos"))
        result = ir.Constant(values[0].type, ir.Undefined)
        for lane in map(ir.IntType(32), range(LANES)):
            numbers = [builder.extract_element(value, lane) for value in values]
            result = builder.insert_element(result, call_on_floats(builder, name, numbers), lane)
        return result


class _CodeOnFloats(_Code):
    def constant(self, value: Any) -> Any:
        return super().constant(value).constant[0]

    def transcendental(self, name: str, values: list[Any]) -> Any:
        is_llvms = name in ("log", "exp", "sin", "cos")
        return llvm(self.builder, name, *values) if is_llvms else call_on_floats(self.builder, name, values)


class Traced(NDArrayOperatorsMixin):
    """Lanes, or lanes for each observation of a sample."""

    def __init__(self, code: _Code, value: Any, sample: Any = None, operands: Sequence[Any] = ()) -> None:
        """With a `sample` and no `operands`, it is that sample. With both, `value` names the function to apply."""
        self._code, self._value, self._sample, self._operands = code, value, sample, operands

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use np.where")

    def _apply(self, name: str, *operands: Any) -> "Traced":
        sample = next((x._sample for x in operands if isinstance(x, Traced) and x._sample is not None), None)
        if sample is not None:
            return Traced(self._code, name, sample, operands)
        return Traced(self._code, self._code.emit(name, [_emitted(self._code, x) for x in operands]))

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **_: Any) -> Any:
        if not all(isinstance(x, Traced | int | float | np.generic | np.ndarray) for x in operands):
            return NotImplemented
        if function is np.power:
            base, power = operands
            return reduce(np.multiply, [base] * power) if type(power) is int else np.exp(power * np.log(base))
        return self._apply(function.__name__, *operands)

    def __array_function__(self, function: Callable[..., Any], kinds: Any, operands: Any, _: Any) -> Any:
        if not all(kind in (Traced, np.ndarray) for kind in kinds):
            return NotImplemented
        if function is np.polyval:
            return reduce(lambda total, term: self._apply("fma", total, self, term), operands[0])
        if function is np.quantile:
            share = _emitted(self._code, operands[1])
            return Traced(self._code, self._code.call(samples.quantile_of, [SAMPLE, REALS], [self._value, share]))
        return self._apply(function.__name__, *operands)

    @property
    def size(self) -> "Traced":
        builder = self._code.builder
        return Traced(
            self._code, splat(builder, builder.sitofp(builder.extract_value(self._sample, 2), ir.DoubleType()))
        )

    @property
    def first(self) -> "Traced":
        """The number at which a sample starts."""
        return Slots(self._code, self._code.builder.extract_value(self._sample, 0), False)[0]

    def sum(self) -> "Traced":
        return self.totals([self])[0]

    def mean(self) -> "Traced":
        return self.sum() / self.size

    def var(self) -> "Traced":
        return ((self - self.mean()) ** 2).mean()

    def std(self) -> "Traced":
        return self._apply("sqrt", self.var())

    def max(self) -> "Traced":
        return self._reduced([self], "maximum", -inf, samples.pooled_most)[0]

    def min(self) -> "Traced":
        return -(-self).max()

    def totals(self, terms: Sequence[Any]) -> list["Traced"]:
        """The sum of each term over this sample's observations, in one loop."""
        varying = [term for term in terms if _varies(term)]
        sums = iter(self._reduced(varying, "add", 0.0, samples.pooled))
        return [next(sums) if _varies(term) else self.size * term for term in terms]

    def write(self, terms: Sequence[Any], rows: "Traced") -> None:
        """Put each term's values in a row of the sample `rows`, whose stride leaves room for whole groups of lanes."""
        builder = self._code.builder
        start, stride = (builder.extract_value(rows._sample, i) for i in range(2))

        def body(place: Any, counts: Any, values: list[Any]) -> None:
            for i, value in enumerate(values):
                _store(builder, start, builder.add(builder.mul(stride, stride.type(i)), place), value)

        self._loop(terms, body)

    def fill(self, term: Any) -> None:
        """Overwrite this sample, which has room for whole groups of lanes."""
        builder = self._code.builder
        start, stride = (builder.extract_value(self._sample, i) for i in range(2))
        self._loop([term], lambda place, _, values: _store(builder, start, builder.mul(place, stride), values[0]))

    def _reduced(self, terms: Sequence[Any], name: str, nothing: float, pool: Callable[..., Any]) -> list["Traced"]:
        code, builder = self._code, self._code.builder
        totals = [cgutils.alloca_once_value(builder, code.constant(nothing)) for _ in terms]

        def body(place: Any, counts: Any, values: list[Any]) -> None:
            for total, value in zip(totals, values, strict=True):
                before = builder.load(total)
                builder.store(builder.select(counts, code.emit(name, [value, before]), before), total)

        self._loop(terms, body)
        return [Traced(code, code.call(pool, [SAMPLE, REALS], [self._sample, builder.load(x)])) for x in totals]

    def _loop(self, terms: Sequence[Any], body: Callable[[Any, Any, list[Any]], None]) -> None:
        """`body` gets a place, the mask of the lanes that count there, and the terms' values.

        Two places go through each operation together, since one alone would wait on its own logarithm.
        """
        code, builder, done = self._code, self._code.builder, dict[int, list[Any]]()
        count, alone = (builder.extract_value(self._sample, i) for i in (2, 3))
        step = builder.select(alone, count.type(LANES), count.type(1))

        def at(places: list[Any], term: Any) -> list[Any]:
            if not _varies(term):
                return [_emitted(code, term)] * len(places)
            if id(term) not in done and term._operands:
                operands = [at(places, operand) for operand in term._operands]
                done[id(term)] = [code.emit(term._value, list(each)) for each in zip(*operands, strict=True)]
            elif id(term) not in done:
                kinds, padding = (SAMPLE, types.int64, types.float64), ir.DoubleType()(1.0)
                done[id(term)] = [code.call(samples.read, kinds, [term._sample, place, padding]) for place in places]
            return done[id(term)]

        with cgutils.for_range_slice(builder, count.type(0), count, builder.add(step, step)) as (first, _):
            has_second = builder.icmp_signed("<", builder.add(first, step), count)
            places = [first, builder.select(has_second, builder.add(first, step), first)]
            masks = [code.call(samples.unpadded, [SAMPLE, types.int64], [self._sample, place]) for place in places]
            values = [at(places, term) for term in terms]
            for i, mask in enumerate([masks[0], builder.and_(masks[1], splat(builder, has_second))]):
                body(places[i], mask, [each[i] for each in values])


def _store(builder: Any, start: Any, place: Any, lanes: Any) -> None:
    builder.store(lanes, builder.bitcast(builder.gep(start, [place]), lanes.type.as_pointer()), align=8)


def _varies(term: Any) -> bool:
    return isinstance(term, Traced) and term._sample is not None


def _emitted(code: _Code, value: Any) -> Any:
    return value._value if isinstance(value, Traced) else code.constant(value)


class Slots:
    """An array of lanes, or of floats that are only read."""

    def __init__(self, code: _Code, pointer: Any, holds_lanes: bool) -> None:
        self._code, self._pointer, self._holds_lanes = code, pointer, holds_lanes

    def __getitem__(self, place: int) -> Traced:
        value = self._code.builder.load(cgutils.gep(self._code.builder, self._pointer, place))
        return Traced(self._code, value if self._holds_lanes else splat(self._code.builder, value))

    def __setitem__(self, place: int, value: Any) -> None:
        self._code.builder.store(_emitted(self._code, value), cgutils.gep(self._code.builder, self._pointer, place))


def _argument(code: _Code, kind: types.Type, value: Any) -> Any:
    if kind == SAMPLE:
        return Traced(code, value, value)
    if kind in (LANE_ARRAY, FLOATS):
        return Slots(code, value, kind == LANE_ARRAY)
    if isinstance(kind, types.BaseTuple):
        return [_argument(code, *pair) for pair in zip(kind, cgutils.unpack_tuple(code.builder, value), strict=True)]
    return Traced(code, code.context.cast(code.builder, value, kind, MASK if kind in (MASK, types.boolean) else REALS))


def traced(formula: Callable[..., Any]) -> Any:
    """A kernel function of one tuple, whose members are the formula's arguments. It returns lanes.

    A member may be a number, lanes, a sample, a pointer to floats or lanes, or a tuple of those.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(context, builder)
        result = formula(*_argument(code, signature.args[0], values[0]))
        return _emitted(code, 0.0 if result is None else result)

    @intrinsic
    def compiled(typer: Any, arguments: Any) -> Any:
        return REALS(arguments), emit

    return compiled


def traced_on_floats(formula: Callable[..., Any]) -> Any:
    """As `traced`, for a tuple of numbers. It returns a float."""

    @emitted(lambda numbers: types.float64(numbers))
    def compiled(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _CodeOnFloats(context, builder)
        given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
        numbers = [Traced(code, context.cast(builder, x, kind, types.float64)) for x, kind in given]
        return _emitted(code, formula(*numbers))

    return compiled
