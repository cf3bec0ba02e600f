"""What a job sees of its ranks, cores and network, and what is amiss there."""

import os
import socket
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.grid.cores import allowed_cores, cores_for
from gridfactor.grid.group import Group
from gridfactor.jobs.session import session

_PANEL = 1 << 24  # bytes that are exchanged to measure the bandwidth


def _timed(world: Group, exchange: Callable[[], object]) -> float:
    """The median seconds of an exchange, on the slowest rank, over about a third of a second."""
    times: list[float] = []
    while not world.any(len(times) > 500 or (len(times) > 3 and sum(times[1:]) > 0.3)):
        began = time.perf_counter()
        exchange()
        times.append(time.perf_counter() - began)
    return world.max(statistics.median(times[1:]))


def _network(world: Group) -> dict[str, float]:
    """The rates that `plan` takes, from the exchanges that a fit makes."""
    counts = np.full(world.size, _PANEL // (4 * world.size))
    owned, panel = np.zeros(counts[0], np.float32), np.zeros(counts.sum(), np.float32)

    def there_and_back() -> None:
        world.allgather_into(owned, counts, panel)
        world.reduce_scatter(panel, counts, owned)

    return {
        "latency": _timed(world, lambda: world.sum(0)),
        "bandwidth": 2 * (panel.nbytes - owned.nbytes) / _timed(world, there_and_back),
    }


def _host(ranks: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "name": ranks[0]["host"],
        "ranks": len(ranks),
        "cores": round(sum(rank["share"] for rank in ranks), 2),
        "threads": [rank["threads"] for rank in ranks],
        "memory": round(sum(rank["memory"] for rank in ranks)),
        "all_cores": ranks[0]["all_cores"],
    }


def _warnings(hosts: list[dict[str, Any]], ranks: list[dict[str, Any]]) -> list[str]:
    found, spread = [], len(ranks) > 1
    for host in hosts:
        threads, cores, name = sum(host["threads"]), host["cores"], host["name"]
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


def examine(comm: Any, threads: int | None) -> dict[str, Any]:
    """The report. Collective."""
    try:
        library = launch.library()
    except InputError:
        library = None
    with session(comm, threads) as (world, team):
        mine = {
            "host": socket.gethostname(),
            "allowed_cores": allowed_cores(),
            "all_cores": os.cpu_count(),
            "share": cores_for(world),
            "threads": team.size,
            "memory": team.memory,
        }
        ranks, network = world.share(mine), _network(world) if world.size > 1 else {}
    names = dict.fromkeys(rank["host"] for rank in ranks)
    hosts = [_host([rank for rank in ranks if rank["host"] == name]) for name in names]
    blas = [
        " ".join(filter(None, map(pool.get, ("internal_api", "version", "architecture"))))
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return {
        "mpi": library,
        "srun_plugin": library and launch.srun_plugin(),
        "blas": ", ".join(dict.fromkeys(blas)),
        "ranks": world.size,
        "hosts": hosts,
        "allowed_cores": [rank["allowed_cores"] for rank in ranks],
        **network,
        "warnings": _warnings(hosts, ranks),
    }
