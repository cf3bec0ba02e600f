"""Timing the cores and the network, with the kernels and exchanges that a fit uses."""

import math
import statistics
import time
from collections.abc import Callable

import numpy as np

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.sparse import Part
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.grid.machine import GATHERED_LINES, Core
from gridfactor.kernels.arrays import LINE, Array

_EXCHANGED = 1 << 23  # bytes
_SMALL = 1 << 22  # bytes that the cache holds
_LARGE = 1 << 28  # bytes that it does not
_WIDTH = GATHERED_LINES * LINE // 4
_ROW_LENGTH = 64


def _timed(world: Group, work: Callable[[], object]) -> float:
    """The median seconds of some work, on the slowest rank, over about a third of a second."""
    times: list[float] = []
    while not world.any(len(times) > 500 or (len(times) > 3 and sum(times[1:]) > 0.3)):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return world.max(statistics.median(times[1:]))


def bandwidth(world: Group) -> float:
    """The bytes that a rank receives in a second while all send to another host, or else rank.

    Collective.
    """
    hosts = world.hosts()
    ring = np.argsort(hosts, kind="stable")
    step = np.bincount(hosts).max() if hosts.any() else 1
    place = int(np.flatnonzero(ring == world.rank)[0])
    sent, received = np.ones((2, _EXCHANGED), np.uint8)
    sent_counts, received_counts = np.zeros((2, world.size), np.int64)
    sent_counts[ring[(place + step) % world.size]] = _EXCHANGED
    received_counts[ring[(place - step) % world.size]] = _EXCHANGED

    def pass_on() -> None:
        with world.swapping(sent, sent_counts, received, received_counts):
            pass

    return _EXCHANGED / _timed(world, pass_on)


def bandwidth_within_hosts(world: Group) -> float:
    """The least `bandwidth` among the ranks of a host, or infinity if each is alone. Collective."""
    with world.split(None) as host:
        return world.min(bandwidth(host) if host.size > 1 else math.inf)


def latency(world: Group) -> float:
    """The seconds of the least allreduce. Collective."""
    return _timed(world, lambda: world.sum(0))


def _ones(cpu: Cpu, size: float, width: int = _WIDTH) -> Array:
    """Rows that take so many bytes."""
    rows = cpu.zeros(int(size) // (4 * width), width, np.float32)
    rows[:] = 1
    return rows


def _multiply_adds(world: Group, cpu: Cpu) -> float:
    a = _ones(cpu, cpu.pool.size << 23, 1024)
    panel = _ones(cpu, 1024 * 4 * _WIDTH)
    out = cpu.zeros(len(a), _WIDTH, np.float32)
    return a.size * _WIDTH / _timed(world, lambda: cpu.dense_product(a, False, panel, out, _WIDTH))


def _streamed(world: Group, cpu: Cpu, large: Array) -> float:
    x, out = np.split(large[: len(large) // 2 * 2], 2)
    runs = [(1.0, x[lo:hi], 1.0, out[lo:hi]) for lo, hi in cpu.pool.spans(len(x), _WIDTH)]
    return 3 * x.nbytes / _timed(world, lambda: cpu.pool.map(cpu.add_multiple, runs))


def _entries(world: Group, cpu: Cpu, panel: Array) -> float:
    count = cpu.pool.size << 20
    indptr = np.arange(0, count + 1, _ROW_LENGTH)
    indices = np.random.default_rng(0).integers(len(panel), size=count, dtype=np.int32)
    out = cpu.zeros(len(indptr) - 1, _WIDTH, np.float32)
    block = cpu.hold(
        (indptr, indices, np.ones(count, np.float32)), (len(out), len(panel)), len(panel)
    )
    return count / _timed(
        world, lambda: block.multiply(Part.ALL, Part.ALL, panel, out, False, None)
    )


def of_cores(world: Group, pool: ThreadPool) -> Core:
    """With every thread of every rank at work, since they share the memory's speed. Collective."""
    cpu = Cpu(pool)
    large = _ones(cpu, min(_LARGE, pool.memory / 4))
    return Core(
        multiply_adds=world.min(_multiply_adds(world, cpu) / pool.size),
        streamed=world.min(_streamed(world, cpu, large) / pool.size),
        entries_in_cache=world.min(_entries(world, cpu, _ones(cpu, _SMALL)) / pool.size),
        entries_in_memory=world.min(_entries(world, cpu, large) / pool.size),
    )
