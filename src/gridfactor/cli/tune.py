"""The `tune` commands."""

import json
from pathlib import Path
from typing import Any

import click

from gridfactor.cli.flags import as_json, checked, fit_flags
from gridfactor.cli.output import print_columns, print_lines
from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.jobs.options import ALS, KL, NMF, SYMNMF, Options, integer
from gridfactor.jobs.searches import FITS, SEARCHED, WIDTHS, resolve_choice, resolve_search


@click.group()
def tune() -> None:
    """Search for a model's best options.

    \b
    Examples:
      gridfactor tune als plays.csv -k 32,64 -o best.toml
      gridfactor tune nmf images.npy -k 2-20 --plot k.png
    """


_output = click.option(
    "-o", "--output", metavar="FILE", help="A TOML file to write the winner to, for `run`."
)


def _ready(source: str, output: str | None, plot: str | None = None) -> Any:
    """The ranks, once it is known that the results can be written."""
    if output is not None and not output.endswith(".toml"):
        raise InputError(f"tune writes options and not a model, so name {output} .toml")
    comm = launch.connect()
    from gridfactor.grid.group import Group
    from gridfactor.io.root import check_output

    for path in filter(None, (output, plot)):
        check_output(Group(comm), path, source)
    return Group(comm)


def _winner(options: Options, given: Options, found: dict[str, Any]) -> Options:
    """The options that were found or given, less those of the search itself."""
    passing = "holdout", "holdout_by", "time_column", "grid", "threads", "device"
    return {
        name: found.get(name, options[name])
        for name in options
        if name not in passing and (name in found or given.get(name) is not None)
    }


def _write(world: Any, model: str, source: str, output: str, winner: Options, comment: str) -> None:
    from gridfactor.jobs.tune import write_config

    paths = {"model": model, "input": source, "output": str(Path(output).with_suffix(".h5"))}
    write_config(world, output, paths | winner, comment)


def _describe(trial: dict[str, Any]) -> str:
    values = "  ".join(f"{name} {trial[name]:g}" for name in SEARCHED if name in trial)
    return f"{values}  {trial['metric']} {trial['score']:.4f}"


@tune.command()
@click.argument("source", metavar="INPUT")
@_output
@as_json
def als(source: str, output: str | None, as_json: bool, **given: Any) -> None:
    """Search k, reg and alpha on held-out entries (a fifth, by default), reading the data once.

    -k, --reg and --alpha take lists with commas. reg and alpha are searched where they are not
    given. The score is NDCG at 20, or for explicit feedback RMSE.

    \b
    Examples:
      gridfactor tune als plays.csv -k 32,64 -o best.toml
      gridfactor tune als stars.csv --feedback explicit --reg 0.5,1,2 --json
    """
    options, lists = resolve_search(given, lambda option: option.flag)
    world = _ready(source, output)
    from gridfactor.jobs import tune

    found = tune.tune(
        source,
        options,
        lists,
        world.comm,
        lambda trial: click.echo(_describe(trial), err=True) if world.rank == 0 else None,
    )
    winner = _winner(options, given, found)
    if output is not None:
        _write(
            world,
            "als",
            source,
            output,
            winner,
            f"Held-out {found['metric']}: {found['score']:.4f}",
        )
    if as_json:
        return click.echo(json.dumps(winner | found))
    return print_lines(
        {"best": _describe(found), "trials": len(found["trials"])}
        | ({"file": output} if output else {})
    )


als.params[2:2] = fit_flags(ALS)


def _choosing(model: str, variants: tuple[str, ...], example: str) -> None:
    text = f"""Suggest k, from the error and the stability of the components over perturbed fits.

    A stability near 1 means that every fit finds each component again. The other flags are the
    fit's.

    \b
    Example:
      gridfactor tune {model} {example} -k 2-12 --plot k.png
    """

    @tune.command(model, help=text)
    @click.argument("source", metavar="INPUT")
    @checked("-k", WIDTHS, "2-10", "The values to try, with commas or as a range.")
    @checked("--fits", integer(2, 100), FITS, "Perturbed fits for each k.")
    @click.option(
        "--plot", metavar="FILE", help="A .png, .svg or .pdf to draw in. Needs the extra [plot]."
    )
    @_output
    @as_json
    def command(
        source: str,
        k: list[int],
        fits: int,
        plot: str | None,
        output: str | None,
        as_json: bool,
        **given: Any,
    ) -> None:
        options, world = (
            resolve_choice(model, given, lambda option: option.flag),
            _ready(source, output, plot),
        )
        from gridfactor.jobs import choose_k

        def tell(done: int, count: int) -> None:
            if world.rank == 0 and 10 * done // count > 10 * (done - 1) // count:
                click.echo(f"{done / count:.0%} of the fits are done", err=True)

        if plot is not None:
            choose_k.check_plot(plot)
        found = choose_k.choose_k(model, source, options, k, fits, world.comm, tell)
        if output is not None:
            _write(
                world,
                model,
                source,
                output,
                _winner(options, given, found),
                f"k was chosen from {k}",
            )
        if plot is not None:
            choose_k.write_plot(world, found, plot)
        if as_json:
            return click.echo(json.dumps(found))
        lines = [
            (
                f"k {trial['k']}",
                "  ".join(
                    f"{name.replace('_', ' ')} {value:<9.4g}"
                    for name, value in trial.items()
                    if name != "k"
                ),
            )
            for trial in found["trials"]
        ]
        return print_columns(
            [
                *lines,
                ("suggested", f"k = {found['k']}{found['doubt'] and ', but '}{found['doubt']}"),
            ]
        )

    command.params[2:2] = [flag for flag in fit_flags(variants) if flag.name not in ("k", "start")]


_choosing("nmf", (NMF, KL), "images.npy")
_choosing("symnmf", (SYMNMF,), "edges.tsv")
