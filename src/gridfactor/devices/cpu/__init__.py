"""The host's cores, with the kernels that Numba compiles."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from gridfactor.devices.cpu.ranking import CpuCandidates, Shelf
from gridfactor.devices.cpu.sparse import CpuRows
from gridfactor.devices.device import Device
from gridfactor.devices.sparse import Compressed
from gridfactor.devices.threads import ThreadPool
from gridfactor.kernels import arrays, dense, hals
from gridfactor.kernels import rows as moving
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import Lanes, lanes

_STRIP = 42 * dense.HEIGHTS  # columns that a thread takes at a time


def _line(array: Array) -> Lanes:
    return lanes(arrays.per_line(array.dtype))


class Cpu(Device):
    """Arrays are NumPy's, and the rank's threads share out their rows."""

    name = "cpu"

    def __init__(self, pool: ThreadPool) -> None:
        self.pool = self.host_pool = pool
        self.memory = pool.memory

    def zeros(self, rows: int, columns: int, dtype: DTypeLike) -> Array:
        return arrays.zeros(rows, columns, dtype)

    def put(self, array: Array) -> Array:
        return array

    def get(self, array: Array) -> Array:
        return array

    def on_host_threads(
        self, task: Callable[[Array, Array], None], given: Array, out: Array
    ) -> None:
        task(given, out)

    def pack(self, source: Array, rows: Array, out: Array) -> None:
        moving.pack(source, rows, out, _line(out))

    def add_to(self, source: Array, rows: Array, out: Array) -> None:
        moving.add_to(source, rows, out, _line(out))

    def add_multiple(self, factor: float, x: Array, keep: float, out: Array) -> None:
        dense.add_multiple(float(factor), x, float(keep), out, _line(out))

    def extrapolate(self, new: Array, old: Array, beta: float, keep: float, out: Array) -> None:
        hals.extrapolate(new, old, beta, keep, out, _line(out))

    def inner(self, a: Array, b: Array) -> float:
        return float(dense.inner(a.ravel(), b.ravel()))

    def weighted_squares(self, a: Array, centre: Array, weights: Array) -> float:
        return float(dense.weighted_squares(a, centre, weights, lanes(a.shape[1])))

    def cross(self, a: Array, b: Array, m: int, n: int) -> Array:
        return dense.cross(a, b, m, n)

    def multiplier(self, small: Array, dtype: np.dtype) -> Callable[[Array, Array], None]:
        count, k = small.shape
        padded = arrays.zeros(count, k, dtype)
        padded[:, :k] = small
        return lambda rows, out: dense.multiply(rows, padded, out, k)

    def sweeper(
        self, coupling: Array, inverse: Array, sweeps: int
    ) -> Callable[[Array, Array, Array], None]:
        tile = 4 * arrays.per_line(coupling.dtype)

        def sweep(rhs: Array, start: Array, out: Array) -> None:
            buffers = tuple(arrays.zeros(out.shape[1], tile, out.dtype) for _ in range(2))
            system = coupling, inverse
            hals.sweep(system, rhs, start, out, sweeps, buffers, lanes(tile), _line(out))

        return sweep

    def dense_product(self, a: Array, is_flipped: bool, panel: Array, out: Array, k: int) -> None:
        pool = self.pool
        width = panel.shape[1]
        if not is_flipped:
            spans = pool.spans(len(a), a.shape[1] // 4, multiple=dense.HEIGHTS)
            pool.map(dense.multiply, [(a[lo:hi], panel, out[lo:hi], k) for lo, hi in spans])
            return
        # Threads share out the columns, and the rows as well if there are too few of those.
        strips = [(lo, min(lo + _STRIP, a.shape[1])) for lo in range(0, a.shape[1], _STRIP)]
        threads = pool.size if a.size * width > 1 << 22 else 1
        slabs = threads // np.gcd(threads, len(strips)) if 0 < len(strips) < 4 * threads else 1
        cuts = np.linspace(0, len(a), slabs + 1).astype(int)
        tile = dense.tile_shape(k, a.dtype)
        out[:] = 0
        sums = [out] + [arrays.zeros(len(out), width, out.dtype) for _ in range(slabs - 1)]

        def by_columns(slab: int, first: int, last: int) -> None:
            rows = slice(cuts[slab], cuts[slab + 1])
            dense.add_transposed_product(a[rows], panel[rows], sums[slab], first, last, k, *tile)

        pool.map(by_columns, [(slab, *strip) for slab in range(slabs) for strip in strips])
        for partial in sums[1:]:
            out += partial

    def hold(self, block: Compressed, owned: tuple[int, int], columns: int) -> CpuRows:
        return CpuRows(block, owned, columns, self.pool)

    def candidates(self, vectors: Array, allowed: Array) -> CpuCandidates:
        return CpuCandidates(Shelf(vectors, allowed), self.pool)
