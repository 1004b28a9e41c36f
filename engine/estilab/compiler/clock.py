"""Python's `perf_counter_ns` in kernels. It needs no lock."""

import ctypes
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from estilab.compiler.options import emitted
from estilab.compiler.symbols import external

_IS_PUBLIC = sys.version_info >= (3, 13)  # and then it writes the time, where before it returned it


def counter_address() -> int:
    function = getattr(ctypes.pythonapi, "PyTime_PerfCounterRaw" if _IS_PUBLIC else "_PyTime_GetPerfCounter")
    return int(ctypes.cast(function, ctypes.c_void_p).value or 0)


@emitted(lambda: types.int64())
def nanoseconds(context: Any, builder: Any, *_: Any) -> Any:
    word = ir.IntType(64)
    if not _IS_PUBLIC:
        return builder.call(external(builder, ir.FunctionType(word, []), counter_address), [])
    time = cgutils.alloca_once(builder, word)
    builder.call(external(builder, ir.FunctionType(ir.IntType(32), [time.type]), counter_address), [time])
    return builder.load(time)
