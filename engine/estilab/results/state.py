"""All that a run has learnt, in the form that resuming and merging add to."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from estilab.results.trials import Trials
from estilab.tally import FIRST_FAILURES, FRAME, KEPT, NO_TRIAL, Array, Nodes, run_starts

PARAMETER = "parameter "  # starts the name of a parameter among the rows' columns
_MOST_WAITING = 1 << 22  # sums that may wait to be added, since each addition passes over all the nodes
_BY_ROW = ("frames", "histograms", "first_failures", "kept")


def _as_text(column: Array) -> Array:
    if column.dtype == object:
        return column
    return np.array(["" if x != x else json.dumps(x) for x in column.tolist()], object)


def stack(parts: list[dict[str, Array]]) -> dict[str, Array]:
    """Join tables end to end. Where one lacks a column, it is NaN or empty there."""
    lengths = [len(next(iter(part.values()))) for part in parts]
    joined = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        columns = [part.get(name, np.full(length, np.nan)) for part, length in zip(parts, lengths, strict=True)]
        text = any(column.dtype == object for column in columns)
        joined[name] = np.concatenate([_as_text(column) if text else column for column in columns])
    return joined


def put(rows: dict[str, Array], count: int, places: Array, columns: dict[str, Any]) -> None:
    """Set some places of columns, which are made where they are new."""
    for name, column in columns.items():
        if name not in rows:
            kind = np.asarray(column).dtype
            rows[name] = np.full(count, {"O": "", "f": np.nan}.get(kind.kind, 0), kind)
        rows[name][places] = column


def widened(sums: Array, columns: list[str], wider: list[str]) -> Array:
    if columns == wider:
        return sums
    place = {name: i for i, name in enumerate(wider)}
    result = np.zeros((len(sums), len(wider)))
    result[:, [place[name] for name in columns]] = sums
    return result


@dataclass
class State:
    """`rows` holds what is known of each row without trials:

    key: half its cell's key. variant: its place in `variants`. target. components: for a whole
    vector, how many rows before it are its components. chunk. pilot. goal: the trials that it is to have.
    "theory" and "theory goal": how far that has come, and is to. Then each parameter, and the theory itself.
    """

    settings: dict[str, Any]
    about: dict[str, Any]
    variants: list[dict[str, Any]]
    rows: dict[str, Array]
    columns: list[str]  # of the sums
    bins: int
    finished: Nodes
    frames: Array
    histograms: Array  # under, the bins, over, failed; then any counters of bias-eliminated coverage
    first_failures: Array
    kept: Array  # rows × fields × trials
    samples: Trials = field(default_factory=Trials.none)  # by which a later run tells whether the code behaves alike
    earlier_versions: Any = None  # of the libraries and the processor, in the run before this one
    _loose: list[Trials] = field(default_factory=list)
    _pending: list[Nodes] = field(default_factory=list)

    @staticmethod
    def fresh(
        settings: dict[str, Any], variants: list[dict[str, Any]], rows: dict[str, Array], bins: int, counters: int
    ) -> "State":
        count = len(rows["key"])
        return State(
            settings,
            {},
            variants,
            rows,
            [],
            bins,
            Nodes.blank(0, 0),
            np.zeros(count, FRAME),
            np.zeros((count, counters), np.int64),
            np.full((count, FIRST_FAILURES), NO_TRIAL),
            np.full((count, len(KEPT), 0), np.nan),
        )

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def nodes(self) -> Nodes:
        """In their canonical form, which no order of arrival changes."""
        if self._pending:
            parts, self._pending = [self.finished, *self._pending], []
            self.finished = Nodes.compact(parts, self.rows["chunk"])
        return self.finished

    @property
    def loose(self) -> Trials:
        """The finished trials that are in no node yet."""
        if len(self._loose) != 1:
            self._loose = [Trials.united(self._loose)]
        return self._loose[0]

    @loose.setter
    def loose(self, trials: Trials) -> None:
        self._loose = [trials]

    def add_loose(self, trials: Trials) -> None:
        self._loose = [*(self._loose or [Trials.none()]), trials]

    def add_samples(self, trials: Trials) -> None:
        self.samples = Trials.united([self.samples, trials])

    def trials(self) -> Array:
        counted = self.loose.row[~self.loose.spare]
        return self.nodes.trials(len(self)) + np.bincount(counted, minlength=len(self))

    def labels(self) -> Array:
        return np.array([variant["label"] for variant in self.variants], object)[self.rows["variant"]]

    def references(self) -> Array:
        """For each row, that of the reference estimator for its cell and target, or else itself."""
        if self.settings["reference"] is None:
            return np.arange(len(self))
        places = list(zip(self.rows["key"].tolist(), self.rows["target"], strict=True))
        found = {places[i]: i for i in np.flatnonzero(self.labels() == self.settings["reference"])}
        return np.array([found.get(place, i) for i, place in enumerate(places)])

    def copy(self) -> "State":
        """One to which trials can be added apart from this."""
        arrays = {name: getattr(self, name).copy() for name in _BY_ROW}
        return replace(self, finished=self.nodes, _pending=[], _loose=[self.loose], **arrays)

    def put(self, places: Array, columns: dict[str, Any]) -> None:
        put(self.rows, len(self), places, columns)

    def lacks_theory(self) -> Array:
        return self.rows["theory"] < self.rows["theory goal"]

    def unfinished(self) -> Array:
        return (self.trials() < self.rows["goal"]) | self.lacks_theory()

    def ended_early(self) -> Array:
        """The rows that want no more trials, though they have fewer than the study's."""
        return (self.trials() >= self.rows["goal"]) & (self.rows["goal"] < self.about["trials"])

    def include(self, columns: Iterable[str], keep: int = 0) -> None:
        """Make room for more sums, and more kept trials."""
        wider = list(dict.fromkeys([*self.columns, *columns]))
        if wider != self.columns:
            self.finished = replace(self.nodes, sums=widened(self.nodes.sums, self.columns, wider))
            self.columns = wider
        if keep > self.kept.shape[2]:
            self.kept = np.pad(self.kept, [(0, 0), (0, 0), (0, keep - self.kept.shape[2])], constant_values=np.nan)

    def add_nodes(self, nodes: Nodes, columns: list[str]) -> None:
        self.include(columns)
        self._pending.append(replace(nodes, sums=widened(nodes.sums, columns, self.columns)))
        waiting = sum(part.sums.size for part in self._pending)
        if waiting > max(2 * self.finished.sums.size, _MOST_WAITING) or len(self._pending) > 200:
            self.finished = self.nodes

    def add_counts(self, rows: Array, frames: Array, histograms: Array, first_failures: Array) -> None:
        """`rows` may repeat."""
        fixed = frames["scale"] > 0
        self.frames[rows[fixed]] = frames[fixed]
        failed = np.flatnonzero(first_failures[:, 0] < self.first_failures[rows, -1])
        for row, more in zip(rows[failed], first_failures[failed], strict=True):
            distinct = np.unique(np.append(self.first_failures[row], more))[:FIRST_FAILURES]
            self.first_failures[row, : len(distinct)] = distinct
        order = np.argsort(rows, kind="stable")
        starts = run_starts(rows[order])
        if len(starts) < len(rows):
            rows, histograms = rows[order][starts], np.add.reduceat(histograms[order], starts)
        self.histograms[rows] += histograms

    def _identities(self) -> list[tuple[int, str, str]]:
        """What makes a row the same row in another file."""
        names = np.array([json.dumps([v["label"], v["options"]], sort_keys=True) for v in self.variants], object)
        return list(zip(self.rows["key"].tolist(), names[self.rows["variant"]], self.rows["target"], strict=True))

    def places_of(self, other: "State") -> Array:
        """For each of the other's rows, the number of the same row here, or −1."""
        place = {identity: i for i, identity in enumerate(self._identities())}
        return np.array([place.get(identity, -1) for identity in other._identities()])

    def select(self, rows: Array) -> "State":
        """Some of the rows, in the order given."""
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        nodes = self.nodes[place[self.nodes.row] >= 0]
        used, variant = np.unique(self.rows["variant"][rows], return_inverse=True)
        return replace(
            self,
            variants=[self.variants[i] for i in used],
            rows={name: column[rows] for name, column in self.rows.items()} | {"variant": variant},
            finished=Nodes.blank(0, len(self.columns)),
            samples=Trials.united([self.samples.renumbered(place)]),
            _loose=[Trials.united([self.loose.renumbered(place)])],
            _pending=[replace(nodes, row=place[nodes.row])],
            **{name: getattr(self, name)[rows] for name in _BY_ROW},
        )

    def followed_by(self, other: "State") -> "State":
        """This state's rows, then the other's, which are different rows."""
        self.include(other.columns, other.kept.shape[2])
        other.include(self.columns, self.kept.shape[2])
        variants, places = list(self.variants), []
        for variant in other.variants:
            same = [
                i
                for i, v in enumerate(variants)
                if (v["label"], v["options"]) == (variant["label"], variant["options"])
            ]
            places.append(same[0] if same else len(variants))
            variants += [] if same else [variant]
        moved = len(self) + np.arange(len(other))
        joined: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _BY_ROW}
        theirs = replace(
            other.nodes, row=other.nodes.row + len(self), sums=widened(other.nodes.sums, other.columns, self.columns)
        )
        return replace(
            self,
            variants=variants,
            rows=stack([self.rows, other.rows | {"variant": np.array(places, np.int64)[other.rows["variant"]]}]),
            finished=self.nodes,
            samples=Trials.united([self.samples, other.samples.renumbered(moved)]),
            _loose=[self.loose, other.loose.renumbered(moved)],
            _pending=[theirs],
            **joined,
        )
