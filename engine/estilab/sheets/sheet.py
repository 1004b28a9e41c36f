"""A table's columns as numbers or as text, with the line of any entry that is neither."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from estilab.errors import InputError, choose, shown

_STATAS = (".", *(f".{letter}" for letter in ascii_lowercase))
MISSING = (*_STATAS, "", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # or else a number with three decimals
_ROW_NAMES = ("", "Unnamed: 0", "...1")  # as R and pandas call that column
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")  # the apostrophe that keeps text from running as a formula
_AT_ONCE = 1 << 16  # lines, which stay in the cache
_SPELLINGS = {"true": "1", "false": "0"}


def _tidied(entry: object) -> object:
    return _GUARD.sub("", entry.strip()) if isinstance(entry, str) else entry


def _factorised(column: pd.Series) -> tuple[np.ndarray, Any]:
    """A long column of texts holds a few objects many times, and their addresses are far quicker to compare."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, is_used = column.cat.codes.to_numpy(), np.zeros(len(column.cat.categories) + 1, bool)
        is_used[codes] = True
        return (codes, column.cat.categories) if is_used[:-1].all() else pd.factorize(column)
    if column.dtype != object and getattr(column.dtype, "storage", None) != "python":
        return pd.factorize(column)
    entries, codes, known = np.asarray(column.array, object), np.empty(len(column), np.int32), dict[object, int]()
    for first in range(0, len(entries), _AT_ONCE):
        part = entries[first : first + _AT_ONCE]
        by_address, addresses = pd.factorize(np.frombuffer(part.tobytes(), np.intp), size_hint=256)
        examples = np.empty(len(addresses), np.intp)
        examples[by_address] = np.arange(len(part))
        own, distinct = pd.factorize(part[examples])
        places = np.array([*(known.setdefault(entry, len(known)) for entry in distinct), -1], np.int32)
        codes[first : first + _AT_ONCE] = places[own].take(by_address)
    return codes, np.fromiter(known, object, len(known))


@dataclass
class Sheet:
    frame: pd.DataFrame
    header: str  # where that is, for messages
    line_of: Callable[[Any], str]  # likewise, from the frame's index
    separator: str = ","
    marks: Collection[str] = "."  # the decimal marks that it is known to use

    def __post_init__(self) -> None:
        self._factorised: dict[Any, tuple[np.ndarray, np.ndarray]] = {}
        names = list(self.frame.columns)
        unnamed = [i for i, name in enumerate(names) if name in _ROW_NAMES and (i == 0 or self._is_empty(i))]
        if unnamed:
            self.frame = self.frame.iloc[:, [i for i in range(len(names)) if i not in unnamed]]
        for name in self.frame.columns[self.frame.columns.duplicated()]:
            raise InputError(f"{self.header}: two columns are called {name!r}")
        if self.frame.empty:
            raise InputError(f"{self.header}: there are no lines of values under it")

    def _is_empty(self, place: int) -> bool:
        column = self.frame.iloc[:, place]
        return bool((column.isna() | (column == "")).all())

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[Any]:
        return list(self.frame.columns)

    def place(self, number: int) -> str:
        return self.line_of(self.frame.index[number])

    def with_column(self, name: str, value: object) -> "Sheet":
        return replace(self, frame=self.frame.assign(**{name: value}))

    def column(self, name: object, what: str) -> Any:
        """The one that a name spells, in any letter case."""
        texts = {str(one): one for one in self.names}
        try:
            return texts[choose(str(name), texts, f"column for {what}")]
        except InputError as error:
            raise InputError(f"{self.header}: {error}") from None

    def _distinct(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each line's place among the entries, and those. A missing one is None."""
        if column not in self._factorised:
            self._factorised[column] = self._factorise(column)
        return self._factorised[column]

    def _factorise(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        try:
            codes, entries = _factorised(self.frame[column])
        except TypeError:  # it holds lists or arrays
            codes, entries = np.arange(len(self)), self.frame[column]
        tidy = [None if entry is None or entry is pd.NA else _tidied(entry) for entry in entries.tolist()]
        return codes, np.fromiter([*tidy, None], object, len(tidy) + 1)

    def entries(self, column: Any) -> np.ndarray:
        codes, entries = self._distinct(column)
        return entries[codes]

    def is_missing(self, column: Any, texts_too: bool) -> np.ndarray:
        """An empty entry always is. With `texts_too`, so is one such as NA."""
        codes, entries = self._distinct(column)
        texts = MISSING if texts_too else ("",)
        return np.array([x in texts if isinstance(x, str) else np.ndim(x) == 0 and pd.isna(x) for x in entries])[codes]

    def _refusal(self, column: Any, codes: np.ndarray, faulty: int, entry: object, why: str) -> InputError:
        return InputError(f"{self.place(int(np.argmax(codes == faulty)))}: {column} is {shown(entry)}, {why}")

    def coded_labels(self, column: Any, may_be_empty: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each line's place among the distinct texts, and those in order. They stay as they were typed."""
        codes, entries = self._distinct(column)
        texts = ["" if x is None else f"{x:.15g}" if isinstance(x, float) else str(x) for x in entries]
        texts = texts if codes.min() < 0 else texts[:-1]
        for place, text in enumerate(texts):
            if not text.isprintable() or not (text or may_be_empty):
                faulty = -1 if entries[place] is None else place
                raise self._refusal(column, codes, faulty, text, "and must be one line of text")
        distinct, places = np.unique(np.array(texts, object), return_inverse=True)
        return places.astype(np.int32).take(codes), distinct

    def labels(self, column: Any) -> np.ndarray:
        codes, texts = self.coded_labels(column, may_be_empty=True)
        return texts[codes]

    def _as_number(self, entry: object) -> float | None:
        if entry is None or (isinstance(entry, str) and entry in MISSING):
            return np.nan
        if isinstance(entry, str):
            entry = _SPELLINGS.get(entry.lower(), entry).replace("−", "-")
            entry = entry if self.separator == "," else entry.replace(",", ".")
        try:
            return None if np.iscomplexobj(entry) else float(entry)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            return None

    def kinds_in(self, column: Any) -> set[str]:
        """What its entries are, but for missing ones: a "number", a "truth value", a "code" such as 007, or "text"."""
        kinds = set()
        for entry in self._distinct(column)[1]:
            if (number := self._as_number(entry)) is None:
                kinds.add("text")
            elif number == number:
                is_truth_value = str(entry).lower() in _SPELLINGS
                kinds.add("truth value" if is_truth_value else "code" if re.match(r"0\d", str(entry)) else "number")
        return kinds

    def _refuse_doubtful_marks(self, column: Any, codes: np.ndarray, entries: np.ndarray) -> None:
        texts = {place: x for place, x in enumerate(entries) if isinstance(x, str) and x not in MISSING}
        marked = {mark: [place for place, text in texts.items() if mark in text] for mark in ".,"}
        if all(marked.values()):
            place = min(marked.values(), key=len)[0]
            raise self._refusal(column, codes, place, texts[place], "but the column has both decimal points and commas")
        for mark, places in marked.items():
            is_usual = set(self.marks) == {mark} or (not self.marks and mark == "," and self.separator == ";")
            if places and not is_usual and all(THOUSANDS.fullmatch(texts[place]) for place in places):
                why = f"in which {mark!r} may set off thousands or decimals. Save it without separators of thousands."
                raise self._refusal(column, codes, places[0], texts[places[0]], why)

    def refuse_doubtful_lists(self, column: Any) -> None:
        """Where a comma may be a decimal mark, [0,5] is one number or two."""
        codes, entries = self._distinct(column)
        if "," in self.marks or (self.separator == ";" and not self.marks):
            for place, entry in enumerate(entries):
                if isinstance(entry, str) and re.search(r"\d,\d", entry) and "." not in entry:
                    why = "where a comma may be a decimal mark. Write a list as [0.5, 2], with points and spaces."
                    raise self._refusal(column, codes, place, entry, why)

    def numbers(self, column: Any) -> np.ndarray:
        """A missing one is NaN."""
        if self.frame[column].dtype.kind in "fiub":
            return self.frame[column].to_numpy(float)
        codes, _, numbers = self.coded_numbers(column)
        return numbers[codes]

    def coded_numbers(self, column: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each line's place among the distinct entries, those, and the numbers that they spell."""
        codes, entries = self._distinct(column)
        numbers = list(map(self._as_number, entries))
        if None in numbers:
            faulty = numbers.index(None)
            raise self._refusal(column, codes, faulty, entries[faulty], "which is not a number")
        if self.separator != ",":
            self._refuse_doubtful_marks(column, codes, entries)
        return codes, entries, np.array(numbers)


def sheet_of_frame(given: Any, what: str) -> Sheet:
    """An index that has a name counts as a column."""
    try:
        frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame(given)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a DataFrame or the path of a CSV file, not {shown(given)}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return Sheet(frame.reset_index(drop=True), what, lambda place: f"{what}, row {place} (counting from 0)")
