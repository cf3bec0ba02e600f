"""The commands that put a fitted model to work."""

import contextlib
import json
from collections.abc import Iterator, Sequence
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
from gridfactor.cli.output import print_lines, print_table
from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.options.kinds import integer, side_number
from gridfactor.options.shared import READING

if TYPE_CHECKING:
    from gridfactor.jobs.open_model import OpenModel
    from gridfactor.matrix.ids import Index

_model = click.argument("model")
_output = click.option(
    "-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet file, in place of stdout."
)
_names = click.option(
    "--names",
    metavar="FILE",
    help="Names to show: (id, name) records, or a line for each id in order.",
)
_encoding = reading_flags("encoding")
_n = checked("-n", integer(1), 10, "Length of each list.")
_include_seen = click.option(
    "--include-seen", is_flag=True, help="Do not leave out the items that a user has."
)


@contextlib.contextmanager
def opened(
    model: str,
    output: str | None,
    *inputs: str | None,
    threads: int | None = None,
    device: str = "cpu",
    leaves_row_ids: bool = False,
) -> Iterator[OpenModel]:
    """A `OpenModel` of the model file, once it is known that the output can be written."""
    comm = launch.connect()
    from gridfactor.io.root import check_output
    from gridfactor.jobs.open_model import OpenModel

    with OpenModel.open(model, comm, threads, device, leaves_row_ids) as use:
        if output is not None:
            check_output(use.world, output, model, *inputs)
        yield use


def _in_encoding(encoding: str | None, *paths: str | None) -> Sequence[object]:
    from gridfactor.io.files import as_text_files

    return as_text_files(encoding, *paths)


def _listed(index: Index, given: tuple[str, ...]) -> list[str]:
    """The ids, with `1,2` as two where the model has those and not that."""

    def parts(text: str) -> list[str]:
        whole, *each = index.find([text, *text.split(",")])
        return text.split(",") if whole < 0 <= min(each) else [text]

    return [part for text in given for part in parts(text)]


def _valued(index: Index, items: tuple[str, ...]) -> dict[str, float | None]:
    """ID or ID=VALUE, unless the model has an id that is spelled so."""
    from gridfactor.io.text.columns import as_number

    values: dict[str, float | None] = {}
    for item, place in zip(items, index.find(items), strict=True):
        name, _, value = item.rpartition("=")
        split = place < 0 and name and as_number(value) is not None
        values[name if split else item] = as_number(value) if split else None
    return values


@click.command()
@_model
@click.argument("more", nargs=-1, metavar="")
@click.option("--user", multiple=True, metavar="ID ...", help="Users to advise.  [default: all]")
@click.option("--users", metavar="FILE", help="A file of such users, one on each line.")
@click.option(
    "--item", multiple=True, metavar="ID[=VALUE] ...", help="Advise a new user who has these items."
)
@_n
@_include_seen
@click.option("--allow", metavar="FILE", help="Choose only among the items in this file.")
@click.option("--deny", metavar="FILE", help="Never choose the items in this file.")
@_names
@_encoding
@click.option("--explain", is_flag=True, help="Add the past items that led to each advice.")
@_output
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
    if sum(map(bool, (user, users, item))) > 1 or (more and not (user or item)):
        raise InputError("name the users with one of --user, --users and --item")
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

        listed, allowed, denied, titles = _in_encoding(encoding, users, allow, deny, names)
        table = recommend.recommend(
            use.world,
            use.device,
            use.fitted,
            users=_listed(use.fitted.rows.index, user + more) if user else listed,
            n=n,
            items=_valued(use.fitted.side(1).index, item + more) if item else None,
            include_seen=include_seen,
            allow=allowed,
            deny=denied,
            names=titles,
            explain=explain,
        )
        print_table(use.world, table, output, as_json)


@click.command()
@_model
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
@_n
@_names
@_encoding
@_output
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
    with opened(model, output, names, threads=threads, device=device) as use:
        from gridfactor.analysis import recommend

        (titles,) = _in_encoding(encoding, names)
        number = 0 if user else side_number(side or "columns")
        ids = user + item + more or None
        print_table(
            use.world,
            recommend.similar(use.world, use.device, use.fitted, number, ids, n, titles),
            output,
            as_json,
        )


@click.command()
@_model
@click.argument("pairs")
@_output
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
@_model
@click.argument("test")
@checked("-n", integer(1), None, "Length of the ranked lists.  [default: 10; none for ratings]")
@_include_seen
@side_flag(None, "What the labels are for.  [default: rows]")
@reading_flags(*READING, "min_value")
@threads_flag
@device_flag
@as_json
def evaluate(
    model: str,
    test: str,
    n: int | None,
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
      gridfactor evaluate model.h5 test.csv -n 20
      gridfactor evaluate clusters.h5 labels.tsv --json
    """
    with opened(model, None, threads=threads, device=device) as use:
        result = use.evaluate(
            test, reading, n, include_seen, None if side is None else side_number(side)
        )
    if as_json:
        return click.echo(json.dumps(result))
    baseline = result.pop("popularity", {})
    assert isinstance(baseline, dict)
    return print_lines(
        {
            name.replace("_", " "): (f"{value:.4f}" if isinstance(value, float) else f"{value:,}")
            + (f"  (popular items: {baseline[name]:.4f})" if name in baseline else "")
            for name, value in result.items()
        }
    )


@click.command()
@_model
@side_flag("rows", "What to cluster.")
@_names
@_encoding
@_output
@as_json
def clusters(
    model: str,
    side: str,
    names: str | None,
    encoding: str | None,
    output: str | None,
    as_json: bool,
) -> None:
    """List the cluster of each row, column or vertex, and its strength.

    The clusters' sizes, and a graph's modularity and conductances, go to stderr or into the JSON.

    \b
    Example:
      gridfactor clusters model.h5 -o clusters.csv
    """
    (titles,) = _in_encoding(encoding, names)
    with opened(model, output, names) as use:
        from gridfactor.analysis import clusters

        with use.world.agree():
            table = clusters.clusters(use.fitted, side_number(side), titles)
        about = clusters.cluster_summary(use.fitted, side_number(side))
        print_table(use.world, table, output, as_json, **about)
        if not as_json and use.world.rank == 0:
            print_lines({name: _figures(value) for name, value in about.items()}, err=True)


def _figures(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_figures, value))
    return f"{value:.3f}" if isinstance(value, float) else "-" if value is None else str(value)


@click.command()
@_model
@_n
@side_flag("columns", "Which side holds the terms.")
@_names
@_encoding
@_output
@as_json
def topics(
    model: str,
    n: int,
    side: str,
    names: str | None,
    encoding: str | None,
    output: str | None,
    as_json: bool,
) -> None:
    """List the terms with the most weight in each component.

    A hiernmf model is shown as its tree, unless the table is asked for with -o or --json.

    \b
    Example:
      gridfactor topics model.h5 --side rows --names terms.txt
    """
    (titles,) = _in_encoding(encoding, names)
    with opened(model, output, names) as use:
        from gridfactor.analysis import clusters, tree

        with use.world.agree():
            table = clusters.topics(use.fitted, side_number(side), n, titles)
            is_tree = "leaves" in use.fitted.numbers and side_number(side) == 1
            more = {"tree": tree.nodes(use.fitted, n, titles)} if is_tree else {}
        if is_tree and output is None and not as_json:
            return click.echo(tree.drawn(more["tree"]))
        return print_table(use.world, [table], output, as_json, **more)


@click.command()
@_model
@side_flag(None, "Which factor to write.  [default: rows]")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="A .parquet, .csv, .tsv or .npy file, in place of stdout.",
)
@click.option(
    "--planc", is_flag=True, help="Write both factors as PLANC does, to FILE_W and FILE_H."
)
@as_json
def export(model: str, side: str | None, output: str | None, planc: bool, as_json: bool) -> None:
    """Write one factor with its ids and biases.

    Beside NAME.npy go NAME.ids.npy (or .ids.json, for very uneven text) and any NAME.biases.npy.

    \b
    Example:
      gridfactor export model.h5 --side columns -o items.parquet
    """
    if planc and output is None:
        raise InputError("--planc needs -o, for the start of the files' names")
    if planc and side is not None:
        raise InputError("--side does not apply with --planc, which writes both factors")
    number = side_number(side or "rows")
    with opened(model, None) as use:
        from gridfactor.analysis.clusters import factor_table
        from gridfactor.jobs import results

        if output is None:
            return print_table(use.world, factor_table(use.fitted, number), None, as_json)
        if planc:
            files = results.export_planc(use, output, [model])
        else:
            files = results.export(use, number, output, [model])
    return click.echo(json.dumps({"files": files}) if as_json else f"wrote {', '.join(files)}")


@click.command()
@_model
@click.option("-o", "--output", required=True, metavar="FILE", help="The page to write.")
@click.option("--image-shape", metavar="HxW", help="Show the parts of an NMF model as images.")
@click.option(
    "--graph", metavar="FILE", help="The graph, to draw its edges and not only its blocks."
)
@side_flag("columns", "Which side holds the terms or pixels.")
@_names
@_encoding
@as_json
def report(
    model: str,
    output: str,
    image_shape: str | None,
    graph: str | None,
    side: str,
    names: str | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Write one self-contained page about a model. Needs the extra [plot].

    \b
    Example:
      gridfactor report model.h5 -o report.html --image-shape 28x28
    """
    with opened(model, output, names, graph) as use:
        from gridfactor.jobs import results

        with use.world.agree():
            if use.world.rank == 0:
                results.report(
                    use.alone(), output, side_number(side), names, image_shape, graph, encoding
                )
    click.echo(json.dumps({"output": output}) if as_json else f"wrote {output}")


COMMANDS = recommend, similar, predict, evaluate, clusters, topics, export, report
