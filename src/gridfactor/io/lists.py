"""Small inputs about a model's rows or columns: lists of ids, names, and class labels."""

import gzip
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import load_idx
from gridfactor.io.columns import INDEX, is_column_name
from gridfactor.io.dialect import SEPARATORS, Dialect
from gridfactor.io.files import PathLike, reading
from gridfactor.io.fitted import Fitted
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import positions

Rows = list[list[Any]]

_TEXT_COLUMN = {
    "names": re.compile(r"(.*[ _-])?(title|name|term|word)", re.IGNORECASE),
    "labels": re.compile(
        r"(.*[ _-])?(label|class|category|group|cluster|community)", re.IGNORECASE
    ),
}


def goes_by_id(given: Any) -> bool:
    """Whether `given` is a mapping, or a pandas Series with an index of its own."""
    return hasattr(given, "items") and type(getattr(given, "index", None)).__name__ != "RangeIndex"


def _lines(path: PathLike) -> list[str]:
    with reading(path):
        raw = Path(path).read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
        return [line.decode("utf-8-sig") + "\n" for line in raw.rstrip().splitlines()]


def _split(lines: list[str], separator: str) -> Rows:
    """The records of the usual width, or none if most lines are not such records."""
    if separator == " ":  # all after the first blank is one field
        rows: Rows = [
            line.strip().split(None, 1) for line in lines if line.strip() and line[0] not in "#%"
        ]
    else:
        records = [row for _, row in Dialect(separator, 0, 0, quoted=True).records(lines)]
        if None in records and separator in ("\t", "::"):
            records = [row for _, row in Dialect(separator, 0, 0).records(lines)]
        rows = [] if None in records else list(filter(None, records))
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1).most_common(1)
    usual = [row for row in rows if widths and len(row) >= widths[0][0] and sum(map(bool, row)) > 0]
    return usual if 2 * len(usual) >= len(rows) else []


def _id_column(rows: Rows, ids: Array, share: float = 0.5) -> int | None:
    """The column with the most of the ids, if it has enough. A frame's index is not one."""
    merits = [
        len(np.setdiff1d(positions(ids, [row[j] for row in rows]), [-1]))
        * (not INDEX.fullmatch(str(name)) or len(rows[0]) == 2)
        for j, name in enumerate(rows[0] if rows else ())
    ]
    enough = merits and max(merits) >= max(1, share * min(len(rows), len(ids)))
    return merits.index(max(merits)) if enough else None


def _keyed(lines: list[str], ids: Array, share: float = 0.5) -> tuple[Rows, int] | None:
    """The lines as records, and their column of ids, if any separator gives that."""
    for separator in SEPARATORS:
        if any(separator in line for line in lines[:50]):
            rows = _split(lines, separator)
            if (column := _id_column(rows, ids, share)) is not None:
                return rows, column
    return None


def read_ids(given: Any, ids: Array) -> list[Any]:
    """A list of ids: as it is, or from a file of one on each line or of a table with a header."""
    if hasattr(given, "columns"):
        given = given[given.columns[0]]
    if not isinstance(given, str | os.PathLike):
        return list(given) if isinstance(given, Iterable) else [given]
    lines = [line for line in _lines(given) if line.strip() and not line.startswith("# ")]
    found = [row[0] for _, row in Dialect("\x1f", 1, 0, quoted=True).records(lines) if row]
    known = positions(ids, found) >= 0
    named = (
        lines
        and not known[:1].any()
        and any(map(is_column_name, re.split(r"[,;\t]|$", lines[0].replace('"', ""))))
    )
    if named and (keyed := _keyed(lines, ids, share=0)):
        return [row[keyed[1]] for row in keyed[0][1:]]
    firsts = [
        re.split(r"[,;\t]", line)[0].strip('"')
        for line, ok in zip(found, known, strict=True)
        if not ok
    ]
    if len(found) < len(lines) or (positions(ids, firsts) >= 0).any():
        raise InputError(f"{given} must have one id on each line, or be a table with a header")
    return found[1:] if named or (found[:1] == ["id"] and not known[0]) else found


def _pairs(
    name: str, rows: Rows, column: int, ids: Array, what: str
) -> tuple[list[Any], list[Any]]:
    """The ids and the texts of records, less any titles and header."""
    header = None
    while (
        len(rows) > 1
        and positions(ids, [rows[0][column]])[0] < 0
        and not re.search(r"\d$", str(rows[0][column]))
    ):
        header, rows = rows[0], rows[1:]
        if any(
            _TEXT_COLUMN[what].fullmatch(str(word)) or is_column_name(str(word)) for word in header
        ):
            break
    others = [j for j in range(len(rows[0])) if j != column and any(row[j] != "" for row in rows)]
    others = [j for j in others if not (header and INDEX.fullmatch(header[j]))]
    choice = [j for j in others if header and _TEXT_COLUMN[what].fullmatch(header[j])] or others
    if not choice or (what == "labels" and len(choice) > 1):
        raise InputError(
            f"{name}: cannot tell which column holds the {what}; name it {what[:-1]!r}"
        )
    return [row[column] for row in rows], [row[choice[0]] for row in rows]


def _given(given: Any, ids: Array, what: str) -> tuple[str, list[Any] | None, list[Any]]:
    """The input's name, its ids unless it goes by order, and its texts."""
    name = str(given) if isinstance(given, str | os.PathLike) else f"the input for the {what}"
    if isinstance(given, str | os.PathLike):
        if name.endswith(".npy") or "idx1-ubyte" in name:
            with reading(given):
                return (
                    name,
                    None,
                    (np.load if name.endswith(".npy") else load_idx)(given).ravel().tolist(),
                )
        lines = _lines(given)
        if keyed := _keyed(lines, ids):
            return name, *_pairs(name, *keyed, ids, what)
        return (
            name,
            None,
            [line.split("\t")[0].strip() for line in lines[len(lines) == len(ids) + 1 :]],
        )
    if hasattr(given, "columns"):
        rows = [
            list(map(str, given.columns)),
            *map(list, zip(*(given[c] for c in given.columns), strict=True)),
        ]
        if (column := _id_column(rows, ids)) is None:
            raise InputError(f"{name} has no column of the model's ids")
        return name, *_pairs(name, rows, column, ids, what)
    if goes_by_id(given):
        return name, [key for key, _ in given.items()], [text for _, text in given.items()]
    return name, None, list(given)


def read_texts(given: Any, fitted: Fitted, side: int, what: str = "names") -> tuple[Array, int]:
    """A name or label for each id of a side (None where it has none), and how many were strangers.

    They come by id from a mapping, a frame or a file of records; or in the ids' order from a
    sequence, a .npy file or a file of lines.
    """
    ids, other = fitted.side(side).ids, fitted.side(1 - side).ids
    name, keys, texts = _given(given, ids, what)
    places = np.arange(len(texts)) if keys is None else positions(ids, keys)
    if len(texts) == len(other) != len(ids) and (
        keys is None or (positions(other, keys) >= 0).all()
    ):
        raise InputError(f"{name} fits the model's {('columns', 'rows')[side]}: choose that side")
    if keys is None and len(texts) != len(ids):
        raise InputError(
            f"{name} has neither a column of the model's ids, nor one entry for each of the "
            f"{len(ids)} in order (it has {len(texts)})"
        )
    by_position = ids.dtype != object and ids[0] == 0 and ids[-1] == len(ids) - 1
    if by_position and keys and np.array_equal(np.sort(positions(ids + 1, keys)), ids):
        raise InputError(f"{name} counts from 1, and the model's ids from 0")
    out = np.full(len(ids) + 1, None, object)
    out[places] = [
        None
        if str(text) in ("", "None", "nan", "<NA>") and not isinstance(text, str)
        else str(text) or None
        for text in texts
    ]
    if what == "labels" and len(set(out[:-1])) > max(20, 0.9 * len(texts)):
        raise InputError(f"{name}: nearly every label is different, so they cannot be classes")
    return out[:-1], int((places < 0).sum())
