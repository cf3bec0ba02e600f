"""The commands' standard output: rank 0's alone, with failures told apart from other files'."""

import io
import os
import sys
from collections.abc import Buffer

from gridfactor.grid import launch


class StdoutError(Exception):
    """Stdout cannot be written. It is no OSError, which would be blamed on the file at hand."""


class _Descriptor(io.RawIOBase):
    def __init__(self, number: int) -> None:
        self._number = number
        self._failed = False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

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


def install() -> None:
    """Replace `sys.stdout`."""
    if sys.stdout is None:  # it was closed, and its number may by now be another file's
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(_Descriptor(-1)))
        return
    buffer = io.BufferedWriter(_Descriptor(sys.stdout.fileno()))
    sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, sys.stdout.errors)
