"""The bounds, which need no trials: one file each, which defines `bound`. Imports no Numba."""

from importlib import import_module

from estilab.bounds.bound import Bound

_FILES = ("crlb",)  # each is a column. All but the first are optional, and a study lists them in `measures`
BOUNDS: dict[str, Bound] = {name: import_module(f"{__name__}.{name}").bound for name in _FILES}
