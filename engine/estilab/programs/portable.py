"""Sending a design to other processes, users' code included, with no shared file system."""

import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cloudpickle

from estilab.errors import InputError
from estilab.models import code
from estilab.programs.design import Design

_registering = threading.Lock()


class Portable:
    """A design that is pickled only if it leaves this process, and then only once."""

    def __init__(self, design: Design) -> None:
        self.design: Design | None = design
        self.packed = b""
        self._built: dict[Any, Any] = {}

    def built(self, kind: Callable[[Design], Any]) -> Any:
        """kind(design), made once."""
        if kind not in self._built:
            self._built[kind] = kind(self.design or _loads(self.packed))
        return self._built[kind]

    def pack(self) -> bytes:
        if not self.packed and self.design:
            self.packed = _dumps(self.design)
        return self.packed

    def __reduce__(self) -> tuple[Any, ...]:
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


def _dumps(design: Design) -> bytes:
    parts = [*design.model.functions(), *(e.function for e in design.estimators), *(x.function for x in design.losses)]
    with _registering:
        already = cloudpickle.list_registry_pickle_by_value()
        used, imported = code.local_modules(parts)
        modules = [module for module in used if module.__name__ not in already]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps((design, imported))
        except Exception as error:
            raise InputError(f"the study's code cannot be sent to other processes: {error}") from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
