"""Checksums over every byte of a stored HDF5 file, as docs/model-file.md describes them.

HDF5's own cover neither text nor contiguous arrays, and it can loop for ever on damaged text. So
the file is checked as plain bytes, before HDF5 reads anything but the way to the checksums.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import h5py
import numpy as np
from xxhash import xxh3_64_intdigest

from gridfactor.kernels.arrays import Array

DATASET = "checksums"
BLOCK = 1 << 19  # bytes under one checksum; they stay in the cache between reading and hashing
_SUPERBLOCK = 48  # bytes that HDF5 checks itself, and changes while a file is open to write
_SLACK = 1 << 16  # bytes by which closing a file may still lengthen it


def block_count(size: int) -> int:
    """How many blocks a file of `size` bytes has."""
    return -(-size // BLOCK)


def read_block(descriptor: int, number: int, room: Array) -> Array:
    """One block of a file, read into `room`. The last is short, and any past it are empty."""
    filled = 0
    while count := os.preadv(descriptor, [room[filled:BLOCK].data], number * BLOCK + filled):
        filled += count
    return room[:filled]


@dataclass(frozen=True)
class Checksums:
    """A file's checksums, and the byte at which they lie in it."""

    values: Array
    offset: int

    @classmethod
    def reserve(cls, file: h5py.File, size: int) -> Checksums:
        """Make room for the checksums in a file of `size` bytes that is about to be closed."""
        count = block_count(size + 8 * block_count(size) + _SLACK)
        values = np.zeros(count, "<u8")
        return cls(values, file.create_dataset(DATASET, data=values).id.get_offset())

    @classmethod
    def of(cls, file: h5py.File) -> Checksums | None:
        """Those that a file holds, if it has any."""
        if DATASET not in file:
            return None
        stored = file[DATASET]
        return cls(stored[()], stored.id.get_offset() or 0)

    def _digest(self, number: int, block: Array) -> int:
        """A block's checksum, which leaves out the superblock and the checksums themselves."""
        start = self.offset - number * BLOCK
        end = start + self.values.nbytes
        if start < len(block) and end > 0:
            block = np.concatenate([block[: max(start, 0)], block[end:]])
        return xxh3_64_intdigest(block[_SUPERBLOCK:].data if number == 0 else block.data)

    def write(self, descriptor: int) -> None:
        """Fill the room that was reserved, once the rest of the file is written."""
        room = np.empty(BLOCK, np.uint8)
        for number in range(len(self.values)):
            self.values[number] = self._digest(number, read_block(descriptor, number, room))
        os.pwrite(descriptor, self.values.tobytes(), self.offset)

    def hold_for(self, blocks: Iterable[tuple[int, Array]]) -> bool:
        """Whether each of these numbered blocks is as it was written."""
        return all(
            number < len(self.values) and self._digest(number, block) == self.values[number]
            for number, block in blocks
        )
