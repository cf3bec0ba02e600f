"""What a fit asks of the hardware. Nothing above this package knows which kind it has."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from gridfactor.devices.sparse import Compressed, SparseRows
from gridfactor.devices.threads import ThreadPool
from gridfactor.kernels.arrays import Array


class Candidates(Protocol):
    """Items to choose among, by the inner product of their vectors with a query."""

    def best(self, queries: Array, barred: Compressed, n: int) -> tuple[Array, Array]:
        """For each query its n best items and their scores; item −1 once there are no more.

        Of equals, the lower item comes first. Row t of `barred` is left out for query t. All these
        arrays are the host's.
        """


class Device(ABC):
    """Holds arrays, and has the kernels that iterations spend their time in.

    Its arrays take NumPy's operators and functions, but do not mix with the host's. Their rows are
    padded as `zeros` pads them. Reading, laying out and saving are the host's work.

    The kernels that take plain arrays work on one run of rows, which `pool` deals out.
    """

    name: str
    pool: ThreadPool
    host_pool: ThreadPool  # the rank's threads
    memory: float  # the bytes that this rank may use here

    @abstractmethod
    def zeros(self, rows: int, columns: int, dtype: DTypeLike) -> Array:
        """Zeros, with the columns rounded up to whole cache lines."""

    @abstractmethod
    def put(self, array: Array) -> Array:
        """The host's array here. It is a copy only if it must be."""

    @abstractmethod
    def get(self, array: Array) -> Array:
        """An array of either kind on the host. It is a copy only if it must be."""

    @contextlib.contextmanager
    def on_host(self, array: Array) -> Iterator[Array]:
        """The array as the host's, for the block to change."""
        fetched = self.get(array)
        yield fetched
        if fetched is not array:
            array[...] = self.put(fetched)

    @abstractmethod
    def on_host_threads(
        self, task: Callable[[Array, Array], None], given: Array, out: Array
    ) -> None:
        """Have the host do task(given, out) to a run of rows, in parts if it likes."""

    def for_mpi(
        self, sent: Array, received: Array, is_summed: bool = False
    ) -> contextlib.AbstractContextManager[tuple[Array, Array]]:
        """Buffers of either kind as MPI can use them. `received` is filled when the block ends."""
        return contextlib.nullcontext((sent, received))

    def pack(self, source: Array, rows: Array, out: Array) -> None:
        """out = source[rows], for the host's `rows`."""
        out[:] = source[rows]

    def add_to(self, source: Array, rows: Array, out: Array) -> None:
        """out[rows] += source, for the host's `rows`, of which none is repeated."""
        out[rows] += source

    @abstractmethod
    def add_multiple(self, factor: float, x: Array, keep: float, out: Array) -> None:
        """out = keep·out + factor·x."""

    @abstractmethod
    def extrapolate(self, new: Array, old: Array, beta: float, keep: float, out: Array) -> None:
        """out = max(new + beta·(new − old), keep·new)."""

    @abstractmethod
    def inner(self, a: Array, b: Array) -> float:
        """Σ a·b, in float64."""

    @abstractmethod
    def weighted_squares(self, a: Array, centre: Array, weights: Array) -> float:
        """Σ weights[i]·‖a[i] − centre[0]‖²."""

    @abstractmethod
    def cross(self, a: Array, b: Array, m: int, n: int) -> Array:
        """a[:, :m]ᵀ · b[:, :n], on the host."""

    @abstractmethod
    def multiplier(self, small: Array, dtype: np.dtype) -> Callable[[Array, Array], None]:
        """The kernel (rows, out) that sets out = rows · small, the host's. `out` may be `rows`."""

    @abstractmethod
    def sweeper(
        self, coupling: Array, inverse: Array, sweeps: int
    ) -> Callable[[Array, Array, Array], None]:
        """The kernel (rhs, start, out) of HALS. The host's arrays are as `kernels.hals` says."""

    @abstractmethod
    def dense_product(self, a: Array, is_flipped: bool, panel: Array, out: Array, k: int) -> None:
        """out = a · panel, or aᵀ · panel, for all rows. `a` has no padding."""

    @abstractmethod
    def hold(self, block: Compressed, owned: tuple[int, int], columns: int) -> SparseRows:
        """The host's block with so many columns, and so many owned rows and owned columns."""

    @abstractmethod
    def candidates(self, vectors: Array, allowed: Array) -> Candidates:
        """The rows of the host's `vectors` that `allowed` numbers, in rising order."""
