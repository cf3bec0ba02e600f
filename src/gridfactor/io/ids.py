"""Numbering ids across ranks. Only distinct ids travel, never entries."""

import io

import numpy as np
import polars as pl

from gridfactor.grid.group import Group
from gridfactor.grid.team import Team
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import look_up
from gridfactor.matrix.source import Batch


def as_integers(world: Group, labels: pl.Series) -> pl.Series:
    """Text ids as int64, if that loses nothing on any rank: `007` stays text. Collective."""
    numbers = labels.cast(pl.Int64, strict=False)
    exact = numbers.cast(pl.String).eq_missing(labels).all()
    return labels if world.allreduce(int(not exact)) else numbers


def _pack(labels: pl.Series) -> bytes:
    buffer = io.BytesIO()
    labels.to_frame("id").write_ipc(buffer)
    return buffer.getvalue()


def _unpack(parts: list[bytes]) -> pl.Series:
    return pl.concat([pl.read_ipc(io.BytesIO(part))["id"] for part in parts])


def _union(world: Group, labels: pl.Series) -> pl.Series:
    """Every rank's labels, once each and sorted. Each is weeded on one rank before all get it."""
    labels = labels.drop_nulls().unique()
    if world.size > 1:
        homes = labels.hash(0) % world.size
        parts = [_pack(labels.filter(homes == rank)) for rank in range(world.size)]
        labels = _unpack(
            world.allgather_bytes(_pack(_unpack(world.alltoall_bytes(parts)).unique()))
        )
    return labels.sort()


def number_ids(
    world: Group, team: Team, batches: list[Batch], labels: list[pl.Series], graph: bool
) -> tuple[Array, Array]:
    """Turn positions in this rank's row and column `labels` into canonical numbers, in place.

    Returns the sorted ids, which for a graph are one list. Collective.
    """
    is_text = world.allreduce(np.array([side.dtype == pl.String for side in labels], int))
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
