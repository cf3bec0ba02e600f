"""Writing and opening the HDF5 files that we store: models, checkpoints and converted matrices."""

import contextlib
import io
import os
from collections.abc import Buffer, Iterator
from pathlib import Path

import h5py
import numpy as np

from gridfactor.errors import GridfactorError, InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike, reading
from gridfactor.io.store.checksums import BLOCK, Checksums, block_count, read_block
from gridfactor.kernels import arrays
from gridfactor.kernels.arrays import Array

SIGNATURE = b"\x89HDF"

# What h5py raises for a file that is not as it should be, and what its readers then meet.
DAMAGE = OSError, KeyError, RuntimeError, ValueError, TypeError, IndexError, OverflowError


class _Disk(io.FileIO):
    """Keeps a failed write from HDF5, which can crash on one, to be raised by `check`."""

    failure: OSError | None = None

    def write(self, data: Buffer) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


class NewFile(h5py.File):  # type: ignore[misc]  # h5py has no stubs
    """A new file, without the locks that fail on NFS and Lustre, whose datasets can be mapped.

    It gets its checksums on closing.
    """

    def __init__(self, path: Path) -> None:
        self.disk = _Disk(path, "w+")
        # From this version of its layout on, HDF5 checks the records that lead to the checksums.
        super().__init__(self.disk, "w", libver=("v108", "v108"), alignment_interval=arrays.LINE)

    def close(self) -> None:
        if self.disk.closed:
            return
        with self.disk:
            try:
                self.flush()
                checksums = Checksums.reserve(self, os.fstat(self.disk.fileno()).st_size)
            finally:
                super().close()
                self.disk.check()
            checksums.write(self.disk.fileno())


def put(file: NewFile, name: str, length: int, first: int, rows: Array) -> None:
    """Write rows into a dataset of `length` rows, which is made on first use."""
    if name not in file:
        kind = h5py.string_dtype() if rows.dtype == object else rows.dtype
        file.create_dataset(name, (length, *rows.shape[1:]), kind)
    file[name][first : first + len(rows)] = rows
    file.disk.check()


def read_ids(stored: h5py.Dataset) -> Array:
    """Integers, or text."""
    return np.asarray(stored.asstr()[()] if stored.dtype.kind in "OS" else stored[()])


def open_any(path: PathLike) -> h5py.File:
    """Open a file to read: without locks, unless this process already has it open with them."""
    for locking in (False, "best-effort"):
        try:
            return h5py.File(path, "r", locking=locking)
        except OSError as error:
            if "flag values don't match" not in str(error):
                raise
    return h5py.File(path, "r", locking=True)


@contextlib.contextmanager
def left_open(path: PathLike) -> Iterator[h5py.File]:
    """`open_any`, for datasets that are read later. It is closed with those, or on an error."""
    file = open_any(path)
    try:
        yield file
    except BaseException:
        file.close()
        raise


class StoredFile:
    """One of our files, opened once so that it stays the same one if it is replaced meanwhile.

    `what` names its kind in messages, and `remedy` ends that for a damaged one.
    """

    def __init__(self, path: PathLike, what: str, remedy: str) -> None:
        self.path = path
        self._what = what
        self._remedy = remedy

    def damaged(self) -> InputError:
        """The refusal of a file that is not as it was written."""
        return InputError(
            f"the {self._what} {self.path} is damaged, or another program has changed it: "
            f"{self._remedy}"
        )

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Report as damage whatever goes wrong in making sense of the file."""
        try:
            yield
        except GridfactorError:
            raise
        except DAMAGE as error:
            if getattr(error, "errno", None):  # the disk has failed, and not the file
                with reading(self.path):
                    raise
            raise self.damaged() from None

    @contextlib.contextmanager
    def open(self, world: Group, whole: bool = False) -> Iterator[h5py.File]:
        """The file, once it has been checked. Collective; each rank checks its share of the bytes.

        With `whole`, every rank reads all of them, and keeps them for `array`.
        """
        with contextlib.ExitStack() as stack:
            with world.agree(), reading(self.path):
                self._raw = stack.enter_context(open(self.path, "rb"))
                if self._raw.read(len(SIGNATURE)) != SIGNATURE:
                    raise InputError(
                        f"{self.path} is damaged or is not a gridfactor {self._what}: "
                        "it is not an HDF5 file"
                    )
                with self.parsing():
                    file = stack.enter_context(h5py.File(self._raw, "r"))
                    checksums = Checksums.of(file)
                    self._check(world, checksums, whole)
            firsts = world.share(None if checksums is None else checksums.values[:1].tolist())
            if firsts.count(firsts[0]) < world.size:
                raise InputError(f"{self.path} is not the same file on all ranks")
            yield file

    def _check(self, world: Group, checksums: Checksums | None, whole: bool) -> None:
        descriptor = self._raw.fileno()
        size = os.fstat(descriptor).st_size
        numbers = range(block_count(size))
        if whole:
            self._bytes = arrays.zeros(1, size, np.uint8)[0]
            blocks = ((n, read_block(descriptor, n, self._bytes[n * BLOCK :])) for n in numbers)
        else:
            self._bytes = np.asarray(np.memmap(self._raw, np.uint8, "r"))
            room = np.empty(BLOCK, np.uint8)
            first, end = (len(numbers) * r // world.size for r in (world.rank, world.rank + 1))
            blocks = ((n, read_block(descriptor, n, room)) for n in numbers[first:end])
        if checksums is None:
            list(blocks if whole else ())
        elif not checksums.hold_for(blocks):
            raise self.damaged()

    def array(self, dataset: h5py.Dataset) -> Array:
        """A dataset's numbers where they lie: in memory, or on disk until they are used."""
        start = dataset.id.get_offset()
        if start is None or start % dataset.dtype.itemsize or not dataset.size:
            return np.asarray(dataset[()])
        return np.ndarray(dataset.shape, dataset.dtype, self._bytes, start)
