"""Parsing delimited text in parallel.

The ranks take chunks of the file in turn, and pass on the part of a record at the end of each.
Polars parses a chunk. If anything in it is unusual, it is gone through record by record, which
gives the same entries or the line that is at fault.
"""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.columns import THOUSANDS, as_number
from gridfactor.io.dialect import LONGEST_LINE, Dialect
from gridfactor.io.files import PathLike, decompressor, open_bytes, reading, skip
from gridfactor.kernels.text import has_odd_integer, whole_records

CHUNK = 1 << 23  # bytes
GAPS = ("", "NA", "N/A", "n/a", "?")  # ways to leave a cell of a table empty

Check = Callable[[list[pl.Series]], tuple[int, str] | None]
"""Finds the first record with a fault, and says what it is."""


@dataclass
class Records:
    """The fields of `path` that `types` lists by position.

    Those in `integers` come as int64 from a chunk in which all are written as plain integers. With
    `gaps`, a number may be missing.
    """

    path: PathLike
    dialect: Dialect
    types: dict[int, Any]
    check: Check
    integers: Sequence[int] = ()
    gaps: bool = False

    def read(self, world: Group) -> Iterator[list[pl.Series]]:
        """This rank's columns, for each round of chunks. Collective."""
        for offset, text in self._chunks(world):
            with world.agree():
                columns = self._parse_quickly(text)
                if columns is None or self.check(columns):
                    columns = self._parse_slowly(offset, text)
            yield columns

    def fault(self, offset: int, lines_on: int, problem: str) -> InputError:
        """The error for a line that is `lines_on` below the one at byte `offset`."""
        line = 1 + lines_on
        with open_bytes(self.path) as file:
            for done in range(0, offset, CHUNK):
                line += file.read(min(CHUNK, offset - done)).count(self.dialect.newline)
        return InputError(f"{self.path}, line {line}: {problem}")

    def _scan(self, text: bytes) -> tuple[int, bool]:
        if not (self.dialect.quoted and b'"' in text):
            return text.rfind(b"\n") + 1, True
        end, regular = whole_records(np.frombuffer(text, np.uint8), ord(self.dialect.mark))
        return end, regular

    def _tail(self, before: bytes, raw: bytes) -> bytes:
        """What is left of before + raw after its last whole record."""
        if b'"' in before or b'"' in raw or b"\n" not in raw:
            return (text := before + raw)[self._scan(text)[0] :]
        return raw[raw.rfind(b"\n") + 1 :]

    def _chunks(self, world: Group) -> Iterator[tuple[int, bytes]]:
        """This rank's whole records for each round, and the byte at which they begin."""
        path, position, carried, reached = self.path, self.dialect.start, b"", 0
        with world.agree(), reading(path):
            share = (
                os.path.getsize(path) * (4 if decompressor(path) else 1) - position
            ) // world.size
            size, file = min(CHUNK, max(share, 0) + 64), open_bytes(path)
        with file:
            while True:
                offset = position + world.rank * size
                with world.agree(), reading(path):
                    skip(file, offset - reached)
                    raw, reached = file.read(size), offset + size
                ended = len(raw) < size
                raw = (
                    raw if self.dialect.newline == b"\n" else raw.replace(b"\r", b"\n")
                ) + b"\n" * ended
                # Where a chunk's records end depends on whether it starts inside quotes, so the
                # first tails are a guess, which each pass makes right for at least one more rank.
                tails = world.allgather_bytes(raw[raw.rfind(b"\n") + 1 :])
                while True:
                    before, guessed = [carried, *tails][world.rank], tails
                    tails = world.allgather_bytes(self._tail(before, raw))
                    if tails[:-1] == guessed[:-1]:
                        break
                last, tail = world.any(ended), tails[world.rank]
                with world.agree():
                    if len(tail) > (0 if ended else LONGEST_LINE):
                        problem = (
                            "a quote is never closed"
                            if b"\n" in tail
                            else f"longer than {LONGEST_LINE} characters"
                        )
                        raise self.fault(offset + len(raw) - len(tail), 0, problem)
                whole = len(raw) - len(tail)
                yield (
                    offset - len(before),
                    b"".join([before, memoryview(raw)[:whole]]) if whole > 0 else b"",
                )
                if last:
                    return
                position, carried = position + world.size * size, tails[-1]

    def _parse_quickly(self, text: bytes) -> list[pl.Series] | None:
        dialect = self.dialect
        commented = any(mark in text for mark in (b"#", b"%")) and re.search(rb"(?m)^[#%]", text)
        pointed = dialect.decimal_comma and re.search(rb"\.\d{3}", text)
        if commented or pointed or b"\0" in text or not self._scan(text)[1]:
            return None
        text, mark = dialect.tidy(text), dialect.mark.encode()
        frame, types = None, {j: self.types.get(j, pl.String) for j in range(dialect.fields)}
        if (
            self.integers
            and text[:1] in b"123456789"
            and not has_odd_integer(np.frombuffer(text, np.uint8), mark[0])
        ):
            frame = self._frame(text, types | dict.fromkeys(self.integers, pl.Int64), False)
        if frame is None:
            frame = self._frame(mark.join(b"%d" % j for j in types) + b"\n" + text, types, True)
        if frame is None:
            return None
        if any(frame.null_count().row(0)):
            # Polars fills a short line with nulls, as if its last fields were empty.
            frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
            short = frame[:, -1].has_nulls() and (
                b'"' in text or text.count(mark) != frame.height * (dialect.fields - 1)
            )
            if short or any(
                frame[:, j].has_nulls()
                for j, kind in self.types.items()
                if not (self.gaps and kind == pl.Float64)
            ):
                return None
        return [frame[:, j] for j in self.types]

    def _frame(self, text: bytes, types: dict[int, Any], header: bool) -> pl.DataFrame | None:
        try:
            return pl.read_csv(
                text,
                has_header=header,
                schema={str(j): kind for j, kind in types.items()},
                separator=self.dialect.mark,
                quote_char='"' if self.dialect.quoted else None,
                decimal_comma=self.dialect.decimal_comma,
            )
        except pl.exceptions.PolarsError:
            return None

    def _parse_slowly(self, offset: int, text: bytes) -> list[pl.Series]:
        dialect = self.dialect
        lines = [line + "\n" for line in text.decode("utf-8", "surrogateescape").split("\n")]
        numbers: list[int] = []
        fields: list[list[Any]] = [[] for _ in self.types]
        kinds = {pl.Float64: self._value, pl.Int64: _position}
        readers = [
            (j, kinds.get(kind, _id), out)
            for (j, kind), out in zip(self.types.items(), fields, strict=True)
        ]
        doubtful = "this could be a comment or an entry: remove it, or quote its first field"
        problem = next(
            ((n, doubtful) for n, line in enumerate(lines) if dialect.is_doubtful(line)), None
        )
        for number, row in dialect.records(lines):
            try:
                if row is None:
                    raise ValueError("a quote is misplaced or never closed")
                if len(row) != dialect.fields:
                    raise ValueError(
                        f"{len(row)} field(s), where other lines have {dialect.fields}"
                    )
                for j, read, out in readers:
                    out.append(read(row[j]))
            except ValueError as error:
                problem = number, str(error)
                break
            numbers.append(number)
        columns = [
            pl.Series(str(j), out[: len(numbers)], dtype=kind)
            for out, (j, kind) in zip(fields, self.types.items(), strict=True)
        ]
        if fault := self.check(columns):
            problem = numbers[fault[0]], fault[1]
        if problem:
            raise self.fault(offset, *problem)
        return columns

    def _value(self, field: str) -> float:
        value = math.nan if self.gaps and field in GAPS else as_number(field)
        if value is None:
            raise ValueError(f"{field[:40]!r} is not a number" if field else "the value is missing")
        mark, name = (".", "point") if self.dialect.decimal_comma else (",", "comma")
        if mark in field and THOUSANDS.fullmatch(field.replace(mark, ",")):
            raise ValueError(f"the {name} in {field!r} could mark decimals or thousands")
        return value


def position_faults(
    fields: list[pl.Series], sizes: Sequence[int], first: int
) -> list[tuple[int, str]]:
    """The first row number and the first column number, counted from `first`, that are too far."""
    return [
        (e, f"{name} {field[e]} is outside {first} to {size + first - 1}")
        for field, size, name in zip(fields, sizes, ("row", "column"), strict=False)
        for e in (~field.is_between(first, size + first - 1)).arg_true()[:1]
    ]


def _id(field: str) -> str:
    if not field:
        raise ValueError("an id is missing")
    if not field.isprintable() and re.search("[\0\udc80-\udcff]", field):
        raise ValueError("the text is not UTF-8; give its --encoding, such as cp1252 for Windows")
    return field


def _position(field: str) -> int:
    if not (field.isdecimal() and len(field) < 19):
        raise ValueError(f"{field[:40]!r} is not a row or column number")
    return int(field)
