"""Choices of users or items, and of items for each user, in the forms that people have them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import EmptyInput, InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import TextFile, reading
from gridfactor.io.indexes import axis_ids, is_pandas, is_series
from gridfactor.io.objects import is_frame
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.io.text.columns import is_column_name, side_named
from gridfactor.io.text.lists import first_records, listed_ids
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import Index, as_ids, unique
from gridfactor.matrix.source import Entries, ValueRule

type Pairs = tuple[Array, Array, Array, Array]
"""Distinct askers and each pair's place among them, and then the same of the items."""

_SIDES = {"user": 0, "row": 0, "item": 1, "column": 1}
_SAMPLE = 100  # rows


class Askers(NamedTuple):
    """A model's users, and the names of the columns from which it was read."""

    known: Index
    columns: Sequence[str | int]


def _is_parquet(given: object) -> bool:
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        return False
    with reading(given), open(given, "rb") as file:
        return file.read(4) == b"PAR1"


def head_of(given: Any) -> dict[str, list[object]]:
    """The first values in each column of a frame or a file, by what stands where its name would."""
    if _is_parquet(given):
        import polars as pl

        with reading(given), open(given, "rb") as file:
            given = pl.read_parquet(file, n_rows=_SAMPLE)
    if isinstance(given, str | os.PathLike):
        names, *rows = first_records(given, _SAMPLE) or [[]]
        return {name: [row[j] for row in rows if len(row) > j] for j, name in enumerate(names)}
    names = getattr(given, "column_names", None) or given.columns
    return {str(name): list(np.asarray(given[name][:_SAMPLE]).ravel()) for name in names}


def _column(names: list[str], noun: str) -> int:
    """The one that is named as the ids in question, or else the only one."""
    side = _SIDES.get(noun, 0)
    fitting = [j for j, name in enumerate(names) if side_named(name) == side]
    fitting = fitting or [j for j, name in enumerate(names) if name.lower() == "id"]
    if len(names) == 1 and (noun not in ("user", "item") or side_named(names[0]) != 1 - side):
        return 0
    if len(fitting) != 1:
        raise InputError(f"cannot tell which of {names} has the {noun}s: name it {noun!r}")
    return fitting[0]


def as_frame(given: Any) -> Any:
    """A lazy frame's rows, or a pandas frame with any named index as columns."""
    if is_pandas(given) and any(given.index.names) and not set(given.index.names) & set(given):
        return given.reset_index()
    return given.collect() if hasattr(given, "collect") else given


def _masked(given: Any, index: Index, noun: str) -> Array:
    """The ids that a boolean mask chooses: by its own labels, or else in the model's order."""
    labels = axis_ids(given.index, index) if is_series(given) else None
    ids = index.ids[:] if labels is None else labels
    if len(given) != len(ids):
        raise InputError(f"a mask needs a value for each of the {len(ids):,} {noun}s")
    chosen: Array = ids[np.asarray(given, bool)]
    return chosen


def read_ids(given: Any, index: Index, noun: str) -> Array | list[object]:
    """One id, or those of a list, a mask, a frame or a file. They are of `noun`s."""
    if isinstance(given, (int, np.integer)):
        return np.array([given]) if -(2**63) <= given < 2**63 else [given]
    if isinstance(given, np.ndarray) and given.dtype.kind == "i" and given.ndim == 1:
        return given
    if isinstance(given, list) and set(map(type, given)) <= {int, str}:
        return given
    if _is_parquet(given):
        import polars as pl

        with reading(given), open(given, "rb") as file:
            given = pl.read_parquet(file, columns=[_column(list(head_of(given)), noun)])
    if isinstance(given, str | os.PathLike):
        header = list(head_of(given))
        if any(side_named(name) is not None for name in header) and max(index.find(header)) < 0:
            _column(header, noun)  # which refuses the other side's ids
        return list(listed_ids(given, index, _SIDES.get(noun)))
    if isinstance(given, Mapping):
        raise InputError(f"give the {noun}s as a list, and not as a mapping")
    given = as_frame(given)
    if hasattr(given, "columns"):
        column = _column(names := list(head_of(given)), noun)
        given = given.iloc[:, column] if is_pandas(given) else given[names[column]]
    if not isinstance(given, Iterable):
        return [given]
    labels = list(np.atleast_1d(np.asarray(given)) if hasattr(given, "__array__") else given)
    kinds = set(map(type, labels))
    if kinds and kinds <= {bool, np.bool_}:
        return _masked(given, index, noun)
    if kinds & {bool, np.bool_}:
        raise InputError(f"a mask must be true or false for each {noun}")
    if kinds & {list, np.ndarray, set, dict} or (tuple in kinds and max(index.find(labels)) < 0):
        raise InputError(f"give the {noun}s as a flat list")
    return labels


def _of_mapping(given: Mapping[object, Any], items: Index) -> Pairs:
    if {0, 1} <= {side_named(key) for key in given if isinstance(key, str)}:
        raise InputError("a mapping must have users as its keys, and not the names of columns")
    if not all(isinstance(one, Iterable) and not isinstance(one, str) for one in given.values()):
        raise InputError("a mapping must give a list of items for each user")
    lists = [read_ids(one, items, "item") for one in given.values()]
    labels, numbers = unique(as_ids(given))
    rows = np.repeat(numbers, [len(one) for one in lists])
    listed, columns = unique(as_ids(label for one in lists for label in one))
    return labels, rows, listed, columns


def _pair_columns(head: dict[str, list[object]], askers: Askers) -> list[str] | None:
    """The columns of users and of items, if the table has both."""
    if askers.columns and all(name in head for name in askers.columns[:2]):
        return list(map(str, askers.columns[:2]))
    users, items = ([name for name in head if side_named(name) == side] for side in (0, 1))
    if len(users) == len(items) == 1:
        return users + items
    for name, values in head.items() if items else ():
        is_explained = name in (*items, "rank", "similar") or (
            is_column_name(name) and name not in users
        )
        if not is_explained and 2 * np.count_nonzero(askers.known.find(values) >= 0) > len(values):
            raise InputError(
                f"the column {name!r} may be of users: name it 'user', or leave it out"
            )
    return None


def read_pairs(given: Any, askers: Askers, items: Index) -> Pairs | None:
    """The pairs of a mapping to lists, or of a table with a column of users and one of items."""
    if isinstance(given, (np.ndarray, list)):
        return None
    if isinstance(given, Mapping):
        return _of_mapping(given, items)
    given = as_frame(given)
    is_table = isinstance(given, str | os.PathLike) or is_frame(given)
    if not is_table or (names := _pair_columns(head_of(given), askers)) is None:
        return None
    request = Request(
        Group(),
        ThreadPool(),
        ValueRule(np.dtype(np.float32)),
        triples=True,
        ids_only=True,
        columns=names,
        known=(askers.known, items),
        usual_encoding=given.encoding if isinstance(given, TextFile) else None,
    )
    try:
        entries = read(given, request)
    except EmptyInput:
        return _of_mapping({}, items)
    assert isinstance(entries, Entries)
    rows, columns, _ = map(np.concatenate, zip(*entries.batches, strict=True))
    return entries.labels(0), rows, entries.labels(1), columns
