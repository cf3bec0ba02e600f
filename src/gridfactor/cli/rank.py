"""The commands that rank, score and evaluate with a fitted model."""

import json
from typing import TYPE_CHECKING

import click

from gridfactor.cli.flags import (
    Given,
    as_json,
    checked,
    device_flag,
    reading_flags,
    side_flag,
    threads_flag,
)
from gridfactor.cli.opening import (
    encoding_flag,
    in_encoding,
    listed,
    model_argument,
    n_flag,
    names_flag,
    opened,
    output_flag,
    warn,
)
from gridfactor.cli.output import print_lines, print_table
from gridfactor.errors import InputError
from gridfactor.options.kinds import CUTOFFS, side_number
from gridfactor.options.shared import READING

if TYPE_CHECKING:
    from gridfactor.matrix.ids import Index

_BESIDE = {"warm": "warm users", "cold": "cold users", "popularity": "popular items"}

_include_seen = click.option(
    "--include-seen", is_flag=True, help="Do not leave out the items that a user has."
)


def _valued(index: Index, items: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """ID or ID=VALUE, unless the model has an id that is spelled so."""
    pairs: list[tuple[str, str | None]] = []
    for item, place in zip(items, index.find(items), strict=True):
        name, _, value = item.rpartition("=")
        pairs.append((name, value) if place < 0 and name and value else (item, None))
    return pairs


@click.command()
@model_argument
@click.argument("more", nargs=-1, metavar="")
@click.option("--user", multiple=True, metavar="ID ...", help="Users to advise.  [default: all]")
@click.option("--users", metavar="FILE", help="A file of such users, one on each line.")
@click.option(
    "--item",
    multiple=True,
    metavar="ID[=VALUE] ...",
    help="The items of a new user, or of one --user's present visit.",
)
@n_flag
@_include_seen
@click.option(
    "--allow", metavar="FILE", help="Choose only among these items, or (user, item) pairs."
)
@click.option("--deny", metavar="FILE", help="Never choose these items, or (user, item) pairs.")
@names_flag
@encoding_flag
@click.option("--explain", is_flag=True, help="Add the past items that led to each advice.")
@output_flag
@threads_flag
@device_flag
@as_json
def recommend(
    model: str,
    more: tuple[str, ...],
    user: tuple[str, ...],
    users: str | None,
    item: tuple[str, ...],
    n: int,
    include_seen: bool,
    allow: str | None,
    deny: str | None,
    names: str | None,
    encoding: str | None,
    explain: bool,
    output: str | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """List the best items for users, best first.

    A user whom the model does not know gets the most popular items, and a column `popular` says so.

    \b
    Examples:
      gridfactor recommend model.h5 --user 1 7 --names movies.csv --explain
      gridfactor recommend model.h5 --item 260 1196 -n 5
      mpiexec -n 4 gridfactor recommend model.h5 -o everyone.parquet
    """
    if (users and (user or item)) or (more and not (user or item)):
        raise InputError("name the users with --user or --users, or a new user's items with --item")
    if user and item and more:
        raise InputError(f"cannot tell what {more[0]!r} is: put --item before each item")
    with opened(
        model,
        output,
        users,
        allow,
        deny,
        names,
        threads=threads,
        device=device,
        leaves_row_ids=True,
    ) as use:
        from gridfactor.analysis import recommend
        from gridfactor.analysis.catalogue import Catalogue

        chosen, allowed, denied, titles = in_encoding(encoding, users, allow, deny, names)
        chosen = listed(use.fitted.rows.index, user + more) if user else chosen
        items = _valued(use.fitted.side(1).index, item + more) if item else None
        wanted = recommend.Wanted(n, allowed, denied, titles, include_seen, explain, warn)
        table = recommend.recommend(
            use.world, use.device, Catalogue(use.fitted), chosen, items, wanted
        )
        print_table(use.world, table, output, as_json)


@click.command()
@model_argument
@click.argument("more", nargs=-1, metavar="")
@click.option(
    "--item",
    "--column",
    "item",
    multiple=True,
    metavar="ID ...",
    help="Items (columns) to start from.",
)
@click.option(
    "--user",
    "--row",
    "user",
    multiple=True,
    metavar="ID ...",
    help="Users (rows, vertices) to start from.",
)
@side_flag(None, "Without ids, list the neighbours of all of this side.  [default: columns]")
@n_flag
@click.option("--allow", metavar="FILE", help="Choose only among the ids in this file.")
@click.option("--deny", metavar="FILE", help="Never choose the ids in this file.")
@names_flag
@encoding_flag
@output_flag
@threads_flag
@device_flag
@as_json
def similar(
    model: str,
    more: tuple[str, ...],
    item: tuple[str, ...],
    user: tuple[str, ...],
    side: str | None,
    output: str | None,
    threads: int | None,
    device: str,
    as_json: bool,
    n: int,
    allow: str | None,
    deny: str | None,
    names: str | None,
    encoding: str | None,
) -> None:
    """List the nearest items or users, by the cosine of their factors.

    \b
    Examples:
      gridfactor similar model.h5 --item 260 --names movies.csv
      gridfactor similar model.h5 --side rows -o neighbours.csv
    """
    if sum(map(bool, (user, item, side))) > 1 or (more and not (user or item)):
        raise InputError("say where to start with one of --item, --user and --side")
    with opened(model, output, allow, deny, names, threads=threads, device=device) as use:
        from gridfactor.analysis import recommend
        from gridfactor.analysis.catalogue import Catalogue

        allowed, denied, titles = in_encoding(encoding, allow, deny, names)
        wanted = recommend.Wanted(n, allowed, denied, titles, warn=warn)
        number = 0 if user else side_number(side or "columns")
        ids = user + item + more or None
        table = recommend.similar(use.world, use.device, Catalogue(use.fitted), number, ids, wanted)
        print_table(use.world, table, output, as_json)


@click.command()
@model_argument
@click.argument("pairs")
@output_flag
@reading_flags(*READING)
@threads_flag
@as_json
def predict(
    model: str, pairs: str, output: str | None, threads: int | None, as_json: bool, **reading: Given
) -> None:
    """Score the (user, item) pairs in a file, in its order.

    An unknown user or item has zeros for factors and bias, and a column `known` says so.

    \b
    Example:
      gridfactor predict model.h5 pairs.csv -o scores.csv
    """
    with opened(model, output, pairs, threads=threads) as use:
        print_table(use.world, use.predict(pairs, reading), output, as_json)


@click.command()
@model_argument
@click.argument("test")
@checked("-n", CUTOFFS, None, "Lengths of the ranked lists.  [default: 10; none for ratings]")
@_include_seen
@side_flag(None, "What the labels are for.  [default: rows]")
@reading_flags(*READING, "min_value")
@threads_flag
@device_flag
@as_json
def evaluate(
    model: str,
    test: str,
    n: list[int] | None,
    include_seen: bool,
    side: str | None,
    threads: int | None,
    device: str,
    as_json: bool,
    **reading: Given,
) -> None:
    """Measure a recommender on test entries, or clusters against labels.

    \b
    Examples:
      gridfactor evaluate model.h5 test.csv -n 10,20
      gridfactor evaluate clusters.h5 labels.tsv --json
    """
    with opened(model, None, threads=threads, device=device) as use:
        result = use.evaluate(
            test, reading, n, include_seen, None if side is None else side_number(side)
        )
    if as_json:
        return click.echo(json.dumps(result))
    beside = {
        title: others
        for key, title in _BESIDE.items()
        if isinstance(others := result.pop(key, None), dict)
    }
    lines = {}
    for name, value in result.items():
        notes = [f"{title}: {_figure(one[name])}" for title, one in beside.items() if name in one]
        lines[name.replace("_", " ")] = _figure(value) + (
            f"  ({', '.join(notes)})" if notes else ""
        )
    return print_lines(lines)


def _figure(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_figure, value))
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}"


COMMANDS = recommend, similar, predict, evaluate
