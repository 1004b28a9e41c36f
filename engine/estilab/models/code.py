"""Users' code as a whole: a function with the helpers that it calls and the constants that it reads."""

import dis
import hashlib
import inspect
import pickle
import random
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import dropwhile
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numba
import numpy as np

from estilab.errors import InputError
from estilab.kernels.compiler import OPTIONS, renamed
from estilab.kernels.reductions import WithReductions
from estilab.models.interface import Estimator, Model, arguments, is_builtin

STUDY_MODULE = "estilab_study_"  # starts the name of a study's own file, which may lie in the installed package
_COMPILED_BY_NUMBA = {"numpy", "scipy", "numba", "estilab", "rocket_fft", *sys.stdlib_module_names}
_OPTIONS = {"no_cpython_wrapper": True, **OPTIONS}
_NO_DEFAULT = inspect.Parameter.empty
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def is_local(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, rather than an installed library."""
    if module is None or module.__name__ == "__main__" or module.__name__.startswith(STUDY_MODULE):
        return True
    path = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    installed = not path or path.startswith(_INSTALLED) or "site-packages" in path
    return not installed and module.__name__.partition(".")[0] != "estilab"


def _is_followed(module_name: str | None, jit: bool) -> bool:
    """Compiled code takes in whatever it calls. Plain code's libraries are named, not read."""
    module = sys.modules.get(module_name or "")
    return is_local(module) or (jit and str(module_name).partition(".")[0] not in _COMPILED_BY_NUMBA)


def _names(code: CodeType) -> list[str]:
    nested = (name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part))
    return list(dict.fromkeys([*code.co_names, *nested]))


def _function_of(value: Any) -> Any:
    if isinstance(value, Estimator | Model):
        return value.function if isinstance(value, Estimator) else value.sample
    return value.py_func if isinstance(value, numba.core.dispatcher.Dispatcher) else value


class _Walk:
    """Lists, as bytes, all that decides what a function computes. Comments and line numbers are left out."""

    def __init__(self, jit: bool) -> None:
        self.jit = jit
        self.seen: dict[tuple[int, ...], Any] = {}
        self.modules: set[ModuleType] = set()
        self.imported: set[ModuleType] = set()

    def parts(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[bytes]:
        value = _function_of(value)
        yield type(value).__name__.encode()
        if isinstance(value, str | bytes | int | float | complex | np.generic | None):
            yield repr(value).encode()
        elif isinstance(value, np.ndarray) and value.dtype != object:
            yield repr((value.dtype, value.shape)).encode() + value.tobytes()
        elif isinstance(value, set | frozenset):
            yield from sorted(b"".join(self.parts(item)) for item in value)
        elif isinstance(value, tuple):
            yield repr((len(value), getattr(value, "_fields", ()))).encode()
            for item in value:
                yield from self.parts(item, names)
        elif (mark := (id(value), hash(names) if isinstance(value, ModuleType) else 0)) not in self.seen:
            self.seen[mark] = value
            yield from self.parts(self._contents(value, names), self._names_in(value, names))
        else:
            yield str(list(self.seen).index(mark)).encode()

    @staticmethod
    def _names_in(value: Any, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_names(value.__code__)) if isinstance(value, FunctionType) else names

    def _contents(self, value: Any, names: tuple[str, ...]) -> Any:
        if isinstance(value, CodeType):
            shape = (value.co_argcount, value.co_kwonlyargcount, value.co_names, value.co_varnames)
            return value.co_code, value.co_exceptiontable, shape, value.co_consts
        if isinstance(value, ModuleType):
            if not _is_followed(value.__name__, self.jit):
                return value.__name__
            self.modules.add(value)
            if {"getattr", "vars"} & set(names):  # any member may be reached by its name
                names = tuple(name for name in vars(value) if not name.startswith("__"))
            return tuple((name, vars(value)[name]) for name in names if name in vars(value))
        if isinstance(value, FunctionType | type):
            if not _is_followed(value.__module__, self.jit):
                return value.__module__, value.__qualname__
            if value.__module__ in sys.modules:
                self.modules.add(sys.modules[value.__module__])
            return self._definition(value)
        if isinstance(value, list | dict):
            return tuple(value.items() if isinstance(value, dict) else value)
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType | staticmethod | classmethod):
            return value.__func__, getattr(value, "__self__", None)
        if isinstance(value, property | cached_property):
            return (value.fget if isinstance(value, property) else value.func,)
        if hasattr(value, "__wrapped__"):  # as under numba.vectorize or functools.cache
            return (value.__wrapped__,)
        if is_local(sys.modules.get(type(value).__module__)):
            return type(value), object.__getstate__(value)  # slots too
        try:
            return pickle.dumps(value, protocol=5)
        except Exception:  # a lock, an open file and the like decide no number
            return None

    def _definition(self, value: Any) -> Any:
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k[:2] != "__" or isinstance(v, FunctionType)}
            fields = getattr(value, "_fields", None)
            return (fields, members.get("_field_defaults")) if fields else (value.__bases__, members)
        code, names = value.__code__, _names(value.__code__)
        if value.__doc__ and code.co_consts[:1] == (value.__doc__,):
            code = code.replace(co_consts=(None, *code.co_consts[1:]))
        read = tuple((name, value.__globals__[name]) for name in names if name in value.__globals__)
        imported = tuple(filter(is_local, filter(None, map(sys.modules.get, sorted(imported_by(code))))))
        self.imported.update(imported)
        closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
        return code, read, imported, closure, value.__defaults__, value.__kwdefaults__, vars(value)


def digest(function: Any, jit: bool) -> str:
    """It changes with any edit to the function, its helpers or its constants."""
    if is_builtin(function):
        return f"{function.__module__}.{function.__qualname__}:{function.__code__.co_firstlineno}"
    return hashlib.sha256(b"\0".join(_Walk(jit).parts(function))).hexdigest()


def local_modules(function: Any) -> tuple[list[ModuleType], list[ModuleType]]:
    """The user's own modules that a function draws on, and those of them that it imports when it runs."""
    walk = _Walk(jit=False)
    for _ in walk.parts(function):
        pass
    loaded = [
        module
        for module in walk.modules
        if module.__name__ != "__main__" and sys.modules.get(module.__name__) is module
    ]
    return loaded, [module for module in loaded if module in walk.imported]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for part in code.co_consts:
        yield from _instructions(part) if isinstance(part, CodeType) else ()


def imported_by(code: CodeType) -> set[str]:
    """The modules that import statements name, in functions too."""
    return {step.argval for step in _instructions(code) if step.opname == "IMPORT_NAME"}


def _refuse_global_randomness(function: FunctionType) -> None:
    """Numba keeps that state for each thread, where no trial can set it."""
    value = None
    for step in _instructions(function.__code__):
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


def compilable(function: Callable[..., Any], quick_maths: bool = False) -> Any:
    """A Numba dispatcher for a copy of the function, whose helpers are compiled too, with checked indexes."""
    if is_builtin(function):
        return numba.njit(**_OPTIONS)(function)
    salt, done = digest((function, quick_maths), True), dict[int, Any]()

    def convert(value: Any, names: list[str], path: tuple[ModuleType, ...] = ()) -> Any:
        inner = _function_of(value)
        if value is np and quick_maths:
            from estilab.kernels.array_maths import QUICKER

            stand_in = ModuleType("numpy on lanes")
            vars(stand_in).update({name: getattr(np, name) for name in names if name in np.__all__} | QUICKER)
            return stand_in
        if isinstance(value, ModuleType) and _is_followed(value.__name__, True) and value not in path:
            stand_in = ModuleType(value.__name__)
            vars(stand_in).update({k: convert(v, names, (*path, value)) for k, v in vars(value).items() if k in names})
            return stand_in
        if not isinstance(inner, FunctionType) or not _is_followed(inner.__module__, True):
            return value
        if id(inner) not in done:
            scope, cells = dict(inner.__globals__), tuple(CellType() for _ in inner.__closure__ or ())
            code = inner.__code__  # every argument is passed, and by position
            code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
            given = [argument.default for argument in arguments(inner).values()]
            defaults = tuple(None if x is _NO_DEFAULT else x for x in dropwhile(lambda x: x is _NO_DEFAULT, given))
            _refuse_global_randomness(inner)
            copy = renamed(FunctionType(code, scope, inner.__name__, defaults, cells), f"{len(done)}_{salt}")
            done[id(inner)] = numba.njit(boundscheck=True, pipeline_class=WithReductions, **_OPTIONS)(copy)
            used = _names(code)
            scope.update({name: convert(scope[name], used) for name in used if name in scope})
            for cell, source in zip(cells, inner.__closure__ or (), strict=True):
                cell.cell_contents = convert(source.cell_contents, used)
        return done[id(inner)]

    return convert(function, [])


def refusal(function: Callable[..., Any], error: Exception) -> InputError:
    """Numba's page of text as a file, a line, a cause and the remedy."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    places = re.findall(r'File "([^"]+)", line (\d+)', text)
    own = [(name, line) for name, line in places if "site-packages" not in name and "/estilab/kernels/" not in name]
    name, line = own[0] if own else (function.__code__.co_filename, function.__code__.co_firstlineno)
    noise = ("Failed in nopython", "During:", "File ", "Internal error", "- Resolution failure")
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith(noise)]
    cause = lines[0] if lines else type(error).__name__
    if cause.startswith("No implementation") and len(lines) > 1:
        cause = "no compiled form of " + lines[1].lstrip("> ")
    cause = re.sub(r"(Module|Function)\(<(?:module|function) '?([\w.]+).*?>\)", r"\2", cause)[:200].rstrip(".")
    cause = re.sub(r"Unknown attribute '(\w+)' of type \w*GeneratorType", r"no compiled form of rng.\1", cause)
    if re.search(r"(len|getitem)\(float64", cause):
        cause += " (annotate a vector parameter, as in beta: np.ndarray)"
    return InputError(
        f"{Path(name).name}, line {line}: Numba cannot compile {function.__name__}: {cause}. "
        "Change that line, or add jit=False to the decorator to run it as plain Python."
    )
