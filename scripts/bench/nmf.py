"""NMF, SymNMF and NTF against scikit-learn, PLANC and TensorLy: the time to their final error."""

import contextlib
import functools
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse
import scipy.special

import gridfactor
from bench import data, measures, peers
from bench.harness import Bench, Contender, report
from bench.leads import Case, compare
from gridfactor.jobs import generate

NMF_SOLVERS = {"HALS": "-a 1", "BPP": "-a 2", "ADMM": "-a 4"}
SYMNMF_SOLVERS = {"BPP": "-a 2 --symm 0", "Gauss-Newton": "-a 7 --luciters 5 --symm 0"}
_PLANC_ITERATIONS = 20
PLANCS = f"PLANC's best solver after {_PLANC_ITERATIONS}"


def _reaching(
    bench: Bench, name: str, a: Any, peer: Contender, error: Callable[[Any], float], **own: Any
) -> Case:
    """Our fit to the error that a peer's first run ended with."""
    bench.race([peer], 1)
    target, path = error(peer.result), data.saved(bench, a, "ours")
    about = data.iterations_to_reach(target, a, most=160, tol=0, **own)
    # The exact last solve may save an iteration, and rounding may cost threads or ranks one or two.
    for needed in range(max(1, about - 1), about + 3):
        ours = bench.ours(data.ours, path=path, max_iter=needed, tol=0, **own)
        bench.race(ours, 1)
        if all(error(one.result) <= target for one in ours):
            break
    return Case(f"{name}: our {needed}", [peer], ours, error)


def best_planc(
    bench: Bench,
    a: Any,
    k: int,
    grid: Any,
    solvers: dict[str, str],
    error: Callable[[Any], float],
    launcher: Sequence[Any] = (),
) -> list[Contender]:
    """If PLANC is there, its quickest solver of those that end within 1% of its least error."""
    if not bench.planc:
        return []
    prefix = bench.folder / ("sparse" if scipy.sparse.issparse(a) else "dense")
    peers.write_for_planc(a, prefix, grid)
    folder, mpiexec = bench.planc
    start = *(launcher or (mpiexec, "-n", grid[0] * grid[1])), folder
    given = {"start": start, "prefix": prefix, "shape": a.shape, "grid": grid, "k": k}
    tried = [
        Contender(
            f"PLANC {name}", peers.planc, given | {"flags": f"{flags} -t {_PLANC_ITERATIONS}"}
        )
        for name, flags in solvers.items()
    ]
    for one in tried:
        with contextlib.suppress(subprocess.CalledProcessError):  # its BPP gives up on some inputs
            bench.race([one], 1)
    tried = [one for one in tried if one.seconds]
    errors = np.nan_to_num([error(one.result) for one in tried], nan=np.inf)
    scale = min(errors.min(), error([0 * f for f in tried[0].result]) - errors.min())
    near = [
        one for one, e in zip(tried, errors, strict=True) if e <= errors.min() + 0.01 * abs(scale)
    ]
    return [min(near, key=lambda one: one.median)]


def _matrices(bench: Bench) -> Iterator[tuple[str, Any, int]]:
    images = data.fashion(300 if bench.smoke else 60_000)
    yield "Fashion-MNIST", images, 8 if bench.smoke else 32
    if not bench.smoke:
        yield "Fashion-MNIST", images[:10_000].T.copy(), 10
        if source := data.real("bbc/bbc.mtx"):
            yield "BBC", scipy.io.mmread(source).tocsr().astype(np.float32), 50
    yield "generated", data.drawn(bench, 50_000, 20_000, 3_000_000), 8 if bench.smoke else 32


def against_peers(bench: Bench) -> None:
    wide: list[Case] = []

    def cases() -> Iterator[Case]:
        for source, a, k in _matrices(bench):
            name, error = (
                f"{data.describe(a, source)}, k = {k}",
                functools.partial(measures.squared_error, a),
            )
            grid = (bench.cores, 1) if a.shape[0] > a.shape[1] else (1, bench.cores)
            planc = best_planc(bench, a, k, grid, NMF_SOLVERS, error)
            for kind in ("float32", "float64"):
                x = a.astype(kind)
                given = {"path": data.saved(bench, x), "n_components": k, "max_iter": 100, "tol": 0}
                for peer in (Contender("scikit-learn", peers.scikit_learn, given), *planc):
                    case = _reaching(
                        bench, name, x, peer, error, estimator="NMF", n_components=k, dtype=kind
                    )
                    if kind == "float32":
                        yield case
                    else:
                        bench.race(case.peers + case.ours)
                        wide.append(case)

    title = f"Whole NMF fits, to the error of scikit-learn's 100 iterations or of {PLANCS}."
    compare(bench, "NMF", 4, title, "Squared error", cases())
    compare(
        bench,
        "NMF in float64",
        2,
        "The same in float64, which PLANC always uses.",
        "Squared error",
        wide,
    )


def _normalised(edges: pl.DataFrame) -> Any:
    ids, ends = np.unique(edges.to_numpy(), return_inverse=True)
    a = scipy.sparse.csr_matrix((np.ones(len(ends)), tuple(ends.T)), (len(ids), len(ids)))
    a = a.maximum(a.T)
    degree = np.asarray(a.sum(axis=1)).ravel()
    scale = scipy.sparse.diags((degree + degree.mean()) ** -0.5)
    return (scale @ a @ scale).tocsr().astype(np.float32)


def graphs(bench: Bench) -> Iterator[tuple[str, Any, int]]:
    """Each one's name, normalised matrix and k."""
    n = int(np.random.default_rng(bench.seed).uniform(0.9, 1.1) * (600 if bench.smoke else 60_000))
    generate.graph(
        None, str(path := bench.folder / "edges.csv"), n, 25 * n, 32, 0.4, None, seed=bench.seed
    )
    yield "generated", _normalised(pl.read_csv(path)), 32
    if not bench.smoke and (folder := data.real("com-dblp")):
        path = next(folder.glob("*ungraph*"))
        edges = pl.read_csv(path, separator="\t", comment_prefix="#", has_header=False)
        yield "com-DBLP", _normalised(edges), 10


def symmetric_error(a: Any, factors: Any) -> float:
    return measures.squared_error(a, (factors[1], factors[1]))


def symmetric(bench: Bench) -> None:
    """PLANC needs a square grid, so both sides are one rank with a thread for each core."""

    if not bench.planc:
        print("PLANC was not given.")
        return

    def cases() -> Iterator[Case]:
        for source, a, k in graphs(bench):
            error = functools.partial(symmetric_error, a)
            for peer in best_planc(bench, a, k, (1, 1), SYMNMF_SOLVERS, error):
                own = {"estimator": "SymNMF", "n_components": k, "normalize": "none"}
                case = _reaching(
                    bench, f"{data.describe(a, source)}, k = {k}", a, peer, error, **own
                )
                yield Case(case.name, case.peers, case.ours[:1], error)

    title = f"Whole SymNMF fits of a normalised graph, as threads only, to the error of {PLANCS}."
    compare(bench, "SymNMF", 4, title, "Squared error", cases())


def tensor(bench: Bench) -> None:
    if (source := data.real("indian-pines/cube.npy")) is None:
        return
    cube, k = (
        np.ascontiguousarray(
            np.load(source)[:: 1 + 9 * bench.smoke, :: 1 + 9 * bench.smoke], np.float32
        ),
        16 >> 2 * bench.smoke,
    )

    def error(factors: Any) -> float:
        first, second, third = (f.astype(np.float64) for f in factors[:3])
        return measures.squared_error(
            cube.reshape(-1, len(third)), ((first[:, None] * second).reshape(-1, k), third)
        )

    given = {"path": data.saved(bench, cube), "k": k}
    cases = (
        _reaching(
            bench,
            f"{data.describe(cube, 'Indian Pines')}, k = {k}",
            cube,
            Contender(f"TensorLy from {start}", peers.tensorly, given | {"start": start}),
            error,
            estimator="NTF",
            n_components=k,
        )
        for start in ("svd", "random")
    )
    compare(
        bench,
        "NTF",
        3,
        "Whole NTF fits, to the error of TensorLy's `non_negative_parafac_hals`.",
        "Squared error",
        cases,
    )


def solvers(bench: Bench) -> None:
    """Our own update rules, from one start."""
    a = data.fashion(500 if bench.smoke else 60_000)
    print("\nNMF of Fashion-MNIST, k = 32, by solver: 100 iterations on one process.\n")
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
    peer = Contender("scikit-learn", peers.scikit_learn, {"path": path, "n_components": k, **kl})
    bench.race([peer], 1)
    settings = {"estimator": "NMF", "n_components": k, "loss": "kl", "tol": 0}
    needed = data.iterations_to_reach(divergence(peer.result), a, most=160, **settings)
    contenders = [peer, *bench.ours(data.ours, path=path, max_iter=needed, **settings)]
    bench.race(contenders)
    report(
        f"KL NMF of BBC word counts, k = {k}: scikit-learn's own stop, and our {needed} iterations",
        contenders,
        "Divergence",
        divergence,
    )
