"""A grid that has one cell for each line of a CSV file or a DataFrame."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from estilab.errors import InputError
from estilab.models import Parameter

if TYPE_CHECKING:
    import pandas

    from estilab.sheets import Sheet

_MOST_LINES = 2_000_000
_BOOLEANS = {"true": True, "t": True, "yes": True, "1": True, "false": False, "f": False, "no": False, "0": False}


class Scenarios(dict):
    """As a block of the grid, it gives each parameter the name of its column."""

    def __init__(self, sheet: "Sheet") -> None:
        super().__init__({str(name): name for name in sheet.names})
        self._sheet, self.count, self.place = sheet, len(sheet), sheet.place

    def with_column(self, name: str, value: object) -> "Scenarios":
        return Scenarios(self._sheet.with_column(name, value))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._sheet.header}: {error}") from None

    def labels(self, column: str) -> list[str]:
        return self._sheet.labels(column).tolist()

    def values_of(self, column: str, parameter: Parameter) -> list[Any]:
        """A missing value is the parameter's default."""
        sheet, given = self._sheet, self._sheet.entries(column)
        is_missing = sheet.is_missing(column, texts_too=True)
        kind = parameter.kind or _kind_of(sheet, column, given[~is_missing], parameter.default)
        if kind == "text":  # in which NA may well be a name
            given, is_missing = sheet.labels(column), sheet.is_missing(column, texts_too=False)
        if is_missing.any() and parameter.default is None and not parameter.optional:
            raise InputError(f"{self.place(int(np.argmax(is_missing)))}: {column} has no value, and no default")
        if kind == "array":
            sheet.refuse_doubtful_lists(column)
        if kind in ("int", "float"):
            values = sheet.numbers(column).tolist()
        else:
            values = [_parsed(kind, entry) if isinstance(entry, str) else entry for entry in given.tolist()]
        return [parameter.default if missing else value for value, missing in zip(values, is_missing, strict=True)]


def _kind_of(sheet: "Sheet", column: str, given: np.ndarray, default: object) -> str:
    """Of a parameter that declares none. If any entry is a number, all must be."""
    texts = [entry for entry in given.tolist() if isinstance(entry, str)]
    if isinstance(default, str):
        return "text"
    if not texts:
        return "as given"
    if all(text.lower() in ("true", "false") for text in texts):
        return "bool"
    if any(text.startswith("[") for text in texts):
        return "array"
    if all(isinstance(_parsed("complex", text), complex) for text in texts) and any(text[-1] in "ij" for text in texts):
        return "complex"
    is_numeric = "number" in sheet.kinds_in(column) or any(re.fullmatch(r"[-+]?[\d.,' ]+%?", text) for text in texts)
    return "float" if is_numeric or isinstance(default, int | float) else "text"


def _parsed(kind: str, text: str) -> object:
    """What cannot be parsed stays text, and is refused with the other values."""
    if kind == "bool":
        return _BOOLEANS.get(text.lower(), text)
    with suppress(ValueError, RecursionError):
        if kind == "array":
            return json.loads(text)
        if kind == "complex":
            return complex(text.replace(" ", "").replace("i", "j"))
    return text


def block_of(given: Any, folder: Path) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    from estilab.sheets import read_sheet, sheet_of_frame

    if isinstance(given, str | Path):
        return Scenarios(read_sheet(folder / Path(given).expanduser(), _MOST_LINES))
    return Scenarios(sheet_of_frame(given, "grid"))


def as_tables(frame: "pandas.DataFrame") -> list[dict[str, object]]:
    """The same cells, as blocks of a study file."""
    from estilab.sheets import sheet_of_frame

    sheet = sheet_of_frame(frame, "grid")
    columns = {str(name): sheet.entries(name) for name in sheet.names}
    return [dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True)]
