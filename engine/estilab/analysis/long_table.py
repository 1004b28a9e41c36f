"""A long table of estimates that were made elsewhere, as the state of a run that had made them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from estilab.analysis import coding
from estilab.analysis.coding import Coded, Order
from estilab.analysis.imported import Lines, rows_of, tallied
from estilab.columns import is_reserved
from estilab.errors import InputError, choose, shown
from estilab.models import FRACTION, NON_NEGATIVE, REAL, Parameter
from estilab.records import About, SavedVariant, Settings, State, objects, of_target, target_of
from estilab.sheets import Sheet, read_sheet, sheet_of_frame
from estilab.study.grid import refuse_over
from estilab.study.keys import alternative_named
from estilab.study.targets import by_row
from estilab.study.values import checked
from estilab.study.variants import MAX_VARIANTS
from estilab.tally import ESTIMATE, Array
from estilab.version import VERSION

MAX_LINES = 50_000_000
_KEPT, _KEPT_IN_ALL = 500, 1_000_000  # trials of each row, for the zip plot
_OF_ESTIMATES = ("estimate", "se", "lower", "upper", "df", "p_value")
Number = float | str | None  # a text names a column


@dataclass
class Request:
    """The arguments of `estilab.analyse`."""

    estimate: str | None
    truth: Number
    se: Number
    lower: Number
    upper: Number
    df: Number
    p_value: str | None
    method: str | None
    replicate: str | None
    by: Sequence[str]
    target: str | None
    reference: str | None
    level: Any  # a Number, or a list of levels
    null: Number | Mapping[str, float]
    alternative: str
    margin: float | Mapping[str, float] | None
    title: str

    def __post_init__(self) -> None:
        """A column's name may be a number, as in a DataFrame that was made from an array."""
        for name in ("estimate", "p_value", "method", "replicate", "target"):
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        self.by = list(map(str, self.by))

    def check(self) -> None:
        if self.estimate is None and self.p_value is None:
            raise InputError("name the column of the estimates, or for a test that of the p-values")
        if (self.lower is None) != (self.upper is None):
            raise InputError("give both lower and upper. For a one-sided interval, one may be infinite.")
        if self.reference is not None and not (self.method and self.replicate):
            raise InputError("a reference needs `method`, and `replicate`, by which the estimates are paired")
        if self.null is not None and self.se is None and self.lower is None and self.p_value is None:
            raise InputError("a null needs `se`, or `lower` and `upper`")
        if alternative_named(self.alternative) != "two-sided" and self.null is None:
            raise InputError("`alternative` needs a `null`. A p_value is taken as it is.")
        if np.ndim(self.level) and self.lower is not None and np.size(self.level) > 1:
            raise InputError("lower and upper are at one level. Name a column of levels, or give only `se` and `df`.")

    def as_call(self) -> str:
        given = (
            f"    {one.name}={getattr(self, one.name)!r},\n"
            for one in fields(self)
            if getattr(self, one.name) not in (None, "", [])
        )
        return f"estilab.analyse(\n    estimates,\n{''.join(given)})\n"


def _column_name(name: object) -> str:
    """One that the results table and its file can have."""
    text = str(name).replace("/", "_")
    return f"{text}_" if is_reserved(text) or text in ("", ".", "level") else text


def _sheet_of(source: Any, asked: Request) -> Sheet:
    if not isinstance(source, str | Path):
        return sheet_of_frame(source, "the table of estimates")
    numbers = [name for field in _OF_ESTIMATES if isinstance(name := getattr(asked, field), str)]
    texts = [name for name in (asked.method, asked.target, *asked.by) if name and name not in numbers]
    return read_sheet(Path(source).expanduser(), MAX_LINES, numbers, texts)


class LongTable:
    def __init__(self, source: Any, asked: Request) -> None:
        asked.check()
        self._asked, self._sheet = asked, _sheet_of(source, asked)
        self._source = Path(source).name if isinstance(source, str | Path) else "a DataFrame"
        self._count = len(self._sheet)
        self._by = list(dict.fromkeys(self._sheet.column(name, "by") for name in asked.by))
        self._methods = self._labels(self._taken(asked.method, "method", "estimator"), asked.estimate or asked.p_value)
        self._targets = self._labels(self._taken(asked.target, "target", "target"), asked.estimate or "test")
        self._levels_column = self._column_of_levels()
        self._axes = {_column_name(column): coding.of_axis(self._sheet, column) for column in self._by}

    def _column_of_levels(self) -> Any:
        """A column called level may well be of something else, unless `trials` wrote it."""
        level, is_export = self._asked.level, {"trial", *ESTIMATE} <= set(self._sheet.names)
        if isinstance(level, str) or (level is None and is_export):
            return self._taken(level, "level", "level")
        if level is None and any(str(column).lower() == "level" for column in self._by):
            raise InputError(
                "`by` has a column called level. Give `level` that name if it is the intervals', or else a number."
            )
        return None

    def _taken(self, name: str | None, what: str, usual: str) -> Any:
        """A column that is no axis of the cells, even if `by` has it."""
        usual_column = next((column for column in self._by if str(column).lower() == usual), None)
        column = usual_column if name is None else self._sheet.column(name, what)
        self._by = [other for other in self._by if other != column]
        return column

    def _labels(self, column: Any, default: object) -> Coded:
        if column is None:
            return Coded(np.broadcast_to(0, self._count), objects([str(default)]))
        return Coded(*self._sheet.coded_labels(column))

    def _numbers(self, given: object, what: str) -> Array:
        if isinstance(given, str):
            return self._sheet.numbers(self._sheet.column(given, what))
        if isinstance(given, int | np.integer) and str(given) in map(str, self._sheet.names):
            advice = f"Write {given}.0 for the number, or give the column a name."
            raise InputError(f"{what} is {given}, and {self._sheet.header} has a column called that. {advice}")
        return np.broadcast_to(checked(what, Parameter(infinite=what != "truth"), "float", given), self._count)

    def _refuse(self, faulty: Array, complaint: str) -> None:
        if faulty.any():
            raise InputError(f"{self._sheet.place(int(np.argmax(faulty)))}: {complaint}")

    def _by_target(self, setting: Any, what: str, allowed: Parameter) -> float | dict[str, float]:
        if not isinstance(setting, Mapping):
            return checked(what, allowed, "float", setting)
        names = list(dict.fromkeys(map(target_of, self._targets.values)))
        return {row: checked(what, allowed, "float", x) for row, x in by_row(setting, names, what).items()}

    @cached_property
    def _levels(self) -> tuple[Coded, list[float]]:
        """Those of the lines, and those at which every line is judged."""
        if self._levels_column is None:
            given = 0.95 if self._asked.level is None else self._asked.level
            listed: Any = given if np.ndim(given) else [given]
            levels = list(dict.fromkeys(checked("level", FRACTION, "float", level) for level in listed))
            if not levels:
                raise InputError("level must list at least one")
            return Coded(np.broadcast_to(0, self._count), np.array([np.nan])), levels
        levels_given = self._sheet.numbers(self._levels_column)
        self._refuse(~((levels_given > 0) & (levels_given < 1)), "the level must lie between 0 and 1")
        return coding.of_numbers(levels_given), [np.nan]

    def _settings(self, levels: Array) -> Settings:
        asked, distinct = self._asked, list(dict.fromkeys(levels.tolist()))
        is_swept = self._levels_column is not None or np.ndim(asked.level)
        settings = Settings(model=self._source, level=distinct if is_swept else distinct[0])
        settings.alternative = alternative_named(asked.alternative)
        if settings.alternative != "two-sided" and min(distinct) <= 0.5:
            raise InputError("a one-sided test needs a level above 0.5. Its size is 1 − level.")
        if asked.margin is not None:
            settings.margin = self._by_target(asked.margin, "margin", NON_NEGATIVE)
        if asked.null is not None:
            settings.null = asked.null if isinstance(asked.null, str) else self._by_target(asked.null, "null", REAL)  # type: ignore[assignment]
        if asked.reference is not None:
            settings.reference = choose(str(asked.reference), self._methods.values, "reference")
        return settings

    def _fields(self, settings: Settings) -> dict[str, Array]:
        asked, given = self._asked, {"value": np.broadcast_to(np.nan, self._count)}
        for name in (name for name in (*_OF_ESTIMATES, "truth") if getattr(asked, name) is not None):
            given["value" if name == "estimate" else name] = self._numbers(getattr(asked, name), name)
        if isinstance(settings.null, dict):
            nulls = np.array([of_target(settings.null, name) for name in self._targets.values], float)
            given["null"] = nulls[self._targets.codes]
        elif settings.null is not None:
            given["null"] = self._numbers(asked.null, "null")
        if settings.alternative != "two-sided" and "lower" in given:
            has_no_p = np.isnan(given["p_value"]) if "p_value" in given else True
            advice = "Leave out lower and upper, so that se and df give it, or give a p_value."
            is_closed = np.isfinite(given["lower"]) & np.isfinite(given["upper"]) & has_no_p
            self._refuse(is_closed, f"a one-sided test needs a narrower interval than this two-sided one. {advice}")
        return given | self._malformed(given)

    def _malformed(self, given: dict[str, Array]) -> dict[str, Array]:
        """A few are counted, as in a run. Many show that a column is not what it was taken for."""
        faults = {}
        if "se" in given:
            faults["the standard error is negative"] = given["se"] < 0
        if "df" in given:
            faults["df is not above 0"] = given["df"] <= 0
        if "lower" in given:
            faults["the interval's lower end is above its upper end"] = given["lower"] > given["upper"]
            faults["the interval has only one end"] = np.isnan(given["lower"]) != np.isnan(given["upper"])
        if "p_value" in given:
            faults["the p-value is not from 0 to 1"] = (given["p_value"] < 0) | (given["p_value"] > 1)
        faults = {complaint: faulty for complaint, faulty in faults.items() if faulty.any()}
        for complaint, faulty in faults.items():
            if np.count_nonzero(faulty) > self._count / 10:
                self._refuse(faulty, f"{complaint}, as on {np.mean(faulty):.0%} of the lines")
        found = {"malformed": np.any(list(faults.values()), axis=0) * 1.0} if faults else {}
        if faults and "p_value" in given:
            found["p_value"] = np.where((given["p_value"] < 0) | (given["p_value"] > 1), np.nan, given["p_value"])
        return found

    def _are_outputs(self, given: dict[str, Array]) -> Array:
        """By target: whether no line gives it a truth."""
        if "truth" not in given:
            return np.ones(len(self._targets.values), bool)
        has_truth = np.isfinite(given["truth"])
        if has_truth.all():
            return np.zeros(len(self._targets.values), bool)
        are_outputs = np.bincount(self._targets.codes[has_truth], minlength=len(self._targets.values)) == 0
        self._refuse(
            ~has_truth & np.isfinite(given["value"]) & ~are_outputs[self._targets.codes], "the truth is missing"
        )
        return are_outputs

    def _sorted(self, groups: Array, count: int, value: Array) -> tuple[Order, int]:
        """And the span of a group's keys, which overwrite the lines' groups."""
        column = self._asked.replicate and self._sheet.column(self._asked.replicate, "replicate")
        codes, span = coding.of_replicates(self._sheet, column) if column else coding.scrambled(value)
        groups *= span
        groups += codes
        order = coding.in_order(groups, count * span)
        if column and order.keys is not None:
            self._refuse_repeats(column, order.lines, order.keys)
        return order, span

    def _refuse_repeats(self, column: Any, lines: Array, keys: Array) -> None:
        for place in np.flatnonzero(keys[1:] == keys[:-1])[:1]:
            first, second = np.sort(lines[keys == keys[place]])[:2]
            earlier = self._sheet.place(first).rpartition(", ")[2]
            raise InputError(
                f"{self._sheet.place(second)}: {column} {shown(self._sheet.frame[column].iloc[second])} is repeated "
                f"from {earlier}. If they are of different methods or scenarios, name those in `method` or `by`."
            )

    def _rows(self, examples: Array) -> tuple[Array, Array]:
        """Each row's group and level, in a run's order: by cell, method, level and target."""
        of_lines, listed = self._levels
        refuse_over(len(examples) * len(listed))
        group, place = np.divmod(np.arange(len(examples) * len(listed)), len(listed))
        order = np.lexsort((group, place, _codes_at(examples, *self._axes.values(), self._methods)[group]))
        group, level = group[order], np.array(listed)[place[order]]
        return group, np.where(np.isnan(level), of_lines.at(examples[group]), level)

    def state(self) -> State:
        """A group of lines has one cell, method and target, and one level if those are in a column."""
        axes, methods, targets, line_levels = self._axes, self._methods, self._targets, self._levels[0]
        groups, examples = coding.combined([*axes.values(), methods, line_levels, targets], self._count)
        group, level = self._rows(examples)
        line, counts = examples[group], np.bincount(groups)
        about = self._about(self._settings(level), int(counts.max()))
        about.estimators, variant = _variants(methods.at(line), level)
        given = self._fields(about.settings)
        is_output = self._are_outputs(given)[targets.codes[line]]
        order, span = self._sorted(groups, len(counts), given["value"])
        firsts, partners = np.cumsum(counts) - counts, None
        if about.settings.reference is not None:
            others = _codes_at(examples, *axes.values(), line_levels, targets)
            shifts = _to_reference(others, methods.at(examples) == about.settings.reference)
            partners = partial(_partners, order, shifts[group] * span)
        truth, key = _fixed_truths(given, order.lines, firsts, counts)[group], _codes_at(line, *axes.values())
        rows = rows_of(
            about, truth, counts[group], key=key, variant=variant, target=targets.at(line), is_output=is_output
        )
        rows.parameters = {name: axis.at(line) for name, axis in axes.items()}
        rows.keep = np.minimum(rows.goal, min(_KEPT, _KEPT_IN_ALL // len(rows)))
        return tallied(about, rows, Lines(given, order.lines, firsts[group], counts[group], partners))

    def _about(self, settings: Settings, trials: int) -> About:
        about = About(settings, [], self._asked.title, self._asked.as_call(), trials=trials, source=self._source)
        about.versions = {"estilab": VERSION, "numpy": np.__version__}
        about.saved = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        return about


def _codes_at(lines: Array, *parts: Coded) -> Array:
    """Of the combinations that those lines have."""
    return coding.combined([Coded(codes[lines], values) for codes, values in parts], len(lines))[0]


def _variants(labels: Array, levels: Array) -> tuple[list[SavedVariant], Array]:
    """And each row's place among them."""
    pairs = list(zip(labels.tolist(), levels.tolist(), strict=True))
    places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
    if len(places) > MAX_VARIANTS:
        raise InputError(f"there are {len(places):,} methods, at all their levels, and the limit is {MAX_VARIANTS:,}")
    return [SavedVariant(label, level=level) for label, level in places], np.array([places[pair] for pair in pairs])


def _to_reference(others: Array, is_reference: Array) -> Array:
    """From each group to its reference's, or to −1. `others` code all that tells the groups apart but the method."""
    reference_of = np.full(others.max() + 1, -1)
    reference_of[others[is_reference]] = np.flatnonzero(is_reference)
    return reference_of[others] - np.arange(len(others))


def _partners(order: Order, shifts: Array, rows: Array, places: Array) -> Array:
    return order.places_of(order.keys_at(places) + shifts[rows])


def _fixed_truths(given: dict[str, Array], order: Array, firsts: Array, counts: Array) -> Array:
    """By group, and NaN where it varies. Only there does it leave the lines their own."""
    own = given.pop("truth", np.broadcast_to(np.nan, len(order)))
    if not own.strides[0]:  # one number for all
        return np.full(len(firsts), own[0])
    in_order = own[order]
    least, most = np.fmin.reduceat(in_order, firsts), np.fmax.reduceat(in_order, firsts)
    if np.any(least < most):
        given["truth"] = np.empty(len(order))
        given["truth"][order] = np.where(np.repeat(least < most, counts), in_order, np.nan)
    return np.where(least == most, least, np.nan)
