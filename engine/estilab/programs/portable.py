"""Sending a design to other processes, users' code included, with no shared file system."""

import io
import sys
import threading
from collections.abc import Callable
from functools import lru_cache, singledispatch
from types import FunctionType
from typing import Any, TypeVar

import cloudpickle

from estilab.compiler.usercode import origins
from estilab.compiler.usercode.reach import GLOBAL_GENERATORS, Reach
from estilab.errors import InputError
from estilab.functions import Function
from estilab.programs.design import Design

Built = TypeVar("Built")
_registering = threading.Lock()
_CACHED = type(lru_cache(int))


class Portable:
    """A design that is pickled only if it leaves this process, and then only once."""

    def __init__(self, design: Design) -> None:
        self.design: Design | None = design
        self.packed = b""
        self._built: dict[object, Any] = {}

    def built(self, kind: Callable[[Design], Built], key: object = None) -> Built:
        """kind(design), made once for each kind, or each key."""
        if (key := key or kind) not in self._built:
            self._built[key] = kind(self.design or _loads(self.packed))
        return self._built[key]

    def whole(self) -> Design:
        return self.built(lambda design: design, "itself")

    def afresh(self) -> Design:
        """A copy of the design whose code no trial has run. Only for a design that has arrived from elsewhere."""
        return _loads(self.packed)

    def pack(self) -> bytes:
        if not self.packed and self.design:
            self.packed = _dumps(self.design)
        return self.packed

    def __reduce__(self) -> tuple[object, ...]:
        return _arrived, (self.pack(),)


@lru_cache(maxsize=16)
def _arrived(packed: bytes) -> Portable:
    portable = Portable.__new__(Portable)
    portable.design, portable.packed, portable._built = None, packed, {}
    return portable


def _loads(packed: bytes) -> Design:
    design, imported = cloudpickle.loads(packed)
    sys.modules.update({module.__name__: module for module in imported})
    return design


def _global_generator(name: str) -> object:
    return GLOBAL_GENERATORS[name]


def _cached(function: Function, parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _dispatching(registry: dict[type, Function]) -> object:
    function = singledispatch(registry[object])
    for kind, form in registry.items():
        function.register(kind, form)
    return function


def _jitclass(kind: type, fields: list[tuple[str, object]]) -> object:
    from numba.experimental import jitclass

    return jitclass(kind, fields)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> object:
        """A copy of a global generator would repeat in every process. The others do not pickle by themselves."""
        for name, generator in GLOBAL_GENERATORS.items():
            if value is generator:
                return _global_generator, (name,)
        if isinstance(value, type) and hasattr(value, "class_type"):
            return _jitclass, (value.__base__, list(value.class_type.struct.items()))
        is_wrapper = isinstance(value, FunctionType | _CACHED) and hasattr(value, "__wrapped__")
        if is_wrapper and origins.is_local(sys.modules.get(value.__module__)):
            if isinstance(value, _CACHED):
                return _cached, (value.__wrapped__, value.cache_parameters())  # type: ignore[attr-defined]
            if hasattr(value, "registry"):
                return _dispatching, (dict(value.registry),)
        return super().reducer_override(value)


def _dumps(design: Design) -> bytes:
    reach = Reach((design.foreign_functions, [variant.options for variant in design.variants]), jit=False)
    used = {*reach.modules, *reach.imported, *filter(None, map(sys.modules.get, reach.homes))}
    loaded = [module for module in used if module.__name__ != "__main__" and sys.modules.get(module.__name__) is module]
    with _registering:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in loaded if module.__name__ not in already]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(stream := io.BytesIO()).dump((design, [module for module in loaded if module in reach.imported]))
            return stream.getvalue()
        except Exception as error:
            raise InputError(f"the study's code cannot be sent to other processes: {error}") from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
