"""Finding and opening inputs."""

import contextlib
import glob
import importlib
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Buffer, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from gridfactor.errors import GridfactorError, InputError

PathLike = str | os.PathLike[str]

_UNREADABLE = OSError, EOFError, ValueError, KeyError, zlib.error, zipfile.BadZipFile
_UNPACKERS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": "bz2",
    rb"\xfd7zXZ\x00": "lzma",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def reason(error: Exception) -> str:
    number = getattr(error, "errno", None)
    return os.strerror(number).lower() if number else str(error)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Report what libraries raise on a missing or damaged file as bad input."""
    try:
        yield
    except GridfactorError:
        raise
    except Exception as error:
        # The unpackers' modules are imported on demand, since a build of Python may lack them.
        if isinstance(error, _UNREADABLE) or type(error).__name__ in ("ZstdError", "LZMAError"):
            raise InputError(f"cannot read {path}: {reason(error)}") from None
        raise


@dataclass(frozen=True)
class TextFile:
    """A path, and the encoding of its text if that is not UTF-8."""

    path: Path
    encoding: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def as_text_files[T](encoding: str | None, *inputs: T) -> list[T | TextFile]:
    """The inputs, of which those that are paths will be read in this encoding."""
    if encoding is None:
        return list(inputs)
    try:
        "".encode(encoding)
    except LookupError, TypeError:
        raise InputError(f"encoding must be the name of an encoding, not {encoding!r}") from None
    if not any(isinstance(given, str | os.PathLike) for given in inputs):
        raise InputError("encoding applies only to files of text, and none is given")
    return [
        TextFile(Path(given), encoding) if isinstance(given, str | os.PathLike) else given
        for given in inputs
    ]


class _Recoded(io.RawIOBase):
    """Text as UTF-8 bytes, which can be read forwards only."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._left = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        self._left = self._left or self._text.read(1 << 16).encode()
        count = min(memoryview(buffer).nbytes, len(self._left))
        memoryview(buffer)[:count] = self._left[:count]
        self._left = self._left[count:]
        return count

    def close(self) -> None:
        self._text.close()
        super().close()


def _unpacked(file: io.BufferedReader) -> IO[bytes]:
    """The contents of a compressed file or of a zip of one file, whatever its name; or `file`."""
    magic = file.peek(10)
    for pattern, module in _UNPACKERS.items():
        if re.match(pattern, magic):
            unpacked: IO[bytes] = importlib.import_module(f"compression.{module}").open(file, "rb")
            return unpacked
    if magic.startswith(b"PK\x03\x04") and file.seekable():
        archive = zipfile.ZipFile(file)
        members = [m for m in archive.infolist() if not m.is_dir() and not _is_hidden(m.filename)]
        if len(members) == 1 and not members[0].filename.endswith((".npy", ".xml")):
            try:
                return archive.open(members[0])
            except RuntimeError as error:  # a password, or a method that Python lacks
                raise OSError(str(error)) from None
        file.seek(0)
    return file


def _is_hidden(relative: PathLike) -> bool:
    return any(name[0] in "._" for name in Path(relative).parts)


def is_packed(path: PathLike) -> bool:
    """Whether `open_bytes` unpacks the file."""
    with open(path, "rb") as file:
        return _unpacked(file) is not file


@contextlib.contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """The contents of a file or a pipe, unpacked; for a `TextFile`, as UTF-8."""
    with open(path, "rb") as raw, _unpacked(raw) as file:
        if isinstance(path, TextFile) and path.encoding:
            yield io.BufferedReader(_Recoded(io.TextIOWrapper(file, path.encoding, newline="")))
        else:
            yield file


def skip(file: IO[bytes], count: int) -> None:
    """Move on by `count` bytes."""
    if file.seekable():
        file.seek(count, os.SEEK_CUR)
    while not file.seekable() and count > 0 and (passed := len(file.read(min(count, 1 << 24)))):
        count -= passed


def parts_of(path: PathLike) -> list[Path]:
    """The file itself, or the data files in a folder or that match a pattern, in natural order."""
    if os.path.isdir(path):
        found = [part for part in Path(path).rglob("*") if not _is_hidden(part.relative_to(path))]
    elif not os.path.exists(path) and glob.has_magic(os.fspath(path)):
        found = [part for part in map(Path, glob.glob(os.fspath(path))) if part.name[0] != "_"]
    elif stat.S_ISREG(os.stat(path).st_mode):
        return [Path(path)]
    else:
        raise InputError(f"cannot read {path}: it is a pipe or a device, not a file")
    if not (found := [part for part in found if part.is_file() and part.stat().st_size]):
        raise InputError(f"cannot read {path}: it has no files with anything in them")
    return sorted(
        found, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part))
    )


def partition_of(part: Path, root: PathLike) -> dict[str, str | None]:
    """The columns that Spark's partitionBy has moved into the names of folders under `root`."""
    folders = (
        part.parent.parts[len(Path(root).parts) :] if os.path.isdir(root) else part.parent.parts
    )
    return {
        key: None if value == _NULL_PARTITION else unquote(value)
        for key, sign, value in (folder.partition("=") for folder in folders)
        if sign and part != Path(root)
    }
