"""Calls out of a kernel, by symbol. Code that holds no address of this process can be cached.

A symbol is "module:function:argument:…", and that function gives the address. So whoever loads a kernel can link it.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from llvmlite import binding
from numba.core import cgutils


@cache
def link(symbol: str) -> None:
    module, finder, *arguments = symbol.split(":")
    binding.add_symbol(symbol, getattr(import_module(module), finder)(*arguments))


def external(builder: Any, kind: Any, finder: Callable[..., int], *arguments: str) -> Any:
    """Declare the function, of that LLVM type, which lies at the address finder(*arguments)."""
    symbol = ":".join([finder.__module__, finder.__name__, *arguments])
    link(symbol)
    return cgutils.get_or_insert_function(builder.module, kind, symbol)


def needed_by(library: Any) -> list[str]:
    declared = (function.name for function in library._final_module.functions if function.is_declaration)
    return [name for name in declared if name.startswith("estilab.")]
