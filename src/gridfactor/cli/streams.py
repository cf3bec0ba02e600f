"""The commands' results, which are rank 0's alone, and their log, which may never end a job."""

import io
import os
import sys
from collections.abc import Buffer
from typing import TextIO

from gridfactor.grid import launch


class StdoutError(Exception):
    """Stdout cannot be written. It is no OSError, which would be blamed on the file at hand."""


class _Descriptor(io.RawIOBase):
    def __init__(self, number: int) -> None:
        self._number = number

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)


class _Results(_Descriptor):
    _failed = False

    def write(self, data: Buffer) -> int:
        # After a failure, Python's own flush at exit must not report it again.
        if self._failed or launch.rank() > 0:
            return memoryview(data).nbytes
        try:
            return os.write(self._number, data)
        except OSError as error:
            self._failed = True
            reason = str(error.strerror).lower()
            raise StdoutError(f"cannot write to standard output: {reason}") from error


class _Log(_Descriptor):
    def write(self, data: Buffer) -> int:
        try:
            return os.write(self._number, data)
        except OSError:
            return memoryview(data).nbytes


def _replacement(stream: TextIO | None, kind: type[_Descriptor]) -> TextIO:
    if stream is None:  # it was closed, and its number may by now be another file's
        return io.TextIOWrapper(io.BufferedWriter(kind(-1)))
    buffer = io.BufferedWriter(kind(stream.fileno()))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=kind is _Log)


def install() -> None:
    """Replace `sys.stdout` and `sys.stderr`."""
    sys.stdout = _replacement(sys.stdout, _Results)
    sys.stderr = _replacement(sys.stderr, _Log)
