"""A CSV file's layout, from its first lines, and then its values by pandas."""

import csv
import re
import warnings
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from estilab.errors import InputError, counted
from estilab.sheets.sheet import MISSING, THOUSANDS, Sheet

_SEPARATORS = ",;\t"
_MOST_BYTES = 16 << 30
_FIRST_LINES = 200
# Before 3.1, pandas by default read only 17 digits, leading zeros included.
_TO_THE_LAST_BIT = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)


class _Line(NamedTuple):
    number: int
    records: int  # up to and with it, blank ones included
    fields: list[str]


def _lines(path: Path, separator: str) -> Iterator[_Line]:
    """Those that are not blank."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
        for records, fields in enumerate(reader, 1):
            if len(fields) > 1 or "".join(fields).strip():
                yield _Line(reader.line_num, records, fields)


def _first_lines(path: Path, separator: str) -> list[_Line]:
    return [line for line in islice(_lines(path, separator), _FIRST_LINES) if "".join(line.fields).strip()]


def _count(path: Path, character: str) -> int:
    with path.open("rb") as stream:
        pieces = iter(partial(stream.read, 1 << 19), b"")
        return sum(int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(character))) for piece in pieces)


def _starts_with_quote(path: Path, line: _Line) -> bool:
    with path.open(encoding="utf-8-sig") as stream:
        return next(islice(stream, line.number - 1, None)).startswith('"')


def _names(path: Path, header: _Line, first: list[_Line]) -> list[str]:
    """One for each field of a line of values. R's write.table leaves out that of the rows' names."""
    names = [name.strip() for name in header.fields]
    if len(names) > 1 and names[0] and not any(names[1:]):
        raise InputError(f"{path}, line {header.number}: it is a title. The header must be the first line.")
    if first and all(len(line.fields) == len(names) + 1 for line in first):
        if not any(line.fields[-1].strip() for line in first):
            return [*names, ""]
        if re.fullmatch(r"\d+", first[0].fields[0]) and _starts_with_quote(path, first[0]):
            return ["", *names]
    return names


def _refuse_ragged(path: Path, header: _Line, lines: Iterator[_Line], width: int) -> None:
    for line in lines:
        if line.number > header.number and len(line.fields) != width and "".join(line.fields).strip():
            hints = " A title must not stand above the header, and decimal commas need semicolons between the fields."
            raise InputError(
                f"{path}, line {line.number}: it has {counted(len(line.fields), 'field')}, and the header on line "
                f"{header.number} has {len(header.fields)}.{hints if len(line.fields) > width else ''}"
            )


def _refuse_over(path: Path, lines: int, most: int) -> None:
    if lines > most:
        raise InputError(f"{path}: it has over {most:,} lines, which is the limit")


def _line_of(path: Path, separator: str, header: _Line, place: int) -> str:
    lines = (line for line in _lines(path, separator) if line.number > header.number)
    return f"{path}, line {next(islice(lines, place, None), header).number}"


def _marks(lines: list[_Line]) -> set[str]:
    """The decimal marks that cannot be separators of thousands."""
    fields = (field.strip() for line in lines for field in line.fields)
    return {match[1] for field in fields if (match := _DECIMAL.fullmatch(field)) and not THOUSANDS.fullmatch(field)}


def _is_blank(column: pd.Series) -> pd.Series:
    return column.isna() if column.dtype.kind in "fiub" else column.isna() | (column == "")


def _without_blank_lines(frame: pd.DataFrame, of_estimates: Collection[int]) -> pd.DataFrame:
    """A spreadsheet writes separators even there. But where there are only estimates, such a line is a failure."""
    if all(place in of_estimates for place in frame.columns):
        return frame
    doubtful = frame[_is_blank(frame[min(frame.columns, key=lambda place: frame[place].dtype.kind != "f")])]
    blank = doubtful.index[np.all([_is_blank(doubtful[place]) for place in frame.columns], axis=0)]
    return frame.drop(blank) if len(blank) else frame


def _separators_in_texts(frame: pd.DataFrame, separator: str) -> int:
    texts = (frame[place].value_counts() for place in frame.columns if frame[place].dtype.kind == "O")
    return sum(str(text).count(separator) * count for counts in texts for text, count in counts.items())


def _read(path: Path, most_lines: int, numbers: Collection[str], texts: Collection[str] | None) -> Sheet:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: it has over {_MOST_BYTES >> 30} GB, which is the limit")
    layouts = {separator: _first_lines(path, separator) for separator in _SEPARATORS}
    if not all(layouts.values()):
        raise InputError(f"{path}: it is empty")
    separator = max(layouts, key=lambda one: len(layouts[one][0].fields))
    header, *first = layouts[separator]
    names, marks = _names(path, header, first), {"."} if separator == "," else _marks(first)
    _refuse_ragged(path, header, iter(first), len(names))
    decimal = "," if marks == {","} else "."
    if not first:
        raise InputError(f"{path}: there are no lines of values under its header")
    shortest = min(len(separator.join(line.fields)) + 1 for line in first)
    if path.stat().st_size > most_lines * shortest / 2:  # it may well be too long, so count before reading
        _refuse_over(path, _count(path, "\n") - header.number, most_lines)

    def places(chosen: Collection[str]) -> list[int]:
        return [place for place, name in enumerate(names) if name.lower() in [one.strip().lower() for one in chosen]]

    as_text = range(len(names)) if texts is None or len(marks) != 1 else places(texts)
    options: dict[str, Any] = {"dtype": dict.fromkeys(as_text, str), "keep_default_na": False}
    options["dtype"] |= dict.fromkeys(places(texts or ()), "category")  # whose entries are texts too, and few
    options["na_values"] = {place: MISSING for place in range(len(names)) if place not in as_text}
    options |= _TO_THE_LAST_BIT
    options |= {"sep": separator, "decimal": decimal, "skipinitialspace": True, "encoding": "utf-8-sig"}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(path, header=None, names=range(len(names)), skiprows=header.records, **options)
    except pd.errors.ParserError as error:
        _refuse_ragged(path, header, _lines(path, separator), len(names))
        raise InputError(f"{path}: a quotation mark is not closed, or it is not a CSV file. {error}") from None
    _refuse_over(path, len(frame), most_lines)
    if _is_blank(frame[len(names) - 1]).any():  # as pandas leaves a line that is cut short
        surplus = _count(path, separator) - (len(names) - 1) * len(frame) - (len(header.fields) - 1)
        if surplus and surplus != _separators_in_texts(frame, separator):
            _refuse_ragged(path, header, _lines(path, separator), len(names))
    frame = _without_blank_lines(frame, places(numbers)).set_axis(names, axis=1)
    return Sheet(frame, f"{path}, line {header.number}", partial(_line_of, path, separator, header), separator, marks)


def read_sheet(
    path: Path, most_lines: int, numbers: Collection[str] = (), texts: Collection[str] | None = None
) -> Sheet:
    """`numbers` name the columns of estimates. `texts` name those that stay as typed, as by default all do."""
    try:
        return _read(path, most_lines, numbers, texts)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f'{path}: it is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise InputError(f"{path}: a quotation mark is not closed, or it is not a CSV file: {error}") from None
