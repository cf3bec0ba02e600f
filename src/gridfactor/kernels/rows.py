"""Moving whole padded rows between arrays."""

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import kernel
from gridfactor.kernels.simd import Lanes, at, length, load, store


@kernel
def pack(source: Array, rows: Array, out: Array, line: Lanes) -> None:
    """out = source[rows]."""
    for t in range(len(rows)):
        for j in range(0, out.shape[1], length(line)):
            store(out, t, j, load(source, at(rows, t), j, line))


@kernel
def add_to(source: Array, rows: Array, out: Array, line: Lanes) -> None:
    """out[rows] += source."""
    for t in range(len(rows)):
        i = at(rows, t)
        for j in range(0, out.shape[1], length(line)):
            store(out, i, j, load(out, i, j, line) + load(source, t, j, line))
