"""The hot kernels on one core, against what that core can do at most."""

import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from bench import data
from bench.harness import Bench, table
from gridfactor import NMF, ImplicitALS
from gridfactor.devices.threads import ThreadPool
from gridfactor.kernels import arrays
from gridfactor.kernels.dense import tile_shape
from gridfactor.kernels.jit import inline
from gridfactor.kernels.simd import each, full, lanes, load, store


@inline
def _start(row: int, like: Any, width: Any) -> Any:
    return full(like, row, width)


@inline
def _multiply_add(row: int, sums: Any, x: Any) -> Any:
    return sums[row] * x + x


@numba.njit
def _arithmetic(room: Any, count: int, height: Any, width: Any) -> None:
    x, sums = load(room, 0, 0, width), each(_start, height, (room, width))
    for _ in range(count):
        sums = each(_multiply_add, height, (sums, x))
    for row in range(len(sums)):
        store(room, row, 0, sums[row])


@numba.njit(nogil=True)
def _read(array: Any, times: int, width: Any) -> None:
    total = full(array, 0, width)
    for _ in range(times):
        for i in range(len(array)):
            total += load(array, i, 0, width)
    store(array, 0, 0, total)


def reading(comm: Any, threads: int, path: str, **_: Any) -> Any:
    """A contender that only reads a dense matrix, which no product with it can outrun."""
    rows = data.share(data.load(path).reshape(-1, 64), comm)
    runs = [(part, 1, lanes(64)) for part in np.array_split(rows, threads)]
    _read(rows[:1], 1, lanes(64))

    def timed() -> Any:
        with ThreadPool.open(threads) as pool:

            def once() -> None:
                pool.map(_read, runs)
                if comm:
                    comm.Barrier()

            seconds = timeit.repeat(once, repeat=50, number=1)
        return lambda: True, np.median(seconds)

    return timed


def _best(run: Callable[[], Any]) -> float:
    return min(timeit.repeat(run, repeat=4, number=1))


def _bandwidth(size: int) -> float:
    """Bytes a second, reading an array of this size in order again and again."""
    array, times = arrays.zeros(size // 256 + 1, 64, np.float32), max(1, 2**28 // size)
    array[:] = 1e-9
    return times * array.nbytes / _best(lambda: _read(array, times, lanes(64)))


def _phase(model: Any, x: Any, phase: str) -> float:
    """The seconds of one iteration that go to a phase, from two fits of different lengths."""
    model.set_params(n_threads=1, tol=0, max_iter=1).fit(x)
    short, long = (model.set_params(max_iter=n).fit(x).summary_["seconds"][phase] for n in (1, 6))
    return (long - short) / 5


def ceilings(bench: Bench) -> None:
    height, width = tile_shape(32, np.float32)
    room, count = np.full((8, 32), 0.5, np.float32), 10**6
    cells = count * height.count * width.count
    peak = cells / _best(lambda: _arithmetic(room, count, height, width))

    def arithmetic(name: str, multiply_adds: float, seconds: float) -> list[str]:
        rate = multiply_adds / seconds
        return [
            name,
            f"{rate / 1e9:.0f} G multiply-adds",
            f"{peak / 1e9:.0f}",
            f"{rate / peak:.0%}",
        ]

    def gathering(name: str, x: Any, row: int, passes: int, seconds: float) -> list[str]:
        first = np.mean([1 / _bandwidth(size * row) for size in x.shape])
        most = passes / (first + (passes - 1) / _bandwidth(1 << 18))
        rate = 2 * passes * x.nnz * row / seconds
        return [name, f"{rate / 1e9:.0f} GB of rows", f"{most / 1e9:.0f}", f"{rate / most:.0%}"]

    def rows() -> Iterator[list[str]]:
        images, x = (
            data.fashion(300 if bench.smoke else 60_000),
            data.drawn(bench, 100_000, 25_000, 10_000_000),
        )
        nmf = NMF(32, start="random")
        yield arithmetic(
            "Dense product, k = 32", 2 * images.size * 32, _phase(nmf, images, "product")
        )
        yield gathering("Sparse product, k = 32", x, 128, 1, _phase(nmf, x, "product"))
        if not bench.smoke:
            yield gathering(
                "CG, k = 64", x, 256, 4, _phase(ImplicitALS(64, cg_steps=3), x, "solve")
            )
            work = x.nnz * 64**2 + sum(x.shape) * 64**3 / 6
            yield arithmetic(
                "Exact solves, k = 64", work, _phase(ImplicitALS(64, solver="cholesky"), x, "solve")
            )

    title = (
        "One core, float32. The ceiling of a pass over the entries is reading an array of the "
        "factor's size in order, and that of CG's further passes is reading 256 kB."
    )
    table(title, ("Kernel", "In a second", "Ceiling", "Share"), rows())
