"""The `split` command."""

import json
import os

import click

from gridfactor.cli.flags import Given, as_flag, as_json, reading_flags, threads_flag
from gridfactor.cli.output import print_lines
from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.options.shared import READING
from gridfactor.options.splitting import Splitting


def _own(name: str) -> click.Option:
    option = Splitting.declared()[name]
    text = f"{option.help}  [default: {option.default}]"
    return click.Option([option.flag], metavar=option.kind.metavar, help=text)


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--train", required=True, metavar="FILE", help="A .csv, .tsv or .parquet to write.")
@click.option("--test", required=True, metavar="FILE", help="The same, for the entries to test on.")
@reading_flags(*READING, "time_column", "event_weights")
@threads_flag
@as_json
def split(source: str, train: str, test: str, as_json: bool, **given: Given) -> None:
    """Split a list of entries into those to train on and those to test on.

    \b
    Examples:
      gridfactor split ratings.csv --train train.csv --test test.csv --by time --share 0.1
      gridfactor split ratings.csv --train train.csv --test test.csv --by user --last 2
    """
    options = Splitting.of(given, as_flag)
    if os.path.realpath(train) == os.path.realpath(test):
        raise InputError(f"--train and --test cannot both be {test}")
    comm = launch.connect()
    from gridfactor.grid.group import Group
    from gridfactor.io.root import check_output
    from gridfactor.io.tables import table_format, write_table
    from gridfactor.jobs import split

    world = Group(comm)
    paths = {"train": train, "test": test}
    for path in paths.values():
        table_format(path)
        check_output(world, path, source)
    with split.split(source, options, comm) as tables:
        counts = {
            name: write_table(world, table, paths[name])
            for name, table in zip(paths, tables, strict=True)
        }
    if as_json:
        return click.echo(json.dumps(paths | {f"{name}_entries": n for name, n in counts.items()}))
    return print_lines({name: f"{paths[name]}, {n:,} entries" for name, n in counts.items()})


split.params[3:3] = map(_own, ("by", "share", "last", "seed"))
