"""ALS against implicit, irspack and cmfrec."""

import functools
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse

import gridfactor
from bench import data, measures, peers
from bench.harness import Bench, Contender
from bench.leads import Case, compare

SAME = {"estimator": "ImplicitALS", "alpha": peers.ALPHA, "reg": peers.REG, "tol": 0}
FILMS, CHECK_INS = "MovieLens small", "Gowalla"


def inputs(bench: Bench, *cases: tuple[Any, ...]) -> Iterator[tuple[str, Any, int]]:
    """For each (data, k, ...): the case's name, its matrix and k. A k as text is in float64."""
    for source, *widths in cases[:: 3 if bench.smoke else 1]:
        if source == FILMS:
            found = data.real_entries("movielens-small/ratings.csv")
        elif source == CHECK_INS:
            found = data.real_entries("gowalla/train.tsv.gz", separator="\t")
        else:
            found, source = [data.drawn(bench, *source)], "generated"
        for x, k in ((x, k) for x in found for k in ([8] if bench.smoke else widths)):
            wide = isinstance(k, str)
            name = f"{data.describe(x, source)}, k = {k}" + ", float64" * wide
            yield name, x.astype(np.float64) if wide else x, int(k)


def _implicit_case(bench: Bench, name: str, x: Any, k: int, exact: bool) -> Case:
    """Three iterations, or more where they are short."""
    iterations = int(np.clip(3e8 / (x.nnz * k * (1 + exact * k / 16)), 3 - exact, 15))
    given = {"path": data.saved(bench, x), "k": k, "iterations": iterations}
    others = [Contender("implicit", peers.implicit, given | {"exact": exact})]
    if x.dtype == np.float32:  # irspack has no other
        others.append(Contender("irspack", peers.irspack, given | {"exact": exact}))
    if exact and find_spec("cmfrec"):
        others.append(Contender("cmfrec", peers.cmfrec_exact, given))
    own = {"n_components": k, "max_iter": iterations, "dtype": x.dtype.name}
    own |= {"solver": "cholesky"} if exact else {"cg_steps": 3}  # as many as the peers take
    ours = bench.ours(data.ours, path=given["path"], each=True, **SAME, **own)
    bench.race(others, 1)
    for peer in others:  # one that is far behind is not run again
        if peer.median > 1.4 * min(other.median for other in others):
            peer.seconds *= bench.rounds
    return Case(name, others, ours, functools.partial(_loss, x))


def _loss(x: Any, factors: Any) -> float:
    return measures.implicit_loss(x, factors, peers.ALPHA, peers.REG)


def _reaching(bench: Bench, name: str, x: Any, k: int) -> Case:
    path = data.saved(bench, x)
    peer = Contender(
        "implicit", peers.implicit, {"path": path, "k": k, "iterations": 15, "each": False}
    )
    bench.race([peer], 1)
    needed = data.iterations_to_reach(_loss(x, peer.result), x, most=40, n_components=k, **SAME)
    ours = bench.ours(data.ours, path=path, n_components=k, max_iter=needed, **SAME)
    return Case(f"{name}: our {needed}", [peer], ours, functools.partial(_loss, x))


def implicit_als(bench: Bench) -> None:
    cases = inputs(
        bench,
        (FILMS, 10, 50),
        (CHECK_INS, 32, 256),
        ((12_000, 30_000, 8_000_000), 10, 128),  # long rows
        ((1_000_000, 150_000, 5_000_000), 32, 64),  # 5 entries each
        ((800_000, 2_000, 10_000_000), 50),
        ((2_500, 500_000, 8_000_000), 64),
        ((70_000, 15_000, 10_000_000), 64, "64"),
        ((480_000, 18_000, 100_000_000), 32),
    )
    title = "Implicit ALS by 3 steps of CG: the median iteration, and the loss after equally many."
    compare(
        bench,
        "Implicit ALS, an iteration",
        2,
        title,
        "Loss",
        (_implicit_case(bench, *case, False) for case in cases),
    )
    cases = inputs(bench, (FILMS, 64), (CHECK_INS, 64), ((50_000, 12_000, 5_000_000), 64))
    title = "Whole fits, to the loss of implicit's 15 iterations."
    compare(
        bench,
        "Implicit ALS, to implicit's loss",
        10,
        title,
        "Loss",
        (_reaching(bench, *case) for case in cases),
    )


def exact_als(bench: Bench) -> None:
    cases = inputs(
        bench,
        (FILMS, 50, 256),
        (CHECK_INS, 10, 128),
        ((300_000, 50_000, 1_500_000), 32),
        ((25_000, 8_000, 4_000_000), 64, "64"),
    )
    title = "Implicit ALS by exact solves: the median iteration, and the loss after equally many."
    compare(
        bench,
        "Exact ALS, an iteration",
        2,
        title,
        "Loss",
        (_implicit_case(bench, *case, True) for case in cases),
    )


def _explicit_case(bench: Bench, name: str, x: Any, k: int) -> Case:
    """Each side gets the best of a few penalties, by the test entries."""
    held, entries = np.random.default_rng(0).random(x.nnz) < 0.1, x.tocoo()
    train, test = (
        scipy.sparse.csr_matrix(
            (entries.data[part], (entries.row[part], entries.col[part])), x.shape
        )
        for part in (~held, held)
    )
    given, score = (
        {"path": data.saved(bench, train), "k": k},
        functools.partial(measures.rmse, test),
    )
    penalties = (3, False), (15, False), (0.03, True), (0.1, True)
    tried = [
        Contender("cmfrec", peers.cmfrec, given | {"reg": reg, "scaled": scaled})
        for reg, scaled in penalties
    ]
    bench.race(tried, 1)
    peer = min(tried, key=lambda one: score(one.result))
    usual = 1.25 * float(train.data.std())
    for iterations, reg in ((n, usual * share) for n in range(1, 16) for share in (1, 0.5, 0.25)):
        own = {
            "n_components": k,
            "reg": reg,
            "max_iter": iterations,
            "tol": 0,
            "dtype": x.dtype.name,
        }
        m = gridfactor.ExplicitALS(**own).fit(train)
        if score(
            data.with_biases(m.row_factors_, m.col_factors_, m.mean_, m.row_biases_, m.col_biases_)
        ) <= score(peer.result):
            break
    ours = bench.ours(data.ours, path=given["path"], estimator="ExplicitALS", **own)
    return Case(f"{name}: our {iterations}", [peer], ours, score)


def explicit_als(bench: Bench) -> None:
    if not find_spec("cmfrec"):
        return print("cmfrec is not installed.")
    cases = inputs(bench, (FILMS, 10, 50), ((40_000, 10_000, 5_000_000), 32, "64"))
    title = "Whole fits with biases, to the RMSE of cmfrec's 10 iterations on a held-out tenth."
    return compare(
        bench, "Explicit ALS", 3, title, "RMSE", (_explicit_case(bench, *case) for case in cases)
    )
