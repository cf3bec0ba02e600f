"""Each rank's share of its host's cores."""

import math
import os
from collections import Counter

import numpy as np

from gridfactor.grid import cgroup, launchers, ulimit
from gridfactor.grid.group import Group


def _slurm_cores(ranks: int, ranks_on_host: int) -> float:
    """The cores that Slurm means for this rank, which it need not have bound to them."""
    cores = float(os.environ.get("SLURM_CPUS_ON_NODE", math.inf)) / ranks_on_host
    # A lone process in a batch script or a shell may use the cores of all its node's tasks.
    if "SLURM_CPUS_PER_TASK" in os.environ and (ranks > 1 or launchers.detect().launcher):
        return min(cores, int(os.environ["SLURM_CPUS_PER_TASK"]))
    return cores


def allowed_cores() -> list[int]:
    """The cores that this process may run on."""
    return sorted(getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0))


def cores_for(world: Group) -> float:
    """This rank's share of the cores that the job was given on its host. Collective."""
    mine = allowed_cores()
    with world.split(None) as host:
        claims = Counter(host.allgather(np.array(mine, np.int64)).tolist())
        share = min(
            sum(1 / claims[core] for core in mine),
            cgroup.cores() / host.size,
            _slurm_cores(world.size, host.size),
        )
    return share + 1e-6


def fair_share(world: Group) -> int:
    """How many threads this rank should run. Collective."""
    # Half of what a ulimit leaves is kept for the data.
    return max(1, int(min(cores_for(world), ulimit.most_threads() / 2)))
