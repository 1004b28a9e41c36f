"""Where code comes from: the user's own files, or an installed package."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import scipy

STUDY_MODULE = "estilab_study_"  # starts the name of a study's own file, which may lie in the installed package
# Their versions go with Python's, so saved answers vouch for them. Numba has its own forms of their functions.
_FOUNDATIONS = {"numpy", "scipy", "pandas", "numba", "llvmlite", "rocket_fft", "estilab", *sys.stdlib_module_names}
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def package_of(module_name: str | None) -> str:
    return str(module_name).partition(".")[0]


def is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or "site-packages" in path


def is_local(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, rather than an installed library."""
    if module is None or module.__name__ == "__main__" or module.__name__.startswith(STUDY_MODULE):
        return True
    path = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    return bool(path) and not is_installed(path) and package_of(module.__name__) != "estilab"


def is_foundation(module_name: str | None) -> bool:
    return package_of(module_name) in _FOUNDATIONS


def is_followed(module_name: str | None, jit: bool) -> bool:
    """Compiled code takes in whatever it calls. Plain code's libraries are named, not read."""
    return is_local(sys.modules.get(module_name or "")) or (jit and not is_foundation(module_name))


def location(package: str) -> Path | None:
    """A top-level module's file, or a package's folder. It is found without importing it."""
    try:
        spec = find_spec(package)
    except ValueError:  # a module made by hand
        return None
    place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(place) if place else None


def own_module(name: str) -> ModuleType | None:
    """One of the user's own, which is imported if need be. None for a library's, or for what is no module."""
    top = sys.modules.get(package_of(name))
    if is_foundation(name) and top is None:
        return None
    place = None if top else location(package_of(name))
    if not (is_local(top) if top else place and place.exists() and not is_installed(str(place))):
        return None
    try:
        return import_module(name)
    except ImportError:
        return None


@cache
def _distributions() -> dict[str, list[str]]:
    from importlib import metadata

    return dict(metadata.packages_distributions())


@cache
def _version(package: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ", ".join(sorted({metadata.version(name) for name in _distributions().get(package, ())}))


def foundations(with_pandas: bool) -> str:
    """The versions on which the insides of the libraries' objects depend."""
    versions = [np.__version__, scipy.__version__, *([_version("pandas")] if with_pandas else [])]
    return " ".join(["{}.{}".format(*sys.version_info), *versions])


def release(package: str, modules: Iterable[str]) -> str:
    """A package's version, and a digest of those of its modules that are used; of all, if it has no version."""
    root, version = location(package), _version(package)
    if root is None or not root.is_dir():
        sources = [root] if root and root.suffix == ".py" else []
    elif version:
        paths = [root.joinpath(*name.split(".")[1:]) for name in modules]
        sources = [path / "__init__.py" if path.is_dir() else path.with_suffix(".py") for path in paths]
    else:
        sources = list(root.rglob("*.py"))
    digest = hashlib.sha256()
    for source in sorted({source for source in sources if source.is_file()}):
        digest.update(source.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version} ({digest.hexdigest()[:8]})".lstrip()
