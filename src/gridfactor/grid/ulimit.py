"""Working within `ulimit -v` and `ulimit -d`, which count memory that is reserved but unused.

Native libraries abort where a reservation fails, so the need is judged before they are loaded.
"""

import contextlib
import ctypes
import math
import os
import resource
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gridfactor.errors import InputError

_M_ARENA_MAX = -8  # glibc's number for that parameter of mallopt
_THREAD = 56 << 20  # BLAS's buffer, and the stacks and heaps of a thread of ours and of polars'


@dataclass(frozen=True)
class _Limit:
    flag: str
    kind: int
    least: int  # bytes for the libraries, MPI and the compiler, on one thread
    field: str  # where /proc/self/status has the use

    @property
    def allowed(self) -> int:
        return resource.getrlimit(self.kind)[0]

    def __str__(self) -> str:
        return f"ulimit {self.flag} {self.allowed // 1024}"


_LIMITS = (
    _Limit("-v", resource.RLIMIT_AS, 900_000 << 10, "VmPeak"),
    _Limit("-d", resource.RLIMIT_DATA, 450_000 << 10, "VmData"),
)


def _in_force() -> Iterator[_Limit]:
    return (limit for limit in _LIMITS if limit.allowed != resource.RLIM_INFINITY)


def cap() -> float:
    """The bytes that this process may reserve."""
    return min((limit.allowed for limit in _in_force()), default=math.inf)


def most_threads() -> float:
    """How many threads there is room for, with no data."""
    room = min((limit.allowed - limit.least for limit in _in_force()), default=math.inf)
    return 1 + max(room, 0) / _THREAD


def require_threads(threads: int) -> None:
    """Refuse more threads than there is room for."""
    if threads > most_threads():
        raise InputError(
            f"{' and '.join(map(str, _in_force()))} leaves room for {int(most_threads())} of the "
            f"{threads} threads. Raise it, or use fewer threads"
        )


def reached() -> str | None:
    """The limit that this process has come close to, if any. It explains any failure."""
    for limit in _in_force():
        with contextlib.suppress(OSError, IndexError):
            status = Path("/proc/self/status").read_text()
            used = 1024 * int(status.split(f"{limit.field}:")[1].split()[0])
            if used > limit.allowed - (256 << 20):  # the largest library is mapped in one piece
                return str(limit)
    return None


def prepare(last_words: str) -> None:
    """Make a whole process frugal under its limits, or refuse them. For the command line only.

    If a library aborts all the same, print `last_words` with the limit, and exit with status 1.
    """
    limits = list(_in_force())
    for limit in limits:
        if limit.allowed < limit.least:
            raise InputError(
                f"{limit} is too low to load the libraries. Raise it to at least "
                f"{limit.least // 1024}, plus what the data needs"
            )
    if not limits:
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):  # glibc would reserve 64 MB for each thread
        libc.mallopt(_M_ARENA_MAX, 1)
    line = f"{last_words} under {' and '.join(map(str, limits))}\n".encode()

    # abort() never returns to the interpreter, so a handler of the signal module would not run.
    @ctypes.CFUNCTYPE(None, ctypes.c_int)
    def leave(_number: int) -> None:
        os.write(2, line)
        os._exit(1)

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(leave))  # C holds it from now on
    libc.signal(signal.SIGABRT, leave)
