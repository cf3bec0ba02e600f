"""The threads within one rank."""

import contextlib
import functools
import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from gridfactor.kernels.arrays import Array

Span = tuple[int, int]

_LEAST_WORK = 1 << 18  # numbers that a task must touch to be worth waking a thread for
_blas = functools.cache(ThreadpoolController)


class ThreadPool:
    """Runs tasks that release the GIL on `size` threads, the calling one among them.

    `memory` is the bytes that their rank may use.
    """

    def __init__(self, size: int = 1, memory: float = math.inf) -> None:
        self.size = size
        self.memory = memory
        self._executor = ThreadPoolExecutor(max(1, size - 1))
        self._progress: tuple[int, Callable[[], object]] | None = None

    @classmethod
    @contextlib.contextmanager
    def open(cls, size: int, memory: float = math.inf) -> Iterator[ThreadPool]:
        """A pool, with BLAS held to one thread meanwhile since each task calls it by itself."""
        pool = cls(size, memory)
        with _blas().limit(limits=1, user_api="blas"), pool._executor:
            yield pool

    @contextlib.contextmanager
    def attending(self, progress: Callable[[], object]) -> Iterator[None]:
        """In this block, this thread calls `progress` after each of its tasks, and on `attend`."""
        self._progress = threading.get_ident(), progress
        try:
            yield
        finally:
            self._progress = None

    def attend(self) -> None:
        """Call `progress`, if this thread is within `attending`."""
        if self._progress and self._progress[0] == threading.get_ident():
            self._progress[1]()

    def map[T, *Ts](self, task: Callable[[*Ts], T], jobs: Sequence[tuple[*Ts]]) -> list[T]:
        """[task(*job) for job in jobs], each thread taking the next job when it is free.

        If several fail, the first job's error is raised, as on one thread.
        """
        results: dict[int, T] = {}
        failures: dict[int, Exception] = {}
        waiting = iter(range(len(jobs)))

        def work() -> None:
            try:
                with np.errstate(all="ignore"):  # what is not finite shows in the objective
                    for number in waiting:
                        results[number] = task(*jobs[number])
                        self.attend()
            except Exception as error:
                failures[number] = error
            finally:
                list(waiting)  # after a failure or Ctrl-C, leave the others nothing to start

        helpers = [self._executor.submit(work) for _ in range(min(self.size, len(jobs)) - 1)]
        try:
            work()
        finally:
            for helper in helpers:
                helper.result()
        if failures:
            raise failures[min(failures)]
        return [results[number] for number in range(len(jobs))]

    def spans(self, rows: int, cost: int, multiple: int = 1) -> list[Span]:
        """Cut `rows` rows of `cost` numbers each into runs whose temporaries fit the cache."""
        longest = max(_LEAST_WORK // max(cost, 1), min(256, rows // self.size), 1)
        count = max(1, -(-rows // longest))
        count += -count % self.size if count > 1 else 0  # as many for each thread
        step = max(1, -(-rows // (count * multiple))) * multiple
        return [(lo, min(lo + step, rows)) for lo in range(0, rows, step)]

    def shares(self, spans: list[Span]) -> list[tuple[Span, ...]]:
        """The spans dealt out to one or more tasks, which each keep a sum of their own."""
        threads = max(1, min(self.size, len(spans)))
        return [tuple(spans[thread::threads]) for thread in range(threads)]

    def spans_by_entries(
        self, indptr: Array, cost: int, each: int = 16, by_row: int = 4
    ) -> list[Span]:
        """Cut compressed rows into runs of equal work, at most `each` for a thread.

        An entry touches `cost` numbers, and a row costs as much as `by_row` entries besides.
        """
        ends = indptr.data
        rows = range(len(indptr))

        def work_before(row: int) -> int:
            return ends[row] + by_row * row

        before = work_before(0)
        work = work_before(rows[-1]) - before
        # More runs than threads even out the work, but only long ones repay their hand-over.
        worth = work * cost // (4 * _LEAST_WORK)
        count = min(max(worth // 4, min(worth, self.size), 1), each * self.size)
        count -= count % self.size if count > self.size else 0
        cuts = {
            bisect_left(rows, before + work * n / count, key=work_before) for n in range(count + 1)
        }
        return list(pairwise(sorted(cuts)))

    def spans_within(self, indptr: Array, rows: slice, cost: int, by_row: int = 4) -> list[Span]:
        """`spans_by_entries`, for a range of the rows."""
        first, end, _ = rows.indices(len(indptr) - 1)
        spans = self.spans_by_entries(indptr[first : end + 1], cost, by_row=by_row)
        return [(first + lo, first + hi) for lo, hi in spans]
