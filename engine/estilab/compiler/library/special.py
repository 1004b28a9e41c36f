"""SciPy's special functions and some of C's, linked by symbol, so that code which calls them can still be cached."""

import re
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import get_cython_function_address

from estilab.compiler.lanes import LANES

_FROM_C = {"arctan": "atan", "arctan2": "atan2"}
_OF_DOUBLES = re.compile(r'"double \((double, )+int __pyx_skip_dispatch\)"')


@cache
def addresses() -> dict[str, int]:
    """Of SciPy's functions of floats, by name. It links them, so it must precede the loading of code that calls one."""
    from scipy.special import cython_special

    found = {}
    for export, capsule in cython_special.__pyx_capi__.items():
        if _OF_DOUBLES.search(repr(capsule)):
            name = re.sub(r"^__pyx_fuse_\d+(_\d+)*", "", export)
            found[name] = get_cython_function_address(cython_special.__name__, export)
            binding.add_symbol(f"scipy_special_{name}", found[name])
    return found


def lane_by_lane(builder: Any, name: str, values: list[Any]) -> Any:
    """Emit calls of the function that NumPy or `scipy.special` has under that name."""
    if name not in _FROM_C and name not in addresses():
        raise TypeError(f"{name} has no compiled form")
    skips_dispatch = [] if name in _FROM_C else [ir.IntType(32)(0)]
    kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(values) + [x.type for x in skips_dispatch])
    function = cgutils.get_or_insert_function(builder.module, kind, _FROM_C.get(name, f"scipy_special_{name}"))
    function.attributes.add("readnone")  # so that a call whose result is not used costs nothing
    function.attributes.add("nounwind")
    result = ir.Constant(values[0].type, ir.Undefined)
    for lane in map(ir.IntType(32), range(LANES)):
        arguments = [builder.extract_element(value, lane) for value in values]
        result = builder.insert_element(result, builder.call(function, arguments + skips_dispatch), lane)
    return result
