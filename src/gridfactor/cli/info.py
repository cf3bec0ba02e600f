"""The `info` command."""

import click

from gridfactor.cli.flags import as_json
from gridfactor.cli.output import print_summary


@click.command()
@click.argument("model")
@as_json
def info(model: str, as_json: bool) -> None:
    """Describe a model file: its matrix, options and fit.

    \b
    Example:
      gridfactor info model.h5
    """
    from gridfactor.io.store.model_file import describe

    print_summary(describe(model) | {"output": model}, as_json)
