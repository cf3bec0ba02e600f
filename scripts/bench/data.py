"""Inputs, and the one way in which gridfactor is run on them."""

import gzip
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse
from sklearn.base import clone

import gridfactor
from gridfactor.jobs import generate

FASHION = Path("/usr/share/datasets/fashion-mnist")


def as_matrix(triples: pl.DataFrame, shape: tuple[int, int]) -> Any:
    i, j, values = (column.to_numpy() for column in triples)
    where = i.astype(np.int32), j.astype(np.int32)
    return scipy.sparse.csr_matrix((values.astype(np.float32), where), shape)


def twenty_million(smoke: bool) -> tuple[int, int, int]:
    """The users, items and entries of MovieLens 20M."""
    return (600, 300, 9_000) if smoke else (138_493, 26_744, 20_000_000)


def ratings(folder: Path, users: int, items: int, entries: int) -> Path:
    """Generated power-law ratings, as ratings.csv and as the .npz file that is returned."""
    generate.ratings(None, str(folder / "ratings.csv"), users, items, entries, 20, 0.3, seed=1)
    matrix = as_matrix(pl.read_csv(folder / "ratings.csv"), (users, items))
    scipy.sparse.save_npz(folder / "ratings.npz", matrix, compressed=False)
    return folder / "ratings.npz"


def twenty_million_ratings(bench: Any) -> Path:
    return ratings(bench.folder, *twenty_million(bench.smoke))


def drawn(bench: Any, users: int, items: int, entries: int) -> Any:
    """Generated ratings, with sizes that the seed moves by up to a tenth."""
    sizes = np.array([users, items, entries]) * np.random.default_rng([bench.seed, users]).uniform(
        0.9, 1.1, 3
    )
    m, n, count = (500, 200, 6000) if bench.smoke else map(int, sizes)
    path = bench.folder / "drawn.csv"
    generate.ratings(None, str(path), m, n, count, 20, 0.3, seed=bench.seed)
    matrix = as_matrix(pl.read_csv(path, schema_overrides=[pl.Int32, pl.Int32, pl.Float32]), (m, n))
    path.unlink()
    return matrix


def parts(bench: Any, shape: tuple[int, int]) -> Any:
    """Noisy sums of sparse nonnegative parts."""
    rng, (m, n) = np.random.default_rng(bench.seed), (300, 200) if bench.smoke else shape
    w, h = (rng.random((count, 40), np.float32) ** 4 for count in (m, n))
    return w @ h.T + rng.random((m, n), np.float32)


def saved(bench: Any, matrix: Any, name: str = "input") -> Path:
    """A matrix as a file that the contenders load."""
    if scipy.sparse.issparse(matrix):
        scipy.sparse.save_npz(path := bench.folder / f"{name}.npz", matrix, compressed=False)
    else:
        np.save(path := bench.folder / f"{name}.npy", matrix)
    return path


def real_entries(*names: str, **how: Any) -> list[Any]:
    """Files of (id, id[, value]) as matrices with the same rows and columns; none without data."""
    if real("") is None:
        return []
    frames = [pl.read_csv(real(name), **how) for name in names]
    ids = [pl.concat([frame[:, side] for frame in frames]).unique().sort() for side in (0, 1)]
    columns = [
        {
            "i": ids[0].search_sorted(f[:, 0]),
            "j": ids[1].search_sorted(f[:, 1]),
            "v": f[:, 2] if f.width > 2 else np.ones(len(f)),
        }
        for f in frames
    ]
    return [as_matrix(pl.DataFrame(each), (len(ids[0]), len(ids[1]))) for each in columns]


def real(name: str) -> Path | None:
    """A file of the real data, or None, having said so, if there is none."""
    if "GRIDFACTOR_DATA" in os.environ:
        return Path(os.environ["GRIDFACTOR_DATA"], name)
    return print("GRIDFACTOR_DATA is not set, so real data is left out.", file=sys.stderr)


def fashion_labels(rows: int) -> np.ndarray:
    return np.frombuffer(
        gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes()), np.uint8, rows, 8
    )


def fashion(rows: int) -> np.ndarray:
    """Fashion-MNIST's training images, from Debian's package dataset-fashion-mnist."""
    raw = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 784)[:rows].astype(np.float32)


def load(path: Any) -> Any:
    return scipy.sparse.load_npz(path) if str(path).endswith(".npz") else np.load(path)


def with_biases(x: Any, y: Any, mean: float, by_row: Any, by_column: Any) -> tuple[Any, Any]:
    """Factors whose product includes the mean and the biases."""
    return np.c_[x, by_row + mean, np.ones(len(x))], np.c_[y, np.ones(len(y)), by_column]


def share(x: Any, comm: Any) -> Any:
    if not comm:
        return x
    lo, hi = (x.shape[0] * rank // comm.size for rank in (comm.rank, comm.rank + 1))
    if not scipy.sparse.issparse(x):
        return x[lo:hi]
    kept = slice(x.indptr[lo], x.indptr[hi])
    indptr = x.indptr.clip(kept.start, kept.stop) - kept.start
    return scipy.sparse.csr_matrix((x.data[kept], x.indices[kept], indptr), x.shape)


def ours(
    comm: Any, threads: int, path: str, estimator: str, each: bool = False, **parameters: Any
) -> Any:
    """A whole `fit`, set-up included, from a matrix in memory or each rank's share of it.

    With `each`, the time is that of the median iteration.
    """
    whole, model = (
        load(path),
        getattr(gridfactor, estimator)(comm=comm, n_threads=threads, **parameters),
    )
    tiny = np.ones((8,) * whole.ndim, whole.dtype)
    tiny = scipy.sparse.csr_matrix(tiny) if scipy.sparse.issparse(whole) else tiny
    for grid in [(1, comm.size), (comm.size, 1)] if comm else [None]:  # load the kernels
        clone(model).set_params(max_iter=2, grid=grid).fit(share(tiny, comm))
    x = share(whole, comm)

    def collect() -> tuple[Any, ...]:
        rows = model.gather().row_factors_
        factors = getattr(model, "factors_", (rows, getattr(model, "col_factors_", rows)))
        if hasattr(model, "row_biases_"):
            factors = with_biases(*factors, model.mean_, model.row_biases_, model.col_biases_)
        return *factors, model.history_["objective"]

    def timed() -> Any:
        seconds = model.fit(x).history_["seconds"]
        return (collect, np.median(seconds)) if each else collect

    return timed


def iterations_to_reach(target: float, x: Any, estimator: str, most: int, **parameters: Any) -> int:
    """How many iterations gridfactor needs for an objective, by fits that are not timed.

    If it ends in a worse minimum, they are those that take it within 0.01% of that.
    """
    for limit in (most // 4, most):
        objective = (
            getattr(gridfactor, estimator)(max_iter=limit, **parameters)
            .fit(x)
            .history_["objective"]
        )
        if objective[-1] <= target:
            return int(np.argmax(objective <= target)) + 1
    return int(np.argmax(objective <= 1.0001 * objective[-1])) + 1


def describe(matrix: Any, source: str = "generated") -> str:
    def short(count: int) -> str:
        return (
            f"{count / 1e6:.3g}M"
            if count >= 999_500
            else f"{count / 1e3:.3g}k"
            if count >= 1e4
            else str(count)
        )

    entries = f", {short(matrix.nnz)} entries" if scipy.sparse.issparse(matrix) else ""
    return f"{source} {' x '.join(map(short, matrix.shape))}{entries}"
