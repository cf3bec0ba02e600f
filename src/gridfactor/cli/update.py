"""The `update` command."""

import click

from gridfactor.cli.flags import Given, as_json, checked, reading_flags, threads_flag
from gridfactor.cli.output import print_summary
from gridfactor.cli.progress import Progress
from gridfactor.grid import launch
from gridfactor.options.kinds import integer
from gridfactor.options.shared import READING


@click.command()
@click.argument("model")
@click.argument("new")
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="The model file to write; may be MODEL."
)
@checked("--sweeps", integer(0), 0, "Further iterations over the whole model.")
@reading_flags(*READING)
@threads_flag
@as_json
def update(
    model: str,
    new: str,
    output: str,
    sweeps: int,
    threads: int | None,
    as_json: bool,
    **reading: Given,
) -> None:
    """Take new entries, users and items into an ALS or NMF model, without fitting again.

    Users with new entries, and items that are new, are solved. The rest stay as they are.

    \b
    Example:
      gridfactor update model.h5 today.csv -o model.h5
    """
    comm = launch.connect()
    from gridfactor.grid.group import Group
    from gridfactor.io.root import claimed
    from gridfactor.io.store import model_file
    from gridfactor.jobs import update
    from gridfactor.jobs.open_model import OpenModel

    # The claim comes first, so that an update in place starts from the last one's result.
    with (
        claimed(Group(comm), output, new),
        OpenModel.open(model, comm, threads, leaves_row_ids=True) as use,
        Progress(sweeps, use.world.rank == 0).watching() as watchers,
    ):
        fitted = update.update(use, new, reading, sweeps, watchers)
        model_file.save(fitted, output)
    print_summary(fitted.summary | {"output": output}, as_json)
