"""The peers, each with its best settings, as `Contender.prepare` functions."""

import os
import re
import subprocess
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse
from threadpoolctl import threadpool_limits

from bench import data
from bench.harness import blas_kind

ALPHA, REG = 10, 10  # of implicit ALS


def implicit(
    _comm: Any,
    threads: int,
    path: str,
    k: int,
    iterations: int,
    exact: bool = False,
    each: bool = True,
) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    threadpool_limits(1, "blas")
    x, seconds = data.load(path), []
    x.data = 1 + ALPHA * x.data
    model = AlternatingLeastSquares(
        k,
        REG,
        dtype=x.dtype,
        use_cg=not exact,
        iterations=iterations,
        num_threads=threads,
        random_state=0,
    )

    def timed() -> Any:
        model.fit(x, show_progress=False, callback=lambda _, took, __: seconds.append(took))
        factors = model.user_factors, model.item_factors
        return (lambda: factors, np.median(seconds)) if each else lambda: factors

    return timed


def irspack(
    _comm: Any, threads: int, path: str, k: int, iterations: int, exact: bool = False
) -> Any:
    from irspack import IALSRecommender

    threadpool_limits(1, "blas")
    same = {"alpha0": 1, "reg": REG, "nu": 0, "loss_type": "ORIGINAL", "max_cg_steps": 3}
    model = IALSRecommender(
        ALPHA * data.load(path),
        k,
        solver_type="CHOLESKY" if exact else "CG",
        n_threads=threads,
        **same,
    )

    def timed() -> Any:
        model.start_learning()
        times = [time.perf_counter()]
        for _ in range(iterations):
            model.run_epoch()
            times.append(time.perf_counter())
        return lambda: (model.get_user_embedding(), model.get_item_embedding()), np.median(
            np.diff(times)
        )

    return timed


def cmfrec_exact(_comm: Any, threads: int, path: str, k: int, iterations: int) -> Any:
    """It has no hook for an iteration, so its set-up is timed apart, and taken off."""
    from cmfrec import CMF_implicit

    x = data.load(path).tocoo()
    same = {
        "k": k,
        "lambda_": REG,
        "alpha": ALPHA,
        "use_cg": False,
        "precompute_for_predictions": False,
    }

    def timed() -> Any:
        times = [time.perf_counter()]
        for count in (0, iterations):
            model = CMF_implicit(
                niter=count, use_float=x.dtype == np.float32, nthreads=threads, **same
            ).fit(x)
            times.append(time.perf_counter())
        return lambda: (model.A_, model.B_), np.diff(times, 2)[0] / iterations

    return timed


def cmfrec(_comm: Any, threads: int, path: str, k: int, reg: float, scaled: bool) -> Any:
    """Its 10 iterations of CG, without the slow exact one that it would end on."""
    from cmfrec import CMF

    x = data.load(path).tocoo()
    quick = {"finalize_chol": False, "precompute_for_predictions": False, "nthreads": threads}
    model = CMF(k, reg, scale_lam=scaled, use_float=x.dtype == np.float32, **quick)

    def collect() -> Any:
        return data.with_biases(
            model.A_, model.B_, model.glob_mean_, model.user_bias_, model.item_bias_
        )

    return lambda: model.fit(x) and collect


def scikit_learn(_comm: Any, threads: int, path: str, **parameters: Any) -> Any:
    from sklearn.decomposition import NMF

    warnings.simplefilter("ignore")
    threadpool_limits(threads)
    x, model = data.load(path), NMF(random_state=0, **parameters)

    def timed() -> Any:
        w = model.fit_transform(x)
        return lambda: (w, model.components_.T)

    return timed


def tensorly(_comm: Any, threads: int, path: str, k: int, start: str) -> Any:
    from tensorly.decomposition import non_negative_parafac_hals

    threadpool_limits(threads)
    tensor = data.load(path)

    def timed() -> Any:
        weights, (first, *others) = non_negative_parafac_hals(tensor, k, init=start, random_state=0)
        return lambda: (first * weights, *others)

    return timed


def write_for_planc(a: Any, prefix: Path, grid: tuple[int, int]) -> None:
    """A dense matrix as one file, and a sparse one as a file for each block."""
    if not scipy.sparse.issparse(a):
        return np.ascontiguousarray(a.T, np.float64).tofile(prefix)
    rows, columns = (
        np.array_split(np.arange(size), parts) for size, parts in zip(a.shape, grid, strict=True)
    )
    for i, j in np.ndindex(grid):
        block = a[rows[i]][:, columns[j]].tocoo()
        frame = pl.DataFrame({"i": block.row, "j": block.col, "value": block.data})
        frame.write_csv(f"{prefix}{i}_{j}", separator=" ", include_header=False)
    return None


def planc(
    _comm: Any, cores: int, start: Any, prefix: str, shape: Any, grid: Any, k: int, flags: str
) -> Any:
    """Its own count of seconds, which leaves out reading and set-up.

    `start` is the words that launch its ranks, and then its folder.
    """
    (*launcher, folder), ranks, dense = start, grid[0] * grid[1], os.path.exists(prefix)
    command = [*launcher, f"{folder}/{'dense' if dense else 'sparse'}_distnmf"]
    command += "-i", prefix, "-o", f"{prefix}.out", "-k", k, *flags.split()
    command += "-d", "{} {}".format(*shape), "-p", "{} {}".format(*grid)
    command += [] if dense else ["--unpartitioned", 0]
    env = {
        "OMP_NUM_THREADS": str(max(1, cores // ranks)),
        "OPENBLAS_CORETYPE": blas_kind(),
        "OMPI_MCA_hwloc_base_binding_policy": "none",
    }

    def collect() -> Any:
        sides = zip("WH", shape, strict=True)  # it leaves the tail of an older, longer file
        return [np.fromfile(f"{prefix}.out_{n}", count=k * m).reshape(k, m).T for n, m in sides]

    def timed() -> Any:
        out = subprocess.check_output(list(map(str, command)), env=os.environ | env, text=True)
        return collect, float(re.search(r"NMF took ([\d.]+)", out)[1])

    return timed
