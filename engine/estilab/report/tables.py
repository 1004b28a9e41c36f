"""The table as text, CSV, JSON, Markdown or LaTeX. Users' text stays text in each."""

import csv
import html
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from estilab.bounds import bound_named
from estilab.columns import COLUMNS
from estilab.errors import InputError, choose
from estilab.records.messages import MOST_MESSAGES
from estilab.report.numbers import as_typed, rounded, shortened, with_mcse
from estilab.results.table import Table
from estilab.results.verdicts import is_biased_in

FORMATS = ("text", "csv", "json", "markdown", "latex")
_EXACT = ("csv", "json")
_LEADING = ("bias", "variance", "mse")
_WITHOUT_BOUND = ("bias", "empirical_se", "model_se")  # and the MSE, if some estimator has no interval
_MAIN = tuple(
    dict.fromkeys(["efficiency", *(name for name, column in COLUMNS.items() if column.main and name not in _LEADING)])
)
_TROUBLES = ("missing_interval", "missing_p_value", "malformed", "not_converged", "left_out", "warnings")
_COUNTS = ("trials", "failures", "missing_se", *_TROUBLES)
_SPELLED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_LATEX = {c: f"\\text{name}{{}}" for c, name in _SPELLED.items()}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}
_MOST_NOTES = 8
Lists = dict[str, list[Any]]


def adds_to_miss_rate(table: Table) -> bool:
    """Whether the hit rate is more than 1 less that, as it is for a whole vector or where trials fail."""
    return "hit_rate" in table.columns and bool(
        np.any(np.isfinite(table["hit_rate"]) & (np.isnan(table["miss_rate"]) | (table["failures"] > 0)))
    )


def _leading(table: Table) -> list[str]:
    """Beside a bound, what it binds. Otherwise what a simulation study reports."""
    of_outputs = ["mean"] if table.is_output.any() else []
    if any(np.isfinite(table[name]).any() for name in table.bounds):
        return [*of_outputs, *_LEADING]
    lacks_intervals = np.any(np.isfinite(table["mse"]) & np.isnan(table["coverage"]))
    return [*of_outputs, *_WITHOUT_BOUND, *(["mse"] if lacks_intervals else [])]


def main_columns(table: Table) -> list[str]:
    """What a person reads first. A column that is empty, or an axis that never changes, is left out."""
    names = [name for name in table.about.parameters if table.varies(name)]
    if "n" in names:  # n1 and n2 may only repeat it
        names = [name for name in names if name == "n" or not np.array_equal(table[name], table["n"])]
    names += ["estimator"] if any(table["estimator"]) else []
    names += [*table.about.options, "target"]
    if not table.about.trials:
        bounds = ["crlb", "root_crlb", *table.bounds[1:], "pseudo_truth"]
        return names + (
            [name for name in bounds if name in table.columns and not np.isnan(table[name]).all()] or ["crlb"]
        )
    telling = {"trials": table.varies("trials"), "failures": table["failures"].any()}
    names += filter(telling.get, telling)
    measures = [*_leading(table), *table.bounds, "pseudo_truth", *_MAIN, *table.about.settings.losses]
    measures.insert(measures.index("miss_rate") + 1, "exact_miss_rate")
    if adds_to_miss_rate(table):
        measures.insert(measures.index("miss_rate"), "hit_rate")
    if "bias_given_draw" in table.columns and np.any(
        is_biased_in(table.columns, "bias_given_draw") & ~is_biased_in(table.columns)
    ):
        measures.insert(measures.index("bias") + 1, "bias_given_draw")
    names += [name for name in measures if name in table.columns and not np.isnan(table[name]).all()]
    names += [name for name in _TROUBLES if np.any(table.columns.get(name, 0) > 0)]
    return [*names, "verdict"] if any(table["verdict"]) else names


def caption(table: Table) -> str:
    """The model, and what all the rows share."""
    shared = [*table.about.parameters, "trials"] if table.about.trials else table.about.parameters
    fixed = [name for name in shared if not table.varies(name)]
    values = (f"{name} = {shortened(as_typed(table[name][:1].tolist()[0]))}" for name in fixed)
    return f"{table.about.settings.model}: {', '.join(values)}".rstrip(": ")


def taken_as_known(table: Table) -> Iterator[str]:
    has_mle = any(variant.name == "mle" and isinstance(variant.code, str) for variant in table.about.estimators)
    for name in table.bounds:
        for given in filter(None, dict.fromkeys(table.columns.get(f"{name}_given", ()))):
            takes = "and mle take" if has_mle and name == "crlb" else "takes"
            yield f"The {bound_named(name).label} {takes} {given} as known."


def notes_on_trials(table: Table) -> list[str]:
    """The commonest texts of each estimator's warnings and exceptions, with the first place where each was given."""
    rows: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for row in np.flatnonzero(table.messages).tolist():
        for trial, text in table.messages[row]:
            rows.setdefault((table["estimator"][row], text), []).append((row, trial))
    axes, notes, counts = [name for name in table.about.parameters if table.varies(name)], [], Counter[str]()
    for (label, text), ((row, trial), *_) in sorted(rows.items(), key=lambda item: -len(item[1])):
        counts[label] += 1
        if counts[label] <= MOST_MESSAGES:
            cell = ", ".join(f"{name} = {shortened(as_typed(table[name][row : row + 1].tolist()[0]))}" for name in axes)
            notes.append(f"{label}, as in trial {trial}{f' at {cell}' if cell else ''}: {text}")
    return notes


def notes_on_bounds(table: Table) -> list[str]:
    """What each takes as known, and why any that was asked for is missing."""
    notes = list(taken_as_known(table))
    for name in table.bounds[1:] if table.about.trials else table.bounds:
        if np.isnan(table[name]).all() or not table.about.trials:
            notes += [
                f"Where {name} is empty: {reason}." for reason in dict.fromkeys(table[f"{name}_reason"]) if reason
            ]
    return notes[:_MOST_NOTES]


def cells(table: Table, name: str, paired: bool = False) -> list[str]:
    """A column for people. `paired` adds the MCSE in brackets."""
    values = table[name].tolist()
    if table[name].dtype != float or name in (*table.axes, *_COUNTS):
        return [as_typed(value) for value in values]
    if name.endswith("_mcse"):
        return [rounded(value, digits=2) for value in values]
    if f"{name}_mcse" not in table.columns or name in (*table.bounds, "truth"):
        return [rounded(value, digits=6 if name in ("truth", "mean") else 4) for value in values]
    return list(map(with_mcse if paired else rounded, values, table[f"{name}_mcse"].tolist()))


def _wide(table: Table, across: str, names: Sequence[str], exact: bool) -> Lists:
    """One line for each setting of the other axes, and a column for each measure and value of `across`.

    If it is to be `exact`, each MCSE has a column of its own.
    """
    keys = [*table.about.parameters, "estimator", *table.about.options, "target"]
    across = choose(across, keys, "column to spread")
    options = [name for name in table.about.options if name != "level"]
    spread = [across, *options] if across == "estimator" else [across]
    keys = [key for key in keys if key not in spread and (key in names or table.varies(key) or key == "target")]
    texts = {key: cells(table, key) for key in (*keys, *spread)}
    distinct = {key: list(map(repr, table[key].tolist())) for key in keys}
    lines: dict[tuple[str, ...], int] = {}
    line_of = [lines.setdefault(tuple(distinct[key][i] for key in keys), len(lines)) for i in range(len(table))]
    heads = [
        " ".join(
            texts[key][i] if key in ("estimator", "target") else f"{key}={texts[key][i]}"
            for key in spread
            if texts[key][i]
        )
        for i in range(len(table))
    ]
    if len(set(heads)) > 200:
        raise InputError(f"{across} has over 200 values to set side by side. Choose some with --where.")
    firsts = np.unique(line_of, return_index=True)[1]
    result: Lists = {key: table[key][firsts].tolist() if exact else [texts[key][i] for i in firsts] for key in keys}
    names = [name for name in names if name not in (*texts, *table.axes)]
    if exact:
        names = list(dict.fromkeys(one for name in names for one in (name, f"{name}_mcse") if one in table.columns))
    for name in names:
        column = table[name].tolist() if exact else cells(table, name, paired=True)
        for head in dict.fromkeys(heads):
            result[f"{name} {head}"] = [None if exact else ""] * len(lines)
        for head, line, value in zip(heads, line_of, column, strict=True):
            result[f"{name} {head}"][line] = value
    return result


def _for_spreadsheets(value: object) -> object:
    """An apostrophe keeps text from running as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return value if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?( \([\d.e+-]+\))?", value) else f"'{value}"
    return value


def _csv(parts: Iterable[Lists]) -> Iterator[str]:
    for number, columns in enumerate(parts):
        lists = [c if _finite(c) else [None if x != x else _for_spreadsheets(x) for x in c] for c in columns.values()]
        rows = [*([] if number else [list(map(_for_spreadsheets, columns))]), *zip(*lists, strict=True)]
        for first in range(0, len(rows), 10_000):
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(rows[first : first + 10_000])
            yield text.getvalue()


def _finite(column: list[Any]) -> bool:
    return isinstance(column[0], float | int) and None not in column and bool(np.isfinite(column).all())


def _json(parts: Iterable[Lists]) -> Iterator[str]:
    """JSON has no infinity, but 1e999 is a valid number that parsers read as one."""
    special, opening = {"NaN": "null", "Infinity": "1e999", "-Infinity": "-1e999"}, "[\n{"
    for columns in parts:
        lists = [
            map(repr, c)
            if _finite(c) and not isinstance(c[0], bool)
            else (special.get(t, t) for t in map(json.dumps, c))
            for c in columns.values()
        ]
        heads = [json.dumps(name) + ": " for name in columns]
        for row in zip(*lists, strict=True):
            yield opening + ", ".join(map(str.__add__, heads, row)) + "}"
            opening = ",\n{"
    yield "\n]\n"


def in_full(parts: Iterable[Lists], form: str) -> Iterator[str]:
    """CSV or JSON, of a table whose lines come in parts."""
    return _csv(parts) if form == "csv" else _json(parts)


def _is_numeric(column: list[str]) -> bool:
    return all(re.match(r"-?(\d|inf)|$", text) for text in column[:200])


def _aligned(columns: Lists, escape: Callable[[str], str]) -> tuple[list[list[str]], list[bool]]:
    """The header and the lines, each cell padded to its column's width; and which columns hold numbers."""
    numeric = [_is_numeric(column) for column in columns.values()]
    padded = []
    for (name, column), right in zip(columns.items(), numeric, strict=True):
        texts = [escape(text if text.isprintable() else repr(text)[1:-1]) for text in (name, *column)]
        width = max(map(len, texts))
        padded.append([text.rjust(width) if right else text.ljust(width) for text in texts])
    return [list(line) for line in zip(*padded, strict=True)], numeric


def as_text(columns: Lists) -> Iterator[str]:
    (head, *lines), _ = _aligned(columns, shortened)
    for line in (head, ["-" * len(text) for text in head], *lines):
        yield "  ".join(line).rstrip() + "\n"


def _markdown(columns: Lists) -> Iterator[str]:
    (head, *lines), numeric = _aligned(columns, lambda text: re.sub(r"([\\|*`<>\[\]$&~]|\b_|_\b)", r"\\\1", text))
    rule = ["-" * max(len(text) - 1, 2) + (":" if right else "-") for text, right in zip(head, numeric, strict=True)]
    for line in (head, rule, *lines):
        yield f"| {' | '.join(line)} |\n"


def _latex(columns: Lists) -> Iterator[str]:
    def escape(text: str) -> str:
        return re.sub(r"^-(?=\d)", "$-$", "".join(_LATEX.get(c, c) for c in text))

    (head, *lines), numeric = _aligned(columns, escape)
    yield f"\\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}\n\\hline\n"
    yield " & ".join(head) + " \\\\\n\\hline\n"
    yield from (" & ".join(line) + " \\\\\n" for line in lines)
    yield "\\hline\n\\end{tabular}\n"


def written(columns: Lists, form: str) -> Iterator[str]:
    """CSV and JSON take values; the other formats take text."""
    if form in _EXACT:
        return in_full([columns], form)
    return {"text": as_text, "markdown": _markdown, "latex": _latex}[form](columns)


def render(table: Table, form: str = "text", columns: Sequence[str] = (), wide: str | None = None) -> Iterator[str]:
    form = choose(form, FORMATS, "format")
    exact = form in _EXACT
    names = list(dict.fromkeys(choose(name, table.columns, "column") for name in columns))
    if wide:
        shown = ("mean", *_WITHOUT_BOUND, "mse", "coverage", "rejection_rate") if table.about.trials else table.bounds
        return written(
            _wide(table, wide, names or [name for name in main_columns(table) if name in shown], exact), form
        )
    if exact:
        return written({name: table[name].tolist() for name in names or table.columns}, form)
    return written({name: cells(table, name) for name in names or main_columns(table)}, form)


def _left_out(table: Table, most: int) -> str:
    return f"The first {most} of {len(table):,} rows." if len(table) > most else ""


def _head(table: Table, most: int) -> Lists:
    first = table.take(slice(most))
    return {name: cells(first, name) for name in main_columns(table)}


def overview(table: Table, most: int) -> str:
    """The title, the first rows' main columns, and what to bear in mind."""
    body = "".join(as_text(_head(table, most))).rstrip()
    lines = table.about.title, caption(table), body, _left_out(table, most), *notes_on_bounds(table), table.partial_note
    return "\n".join(filter(None, lines))


def html_overview(table: Table, most: int) -> str:
    columns = _head(table, most)
    head = "".join(f"<th>{html.escape(name)}</th>" for name in columns)
    lines = ("".join(f"<td>{html.escape(text)}</td>" for text in line) for line in zip(*columns.values(), strict=True))
    note = html.escape(" ".join(filter(None, (_left_out(table, most), *notes_on_bounds(table), table.partial_note))))
    title, body = html.escape(table.about.title or caption(table)), "".join(f"<tr>{line}</tr>" for line in lines)
    inside = f"<caption>{title}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<div class="tex2jax_ignore mathjax_ignore"><table>{inside}</table><p>{note}</p></div>'
