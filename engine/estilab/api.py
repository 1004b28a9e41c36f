"""What users call, and the results that they hold. Numba is imported only to simulate."""

import signal
import sys
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from estilab.conditions import Where, matching
from estilab.errors import InputError, choose
from estilab.report import tables
from estilab.results import hdf5, merging, storage
from estilab.results.kept import long_table
from estilab.results.table import Table
from estilab.results.tabulate import tabulate
from estilab.tally import ESTIMATE

if TYPE_CHECKING:
    import numpy as np
    import pandas
    import xarray
    from matplotlib.axes import Axes

    from estilab.runner.sweep import Ending
    from estilab.study.study import Study

_SHOWN_ROWS = 40


class Results:
    """A results table: one row for each cell, estimator and target."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, column: str) -> "np.ndarray":
        return self._table[choose(column, self._table.columns, "column")].copy()

    @property
    def columns(self) -> list[str]:
        return list(self._table.columns)

    @property
    def about(self) -> dict[str, Any]:
        """The study's text, its settings, the library versions and the progress."""
        return self._table.about.stored()

    @property
    def partial(self) -> bool:
        """Whether some rows still lack trials."""
        return bool(self._table.partial_note)

    @property
    def first_failures(self) -> list[list[int]]:
        """For each row, the indexes of its first failed trials, for `replay`."""
        return [[int(trial) for trial in row if trial == trial] for row in self._table.first_failures.tolist()]

    @property
    def kept(self) -> "dict[str, np.ndarray]":
        """The trials that `keep` stored: value, se, lower, upper and p_value, each rows × trials."""
        return {name: self._table.kept[name] for name in ESTIMATE if self._table.kept}

    @property
    def messages(self) -> list[list[str]]:
        """For each row, the first few distinct texts of its warnings and exceptions."""
        return [[text for _, text in messages] for messages in self._table.messages]

    @property
    def arrays(self) -> "dict[str, dict[str, np.ndarray]]":
        """By parameter, the arrays that the rows show by name."""
        return self._table.arrays

    def trials(self) -> "pandas.DataFrame":
        """The kept trials as a long table: a row's axes, then trial, value, se, lower, upper, p_value and truth."""
        import pandas

        (columns,) = long_table(self._table, at_once=sys.maxsize)
        return pandas.DataFrame(columns)

    def where(self, *conditions: str, **values: object) -> "Results":
        """The rows that meet conditions such as "n>=100" and have values such as estimator="mle"."""
        return self._select([*conditions, *((name, "=", value) for name, value in values.items())])

    def _select(self, where: Where) -> "Results":
        return Results(self._table.take(matching(self._table.columns, where, len(self)))) if where else self

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self._table.columns).rename_axis("row")

    def to_xarray(self) -> "xarray.Dataset":
        """The table on the dimension `row`, as xarray reads it from the file."""
        import xarray

        attributes = {name: self.about[name] for name in ("title", "study")}
        attributes |= {name: self.about["settings"][name] for name in ("model", "seed", "route", "level")}
        variables = {name: ("row", self[name]) for name in self.columns}
        return xarray.Dataset(variables, {"row": range(len(self))}, attributes | {"complete": int(not self.partial)})

    def table(self, format: str = "text", columns: Sequence[str] = (), wide: str | None = None) -> str:
        """What `estilab table` prints."""
        return "".join(tables.render(self._table, format, columns, wide))

    def plot(self, kind: str, *, ax: "Axes | None" = None, where: Where = None, **choices: str | None) -> "Axes":
        """Draw one figure; docs/report.md lists the kinds. `choices` are x, y, by, measure and title."""
        from estilab.report.figures import plot

        return plot(self._select(where)._table, kind, ax, **choices)

    def report(self, path: str | Path, *, where: Where = None, figures: str | Path | None = None) -> Path:
        """Write the self-contained HTML page, and with `figures` each figure as PDF, SVG and PNG."""
        from estilab.report.page import write

        return write(self._table, Path(path), where, Path(figures) if figures else None)

    def __repr__(self) -> str:
        return tables.overview(self._table, _SHOWN_ROWS)

    def _repr_html_(self) -> str:
        return tables.html_overview(self._table, _SHOWN_ROWS)


def seconds(limit: float | str | None) -> float:
    """A time limit such as 90, "45m", "8h", "1h30m" or "7:30:00"."""
    if limit is None:
        return inf
    from pytimeparse2 import parse

    try:
        total = float(str(limit))
    except ValueError:
        is_ambiguous = str(limit).count(":") == 1  # hours and minutes, or minutes and seconds
        total = 0 if is_ambiguous else parse(str(limit)) or 0
    if not 0 < total < inf:
        raise InputError(f"time limit {limit!r}: write a time above 0, such as 90s, 45m, 8h, 1h30m or 7:30:00")
    return total


def run(
    study: "Study | str | Path",
    output: str | Path | None = None,
    *,
    trials: float | None = None,
    threads: int | None = None,
    time_limit: float | str | None = None,
    shard: str | None = None,
    client: object = None,
    redo: str | Iterable[str] = (),
    overwrite: bool = False,
    progress: bool = False,
) -> Results:
    """Run a study. With `output` it saves as it goes, and resumes or extends what that file holds.

    At `time_limit` it returns partial results. On Ctrl-C it saves, then raises KeyboardInterrupt.
    `client` is a Dask client or a scheduler's address. The rest are as for `estilab run`.
    """
    deadline = time.monotonic() + seconds(time_limit)
    from estilab.runner import sweep
    from estilab.study.study import as_study

    options = sweep.Options(output, threads, deadline, shard, client, redo, overwrite, progress)
    return _results(sweep.run(as_study(study, trials), options))


def bound(
    model: object,
    grid: object = None,
    measures: Sequence[object] | str = (),
    *,
    output: str | Path | None = None,
    threads: int | None = None,
    time_limit: float | str | None = None,
    client: object = None,
    overwrite: bool = False,
    progress: bool = False,
    **keys: object,
) -> Results:
    """The bounds alone, with one row for each cell and target. `measures` names those beside the CRLB.

    Without a grid, `model` may be a Study, a study file or a shipped experiment. `keys` are a study's others, such as
    `targets` and `known`. The rest are as for `run`.
    """
    deadline = time.monotonic() + seconds(time_limit)
    from estilab.runner import sweep
    from estilab.study.bounds_alone import bounds_alone

    keys |= ({} if grid is None else {"grid": grid}) | ({"measures": measures} if measures else {})
    options = sweep.Options(output, threads, deadline, client=client, overwrite=overwrite, progress=progress)
    return _results(sweep.run(bounds_alone(model, keys), options))


def analyse(
    frame: "pandas.DataFrame | str | Path",
    estimate: str | None = None,
    truth: float | str | None = None,
    *,
    se: float | str | None = None,
    lower: float | str | None = None,
    upper: float | str | None = None,
    df: float | str | None = None,
    p_value: str | None = None,
    method: str | None = None,
    replicate: str | None = None,
    by: Sequence[str] | str = (),
    target: str | None = None,
    reference: str | None = None,
    level: float | str | Sequence[float] | None = None,
    null: float | str | Mapping[str, float] | None = None,
    alternative: str = "two-sided",
    margin: float | Mapping[str, float] | None = None,
    title: str = "",
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Results:
    """Results from estimates that were made elsewhere: a DataFrame or a CSV file, with a line for each.

    A text names a column. `by` tell the scenarios apart, and `replicate` the data sets. `reference` is a method.
    The level is 0.95 unless it is given.
    """
    from estilab.analysis.long_table import LongTable, Request

    axes = [by] if isinstance(by, str) else list(by or ())
    columns = estimate, truth, se, lower, upper, df, p_value, method, replicate, axes, target
    asked = Request(*columns, reference, level, null, alternative, margin, title)
    path = None if output is None else Path(output).expanduser()
    with storage.claimed(path) if path else nullcontext():
        if path and path.exists():
            _refuse_to_replace(path, frame, overwrite)
        state = LongTable(frame, asked).state()
        table = tabulate(state)
        if path:
            storage.write_atomically(path, hdf5.image(state, table))
    return Results(table)


def _refuse_to_replace(path: Path, source: object, overwrite: bool) -> None:
    """An earlier analysis is quickly made again. A run is not."""
    if (
        isinstance(source, str | Path)
        and Path(source).expanduser().exists()
        and path.samefile(Path(source).expanduser())
    ):
        raise InputError(f"the output {path} is the file of estimates itself")
    with suppress(InputError):
        overwrite = overwrite or bool(hdf5.read_about(path).source)
    if not overwrite:
        raise InputError(f"{path} exists, and `analyse` did not write it. Choose another output, or add --overwrite.")


def _results(ending: "Ending") -> Results:
    if ending.signal:
        signal.raise_signal(ending.signal)  # now to the handler that the program had
    return Results(ending.table)


def load(path: str | Path) -> Results:
    """Read a results file. It warns if the run is still going on, or was stopped early."""
    table = hdf5.read_table(Path(path).expanduser())
    if table.partial_note:
        warnings.warn(f"{path}: {table.partial_note}", stacklevel=2)
    return Results(table)


def merge(paths: Iterable[str | Path], output: str | Path, *, overwrite: bool = False) -> Results:
    """Add results files of one study, such as its shards. `about["missing"]` names what is still lacking."""
    sources, output = [Path(path) for path in paths], Path(output)
    if not sources:
        raise InputError("name at least one file to merge")
    with storage.claimed(output):
        if output.exists() and not overwrite and not any(p.exists() and p.samefile(output) for p in sources):
            raise InputError(f"{output} exists. List it among the files to merge, or add --overwrite.")
        state = merging.merge(sources)
        if len(state.loose):  # only these need Numba
            from estilab.runner.loose import tallied

            table = tabulate(tallied(state))
        else:
            table = tabulate(state)
        storage.write_atomically(output, hdf5.image(state, table))
    table.about.missing = merging.missing(state)
    return Results(table)
