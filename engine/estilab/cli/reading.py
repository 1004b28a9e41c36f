"""The commands that read results. They import no Numba."""

import sys
from pathlib import Path

import click

from estilab.cli import options
from estilab.errors import InputError


@click.command()
@click.argument("file", type=options.PATH)
@options.where
@click.option("--columns", multiple=True, metavar="A,B", help="[default: the main ones; all in csv and json]")
@click.option("--wide", metavar="AXIS", help="Set its values, such as the estimators, side by side.")
@options.formats("text", "csv", "json", "markdown", "latex")
def table(
    file: Path, where: tuple[str, ...], more: tuple[str, ...], columns: tuple[str, ...], wide: str | None, form: str
) -> None:
    """Print the results table."""
    from estilab import conditions
    from estilab.report import tables
    from estilab.results import hdf5

    found = hdf5.read_table(file)
    if more and not where and not set(more[0]) & set("=<>"):
        raise InputError(f"unexpected {more[0]!r}. Join columns with commas and no spaces, as in --columns n,mse.")
    if where or more:
        found = found.take(conditions.matching(found.columns, [*where, *more], len(found)))
    lines = tables.render(found, form, conditions.listed(",".join(columns)), wide)
    if form == "text":
        click.echo(tables.caption(found))
    sys.stdout.writelines(lines)
    sys.stdout.flush()
    for note in tables.notes_on_bounds(found) if form == "text" else ():
        click.echo(note)
    if found.partial_note:
        click.echo(found.partial_note, err=True)


@click.command()
@click.argument("file", type=options.PATH)
@options.where
@options.formats("csv", "json")
def trials(file: Path, where: tuple[str, ...], more: tuple[str, ...], form: str) -> None:
    """Print the kept trials, one to a line."""
    from estilab import conditions
    from estilab.report import tables
    from estilab.results import hdf5, kept

    found = hdf5.read_table(file)
    if where or more:
        found = found.take(conditions.matching(found.columns, [*where, *more], len(found)))
    parts = ({name: column.tolist() for name, column in part.items()} for part in kept.long_table(found))
    sys.stdout.writelines(tables.in_full(parts, form))
    sys.stdout.flush()
    if found.partial_note:
        click.echo(found.partial_note, err=True)


@click.command()
@click.argument("file", type=options.PATH)
@options.where
@click.option("-o", "--output", type=options.PATH, help="[default: FILE.html]")
@click.option("--figures", type=options.PATH, metavar="DIR", help="Also write each figure as PDF, SVG and PNG.")
def report(
    file: Path, where: tuple[str, ...], more: tuple[str, ...], output: Path | None, figures: Path | None
) -> None:
    """Write the results as one HTML page that works offline."""
    from estilab.report.page import write
    from estilab.results import hdf5

    click.echo(write(hdf5.read_table(file), output or file.with_suffix(".html"), [*where, *more], figures))


@click.command()
@click.argument("file", type=options.PATH)
def status(file: Path) -> None:
    """Say how far a run has come."""
    from estilab.report.status import status

    click.echo(status(file))


@click.command()
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=options.PATH, required=True)
@options.OVERWRITE
def merge(files: tuple[Path, ...], output: Path, overwrite: bool) -> None:
    """Add results files of one study, such as its shards."""
    from estilab import api

    merged = api.merge(files, output, overwrite=overwrite)
    state = f"The results are partial. {merged.about['missing']}" if merged.partial else "The results are complete."
    click.echo(f"Merged {len(files)} files into {output}. {state}", err=True)
