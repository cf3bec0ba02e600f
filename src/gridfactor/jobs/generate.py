"""Writing test data. Each function is collective, and returns the size of what it wrote."""

import os
from collections.abc import Callable

from gridfactor.errors import InputError
from gridfactor.grid.group import Comm
from gridfactor.io.generate import Planted, write_low_rank, write_planted
from gridfactor.io.outputs import check_writable
from gridfactor.io.store.summary import Summary
from gridfactor.jobs.session import session


def _planted(comm: Comm, output: str, labels: str | None, plant: Callable[[], Planted]) -> Summary:
    with session(comm, None) as (world, pool):
        with world.agree():
            if output.endswith((".mtx", ".npy", ".npz", ".h5", ".parquet")):
                raise InputError(f"entries are written as text, so name {output} .csv or .tsv")
            if labels is not None and os.path.realpath(labels) == os.path.realpath(output):
                raise InputError("the labels and the entries need different files")
            for path in filter(None, (output, labels)) if world.rank == 0 else ():
                check_writable(path)
        data = plant()
        write_planted(world, pool, data, output, labels)
    return {"shape": [data.rows, data.columns], "entries": data.entries}


def ratings(
    comm: Comm,
    output: str,
    users: int,
    items: int,
    entries: int | None,
    groups: int,
    mixing: float,
    labels: str | None = None,
    seed: int = 0,
) -> Summary:
    """Power-law ratings with taste groups."""
    entries = entries or users * min(30, max(1, items // 4))
    return _planted(
        comm,
        output,
        labels,
        lambda: Planted(users, items, entries, groups, 1 - mixing, seed, False),
    )


def graph(
    comm: Comm,
    output: str,
    vertices: int,
    edges: int | None,
    groups: int,
    mixing: float,
    labels: str | None = None,
    seed: int = 0,
) -> Summary:
    """A graph with planted communities."""
    edges = edges or vertices * min(10, max(1, vertices // 4))
    return _planted(
        comm,
        output,
        labels,
        lambda: Planted(vertices, vertices, edges, groups, 1 - mixing, seed, True),
    )


def lowrank(
    comm: Comm, output: str, rows: int, cols: int, k: int, noise: float, seed: int = 0
) -> Summary:
    """A dense matrix of low rank."""
    if not output.endswith(".npy"):
        raise InputError(f"a dense matrix is written as .npy, so {output} should be named so")
    with session(comm, None) as (world, pool):
        write_low_rank(world, pool, output, (rows, cols), k, noise, seed)
    return {"shape": [rows, cols], "entries": rows * cols}
