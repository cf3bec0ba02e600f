"""The ranks and threads that a job runs on."""

import contextlib
import os
import sys
from collections.abc import Iterator

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.grid import ulimit
from gridfactor.grid.cores import allowed_cores, fair_share
from gridfactor.grid.group import Comm, Group
from gridfactor.grid.memory import allowance


@contextlib.contextmanager
def session(comm: Comm, threads: int | None) -> Iterator[tuple[Group, ThreadPool]]:
    """The ranks of `comm`, each with `threads` or its share of the cores. Collective."""
    world = Group(comm)
    share = fair_share(world)
    with world.split(None) as host:
        memory = allowance(host.size)
    with world.agree():
        ulimit.require_threads(threads or share)
    is_limited = threads or world.size > 1 or share < len(allowed_cores())
    if is_limited and "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads or share))  # read once, on import
    # Numbers that overflow are reported once, from the objective.
    with ThreadPool.open(threads or share, memory) as pool, np.errstate(all="ignore"):
        yield world, pool
