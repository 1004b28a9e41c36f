"""How good is this estimator? Monte Carlo answers beside the Cramér–Rao bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from estilab.version import VERSION

__version__ = VERSION

# Each name is imported on first use, so that reading results never loads Numba.
_HOMES = {
    "api": ("Results", "estimate", "load", "merge", "replay", "run", "samplesize", "summarize"),
    "errors": ("EstilabError", "InputError"),
    "estimates": ("Estimate",),
    "models.user": ("estimator", "loss", "model"),
    "study.study": ("Study",),
}
__all__ = [
    "Estimate", "EstilabError", "InputError", "Results", "Study", "estimate", "estimator", "load", "loss",
    "merge", "model", "replay", "run", "samplesize", "summarize",
]  # fmt: skip

if TYPE_CHECKING:
    from estilab.api import Results, estimate, load, merge, replay, run, samplesize, summarize
    from estilab.errors import EstilabError, InputError
    from estilab.estimates import Estimate
    from estilab.models.user import estimator, loss, model
    from estilab.study.study import Study


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"estilab.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'estilab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
