"""How good is this estimator? Monte Carlo answers beside the Cramér–Rao bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from estilab.version import VERSION

__version__ = VERSION

# Each name is imported on first use, so that reading results never loads Numba.
_HOMES = dict.fromkeys(("Results", "analyse", "bound", "load", "merge", "run"), "api") | {
    **dict.fromkeys(("EstilabError", "InputError"), "errors"),
    **dict.fromkeys(("estimator", "loss", "model"), "models.user"),
    **dict.fromkeys(("censored", "complex_normal", "iid"), "laws.law"),
    **{"bootstrap": "fit.resampling.bootstrapping", "permutation_test": "fit.resampling.permuting"},
    **{"Estimate": "estimates", "Study": "study.study", "estimate": "analysis.real_data"},
    **{"replay": "analysis.replay", "samplesize": "analysis.sample_size", "summarize": "analysis.summary"},
}
__all__ = sorted([*_HOMES, "fit"])

if TYPE_CHECKING:
    from estilab import fit
    from estilab.analysis.real_data import estimate
    from estilab.analysis.replay import replay
    from estilab.analysis.sample_size import samplesize
    from estilab.analysis.summary import summarize
    from estilab.api import Results, analyse, bound, load, merge, run
    from estilab.errors import EstilabError, InputError
    from estilab.estimates import Estimate
    from estilab.fit.resampling.bootstrapping import bootstrap
    from estilab.fit.resampling.permuting import permutation_test
    from estilab.laws.law import censored, complex_normal, iid
    from estilab.models.user import estimator, loss, model
    from estilab.study.study import Study


def __getattr__(name: str) -> Any:
    if name == "fit":
        return import_module("estilab.fit")
    if name not in _HOMES:
        raise AttributeError(f"module 'estilab' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"estilab.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
