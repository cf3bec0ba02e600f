"""What the commands on a fitted model share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from gridfactor.cli.flags import checked, reading_flags
from gridfactor.grid import launch
from gridfactor.options.kinds import integer

if TYPE_CHECKING:
    from gridfactor.jobs.open_model import OpenModel
    from gridfactor.matrix.ids import Index

model_argument = click.argument("model")
output_flag = click.option(
    "-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet file, in place of stdout."
)
names_flag = click.option(
    "--names",
    metavar="FILE",
    help="Names to show: (id, name) records, or a line for each id in order.",
)
encoding_flag = reading_flags("encoding")
n_flag = checked("-n", integer(1), 10, "Length of each list.")


@contextlib.contextmanager
def opened(
    model: str,
    output: str | None,
    *inputs: str | None,
    threads: int | None = None,
    device: str = "cpu",
    leaves_row_ids: bool = False,
) -> Iterator[OpenModel]:
    """An `OpenModel` of the model file, once it is known that the output can be written."""
    comm = launch.connect()
    from gridfactor.io.root import check_output
    from gridfactor.jobs.open_model import OpenModel

    with OpenModel.open(model, comm, threads, device, leaves_row_ids) as use:
        if output is not None:
            check_output(use.world, output, model, *inputs)
        yield use


def in_encoding(encoding: str | None, *paths: str | None) -> Sequence[object]:
    """The paths, as files of text in this encoding."""
    from gridfactor.io.files import as_text_files

    return as_text_files(encoding, *paths)


def listed(index: Index, given: tuple[str, ...]) -> list[str]:
    """The ids, with `1,2` as two where the model has those and not that."""

    def parts(text: str) -> list[str]:
        whole, *each = index.find([text, *text.split(",")])
        return text.split(",") if whole < 0 <= min(each) else [text]

    return [part for text in given for part in parts(text)]


def warn(text: str) -> None:
    """Say once what every rank has noticed."""
    if launch.rank() == 0:
        click.echo(f"gridfactor: {text}", err=True)
