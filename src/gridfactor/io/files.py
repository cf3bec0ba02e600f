"""Opening inputs, and replacing outputs in one step."""

import contextlib
import gzip
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from gridfactor.errors import GridfactorError, InputError, OutputError

PathLike = str | os.PathLike[str]


def _reason(error: Exception) -> str:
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
        raise InputError(f"cannot read {path}: {_reason(error)}") from None


def is_gzip(path: PathLike) -> bool:
    """Whether the file is compressed, whatever its name."""
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: PathLike) -> IO[bytes]:
    """The file's contents, decompressed."""
    return cast(IO[bytes], gzip.open(path) if is_gzip(path) else open(path, "rb"))


def _create_beside(target: Path) -> Path:
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    temporary.touch(exist_ok=False)
    return temporary


def check_writable(path: PathLike, *inputs: PathLike) -> None:
    """Refuse a path that `replacing` could not write, or that is one of the inputs."""
    target = Path(os.path.realpath(path))
    try:
        if os.fspath(path).endswith(os.sep) or (target.exists() and not target.is_file()):
            raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
        if target.exists() and any(os.path.exists(i) and target.samefile(i) for i in inputs):
            raise InputError(f"cannot write {path}: it is also the input")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        _create_beside(target).unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {_reason(error)}") from None


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Report a failure to write, such as a full disk."""
    try:
        yield
    except GridfactorError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {_reason(error)}") from None


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A new file that takes the place of `path` once the block ends without an error."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    with writing(path):
        temporary = _create_beside(target)
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with writing(path):
            with open(temporary, "rb+") as file:
                os.fsync(file.fileno())
            os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
