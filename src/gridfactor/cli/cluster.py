"""The commands for before a large fit: `doctor` and `plan`."""

import json
import re
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from gridfactor.cli.flags import Given, as_flag, as_json, checked, fit_flags, threads_flag
from gridfactor.cli.output import print_columns, print_lines
from gridfactor.errors import InputError
from gridfactor.families import FAMILIES, configure
from gridfactor.grid import launch
from gridfactor.jobs.summary import counted, matrix_line, ranks_line, size
from gridfactor.options.kinds import GRID, Kind, choice, converted, integer, pair, real, require

if TYPE_CHECKING:
    from gridfactor.io.store.summary import Summary
    from gridfactor.jobs.plan import Cluster, Plan


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Time the cores too, and write it all for plan --machine.",
)
@threads_flag
@click.option(
    "--srun-plugin", is_flag=True, help="Print only the --mpi that srun needs for this MPI."
)
@as_json
def doctor(output: str | None, threads: int | None, srun_plugin: bool, as_json: bool) -> None:
    """Show the MPI library, hosts, cores, threads and BLAS that a fit would get; time the network.

    Start it just as you would start the fit.

    \b
    Example:
      mpiexec -n 4 gridfactor doctor -o machine.json
    """
    if srun_plugin:
        return click.echo(launch.srun_plugin())
    comm = launch.connect()
    from gridfactor.jobs.doctor import examine

    found = examine(comm, threads, output)
    if as_json:
        return click.echo(json.dumps(found))
    mpi = f"{found['mpi']} (for srun: --mpi={found['srun_plugin']})" if found["mpi"] else "none"
    lines = [("MPI", mpi), ("BLAS", found["blas"])]
    lines += [("ranks", f"{found['ranks']} on {counted(len(found['hosts']), 'host')}")]
    for host in found["hosts"]:
        each = " or ".join(map(str, sorted(set(host["threads"]))))
        has = f"cores {host['cores']:g}, threads in a rank {each}, memory {size(host['memory'])}"
        lines += [("host", f"{host['name']}: ranks {host['ranks']}, {has}")]
    if "latency" in found:
        lines += [("latency", f"{found['latency'] * 1e6:.3g} µs for the least allreduce")]
        lines += [("bandwidth", f"{found['bandwidth'] / 1e9:.3g} GB/s for each rank")]
    if "core" in found:
        speed = "{:.3g} G multiply-adds and {:.3g} GB in a second".format(
            found["core"]["multiply_adds"] / 1e9, found["core"]["streamed"] / 1e9
        )
        lines += [("a core", speed)]
    return print_columns([*lines, *(("warning", text) for text in found["warnings"])])


def _bytes(value: object) -> float:
    match = re.fullmatch(r"(.*?) ?(?:([MGT])(i?)B?)?", str(value), re.IGNORECASE)
    assert match is not None
    require(
        bool(match[2]) or float(str(value)) < 16_000, value
    )  # to Slurm a bare number is megabytes
    power = 2 + "MGT".index((match[2] or "G").upper())
    return float(real(0, above=True).convert(match[1]) * (1024 if match[3] else 1000) ** power)


def _count(value: object) -> int:
    return int(real(1, 2.0**62).convert(str(value).replace(",", "")))


def _print_plan(made: Plan) -> None:
    node = made["node"]
    network = made["network"]
    seconds = "{seconds_per_iteration:.2g} s"
    cores = counted(node["cores"], "core")
    ranks = counted(node["ranks"], "rank")
    job: Summary = {"ranks": made["ranks"], "threads": made["threads"], "grid": made["grid"]}
    panels = (
        f"{size(panel)} of {size(factor)}"
        for panel, factor in zip(made["panel_bytes"], made["factor_bytes"], strict=True)
    )
    lines = {
        "projection": f"{made['model']}, k = {made['k']}; estimated, not measured",
        "matrix": matrix_line({"shape": made["shape"], "entries": made["entries"]}),
        "node": f"{cores}, {size(node['memory'])}, {ranks}",
        "network": f"{size(network['bandwidth'])}/s for each rank between hosts, "
        f"{1e6 * network['latency']:.3g} µs; {'measured' if network['measured'] else 'supposed'}",
        "fewest nodes": made["fewest_nodes"] or "none has room for so many ranks",
        "layout": f"{counted(made['nodes'], 'node')}; {ranks_line(job)}",
        "memory": f"{size(made['memory_per_rank'])} a rank"
        + ("" if made["fits"] else ", too much"),
        "its block": size(made["block_bytes"]),
        "its panels": ", and ".join(panels),
        "exchanged": f"{size(made['bytes_per_iteration'])} a rank in each iteration",
        "between hosts": f"{size(made['bytes_between_hosts'])} in all, in each iteration",
        "iteration": (seconds + ", with {exchange_seconds:.2g} s of exchanges").format(**made),
    }
    if made["partitioned"]:
        lines["owners"] = "chosen by locality"
    for other in made["larger"]:
        text = "{grid}, {memory} a rank, " + seconds + " with owners at random"
        lines[f"on {other['nodes']} nodes"] = text.format(
            **other, memory=size(other["memory_per_rank"])
        )
    print_lines(lines)


def _cluster(machine: str | None, bandwidth: float | None, latency: float | None) -> Cluster:
    """The nodes that `doctor` has examined or else this machine, with any other network."""
    from gridfactor.grid import memory
    from gridfactor.grid.cores import allowed_cores
    from gridfactor.jobs.plan import Cluster

    if machine is not None:
        cluster = Cluster.examined(machine)
    else:
        cluster = Cluster(len(allowed_cores()), memory.allowance(1))
    network = cluster.network
    if bandwidth is not None:
        network = replace(network, between_hosts=bandwidth * 1e9)
        cluster = replace(cluster, is_link_measured=False)
    if latency is not None:
        network = replace(network, latency=latency / 1e6)
    return replace(cluster, network=network)


_PLANNED = choice(*dict.fromkeys(family.command for family in FAMILIES if family.can_be_planned))


@click.command()
@click.argument("source", metavar="[INPUT]", required=False)
@checked("--model", _PLANNED, "als", "The command that will be run.")
@click.option("--shape", metavar="MxN", help="The matrix's size, in place of INPUT.")
@checked(
    "--entries",
    Kind("a count, such as 5e9", "N", _count),
    None,
    "Its entries, or a graph's edges. Without this it is dense.",
)
@click.option("-k", metavar="N", help="Width of the factors.  [default: the model's]")
@click.option("--machine", metavar="FILE", help="The nodes and their speed, from doctor -o.")
@checked("--cores", integer(1, 4096), None, "A node's cores.  [default: this machine's]")
@checked(
    "--memory",
    Kind("a size, such as 256G", "GB", _bytes),
    None,
    "A node's memory.  [default: this machine's]",
)
@checked("--nodes", integer(1, 10**5), None, "Nodes in the job.  [default: the fewest that fit]")
@checked("--ranks", integer(1, 10**6), None, "Ranks in the job.  [default: by the nodes]")
@checked(
    "--ranks-per-node",
    integer(1, 4096),
    None,
    "[default: as in --machine, or one for each 16 cores]",
)
@checked(
    "--bandwidth", real(0, above=True), None, "GB/s for each rank between hosts.  [default: 3]"
)
@checked("--latency", real(0), None, "Microseconds of an allreduce.  [default: 10]")
@as_json
def plan(
    source: str | None,
    model: str,
    entries: int | None,
    machine: str | None,
    cores: int | None,
    memory: float | None,
    nodes: int | None,
    ranks: int | None,
    ranks_per_node: int | None,
    bandwidth: float | None,
    latency: float | None,
    as_json: bool,
    **given: Given,
) -> None:
    """Project a fit's grid, memory, exchanges and time, and find the fewest nodes that hold it.

    The fit's own flags apply too, such as --solver, --feedback, --dtype, --grid and --threads.
    Flags override what --machine says.

    \b
    Examples:
      gridfactor plan ratings.csv -k 64 --ranks 4
      gridfactor plan --shape 100000000x5000000 --entries 5e9 -k 64 --cores 64 --memory 256G
    """
    from gridfactor.jobs import plan

    usual = _cluster(machine, bandwidth, latency)
    cluster = replace(
        usual,
        cores=cores or usual.cores,
        memory=memory or usual.memory,
        nodes=nodes,
        ranks=ranks,
        ranks_per_node=ranks_per_node,
    )
    if given["device"] == "cuda":
        raise InputError("plan projects only fits on the device cpu")
    if (source is None and given["shape"] is None) or (source is not None and entries):
        raise InputError("give either INPUT, or --shape and --entries")
    matrix = source or (pair(converted("--shape", GRID, given.pop("shape"))), entries)
    made = plan.plan(configure(model, given, as_flag), matrix, cluster)
    return click.echo(json.dumps(made)) if as_json else _print_plan(made)


plan.params += [
    flag for flag in fit_flags(FAMILIES, hidden=True) if flag.name not in ("k", "shape")
]
