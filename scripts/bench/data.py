"""Inputs, and the one way in which gridfactor is run on them."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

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


def real(name: str) -> Path | None:
    """A file of the real data, or None, having said so, if there is none."""
    if "GRIDFACTOR_DATA" in os.environ:
        return Path(os.environ["GRIDFACTOR_DATA"], name)
    return print("\nGRIDFACTOR_DATA is not set, so a workload on real data is left out.")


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


def ours(comm: Any, threads: int, path: str, estimator: str, **parameters: Any) -> Any:
    """A whole `fit`, set-up included, from a matrix in memory or each rank's share of it."""
    x = load(path)
    if comm:
        lo, hi = (x.shape[0] * rank // comm.size for rank in (comm.rank, comm.rank + 1))
        if scipy.sparse.issparse(x):
            kept = slice(x.indptr[lo], x.indptr[hi])
            indptr = x.indptr.clip(kept.start, kept.stop) - kept.start
            x = scipy.sparse.csr_matrix((x.data[kept], x.indices[kept], indptr), x.shape)
        else:
            x = x[lo:hi]
    make = getattr(gridfactor, estimator)
    make(**parameters | {"max_iter": 1}).fit(np.ones((4, 4), np.float32))  # finish importing
    model = make(comm=comm, n_threads=threads, **parameters)

    def collect() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = model.gather().row_factors_
        return rows, getattr(model, "col_factors_", rows), model.history_["objective"]

    return lambda: model.fit(x) and collect


def describe(matrix: Any) -> str:
    return "{:,} x {:,} with {:,} generated entries".format(*matrix.shape, matrix.nnz)
