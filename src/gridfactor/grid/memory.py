"""Refusing, before it starts, a job that cannot fit in memory."""

import contextlib
import ctypes
import os
import resource
from pathlib import Path

from gridfactor.errors import InputError

BYTES_PER_ENTRY = 20  # at least, while a sparse matrix is laid out


def allowance(ranks_on_host: int) -> float:
    """The bytes that this rank may use: its share of the host or container, within its own cap."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, IndexError):
        group = Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
        for folder in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):
                total = min(total, int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([total / ranks_on_host, *(cap for cap in caps if cap != resource.RLIM_INFINITY)])


def require(needed: float, allowed: float, what: str) -> None:
    """Refuse a job whose least need on this rank is more than is allowed."""
    if needed > allowed:
        raise InputError(
            f"{what} needs at least {needed / 1e9:,.1f} GB in each rank, which has "
            f"{allowed / 1e9:,.1f} GB. Use more nodes, a smaller k, or fewer entries"
        )


def give_back(freed: int) -> None:
    """Return freed memory to the system, if it is much. glibc keeps what came in small pieces."""
    if freed > 1 << 27 and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
