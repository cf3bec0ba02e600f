"""Tables of results: between ranks, and into files. They are streamed a frame at a time."""

import functools
import io
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

import polars as pl

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io import guard
from gridfactor.io.files import PathLike
from gridfactor.io.forks import require_polars
from gridfactor.io.root import written_by_root
from gridfactor.kernels.arrays import Array

Table = Iterable[pl.DataFrame]
"""At least one frame, on rank 0. Under MPI, taking each is collective."""


_LISTED = 32  # values, up to which polars takes a list sooner than an array
_TYPES = {"l": pl.Int64(), "f": pl.Float32(), "d": pl.Float64(), "O": pl.String()}


def series(values: Array, name: str = "") -> pl.Series:
    """An array of numbers, or of text and None."""
    kind = values.dtype.char
    if kind == "O" or (len(values) <= _LISTED and kind in _TYPES):
        return pl.Series(name, values.tolist(), _TYPES[kind])
    return pl.Series(name, values)


def frame_of(columns: Mapping[str, Array]) -> pl.DataFrame:
    """Such arrays as a frame, sooner than `pl.DataFrame` makes a short one."""
    first, *others = [series(values, name) for name, values in columns.items()]
    return first.to_frame().hstack(others, in_place=True)


def stacked(table: Table) -> pl.DataFrame:
    """The frames as one. Unlike `pl.concat` this needs no threads, which a fork does not keep."""
    return functools.reduce(pl.DataFrame.vstack, table)


def pack(frame: pl.DataFrame) -> bytes:
    """A frame as bytes for another rank."""
    buffer = io.BytesIO()
    frame.write_ipc(buffer)
    return buffer.getvalue()


def unpack(parts: list[bytes]) -> pl.DataFrame:
    """Packed frames, one under another."""
    return pl.concat([pl.read_ipc(io.BytesIO(part)) for part in parts])


def to_root(world: Group, frame: pl.DataFrame) -> pl.DataFrame:
    """Every rank's rows on rank 0, in rank order, and none elsewhere. Collective."""
    if world.size == 1:
        return frame
    parts = world.alltoall_bytes([pack(frame)] + [b""] * (world.size - 1))
    return unpack(parts) if world.rank == 0 else frame.clear()


def write_csv(file: IO[bytes], frame: pl.DataFrame, header: bool, separator: str = ",") -> None:
    """Append rows, with an apostrophe before any text that a spreadsheet would run."""
    texts = [pl.col(name) for name, kind in frame.schema.items() if kind == pl.String]
    risky = [text.str.contains(guard.RISKY) & ~text.str.contains(guard.NEGATIVE) for text in texts]
    safe = [
        pl.when(r).then("'" + text).otherwise(text).name.keep()
        for r, text in zip(risky, texts, strict=True)
    ]
    first = frame.to_series(0)
    is_like_a_comment = first.dtype == pl.String and first.str.contains("^[#%]").any()
    text = frame.with_columns(safe).write_csv(
        include_header=header,
        separator=separator,
        quote_style="non_numeric" if is_like_a_comment else "necessary",
    )
    file.write(text.encode())


class _Parquet:
    """Collects frames on disk, and joins them into one file on closing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts = list[Path]()
        self._folder = tempfile.TemporaryDirectory(".part", ".", path.parent)

    def append(self, frame: pl.DataFrame) -> None:
        self._parts.append(Path(self._folder.name, str(len(self._parts))))
        self._parts[-1].write_bytes(pack(frame))

    def close(self) -> None:
        parts = self._parts
        self._parts = []
        with self._folder:
            if parts:
                pl.scan_ipc(parts, glob=False).sink_parquet(self._path)


def table_format(path: PathLike) -> str:
    """The suffix of a table's file, which says its format."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"cannot write a table to {path}: name it .csv, .tsv or .parquet")
    return suffix


def write_table(world: Group, table: Table, path: PathLike) -> int:
    """Replace `path` by the table, and return its number of rows. Collective."""
    suffix = table_format(path)
    count = 0
    require_polars("writing a table")
    with written_by_root(
        world, path, _Parquet if suffix == ".parquet" else lambda name: name.open("wb")
    ) as write:
        for number, frame in enumerate(table):
            if suffix == ".parquet":
                write(_Parquet.append, frame)
            else:
                write(write_csv, frame, number == 0, "," if suffix == ".csv" else "\t")
            count += frame.height
    return count
