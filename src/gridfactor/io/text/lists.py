"""Small inputs about a model's rows or columns: lists of ids, names, and class labels."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.collect import without_guards
from gridfactor.io.files import PathLike, reading
from gridfactor.io.formats import idx
from gridfactor.io.guard import unguarded
from gridfactor.io.indexes import axis_ids, has_row_names, is_pandas, is_series
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.text.columns import INDEX, is_column_name, side_named
from gridfactor.io.text.dialect import SEPARATORS, Dialect, Head, all_lines
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import Index, are_positions, is_no_match, no_match, text_array

type _What = Literal["names", "labels"]

_TEXT_COLUMN = {
    "names": re.compile(r"(.*[ _-])?(title|name|term|word)", re.IGNORECASE),
    "labels": re.compile(
        r"(.*[ _-])?(label|class|category|group|cluster|community)", re.IGNORECASE
    ),
}


_NUMBER_FIRST = re.compile(r'"?[-+]?\d[-+\d.eE]*"?[,;\t|]')


def _lines(path: PathLike) -> list[str]:
    with reading(path):
        return all_lines(path)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """The records of the usual width, or none if most lines are not such records."""
    if separator == " ":  # all after the first blank is one field
        rows = [
            line.strip().split(None, 1) for line in lines if line.strip() and line[0] not in "#%"
        ]
    else:
        dialect, records = Dialect.fitting(separator, lines)
        if any(line[0] in "#%" for line in lines):  # `#tag` is an id if it has the usual fields
            dialect = replace(dialect, fields=len(records[-1] or ()) if records else 0)
            records = [row for _, row in dialect.records(lines)]
        rows = [] if None in records else list(filter(None, records))
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1).most_common(1)
    usual = [row for row in rows if widths and len(row) >= widths[0][0] and any(row)]
    return usual if 2 * len(usual) >= len(rows) else []


def _unguarded(texts: list[str], index: Index) -> list[str]:
    return list(without_guards(Group(), text_array(texts), index))


def _id_column(rows: Sequence[Sequence[object]], index: Index, share: float = 0.5) -> int | None:
    """The column with the most of the ids, if it has enough. A frame's index is not one."""
    merits = [
        len(np.setdiff1d(index.find([unguarded(str(row[j])) for row in rows]), [-1]))
        if not INDEX.fullmatch(str(name)) or len(rows[0]) == 2
        else 0
        for j, name in enumerate(rows[0] if rows else ())
    ]
    enough = merits and max(merits) >= max(1, share * min(len(rows), len(index.ids)))
    return merits.index(max(merits)) if enough else None


def _keyed(
    lines: list[str], index: Index, share: float = 0.5
) -> tuple[list[list[str]], int] | None:
    """The lines as records, and their column of ids, if any separator gives that."""
    for separator in SEPARATORS:
        if any(separator in line for line in lines[:50]):
            rows = _split(lines, separator)
            if (column := _id_column(rows, index, share)) is not None:
                return rows, column
    return None


def listed_ids(path: PathLike, index: Index, side: int | None) -> list[str]:
    """The ids in a file of one on each line, or of a table with a header.

    There the column that is named as those of the `side` are comes first.
    """
    lines = [line for line in _lines(path) if line.strip() and not line.startswith("# ")]
    found = [row[0] for _, row in Dialect("\x1f", 1, quoted=True).records(lines) if row]
    found = _unguarded(found, index)
    known = index.find(found) >= 0
    header = _fields(lines[0]) if lines and not known[:1].any() else []
    named = any(map(is_column_name, header))
    if named and len(header) > 1:
        rows = max((_split(lines, mark) for mark in ",;\t|" if mark in lines[0]), key=len)
        sides = [side_named(name) for name in rows[0]] if rows else []
        column = sides.index(side) if side is not None and side in sides else None
        if column is not None or (column := _id_column(rows, index, share=0)) is not None:
            return _unguarded([row[column] for row in rows[1:]], index)
    unknown = [line for line, ok in zip(found, known, strict=True) if not ok]
    parts = [part for line in unknown for part in _fields(line)]
    if index.ids.dtype != object:
        parts = " ".join(parts).split()
    if len(found) < len(lines) or (index.find(parts) >= 0).any():
        raise InputError(f"{path} must have one id on each line, or be a table with a header")
    return found[1:] if named or (found[:1] == ["id"] and not known[0]) else found


def _fields(line: str) -> list[str]:
    return [field.strip().strip('"') for field in re.split(r"[,;\t|]", line)]


def first_records(path: PathLike, count: int) -> list[list[str]]:
    """The fields of a file's first lines, roughly."""
    with reading(path):
        lines = Head.of(path, count).lines
    return [_fields(line) for line in lines if line.strip() and not line.startswith("# ")]


def _pairs[T](
    name: str, rows: list[list[T]], column: int, index: Index, what: _What
) -> tuple[list[T], list[T]]:
    """The ids and the texts of records, less any titles and header."""
    header = None
    while (
        len(rows) > 1
        and index.find([rows[0][column], unguarded(str(rows[0][column]))]).max() < 0
        and not re.search(r"\d$", str(rows[0][column]))
    ):
        header = list(map(str, rows[0]))
        rows = rows[1:]
        if any(_TEXT_COLUMN[what].fullmatch(word) or is_column_name(word) for word in header):
            break
    others = [j for j in range(len(rows[0])) if j != column and any(row[j] != "" for row in rows)]
    others = [j for j in others if not (header and INDEX.fullmatch(header[j]))]
    choice = [j for j in others if header and _TEXT_COLUMN[what].fullmatch(header[j])] or others
    if not choice or (what == "labels" and len(choice) > 1):
        raise InputError(
            f"{name}: cannot tell which column holds the {what}; name it {what[:-1]!r}"
        )
    return [row[column] for row in rows], [row[choice[0]] for row in rows]


def _given(
    given: Any, index: Index, what: _What
) -> tuple[str, Sequence[object] | None, Sequence[object]]:
    """The input's name, its ids unless it goes by order, and its texts."""
    name = str(given) if isinstance(given, str | os.PathLike) else f"the input for the {what}"
    if isinstance(given, str | os.PathLike):
        if name.endswith(".npy") or "idx1-ubyte" in name:
            with reading(given):
                return (
                    name,
                    None,
                    (np.load if name.endswith(".npy") else idx.load)(given).ravel().tolist(),
                )
        lines = _lines(given)
        if keyed := _keyed(lines, index):
            keys, texts = _pairs(name, *keyed, index, what)
            return name, _unguarded(keys, index), texts
        if len(lines) > 2 and all(map(_NUMBER_FIRST.match, lines[1:])):
            raise InputError(f"{name} has a column of numbers, but they are not the model's ids")
        body = lines[1:] if len(lines) == len(index.ids) + 1 else lines  # less a header
        return name, None, [line.split("\t")[0].strip() for line in body]
    if is_pandas(given) and has_row_names(given) and given.index.name not in given:
        name_of_ids = given.index.name or "_id"
        given = given.set_axis(given.index.to_flat_index()).reset_index(names=name_of_ids)
    if hasattr(given, "columns"):
        rows = [
            list(map(str, given.columns)),
            *map(list, zip(*(given[c] for c in given.columns), strict=True)),
        ]
        if (column := _id_column(rows, index)) is None:
            raise InputError(f"{name} has no column of the model's ids")
        return name, *_pairs(name, rows, column, index, what)
    if is_series(given):
        ids = axis_ids(given.index, index)
        return name, None if ids is None else ids.tolist(), list(given)
    if hasattr(given, "items"):
        return name, [key for key, _ in given.items()], [text for _, text in given.items()]
    return name, None, list(given)


def read_texts(
    given: object, fitted: Fitted, side: int, what: _What = "names"
) -> tuple[Array, int]:
    """A name or label for each id of a side (None where it has none), and how many were strangers.

    They come by id from a mapping, a frame or a file of records; or in the ids' order from a
    sequence, a .npy file or a file of lines.
    """
    index = fitted.side(side).index
    other = fitted.side(1 - side).index
    name, keys, texts = _given(given, index, what)
    places = np.arange(len(texts)) if keys is None else index.find(keys)
    if len(texts) == len(other.ids) != len(index.ids) and (
        keys is None or (other.find(keys) >= 0).all()
    ):
        raise InputError(
            f"{name} fits the model's {'columns' if side == 0 else 'rows'}: choose that side"
        )
    if keys is None and len(texts) != len(index.ids):
        raise InputError(
            f"{name} has neither a column of the model's ids, nor one entry for each of the "
            f"{len(index.ids)} in order (it has {len(texts)})"
        )
    ids = index.ids
    if keys and are_positions(ids) and np.array_equal(np.sort(Index(ids + 1).find(keys)), ids):
        raise InputError(f"{name} counts from 1, and the model's ids from 0")
    if keys and is_no_match(matched := int((places >= 0).sum()), len(keys), len(ids)):
        raise no_match(name, "ids", text_array(map(str, keys)), ids, matched)
    out = np.full(len(index.ids) + 1, None, object)
    out[places] = [
        None
        if str(text) in ("", "None", "nan", "<NA>") and not isinstance(text, str)
        else str(text) or None
        for text in texts
    ]
    if what == "labels" and len(set(out[:-1])) > max(20, 0.9 * len(texts)):
        raise InputError(f"{name}: nearly every label is different, so they cannot be classes")
    return out[:-1], int((places < 0).sum())
