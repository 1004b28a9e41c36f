"""The errors that estilab reports to people, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_USUAL_NAMES = {"normal": "gaussian", "binomial": "bernoulli", "mixture": "gaussian_mixture", "wald": "mle"}


class EstilabError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(EstilabError, ValueError):
    """A study, option or file that cannot be used as it is."""


def choose(name: str, known: Iterable[str], what: str) -> str:
    """Return the known name that `name` spells, in any letter case, or suggest the nearest one."""
    names = list(dict.fromkeys(known))
    if name in names:
        return name
    alike = [other for other in names if other.lower() == name.strip().lower()]
    if len(alike) == 1:
        return alike[0]
    meant = _USUAL_NAMES.get(name.lower(), f"{name.lower()}_mcse")
    nearest = alike or [meant] * (meant in names) or get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    listed = ", ".join(names[:30]) + (", …" if len(names) > 30 else "")
    raise InputError(f"unknown {what} {name!r}.{hint} Known: {listed or 'none'}.")
