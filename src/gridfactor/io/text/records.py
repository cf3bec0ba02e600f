"""Parsing delimited text in parallel.

The ranks take chunks of the file in turn, and pass on the part of a record at the end of each. A
kernel parses a chunk. If anything in it is unusual, it is gone through record by record, which
gives the same fields or the line that is at fault.
"""

import contextlib
import io
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike, is_packed, open_bytes, reading, skip
from gridfactor.io.text.columns import GAPS, THOUSANDS, as_number
from gridfactor.io.text.dialect import DOUBTFUL, LONGEST_LINE, NOT_UTF8, Dialect, is_comment
from gridfactor.kernels import text as kernels
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.octets import PADDING
from gridfactor.matrix.words import Words

CHUNK = 1 << 22  # bytes

_RUN_ON = re.compile(r"\t.*\n.*\t")


class Fields(NamedTuple):
    """Some records: each column of labels as int64 or as words, and a row of numbers for each."""

    labels: list[Array | Words]
    numbers: Array


type Fault = tuple[int, str]
"""A record's number, and what is wrong with it."""


class _Chunk(NamedTuple):
    """Whole records, as the end of the chunk before and the rest; and the byte where they begin."""

    offset: int
    carried: bytes
    rest: memoryview


def _last_line_end(text: bytes) -> int:
    newline = text.rfind(b"\n")
    return max(newline, text.rfind(b"\r", newline + 1)) + 1


@dataclass
class Records:
    """The fields of `path` that `labels` and `numbers` list by position.

    A column of labels comes as int64 from a chunk in which all are plain integers. With `gaps`, a
    number may be missing. `check` finds the first fault in what was parsed.
    """

    path: PathLike
    dialect: Dialect
    labels: Sequence[int] = ()
    numbers: Sequence[int] = ()
    check: Callable[[Fields], Fault | None] = lambda _: None
    gaps: bool = False

    def __post_init__(self) -> None:
        self._kinds = np.full(self.dialect.fields, kernels.UNUSED, np.uint8)
        self._places = np.zeros(self.dialect.fields, np.uint64)
        for kind, fields in ((kernels.INTEGER, self.labels), (kernels.NUMBER, self.numbers)):
            self._kinds[list(fields)] = kind
            self._places[list(fields)] = np.arange(len(fields))
        self.comments = 0  # that this rank has passed over
        self.met_backslash = False  # whether this rank has met one before a quote

    def read(self, world: Group, pool: ThreadPool) -> Iterator[Fields]:
        """This rank's fields, for each round of chunks. Collective."""
        for chunks in itertools.batched(
            self._chunks(world), int(world.min(pool.size)), strict=False
        ):
            parsed = pool.map(self._parse_quickly, [(chunk,) for chunk in chunks])
            for chunk, fields in zip(chunks, parsed, strict=True):
                with world.agree():
                    fields = fields or self._parse_slowly(chunk)
                yield fields

    def fault(self, offset: int, lines_on: int, problem: str) -> InputError:
        """The error for a line that is `lines_on` below the one at byte `offset`."""
        line = 1 + lines_on
        last = b""
        with open_bytes(self.path) as file:
            for done in range(0, offset, CHUNK):
                text = file.read(min(CHUNK, offset - done))
                line += text.count(b"\n") + text.count(b"\r") - (last + text).count(b"\r\n")
                last = text[-1:]
            if last + file.read(1) == b"\r\n" and lines_on:
                line -= 1  # the chunk began in the middle of a line's end
        return InputError(f"{self.path}, line {line}: {problem}")

    def _tail(self, before: bytes, raw: bytes) -> bytes:
        """What is left of before + raw after its last whole record."""
        dialect = self.dialect
        if dialect.quoted and (b'"' in before or b'"' in raw):
            text = before + raw
            self.met_backslash |= b"\\" in text and b'\\"' in text
            data = np.frombuffer(text, np.uint8)
            return text[kernels.whole_records(data, ord(dialect.separator), dialect.escaped) :]
        end = _last_line_end(raw)
        return raw[end:] if end else before + raw

    def _chunks(self, world: Group) -> Iterator[_Chunk]:
        """This rank's whole records for each round."""
        path = self.path
        position = self.dialect.start
        carried = b""
        reached = 0
        with contextlib.ExitStack() as stack:
            with world.agree(), reading(path):
                file = stack.enter_context(open_bytes(path))
                length = os.path.getsize(path) * (4 if is_packed(path) else 1)
            size = min(CHUNK, max(length - position, 0) // world.size + 64)
            while True:
                offset = position + world.rank * size
                with world.agree(), reading(path):
                    skip(file, offset - reached)
                    raw = file.read(size)
                    reached = offset + size
                ended = len(raw) < size
                if ended:
                    raw += b"\n"
                # Where a chunk's records end depends on whether it starts inside quotes, so the
                # first tails are a guess, which each pass makes right for at least one more rank.
                tails = world.allgather_bytes(raw[_last_line_end(raw) :])
                while True:
                    before = [carried, *tails][world.rank]
                    guessed = tails
                    tails = world.allgather_bytes(self._tail(before, raw))
                    if tails[:-1] == guessed[:-1]:
                        break
                tail = tails[world.rank]
                with world.agree():
                    if len(tail) > (0 if ended else LONGEST_LINE):
                        problem = f"longer than {LONGEST_LINE} characters"
                        if _last_line_end(tail):
                            problem = "a quote is never closed"
                        raise self.fault(offset + len(raw) - len(tail), 0, problem)
                whole = max(len(raw) - len(tail), 0)
                yield _Chunk(
                    offset - len(before), before if whole else b"", memoryview(raw)[:whole]
                )
                if world.any(ended):
                    return
                position += world.size * size
                carried = tails[-1]

    def _parse_quickly(self, chunk: _Chunk) -> Fields | None:
        """The fields, if the chunk is regular and has no fault."""
        parts = chunk.carried, chunk.rest, bytes(PADDING)
        text = np.concatenate([np.frombuffer(part, np.uint8) for part in parts])
        end = len(text) - PADDING
        most = end // self.dialect.fields + 1
        numbers = np.empty((most, len(self.numbers)))
        integers = np.empty((len(self.labels), most + 1), np.int64)
        gaps = [int.from_bytes(gap.encode(), "little") for gap in GAPS if self.gaps]
        while True:
            kinds = self._kinds.copy()
            has_words = kernels.WORD in kinds
            words = np.empty((len(self.labels), len(text) if has_words else 0), np.uint8)
            integers[:, 0] = 0
            out = numbers, integers, words, np.zeros(1, np.uint64)
            plan = kinds, self._places
            count = kernels.parse(
                text, end, self.dialect.syntax, plan, np.array(gaps, np.uint64), out
            )
            if count >= kernels.IRREGULAR:
                break
            self._kinds[kernels.IRREGULAR - 1 - count] = kernels.WORD
        if count == kernels.IRREGULAR:
            return None
        labels = [
            Words(words[place], integers[place, : count + 1])
            if kinds[field] == kernels.WORD
            else integers[place, :count]
            for place, field in enumerate(self.labels)
        ]
        fields = Fields(labels, numbers[:count])
        return None if (has_words and self._hides_a_fault(fields)) or self.check(fields) else fields

    def _hides_a_fault(self, fields: Fields) -> bool:
        """Whether words may be other than UTF-8, or a header that is repeated."""
        header = self.dialect.header
        may_repeat = header is not None and not self.numbers
        for field, words in zip(self.labels, fields.labels, strict=True):
            if not isinstance(words, Words):
                may_repeat = False
                continue
            if words.content.max(initial=0) > 127:
                try:
                    str(words.content.data, "utf-8")
                except UnicodeDecodeError:
                    return True
            if header and may_repeat:
                name = f"\0{header[field]}\0".encode(errors="surrogateescape")
                may_repeat = name in b"\0" + words.content.tobytes()
        return may_repeat

    def _parse_slowly(self, chunk: _Chunk) -> Fields:
        dialect = self.dialect
        text = (chunk.carried + chunk.rest).decode("utf-8", "surrogateescape")
        lines = io.StringIO(text, newline="").readlines()
        line_numbers: list[int] = []
        labels: list[list[str]] = []
        numbers: list[list[float]] = []
        problem = None
        for number, row in dialect.records(lines, comments=True):
            try:
                if row is None:
                    raise ValueError("a quote is misplaced or never closed")
                if is_comment(lines[number], row, dialect.fields):
                    if dialect.is_doubtful(lines[number]):
                        raise ValueError(DOUBTFUL)
                    self.comments += 1
                    continue
                if len(row) != dialect.fields:
                    raise ValueError(
                        f"{len(row)} field(s), where other lines have {dialect.fields}"
                    )
                texts = [_label(row[j]) for j in self.labels]
                numbers.append([self._value(row[j]) for j in self.numbers])
                labels.append(texts)
                line_numbers.append(number)
            except ValueError as error:
                problem = number, str(error)
                break
        fields = Fields(
            [Words.of_texts([row[place] for row in labels]) for place in range(len(self.labels))],
            np.array(numbers, np.float64).reshape(len(numbers), len(self.numbers)),
        )
        if fault := self.check(fields):
            problem = line_numbers[fault[0]], fault[1]
        if problem:
            raise self.fault(chunk.offset, *problem)
        # What made this chunk unusual may have been taken for a label that is no integer.
        self._kinds[list(self.labels)] = kernels.INTEGER
        return fields

    def _value(self, field: str) -> float:
        value = math.nan if self.gaps and field in GAPS else as_number(field)
        if value is None:
            raise ValueError(f"{field[:40]!r} is not a number" if field else "the value is missing")
        mark, name = (".", "point") if self.dialect.decimal_comma else (",", "comma")
        if mark in field and THOUSANDS.fullmatch(field.replace(mark, ",")):
            raise ValueError(f"the {name} in {field!r} could mark decimals or thousands")
        return value


def with_either_quoting[T](
    world: Group, dialect: Dialect, read: Callable[[Dialect, list[Records]], T]
) -> T:
    """read(dialect, readers), or if that fails where `\\"` stands, the same with backslash escapes.

    The first of those may come anywhere in a file. `read` lists the `Records` that it uses.
    """
    readers: list[Records] = []
    try:
        return read(dialect, readers)
    except InputError:
        if dialect.escaped or not world.any(any(reader.met_backslash for reader in readers)):
            raise
    return read(replace(dialect, escaped=True), [])


def position_fault(numbers: Array, sizes: Sequence[int], first: int) -> Fault | None:
    """The first record whose row or column, counted from `first`, is not one of the matrix's."""
    faults = []
    for column, size, name in zip(numbers.T, sizes, ("row", "column"), strict=False):
        last = size + first - 1
        for e in np.flatnonzero(np.clip(np.rint(column), first, last) != column)[:1].tolist():
            if column[e].is_integer():
                faults.append((e, f"{name} {column[e]:.0f} is outside {first} to {last}"))
            else:
                faults.append((e, f"'{column[e]}' is not a row or column number"))
    return min(faults, default=None)


def earliest(*faults: Fault | None) -> Fault | None:
    """The first of some faults."""
    return min(filter(None, faults), default=None)


def _label(field: str) -> str:
    if not field:
        raise ValueError("an id is missing")
    if not field.isprintable():
        if re.search("[\0\udc80-\udcff]", field):
            raise ValueError(NOT_UTF8)
        if _RUN_ON.search(field):
            raise ValueError("a stray quote makes one field of several lines")
    return field
