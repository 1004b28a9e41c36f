"""Functions that get their arguments by name, as all of models, estimators and losses do."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any, Protocol

import numpy as np


class Function(Protocol):
    __name__: str
    __qualname__: str
    __code__: CodeType

    def __call__(self, *values: Any, **named: Any) -> Any: ...
    def __hash__(self) -> int: ...


class Decorated:
    """A model or an estimator, which stands for the user's function that it was made from, if any."""

    __slots__ = ()
    name: str
    function: Function | None

    def __call__(self, *values: object, **named: object) -> Any:
        """The plain Python function, so that a decorated one can still be tried by hand."""
        if self.function is None:
            raise TypeError(f"{self.name!r} has no Python function to call. Use estilab.replay or estilab.estimate.")
        return self.function(*values, **named)


@lru_cache(maxsize=4096)
def arguments(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    found = inspect.signature(function).parameters
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def taking(function: Callable[..., object], parameters: Iterable[inspect.Parameter], name: str) -> Function:
    """Declare the arguments of one that takes any."""
    function.__signature__, function.__name__ = inspect.Signature(list(parameters)), name  # type: ignore[attr-defined]
    return function


def is_foreign(function: object) -> bool:
    """Whether it is from outside estilab, so that it is fingerprinted, checked, and kept from changing its inputs."""
    return not str(getattr(function, "__module__", "")).startswith("estilab.")


def apply(function: Function, values: Mapping[str, object]) -> Any:
    """Call a function with those of the values that it names. A foreign one gets its own copies of arrays."""
    named = {name: values[name] for name in arguments(function) if name in values}
    if is_foreign(function):
        named = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in named.items()}
    return function(**named)


def like(original: tuple[object, ...], members: Iterable[object]) -> tuple[object, ...]:
    """A tuple, which is a named one if the original is."""
    return getattr(type(original), "_make", tuple)(members)
