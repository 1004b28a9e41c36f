"""Calls that Numba cannot spell: of code that may fail, of SciPy's, and with arguments that are fetched by kind."""

import ctypes
import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.callconv import PICKLE_BUF_IDX, PICKLE_BUFSZ_IDX
from numba.extending import intrinsic

from estilab.compiler.options import emitted

RETURNED, EXCEPTION, BEYOND_INTEGERS = range(3)
_ERROR_CODE = ir.IntType(32)(BEYOND_INTEGERS)  # Numba's exceptions have the code 1, and callers pass any code on


def leave_if(context: Any, builder: Any, condition: Any) -> None:
    """Emit code that ends the attempt with BEYOND_INTEGERS."""
    with builder.if_then(condition, likely=False):
        context.call_conv.set_static_user_exc(builder, OverflowError, ("the result is no 64-bit integer",))
        builder.ret(_ERROR_CODE)


@intrinsic
def attempt(typer: Any, function: Any, arguments: Any, exception: Any) -> Any:
    """Call a dispatcher on a tuple of arguments, and return how that ended. Its result is dropped.

    If it raises, the two words at `exception` get the address and the length of a pickle, for `exception_text`.
    """
    form = function.get_call_type(typer, tuple(arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = function.dispatcher.overloads[form.args]
        context.add_linking_libs([compiled.library])
        callee = context.declare_function(builder.module, compiled.fndesc)
        given = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        status, _ = context.call_conv.call_function(builder, callee, form.return_type, form.args, given)
        word = ir.IntType(64)
        with builder.if_then(status.is_error, likely=False):
            builder.store(word(0), cgutils.gep(builder, values[2], 1))
        with builder.if_then(status.is_user_exc, likely=False):
            info = builder.load(status.excinfoptr)
            builder.store(builder.ptrtoint(builder.extract_value(info, PICKLE_BUF_IDX), word), values[2])
            length = builder.zext(builder.extract_value(info, PICKLE_BUFSZ_IDX), word)
            builder.store(length, cgutils.gep(builder, values[2], 1))
        overflowed = builder.icmp_signed("==", status.code, _ERROR_CODE)
        failure = builder.select(overflowed, word(BEYOND_INTEGERS), word(EXCEPTION))
        return builder.select(status.is_ok, word(RETURNED), failure)

    return types.int64(function, arguments, exception), emit


@lru_cache(maxsize=1024)
def exception_text(place: int, length: int) -> str:
    """Only a constant message is in the pickle."""
    if not length:
        return "an exception"
    kind, arguments, _ = pickle.loads(ctypes.string_at(place, length))
    texts = [argument for argument in arguments or () if isinstance(argument, str)]
    return ": ".join([kind.__name__, *texts[:1]])


@emitted(lambda function, a, b: types.float64(types.int64, types.float64, types.float64))
def call_scipy(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The function of two floats that `scipy.special.cython_special` exports at an address."""
    kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), ir.DoubleType(), ir.IntType(32)])
    return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [*values[1:], ir.IntType(32)(0)])


def tuple_from(functions: Sequence[Callable[..., Any]], kind: type | None) -> Any:
    """A kernel function that gives its one argument to each function, and makes a tuple, perhaps a named one."""

    @intrinsic
    def gathered(typer: Any, argument: Any) -> Any:
        callees = list(map(typer.resolve_value_type, functions))
        forms = [callee.get_call_type(typer, (argument,), {}) for callee in callees]
        result = types.BaseTuple.from_types([form.return_type for form in forms], kind)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            items = [context.get_function(*pair)(builder, values) for pair in zip(callees, forms, strict=True)]
            return context.make_tuple(builder, result, items)

        return result(argument), emit

    return gathered


class Reader(NamedTuple):
    result: types.Type
    read: Callable[..., Any]  # of the block, the argument's slot, and the trial's place
    by_trial: bool = False


def _read(context: Any, builder: Any, reader: Reader, number: int, signature: Any, values: Any) -> Any:
    form, slot = reader.result(signature.args[0], types.int64, types.int64), cgutils.gep(builder, values[1], number)
    compiled = context.compile_subroutine(builder, reader.read, form)
    return context.call_internal(builder, compiled.fndesc, form, [values[0], builder.load(slot), values[2]])


def fetch(readers: Sequence[Reader | None]) -> Any:
    """A kernel function of (block, slots, place, given) that returns arguments: `given` where there is no reader."""

    @intrinsic
    def read(typer: Any, block: Any, slots: Any, at: Any, given: Any) -> Any:
        result = types.Tuple([reader.result if reader else given for reader in readers])

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for _ in range(readers.count(None)):
                context.nrt.incref(builder, given, values[3])
            emit = partial(_read, context, builder, signature=signature, values=values)
            items = [emit(reader, i) if reader else values[3] for i, reader in enumerate(readers)]
            return context.make_tuple(builder, result, items)

        return result(block, slots, types.int64, given), emit

    return read


def fetch_again(readers: Sequence[Reader | None]) -> Any:
    """As `fetch`, given earlier arguments: it keeps the cell's, so that a loop can hoist what follows from them."""

    @emitted(lambda block, slots, at, earlier: earlier(block, slots, types.int64, earlier))
    def reread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[3]
        for i, reader in enumerate(readers):
            if reader and reader.by_trial:
                result = builder.insert_value(result, _read(context, builder, reader, i, signature, values), i)
        return result

    return reread
