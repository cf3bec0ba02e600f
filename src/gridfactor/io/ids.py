"""Numbering ids across ranks. Only distinct ids travel, never entries."""

import numpy as np
import polars as pl

from gridfactor.grid.group import Group
from gridfactor.grid.team import Team
from gridfactor.io.tables import pack, unpack
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import look_up
from gridfactor.matrix.source import Batch


def as_integers(world: Group, labels: pl.Series) -> pl.Series:
    """Text ids as int64, if that loses nothing on any rank: `007` stays text. Collective."""
    for suffix in ("", ".0"):  # pandas writes integers so once a column has had a missing value
        numbers = labels.str.strip_suffix(suffix).cast(pl.Int64, strict=False)
        exact = (numbers.cast(pl.String) + suffix).eq_missing(labels).all()
        if not world.allreduce(int(not exact)):
            return numbers
    return labels


def _union(world: Group, labels: pl.Series) -> pl.Series:
    """Every rank's labels, once each and sorted. Each is weeded on one rank before all get it."""
    frame = labels.drop_nulls().unique().to_frame("id")
    if world.size > 1:
        homes = frame["id"].hash(0) % world.size
        mine = unpack(
            world.alltoall_bytes([pack(frame.filter(homes == r)) for r in range(world.size)])
        )
        frame = unpack(world.allgather_bytes(pack(mine.unique())))
    return frame["id"].sort()


def number_ids(
    world: Group, team: Team, batches: list[Batch], labels: list[pl.Series], graph: bool
) -> tuple[Array, Array]:
    """Turn positions in this rank's row and column `labels` into canonical numbers, in place.

    Returns the sorted ids, which for a graph are one list. Collective.
    """
    is_text = world.allreduce(
        np.array([side.dtype == pl.String and side.count() > 0 for side in labels], int)
    )
    as_text = [is_text.any()] * 2 if graph else is_text
    labels = [
        side.cast(pl.String if text else pl.Int64)
        for side, text in zip(labels, as_text, strict=True)
    ]
    ids = (
        [_union(world, pl.concat(labels))] * 2
        if graph
        else [_union(world, side) for side in labels]
    )
    rows, columns = (
        known.search_sorted(side).fill_null(0).to_numpy().astype(np.int32)
        for known, side in zip(ids, labels, strict=True)
    )

    def renumber(number: int) -> None:
        i, j, values = batches[number]
        batches[number] = Batch(look_up(rows, i), look_up(columns, j), values)

    team.map(renumber, [(number,) for number in range(len(batches))])
    row_ids = ids[0].to_numpy()
    return row_ids, row_ids if graph else ids[1].to_numpy()
