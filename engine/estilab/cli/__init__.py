"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys
from typing import Any

import click

import estilab
from estilab.cli import analysing, browsing, reading, running
from estilab.errors import EstilabError, InputError


class _Group(click.Group):
    def main(self, *arguments: Any, **named: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            encoding = None if sys.stdout.isatty() else "utf-8"  # Windows would write a file in its code page
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        return super().main(*arguments, **named)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except (EstilabError, OSError, MemoryError) as error:
            click.echo(f"estilab: {error if str(error) else 'out of memory'}", err=True)
            context.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(estilab.__version__, prog_name="estilab")
def main() -> None:
    """How good is this estimator? Monte Carlo answers beside the Cramér–Rao bound.

    Exit status: 0 done; 2 bad input; 3 stopped early and saved; 1 anything else.
    """


for _command in (
    *(running.run, running.bound, running.replay, running.samplesize, analysing.analyse),
    *(reading.table, reading.trials, reading.report, reading.status, reading.merge),
    *(browsing.models, browsing.init),
):
    main.add_command(_command)
