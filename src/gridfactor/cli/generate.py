"""The `generate` commands."""

import json

import click

from gridfactor.cli.flags import as_json, checked
from gridfactor.grid import launch
from gridfactor.options.kinds import integer, real

_SIZE = integer(2, 2**31 - 1)
_output = click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
_labels = click.option("--labels", metavar="FILE", help="Also write each row's planted group here.")
_seed = checked("--seed", integer(0), 0, "The same seed gives the same file on any ranks.")


@click.group()
def generate() -> None:
    """Write seeded test data with a known structure.

    \b
    Examples:
      gridfactor generate ratings -o ratings.csv
      gridfactor generate lowrank -o matrix.npy --rows 5000 --cols 400 -k 8
      mpiexec -n 4 gridfactor generate graph -o edges.tsv --labels truth.tsv
    """


def _write(kind: str, settings: dict[str, object]) -> None:
    comm = launch.connect()
    from gridfactor.jobs import generate

    as_json = settings.pop("as_json")
    made = getattr(generate, kind)(comm, **settings) | {"output": settings["output"]}
    text = "wrote {output}: {shape[0]:,} x {shape[1]:,}, {entries:,} entries".format(**made)
    click.echo(json.dumps(made) if as_json else text)


@generate.command()
@_output
@checked("--users", _SIZE, 10_000, "Number of users.")
@checked("--items", _SIZE, 2_000, "Number of items.")
@checked(
    "--entries",
    integer(1),
    None,
    "Number of ratings, up to half the cells.  [default: 30 for each user]",
)
@checked("--groups", integer(1), 10, "Number of taste groups.")
@checked("--mixing", real(0, 1), 0.3, "Share of a user's items drawn without regard to taste.")
@_labels
@_seed
@as_json
def ratings(**settings: object) -> None:
    """Ratings from 1 to 5, with power-law activity and popularity, and taste groups.

    The output is comma-separated if it is named .csv, else tab-separated; add .gz to compress it.

    \b
    Example:
      gridfactor generate ratings -o ratings.csv --users 50000 --items 5000 --entries 2000000
    """
    _write("ratings", settings)


@generate.command()
@_output
@checked("--vertices", _SIZE, 10_000, "Number of vertices.")
@checked("--edges", integer(1), None, "Number of edges listed.  [default: 10 for each vertex]")
@checked("--groups", integer(1), 8, "Number of communities.")
@checked("--mixing", real(0, 1), 0.2, "Share of edges drawn without regard to community.")
@_labels
@_seed
@as_json
def graph(**settings: object) -> None:
    """An edge list with power-law degrees and planted communities.

    \b
    Example:
      gridfactor generate graph -o edges.tsv --groups 16 --labels truth.tsv
    """
    _write("graph", settings)


@generate.command()
@_output
@checked("--rows", _SIZE, 5_000, "Number of rows.")
@checked("--cols", _SIZE, 500, "Number of columns.")
@checked("-k", integer(1, 4096), 16, "Width of the planted factors.")
@checked("--noise", real(0, 10), 0.05, "Standard deviation of each cell's relative error.")
@_seed
@as_json
def lowrank(**settings: object) -> None:
    """A dense nonnegative matrix of low rank, with noise, as .npy.

    \b
    Example:
      gridfactor generate lowrank -o matrix.npy --rows 5000 --cols 400 -k 8
    """
    _write("lowrank", settings)
