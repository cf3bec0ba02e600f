"""Dense tables whose rows and columns may have names, from frames and from text."""

import re

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.io.arrays import from_rows
from gridfactor.io.ids import allgather_ids
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import like
from gridfactor.matrix.table import Table

_MARGIN = re.compile(r"(grand )?totals?:?|sum|all", re.IGNORECASE)


def _is_named_as_margin(ids: Array | None) -> bool:
    return ids is not None and len(ids) > 2 and bool(_MARGIN.fullmatch(str(ids[-1])))


def _sums_up(margin: Array, sums: Array, counts: Array) -> bool:
    """Whether a margin holds the other cells' sums or means, as far as they were printed."""
    margin = np.nan_to_num(margin)
    means = sums / np.maximum(counts, 1)
    return np.allclose(margin, sums, rtol=0.01) or np.allclose(margin, means, rtol=0.01)


def _without_margins(
    world: Group, cells: Array, ids: list[Array | None]
) -> tuple[Array, list[str]]:
    """Take a last column and a last row of totals off `cells` and `ids`, and name them."""
    dropped = []
    rows, columns = ids
    if columns is not None and _is_named_as_margin(columns):
        rest = cells[:, :-1]
        if not world.any(not _sums_up(cells[:, -1], np.nansum(rest, 1), np.sum(rest == rest, 1))):
            cells, ids[1] = rest, columns[:-1]
            dropped.append(f"column {columns[-1]!r}")
    if rows is not None and _is_named_as_margin(rows):
        has_last = world.max(world.rank if len(cells) else -1) == world.rank
        rest = cells[:-1] if has_last else cells
        totals = world.allreduce([np.nansum(rest, 0), np.sum(rest == rest, 0)], np.float64)
        if world.any(has_last and _sums_up(cells[-1], *totals)):
            cells, ids[0] = rest, rows[:-1]
            dropped.append(f"row {rows[-1]!r}")
    return cells, dropped


def labelled_table(
    name: str, cells: Array, rows: Array | None, columns: Array | None, request: Request, kind: str
) -> Table:
    """The ranks' rows, one under another, with NaN for an empty cell. Collective.

    `rows` are the ids of this rank's, or None if they have none.
    """
    world = request.world
    ids = [None, columns]
    if world.any(rows is not None and len(rows)):
        first = int(world.counts(len(cells))[: world.rank].sum())
        ids[0] = allgather_ids(world, first + np.arange(len(cells)) if rows is None else rows)
    cells, margins = _without_margins(world, cells, ids)
    if margins:  # their names may be all that made the others text
        ids = [side if side is None else like(np.arange(0), side) for side in ids]
    table = from_rows(name, cells, request, kind)
    table.gaps = True
    table.name_sides(*ids)
    if margins:
        table.understood["totals"] = " and ".join(margins)
    return table
