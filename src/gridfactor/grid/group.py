"""A group of ranks, and its collectives. Everything travels as buffers; nothing is pickled."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, SupportsInt, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gridfactor import errors
from gridfactor.grid.clock import Clock
from gridfactor.kernels.arrays import Array, offsets

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# The most bytes in one call. Libraries refuse counts past 2³¹, and copy what they sum or sort.
PIECE = 1 << 25
GATHERED = 1 << 30
_POLLS = 4  # at a time, since each moves a message on by only one step of its protocol
MESSAGE = 1 << 20  # the same, between two ranks

type Comm = Intracomm | None
"""An mpi4py communicator, or None for this process alone."""

type Operation = Literal["sum", "max", "min"]

type _Runs = tuple[Array, tuple[list[int], list[int]]]
"""A buffer, with the count and displacement of each rank's run, as MPI's vector calls take it."""


def _parts(array: Array, counts: ArrayLike) -> _Runs:
    """The buffer of `array`, cut into runs of `counts` rows."""
    sizes = np.asarray(counts, np.int64) * int(np.prod(array.shape[1:]))
    return array, (sizes.tolist(), offsets(sizes)[:-1].tolist())


def _row_bytes(array: Array) -> int:
    return array.itemsize * math.prod(array.shape[1:])


def _windows(array: Array, counts: Array, top: int, step: int) -> list[Array]:
    """Rows top to top + step of each of the runs of `counts` rows."""
    return [run[top : top + step] for run in np.split(array, offsets(counts)[1:-1].tolist())]


@contextlib.contextmanager
def _filling(windows: list[Array]) -> Iterator[_Runs]:
    """A buffer to receive in, whose runs then go to the windows."""
    counts = [len(window) for window in windows]
    joined = np.empty_like(windows[0], shape=(sum(counts), *windows[0].shape[1:]))
    yield _parts(joined, counts)
    for window, run in zip(windows, np.split(joined, offsets(counts)[1:-1].tolist()), strict=True):
        window[:] = run


def _joined(windows: list[Array]) -> _Runs:
    return _parts(np.concatenate(windows), [len(window) for window in windows])


def _type_code(array: Array) -> int:
    """A number for the array's type, which is negative if it has no rows."""
    return ord(array.dtype.char) if len(array) else -ord(array.dtype.char)


def _common_type(codes: Array) -> np.dtype:
    """The type that holds the rows of all ranks. An empty array's type is often an accident."""
    telling = codes[codes > 0] if (codes > 0).any() else -codes
    return np.result_type(*map(chr, np.unique(telling)))


def _cut(joined: Array, sizes: Array) -> list[bytes]:
    return [part.tobytes() for part in np.split(joined, offsets(sizes)[1:-1])]


class Group:
    """The ranks of an mpi4py communicator, or with None this process alone.

    Every method is collective. In a group of one they call no MPI function and copy nothing. A
    large exchange goes in rounds, each with a few rows of every rank's run.

    The type of a buffer never rests on what one rank happens to hold. A reduction states it, the
    two exchanges that fill `out` take a factor's, and the others agree on it with the counts.
    """

    def __init__(self, comm: Comm = None, clock: Clock | None = None) -> None:
        self.comm = comm
        self.rank = 0 if comm is None else comm.Get_rank()
        self.size = 1 if comm is None else comm.Get_size()
        self.clock = clock or Clock()
        self._hosts: Array | None = None

    @property
    def _intracomm(self) -> Intracomm:
        """The communicator, which a group of several ranks always has."""
        assert self.comm is not None
        return self.comm

    @contextlib.contextmanager
    def split(self, colour: int | None) -> Iterator[Group]:
        """The ranks that give the same colour, or with None those on the same host."""
        if self.size == 1:
            yield self
            return
        from mpi4py import MPI

        if colour is None:
            comm = self._intracomm.Split_type(MPI.COMM_TYPE_SHARED, self.rank)
        else:
            comm = self._intracomm.Split(colour, self.rank)
        # Freeing is collective, so it is skipped after a failure that only this rank may have had.
        try:
            yield Group(cast("Intracomm", comm), self.clock)
        except errors.GridfactorError:
            comm.Free()
            raise
        comm.Free()

    def hosts(self) -> Array:
        """For each rank, the lowest rank on its host."""
        if self._hosts is None:
            with self.split(None) as host:
                self._hosts = self.counts(int(host.min(self.rank)))
        return self._hosts

    @contextlib.contextmanager
    def _exchanging(self, volume: float) -> Iterator[None]:
        self.clock.bytes += volume
        with self.clock("exchange"):
            yield

    def _step(self, array: Array) -> int:
        """How many rows of each rank's run go in one round."""
        return max(1, PIECE // (self.size * _row_bytes(array)))

    def allreduce(self, array: ArrayLike, dtype: DTypeLike, op: Operation = "sum") -> Array:
        """The elementwise sum, max or min over the ranks. It overwrites an array of that type."""
        total: Array = np.asarray(array, dtype, order="C")
        if self.size > 1:
            from mpi4py import MPI

            flat = total.reshape(-1)
            step = max(1, PIECE // total.itemsize)
            with self._exchanging(2 * total.nbytes * (1 - 1 / self.size)):
                for lo in range(0, len(flat), step):
                    self._intracomm.Allreduce(
                        MPI.IN_PLACE, flat[lo : lo + step], getattr(MPI, op.upper())
                    )
        return total

    def sum(self, value: SupportsFloat) -> float:
        """The sum of one number from each rank."""
        return float(self.allreduce(float(value), np.float64))

    def max(self, value: SupportsFloat) -> float:
        """The largest of one number from each rank."""
        return float(self.allreduce(float(value), np.float64, "max"))

    def min(self, value: SupportsFloat) -> float:
        """The least of one number from each rank."""
        return float(self.allreduce(float(value), np.float64, "min"))

    def count(self, count: SupportsInt) -> int:
        """The sum of one integer from each rank."""
        return int(self.allreduce(int(count), np.int64))

    def any(self, condition: object) -> bool:
        """Whether the condition holds on some rank."""
        return self.count(bool(condition)) > 0

    def counts(self, count: int) -> Array:
        """Every rank's `count`."""
        counts = np.zeros(self.size, np.int64)
        counts[self.rank] = count
        return self.allreduce(counts, np.int64)

    def allgather_into(self, part: Array, counts: Array, out: Array) -> None:
        """Fill `out` with every rank's rows, in rank order. Receives all but its own."""
        with self._exchanging(out.nbytes - part.nbytes):
            if out.nbytes <= GATHERED:
                return self._intracomm.Allgatherv(part, _parts(out, counts))
            for top in range(0, max(counts), step := self._step(out)):
                with _filling(_windows(out, counts, top, step)) as room:
                    self._intracomm.Allgatherv(part[top : top + step], room)

    def reduce_scatter(self, partial: Array, counts: Array, out: Array) -> None:
        """Sum `partial` over the ranks, each keeping its run of rows. Sends all but its own."""
        with self._exchanging(partial.nbytes - out.nbytes):
            if partial.nbytes <= PIECE:
                return self._intracomm.Reduce_scatter(partial, out, _parts(partial, counts)[1][0])
            for top in range(0, max(counts), step := self._step(partial)):
                joined, (sizes, _) = _joined(_windows(partial, counts, top, step))
                self._intracomm.Reduce_scatter(joined, out[top : top + step], sizes)

    def allgather(self, part: Array) -> Array:
        """Every rank's rows, in rank order."""
        if self.size == 1:
            return part
        headers = np.zeros((self.size, 2), np.int64)
        headers[self.rank] = len(part), _type_code(part)
        counts, codes = self.allreduce(headers, np.int64).T
        part = np.ascontiguousarray(part, _common_type(codes))
        out = np.empty((counts.sum(), *part.shape[1:]), part.dtype)
        self.allgather_into(part, counts, out)
        return out

    def alltoall(self, parts: Array, counts: Array) -> Array:
        """Send the first counts[0] rows to rank 0, and so on. Returns what came, in rank order."""
        if self.size == 1:
            return parts
        sent, received = np.empty((2, self.size, 2), np.int64)
        sent[:, 0] = counts
        sent[:, 1] = _type_code(parts)
        with self._exchanging(sent.nbytes):
            self._intracomm.Alltoall(sent, received)
        incoming, codes = received.T
        parts = np.ascontiguousarray(parts, _common_type(codes))
        out = np.empty((incoming.sum(), *parts.shape[1:]), parts.dtype)
        volume = max(parts.nbytes, out.nbytes)
        largest, longest = self.allreduce([volume, incoming.max()], np.int64, "max")
        with self._exchanging(volume - incoming[self.rank] * _row_bytes(out)):
            if largest <= PIECE:
                self._intracomm.Alltoallv(_parts(parts, counts), _parts(out, incoming))
                return out
            for top in range(0, longest, step := self._step(out)):
                with _filling(_windows(out, incoming, top, step)) as room:
                    self._intracomm.Alltoallv(_joined(_windows(parts, counts, top, step)), room)
        return out

    @contextlib.contextmanager
    def swapping(
        self, sent: Array, sent_counts: Array, received: Array, received_counts: Array
    ) -> Iterator[Callable[[], object]]:
        """Send a run of rows to each rank and receive one from it, while the block runs.

        MPI moves data only within its calls, so the block calls what this yields now and then.
        """
        from mpi4py import MPI

        requests: list[MPI.Request] = []
        step = max(1, MESSAGE // _row_bytes(sent))
        with self._exchanging(max(sent.nbytes, received.nbytes)):
            for start, array, counts in (
                (self._intracomm.Irecv, received, received_counts),
                (self._intracomm.Isend, sent, sent_counts),
            ):
                ends = offsets(counts).tolist()
                ranks = counts.nonzero()[0].tolist()
                # Beginning with the next rank keeps all from sending to the same one at once.
                for rank in sorted(ranks, key=lambda rank: rank < self.rank):
                    run = array[ends[rank] : ends[rank + 1]]
                    requests += [
                        start(run[lo : lo + step], rank) for lo in range(0, len(run), step)
                    ]

        def progress() -> None:
            for _ in range(_POLLS):
                MPI.Request.Testsome(requests)

        yield progress
        with self.clock("exchange"):
            MPI.Request.Waitall(requests)

    def in_common_type(self, array: Array) -> Array:
        """The array in the type that holds every rank's."""
        return array.astype(_common_type(self.counts(_type_code(array))), copy=False)

    def gather(self, part: Array) -> Array:
        """Every rank's rows on rank 0, in rank order, and no rows elsewhere."""
        return self.alltoall(part, np.where(np.arange(self.size) == 0, len(part), 0))

    def allgather_bytes(self, part: bytes) -> list[bytes]:
        """Every rank's bytes."""
        return _cut(self.allgather(np.frombuffer(part, np.uint8)), self.counts(len(part)))

    def alltoall_bytes(self, parts: list[bytes]) -> list[bytes]:
        """Send parts[r] to rank r. Returns what came from each."""
        sizes = np.array([len(part) for part in parts])
        incoming = self.alltoall(sizes, np.ones(self.size, np.int64))
        return _cut(self.alltoall(np.frombuffer(b"".join(parts), np.uint8), sizes), incoming)

    def share(self, value: object) -> list[Any]:
        """Every rank's `value`, which is something small, as JSON gives it back."""
        return [json.loads(part) for part in self.allgather_bytes(json.dumps(value).encode())]

    @contextlib.contextmanager
    def agree(self) -> Iterator[None]:
        """Raise on all ranks the expected error that the lowest of them meets in this block.

        The block itself must make no collective call, since a rank that fails would miss it.
        """
        failure = None
        try:
            yield
        except errors.GridfactorError as error:
            if self.size == 1:
                raise
            failure = [type(error).__name__, str(error)]
        if self.any(failure):
            kind, message = next(filter(None, self.share(failure)))
            raise getattr(errors, kind)(message)
