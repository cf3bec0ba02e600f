"""The commands that change a fitted model."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from gridfactor.cli.flags import Given, as_json, checked, reading_flags, threads_flag
from gridfactor.cli.opening import encoding_flag, in_encoding, listed, model_argument
from gridfactor.cli.output import print_summary
from gridfactor.cli.progress import Progress
from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.options.kinds import integer
from gridfactor.options.shared import READING

if TYPE_CHECKING:
    from gridfactor.io.store.fitted import Fitted
    from gridfactor.jobs.fit import Watchers
    from gridfactor.jobs.open_model import OpenModel

_output = click.option(
    "-o", "--output", required=True, metavar="FILE", help="The model file to write; may be MODEL."
)


def _change(
    change: Callable[[OpenModel, Watchers], Fitted],
    model: str,
    output: str,
    *inputs: str | None,
    sweeps: int,
    threads: int | None,
    as_json: bool,
) -> None:
    comm = launch.connect()
    from gridfactor.grid.group import Group
    from gridfactor.io.root import claimed
    from gridfactor.io.store import model_file
    from gridfactor.jobs.open_model import OpenModel

    # The claim comes first, so that a change in place starts from the last one's result.
    with (
        claimed(Group(comm), output, *inputs),
        OpenModel.open(model, comm, threads, leaves_row_ids=True) as use,
        Progress(sweeps, use.world.rank == 0).watching() as watchers,
    ):
        fitted = change(use, watchers)
        model_file.save(fitted, output)
    print_summary(fitted.summary | {"output": output}, as_json)


@click.command()
@model_argument
@click.argument("new")
@_output
@checked(
    "--sweeps",
    integer(0),
    None,
    "Iterations over the whole model.  [default: 1 for a recommender with its entries, else 0]",
)
@click.option("--user-features", metavar="FILE", help="The features of new or changed users.")
@click.option("--item-features", metavar="FILE", help="The features of new or changed items.")
@reading_flags(*READING)
@threads_flag
@as_json
def update(
    model: str,
    new: str,
    output: str,
    sweeps: int | None,
    user_features: str | None,
    item_features: str | None,
    threads: int | None,
    as_json: bool,
    **reading: Given,
) -> None:
    """Take new entries, users and items into an ALS or NMF model, without fitting again.

    With no sweeps, only users with new entries, and items that are new, are solved.

    \b
    Example:
      gridfactor update model.h5 today.csv -o model.h5
    """
    features = user_features, item_features

    def change(use: OpenModel, watchers: Watchers) -> Fitted:
        from gridfactor.jobs import update

        return update.update(use, new, reading, sweeps, watchers, features)

    _change(
        change, model, output, new, *features, sweeps=sweeps or 1, threads=threads, as_json=as_json
    )


@click.command()
@model_argument
@click.argument("more", nargs=-1, metavar="")
@click.option("--user", multiple=True, metavar="ID ...", help="Users to forget.")
@click.option("--users", metavar="FILE", help="A file of such users, one on each line.")
@click.option("--item", multiple=True, metavar="ID ...", help="Items to forget.")
@click.option("--items", metavar="FILE", help="A file of such items, one on each line.")
@_output
@encoding_flag
@threads_flag
@as_json
def forget(
    model: str,
    more: tuple[str, ...],
    user: tuple[str, ...],
    users: str | None,
    item: tuple[str, ...],
    items: str | None,
    output: str,
    encoding: str | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Take users or items out of a recommender, with their ids, factors and entries.

    \b
    Example:
      gridfactor forget model.h5 --user 7 8 -o model.h5
    """
    if (user and users) or (item and items):
        raise InputError("give the ids of one side on the command line or in a file, not both")
    if more and bool(user) == bool(item):
        raise InputError(f"cannot tell what {more[0]!r} is: put --user or --item before each id")

    def change(use: OpenModel, watchers: Watchers) -> Fitted:
        from gridfactor.jobs import forget

        of_users, of_items = in_encoding(encoding, users, items)
        of_users = listed(use.fitted.rows.index, user + more) if user else of_users
        of_items = listed(use.fitted.side(1).index, item + more) if item else of_items
        return forget.forget(use, of_users, of_items, watchers)

    _change(change, model, output, users, items, sweeps=1, threads=threads, as_json=as_json)
