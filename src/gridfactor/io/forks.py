"""Polars' threads do not survive a fork, and work that is given to them then waits for ever."""

import contextlib
import os
import sys
from pathlib import Path

from gridfactor.errors import InputError

_were_started = False
_are_lost = False


def _before_fork() -> None:
    global _were_started
    if "polars" in sys.modules and not _were_started:
        for name in Path("/proc/self/task").glob("*/comm"):
            with contextlib.suppress(OSError):  # the thread has just ended
                _were_started |= name.read_text().startswith(("polars-0", "async-executor"))


def _in_child() -> None:
    global _are_lost
    _are_lost = _were_started


os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def require_polars(task: str) -> None:
    """Refuse a task that would never end."""
    if _are_lost:
        raise InputError(
            f"{task} needs polars' threads, which this forked process has lost. Start it with "
            "multiprocessing's spawn or forkserver"
        )
