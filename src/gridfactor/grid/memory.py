"""Refusing, before it starts, a job that cannot fit in memory."""

import ctypes
import os

from gridfactor.errors import InputError
from gridfactor.grid import cgroup, ulimit

BYTES_PER_ENTRY = 20  # at least, while a sparse matrix is laid out


def allowance(ranks_on_host: int) -> float:
    """The bytes that this rank may use: its share of the host or container, within its own cap."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(min(total, cgroup.memory()) / ranks_on_host, ulimit.cap())


def require(needed: float, allowed: float, what: str, gpu: str = "") -> None:
    """Refuse a job whose least need on this rank is more than is allowed."""
    if needed > allowed:
        where = f" free on its {gpu}" if gpu else ""
        more = "GPUs" if gpu else "nodes"
        raise InputError(
            f"{what} needs at least {needed / 1e9:,.1f} GB in each rank, which has "
            f"{allowed / 1e9:,.1f} GB{where}. Use more {more}, a smaller k, or fewer entries"
        )


def give_back(freed: int) -> None:
    """Return freed memory to the system, if it is much. glibc keeps what came in small pieces."""
    if freed > 1 << 27 and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
