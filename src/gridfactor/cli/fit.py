"""The commands that fit a model: one for each family's, and `run`."""

import contextlib

import click

from gridfactor.cli.flags import Given, as_flag, as_json, fit_flags
from gridfactor.cli.output import print_summary
from gridfactor.cli.progress import Progress
from gridfactor.errors import InputError
from gridfactor.families import FAMILIES, Family, commands, configure, select
from gridfactor.grid import alarm, launch
from gridfactor.jobs.config import read_config
from gridfactor.options.declaring import Option
from gridfactor.options.kinds import TEXT, converted


def _fit(family: Family, source: str, output: str, as_json: bool, graph: str | None) -> None:
    if family.checkpoint is not None:
        alarm.listen()  # before the slow imports, during which a signal would end the job
    comm = launch.connect()
    from gridfactor.jobs.fit import fit_to_file

    speaker = comm is None or comm.Get_rank() == 0
    with Progress(family.most_iterations, speaker).watching() as watchers:
        summary = fit_to_file(family, source, output, comm, watchers, graph)
    if speaker:
        print_summary(summary, as_json)
    if speaker and "leaves" in summary and not as_json:
        from gridfactor.analysis import tree
        from gridfactor.io.store.model_file import load

        click.echo("\n" + tree.drawn(tree.nodes(load(output), 8)))


def _command(name: str, families: list[type[Family]]) -> click.Command:
    has_graph = families[0].inputs.has_second_graph

    @click.command(name, help=families[0].help)
    @click.argument("source", metavar="FEATURES" if has_graph else "INPUT")
    @click.option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
    @as_json
    def command(
        source: str, output: str, as_json: bool, graph: str | None = None, **given: Given
    ) -> None:
        _fit(configure(name, given, as_flag), source, output, as_json, graph)

    command.params[2:2] = fit_flags(families)
    command.params[1:1] = [click.Argument(["graph"])] if has_graph else []
    return command


@click.command()
@click.argument("config")
@click.option("--input", "source", metavar="FILE", help="The input, in place of the file's.")
@click.option("--graph", metavar="FILE", help="jointnmf's graph, in place of the file's.")
@click.option("-o", "--output", metavar="FILE", help="The model file, in place of the file's.")
@as_json
def run(config: str, source: str | None, output: str | None, as_json: bool, **given: Given) -> None:
    """Fit the model that a TOML file describes.

    CONFIG gives `model` (a command such as als), `input`, `output`, for jointnmf `graph`, and any
    options of that command. Paths start from the current folder. Flags override the file.

    \b
    Examples:
      srun gridfactor run job.toml
      gridfactor run job.toml -k 128 -o wider.h5
    """
    given |= {"input": source, "output": output}
    flags = {name: value for name, value in given.items() if value is not None}
    with contextlib.suppress(InputError):  # reported below, once all ranks can hear of it
        if "checkpoint" in read_config(config) | flags:
            alarm.listen()
    from gridfactor.grid.group import Group
    from gridfactor.io.outputs import check_writable

    def taken(key: str) -> str:
        if key not in table:
            raise InputError(f"{config} does not give {key!r}")
        return converted(f"{config}: {key}", TEXT, table.pop(key))

    def spell(option: Option) -> str:
        return option.flag if option.name in flags else f"{option.name} (in {config})"

    with (world := Group(launch.connect())).agree():
        table = read_config(config) | flags
        model, source, output = map(taken, ("model", "input", "output"))
        graph = taken("graph") if select(model, table).inputs.has_second_graph else None
        if world.rank == 0:
            check_writable(output, [config])
    _fit(configure(model, table, spell), source, output, as_json, graph)


run.params += fit_flags(FAMILIES, hidden=True)
COMMANDS = [*(_command(name, families) for name, families in commands().items()), run]
