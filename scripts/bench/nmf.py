"""NMF against scikit-learn: the time to the error that it ends with."""

import warnings
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import scipy.special
from threadpoolctl import threadpool_limits

import gridfactor
from bench import data
from bench.harness import Bench, Contender, report


def with_scikit_learn(_comm: Any, threads: int, path: str, **parameters: Any) -> Any:
    from sklearn.decomposition import NMF

    warnings.simplefilter("ignore")
    threadpool_limits(threads)
    x, model = data.load(path), NMF(random_state=0, **parameters)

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
        "scikit-learn",
        with_scikit_learn,
        {"path": path, "n_components": k, "max_iter": 100, "tol": 0},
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


def solvers(bench: Bench) -> None:
    """Our own update rules, from one start."""
    a = data.fashion(500 if bench.smoke else 60_000)
    print("\nNMF of Fashion-MNIST, k = 32, by solver: 100 iterations on one process\n")
    print(
        "| Solver | Seconds an iteration | Error after 20 | Error after 100 |\n"
        + "| --- " * 4
        + "|"
    )
    for solver in ("hals", "bpp", "admm", "mu"):
        history = gridfactor.NMF(32, solver=solver, max_iter=100, tol=0).fit(a).history_
        errors = (history["objective"][[19, 99]] / np.sum(a.astype(np.float64) ** 2)) ** 0.5
        each = np.median(history["seconds"])
        print(f"| `{solver}` | {each:.3g} | {errors[0]:.4f} | {errors[1]:.4f} |")


def counts(bench: Bench) -> None:
    if (source := data.real("bbc/bbc.mtx")) is None:
        return
    a, path, k = scipy.io.mmread(source).tocsr().astype(np.float32), bench.folder / "bbc.npz", 20
    a = a[:200] if bench.smoke else a
    scipy.sparse.save_npz(path, a)

    def divergence(factors: Any) -> float:
        w, h = (factor.astype(np.float64) for factor in factors[:2])
        return scipy.special.kl_div(a.toarray(), np.maximum(w @ h.T, 1e-12)).sum()

    kl = {"solver": "mu", "beta_loss": "kullback-leibler"}
    peer = Contender("scikit-learn", with_scikit_learn, {"path": path, "n_components": k, **kl})
    bench.run(peer)
    settings = {"path": path, "estimator": "NMF", "n_components": k, "loss": "kl", "tol": 0}
    needed = iterations_to_reach(bench, divergence(peer.result), **settings)
    contenders = [peer, *bench.ours(data.ours, max_iter=needed, **settings)]
    bench.race(contenders)
    report(
        f"KL NMF of BBC word counts, k = {k}: scikit-learn's own stop, and our {needed} iterations",
        contenders,
        "Divergence",
        divergence,
    )
