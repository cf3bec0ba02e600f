"""The `tune` commands: one for each command whose families say how they are tuned."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gridfactor.cli.flags import Given, as_flag, as_json, checked, fit_flags
from gridfactor.cli.output import print_columns, print_lines
from gridfactor.errors import InputError
from gridfactor.families import Family, commands
from gridfactor.grid import launch
from gridfactor.jobs.searches import FITS, WIDTHS, configure_choice, configure_search
from gridfactor.options.kinds import integer
from gridfactor.options.shared import HOLDING_OUT

if TYPE_CHECKING:
    from gridfactor.grid.group import Group
    from gridfactor.jobs.tune import Trial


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


def _ready(source: str, output: str | None, plot: str | None = None) -> Group:
    """The ranks, once it is known that the results can be written."""
    if output is not None and not output.endswith(".toml"):
        raise InputError(f"tune writes options and not a model, so name {output} .toml")
    comm = launch.connect()
    from gridfactor.grid.group import Group
    from gridfactor.io.root import check_output

    for path in filter(None, (output, plot)):
        check_output(Group(comm), path, source)
    return Group(comm)


def _winner(
    family: Family, given: Mapping[str, Given], found: Mapping[str, object]
) -> dict[str, object]:
    """The options that were found or given, less those of the search itself."""
    passing = {*HOLDING_OUT, "grid", "threads", "device"}
    passing -= {"time_column"} if family.half_life else set()
    return {
        name: found.get(name, value)
        for name, value in family.values().items()
        if name not in passing and (name in found or given.get(name) is not None)
    }


def _write(
    world: Group, model: str, source: str, output: str, winner: Mapping[str, object], comment: str
) -> None:
    from gridfactor.jobs.tune import write_config

    paths = {"model": model, "input": source, "output": str(Path(output).with_suffix(".h5"))}
    write_config(world, output, {**paths, **winner}, comment)


def _describe(trial: Trial) -> str:
    values = "  ".join(
        f"{name} {value:g}" for name, value in trial.point.items() if isinstance(value, int | float)
    )
    return f"{values}  {trial.metric} {trial.score:.4f}"


def _on_held_out(name: str, families: list[type[Family]]) -> None:
    searched = ", ".join(dict.fromkeys(each for f in families for each in (*f.searched, *f.tried)))
    text = f"""Search for options on held-out entries (a fifth by default), reading the data once.

    The flags of k, {searched} take lists with commas, and all but k are searched where they are not
    given. The score is NDCG at 20, or for ratings RMSE.

    \b
    Example:
      gridfactor tune {name} {families[0].tuning_example} -k 32,64 -o best.toml
    """

    @tune.command(name, help=text)
    @click.argument("source", metavar="INPUT")
    @_output
    @as_json
    def command(source: str, output: str | None, as_json: bool, **given: Given) -> None:
        search = configure_search(name, given, as_flag)
        world = _ready(source, output)
        from gridfactor.jobs import tune

        def tell(trial: Trial) -> None:
            if world.rank == 0:
                click.echo(_describe(trial), err=True)

        best, trials = tune.tune(source, search, world.comm, tell)
        winner = _winner(search.family, given, best.point)
        if output is not None:
            _write(world, name, source, output, winner, f"Held-out {best.metric}: {best.score:.4f}")
        if as_json:
            found = {"metric": best.metric, "trials": [trial.as_row() for trial in trials]}
            return click.echo(json.dumps({**winner, **best.as_row(), **found}))
        file = {"file": output} if output else {}
        return print_lines({"best": _describe(best), "trials": len(trials), **file})

    command.params[2:2] = fit_flags(families)


def _by_stability(name: str, families: list[type[Family]]) -> None:
    text = f"""Suggest k, from the error and the stability of the components over perturbed fits.

    A stability near 1 means that every fit finds each component again. The other flags are the
    fit's.

    \b
    Example:
      gridfactor tune {name} {families[0].tuning_example} -k 2-12 --plot k.png
    """

    @tune.command(name, help=text)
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
        **given: Given,
    ) -> None:
        family = configure_choice(name, given, as_flag)
        world = _ready(source, output, plot)
        from gridfactor.jobs import choose_k

        def tell(done: int, count: int) -> None:
            if world.rank == 0 and 10 * done // count > 10 * (done - 1) // count:
                click.echo(f"{done / count:.0%} of the fits are done", err=True)

        if plot is not None:
            choose_k.check_plot(plot)
        found = choose_k.choose_k(family, source, k, fits, world.comm, tell)
        if output is not None:
            winner = _winner(family, given, {"k": found["k"]})
            _write(world, name, source, output, winner, f"k was chosen from {k}")
        if plot is not None:
            choose_k.write_plot(world, found, plot)
        if as_json:
            return click.echo(json.dumps(found))
        lines = [(f"k {trial['k']}", _figures(trial)) for trial in found["trials"]]
        doubt = f", but {found['doubt']}" if found["doubt"] else ""
        return print_columns([*lines, ("suggested", f"k = {found['k']}{doubt}")])

    command.params[2:2] = [flag for flag in fit_flags(families) if flag.name not in ("k", "start")]


def _figures(trial: Mapping[str, object]) -> str:
    return "  ".join(
        f"{name.replace('_', ' ')} {value:<9.4g}" for name, value in trial.items() if name != "k"
    )


for _name, _families in commands().items():
    if _tuned := [family for family in _families if family.tuning]:
        (_on_held_out if _tuned[0].tuning == "holdout" else _by_stability)(_name, _tuned)
