"""A cache of machine code that cannot go stale.

Numba's own cache misses edits to callees and globals. Here a kernel's file is named by a digest
of everything that shapes its code, so a change of any kind names another file.
"""

import contextlib
import hashlib
import io
import itertools
import os
import pickle
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
import scipy
from numba.core import serialize
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from estilab.compiler import symbols
from estilab.compiler.helpers import building_kernel
from estilab.compiler.options import OPTIONS, processor
from estilab.version import IMPORTED_AT

_HARMLESS_SETTINGS = {"NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER"}
_IMPORTABLE = ("numba", "numpy", "builtins", "estilab")
CACHE_BYTES = 256 << 20  # beyond them, the kernels that were used longest ago are removed
_PACKAGE = Path(__file__).parent.parent
# Numba numbers the functions of a process from 1, and the linker takes two cached ones of one name and number for one.
FunctionIdentity._unique_ids = itertools.count(secrets.randbits(56))


def renamed(function: Any, digest: str) -> Any:
    """A copy with a name of its own, by which the cache tells it from others of the same code."""
    code, scope = function.__code__, function.__globals__
    copy = FunctionType(code, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest[:16]}"
    return copy


def identity(function: Any) -> tuple[str, str, int]:
    """What names one of this package's functions in the cache. One that is made at run time has been `renamed`."""
    return function.__module__, function.__qualname__, function.__code__.co_firstlineno


def cache_folder() -> Path:
    return Path(os.environ.get("ESTILAB_CACHE") or platformdirs.user_cache_dir("estilab"))


@cache
def _engine_digest() -> str:
    names = {name for name in os.environ if name.startswith("NUMBA_")} - _HARMLESS_SETTINGS
    settings = sorted((name, os.environ[name]) for name in names)
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__, scipy.__version__)
    digest = hashlib.sha256(repr((versions, processor(), settings)).encode())
    for source in sorted(_PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _digest(identity: object) -> str:
    return hashlib.sha256(repr((_engine_digest(), identity)).encode()).hexdigest()


def _edited_since_import() -> bool:
    """Then this process may run other code than the digest says."""
    return any(IMPORTED_AT < source.stat().st_mtime <= time.time() for source in _PACKAGE.rglob("*.py"))


class Kernel:
    """Machine code: `address` for other kernels, or callable from Python if built for that."""

    def __init__(self, result: Any) -> None:
        self._result = result

    @property
    def address(self) -> int:
        return self._result.library.get_pointer_to_function(self._result.fndesc.llvm_cfunc_wrapper_name)

    @property
    def native_address(self) -> int:
        """For calls by Numba's own convention, which passes exceptions on."""
        return self._result.library.get_pointer_to_function(self._result.fndesc.llvm_func_name)

    def __call__(self, *arguments: Any) -> Any:
        return self._result.entry_point(*arguments)


_loaded: dict[str, Kernel] = {}


@global_compiler_lock
def kernel(
    identity: object,
    build: Callable[[], Any],
    signature: Any,
    *,
    python: bool = False,
    foreign: bool = False,
    lasting: bool = True,
    keeps_loops: bool = False,
    **options: Any,
) -> Kernel:
    """The compiled form of the function that `build` returns, from the cache where possible.

    The repr of `identity` must cover all that the code depends on outside this package.
    `foreign` code is a user's, and may call into any library that Numba supports.
    Code is not `lasting` if its identity holds only in this process.
    """
    digest = _digest(identity)
    if digest not in _loaded:
        path = cache_folder() / f"{digest}.kernel"
        result = _load(path, foreign) if lasting else None
        if result is None:
            options |= OPTIONS | {"no_cpython_wrapper": not python, "no_cfunc_wrapper": python}
            with building_kernel(keeps_loops):
                dispatcher = numba.njit(signature, **options)(renamed(build(), digest))
                (result,) = dispatcher.overloads.values()
                result.library.finish()
            if lasting:
                _save(path, result)
        _loaded[digest] = Kernel(result)
    return _loaded[digest]


class _TypePickler(pickle.Pickler):
    """A user's class goes by its name among a function's globals, since its module may have no name to import."""

    scope: Mapping[str, object]

    def persistent_id(self, value: object) -> str | None:
        if not isinstance(value, type) or value.__module__.partition(".")[0] in _IMPORTABLE:
            return None
        if self.scope.get(value.__name__) is not value:
            raise pickle.PicklingError(value.__name__)
        return value.__name__


class _TypeUnpickler(pickle.Unpickler):
    scope: Mapping[str, object]

    def persistent_load(self, name: str) -> object:
        return self.scope[name]


def result_type(identity: object, find: Callable[[], Any], scope: Mapping[str, object]) -> Any:
    """What a function with those globals returns. It is kept, so that a new estimator need not compile the model."""
    path = cache_folder() / f"{_digest(('result', identity))}.kernel"
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError, KeyError):
        reader = _TypeUnpickler(io.BytesIO(path.read_bytes()))
        reader.scope = scope
        return reader.load()
    found, content = find(), io.BytesIO()
    writer = _TypePickler(content)
    writer.scope = scope
    with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
        writer.dump(found)
        _write(path, content.getvalue())
    return found


def _load(path: Path, foreign: bool) -> Any:
    try:
        needed, payload = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    for symbol in needed:
        symbols.link(symbol)
    context = cpu_target.target_context
    if foreign:  # a quarter of a second, which the built-in kernels can do without
        numba.core.entrypoints.init_all()
        context.refresh()
    rtsys.initialize(context)
    return CompileResult._rebuild(context, *payload)


def _save(path: Path, result: Any) -> None:
    if result.library.has_dynamic_globals or result.lifted:  # it holds addresses of this process
        return
    _write(path, serialize.dumps((symbols.needed_by(result.library), result._reduce())))


def _write(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):  # without a writable cache, each process compiles
        if _edited_since_import():
            return
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(content)
            draft.replace(path)
        _prune(path.parent)


def _prune(folder: Path) -> None:
    kernels = sorted(((path.stat(), path) for path in folder.glob("*.kernel")), key=lambda pair: -pair[0].st_mtime)
    kept = 0
    for status, path in kernels:
        kept += status.st_size
        if kept > CACHE_BYTES:
            path.unlink(missing_ok=True)
