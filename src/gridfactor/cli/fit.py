"""The commands that fit a model."""

import contextlib
from collections.abc import Callable
from typing import Any

import click

from gridfactor.cli.flags import as_json, fit_flags
from gridfactor.cli.output import print_summary
from gridfactor.cli.progress import Progress
from gridfactor.errors import InputError
from gridfactor.grid import alarm, launch
from gridfactor.jobs.config import read_config
from gridfactor.jobs.options import EVERY, MODELS, TEXT, Option, converted, resolve

_HELP = {
    "als": """Fit a recommender by alternating least squares.

    INPUT lists (user, item[, value]) as delimited text, or is a matrix: Matrix Market, .npy, .npz
    or HDF5.

    \b
    Examples:
      gridfactor als plays.csv -k 64 -o model.h5
      mpiexec -n 4 gridfactor als stars.csv -k 32 -o model.h5 --feedback explicit
    """,
    "nmf": """Find parts or topics by nonnegative matrix factorisation.

    INPUT is a matrix (.npy, Matrix Market, .npz or HDF5), or lists (row, column[, value]) as
    delimited text.

    \b
    Examples:
      gridfactor nmf images.npy -k 32 -o model.h5
      mpiexec -n 4 gridfactor nmf counts.mtx -k 20 -o model.h5 --loss kl
      gridfactor nmf stars.csv -k 16 -o model.h5 --masked
    """,
    "symnmf": """Cluster a graph by symmetric nonnegative matrix factorisation.

    INPUT lists edges (vertex, vertex[, weight]) as delimited text, or is a square matrix: Matrix
    Market, .npy, .npz or HDF5.

    \b
    Examples:
      gridfactor symnmf edges.tsv -k 16 -o model.h5
      mpiexec -n 4 gridfactor symnmf similarity.npy -k 10 -o model.h5 --sketch compress
    """,
    "svd": """Find the leading singular values and vectors: the best fit of width k, of any sign.

    INPUT is as for nmf. The row factors are U·diag(s), and the column factors V.

    \b
    Example:
      mpiexec -n 4 gridfactor svd counts.mtx -k 50 -o model.h5
    """,
    "jointnmf": """Cluster things that have both content and links, such as papers.

    FEATURES has a row for each thing, as for nmf, and GRAPH links the things, as for symnmf. They
    are matched by id, and either may lack some. The flags for reading and scaling are FEATURES'.

    \b
    Example:
      gridfactor jointnmf words.tsv citations.tsv -k 7 -o model.h5 --scale tfidf
    """,
    "hiernmf": """Sort the rows into a tree of k clusters by rank-2 NMF, the best split first.

    INPUT is as for nmf. `gridfactor topics` shows the tree again, with --names for the terms.

    \b
    Example:
      gridfactor hiernmf words.tsv -k 5 -o model.h5 --scale tfidf
    """,
    "ntf": """Find the nonnegative CP decomposition of a dense tensor of 3 or more modes.

    INPUT is a .npy or HDF5 file, or with --layout planc a tensor of PLANC's.

    \b
    Example:
      mpiexec -n 4 gridfactor ntf cube.npy -k 16 -o model.h5
    """,
}


def _fit(
    model: str,
    source: str,
    output: str,
    given: dict[str, Any],
    spell: Callable[[Option], str],
    json: bool,
    graph: str | None,
) -> None:
    options = resolve(model, given, spell)
    if options["checkpoint"] is not None:
        alarm.listen()  # before the slow imports, during which a signal would end the job
    comm = launch.connect()
    from gridfactor.jobs.fit import fit_to_file

    speaker = comm is None or comm.Get_rank() == 0
    most = options["k"] - 1 if model == "hiernmf" else options["max_iter"]
    with Progress(most, speaker).watching() as watchers:
        summary = fit_to_file(model, source, output, options, comm, watchers, graph)
    if speaker:
        print_summary(summary, json)
    if speaker and model == "hiernmf" and not json:
        from gridfactor.analysis import tree
        from gridfactor.io.store.model_file import load

        click.echo("\n" + tree.drawn(tree.nodes(load(output), 8)))


def _command(model: str) -> click.Command:
    @click.command(model, help=_HELP[model])
    @click.argument("source", metavar="FEATURES" if model == "jointnmf" else "INPUT")
    @click.option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
    @as_json
    def command(
        source: str, output: str, as_json: bool, graph: str | None = None, **given: Any
    ) -> None:
        _fit(model, source, output, given, lambda option: option.flag, as_json, graph)

    command.params[2:2] = fit_flags(MODELS[model])
    command.params[1:1] = [click.Argument(["graph"])] * (model == "jointnmf")
    return command


@click.command()
@click.argument("config")
@click.option("--input", "source", metavar="FILE", help="The input, in place of the file's.")
@click.option("--graph", metavar="FILE", help="jointnmf's graph, in place of the file's.")
@click.option("-o", "--output", metavar="FILE", help="The model file, in place of the file's.")
@as_json
def run(config: str, source: str | None, output: str | None, as_json: bool, **given: Any) -> None:
    """Fit the model that a TOML file describes.

    CONFIG gives `model` (a command such as als), `input`, `output`, for jointnmf `graph`, and any
    options of that command. Paths start from the current folder. Flags override the file.

    \b
    Examples:
      srun gridfactor run job.toml
      gridfactor run job.toml -k 128 -o wider.h5
    """
    flags = {
        name: v
        for name, v in (given | {"input": source, "output": output}).items()
        if v is not None
    }
    with contextlib.suppress(InputError):  # reported below, once all ranks can hear of it
        if "checkpoint" in read_config(config) | flags:
            alarm.listen()
    from gridfactor.grid.group import Group
    from gridfactor.io.outputs import check_writable

    with (world := Group(launch.connect())).agree():
        table = read_config(config) | flags
        keys = ["model", "input", "output"] + ["graph"] * (table.get("model") == "jointnmf")
        for key in keys:
            if key not in table:
                raise InputError(f"{config} does not give {key!r}")
        model, source, output, *graph = (
            converted(f"{config}: {key}", TEXT, table.pop(key)) for key in keys
        )
        if world.rank == 0:
            check_writable(output, [config])

    def spell(option: Option) -> str:
        return option.flag if option.name in flags else f"{option.name} (in {config})"

    _fit(model, source, output, table, spell, as_json, graph[0] if graph else None)


run.params += fit_flags(EVERY, hidden=True)
COMMANDS = [*map(_command, MODELS), run]
