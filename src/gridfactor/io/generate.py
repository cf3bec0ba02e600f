"""Seeded test data. The ranks make runs of rows in turn; the bytes do not depend on how many."""

import gzip
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.root import written_by_root
from gridfactor.kernels import random
from gridfactor.kernels.arrays import Array, offsets

_RUN = 1 << 19  # entries made at a time


def _degrees(rng: np.random.Generator, rows: int, total: int, most: int, weights: Array) -> Array:
    """Row lengths from 1 to `most` that follow `weights` and add up to `total`."""
    degrees = np.ones(rows, np.int64)
    while (left := total - degrees.sum()) > 0:
        room = np.where(degrees < most, weights, 0)
        degrees = np.minimum(degrees + rng.multinomial(left, room / room.sum()), most)
    return degrees


@dataclass
class Planted:
    """Sparse rows with power-law lengths, whose columns have power-law popularity.

    Row and column t belong to group t % groups, and are known outside by shuffled ids.
    """

    rows: int
    columns: int
    entries: int
    groups: int
    focus: float
    seed: int
    graph: bool

    def __post_init__(self) -> None:
        most = self.columns // 2
        if not self.rows <= self.entries <= self.rows * most:
            raise InputError(
                f"{self.rows} rows and {self.columns} columns can be given from {self.rows} to "
                f"{self.rows * most} entries, not {self.entries}"
            )
        if self.groups > min(self.rows, self.columns):
            raise InputError(f"{self.groups} groups need at least as many rows and columns")
        rng = np.random.default_rng([self.seed, 0])
        weights = 0.2 + rng.pareto(2.2, self.rows)
        self.indptr = offsets(_degrees(rng, self.rows, self.entries, most, weights))
        self.column_ids = rng.permutation(self.columns)
        self.row_ids = self.column_ids if self.graph else rng.permutation(self.rows)
        self.leanings = rng.normal(0, 0.4, self.rows), rng.normal(0, 0.4, self.columns)

    def runs(self) -> list[tuple[int, int]]:
        """Ranges of rows with about as many entries each."""
        starts = np.searchsorted(self.indptr, np.arange(0, self.entries, _RUN))
        return list(pairwise(np.unique([*starts, self.rows]).tolist()))

    def frame(self, lo: int, hi: int) -> pl.DataFrame:
        """The edges or ratings of rows lo to hi."""
        indptr = self.indptr[lo : hi + 1] - self.indptr[lo]
        i = np.repeat(np.arange(lo, hi), np.diff(indptr))
        j = np.empty(indptr[-1], np.int32)
        shape = self.groups, float(self.focus), not self.graph, np.full(self.columns, -1, np.int32)
        random.draw_neighbours(random.key(self.seed, 1), lo, indptr, *shape, j)
        if self.graph:
            return pl.DataFrame({"source": self.row_ids[i], "target": self.column_ids[j]})
        taste = np.where(i % self.groups == j % self.groups, 3.9, 2.6)
        noise = np.random.default_rng([self.seed, 2, lo]).normal(0, 0.5, len(i))
        stars = np.rint(taste + self.leanings[0][i] + self.leanings[1][j] + noise).clip(1, 5)
        return pl.DataFrame(
            {"user": self.row_ids[i], "item": self.column_ids[j], "rating": stars.astype(np.int8)}
        )

    def labels(self) -> pl.DataFrame:
        """The group of each row."""
        groups = np.arange(self.rows) % self.groups
        return pl.DataFrame({"id": self.row_ids, "label": groups}).sort("id")


def _write_runs(
    world: Group,
    pool: ThreadPool,
    path: PathLike,
    make: Callable[[int, int], bytes],
    runs: Sequence[tuple[int, int]],
) -> None:
    with written_by_root(world, path, lambda name: name.open("wb")) as write:
        each = int(world.min(pool.size))
        for first in range(0, len(runs), world.size * each):
            mine = runs[first + world.rank * each :][:each]
            made = np.frombuffer(b"".join(pool.map(make, mine)), np.uint8)
            write(lambda file, data: file.write(data), world.gather(made))


def _as_text(path: PathLike, frame: pl.DataFrame, header: bool) -> bytes:
    name = str(path).lower()
    text = io.BytesIO()
    separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
    frame.write_csv(text, include_header=header, separator=separator)
    return gzip.compress(text.getvalue(), 1, mtime=0) if name.endswith(".gz") else text.getvalue()


def write_planted(
    world: Group, pool: ThreadPool, data: Planted, path: PathLike, labels: PathLike | None
) -> None:
    """Write the entries, and perhaps the rows' groups, as delimited text. Collective."""
    _write_runs(
        world, pool, path, lambda lo, hi: _as_text(path, data.frame(lo, hi), lo == 0), data.runs()
    )
    if labels is not None:
        _write_runs(world, pool, labels, lambda *_: _as_text(labels, data.labels(), True), [(0, 0)])


def write_low_rank(
    world: Group,
    pool: ThreadPool,
    path: PathLike,
    shape: tuple[int, int],
    k: int,
    noise: float,
    seed: int,
) -> None:
    """Write WHᵀ for half-zero W, H ≥ 0, each cell times |1 + noise·N(0, 1)|. Collective."""
    m, n = shape
    step = max(1, 4 * _RUN // shape[1])
    h = np.random.default_rng([seed, 0]).normal(size=(k, n)).clip(0)

    def make(lo: int, hi: int) -> bytes:
        rng = np.random.default_rng([seed, 1, lo])
        out = io.BytesIO()
        if lo == 0:
            np.lib.format.write_array_header_1_0(
                out, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
        rows: Array = rng.normal(size=(hi - lo, k)).clip(0) @ h
        rows *= np.abs(1 + noise * rng.standard_normal(rows.shape, np.float32))
        return out.getvalue() + rows.astype("<f4").tobytes()

    _write_runs(world, pool, path, make, [(lo, min(lo + step, m)) for lo in range(0, m, step)])
