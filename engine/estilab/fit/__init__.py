"""Regressions and users' own objectives, the same in plain Python and compiled. Also the search behind `mle`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Each name is imported on first use, since a study that fits no regression should not wait for them.
_HOMES = {
    "Fit": "result",
    "ols": "linear",
    "glm": "generalised",
    "cox": "partial_likelihood",
    "survival": "lifetimes",
    "mixed": "random_intercept",
    "maximum": "own_likelihood",
    "least_squares": "own_residuals",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from estilab.fit.regression.generalised import glm
    from estilab.fit.regression.lifetimes import survival
    from estilab.fit.regression.linear import ols
    from estilab.fit.regression.own_likelihood import maximum
    from estilab.fit.regression.own_residuals import least_squares
    from estilab.fit.regression.partial_likelihood import cox
    from estilab.fit.regression.random_intercept import mixed
    from estilab.fit.regression.result import Fit


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'estilab.fit' has no attribute {name!r}. It has {', '.join(__all__)}")
    globals()[name] = getattr(import_module(f"estilab.fit.regression.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
