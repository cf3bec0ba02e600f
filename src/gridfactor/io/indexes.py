"""What the index of a pandas frame or Series says, in memory and as noted in Arrow's metadata."""

import json
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import Index, are_positions, as_ids

if TYPE_CHECKING:
    import pandas as pd

UNNAMED = "__index_level_0__"  # the column in which an index without a name is stored


def is_pandas(data: object) -> TypeGuard[pd.DataFrame]:
    """Whether `data` is a pandas frame."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_series(data: object) -> TypeGuard[pd.Series]:
    """Whether `data` is a pandas Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series)


def has_row_names(frame: pd.DataFrame | pd.Series) -> bool:
    """Whether the index is more than what is left of the rows' numbers."""
    return frame.index.name is not None or (frame.index.dtype.kind not in "iu" and len(frame) > 0)


def axis_ids(axis: pd.Index, known: Index | None) -> Array | None:
    """The ids of an index, or None if it only counts from 0.

    Pandas makes such an index of any labels that come out as 0, 1, 2, …, so it does hold labels if
    they are those of the model in another order.
    """
    import pandas as pd

    ids = as_ids(axis.to_numpy() if axis.dtype.kind == "i" else axis)
    if not (isinstance(axis, pd.RangeIndex) and axis.name is None and are_positions(ids)):
        return ids
    is_reordered = known and len(known.ids) == len(ids) and (known.find(ids) >= 0).all()
    return ids if is_reordered else None


@dataclass(frozen=True)
class NotedIndex:
    """An index is stored as `columns`; or only noted, if it is a range of `numbers`."""

    columns: tuple[str, ...] = ()
    numbers: range | None = None
    is_pivot: bool = False

    @classmethod
    def of(cls, metadata: str | bytes | None) -> NotedIndex:
        """From what pandas puts in a schema."""
        noted = json.loads(metadata or "{}")
        columns = []
        numbers = None
        for level in noted.get("index_columns", ()):
            if isinstance(level, str):
                columns.append(level)
            elif level["name"] is not None or (level["start"], level["step"]) != (0, 1):
                numbers = range(level["start"], level["stop"], level["step"])
        is_named = any(level.get("name") for level in noted.get("column_indexes", ()))
        return cls(
            columns=tuple(columns), numbers=numbers, is_pivot=is_named and bool(columns or numbers)
        )
