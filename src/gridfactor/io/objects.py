"""Inputs that are already in memory. Under MPI each rank gives a share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io import annotated, arrays
from gridfactor.io.indexes import UNNAMED, NotedIndex, axis_ids, has_row_names, is_pandas
from gridfactor.io.labelled import labelled_table, starts_with_row_names
from gridfactor.io.request import Request
from gridfactor.io.text.columns import FEW_COLUMNS, are_named_as_entries, is_entry_name
from gridfactor.matrix.ids import as_ids, as_text
from gridfactor.matrix.source import BATCH, Entries
from gridfactor.matrix.table import Table

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

UNUSABLE = "an object of type "
_FRAME = "the data frame"
_SAMPLE = 50  # rows


def is_frame(data: object) -> bool:
    """Whether `data` is a frame of pandas or polars, or an Arrow table."""
    return is_pandas(data) or (hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"))


def is_anndata(data: object) -> bool:
    """Whether `data` is an AnnData object."""
    return hasattr(data, "obs_names") and hasattr(data, "var_names")


def form_of(data: Any) -> str:
    """What the ranks' shares must have in common."""
    if is_frame(data):
        names = getattr(data, "column_names", None) if not is_pandas(data) else None
        return f"a frame with columns {list(map(str, names or data.columns))}"
    if hasattr(data, "tocoo"):
        return "a sparse matrix"
    if is_anndata(data):
        return "an AnnData object"
    if hasattr(data, "__array__") or isinstance(data, list | tuple):
        return "an array"
    return UNUSABLE + type(data).__name__


def _as_polars(column: pd.Series) -> pl.Series:
    """A pandas column as a polars one, without the need for pyarrow."""
    import polars as pl

    name = str(column.name)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        values = column.to_numpy()
        values = values.astype("M8[us]") if values.dtype.kind == "M" else values
        return pl.Series(name, values)
    codes, distinct = column.factorize()
    values = np.asarray(distinct.infer_objects())
    if values.dtype.kind in "biuf":
        kinds = pl.Series(name, values)
    else:
        kinds = pl.Series(name, as_ids(distinct).astype(str).tolist(), pl.String)
    return pl.Series(name, [*kinds.to_list(), None], kinds.dtype).gather(codes % (len(kinds) + 1))


def _frame_entries(frame: pd.DataFrame | pl.DataFrame, request: Request) -> Entries:
    from gridfactor.io.frames import FrameEntries, sample_of

    world = request.world
    series = [column for _, column in frame.items()] if is_pandas(frame) else frame.get_columns()
    if is_pandas(frame):
        levels = [name for name in frame.index.names if is_entry_name(str(name))]
        ids = [frame.index.get_level_values(n).to_series() for n in levels if n not in frame]
        series = series + ids if request.columns or request.usual_columns else ids + series
    series = [column for column in series if column.name != UNNAMED]
    names = [str(column.name) for column in series]
    sample = [row for rows in world.share(sample_of(series)) for row in rows]
    with world.agree():
        request.allow("a data frame", "columns")
        is_told = request.columns or request.usual_columns or any(map(is_entry_name, names))
        if is_pandas(frame) and has_row_names(frame) and not is_told:
            raise InputError(
                f"{_FRAME} names its rows, so it may be a table. Give layout='table', or if it "
                "lists entries, columns=(ROW, COLUMN[, VALUE])"
            )
        taker = FrameEntries(_FRAME, names, sample, request)
        columns = [_as_polars(series[j]) if is_pandas(frame) else series[j] for j in taker.needed]
        # With several ranks a share stays one batch, so that the order of the entries is by rank.
        step = BATCH if world.size == 1 else max(1, len(frame))
        for lo in range(0, len(frame), step):
            taker.add([column[lo : lo + step] for column in columns], _FRAME, lo)
    rows, others = (len(frame) == 0 or column.dtype.is_numeric() for column in columns[:2])
    return taker.entries((rows, others), format="frame")


def _is_pivot(frame: pd.DataFrame) -> bool:
    """Whether a pandas frame's columns stand for things, as those of a pivot or a crosstab do."""
    columns = frame.columns
    if columns.names[-1] is not None and frame.index.names[-1] is not None:
        return True
    if columns.dtype.kind not in "iuf" or np.isin(columns, np.arange(4)).all():
        return False
    # Entries that were read without a header have numbered columns too.
    starts_with_ids = all(kind.kind != "f" for kind in frame.dtypes.iloc[:2])
    return len(columns) > FEW_COLUMNS or has_row_names(frame) or not starts_with_ids


def _pandas_table(frame: pd.DataFrame, request: Request) -> Entries | Table:
    import pandas as pd

    if not request.world.any(has_row_names(frame)) and frame.shape[1] > 1:
        top = [as_text(value) for value in frame.iloc[:_SAMPLE, 0].dropna()]
        if starts_with_row_names(list(map(str, frame.columns)), top, request):
            frame = frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0], name="id"))
    with request.reading(_FRAME):
        rows = axis_ids(frame.index, request.known[0] if request.triples else None)
        columns = axis_ids(frame.columns, request.known[1])
        kinds = frame.dtypes.tolist()
        is_sparse = bool(kinds) and all(isinstance(kind, pd.SparseDtype) for kind in kinds)
        if is_sparse and request.world.size == 1 and all(kind.fill_value == 0 for kind in kinds):
            entries = arrays.from_sparse(frame.sparse.to_coo(), request)
            entries.name_sides(rows, columns)
            return entries
        if set(frame.dtypes) in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
            cells = frame.to_numpy()
        else:
            cells = frame.to_numpy(np.float64, na_value=np.nan)
    return labelled_table(_FRAME, cells, rows, columns, request, "frame")


def _frame(frame: Any, request: Request) -> Entries | Table:
    from_pandas = is_pandas(frame)
    index = NotedIndex()
    if not from_pandas:
        import polars as pl

        metadata = getattr(frame.schema, "metadata", None) if hasattr(frame, "schema") else None
        index = NotedIndex.of(metadata.get(b"pandas") if isinstance(metadata, dict) else None)
        frame = frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)
    if request.columns:
        is_table = False
    elif request.layout == "table" or index.is_pivot or (from_pandas and _is_pivot(frame)):
        is_table = True
    else:
        is_table = not (request.triples or request.usual_columns)
        if is_table and are_named_as_entries(list(map(str, frame.columns))):
            raise InputError(
                "this frame seems to list entries: name its ids and value in columns=, or if it "
                "is a table, give layout='table'"
            )
    if not request.world.any(is_table):
        return _frame_entries(frame, request)
    request.allow("a table", "missing", layout="table")
    if from_pandas:
        return _pandas_table(frame, request)
    from gridfactor.io.frames import frame_table

    if index.numbers and len(index.numbers) != len(frame):  # rows were taken out since
        index = NotedIndex()
    return frame_table(_FRAME, frame, request, "frame", index)


def take(data: object, request: Request) -> Entries | Table:
    """This rank's share of a matrix, a frame or an AnnData object. Collective."""
    if is_anndata(data):
        return annotated.take(data, request)
    if is_frame(data):
        return _frame(data, request)
    if hasattr(data, "tocoo"):
        request.allow("a sparse matrix")
        return arrays.from_sparse(data, request)
    request.allow("an array", "missing", layout="table", tensor=True)
    return arrays.from_dense(data, request)
