"""What the HDF5 files that we write have in common."""

import io
from pathlib import Path
from typing import Any

import h5py

from gridfactor.kernels.arrays import Array


class _Disk(io.FileIO):
    """Keeps a failed write from HDF5, which can crash on one, to be raised by `check`."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


class NewFile(h5py.File):
    """A new file, without the locks that fail on NFS and Lustre, whose datasets can be mapped."""

    def __init__(self, path: Path, **more: str) -> None:
        self.disk = _Disk(path, "w+")
        super().__init__(self.disk, "w", alignment_interval=64, **more)

    def close(self) -> None:
        with self.disk:
            super().close()
        self.disk.check()


def put(file: NewFile, name: str, length: int, first: int, rows: Array) -> None:
    """Write rows into a dataset of `length` rows, which is made on first use."""
    if name not in file:
        kind = h5py.string_dtype() if rows.dtype == object else rows.dtype
        file.create_dataset(name, (length, *rows.shape[1:]), kind)
    file[name][first : first + len(rows)] = rows
    file.disk.check()


def read_ids(stored: h5py.Dataset) -> Array:
    """Integers, or text."""
    return stored.asstr()[()] if stored.dtype.kind in "OS" else stored[()]
