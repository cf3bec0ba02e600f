"""The commands that fit a model."""

import os
from collections.abc import Callable
from typing import Any

import click

from gridfactor.cli.flags import as_json, fit_flags
from gridfactor.cli.output import print_summary
from gridfactor.cli.progress import Progress
from gridfactor.errors import InputError
from gridfactor.grid import alarm, launch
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
}


def _fit(
    model: str,
    source: str,
    output: str,
    given: dict[str, Any],
    spell: Callable[[Option], str],
    json: bool,
) -> None:
    options = resolve(model, given, spell)
    if options["checkpoint"] is not None:
        alarm.listen()  # before the slow imports, during which a signal would end the job
    comm = launch.connect()
    from gridfactor.jobs.fit import fit_to_file

    speaker = comm is None or comm.Get_rank() == 0
    with Progress(options["max_iter"], speaker).watching() as watchers:
        summary = fit_to_file(model, source, output, options, comm, watchers)
    if speaker:
        print_summary(summary, json)


def _command(model: str) -> click.Command:
    @click.command(model, help=_HELP[model])
    @click.argument("source", metavar="INPUT")
    @click.option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
    @as_json
    def command(source: str, output: str, as_json: bool, **given: Any) -> None:
        _fit(model, source, output, given, lambda option: option.flag, as_json)

    command.params[2:2] = fit_flags(MODELS[model])
    return command


@click.command()
@click.argument("config")
@click.option("--input", "source", metavar="FILE", help="The input, in place of the file's.")
@click.option("-o", "--output", metavar="FILE", help="The model file, in place of the file's.")
@as_json
def run(config: str, source: str | None, output: str | None, as_json: bool, **given: Any) -> None:
    """Fit the model that a TOML file describes.

    CONFIG gives `model` (als, nmf, symnmf or svd), `input`, `output`, and any options of that
    command. Paths start from the current folder. Its flags may follow, and override the file.

    \b
    Examples:
      srun gridfactor run job.toml
      gridfactor run job.toml -k 128 -o wider.h5
    """
    if given["checkpoint"] is not None:
        alarm.listen()
    from gridfactor.grid.group import Group
    from gridfactor.jobs.config import read_config

    flags = {
        name: v
        for name, v in (given | {"input": source, "output": output}).items()
        if v is not None
    }
    with Group(launch.connect()).agree():
        table = read_config(config) | flags
        for key in ("model", "input", "output"):
            if key not in table:
                raise InputError(f"{config} does not give {key!r}")
        model, source, output = (
            converted(f"{config}: {key}", TEXT, table.pop(key))
            for key in ("model", "input", "output")
        )
        if os.path.exists(output) and os.path.samefile(output, config):
            raise InputError(f"cannot write {output}: it is also the input")

    def spell(option: Option) -> str:
        return option.flag if option.name in flags else f"{option.name} (in {config})"

    _fit(model, source, output, table, spell, as_json)


run.params += fit_flags(EVERY, hidden=True)
COMMANDS = [*map(_command, MODELS), run]
