"""An NVIDIA GPU, through CuPy. Importing this imports CuPy."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gridfactor.devices.cuda.ranking import CudaCandidates
from gridfactor.devices.cuda.sparse import CudaRows
from gridfactor.devices.device import Device
from gridfactor.devices.sparse import Compressed
from gridfactor.devices.threads import Span, ThreadPool
from gridfactor.errors import InputError
from gridfactor.kernels import arrays
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.cuda import dense, hals
from gridfactor.kernels.cuda.jit import WARP

_RUN = 1 << 26  # numbers in a run of rows, which bounds temporaries and sums in float32
_SUMMING = 4096  # warps that share a sum


class _Stream(ThreadPool):
    """One thread, which hands the GPU long runs of rows."""

    def spans(self, rows: int, cost: int, multiple: int = 1) -> list[Span]:
        step = max(1, _RUN // max(cost, 1))
        return [(lo, min(lo + step, rows)) for lo in range(0, rows, step)]


def _warps(threads: int) -> int:
    return -(-threads // WARP)


class Cuda(Device):
    """Arrays are CuPy's. It serves one process, which exchanges nothing."""

    def __init__(self, name: str, host_pool: ThreadPool, memory: float) -> None:
        self.name = name
        self.pool = _Stream()
        self.host_pool = host_pool
        self.memory = memory

    def zeros(self, rows: int, columns: int, dtype: DTypeLike) -> cupy.ndarray:
        return cupy.zeros((rows, columns + -columns % arrays.per_line(dtype)), dtype)

    def put(self, array: Array) -> cupy.ndarray:
        return cupy.asarray(array, order="C")

    def get(self, array: Array) -> Array:
        return cupy.asnumpy(array) if isinstance(array, cupy.ndarray) else array

    def on_host_threads(
        self, task: Callable[[Array, Array], None], given: Array, out: Array
    ) -> None:
        fetched = self.get(given)
        pool = self.host_pool
        with self.on_host(out) as rows:
            spans = pool.spans(len(rows), 4 * rows.shape[1], multiple=64)
            pool.map(task, [(fetched[lo:hi], rows[lo:hi]) for lo, hi in spans])

    def add_multiple(self, factor: float, x: Array, keep: float, out: Array) -> None:
        number = out.dtype.type
        dense.add_multiple(_warps(out.size), number(factor), x, number(keep), out)

    def extrapolate(self, new: Array, old: Array, beta: float, keep: float, out: Array) -> None:
        number = out.dtype.type
        dense.extrapolate(_warps(out.size), new, old, number(beta), number(keep), out)

    def _sum(self, kernel: Callable[..., None], *given: Array) -> float:
        sums = cupy.empty(min(_SUMMING, len(given[0])), np.float64)
        kernel(len(sums), *given, sums)
        return float(sums.get().sum())

    def inner(self, a: Array, b: Array) -> float:
        return self._sum(dense.inner, a, b)

    def weighted_squares(self, a: Array, centre: Array, weights: Array) -> float:
        return self._sum(dense.weighted_squares, a, centre, weights)

    def cross(self, a: Array, b: Array, m: int, n: int) -> Array:
        product: Array = cupy.dot(a.T, b).get()
        return product[:m, :n]

    def multiplier(self, small: Array, dtype: np.dtype) -> Callable[[Array, Array], None]:
        count, k = small.shape
        padded = arrays.zeros(count + -count % arrays.per_line(dtype), k, dtype)
        padded[:count, :k] = small
        held = self.put(padded)

        def multiply(rows: Array, out: Array) -> None:
            cupy.dot(rows.copy() if out is rows else rows, held, out=out)

        return multiply

    def sweeper(
        self, coupling: Array, inverse: Array, sweeps: int
    ) -> Callable[[Array, Array, Array], None]:
        k = len(inverse)
        dtype = inverse.dtype
        system = arrays.zeros(k + 1, k, dtype)
        system[:k, :k] = coupling
        system[k, :k] = inverse
        held = self.put(system)
        kernel = hals.sweeping(dtype, system.shape[1])

        def sweep(rhs: Array, start: Array, out: Array) -> None:
            kernel(_warps(len(out) * arrays.per_line(dtype)), held, k, rhs, start, out, sweeps)

        return sweep

    def dense_product(self, a: Array, is_flipped: bool, panel: Array, out: Array, k: int) -> None:
        cupy.dot(a.T if is_flipped else a, panel, out=out)

    def hold(self, block: Compressed, owned: tuple[int, int], columns: int) -> CudaRows:
        return CudaRows(block, owned, columns)

    def candidates(self, vectors: Array, allowed: Array) -> CudaCandidates:
        return CudaCandidates(vectors, allowed)


def current() -> cupy.cuda.Device:
    """The GPU that CuPy is set to."""
    try:
        cupy.cuda.runtime.getDeviceCount()
        return cupy.cuda.Device(None)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(
            f"the device cuda needs a GPU, and none can be used ({error}). Ask for one, as with "
            "--gpus-per-node in Slurm, or use the device cpu"
        ) from None


@functools.cache
def _name(number: int) -> str:
    return str(cupy.cuda.runtime.getDeviceProperties(number)["name"].decode())


@contextlib.contextmanager
def opened(gpu: cupy.cuda.Device, pool: ThreadPool) -> Iterator[Cuda]:
    """Work on a GPU, and then give back its memory."""
    allocator = cupy.get_default_memory_pool()
    name = _name(gpu.id)
    with gpu:
        try:
            yield Cuda(name, pool, gpu.mem_info[0] + allocator.free_bytes())
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"The {name} is full ({error}). Use a smaller k, or the device cpu"
            ) from None
        finally:
            allocator.free_all_blocks()
