"""The commands that show what estilab ships with."""

import click


@click.command()
@click.argument("name", required=False)
def models(name: str | None) -> None:
    """List the built-in models and the laws, or describe one."""
    from estilab.models import listing

    click.echo(listing.one(name) if name else listing.every())


@click.command()
@click.argument("experiment", required=False)
def init(experiment: str | None) -> None:
    """Copy a shipped experiment here, to edit. Alone, list them."""
    from estilab.study import files

    if experiment:
        copies = files.copy_here(experiment)
        click.echo(f"Wrote {' and '.join(copies)}. Next: estilab run {copies[0]}")
    else:
        for name, path in files.experiments().items():
            click.echo(f"{name:22}{files.read(path)[1]['title']}")
