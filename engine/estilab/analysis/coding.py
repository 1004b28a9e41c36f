"""Sorting the lines of a long table by its columns, in a way that their order does not change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from estilab.errors import InputError
from estilab.sheets import Sheet
from estilab.tally import Array

_DENSE = 4  # times the lines: the codes up to which counting beats hashing


class Coded(NamedTuple):
    codes: Array  # each line's place among the values
    values: Array

    def at(self, lines: Array) -> Array:
        return self.values[self.codes[lines]]


def _whole_if_all_are(values: Array) -> Array:
    are_whole = values.dtype.kind == "f" and np.all(np.abs(values) < 2**53) and np.all(values % 1 == 0)
    return values.astype(np.int64) if are_whole else values


def of_numbers(numbers: Array) -> Coded:
    codes, values = pd.factorize(numbers, sort=True, use_na_sentinel=False, size_hint=1 << 10)
    return Coded(codes, _whole_if_all_are(values))


def of_axis(sheet: Sheet, column: Any) -> Coded:
    """Numbers if all its entries are, and else text."""
    given = sheet.frame[column]
    if given.dtype.kind in "iu" and not given.hasnans:  # a seed may have more digits than a float
        return of_numbers(given.to_numpy())
    if given.dtype.kind in "fiu":
        return of_numbers(sheet.numbers(column))
    kinds = sheet.kinds_in(column)
    if str(column).lower() == "label" or kinds not in ({"number"}, {"truth value"}):
        return Coded(*sheet.coded_labels(column, may_be_empty=True))
    codes, entries, numbers = sheet.coded_numbers(column)
    used = len(numbers) if codes.min() < 0 else len(numbers) - 1  # the last stands for a missing entry
    values, places = np.unique(numbers[:used], return_inverse=True)
    if kinds == {"truth value"} and np.isfinite(values).all():
        return Coded(places.astype(np.int32).take(codes), values > 0)
    for place in np.flatnonzero((np.bincount(places) > 1) & (values == values) & (kinds == {"number"})):
        one, *_, other = sorted(np.flatnonzero(places == place), key=lambda code: str(entries[code]))
        if entries[one] != entries[other]:
            raise InputError(
                f"{sheet.place(int(np.argmax(codes == other)))}: {column} is {entries[other]} here and {entries[one]} "
                "elsewhere, which are one number. Spell it one way, or call the column `label` if they are names."
            )
    return Coded(places.astype(np.int32).take(codes), _whole_if_all_are(values))


def of_replicates(sheet: Sheet, column: Any) -> tuple[Array, int]:
    """Codes that keep their order, and a bound on those."""
    given = sheet.frame[column]
    if given.dtype.kind in "fiu" and (is_missing := given.isna().to_numpy()).any():
        raise InputError(f"{sheet.place(int(np.argmax(is_missing)))}: {column} is missing")
    if given.dtype.kind == "i" and (span := int(given.max()) - int(given.min())) < _DENSE * len(sheet):
        return given.to_numpy(np.int64) - int(given.min()), span + 1
    if given.dtype.kind in "fiu":
        codes, values = pd.factorize(given, sort=True)
    else:
        sheet.coded_labels(column)
        codes, values = of_axis(sheet, column)
    return codes, len(values)


def scrambled(values: Array) -> tuple[Array, int]:
    """In place of replicates: codes from the values' bits, so that the first few are a sample of all."""
    return (pd.util.hash_array(np.where(values == values, values, np.nan)) >> np.uint64(32)).astype(np.int64), 1 << 32


class Order(NamedTuple):
    lines: Array  # in the order of their keys
    keys: Array | None  # those, unless they are 0, 1, 2, …

    def keys_at(self, places: Array) -> Array:
        return places if self.keys is None else self.keys[places]

    def places_of(self, keys: Array) -> Array:
        """Under 0 for a key that no line has."""
        if self.keys is None:
            return keys
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)


def in_order(keys: Array, bound: int) -> Order:
    """Where the keys are dense and distinct, none is compared with another."""
    if bound <= _DENSE * len(keys):
        lines = np.full(bound, -1, np.int32)
        lines[keys] = np.arange(len(keys), dtype=np.int32)
        is_used = lines >= 0
        if np.count_nonzero(is_used) == len(keys):
            return Order(lines, None) if bound == len(keys) else Order(lines[is_used], np.flatnonzero(is_used))
    order = np.argsort(keys)
    return Order(order, keys[order])


def combined(parts: Sequence[Coded], count: int) -> tuple[Array, Array]:
    """A code for each combination that occurs, with the last part changing fastest, and a line that has each."""
    codes, size = np.zeros(count, np.int64), 1
    for more, values in (part for part in parts if len(part.values) > 1):
        codes *= len(values)
        codes += more
        if (size := size * len(values)) > _DENSE * count:
            codes, distinct = pd.factorize(codes, sort=True)
            size = len(distinct)
    lines = np.full(size, -1, np.int32)
    lines[codes] = np.arange(count, dtype=np.int32)
    occurs = lines >= 0
    return codes if occurs.all() else (np.cumsum(occurs) - 1)[codes], lines[occurs]
