"""Everything that some code can reach: its helpers, constants, objects, packages and generators."""

import contextlib
import enum
import hashlib
import os
import pickle
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numba
import numpy as np

from estilab.compiler.usercode import origins, text
from estilab.functions import Decorated

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
GLOBAL_GENERATORS: dict[str, Any] = {"numpy": np.random.mtrand._rand, "random": random._inst}  # type: ignore[attr-defined]
_BY_ANY_NAME = {"getattr", "vars", "globals", "eval", "__dict__"}
_STEADY_MODULES = {"builtins", "collections", "datetime", "decimal", "fractions", "types"}  # pickle alike everywhere
_LONG = 64  # items, beyond which a list of numbers is taken at once
_CLASS_BOOKKEEPING = {"_abc_impl", "_is_protocol", "_is_runtime_protocol"}


def function_of(value: Any) -> Any:
    """What one of estilab's decorators, or Numba's `njit`, was put on."""
    if isinstance(value, Decorated):
        return value.function
    return value.py_func if isinstance(value, numba.core.dispatcher.Dispatcher) else value


def home(function: FunctionType) -> str:
    """The module that its code is from. `functools.wraps` gives `__module__` to another's."""
    return function.__globals__.get("__name__", "")


def cell_values(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


def _is_generated(member: Any) -> bool:
    """Whether Python wrote this member of a class, as it does for a dataclass or a named tuple."""
    function = getattr(member, "__func__", member)
    if isinstance(function, FunctionType):
        made = function.__code__.co_qualname.startswith("__create_fn__") or home(function).startswith("namedtuple_")
        return made or origins.package_of(home(function)) in sys.stdlib_module_names
    return type(member).__name__ in ("_tuplegetter", "member_descriptor", "getset_descriptor")


def _public_form(value: Any) -> Any:
    """For the libraries' objects whose insides change with their use or their version, or hold the user's function."""
    package = origins.package_of(type(value).__module__)
    if value is os.environ:
        return ()
    if isinstance(value, np.vectorize):
        return value.pyfunc, value.otypes, value.excluded, value.signature
    if isinstance(value, np.ma.MaskedArray):
        return value.data, np.ma.getmaskarray(value)
    if package == "pandas" and hasattr(value, "to_numpy"):
        labels = [axis.to_numpy() for axis in getattr(value, "axes", ())]
        columns = [column for _, column in value.items()] if value.ndim == 2 else [value]
        categories = [getattr(column.dtype, "categories", ()) for column in columns]
        return labels, [column.to_numpy() for column in columns], [list(values) for values in categories]
    if package == "scipy" and hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen distribution
        return value.dist, value.args, value.kwds
    if package == "scipy" and hasattr(value, "_ctor_param"):  # a distribution
        return value._ctor_param, value.random_state
    if package == "numba" and hasattr(value, "kernel_ir"):  # a stencil, which froze its globals when it was made
        return value.kernel_ir.func_id.func, value.mode, value.options
    return None


@dataclass(frozen=True)
class _Insides:
    state: Any


class Reach:
    """A walk from a value. It goes the same way in every process, and in every version of Python."""

    def __init__(self, value: Any, jit: bool) -> None:
        self.jit = jit
        self.functions: list[FunctionType] = []  # those that are followed
        self.modules: dict[ModuleType, set[str]] = {}  # likewise, with the members that were reached
        self.homes: set[str] = set()  # of the functions and classes that are followed
        self.imported: set[ModuleType] = set()  # the user's own, by statements inside functions
        self.libraries: dict[str, set[str]] = defaultdict(set)  # by package, the modules that are used
        self.generators: list[Any] = []  # apart from the global ones
        self.machine_code: list[Any] = []  # that Numba compiled for the user, perhaps before an edit
        self._attributes: set[str] = set()
        self._seen: list[dict[int, tuple[int, Any]]] = [{}, {}]  # outside the libraries' objects, and inside
        self._texts: set[str] = set()
        self._insides: list[Any] = []
        self._parts = [*self._walk(value), *self._members_of_modules()]

    @cached_property
    def values(self) -> str:
        """A digest of all but the functions' own text and the `insides`."""
        return _digest(self._parts)

    @cached_property
    def insides(self) -> str:
        """A digest of what the libraries' objects hold, which may differ with the version of NumPy or SciPy."""
        return _digest(self._insides)

    @property
    def texts(self) -> set[str]:
        """Every name, keyword and string in the functions and the objects."""
        codes = [code for function in self.functions for code in text.with_nested(function.__code__)]
        constants = [part if isinstance(part, tuple) else (part,) for code in codes for part in code.co_consts]
        words = {word for part in constants for word in part if isinstance(word, str)}
        return self._texts | words | {name for code in codes for name in code.co_names}

    def _members_of_modules(self) -> Iterator[Any]:
        """A module may be handed on, so any attribute that any of the functions reads may be one of its own."""
        while todo := [
            (module, name)
            for module, done in self.modules.items()
            for name in self._read_of(module)
            if name not in done
        ]:
            for module, name in todo:
                self.modules[module].add(name)
                yield from self._walk((name, vars(module)[name]))

    def _read_of(self, module: ModuleType) -> list[str]:
        if self._attributes & _BY_ANY_NAME:
            return _public_names(vars(module))
        return sorted(self._attributes & vars(module).keys() - {"__file__", "__name__"})

    def _walk(self, value: Any) -> Iterator[Any]:
        """Text and arrays. It keeps its own stack, since objects may be nested deeply."""
        waiting = [(value, False)]
        while waiting:
            value, inside = waiting.pop()
            value, parts = function_of(value), list[Any]()
            if type(value) in (str, bytes, int, float, complex, bool, type(None)):
                parts = [repr(value)]
                if type(value) is str:
                    self._texts.add(value)
            elif isinstance(value, np.generic) or (type(value) is np.ndarray and not value.dtype.hasobject):
                parts = [np.asarray(value)]
            elif type(value) is tuple and len(value) > _LONG and set(map(type, value)) <= {int, float, bool}:
                parts = [repr(value)]
            elif type(value) is tuple:
                parts = [f"({len(value)}"]
                waiting += [(item, inside) for item in reversed(value)]
            elif type(value) in (set, frozenset):
                parts = sorted(_digest(list(self._walk(item))) for item in value)
            elif type(value) is _Insides:
                waiting.append((value.state, True))
            elif id(value) in (seen := self._seen[inside]):
                parts = [f"as {seen[id(value)][0]}"]
            else:
                seen[id(value)] = len(seen), value
                leads_out = isinstance(value, FunctionType) and origins.is_followed(home(value), self.jit)
                waiting.append((value, False) if inside and leads_out else (self._contents(value), inside))
            if inside:
                self._insides += parts
            else:
                yield from parts

    def _contents(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if origins.is_followed(value.__name__, self.jit):
                self.modules.setdefault(value, set())
                return "module"
            return self._named(value.__name__, value.__name__)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, GENERATORS):  # each trial seeds it anew, so its state decides nothing
            if not any(value is shared for shared in GLOBAL_GENERATORS.values()):
                self.generators.append(value)
            return self._named(type(value).__module__.lstrip("_"), type(value).__name__)
        if type(value) is list:
            return ("list", tuple(value)) if len(value) > _LONG else ("list", *value)
        if type(value) in (dict, MappingProxyType):
            return "dict", *value.items()
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType | staticmethod | classmethod):
            return value.__func__, getattr(value, "__self__", None)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return (value.func,)
        if isinstance(value, PurePath):
            self._texts.add(str(value))
            return value.name  # its folder may move. What is read from it is watched when the trials run
        if isinstance(value, enum.Enum):
            return type(value), value.name
        return self._object(value)

    def _named(self, module_name: str | None, name: str) -> str:
        self.libraries[origins.package_of(module_name)].add(str(module_name))
        return name

    def _function(self, function: FunctionType) -> Any:
        code, scope = function.__code__, function.__globals__
        if not origins.is_followed(home(function), self.jit):
            if hasattr(function, "registry"):  # under functools.singledispatch
                return tuple(function.registry.items())
            if hasattr(function, "__wrapped__"):
                return (function.__wrapped__,)
            made_for_the_user = "<locals>" in code.co_qualname
            return self._named(home(function), code.co_name), cell_values(function) if made_for_the_user else None
        self.functions.append(function)
        self.homes.add(home(function))
        names = text.globals_read(code)
        self._attributes |= text.attributes_read(code) | (_BY_ANY_NAME & set(names))
        if {"globals", "eval"} & set(names):
            names = _public_names(scope)
        read = {name: scope[name] for name in names if name in scope and not name.startswith("__")}
        read |= {name: _unfitted(read[name]) for name in text.refitted(code) & read.keys()}
        imports = tuple(self._import(name) for name in text.imported_by(code, scope.get("__package__")))
        attributes = {name: item for name, item in vars(function).items() if not name.startswith("__")}
        closure = tuple(sorted(cell_values(function).items()))
        return read, imports, closure, function.__defaults__, function.__kwdefaults__, attributes

    def _import(self, name: str) -> Any:
        """By a statement inside a function, which may not have run yet."""
        module = origins.own_module(name)
        if module is None:
            return None if origins.own_module(origins.package_of(name)) else self._named(name, name)
        parents = (name.rsplit(".", depth)[0] for depth in range(name.count(".") + 1))
        self.imported |= {sys.modules[parent] for parent in parents}
        return module

    def _class(self, kind: type) -> Any:
        if hasattr(kind, "class_type"):  # a jitclass
            self.machine_code.append(kind)
            return kind.__base__, repr(list(kind.class_type.struct.items()))
        if not origins.is_followed(kind.__module__, self.jit):
            return self._named(kind.__module__, kind.__name__)
        self.homes.add(kind.__module__)
        written = {name: member for name, member in sorted(vars(kind).items()) if not _is_generated(member)}
        members = {n: m for n, m in written.items() if n not in _CLASS_BOOKKEEPING and _is_behaviour(kind, n, m)}
        if issubclass(kind, enum.Enum):
            members |= {name: member.value for name, member in kind.__members__.items()}
        return kind.__bases__, members

    def _object(self, value: Any) -> Any:
        if origins.package_of(type(value).__module__) == "numba" or hasattr(value, "_numba_type_"):
            self.machine_code.append(value)
        if (form := _public_form(value)) is not None:
            return type(value), form
        if not origins.is_local(sys.modules.get(type(value).__module__)) and hasattr(value, "__wrapped__"):
            return (value.__wrapped__,)  # as under numba.vectorize or functools.cache
        if hasattr(value, "_numba_type_"):  # an instance of a jitclass
            kind = value._numba_type_
            fields = tuple(getattr(value, name) for name in kind.struct)
            return kind.class_type.jit_methods, kind.class_type.jit_props, fields
        if isinstance(value, np.ndarray):
            return value.shape, tuple(value.flat) if value.dtype.hasobject else np.asarray(value)
        if isinstance(value, np.ufunc):
            return value.__name__
        try:
            reduced = value.__reduce_ex__(4)
        except (TypeError, ValueError, RuntimeError, AttributeError, pickle.PicklingError):  # as a lock or a file
            return type(value), getattr(value, "__dict__", None)
        if isinstance(reduced, str):
            return self._named(getattr(value, "__module__", None) or "builtins", reduced)
        arguments, state, items, pairs = [*reduced, None, None, None][1:5]
        contents = arguments, state, tuple(items or ()), tuple(pairs or ())
        module = type(value).__module__
        is_steady = origins.is_local(sys.modules.get(module)) or module in _STEADY_MODULES
        return type(value), contents if is_steady else _Insides(contents)


def _unfitted(value: Any) -> Any:
    """A scikit-learn estimator that the code fits anew, without whatever it was last fitted to."""
    if type(value) in (list, tuple):  # as a pipeline's steps
        return [_unfitted(item) for item in value]
    if isinstance(value, type) or not (hasattr(value, "get_params") and hasattr(value, "fit")):
        return value
    return type(value), {name: _unfitted(item) for name, item in value.get_params(deep=False).items()}


def _public_names(scope: dict[str, Any]) -> list[str]:
    return sorted(name for name in scope if not name.startswith("__"))


def _is_behaviour(kind: type, name: str, member: Any) -> bool:
    """Not the notes that Python keeps in a class, which differ between its versions."""
    if name.startswith("__") or (issubclass(kind, enum.Enum) and name.startswith("_")):
        return isinstance(member, FunctionType | staticmethod | classmethod) and "annotate" not in name
    return True


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.dtype.names}{part.shape}".encode())
            digest.update(part.tobytes())
        else:
            digest.update(part.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()
