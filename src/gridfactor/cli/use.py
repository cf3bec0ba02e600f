"""The commands that show and export a fitted model."""

import json

import click

from gridfactor.cli.flags import Given, as_json, reading_flags, side_flag, threads_flag
from gridfactor.cli.opening import (
    encoding_flag,
    in_encoding,
    model_argument,
    n_flag,
    names_flag,
    opened,
    output_flag,
    warn,
)
from gridfactor.cli.output import print_lines, print_table
from gridfactor.errors import InputError
from gridfactor.options.kinds import side_number
from gridfactor.options.shared import READING


@click.command()
@model_argument
@side_flag("rows", "What to cluster.")
@names_flag
@encoding_flag
@output_flag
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
    (titles,) = in_encoding(encoding, names)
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
@model_argument
@n_flag
@side_flag("columns", "Which side holds the terms.")
@names_flag
@encoding_flag
@output_flag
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
    (titles,) = in_encoding(encoding, names)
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
@model_argument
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
            return print_table(use.world, factor_table(use.fitted.side(number)), None, as_json)
        if planc:
            files = results.export_planc(use, output, [model])
        else:
            files = results.export(use, number, output, [model])
    return click.echo(json.dumps({"files": files}) if as_json else f"wrote {', '.join(files)}")


@click.command()
@model_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="The page to write.")
@click.option("--image-shape", metavar="HxW", help="Show the parts of an NMF model as images.")
@click.option(
    "--graph", metavar="FILE", help="The graph, to draw its edges and not only its blocks."
)
@side_flag("columns", "Which side holds the terms or pixels.")
@names_flag
@encoding_flag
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


@click.command()
@model_argument
@click.argument("new")
@output_flag
@reading_flags(*READING)
@threads_flag
@as_json
def transform(
    model: str, new: str, output: str | None, threads: int | None, as_json: bool, **reading: Given
) -> None:
    """Give factors to new users or rows, without changing the model.

    \b
    Example:
      gridfactor transform model.h5 visits.csv -o vectors.parquet
    """
    with opened(model, output, new, threads=threads) as use:
        from gridfactor.analysis.clusters import factor_table

        rows, _ = use.transform(new, reading, warn)
        print_table(use.world, factor_table(rows), output, as_json)


COMMANDS = transform, clusters, topics, export, report
