"""The `convert` command."""

import json

import click

from gridfactor.cli.flags import Given, as_json, reading_flags, threads_flag
from gridfactor.cli.output import print_lines
from gridfactor.grid import launch
from gridfactor.jobs.summary import matrix_line, read_as_line
from gridfactor.options.shared import READING


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("-o", "--output", required=True, metavar="FILE", help="The HDF5 file to write.")
@reading_flags(*READING, "time_column")
@threads_flag
@as_json
def convert(source: str, output: str, threads: int | None, as_json: bool, **reading: Given) -> None:
    """Read an input once, and write it in a form that any grid loads quickly.

    Nothing is merged, dropped or rounded, so every model takes it as it would the input. Times are
    kept if --time-column is given.

    \b
    Example:
      gridfactor convert ratings.csv -o ratings.h5
    """
    comm = launch.connect()
    from gridfactor.jobs import convert

    made = convert.convert(source, output, reading, comm, threads)
    if as_json:
        return click.echo(json.dumps(made))
    return print_lines(
        {
            "input": f"{source} ({read_as_line(made['read_as'])})",
            "matrix": matrix_line(made),
            "file": output,
        }
    )
