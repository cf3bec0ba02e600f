"""Dense tables whose rows and columns may have names, from frames and from text."""

import re

import numpy as np

from gridfactor.io.arrays import from_rows
from gridfactor.io.ids import allgather_ids
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import Index, like
from gridfactor.matrix.table import Table

_MARGIN = re.compile(r"(grand )?totals?:?|sum|all", re.IGNORECASE)


def _is_named_as_margin(ids: Array, known: Index | None) -> bool:
    is_named = len(ids) > 2 and bool(_MARGIN.fullmatch(str(ids[-1])))
    return is_named and (known is None or bool(known.find(ids[-1:])[0] < 0))


def _sums_up(margin: Array, sums: Array, counts: Array) -> bool:
    """Whether a margin holds the other cells' sums or means, as far as they were printed."""
    margin = np.nan_to_num(margin)
    means = sums / np.maximum(counts, 1)
    return np.allclose(margin, sums, rtol=0.01) or np.allclose(margin, means, rtol=0.01)


def _without_margins(
    request: Request, cells: Array, ids: list[Array | None]
) -> tuple[Array, list[str]]:
    """Take a last column and a last row of totals off `cells` and `ids`, and name them."""
    world = request.world
    dropped = []
    rows, columns = ids
    if columns is not None and _is_named_as_margin(columns, request.known[1]):
        rest = cells[:, :-1]
        if not world.any(not _sums_up(cells[:, -1], np.nansum(rest, 1), np.sum(rest == rest, 1))):
            cells = rest
            ids[1] = columns[:-1]
            dropped.append(f"column {columns[-1]!r}")
    if rows is not None and _is_named_as_margin(rows, request.known[0]):
        has_last = world.max(world.rank if len(cells) else -1) == world.rank
        rest = cells[:-1] if has_last else cells
        totals = world.allreduce([np.nansum(rest, 0), np.sum(rest == rest, 0)], np.float64)
        if world.any(has_last and _sums_up(cells[-1], *totals)):
            cells = rest
            ids[0] = rows[:-1]
            dropped.append(f"row {rows[-1]!r}")
    return cells, dropped


def starts_with_row_names(names: list[str], top: list[str], request: Request) -> bool:
    """Whether a frame's first column, which on this rank begins with `top`, has ids. Collective."""
    top = [field for fields in request.world.share(top) for field in fields]
    is_boolean = set(top) <= {"True", "False"}
    return not is_boolean and request.takes_as_row_names(names, top)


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
    inner = list(ids)
    inner_cells, margins = _without_margins(request, cells, inner)
    # To a transformer a lone `total` is a feature, and only a crosstab's two margins are not.
    is_features = kind == "frame" and not request.triples and request.layout is None
    if is_features and len(margins) < 2:
        margins = []
    if margins:  # their names may be all that made the others text
        cells = inner_cells
        ids = [side if side is None else like(np.arange(0), side) for side in inner]
    table = from_rows(name, cells, request, kind)
    table.gaps = True
    table.name_sides(*ids)
    if margins:
        table.read_as["totals"] = " and ".join(margins)
    return table
