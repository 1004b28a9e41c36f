"""A regression's arguments as floats, or an error that names the argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from estilab.compiler import compiled_form, inline
from estilab.compiler.library.arguments import array_type, as_floats, is_none
from estilab.compiler.wording import Unsupported
from estilab.errors import InputError
from estilab.fit.regression.groups import numbered

ABSENT = np.empty(0)
_ABOUT_X = "X must be a matrix with a row for each observation, or one vector"


def _numbers(name: str, x: Any) -> np.ndarray:
    try:
        return as_floats(x)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None


def design(X: Any) -> np.ndarray:
    if np.ndim(X) not in (1, 2):
        raise InputError(_ABOUT_X)
    return _numbers("X", X) if np.ndim(X) == 2 else _numbers("X", X)[:, None]


@compiled_form(design)
def _design(X: Any) -> Any:
    if is_none(X) or array_type(X).ndim not in (1, 2):
        raise Unsupported(_ABOUT_X)
    return (lambda X: as_floats(X)) if array_type(X).ndim == 2 else lambda X: as_floats(X)[:, None]


def _numbered(_: str, labels: Any) -> np.ndarray:
    """As `numbered`, for labels of any kind."""
    import pandas as pd

    codes = pd.factorize(pd.Series(labels), sort=True)[0]
    return np.where(codes < 0, np.nan, codes)


def per_row(name: str, optional: bool = False, labels: bool = False) -> Callable[[Any, np.ndarray], np.ndarray]:
    """A function, of Python and of kernels, that gives an argument as a vector with a float for each row of X."""
    complaint = f"{name} must be a vector with one value for each row of X"
    convert = inline(lambda x: numbered(as_floats(x))) if labels else as_floats

    def vector(x: Any, X: np.ndarray) -> np.ndarray:
        if x is None and optional:
            return ABSENT
        if np.shape(x) != (len(X),):
            raise InputError(f"{complaint}. X has {len(X)} rows, and {name} has the shape {np.shape(x)}")
        return (_numbered if labels else _numbers)(name, x)

    def compiled(x: Any, X: np.ndarray) -> np.ndarray:
        if len(x) != len(X):
            raise InputError(complaint)
        return convert(x)

    @compiled_form(vector)
    def choose(x: Any, X: Any) -> Any:
        if is_none(x) and optional:
            return lambda x, X: ABSENT
        if is_none(x) or array_type(x).ndim != 1:
            raise Unsupported(complaint)
        return compiled

    return vector


outcomes, times, events = per_row("y"), per_row("time"), per_row("event")
clusters = per_row("cluster", optional=True, labels=True)


@inline
def check_event(event: float) -> None:
    if abs(event * (1 - event)) > 0:
        raise InputError("event must be true or 1 where the time was seen, and false or 0 where it was censored")
