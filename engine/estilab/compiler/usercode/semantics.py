"""The compiler for users' code: Numba's, made to follow Python where it would silently go another way.

What raises in Python raises here. Whole numbers that outgrow 64 bits end the attempt, and the run is refused.
Other Numba code in the process is left as it is.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, ir, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass

from estilab.compiler import inline, jitable, leave_if
from estilab.compiler.library import catalogue  # noqa: F401  (it registers the forms)
from estilab.compiler.usercode.closures import HandOnClosures, InlineClosures, ReadCaptured
from estilab.compiler.usercode.rewrites import CheckAssigned, RealPowers
from estilab.compiler.usercode.substitution import Substitute

_ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc)
_DIVISIONS = (operator.truediv, operator.itruediv, operator.floordiv, operator.ifloordiv, operator.mod, operator.imod)


@inline
def _check_length(length: int, expected: int) -> None:
    if length != expected:
        raise IndexError("a boolean index does not match the indexed array")


@inline
def _check_places(places: np.ndarray, length: int) -> None:
    for place in places.flat:
        if not -length <= place < length:
            raise IndexError("an index is out of bounds")


@inline
def _extent(array: np.ndarray) -> tuple[int, int]:
    """The addresses of its first and last elements in memory."""
    low = high = int(np.int64(array.ctypes.data))
    for axis in range(array.ndim):
        span = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(span, 0), high + max(span, 0)
    return low, high


@jitable
def _overlaps(target: np.ndarray, operand: np.ndarray) -> bool:
    """For an operation in place. It raises where the shapes do not suit that."""
    for axis in range(1, operand.ndim + 1):
        if axis > target.ndim or operand.shape[-axis] not in (1, target.shape[-axis]):
            raise ValueError("an operand cannot be broadcast to the array that is changed in place")
    (low, high), (other_low, other_high) = _extent(target), _extent(operand)
    return low <= other_high and other_low <= high


@jitable
def _apart(target: np.ndarray, operand: np.ndarray) -> np.ndarray:
    return operand.copy() if _overlaps(target, operand) else operand


def _is_array_of(kind: Any, element: type) -> bool:
    return isinstance(kind, types.Array) and isinstance(kind.dtype, element)


def _axes_taken(kind: Any) -> int:
    """By one member of an index."""
    if _is_array_of(kind, types.Boolean):
        return kind.ndim
    return 0 if kind in (types.none, types.ellipsis) else 1


class _Lower(lowering.Lower):
    def _call(self, function: Any, kinds: list[Any], values: list[Any]) -> Any:
        typing = self.context.typing_context
        callee = typing.resolve_value_type(function)
        emit = self.context.get_function(callee, callee.get_call_type(typing, tuple(kinds), {}))
        return emit(self.builder, values, self.loc)

    def _raise_if(self, condition: Any, kind: type[Exception], text: str) -> None:
        with self.builder.if_then(condition, likely=False):
            self.return_exception(kind, (text,), self.loc)

    def _as(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _is_finite(self, x: Any) -> Any:
        return self.builder.fcmp_ordered("==", self.builder.fsub(x, x), x.type(0))

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.SetItem):
            self._check_index(statement.target, statement.index)
        elif isinstance(statement, ir.Assign) and getattr(statement.value, "op", None) == "getitem":
            self._check_index(statement.value.value, statement.value.index)
        super().lower_inst(statement)

    def _in_place(self, result: Any, expression: Any, operation: Any) -> Any:
        """As in `x[1:] -= x[:-1]`, where NumPy reads the whole operand before it writes."""
        kinds = [self.typeof(operand.name) for operand in (expression.lhs, expression.rhs)]
        target, operand = (self.loadvar(operand.name) for operand in (expression.lhs, expression.rhs))
        typing = self.context.typing_context
        kind = typing.resolve_function_type(typing.resolve_value_type(_apart), tuple(kinds), {}).return_type
        apart, function = self._call(_apart, kinds, [target, operand]), typing.resolve_value_type(operation)
        signature = function.get_call_type(typing, (kinds[0], kind), {})
        value = self.context.get_function(function, signature)(self.builder, (target, apart))
        self.decref(kind, apart)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def _check_index(self, array: Any, index: Any) -> None:
        """Numba checks neither a mask's length nor, in every case, the places in an array of indexes."""
        kind, index_kind, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        several = isinstance(index_kind, types.BaseTuple)
        members = list(index_kind) if several else [index_kind]
        if not isinstance(kind, types.Array) or not any(isinstance(member, types.Array) for member in members):
            return

        def shape(kind: Any, value: Any) -> list[Any]:
            return cgutils.unpack_tuple(builder, self.context.make_array(kind)(self.context, builder, value).shape)

        lengths, axis = shape(kind, self.loadvar(array.name)), 0
        values = cgutils.unpack_tuple(builder, self.loadvar(index.name)) if several else [self.loadvar(index.name)]
        for member, value in zip(members, values, strict=True):
            if _is_array_of(member, types.Boolean):
                for pair in zip(shape(member, value), lengths[axis:], strict=False):
                    self._call(_check_length, [types.intp] * 2, list(pair))
            elif _is_array_of(member, types.Integer):
                self._call(_check_places, [member, types.intp], [value, lengths[axis]])
            axis += kind.ndim - sum(map(_axes_taken, members)) if member == types.ellipsis else _axes_taken(member)

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        if expression.op == "inplace_binop" and all(isinstance(k, types.Array) and k.ndim for k in signature.args):
            return self._in_place(result, expression, operation)
        if signature.return_type == types.int64 and all(kind == types.int64 for kind in signature.args):
            operands = self._as(expression.lhs, types.int64), self._as(expression.rhs, types.int64)
            self._check_integers(expression.immutable_fn if expression.op == "inplace_binop" else operation, *operands)
        divides = expression.fn in _DIVISIONS and signature.return_type == types.float64
        if divides and self._is_pythons(expression.lhs, set()) and self._is_pythons(expression.rhs, set()):
            divisor = self._as(expression.rhs, types.float64)
            is_zero = self.builder.fcmp_ordered("==", divisor, divisor.type(0))
            self._raise_if(is_zero, ZeroDivisionError, "division by zero")
        return super().lower_binop(result, expression, operation)

    def _is_pythons(self, source: Any, seen: set[str]) -> bool:
        """Whether a number is surely one of Python's own, which raise on division by zero, and not NumPy's."""
        if isinstance(source, ir.Var):
            if source.name in seen:
                return True
            seen.add(source.name)
            definitions = self.func_ir._definitions.get(source.name, [None])
            return all(self._is_pythons(definition, seen) for definition in definitions)
        if isinstance(source, ir.Const | ir.Global | ir.FreeVar):
            return type(source.value) in (int, float, bool)
        if isinstance(source, ir.Arg):  # a helper may be given either kind
            is_number = isinstance(self.fndesc.argtypes[source.index], types.Number)
            return is_number and getattr(self.func_ir.func_id.func, "gets_parameters", False)
        if not isinstance(source, ir.Expr):
            return False
        if source.op == "call":
            key = getattr(self.typeof(source.func.name), "typing_key", None)
            return key in (len, int, float) or getattr(key, "__module__", None) == "math"
        if source.op == "phi":
            return all(self._is_pythons(v, seen) for v in source.incoming_values if v is not ir.UNDEFINED)
        is_arithmetic = source.op in ("binop", "inplace_binop", "unary")
        return is_arithmetic and all(self._is_pythons(v, seen) for v in source.list_vars())

    def _check_integers(self, operation: Any, a: Any, b: Any) -> None:
        builder, real = self.builder, llvm.DoubleType()
        with_overflow = {getattr(operator, n): getattr(builder, f"s{n}_with_overflow") for n in ("add", "sub", "mul")}
        if operation in with_overflow:
            leave_if(self.context, builder, builder.extract_value(with_overflow[operation](a, b), 1))
        elif operation in (operator.floordiv, operator.mod):
            self._raise_if(cgutils.is_null(builder, b), ZeroDivisionError, "integer division by zero")
        elif operation in (operator.pow, operator.lshift):
            fits = _power_fits if operation is operator.pow else _shift_fits
            operands = [builder.sitofp(a, real), builder.sitofp(b, real)]
            leave_if(self.context, builder, builder.not_(self._call(fits, [types.float64] * 2, operands)))

    def _lower_call_normal(self, function: Any, call: Any, signature: Any) -> Any:
        key, given = getattr(function, "typing_key", None), call.args
        if call.kws or call.vararg or signature.recvr or not given:
            return super()._lower_call_normal(function, call, signature)
        kinds = [self.typeof(variable.name) for variable in given]
        if key in _ROUNDINGS and len(given) == 1 and isinstance(kinds[0], types.Float):
            self._check_rounding(self._as(given[0], types.float64))
        if key is pow and signature.args == (types.int64, types.int64):
            self._check_integers(operator.pow, *(self._as(variable, types.int64) for variable in given))
        result = super()._lower_call_normal(function, call, signature)
        real = isinstance(signature.return_type, types.Float) and all(isinstance(k, types.Number) for k in kinds)
        if real and getattr(key, "__module__", None) == "math":
            self._check_domain([self._as(variable, types.float64) for variable in given], result)
        return result

    def _check_rounding(self, x: Any) -> None:
        builder = self.builder
        self._raise_if(builder.not_(self._is_finite(x)), ValueError, "cannot convert NaN or infinity to an integer")
        too_large = builder.fcmp_ordered(">=", x, x.type(2.0**63)), builder.fcmp_ordered("<", x, x.type(-(2.0**63)))
        leave_if(self.context, builder, builder.or_(*too_large))

    def _check_domain(self, arguments: list[Any], result: Any) -> None:
        """The module `math` raises where finite arguments have no finite result."""
        refused = self.builder.not_(self._is_finite(result))
        for argument in arguments:
            refused = self.builder.and_(refused, self._is_finite(argument))
        self._raise_if(refused, ValueError, "math domain or range error")


@inline
def _power_fits(base: float, exponent: float) -> bool:
    if abs(base) == 1:
        return True
    return exponent >= 0 and abs(base * base if exponent == 2 else base**exponent) < 2.0**63


@inline
def _shift_fits(number: float, places: float) -> bool:
    return 0 <= places < 64 and abs(number) * 2.0**places < 2.0**63


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "estilab_lowering"
    lowering_class = _Lower


class LikePython(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(CheckAssigned, untyped_passes.IRProcessing)
        pipeline.add_pass_after(ReadCaptured, untyped_passes.IRProcessing)  # so before that one
        pipeline.add_pass_after(RealPowers, untyped_passes.InlineClosureLikes)
        pipeline.add_pass_after(HandOnClosures, untyped_passes.RewriteDynamicRaises)
        pipeline.add_pass_after(Substitute, HandOnClosures)
        ours = {typed_passes.NativeLowering: _Lowering, untyped_passes.InlineClosureLikes: InlineClosures}
        pipeline.passes = [(ours.get(step, step), text) for step, text in pipeline.passes]
        pipeline.finalize()
        return [pipeline]
