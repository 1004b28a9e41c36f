"""Calling users' compiled code, which may raise, or reach a whole number that only Python can hold."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

RETURNED, EXCEPTION, BEYOND_INTEGERS = range(3)
_ERROR_CODE = ir.IntType(32)(BEYOND_INTEGERS)  # Numba's exceptions have the code 1, and callers pass any code on


def leave_if(context: Any, builder: Any, condition: Any) -> None:
    """Emit code that ends the attempt with BEYOND_INTEGERS."""
    with builder.if_then(condition, likely=False):
        context.call_conv.set_static_user_exc(builder, OverflowError, ("the result is no 64-bit integer",))
        builder.ret(_ERROR_CODE)


@intrinsic
def attempt(typer: Any, function: Any, arguments: Any) -> Any:
    """Call a dispatcher on a tuple of arguments, and return how that ended. Its result is dropped."""
    form = function.get_call_type(typer, tuple(arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = function.dispatcher.overloads[form.args]
        context.add_linking_libs([compiled.library])
        callee = context.declare_function(builder.module, compiled.fndesc)
        given = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        status, _ = context.call_conv.call_function(builder, callee, form.return_type, form.args, given)
        word = ir.IntType(64)
        overflowed = builder.icmp_signed("==", status.code, _ERROR_CODE)
        failure = builder.select(overflowed, word(BEYOND_INTEGERS), word(EXCEPTION))
        return builder.select(status.is_ok, word(RETURNED), failure)

    return types.int64(function, arguments), emit
