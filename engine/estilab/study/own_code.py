"""Loading "mine.py:name"."""

import sys
import traceback
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeGuard

from estilab.compiler.usercode.origins import STUDY_MODULE, own_module
from estilab.compiler.usercode.text import imported_by
from estilab.errors import InputError, choose


def is_reference(text: object) -> TypeGuard[str]:
    return isinstance(text, str) and (".py:" in text.lower() or text.lower().endswith(".py"))


class OwnCode:
    """Runs each of a study's Python files once, from its source, so that no edit is missed."""

    _helpers: set[str] = set()  # modules that earlier studies imported from beside their files

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules: dict[Path, ModuleType] = {}

    def find(self, reference: str, what: str) -> Any:
        file, colon, name = reference.rpartition(":")
        if not colon or "\0" in file or not file.lower().endswith(".py"):
            raise InputError(f'{what} {reference!r} must name a function too, as in "{reference}:name"')
        path = (self._folder / file.strip()).resolve()
        if path not in self._modules:
            self._modules[path] = self._load(path)
        names = vars(self._modules[path])
        return names[choose(name, (key for key, value in names.items() if _is_offered(key, value)), f"name in {file}")]

    def _load(self, path: Path) -> ModuleType:
        if not path.is_file():
            raise InputError(f"there is no file {path}. A Python file's path is relative to the study file.")
        while not self._modules and self._helpers:
            sys.modules.pop(self._helpers.pop(), None)
        module = ModuleType(STUDY_MODULE + path.stem)
        module.__file__ = str(path)
        before, caching = set(sys.modules), sys.dont_write_bytecode
        sys.modules[module.__name__], sys.dont_write_bytecode = module, True  # bytecode goes stale within a second
        sys.path.insert(0, str(path.parent))
        try:
            compiled = compile(path.read_bytes(), path, "exec", dont_inherit=True)
            exec(compiled, vars(module))
            _import_ahead(compiled, None, set())
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise InputError(f"{path.name}, line {line}: {cause}") from error
        finally:
            sys.path.remove(str(path.parent))
            sys.dont_write_bytecode = caching
            beside = (path.parent / name.partition(".")[0] for name in set(sys.modules) - before)
            tops = {place.name for place in beside if place.is_dir() or place.with_suffix(".py").is_file()}
            self._helpers |= {name for name in set(sys.modules) - before if name.partition(".")[0] in tops}
        return module


def _import_ahead(code: CodeType, package: str | None, done: set[str]) -> None:
    """What functions import from the user's own files, and so on: now, while the study's folder is on the path."""
    for name in set(imported_by(code, package)) - done:
        done.add(name)
        if (module := own_module(name)) and (file := getattr(module, "__file__", None) or "").endswith(".py"):
            _import_ahead(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), module.__package__, done)


def _is_offered(name: str, value: object) -> bool:
    return not name.startswith("__") and not isinstance(value, ModuleType)
