"""What a job sees of its ranks, cores and network, and what is amiss there."""

import dataclasses
import json
import math
import os
import socket
from typing import TypedDict

from threadpoolctl import threadpool_info

from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.grid.cores import allowed_cores, cores_for
from gridfactor.grid.group import Comm, Group
from gridfactor.io.root import check_output, write_file
from gridfactor.jobs import rates
from gridfactor.jobs.session import session


class _Rank(TypedDict):
    host: str
    allowed_cores: list[int]
    all_cores: int
    share: float
    threads: int
    memory: float


class Host(TypedDict):
    """What the job has of one host."""

    name: str
    ranks: int
    cores: float
    threads: list[int]
    memory: int
    all_cores: int


class _Speed(TypedDict, total=False):
    latency: float
    bandwidth: float
    bandwidth_within_hosts: float
    core: dict[str, float]


class Report(_Speed):
    """What `doctor` has found."""

    mpi: str | None
    srun_plugin: str | None
    blas: str
    ranks: int
    hosts: list[Host]
    allowed_cores: list[list[int]]
    warnings: list[str]


def _network(world: Group) -> _Speed:
    found = _Speed(latency=rates.latency(world), bandwidth=rates.bandwidth(world))
    within = rates.bandwidth_within_hosts(world) if world.hosts().any() else found["bandwidth"]
    return found | _Speed(bandwidth_within_hosts=within) if math.isfinite(within) else found


def _host(ranks: list[_Rank]) -> Host:
    return {
        "name": ranks[0]["host"],
        "ranks": len(ranks),
        "cores": round(sum(rank["share"] for rank in ranks), 2),
        "threads": [rank["threads"] for rank in ranks],
        "memory": round(sum(rank["memory"] for rank in ranks)),
        "all_cores": ranks[0]["all_cores"],
    }


def _warnings(hosts: list[Host], ranks: list[_Rank]) -> list[str]:
    found = []
    spread = len(ranks) > 1
    for host in hosts:
        threads = sum(host["threads"])
        cores = host["cores"]
        name = host["name"]
        mine = [rank for rank in ranks if rank["host"] == name]
        if any(rank["threads"] > rank["share"] for rank in mine):
            found.append(
                f"{name} is oversubscribed: {threads} threads on {cores:g} cores. Start fewer "
                "ranks or threads there, or ask for more cores"
            )
        elif spread and "SLURM_JOB_ID" not in os.environ and 2 * cores <= host["all_cores"]:
            found.append(
                f"the ranks on {name} may use only {cores:g} of its {host['all_cores']} cores. If "
                "the launcher has bound them, give it --bind-to none"
            )
    if len(hosts) > 1 and launch.is_wheel():
        found.append(
            "the MPI library is the Python environment's own, which may not know this network. "
            "For the cluster's: pip uninstall mpich"
        )
    return found


def examine(comm: Comm, threads: int | None, output: str | None = None) -> Report:
    """The report. Given an `output`, it has the cores' speed too, and goes there. Collective."""
    if output:
        check_output(Group(comm), output)
    try:
        library = launch.library()
    except InputError:
        library = None
    with session(comm, threads) as (world, pool):
        mine: _Rank = {
            "host": socket.gethostname(),
            "allowed_cores": allowed_cores(),
            "all_cores": os.cpu_count() or 1,
            "share": cores_for(world),
            "threads": pool.size,
            "memory": pool.memory,
        }
        ranks = world.share(mine)
        speed = _network(world) if world.size > 1 else _Speed()
        if output:
            speed["core"] = dataclasses.asdict(rates.of_cores(world, pool))
    names = dict.fromkeys(rank["host"] for rank in ranks)
    hosts = [_host([rank for rank in ranks if rank["host"] == name]) for name in names]
    blas = [
        " ".join(filter(None, map(library_pool.get, ("internal_api", "version", "architecture"))))
        for library_pool in threadpool_info()
        if library_pool["user_api"] == "blas"
    ]
    report: Report = {
        "mpi": library,
        "srun_plugin": launch.srun_plugin() if library else None,
        "blas": ", ".join(dict.fromkeys(blas)),
        "ranks": world.size,
        "hosts": hosts,
        "allowed_cores": [rank["allowed_cores"] for rank in ranks],
        **speed,
        "warnings": _warnings(hosts, ranks),
    }
    if output:
        text = json.dumps(report, indent=2) + "\n"
        write_file(Group(comm), output, lambda file: file.write(text.encode()))
    return report
