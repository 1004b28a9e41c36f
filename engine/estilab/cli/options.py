"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)
OVERWRITE = click.option("--overwrite", is_flag=True, help="Discard what the output holds.")
REPORT = click.option("--report", is_flag=True, help="Also write the HTML report beside the output.")


def where(command: Callable[..., Any]) -> Callable[..., Any]:
    """`--where a=1 b=2` works as well as `--where a=1 --where b=2`."""
    command = click.argument("more", nargs=-1, metavar="")(command)
    help = "Choose rows, as in n=10, 'n>=100' or estimator=mle,median. May be repeated."
    return click.option("--where", multiple=True, metavar="CONDITION", help=help)(command)


def formats(*names: str) -> Callable[..., Any]:
    return click.option("--format", "form", type=click.Choice(names, case_sensitive=False), default=names[0])


def whole_number(text: str) -> int:
    """As people type it: 1000000, 1_000_000 or 1e6."""
    if not float(text).is_integer():
        raise ValueError(f"{text} is not a whole number")
    return int(float(text))
