"""The report: one HTML page that needs no other file and no network."""

import shlex
from dataclasses import replace
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np

from estilab.conditions import Where, conditions, matching
from estilab.errors import InputError
from estilab.report import tables
from estilab.report.bounds_findings import BoundsFindings
from estilab.report.findings import NORMAL_ENOUGH, Findings
from estilab.report.gallery import gallery
from estilab.report.numbers import as_typed, series_name
from estilab.report.view import View, spread_over
from estilab.results.likeness import short_digest
from estilab.results.storage import write_atomically
from estilab.results.table import Table

_MOST_ROWS = 2000
_ROUTES = {
    "statistic": "statistic: each trial drew the sufficient statistic from its exact law",
    "observations": "observations: each trial drew every data point",
}


def _listing(view: View) -> dict[str, object]:
    table, rows = view.table, view.every
    if len(rows) > _MOST_ROWS:  # whole cells, spread over the grid
        cells = spread_over(view.cell.max() + 1, max(_MOST_ROWS * (view.cell.max() + 1) // len(rows), 1))
        rows = rows[np.isin(view.cell, cells)]
        rows = view.coarsest(rows)[:_MOST_ROWS] if len(rows) > _MOST_ROWS else rows
    names, part = tables.main_columns(table), table.take(rows)
    if not np.isnan(table["truth"]).all():
        names.insert(names.index("target") + 1, "truth")
    columns = [[text[:80] for text in tables.cells(part, name, paired=True)] for name in names]
    heads = [(name, table[name].dtype != object) for name in names]
    return {"columns": heads, "rows": list(zip(*columns, strict=True)), "total": len(table)}


def _grid(view: View) -> dict[str, str]:
    axes = {}
    for name in view.table.about.parameters:
        firsts = np.unique(view.factor(name)[0], return_index=True)[1]
        texts = [view.text(name, row, 200) for row in (firsts if len(firsts) <= 12 else firsts[[0, 1, 2, -1]])]
        ends = f"{'; '.join(texts[:3])}; …; {texts[-1]} ({len(firsts):,} values)"
        axes[name] = "; ".join(texts) if len(firsts) <= 12 else ends
    return axes


def _methods(view: View) -> dict[str, object]:
    about, trials = view.table.about, view["trials"]
    named = {series_name(v.label, v.options): v for v in about.estimators if v.label}
    estimators = [replace(variant, name=name) for name, variant in named.items()][:60]
    study = about.study_name or "study.toml"
    return {
        "grid": _grid(view),
        "estimators": estimators,
        "trials": " to ".join(dict.fromkeys(f"{count:,}" for count in (trials.min(), trials.max()))),
        "route": _ROUTES.get(about.settings.route),
        "levels": ", ".join(f"{level:g}" for level in np.unique(view.levels)),
        "file": study,
        "command": f"estilab run {shlex.quote(study)} --trials {about.trials}"
        if about.trials
        else f"estilab bound {shlex.quote(study)}",
    }


def write(table: Table, path: Path, where: Where = None, figures: Path | None = None) -> Path:
    content = path.read_bytes() if path.is_file() else b""
    if content and not content.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} exists and is not an HTML page, so the report will not replace it")
    try:
        for folder in filter(None, (path.parent, figures)):
            folder.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is not a file")
    if not path.stat().st_size:
        path.unlink()
    table = table.take(matching(table.columns, where, len(table))) if where else table
    view = View(table)
    with np.errstate(all="ignore"):
        findings = Findings(view) if table.about.trials else BoundsFindings(view)
        topics = findings.topics()
    own, usual = gallery(view, figures)
    strict = jinja2.StrictUndefined
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=strict)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        about=table.about,
        digest=short_digest,
        caption=tables.caption(table),
        chosen=", ".join(f"{name} {symbol} {as_typed(value)}" for name, symbol, value in conditions(where)),
        topics=topics,
        unjudged=findings.left_out,
        normal_enough=NORMAL_ENOUGH,
        own=own,
        usual=usual,
        listing=_listing(view),
        methods=_methods(view),
    )
    write_atomically(path, page.encode())
    return path
