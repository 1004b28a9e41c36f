"""The command for estimates that were made elsewhere."""

from pathlib import Path
from typing import Any

import click

from estilab.cli import options


def _number_or_column(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def _levels(text: str) -> float | str | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else _number_or_column(text)


def _either(name: str, help: str) -> Any:
    return click.option(name, type=_number_or_column, metavar="COLUMN|X", help=help)


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--estimate", metavar="COLUMN", help="The estimates. A missing one is a failure.")
@_either("--truth", "The true value. Without it, only the mean and the spread are given.")
@_either("--se", "The standard errors.")
@_either("--df", "Their degrees of freedom.  [default: normal intervals]")
@_either("--lower", "The intervals' lower ends, in place of those that --se gives.")
@_either("--upper", "Their upper ends.")
@click.option("--p-value", "--p_value", "p_value", metavar="COLUMN")
@click.option("--method", metavar="COLUMN", help="What tells the estimators apart.")
@click.option("--replicate", metavar="COLUMN", help="What tells the data sets apart.")
@click.option("--by", multiple=True, metavar="A,B", help="The columns that tell the scenarios apart.")
@click.option("--target", metavar="COLUMN", help="What tells several estimands apart.")
@click.option("--reference", metavar="METHOD", help="Compare the others with it, replicate by replicate.")
@click.option("--level", type=_levels, metavar="COLUMN|X,Y", help="Of the intervals and tests.  [default: 0.95]")
@_either("--null", "Test it, for the rejection rate.")
@click.option("--alternative", default="two-sided", metavar="greater|less", help="Make that test one-sided.")
@click.option("--margin", type=float, metavar="X", help="For the miss rate.")
@click.option("--title", default="")
@click.option("-o", "--output", type=options.PATH, help="The results file.  [default: results/FILE.analysed.h5]")
@options.OVERWRITE
@options.REPORT
def analyse(file: Path, by: tuple[str, ...], output: Path | None, report: bool, **given: Any) -> None:
    """Judge estimates that were made elsewhere. FILE is a CSV file with a line for each."""
    from estilab import api, conditions

    output = output or Path("results", f"{file.stem}.analysed.h5")
    results = api.analyse(file, by=conditions.listed(",".join(by)), output=output, **given)
    click.echo(repr(results))
    click.echo(f"Saved {output}. For every column: estilab table {output} --format csv", err=True)
    if report:
        click.echo(f"Report: {results.report(output.with_suffix('.html'))}", err=True)
