"""The commands that simulate."""

import atexit
import gc
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from estilab.cli import options
from estilab.errors import InputError

_FINAL_ROWS = 30
STOPPED = 3


@contextmanager
def _without_collecting() -> Iterator[None]:
    """What imports make is never garbage, and searching it again and again is a tenth of a short run."""
    first_time = "numba" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if first_time:
            gc.freeze()
        gc.enable()


_THREADS = click.option("--threads", type=int, metavar="N", help="[default: every core that this process may use]")
_TIME_LIMIT = click.option("--time-limit", metavar="TIME", help="Save and stop after so long, as in 45m or 8h.")
_SCHEDULER = click.option("--scheduler", "client", metavar="ADDRESS", help="Run on a Dask cluster.")
_QUIET = click.option("--quiet", is_flag=True, help="Print no progress or notes.")


@click.command()
@click.argument("study")
@click.option("-o", "--output", type=options.PATH, help="The results file.  [default: results/STUDY.h5]")
@click.option("--trials", type=options.whole_number, metavar="N", help="Trials per cell, in place of the study's.")
@_THREADS
@_TIME_LIMIT
@click.option("--shard", metavar="I/N", help="Run only part I of N, for a job array.")
@_SCHEDULER
@click.option("--dry-run", is_flag=True, help="Estimate the time, memory and file size, and write nothing.")
@click.option("--redo", multiple=True, metavar="LABEL", help="Recompute this estimator, and keep the rest.")
@options.OVERWRITE
@options.REPORT
@_QUIET
def run(study: str, **given: Any) -> None:
    """Run STUDY: a TOML file, or a shipped experiment's name. The same command again resumes."""
    _carry_out(study, True, **given)


@click.command()
@click.argument("study")
@click.option("-o", "--output", type=options.PATH, help="The results file.  [default: results/STUDY.bounds.h5]")
@_THREADS
@_TIME_LIMIT
@_SCHEDULER
@options.OVERWRITE
@options.REPORT
@_QUIET
def bound(study: str, **given: Any) -> None:
    """Work out STUDY's bounds, and run no trials. The same command again resumes."""
    _carry_out(study, False, **given)


def _carry_out(
    study: str,
    has_trials: bool,
    time_limit: str | None,
    report: bool,
    quiet: bool,
    trials: int | None = None,
    dry_run: bool = False,
    **others: Any,
) -> None:
    began = time.monotonic()
    from estilab.runner import signals

    try:
        with signals.watched():
            with _without_collecting():
                import numba  # noqa: F401  (deep inside other imports, it can take twice as long)

                from estilab import api
                from estilab.report import tables
                from estilab.runner import outputs, sweep
                from estilab.study.bounds_alone import BoundsAlone
                from estilab.study.study import as_study

            deadline = began + api.seconds(time_limit)
            found = as_study(study, trials) if has_trials else BoundsAlone.from_file(study)
            chosen = sweep.Options(deadline=deadline, progress=not quiet, **others)
            chosen.output = chosen.output or outputs.default(found, chosen.shard, chosen.overwrite)
            if dry_run:
                from estilab.runner.dry_run import described

                click.echo(described(found, chosen))
                return _leave(0)
            ending = sweep.run(found, chosen)
    except signals.Interrupted:
        click.echo("estilab: stopped before any trial. Nothing was changed.", err=True)
        return _leave(STOPPED)
    assert chosen.output
    click.echo(tables.overview(ending.table, _FINAL_ROWS))
    if ending.stopped:
        spent = [option for option, given in (("--overwrite", chosen.overwrite), ("--redo", chosen.redo)) if given]
        again = f"To resume, run it again without {' and '.join(spent)}" if spent else "The same command resumes"
        click.echo(f"estilab: stopped early, and saved {chosen.output}. {again}.", err=True)
    elif not quiet:
        click.echo(f"Saved {chosen.output}. For every column: estilab table {chosen.output} --format csv", err=True)
    if report and not ending.signal:
        click.echo(f"Report: {api.Results(ending.table).report(chosen.output.with_suffix('.html'))}", err=True)
    return _leave(STOPPED) if ending.stopped else None


def _leave(status: int) -> None:
    """A thread may be deep in one huge trial. It must not run on while Python takes its memory away."""
    busy = [thread for thread in threading.enumerate() if thread.name == "estilab jobs"]

    def at_once() -> None:
        if any(thread.is_alive() for thread in busy):
            sys.stdout.flush()
            os._exit(status)

    atexit.register(at_once)
    sys.exit(status)


@click.command()
@click.argument("study")
@options.where
@click.option("--trial", type=options.whole_number, required=True, metavar="K", help="Its index; the first is 0.")
@click.option("--trace", is_flag=True, help="Show each step of the iterative estimators.")
@click.option("--figure", type=options.PATH, help="Draw those steps' convergence curves to a PDF, SVG or PNG file.")
@options.formats("text", "json")
def replay(
    study: str, where: tuple[str, ...], more: tuple[str, ...], trial: int, trace: bool, figure: Path | None, form: str
) -> None:
    """Show one trial of STUDY: its data, and each estimator's answer or traceback."""
    from estilab.analysis.replay import as_json, as_text, replay

    found = replay(study, trial, [*where, *more])
    click.echo(as_json(found, trace) if form == "json" else as_text(found, trace))
    if figure:
        from estilab.report.convergence import save

        if not found.paths:
            raise InputError("--figure needs an iterative estimator: a numerical mle, or em")
        save(found.paths, figure)


@click.command()
@click.argument("study")
@click.option("--until", required=True, metavar="CONDITION", help="As in 'miss_rate<=0.05' or 'coverage>=0.94'.")
@click.option("--vary", default="n", show_default=True, metavar="NAME", help="The parameter to search.")
@click.option("--horizon", type=options.whole_number, metavar="N", help="The largest size to look at.")
@click.option("--threads", type=int, metavar="N")
@options.formats("text", "csv")
def samplesize(study: str, form: str, **search: Any) -> None:
    """Find the least sample size that meets a condition, for each cell of STUDY's other axes."""
    from estilab.analysis.sample_size import sample_sizes
    from estilab.report import numbers, tables

    columns = sample_sizes(study, **search)
    if form == "text":
        columns = {name: [numbers.as_typed(value) for value in column] for name, column in columns.items()}
    click.echo("".join(tables.written(columns, form)), nl=False)
