"""Working within `ulimit -v` and `ulimit -d`, which count memory that is reserved but unused.

Native libraries abort where a reservation fails, so the need is judged before they are loaded.
"""

import contextlib
import ctypes
import math
import operator
import os
import resource
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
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
    _Limit("-v", kind=resource.RLIMIT_AS, least=900_000 << 10, field="VmPeak"),
    _Limit("-d", kind=resource.RLIMIT_DATA, least=450_000 << 10, field="VmData"),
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


def _exit_on_abort(line: str) -> None:
    """Where a native library aborts, print `line` and exit with status 1."""
    # abort() never returns to the interpreter, so a handler of the signal module would not run.
    # There may be no memory for a Python frame either, so built-ins alone take the steps.
    steps: list[Callable[[], int]] = [
        partial(os.write, 2, f"{line}\n".encode()),
        partial(os._exit, 1),
    ]
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(partial(sum, map(operator.call, steps)))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(handler))  # C holds it from now on
    ctypes.CDLL(None).signal(signal.SIGABRT, handler)


def prepare(last_words: str) -> None:
    """Make a whole process frugal under its limits, or refuse them. For the command line only.

    If a library runs out all the same, it prints `last_words` and the limits instead of aborting.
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
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)  # glibc would reserve 64 MB for each thread
    # Polars' allocator would start threads of its own, and complain without end if it cannot.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:false")
    _exit_on_abort(f"{last_words} under {' and '.join(map(str, limits))}")
