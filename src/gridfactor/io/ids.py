"""Numbering ids across ranks. Only distinct ids travel, never entries."""

import polars as pl

from gridfactor.grid.group import Group
from gridfactor.io.tables import pack, unpack
from gridfactor.kernels.arrays import Array


def as_integers(world: Group, labels: pl.Series, may: bool) -> pl.Series:
    """Text ids as int64, if all ranks allow it and none is like `007`. Collective."""
    for suffix in ("", ".0"):  # pandas writes integers so once a column has had a missing value
        numbers = labels.str.strip_suffix(suffix).cast(pl.Int64, strict=False)
        exact = (numbers.cast(pl.String) + suffix).eq_missing(labels).all() and may
        if not world.any(not exact):
            return numbers
    return labels


def _union(world: Group, labels: pl.Series) -> pl.Series:
    """Every rank's labels, once each and sorted. Each is weeded on one rank before all get it."""
    frame = labels.unique().to_frame("id")
    if world.size > 1:
        homes = frame["id"].hash(0) % world.size
        mine = unpack(
            world.alltoall_bytes([pack(frame.filter(homes == r)) for r in range(world.size)])
        )
        frame = unpack(world.allgather_bytes(pack(mine.unique())))
    return frame["id"].sort()


def number_ids(
    world: Group, labels: list[pl.Series], graph: bool
) -> tuple[tuple[Array, Array], list[Array]]:
    """The sorted ids of the rows and columns, and the place among them of this rank's `labels`.

    For a graph the two are one list. Collective.
    """
    if graph and labels[0].dtype != labels[1].dtype:
        labels = [side.cast(pl.String) for side in labels]
    labels = [side.alias("id") for side in labels]
    ids = (
        [_union(world, pl.concat(labels))] * 2
        if graph
        else [_union(world, side) for side in labels]
    )
    numbers = [
        known.search_sorted(side).to_numpy() for known, side in zip(ids, labels, strict=True)
    ]
    row_ids = ids[0].to_numpy()
    return (row_ids, row_ids if graph else ids[1].to_numpy()), numbers
