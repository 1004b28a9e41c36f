"""The least sample size that meets a condition: exactly for counts, and otherwise by simulation.

For counts a measure is a sawtooth in n, so every n is tried: bisection would be wrong.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile
from math import inf, nan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from estilab.analysis.requirement import PAIRED, Requirement
from estilab.errors import InputError, choose
from estilab.models import COUNT
from estilab.programs import STATISTIC, RowKind
from estilab.records import as_column
from estilab.results.verdicts import FAILURE_SHARE, SIGNIFICANT
from estilab.runner import sweep
from estilab.runner.failures import NeverSucceeds
from estilab.runner.workers import Threads, default_threads
from estilab.study.groups import Group
from estilab.study.plan import Plan
from estilab.study.scenarios import Scenarios
from estilab.study.study import Study
from estilab.study.values import checked
from estilab.theory import exact
from estilab.theory.lines import line_names, work_out
from estilab.theory.model_at import ModelAt

if TYPE_CHECKING:
    import pandas

_MAX_CELLS = 1000
_EXACT_WORK = 3e9  # outcomes enumerated for one cell, which take a minute or two; beyond it, simulate
_CALL_WORK = 10_000  # the outcomes that one more n costs in Python's overhead
_FARTHEST = {True: 10**12, False: 2**17}  # by whether a trial costs the same at any n
_LEAST_HORIZON = 100
_COVERAGE_HORIZON = 1000
_DOUBT = 1.96


@dataclass
class Line:
    """One estimator and target in one cell of the other axes, as n varies."""

    cell: int
    row: RowKind
    needed: float
    seen: dict[int, tuple[float, float]] = field(default_factory=dict)  # the measure and its MCSE
    variances: dict[int, tuple[float, bool]] = field(default_factory=dict)  # and whether it is off the bound
    normal_n: float = nan

    def edges(self, condition: Requirement, doubt: float = 0.0) -> tuple[float, float]:
        """The first n at which the condition holds, and that from which it goes on holding."""
        holds = {n: condition.holds(value, doubt * mcse) for n, (value, mcse) in self.seen.items()}
        last_failure = max((n for n, met in holds.items() if not met), default=0)
        first = min((n for n, met in holds.items() if met), default=nan)
        return first, min((n for n in holds if n > last_failure), default=nan)


def _with_any_size(study: "Study | str | Path", vary: str) -> Study:
    """The study's grid need not name the size that is to be found."""

    class Sized(Study):
        def _completed(self, block: Mapping[str, Any]) -> Mapping[str, Any]:
            if {vary.lower(), "n", "n1"} & {str(key).lower() for key in block}:
                return block
            return block.with_column(vary, 2) if isinstance(block, Scenarios) else {**block, vary: 2}

    return study if isinstance(study, Study) else Sized.from_file(study)


def _shown(value: Any) -> Any:
    """An array that has a name goes by that."""
    return next(iter(value)) if isinstance(value, dict) else value


class Search:
    def __init__(self, study: Study, until: str, vary: str, horizon: int | None, threads: int | None) -> None:
        self.condition, self.threads, model = Requirement.read(until, study), threads, study.model
        sizes = [name for name, parameter in study.grid.parameters.items() if parameter.kind == "int"]
        self.vary = choose(vary, sizes, f"whole-number parameter of {model.name}")
        self.horizon = None if horizon is None else checked("horizon", COUNT, "int", horizon)
        replaced = {self.vary, *model.rules.aliases, *model.rules.aliases.get(self.vary, ())}
        cells = {name: column.tolist() for name, column in study.grid.cells().items() if name not in replaced}
        for name, keys in study.grid.names().items():
            if name in cells:
                cells[name] = [{key: array} if key else array for key, array in zip(keys, cells[name], strict=True)]
            else:
                cells = {name: [label or None for label in keys]} | cells
        rows = (zip(cells, row, strict=True) for row in zip(*cells.values(), strict=True))
        blocks = [{name: x for name, x in row if x is not None} for row in rows]
        distinct = {repr({k: np.asarray(_shown(x)).tolist() for k, x in b.items()}): b for b in blocks or [{}]}
        self.blocks = list(distinct.values())
        if len(self.blocks) > _MAX_CELLS:
            raise InputError(f"the other axes have {len(self.blocks):,} cells; a search takes at most {_MAX_CELLS:,}")
        measure = self.condition.measure
        reference = study.reference if measure in PAIRED else None
        measures = ["seconds"] if measure == "seconds" else []
        self.study = study.replace(measures=measures, stop={}, keep=0, reference=reference, figure=[])
        self.farthest = self.horizon or _FARTHEST[Plan(self._at(0, [2])).route == STATISTIC]

    def _at(self, cell: int, sizes: Iterable[int]) -> Study:
        return self.study.replace(grid=self.blocks[cell] | {self.vary: sorted(sizes)})

    def _group(self, cell: int, n: int) -> Group:
        return Plan(self._at(cell, [n])).groups[0]

    def lines(self, cell: int) -> list[Line]:
        group = self._group(cell, 2)
        design, truths = group.design, zip(group.design.rows, group.truths[0], strict=True)
        with np.errstate(all="ignore"):
            about = ((row, truth) for row, truth in truths if self.condition.is_about(design, row))
            lines = [Line(cell, row, self.condition.variance_needed(design, row, truth)) for row, truth in about]
        if not lines:
            raise InputError(f"no row of the study has {self.condition.measure}")
        self._normal_sizes(cell, lines)
        counts = group.design.model.support and all(estimator.formulas for estimator in self.study.estimators)
        if not (counts and self.condition.measure in exact.EXACT_MEASURES and self._enumerate(group, lines)):
            self._simulate(cell, lines)
        return lines

    def _normal_sizes(self, cell: int, lines: list[Line]) -> None:
        """Where the bound falls to the variance that the condition needs. It falls steadily, so bisect."""
        known: dict[int, dict[str, float]] = {}

        def bound(n: int, row: RowKind) -> float:
            if row.target not in self.study.targets:
                return nan
            if n not in known:
                group = self._group(cell, n)
                with self.study.blamed():
                    (values,) = work_out(ModelAt(group.for_theory, group.cells), ["crlb"])["crlb"]
                known[n] = dict(zip(line_names(group.design), values, strict=True))
            return known[n].get(row.name, nan)

        for line in (line for line in lines if line.needed > 0):
            low, high = 0, 16
            while bound(high, line.row) > line.needed and high < self.farthest:
                low, high = high, min(8 * high, self.farthest)
            if bound(high, line.row) <= line.needed:
                while high - low > 1:
                    middle = (low + high) // 2
                    is_enough = bound(middle, line.row) <= line.needed * (1 + 1e-12)
                    low, high = (low, middle) if is_enough else (middle, high)
                line.normal_n = high

    def _wanted_horizon(self, lines: list[Line]) -> int:
        """Twice as far as any line has needed."""
        sizes = [n for line in lines for n in (line.normal_n, line.edges(self.condition)[1]) if n == n]
        least = _COVERAGE_HORIZON if self.condition.measure == "coverage" else _LEAST_HORIZON
        return self.horizon or int(min(max(least, *(2 * n for n in sizes), 0), self.farthest))

    def _enumerate(self, group: Group, lines: list[Line]) -> bool:
        """False if that would take too long."""
        design, place, reached = group.design, exact.EXACT_MEASURES.index(self.condition.measure), 0
        truths = dict(zip(design.rows, group.truths[0], strict=True))

        def cell(n: int) -> dict[str, object]:
            return design.example | dict.fromkeys(design.model.rules.aliases.get(self.vary, [self.vary]), n)

        def at(line: Line, n: int) -> tuple[float, float]:
            return exact.of_row(design, line.row, cell(n), truths[line.row])[place], 0.0

        def is_affordable(horizon: int) -> bool:
            return horizon * (exact.outcome_count(design.model, cell(horizon)) / 2 + _CALL_WORK) <= _EXACT_WORK

        def holds_further_on(line: Line) -> int:
            """A size beyond those enumerated at which the condition holds, among a few spot checks, or else 0."""
            sizes = takewhile(is_affordable, (int(reached * 2 ** (step / 4)) for step in count(1)))
            return next((n for n in sizes if self.condition.holds(at(line, n)[0])), 0)

        def next_horizon() -> int:
            open_lines = [line for line in lines if reached and np.isnan(line.edges(self.condition)[1])]
            return self.horizon or max([self._wanted_horizon(lines), *map(holds_further_on, open_lines)])

        while reached < (horizon := next_horizon()):
            if not is_affordable(horizon):
                if reached and all(line.edges(self.condition)[1] < reached for line in lines):
                    break
                for line in lines:
                    line.seen.clear()
                return False
            sizes = list(range(reached + 1, horizon + 1))
            for line in lines:
                found = Threads(self.threads or default_threads()).map(partial(at, line), sizes)
                line.seen |= zip(sizes, found, strict=True)
            reached = horizon
        return True

    def _run(self, cell: int, lines: list[Line], sizes: set[int]) -> None:
        try:
            table = sweep.run(self._at(cell, sizes), sweep.Options(threads=self.threads)).table
        except NeverSucceeds:
            if max(sizes) > 64:
                raise
            for line in lines:  # too few observations to fit
                line.seen |= dict.fromkeys(sizes, (nan, nan))
            return
        measure, rows = self.condition.measure, self._group(cell, min(sizes)).design.rows
        if measure not in table.columns or len(table) != len(rows) * len(sizes):
            raise InputError(f"the study does not give {measure} for the same targets at every {self.vary}")
        for line in lines:
            for i, n in zip(range(rows.index(line.row), len(table), len(rows)), sorted(sizes), strict=True):
                is_reliable = (
                    table["verdict"][i] != "unreliable" and table["failures"][i] <= FAILURE_SHARE * table["trials"][i]
                )
                trusted = is_reliable or (measure != "mse" and table["failures"][i] == 0)
                line.seen[n] = (table[measure][i], table[f"{measure}_mcse"][i]) if trusted else (nan, nan)
                on_bound = abs(table["efficiency"][i] - 1) <= 0.01 + SIGNIFICANT * table["efficiency_mcse"][i]
                line.variances[n] = table["variance"][i], not on_bound

    def _simulate(self, cell: int, lines: list[Line]) -> None:
        """Double n until the condition clearly holds, then close in on each edge until noise hides the rest."""
        reached = 0
        while True:
            unsettled = [line for line in lines if np.isnan(line.edges(self.condition, -_DOUBT)[1])]
            hopeful = any(not line.seen or self._improves(line) for line in unsettled)
            horizon = max(self._wanted_horizon(lines), min(2 * reached, self.farthest) if hopeful else 0)
            if reached >= horizon:
                break
            ladder = (*(1 << k for k in range(horizon.bit_length())), horizon)
            self._run(cell, lines, {n for n in ladder if n > reached})
            reached = horizon
        while sizes := {n for line in lines for n in self._next_sizes(line)}:
            self._run(cell, lines, sizes)
        for line in lines:
            self._correct_normal_size(line)

    def _improves(self, line: Line) -> bool:
        """Whether more data could still meet the condition."""
        if line.needed != line.needed:  # while the last fourfold rise of n clearly brought it nearer
            sizes = sorted(line.seen)
            (before, noise), (now, more) = (line.seen[n] for n in (sizes[max(len(sizes) - 3, 0)], sizes[-1]))
            towards = 1 if ">" in self.condition.symbol else -1
            is_early = sizes[-1] < _COVERAGE_HORIZON and now == now  # when a power may not yet have left the size
            return is_early or bool(towards * (now - before) > _DOUBT * np.hypot(noise, more))
        if not line.needed > 0:
            return False
        (before, _), (now, _) = (line.variances.get(n, (inf, False)) for n in sorted([0, *line.seen])[-2:])
        return bool(now < before) and line.seen[max(line.seen)][0] == line.seen[max(line.seen)][0]

    def _next_sizes(self, line: Line) -> Iterable[int]:
        hopeful, sure = line.edges(self.condition, _DOUBT)[1], line.edges(self.condition, -_DOUBT)[1]
        for edge in (n for n in (hopeful, sure, *line.edges(self.condition)) if n == n):
            below = max((n for n in line.seen if n < edge), default=0)
            if edge - below > np.fmax(1, (sure - hopeful) / 8):
                yield from {int(below + (edge - below) * k / 3) for k in (1, 2)} - {below}

    @staticmethod
    def _correct_normal_size(line: Line) -> None:
        """An estimator that is off the bound, or has none, goes by its own simulated variance."""
        points = sorted((n, variance) for n, (variance, _) in line.variances.items() if variance > 0)
        if line.variances and not points:
            line.normal_n = nan
        elif line.needed > 0 and points and line.variances[points[-1][0]][1]:
            sizes, variances = np.log(points).T
            place = np.interp(-np.log(line.needed), np.maximum.accumulate(-variances), sizes, right=nan)
            line.normal_n = np.ceil(np.exp(place) - 1e-9)

    def summary(self, lines: list[Line]) -> dict[str, object]:
        """Of one line, or the worst case of several: the first n at which none of them is known to fail."""
        condition = self.condition
        firsts, stables = np.array([line.edges(condition) for line in lines]).T
        failing = {n for line in lines for n, (value, _) in line.seen.items() if not condition.holds(value)}
        first = min((n for line in lines for n in line.seen if n >= firsts.max() and n not in failing), default=nan)
        simulated = any(line.variances for line in lines)
        sizes = {
            "normal_n": np.max([line.normal_n for line in lines]),
            "first_n": first,
            "stable_n": stables.max(),
            "n_low": np.max([line.edges(condition, _DOUBT)[1] for line in lines]) if simulated else nan,
            "n_high": np.max([line.edges(condition, -_DOUBT)[1] for line in lines]) if simulated else nan,
            "horizon": max(max(line.seen) for line in lines),
        }
        found: dict[str, object] = {name: int(n) if n == n else None for name, n in sizes.items()}
        return found | {"method": "simulated" if simulated else "exact"}


def sample_sizes(
    study: "Study | str | Path", until: str, vary: str = "n", horizon: int | None = None, threads: int | None = None
) -> dict[str, list[object]]:
    search = Search(_with_any_size(study, vary), until, vary, horizon, threads)
    names = list(dict.fromkeys(name for block in search.blocks for name in block))
    shown = {name: as_column([_shown(block.get(name)) for block in search.blocks]).tolist() for name in names}
    by_row: dict[RowKind, list[Line]] = defaultdict(list)
    cases = []
    for line in (line for cell in range(len(search.blocks)) for line in search.lines(cell)):
        by_row[line.row].append(line)
        cases.append(("cell", [line]))
    swept = dict.fromkeys(name for variant in search.study.variants for name in variant.swept)
    records = []
    for case, lines in (*cases, *(("worst", lines) for lines in by_row.values())):
        variant = search.study.variants[lines[0].row.variant]
        record = {"case": case} | {name: shown[name][lines[0].cell] if case == "cell" else None for name in names}
        record |= {"estimator": variant.label} | {name: variant.options.get(name) for name in swept}
        record |= {"level": variant.level} if variant.level else {}
        records.append(record | {"target": lines[0].row.name} | search.summary(lines))
    return {name: [record[name] for record in records] for name in records[0]}


def samplesize(study: Study | str | Path, until: str, vary: str = "n", **options: int | None) -> "pandas.DataFrame":
    """The least n that meets a condition such as "miss_rate<=0.05". `options` are horizon and threads."""
    import pandas

    return pandas.DataFrame(sample_sizes(study, until, vary, **options))
