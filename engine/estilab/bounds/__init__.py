"""The bounds, which need no trials: one file each, which defines `bound`. Imports no Numba."""

from importlib import import_module

from estilab.bounds.bound import Bound
from estilab.bounds.own import own_bound
from estilab.models import Model

# Each is a column. All but the first are optional, and a study lists them in `measures`.
_FILES = ("crlb", "bayesian_bound", "barankin_bound", "ziv_zakai_bound", "misspecified_bound")
BOUNDS: dict[str, Bound] = {name: import_module(f"{__name__}.{name}").bound for name in _FILES}


def bounds_of(model: Model) -> dict[str, Bound]:
    return BOUNDS | {name: own_bound(name) for name in model.own_bounds}


def bound_named(name: str) -> Bound:
    """A column that is not one of the registry's is a model's own."""
    return BOUNDS.get(name) or own_bound(name)
