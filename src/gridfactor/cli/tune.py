"""The `tune` commands."""

import json
from pathlib import Path
from typing import Any

import click

from gridfactor.cli.flags import as_json, fit_flags
from gridfactor.cli.output import print_lines
from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.jobs.options import ALS, SEARCHED, resolve_search


@click.group()
def tune() -> None:
    """Search for a model's best options.

    \b
    Example:
      gridfactor tune als plays.csv -k 32,64 -o best.toml
    """


def _describe(trial: dict[str, Any]) -> str:
    values = "  ".join(f"{name} {trial[name]:g}" for name in SEARCHED if name in trial)
    return f"{values}  {trial['metric']} {trial['score']:.4f}"


@tune.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "-o", "--output", metavar="FILE", help="A TOML file to write the winner to, for `run`."
)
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
    if output is not None and not output.endswith(".toml"):
        raise InputError(f"tune writes options and not a model, so name {output} .toml")
    comm = launch.connect()
    from gridfactor.grid.group import Group
    from gridfactor.jobs import config, tune
    from gridfactor.jobs.fit import check_output

    world = Group(comm)
    if output is not None:
        check_output(world, output, source)
    found = tune.tune(
        source,
        options,
        lists,
        comm,
        lambda trial: click.echo(_describe(trial), err=True) if world.rank == 0 else None,
    )
    passing = "holdout", "holdout_by", "time_column", "grid", "threads"
    winner = {
        name: found.get(name, options[name])
        for name in options
        if name not in passing and (name in found or given[name] is not None)
    }
    if output is not None:
        paths = {"model": "als", "input": source, "output": str(Path(output).with_suffix(".h5"))}
        config.write_config(
            world, output, paths | winner, f"Held-out {found['metric']}: {found['score']:.4f}"
        )
    if as_json:
        return click.echo(json.dumps(winner | found))
    return print_lines(
        {"best": _describe(found), "trials": len(found["trials"])}
        | ({"file": output} if output else {})
    )


als.params[2:2] = fit_flags(ALS)
