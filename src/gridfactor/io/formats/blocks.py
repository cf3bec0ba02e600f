"""For text that is not delimited: blocks of whole lines, which the ranks take in turn."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import TextFile, open_bytes, reading
from gridfactor.io.text.dialect import NOT_UTF8

if TYPE_CHECKING:
    import polars as pl

BLOCK = 1 << 24  # bytes


class Block(NamedTuple):
    """Whole lines of a file, the first of which has the number `line`."""

    path: TextFile
    line: int
    text: bytes

    def lines(self) -> pl.LazyFrame:
        """Each `line` without blanks at its end, and its `number` from 0."""
        import polars as pl

        try:
            text = self.text.decode()
        except UnicodeDecodeError as error:
            raise self.fault(self.text.count(b"\n", 0, error.start), NOT_UTF8) from None
        lines: pl.Series = pl.Series("line", [text]).str.split("\n")[0].str.strip_chars_end()
        return lines.to_frame("line").lazy().with_row_index("number")

    def fault(self, lines_on: int, problem: str) -> InputError:
        """The error for a line that is `lines_on` below the first."""
        return InputError(f"{self.path}, line {self.line + lines_on}: {problem}")


def _after_last_line(text: bytes) -> int:
    return text.rfind(b"\n") + 1


def _blocks(path: TextFile, size: int, cut: Callable[[bytes], int]) -> Iterator[Block]:
    line = 1
    with reading(path), open_bytes(path) as file:
        text = file.read(size).removeprefix(b"\xef\xbb\xbf")
        while more := file.read(size):
            if end := cut(text):
                yield Block(path, line, text[:end])
                line += text.count(b"\n", 0, end)
            text = text[end:] + more
    yield Block(path, line, text)


def own_blocks(
    paths: Sequence[TextFile], world: Group, cut: Callable[[bytes], int] = _after_last_line
) -> Iterator[list[Block]]:
    """The blocks for each of this rank's batches: several, if the files are small. Not collective.

    `cut` gives the last place in some text where a block may end, or 0. Every rank reads all the
    bytes, which costs little beside parsing them.
    """
    size = min(BLOCK, sum(map(os.path.getsize, paths)) // world.size + 64)
    batch: list[Block] = []
    turn = 0
    filled = 0
    for path in paths:
        for block in _blocks(path, size, cut):
            if turn % world.size == world.rank:
                batch.append(block)
            filled += len(block.text)
            if 2 * filled >= size:
                if batch:
                    yield batch
                batch = []
                turn += 1
                filled = 0
    if batch:
        yield batch
