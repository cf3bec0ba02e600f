"""NMF against scikit-learn: the time to the error that it ends with."""

import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench import data
from bench.harness import Bench, Contender, report


def with_scikit_learn(_comm: Any, threads: int, path: str, **parameters: Any) -> Any:
    from sklearn.decomposition import NMF

    warnings.simplefilter("ignore")
    threadpool_limits(threads)
    x, model = data.load(path), NMF(tol=0, random_state=0, **parameters)

    def timed() -> Any:
        w = model.fit_transform(x)
        return lambda: (w, model.components_.T)

    return timed


def squared_error(a: np.ndarray, factors: Any) -> float:
    """‖A − WHᵀ‖², from the factors alone."""
    w, h = (factor.astype(np.float64) for factor in factors[:2])
    return sum(
        np.sum((a[lo : lo + 999] - w[lo : lo + 999] @ h.T) ** 2) for lo in range(0, len(a), 999)
    )


def iterations_to_reach(bench: Bench, target: float, **settings: Any) -> int:
    """How many iterations gridfactor needs, by a run that is not timed."""
    pilot = bench.ours(data.ours, max_iter=300, **settings)[0]
    bench.run(pilot)
    reached = np.flatnonzero(pilot.result[2] <= target)
    return int(reached[0]) + 1 if len(reached) else 300


def images(bench: Bench) -> None:
    a, path, k = data.fashion(500 if bench.smoke else 60_000), bench.folder / "images.npy", 32
    np.save(path, a)
    peer = Contender(
        "scikit-learn", with_scikit_learn, {"path": path, "n_components": k, "max_iter": 100}
    )
    bench.run(peer)
    settings = {"path": path, "estimator": "NMF", "n_components": k, "tol": 0}
    needed = iterations_to_reach(bench, squared_error(a, peer.result), **settings)
    contenders = [peer, *bench.ours(data.ours, max_iter=needed, **settings)]
    bench.race(contenders)
    title = f"NMF of Fashion-MNIST, k = {k}: scikit-learn's 100 iterations, and our {needed}"
    norm = np.sum(a.astype(np.float64) ** 2)
    report(
        title, contenders, "Relative error", lambda result: (squared_error(a, result) / norm) ** 0.5
    )
