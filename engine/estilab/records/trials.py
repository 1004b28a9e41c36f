"""Single trials, as each row saw them: loose ones that wait to be tallied, and samples that vouch for the code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from estilab.tally import Array, Nodes


@dataclass(frozen=True)
class Trials:
    """`fields[name][i]` belongs to trial `trial[i]` of `row[i]`, and is NaN where that row has no such number."""

    row: Array
    trial: Array
    spare: Array  # whether it was run only to fix the row's frame, and so is not counted
    fields: dict[str, Array]

    @staticmethod
    def none() -> "Trials":
        return Trials(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool), {})

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Array | slice) -> "Trials":
        fields = {name: column[which] for name, column in self.fields.items()}
        return Trials(self.row[which], self.trial[which], self.spare[which], fields)

    def renumbered(self, place: Array) -> "Trials":
        """With each row at its new place, or dropped where that is −1."""
        kept = self[place[self.row] >= 0]
        return replace(kept, row=place[kept.row])

    @staticmethod
    def united(parts: Sequence["Trials"]) -> "Trials":
        """In order of row and trial. One that repeats is taken once, as counted if any part counts it."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return Trials.none()
        names = dict.fromkeys(name for part in parts for name in part.fields)
        fields = {name: np.concatenate([p.fields.get(name, np.full(len(p), np.nan)) for p in parts]) for name in names}
        row, trial, spare = (np.concatenate([getattr(p, name) for p in parts]) for name in ("row", "trial", "spare"))
        order = np.lexsort((spare, trial, row))
        new = np.diff([row[order], trial[order]], prepend=-1).any(axis=0)
        return Trials(row, trial, spare, fields)[order[new]]

    def runs(self, chunk: Array | None = None) -> tuple[Nodes, Array]:
        """The ranges of consecutive trials, cut at the rows' chunks if those are given, and where each starts here."""
        opens = (np.diff(self.row, prepend=-1) != 0) | (np.diff(self.trial, prepend=-2) != 1)
        firsts = np.flatnonzero(opens if chunk is None else opens | (self.trial % chunk[self.row] == 0))
        lengths = np.diff(firsts, append=len(self))
        return Nodes.spans(self.row[firsts], self.trial[firsts], self.trial[firsts] + lengths), firsts

    def as_nodes(self) -> Nodes:
        return self.runs()[0]

    def places_of(self, other: "Trials") -> Array:
        """For each of the other's trials, its place here or −1."""
        place = {pair: i for i, pair in enumerate(zip(self.row.tolist(), self.trial.tolist(), strict=True))}
        pairs = zip(other.row.tolist(), other.trial.tolist(), strict=True)
        return np.array([place.get(pair, -1) for pair in pairs], np.int64)
