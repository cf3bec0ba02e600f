"""What the HDF5 files that we write have in common."""

from pathlib import Path

import h5py

from gridfactor.kernels.arrays import Array


def create(path: Path) -> h5py.File:
    """A new file, without the locks that fail on NFS and Lustre, whose datasets can be mapped."""
    return h5py.File(path, "w", locking=False, alignment_interval=64)


def put(file: h5py.File, name: str, length: int, first: int, rows: Array) -> None:
    """Write rows into a dataset of `length` rows, which is made on first use."""
    if name not in file:
        kind = h5py.string_dtype() if rows.dtype == object else rows.dtype
        file.create_dataset(name, (length, *rows.shape[1:]), kind)
    file[name][first : first + len(rows)] = rows


def read_ids(stored: h5py.Dataset) -> Array:
    """Integers, or text."""
    return stored.asstr()[()] if stored.dtype.kind in "OS" else stored[()]
