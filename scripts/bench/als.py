"""ALS against implicit and irspack, all on the same objective."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench import data
from bench.harness import Bench, Contender, report

ALPHA, REG = 10, 10


def with_implicit(_comm: Any, threads: int, path: str, k: int, iterations: int) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    threadpool_limits(1, "blas")
    x = data.load(path)
    x.data = 1 + ALPHA * x.data
    model = AlternatingLeastSquares(
        k, REG, iterations=iterations, num_threads=threads, random_state=0
    )

    def timed() -> Any:
        model.fit(x, show_progress=False)
        return lambda: (model.user_factors, model.item_factors)

    return timed


def with_irspack(_comm: Any, threads: int, path: str, k: int, iterations: int) -> Any:
    from irspack import IALSRecommender

    threadpool_limits(1, "blas")
    model = IALSRecommender(
        ALPHA * data.load(path),
        n_components=k,
        alpha0=1,
        reg=REG,
        nu=0,
        loss_type="ORIGINAL",
        max_cg_steps=3,
        train_epochs=iterations,
        n_threads=threads,
    )
    return lambda: (
        model.learn() and (lambda: (model.get_user_embedding(), model.get_item_embedding()))
    )


def implicit_loss(matrix: Any, factors: Any) -> float:
    """The objective, from the factors alone."""
    x, y = (factor.astype(np.float64) for factor in factors[:2])
    total = np.vdot(x.T @ x, y.T @ y) + REG * (np.vdot(x, x) + np.vdot(y, y))
    entries = matrix.tocoo()
    for lo in range(0, entries.nnz, 100_000):
        part = slice(lo, lo + 100_000)
        fit = np.einsum("ij,ij->i", x[entries.row[part]], y[entries.col[part]])
        total += np.sum((1 + ALPHA * entries.data[part]) * (1 - fit) ** 2 - fit**2)
    return float(total)


def big_ratings(bench: Bench) -> Any:
    return data.ratings(bench.folder, *data.twenty_million(bench.smoke))


def implicit_als(bench: Bench) -> None:
    path, k, iterations = big_ratings(bench), 64, 10
    settings = {"path": path, "k": k, "iterations": iterations}
    contenders = [
        Contender("implicit", with_implicit, settings),
        Contender("irspack", with_irspack, settings),
        *bench.ours(
            data.ours,
            path=path,
            estimator="ImplicitALS",
            n_components=k,
            alpha=ALPHA,
            reg=REG,
            max_iter=iterations,
            tol=0,
        ),
    ]
    bench.race(contenders)
    matrix = data.load(path)
    title = f"Implicit ALS, {data.describe(matrix)}, k = {k}: per iteration, over {iterations}"
    report(title, contenders, "Loss", lambda result: implicit_loss(matrix, result), iterations)
