"""Digests of users' code: one that names its machine code, and a fingerprint that a results file keeps."""

import hashlib
import sys
from collections.abc import Iterable
from typing import Any

from estilab.compiler.usercode import origins, text
from estilab.compiler.usercode.reach import Reach
from estilab.records import Fingerprint


def _short(parts: Iterable[Any]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:32]


def digest(reach: Reach) -> str:
    """It changes with any edit to a function, its helpers or its constants, and with the version of Python."""
    return _short([reach.values, reach.insides, *map(text.bytecode, reach.functions)])


def fingerprint(value: Any, jit: bool) -> Fingerprint:
    reach = Reach(value, jit)
    sources = [text.source(function) for function in reach.functions]
    packages = sorted(name for name in reach.libraries if not origins.is_foundation(name))
    return {
        "values": reach.values[:32],
        "insides": reach.insides[:32],
        "foundations": origins.foundations("pandas" in reach.libraries),
        "source": None if None in sources else _short(sources),
        "bytecode": _short(map(text.bytecode, reach.functions)),
        "python": "{}.{}".format(*sys.version_info),
        "packages": {name: origins.release(name, reach.libraries[name]) for name in packages},
    }
