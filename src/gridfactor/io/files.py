"""Finding and opening inputs."""

import contextlib
import glob
import gzip
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from gridfactor.errors import GridfactorError, InputError

PathLike = str | os.PathLike[str]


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
    except (OSError, EOFError, ValueError, KeyError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {reason(error)}") from None
    except Exception as error:
        if type(error).__name__ != "ZstdError":  # its module is imported only when needed
            raise
        raise InputError(f"cannot read {path}: {error}") from None


@dataclass(frozen=True)
class TextFile:
    """A path, and the encoding of its text if that is not UTF-8."""

    path: Path
    encoding: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


class _Recoded(io.RawIOBase):
    """Text as UTF-8 bytes, which can be read forwards only."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._left = text, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or self._text.read(1 << 16).encode()
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count

    def close(self) -> None:
        self._text.close()
        super().close()


def decompressor(path: PathLike) -> Any:
    """The module that unpacks the file, whatever its name, or None if it is plain."""
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic == b"\x28\xb5\x2f\xfd":
        from compression import zstd  # some builds of Python lack it

        return zstd
    return gzip if magic.startswith(b"\x1f\x8b") else None


def open_bytes(path: PathLike) -> IO[bytes]:
    """The file's contents, unpacked; for a `TextFile`, as UTF-8."""
    file: IO[bytes] = (decompressor(path) or io).open(path, "rb")
    if isinstance(path, TextFile) and path.encoding:
        return io.BufferedReader(_Recoded(io.TextIOWrapper(file, path.encoding, newline="")))
    return file


def skip(file: IO[bytes], count: int) -> None:
    """Move on by `count` bytes."""
    if file.seekable():
        file.seek(count, os.SEEK_CUR)
    while not file.seekable() and count > 0 and (passed := len(file.read(min(count, 1 << 24)))):
        count -= passed


def parts_of(path: PathLike) -> list[Path]:
    """The file itself, or the data files in a folder or that match a pattern, in natural order."""
    if os.path.isdir(path):
        found = [
            part
            for part in Path(path).rglob("*")
            if not any(name[0] in "._" for name in part.relative_to(path).parts)
        ]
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


def partition_of(part: Path, root: PathLike) -> dict[str, str]:
    """The columns that Spark's partitionBy has moved into the names of folders under `root`."""
    folders = (
        part.parent.parts[len(Path(root).parts) :] if os.path.isdir(root) else part.parent.parts
    )
    return {
        key: unquote(value)
        for key, sign, value in (folder.partition("=") for folder in folders)
        if sign and part != Path(root)
    }
