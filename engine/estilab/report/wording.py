"""What findings are made of: the rows under discussion, and words for where something holds."""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from estilab.report.numbers import with_mcse
from estilab.report.view import View, groups
from estilab.results.verdicts import FAILURE_SHARE, carried_by_few

MOST_SUBJECTS = 40
_UNDER = "\0"  # stands for the estimators in a sentence, until those with the same sentence are joined


class Topic(NamedTuple):
    title: str
    sentences: list[str]


def listed(names: list[str]) -> str:
    names = [*names[:5], f"{len(names) - 5} others"] if len(names) > 6 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class Wording:
    def __init__(self, view: View) -> None:
        self.view = view
        self._subject: np.ndarray | None = None  # the rows under discussion, trusted or not
        self._by_size = "n" in view.axes and view["n"].dtype != object and not np.isnan(view["n"]).any()
        started = view.every[view["trials"] > 0]
        subjects = view.codes(view.series_axes(), started) + view.base[started] * len(view.every)
        self.subjects = groups(subjects, started)
        self.left_out = max(len(self.subjects) - MOST_SUBJECTS, 0)
        self.subjects = self.subjects[:MOST_SUBJECTS]
        with np.errstate(all="ignore"):
            self.failing = view["failures"] > FAILURE_SHARE * view["trials"]
            self.share_of = {name: view[name] / view["trials"] for name in ("failures", "missing_p_value", "malformed")}
            self.share_of["left_out"] = view["left_out"] / view["trials"]
            self.share_of["failures"] -= np.nan_to_num(self.share_of["left_out"])
            self.without_interval = view["missing_interval"] / (view["trials"] - view["failures"])
            self.few = carried_by_few(view["kurtosis"], view["trials"] - view["failures"]) & ~view.is_output
        self.trusted = (view["verdict"] != "unreliable") & (view["trials"] - view["failures"] >= 30)

    def region(self, rows: np.ndarray, chosen: np.ndarray) -> str:
        """Where among the rows the chosen ones lie, with a leading space; as a range of one axis if it is one."""
        view = self.view
        chosen, rows = np.unique(view.cell[rows[chosen]]), rows if self._subject is None else self._subject
        cells, total = len(chosen), len(np.unique(view.cell[rows]))
        levels = view.count(["level"], rows) if "level" in view.axes else 1
        if cells == total and levels > 1:
            total = view.count([axis for axis in view.axes if axis != "level"], rows)
            return " at every level" if total == 1 else f" in all {total:,} cells, at every level"
        if cells == total:
            return "" if view.cell.max() == 0 else self.at(rows[0]) if total == 1 else f" in all {total:,} cells"
        chosen = np.isin(view.cell[rows], chosen)
        for axis in view.axes:
            if words := self._along(axis, rows, chosen):
                return f" {'at' if ' = ' in words else 'where'} {words}"
        for axis, other in permutations(view.axes, 2) if cells > 1 and len(view.axes) == 2 else ():
            parts = [(part, np.isin(part, rows[chosen])) for part in view.split([other], rows)[:5]]
            found = [(self._along(axis, *pair), view.describe([other], pair[0][0])) for pair in parts if pair[1].any()]
            if len(parts) <= 4 and all(words for words, _ in found):
                return " where " + listed([f"{words} (at {place})" for words, place in found])
        counted = "pairs of cell and level" if levels > 1 else "cells"
        return self.at(rows[chosen][0]) if cells == 1 else f" in {cells:,} of {total:,} {counted}"

    def _along(self, axis: str, rows: np.ndarray, chosen: np.ndarray) -> str:
        """The chosen rows as a range or a value or two of one axis, if they are that."""
        view, numbers = self.view, self.view.numbers(axis)
        codes = (view.factor(axis)[0] if numbers is None else numbers)[rows]
        inside, outside = np.unique(codes[chosen]), np.unique(codes[~chosen])
        if np.isnan(codes).any() or np.isin(inside, outside).any():
            return ""
        low, high = (view.text(axis, rows[np.argmax(codes == code)]) for code in inside[[0, -1]])
        if len(inside) > 1 and numbers is not None and not np.any((outside > inside[0]) & (outside < inside[-1])):
            ends = {(True, False): f"{axis} ≥ {low}", (False, True): f"{axis} ≤ {high}"}
            return ends.get((any(outside < inside[0]), any(outside > inside[-1])), f"{low} ≤ {axis} ≤ {high}")
        return f"{axis} = {' and '.join(dict.fromkeys([low, high]))}" if len(inside) <= 2 else ""

    def at(self, row: int) -> str:
        return f" at {self.view.describe(self.view.axes, row)}" if self.view.axes else ""

    def worst(self, rows: np.ndarray, chosen: np.ndarray, badness: np.ndarray) -> tuple[int, str]:
        """The worst of the chosen rows, and words that place it if they are several."""
        row = rows[chosen][np.argmax(np.nan_to_num(badness[chosen], nan=-np.inf))]
        component = f" for {self.view['target'][row]}" if self.view.is_component[row] else ""
        return row, component + (self.at(row) if len(np.unique(self.view.cell[rows[chosen]])) > 1 else "")

    def value(self, name: str, row: int) -> str:
        return with_mcse(self.view[name][row], self.view[f"{name}_mcse"][row])

    def about_each(self, sentences: Callable[[np.ndarray, str], Iterator[str]]) -> list[str]:
        """Estimators of which the same is true share a sentence. "a|b" is the verb for one, and for several."""
        said: dict[str, list[str]] = {}
        for rows in self.subjects:
            self._subject = rows
            for sentence in sentences(rows, self.view.bases[self.view.base[rows[0]]]):
                said.setdefault(sentence, []).append(self.view.series_name(rows[0]))
        result, self._subject = [], None
        for sentence, names in said.items():
            before, verbs, after = sentence.split(_UNDER)
            result.append(f"{before}{listed(names)} {verbs.split('|')[len(names) > 1]}".rstrip() + after)
        return result
