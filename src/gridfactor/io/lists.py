"""Small files about a model's rows or columns: lists of ids, names, and class labels."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.columns import is_column_name
from gridfactor.io.dialect import SEPARATORS, Dialect
from gridfactor.io.files import PathLike, open_bytes, reading
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import positions

_TEXT_COLUMN = re.compile(r"(.*[ _-])?(title|name|label|class|term)", re.IGNORECASE)


def _lines(path: PathLike) -> list[str]:
    with reading(path), open_bytes(path) as file:
        lines = [line.decode("utf-8-sig") + "\n" for line in file.read().splitlines()]
    while lines and not lines[-1].strip():
        lines.pop()
    if not lines:
        raise InputError(f"{path} is empty")
    return lines


def _split(path: PathLike, lines: list[str], separator: str) -> list[list[str]]:
    """The records. With blanks between fields, all after the first blank is one field."""
    if separator == " ":
        return [
            line.split(None, 1) for line in map(str.strip, lines) if line and line[0] not in "#%"
        ]
    for quoted in (True, False) if separator in ("\t", "::") else (True,):
        records = list(Dialect(separator, 0, 0, quoted).records(lines))
        if not records or records[-1][1] is not None:
            return [row for _, row in records if row]
    raise InputError(f"{path}, line {records[-1][0] + 1}: a quote is misplaced or never closed")


def _matches(ids: Array, rows: list[list[str]], fields: int) -> int:
    return int((positions(ids, [row[0] for row in rows if len(row) >= fields]) >= 0).sum())


def _records(path: PathLike, lines: list[str], ids: Array, fields: int) -> list[list[str]]:
    """The records, split so that the most of them start with an id and have enough fields."""

    def merit(separator: str) -> int:
        try:
            return _matches(
                ids,
                _split(path, lines[:2000], separator)[:-1] or _split(path, lines[:1], separator),
                fields,
            )
        except InputError:  # the sample may end inside quotes
            return _matches(ids, [line.split(separator) for line in lines[:2000]], fields)

    return _split(path, lines, max(SEPARATORS, key=merit))


def read_ids(given: Any, ids: Array) -> list[Any]:
    """A list of ids as it is, or those in a file's first column. `ids` are the ones expected."""
    if not isinstance(given, str | os.PathLike):
        return list(given)
    firsts = [row[0] for row in _records(given, _lines(given), ids, 1)]
    header = firsts and (is_column_name(firsts[0]) or firsts[0].lower() == "id")
    return firsts[1:] if header and positions(ids, firsts[:1])[0] < 0 else firsts


def read_texts(given: Any, ids: Array, what: str) -> tuple[Array, int]:
    """A name or label for each id (None where it has none), and how many were for other ids.

    They come from a mapping, a sequence or .npy file in the ids' order, or a text file of either
    (id, text) records or one line for each id in order.
    """
    name, keys = f"the {what}", None
    if isinstance(given, str | os.PathLike) and not os.fspath(given).endswith(".npy"):
        name, lines = str(given), _lines(given)
        rows = [row for row in _records(given, lines, ids, 2) if len(row) > 1]
        if 2 * _matches(ids, rows, 2) >= min(max(len(rows), 2), len(ids)) and 2 * len(rows) >= sum(
            line[0] not in "#%" for line in lines
        ):
            column = 1
            if positions(ids, rows[0][:1])[0] < 0 and not rows[0][0].isdecimal():
                header = rows.pop(0)
                column = next(
                    (j for j in range(1, len(header)) if _TEXT_COLUMN.fullmatch(header[j])), 1
                )
            keys, texts = (
                [row[0] for row in rows],
                [row[column] if column < len(row) else "" for row in rows],
            )
        else:
            texts = [line.split("\t")[0].strip() for line in lines[len(lines) == len(ids) + 1 :]]
    elif isinstance(given, str | os.PathLike):
        with reading(given):
            name, texts = str(given), np.load(given).ravel().tolist()
    elif isinstance(given, Mapping) or hasattr(given, "items"):
        keys, texts = [key for key, _ in given.items()], [text for _, text in given.items()]
    else:
        texts = list(given)
    if keys is None and len(texts) != len(ids):
        raise InputError(
            f"{name} does not fit: it has neither the model's ids in its first column, nor one "
            f"entry for each of the {len(ids)} in order (it has {len(texts)})"
        )
    places = np.arange(len(ids)) if keys is None else positions(ids, keys)
    out = np.full(len(ids) + 1, None, object)
    out[places] = [str(text) or None for text in texts]
    return out[:-1], int((places < 0).sum())
