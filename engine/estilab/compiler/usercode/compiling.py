"""Handing users' functions to Numba."""

import inspect
import random
from collections.abc import Callable
from functools import partial
from itertools import dropwhile
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.typing.templates import builtin_registry

from estilab.compiler import OPTIONS, renamed
from estilab.compiler.usercode import origins, text
from estilab.compiler.usercode.digests import digest
from estilab.compiler.usercode.reach import Reach, cell_values, function_of, home
from estilab.errors import InputError
from estilab.functions import arguments, is_foreign, like

REFUSALS = (NumbaError, UnsupportedBytecodeError)
_OPTIONS = {"no_cpython_wrapper": True, **OPTIONS}
StandIn = Callable[[object], object]  # gives what is to take the place of one of SciPy's objects
_NO_DEFAULT = inspect.Parameter.empty
_frozen: list[np.ndarray] = []  # machine code holds the addresses of large arrays for as long as the process lasts


def compiled_reach(function: Callable[..., Any]) -> Reach:
    """All that its machine code may depend on, with whatever the user has taught Numba through `overload`."""
    templates = (*builtin_registry.functions, *builtin_registry.attributes)
    forms = (getattr(template, "_overload_func", None) for template in templates)
    taught = [form for form in forms if isinstance(form, FunctionType) and not origins.is_foundation(home(form))]
    return Reach((function, *taught), jit=True)


def _refuse_global_randomness(function: FunctionType) -> None:
    """Numba keeps that state for each thread, where no trial can set it."""
    value = None
    for step in text.instructions(function.__code__):
        if step.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(step.argval)
        else:
            through = step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType)
            value = getattr(value, step.argval, None) if through else None
        if isinstance(getattr(value, "__self__", None), np.random.RandomState | random.Random):
            raise InputError(
                f"{Path(function.__code__.co_filename).name}, line {step.positions and step.positions.lineno}: "
                f"{step.argval} draws from a global generator, so the run could not be repeated. "
                "Take `rng` as an argument, and draw from that."
            )


class _Copies:
    """Copies functions, with each helper that they call replaced by what `wrap` makes of its copy."""

    def __init__(self, stand_in: StandIn | None = None, jit: bool = True) -> None:
        self._done: dict[int, Any] = {}
        self._stand_in, self._jit = stand_in, jit

    def wrap(self, copy: FunctionType) -> Any:
        return copy

    def constant(self, value: Any, names: set[str]) -> Any:
        return value

    def of(self, value: Any, names: set[str], path: tuple[ModuleType, ...] = ()) -> Any:
        """`names` are the attributes that the code reads."""
        function = function_of(value)
        if isinstance(value, ModuleType) and origins.is_followed(value.__name__, self._jit) and value not in path:
            read = {name: item for name, item in vars(value).items() if name in names}
            members = {name: self.of(item, names, (*path, value)) for name, item in read.items()}
            return _module(value.__name__, members)
        if self._stand_in and isinstance(value, ModuleType) and value.__name__ in ("scipy", "scipy.stats"):
            members = {name: self.of(getattr(value, name), names) for name in names if name in value.__all__}
            return _module(f"{value.__name__} with stand-ins", members | {"__getattr__": partial(getattr, value)})
        if isinstance(value, tuple):
            return like(value, (self.of(item, names, path) for item in value))
        if not isinstance(function, FunctionType) or not origins.is_followed(home(function), self._jit):
            return self.constant(self._stand_in(value) if self._stand_in else value, names)
        if id(function) not in self._done:
            self._copy(function)
        return self._done[id(function)]

    def _copy(self, function: FunctionType) -> None:
        code, scope = function.__code__, dict(function.__globals__)
        cells, names = {name: CellType() for name in code.co_freevars}, set(text.attributes_read(code))
        copy = FunctionType(code, scope, function.__name__, None, tuple(cells.values()))
        copy.__defaults__ = self.of(function.__defaults__, names)
        copy.__kwdefaults__ = {name: self.of(item, names) for name, item in (function.__kwdefaults__ or {}).items()}
        _refuse_global_randomness(function)
        self._done[id(function)] = self.wrap(copy)
        scope.update({name: self.of(scope[name], names) for name in text.globals_read(code) if name in scope})
        for name, value in cell_values(function).items():
            cells[name].cell_contents = self.of(value, names)


def _module(name: str, members: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module


class _Compiled(_Copies):
    def __init__(self, salt: str, quick_maths: bool, stand_in: StandIn | None) -> None:
        super().__init__(stand_in)
        self._salt, self._quick_maths = salt, quick_maths

    def wrap(self, copy: FunctionType) -> Any:
        from estilab.compiler.usercode.semantics import LikePython

        given = [argument.default for argument in arguments(copy).values()]
        code = copy.__code__  # every argument is passed, and by position
        copy.__code__ = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
        copy.__defaults__ = tuple(None if x is _NO_DEFAULT else x for x in dropwhile(lambda x: x is _NO_DEFAULT, given))
        named = renamed(copy, f"{len(self._done)}_{self._quick_maths:d}{self._salt}")
        named.gets_parameters = not self._done  # as the first is the function that estilab calls
        return numba.njit(boundscheck=True, pipeline_class=LikePython, **_OPTIONS)(named)

    def constant(self, value: Any, names: set[str]) -> Any:
        if value is np and self._quick_maths:
            from estilab.compiler.library.array_maths import QUICKER

            members = {name: getattr(np, name) for name in names if name in np.__all__}
            return _module("numpy on lanes", members | QUICKER)
        if type(value) in (np.ndarray, np.memmap):  # Numba would read a large or strided one in place, as it changes
            _frozen.append(np.array(value))
            return _frozen[-1]
        return value


def compilable(function: Callable[..., Any], quick_maths: bool = False, stand_in: StandIn | None = None) -> Any:
    """A Numba dispatcher for a copy of the function, whose helpers are compiled too, with checked indexes."""
    if not is_foreign(function):
        return numba.njit(**_OPTIONS)(function)
    return _Compiled(digest(compiled_reach(function)), quick_maths, stand_in).of(function, set())


def uncompiled(function: Callable[..., Any], stand_in: StandIn | None = None, jit: bool = True) -> Any:
    """A copy of the function that is plain Python throughout, even where a helper is under `numba.njit`."""
    return _Copies(stand_in, jit).of(function, set())
