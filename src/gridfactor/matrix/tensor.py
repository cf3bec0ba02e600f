"""A dense tensor as a matrix whose rows are some of its modes, and whose columns are the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gridfactor.kernels.arrays import Array


class Sliceable(Protocol):
    """An array, or what reads like one, such as an HDF5 dataset."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, box: tuple[slice, ...], /) -> Array: ...


@dataclass(frozen=True)
class Unfolding:
    """`groups` are the modes of the rows and of the columns, each from the slowest to change."""

    shape: tuple[int, ...]
    groups: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], column_major: bool = False) -> Unfolding:
        """The squarest matrix that has the cells in the order in which they are stored."""
        modes = tuple(range(len(shape)))
        split = min(modes[1:], key=lambda s: math.prod(shape[:s]) + math.prod(shape[s:]))
        first = modes[:split]
        second = modes[split:]
        return cls(shape, (second[::-1], first[::-1]) if column_major else (first, second))

    def sizes(self, side: int) -> tuple[int, ...]:
        """The sizes of the modes of the rows (0) or of the columns (1)."""
        return tuple(self.shape[mode] for mode in self.groups[side])

    @property
    def matrix(self) -> tuple[int, int]:
        """The matrix's shape."""
        return math.prod(self.sizes(0)), math.prod(self.sizes(1))

    def indices(self, side: int, numbers: Array) -> dict[int, Array]:
        """For each mode of a side, the index that these rows or columns have in it."""
        return dict(
            zip(self.groups[side], np.unravel_index(numbers, self.sizes(side)), strict=True)
        )

    def cell(self, row: int, column: int) -> tuple[int, ...]:
        """The tensor's index of a cell of the matrix."""
        indices = self.indices(0, np.asarray(row)) | self.indices(1, np.asarray(column))
        return tuple(int(indices[mode]) for mode in sorted(indices))


def _boxes(lo: int, hi: int, shape: tuple[int, ...]) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """The few boxes that make up a run of a row-major array's cells, each with its size."""
    inner = math.prod(shape[1:])
    while lo < hi:
        i, offset = divmod(lo, inner)
        if offset == 0 and (whole := (hi - lo) // inner):
            yield whole * inner, (slice(i, i + whole), *[slice(None)] * (len(shape) - 1))
            lo += whole * inner
        else:
            lo = min(hi, (i + 1) * inner)
            for size, box in _boxes(offset, lo - i * inner, shape[1:]):
                yield size, (slice(i, i + 1), *box)


@dataclass(frozen=True)
class Unfolded:
    """The row-major unfolding of a tensor that can be sliced but not reshaped."""

    tensor: Sliceable
    unfolding: Unfolding

    def __getitem__(self, part: tuple[slice, slice]) -> Array:
        rows, columns = (
            list(_boxes(int(run.start), int(run.stop), self.unfolding.sizes(side)))
            for side, run in enumerate(part)
        )
        return np.block(
            [
                [self.tensor[down + across].reshape(m, n) for n, across in columns]
                for m, down in rows
            ]
        )


def unfolded(tensor: Sliceable) -> tuple[Array | Unfolded, Unfolding]:
    """The tensor as a matrix, without a copy."""
    if isinstance(tensor, np.ndarray) and np.isfortran(tensor):
        unfolding = Unfolding.of(tensor.shape, column_major=True)
        return tensor.T.reshape(unfolding.matrix), unfolding
    unfolding = Unfolding.of(tensor.shape)
    if isinstance(tensor, np.ndarray) and tensor.flags.c_contiguous:
        return tensor.reshape(unfolding.matrix), unfolding
    return Unfolded(tensor, unfolding), unfolding
