"""The first few distinct texts of a row's warnings and exceptions."""

import re
from collections.abc import Iterable
from typing import TypeAlias

MOST_MESSAGES = 5
_LONGEST = 300  # characters
Messages: TypeAlias = tuple[tuple[int, str], ...]  # each text after the first trial that gave it, in order


def tidied(text: str) -> str:
    """One printable line, which is the same in every process."""
    line = re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text[: 4 * _LONGEST].split()))
    line = line if line.isprintable() else repr(line)[1:-1]
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"


def first_messages(*parts: Iterable[tuple[int, str]]) -> Messages:
    """No order or grouping of the parts changes them."""
    firsts: dict[str, int] = {}
    for trial, text in sorted(message for part in parts for message in part):
        firsts.setdefault(text, trial)
    return tuple((trial, text) for text, trial in firsts.items())[:MOST_MESSAGES]
