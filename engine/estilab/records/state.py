"""All that a run has learnt, in the form that resuming and merging add to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from estilab.records.about import About, Settings
from estilab.records.messages import Messages, first_messages
from estilab.records.rows import BOUNDED, EXACT, NO_THEORY, Rows, objects
from estilab.records.theory import Theory, line_ids
from estilab.records.trials import Trials
from estilab.tally import (
    CORE_COLUMNS,
    ESTIMATED,
    FIRST_FAILURES,
    FRAME,
    KEPT,
    NO_TRIAL,
    Array,
    Nodes,
    Tallies,
    run_starts,
)

_MOST_WAITING = 1 << 22  # sums that may wait to be added, since each addition passes over all the nodes
_BY_ROW = ("frames", "histograms", "first_failures", "kept", "messages")
_STATUS = KEPT.index("status")


def widened(sums: Array, columns: list[str], wider: list[str]) -> Array:
    if columns == wider:
        return sums
    place = {name: i for i, name in enumerate(wider)}
    result = np.zeros((len(sums), len(wider)))
    result[:, [place[name] for name in columns]] = sums
    return result


@dataclass
class State:
    about: About
    rows: Rows
    theory: Theory
    columns: list[str]  # of the sums
    bins: int
    finished: Nodes
    frames: Array
    histograms: Array  # under, the bins, over, failed; then any counters of bias-eliminated coverage
    first_failures: Array
    kept: Array  # rows × fields × trials. The status is NaN where a trial is not kept
    messages: Array  # by row, its `Messages`
    arrays: dict[str, dict[str, Array]] = field(default_factory=dict)  # by parameter, the values that have names
    samples: Trials = field(default_factory=Trials.none)  # by which a later run tells whether the code behaves alike
    earlier_versions: dict[str, str] | None = None  # of the libraries and the processor, in the run before this one
    _loose: list[Trials] = field(default_factory=list)
    _pending: list[Nodes] = field(default_factory=list)

    @staticmethod
    def fresh(about: About, rows: Rows, bins: int, counters: int) -> "State":
        count, theory = len(rows), Theory(line_ids(rows, about.estimators))
        frames, histograms = np.zeros(count, FRAME), np.zeros((count, counters), np.int64)
        failures, kept = np.full((count, FIRST_FAILURES), NO_TRIAL), np.full((count, len(KEPT), 0), np.nan)
        nodes = Nodes.blank(0, len(CORE_COLUMNS))
        by_row = frames, histograms, failures, kept, objects([()] * count)
        return State(about, rows, theory, list(CORE_COLUMNS), bins, nodes, *by_row)

    @property
    def settings(self) -> Settings:
        return self.about.settings

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def nodes(self) -> Nodes:
        """In their canonical form, which no order of arrival changes."""
        if self._pending:
            parts, self._pending = [self.finished, *self._pending], []
            self.finished = Nodes.compact(parts, self.rows.chunk)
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
        return np.array([variant.label for variant in self.about.estimators], object)[self.rows.variant]

    def levels(self, rows: Array | slice = slice(None)) -> Array:
        return np.array([variant.level for variant in self.about.estimators])[self.rows.variant[rows]]

    @cached_property
    def references(self) -> Array:
        """For each row, that of the reference estimator for its cell, target and level, or else itself."""
        if self.settings.reference is None:
            return np.arange(len(self))
        places = list(zip(self.rows.key.tolist(), self.rows.target, self.levels().tolist(), strict=True))
        found = {places[i]: i for i in np.flatnonzero(self.labels() == self.settings.reference)}
        return np.array([found.get(place, i) for i, place in enumerate(places)])

    def copy(self) -> "State":
        """One to which trials can be added apart from this."""
        arrays = {name: getattr(self, name).copy() for name in _BY_ROW}
        return replace(self, finished=self.nodes, _pending=[], _loose=[self.loose], **arrays)

    @cached_property
    def lines(self) -> Array:
        """Each row's line in the theory."""
        return self.theory.lines(line_ids(self.rows, self.about.estimators))

    def theory_of_rows(self) -> dict[str, Array]:
        return {name: column[self.lines] for name, column in self.theory.columns.items()}

    def theory_reached(self) -> Array:
        lacks_bounds = np.any([self.theory.lacks(bound, self.lines) for bound in self.theory.bounds], axis=0)
        return np.select([lacks_bounds, self.rows.has_exact], [NO_THEORY, EXACT], BOUNDED).astype(np.int8)

    def unfinished(self) -> Array:
        lacks = (self.trials() < self.rows.goal) | (self.theory_reached() < self.rows.theory_goal)
        lacks[self.unkept().row] = True
        return lacks

    def unkept(self) -> Nodes:
        """Ranges of finished trials that are to be kept, and are not."""
        nodes, keep = self.nodes, self.rows.keep * (self.rows.components == 0)
        early = nodes[nodes.start < keep[nodes.row]]
        edges = np.zeros((len(self) if len(early.row) else 0, self.kept.shape[2] + 1), np.int8)
        if not len(edges):
            return early
        edges[early.row, early.start] = 1
        np.subtract.at(edges, (early.row, np.minimum(early.stop, keep[early.row])), 1)
        lacking = np.cumsum(edges, axis=1, dtype=np.int8)
        lacking[:, :-1] &= np.isnan(self.kept[:, _STATUS])
        rows, places = np.nonzero(np.diff(lacking, axis=1, prepend=np.int8(0)))
        return Nodes.spans(rows[::2], places[::2], places[1::2])

    def keep_trials(self, trials: Trials) -> None:
        """Those of them that there is room for."""
        trials = trials[(trials.trial < self.kept.shape[2]) & (self.rows.components[trials.row] == 0)]
        if len(trials):
            fields, truth = trials.fields, trials.fields["truth"]
            is_estimate = (fields["status"] == ESTIMATED) & np.isfinite(fields["value"]) & ~np.isinf(truth)
            for place, name in enumerate(KEPT):
                numbers = np.where(is_estimate, fields[name], np.nan) if name == "value" else fields[name]
                self.kept[trials.row, place, trials.trial] = numbers

    def add_messages(self, messages: Iterable[tuple[int, Messages]]) -> None:
        """By row. A pilot may run trials that the study does not have."""
        for row, more in messages:
            own = (message for message in more if message[0] < self.about.trials)
            self.messages[row] = first_messages(self.messages[row], own)

    def ended_early(self) -> Array:
        """The rows that want no more trials, though they have fewer than the study's."""
        return (self.trials() >= self.rows.goal) & (self.rows.goal < self.about.trials)

    def include(self, columns: Iterable[str], keep: int = 0) -> None:
        """Make room for more sums, and more kept trials."""
        wider = list(dict.fromkeys([*self.columns, *columns]))
        if wider != self.columns:
            self.finished = replace(self.nodes, sums=widened(self.nodes.sums, self.columns, wider))
            self.columns = wider
        if keep > self.kept.shape[2]:
            self.kept = np.pad(self.kept, [(0, 0), (0, 0), (0, keep - self.kept.shape[2])], constant_values=np.nan)

    def add(self, tallies: Tallies) -> None:
        self.include(tallies.columns)
        self._pending.append(replace(tallies.nodes, sums=widened(tallies.nodes.sums, tallies.columns, self.columns)))
        waiting = sum(part.sums.size for part in self._pending)
        if waiting > max(2 * self.finished.sums.size, _MOST_WAITING) or len(self._pending) > 200:
            self.finished = self.nodes
        for rows, first, kept in tallies.kept:
            scalar = self.rows.components[rows] == 0
            self.kept[rows[scalar], :, first : first + kept.shape[2]] = kept[scalar]
        self._add_counts(tallies.rows, tallies.frames, tallies.histograms, tallies.first_failures)

    def _add_counts(self, rows: Array, frames: Array, histograms: Array, first_failures: Array) -> None:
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
        names = np.array([variant.identity for variant in self.about.estimators], object)
        return list(zip(self.rows.key.tolist(), names[self.rows.variant], self.rows.target, strict=True))

    def places_of(self, other: "State") -> Array:
        """For each of the other's rows, the number of the same row here, or −1."""
        place = {identity: i for i, identity in enumerate(self._identities())}
        return np.array([place.get(identity, -1) for identity in other._identities()])

    def select(self, rows: Array) -> "State":
        """Some of the rows, in the order given."""
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        nodes = self.nodes[place[self.nodes.row] >= 0]
        used, variant = np.unique(self.rows.variant[rows], return_inverse=True)
        return replace(
            self,
            about=replace(self.about, estimators=[self.about.estimators[i] for i in used]),
            rows=replace(self.rows[rows], variant=variant),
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
        variants = {variant.identity: variant for variant in self.about.estimators}
        for variant in other.about.estimators:
            variants.setdefault(variant.identity, variant)
        places = np.array([list(variants).index(variant.identity) for variant in other.about.estimators], np.int64)
        moved = len(self) + np.arange(len(other))
        joined: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _BY_ROW}
        sums = widened(other.nodes.sums, other.columns, self.columns)
        theirs = replace(other.nodes, row=other.nodes.row + len(self), sums=sums)
        about = replace(self.about, estimators=list(variants.values()))
        joined["rows"] = self.rows.followed_by(replace(other.rows, variant=places[other.rows.variant]))
        joined["samples"] = Trials.united([self.samples, other.samples.renumbered(moved)])
        joined |= {"finished": self.nodes, "_pending": [theirs], "_loose": [self.loose, other.loose.renumbered(moved)]}
        return replace(self, about=about, theory=self.theory.united(other.theory), **joined)
