"""The limits that Linux control groups, of version 1 or 2, put on this process and its kin."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def _lines(name: str) -> list[str]:
    try:
        return (_ROOT / "proc/self" / name).read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and the groups above it, each of whose limits holds."""
    groups: dict[str, PurePosixPath] = {}
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    for line in _lines("mountinfo"):
        fields = line.split(" ")
        top, mount_point = fields[3:5]  # a container sees only the groups from `top` down
        kind, _, options = fields[-3:]
        if kind not in groups or (kind == "cgroup" and controller not in options.split(",")):
            continue
        for group in (groups[kind], *groups[kind].parents):
            if group.is_relative_to(top):
                yield _ROOT / mount_point.lstrip("/") / group.relative_to(top)


def _limits(controller: str, *versions: tuple[str, ...]) -> Iterator[list[int]]:
    """The numbers in each version's files, for every group that sets a limit there."""
    for folder in _folders(controller):
        for files in versions:
            with contextlib.suppress(OSError, ValueError):  # no limit is "max" in version 2
                words = " ".join((folder / name).read_text() for name in files).split()
                if min(numbers := [int(word) for word in words]) > 0:  # and -1 in version 1
                    yield numbers


def cores() -> float:
    """The cores' worth of time that is allowed."""
    limits = _limits("cpu", ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min((quota / period for quota, period in limits), default=math.inf)


def memory() -> float:
    """The bytes that are allowed."""
    limits = _limits("memory", ("memory.max",), ("memory.limit_in_bytes",))
    return min((limit for (limit,) in limits), default=math.inf)
