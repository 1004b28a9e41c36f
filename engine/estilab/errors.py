"""The errors that estilab reports to people, without a traceback."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

_USUAL_NAMES = {"normal": "gaussian", "binomial": "bernoulli", "mixture": "gaussian_mixture", "wald": "mle"}


class EstilabError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(EstilabError, ValueError):
    """A study, option or file that cannot be used as it is."""


class Irregular(Exception):
    """A bound does not apply, for the reason given."""


def some(names: list[str], most: int, separator: str = ", ") -> str:
    return separator.join(names if len(names) <= most else [*names[:most], "…"])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def choose(name: str, known: Iterable[str], what: str) -> str:
    """Return the known name that `name` spells, in any letter case, or suggest the nearest one."""
    names = list(dict.fromkeys(known))
    if name in names:
        return name
    alike = [other for other in names if other.lower() == name.strip().lower()]
    if len(alike) == 1:
        return alike[0]
    meant = _USUAL_NAMES.get(name.lower(), f"{name.lower()}_mcse")
    nearest = alike or ([meant] if meant in names else get_close_matches(name.lower(), names, n=1))
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    raise InputError(f"unknown {what} {name!r}.{hint} Known: {some(names, 30) or 'none'}.")


def shown(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value.tolist() if hasattr(value, "tolist") else value)
    return text if len(text) < 60 else text[:57] + "…"


def describe(cell: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in cell.items() if value is not None)


@contextmanager
def blamed(model: str, values: Mapping[str, object]) -> Iterator[None]:
    """Turns whatever a model raises into a complaint that names it and the cell."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, InputError) else f"it raised {type(error).__name__}: {error}"
        where = describe({name: x for name, x in values.items() if name != "rng"})
        raise InputError(f"model {model}, at {where}: {cause}") from error
