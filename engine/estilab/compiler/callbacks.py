"""A user's function behind an address, so that a linked kernel can call it, whether it is compiled or plain Python."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils

from estilab.compiler.forms import dispatcher
from estilab.compiler.library.arguments import REAL, as_floats
from estilab.compiler.memory import Floats, Record, array_at, call, keep_alive, local_record
from estilab.compiler.options import by_type, call_type, compiled_form, emitted, inline

# Of a callback's two addresses, a start, and how many values the function gives.
Solver = Callable[[int, int, np.ndarray, int], np.ndarray]
_CALLBACK, _FLOAT = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p), np.dtype(float)


class Request(Record):
    """The callback fills `values` with the function's at `point`, and returns 0, or 1 if that raised."""

    k: int
    point: Floats
    count: int
    values: Floats


_new_request = local_record(Request)


@inline
def evaluate(function: int, context: int, point: Floats, k: int, values: Floats, count: int) -> None:
    """Where the function raises, as outside its domain, its values are NaN."""
    request = _new_request()
    request.k, request.point, request.count, request.values = k, point, count, values
    if call(function, context, request):
        for i in range(count):
            values[i] = np.nan


def flat(x: Any) -> np.ndarray:
    """A new vector of floats."""
    return as_floats(x).flatten()


@compiled_form(flat)
def _flat(x: Any) -> Any:
    return lambda x: as_floats(x).flatten()


@by_type
def _write(result: Any, request: Any) -> Any:
    def one(result: float, request: Request) -> None:
        request.values[0] = result

    def several(result: np.ndarray, request: Request) -> None:
        numbers = as_floats(result)
        if numbers.size != request.count:
            raise ValueError("the function must give as many values at every point")
        for i, value in enumerate(numbers.flat):
            request.values[i] = value

    return one if isinstance(result, REAL) else several


def _serve(f: Any, args: tuple[object, ...], request: Request) -> None:
    _write(f(flat(carray(request.point, request.k)), *args), request)


@emitted(lambda f, args: _typed(f, args))
def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of a new function, and of what it needs, which lasts as long as the caller."""
    word, inner = ir.IntType(64), call_type(dispatcher(_serve), *signature.args, Request.one)
    served = dispatcher(_serve).overloads[inner.args]
    context.add_linking_libs([served.library])
    held = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values))
    kind = ir.FunctionType(word, [word, context.get_value_type(Request.one)])
    function = ir.Function(builder.module, kind, builder.module.get_unique_name("callback"))
    function.linkage, own = "internal", ir.IRBuilder(function.append_basic_block())
    given = [*cgutils.unpack_tuple(own, own.load(own.inttoptr(function.args[0], held.type))), function.args[1]]
    callee = context.declare_function(builder.module, served.fndesc)
    status, _ = context.call_conv.call_function(own, callee, inner.return_type, inner.args, given)
    own.ret(own.zext(status.is_error, word))
    return context.make_tuple(builder, signature.return_type, [builder.ptrtoint(x, word) for x in (function, held)])


def _typed(f: Any, args: Any) -> Any:
    call_type(dispatcher(_serve), f, args, Request.one)
    return types.UniTuple(types.int64, 2)(f, args)


def calling_back(solver: Solver) -> Callable[[Any, Any, Any], np.ndarray]:
    """A function, of Python and of kernels, that runs a linked solver on f(point, *args) from a start.

    It first calls f at the start, so that a mistake in f raises as it would anywhere.
    """

    def solve(f: Any, start: Any, args: Any) -> np.ndarray:
        args, errors = args if isinstance(args, tuple) else (args,), list[BaseException]()

        def serve(_: int, address: int) -> int:
            k, point, count, values = array_at(address, 1, Request.dtype).item()
            try:
                if not errors:
                    result = flat(f(array_at(point, k, _FLOAT).copy(), *args))
                    array_at(values, count, _FLOAT)[:] = result.reshape(count)
            except (ArithmeticError, ValueError):
                return 1
            except BaseException as error:  # it cannot cross compiled code
                errors.append(error)
            return len(errors)

        count, callback = flat(f(flat(start), *args)).size, _CALLBACK(serve)
        with np.errstate(all="ignore"):
            numbers = solver(ctypes.cast(callback, ctypes.c_void_p).value or 0, 0, flat(start), count)
        if errors:
            raise errors[0]
        return numbers

    def compiled(f: Any, start: Any, args: tuple[object, ...]) -> np.ndarray:
        function, context = _addresses(f, args)
        numbers = solver(function, context, flat(start), as_floats(f(flat(start), *args)).size)
        keep_alive(args)
        keep_alive(f)
        return numbers

    @compiled_form(solve)
    def choose(f: Any, start: Any, args: Any) -> Any:
        return compiled if isinstance(args, types.BaseTuple) else lambda f, start, args: solve(f, start, (args,))

    return solve
