"""Using a fitted recommender: top-10 lists against implicit's, and an update against a refit."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import gridfactor
from bench import data
from bench.harness import Bench, Contender, report


def implicit_lists(_comm: Any, threads: int, model: str, path: str) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    threadpool_limits(threads, "blas")  # here the product is BLAS's, so it gets the cores
    ours, seen = gridfactor.load(model), data.load(path)
    theirs = AlternatingLeastSquares(ours.n_components, num_threads=threads)
    theirs.user_factors, theirs.item_factors = ours.row_factors_, ours.col_factors_

    def timed() -> Any:
        items, _ = theirs.recommend(np.arange(seen.shape[0]), seen, N=10)
        return lambda: items

    return timed


def our_lists(_comm: Any, threads: int, model: str) -> Any:
    ours = gridfactor.load(model).set_params(n_threads=threads)

    def timed() -> Any:
        table = ours.recommend(n=10)
        return lambda: table["item"].to_numpy().reshape(-1, 10)

    return timed


def recommend(bench: Bench) -> None:
    path, model = data.twenty_million_ratings(bench), bench.folder / "model.h5"
    matrix = data.load(path)
    gridfactor.ImplicitALS(64).fit(matrix).save(model)
    peer = Contender("implicit", implicit_lists, {"model": model, "path": path})
    contenders = [peer, bench.ours(our_lists, model=model)[0]]
    bench.run(contenders[1])  # compile
    bench.race(contenders)
    title = f"Top 10 for every user: {data.describe(matrix)}, k = 64, from the same factors"
    report(title, contenders, "Same as implicit's", lambda items: np.mean(items == peer.result))


def _recall_of(model: Any, folder: Path) -> Any:
    return lambda: model.evaluate(pl.read_parquet(folder / "test"), 20)["recall"]


def refit(_comm: Any, threads: int, folder: str) -> Any:
    whole = pl.concat([pl.read_parquet(Path(folder, name)) for name in ("old", "new")])
    x = data.as_matrix(whole, (whole["user"].max() + 1, whole["item"].max() + 1))
    model = gridfactor.ImplicitALS(64, n_threads=threads)
    return lambda: _recall_of(model.fit(x), Path(folder))


def take_in(_comm: Any, threads: int, folder: str) -> Any:
    new, path = pl.read_parquet(Path(folder, "new")), Path(folder, "model.h5")
    gridfactor.load(path).partial_fit(new[:9])  # a running service has its kernels loaded
    model = gridfactor.load(path).set_params(n_threads=threads)
    return lambda: _recall_of(model.partial_fit(new), Path(folder))


def update(bench: Bench) -> None:
    data.twenty_million_ratings(bench)
    entries = pl.read_csv(bench.folder / "ratings.csv")
    is_new = entries["user"].to_numpy() % 100 == 0
    tested = np.random.default_rng(0).random(len(entries)) < 0.2
    for name, rows in (("old", ~is_new), ("new", is_new & ~tested), ("test", is_new & tested)):
        entries.filter(rows).write_parquet(bench.folder / name)
    gridfactor.ImplicitALS(64).fit(entries.filter(~is_new)).save(bench.folder / "model.h5")
    again = Contender("fitting again", refit, {"folder": bench.folder})
    contenders = [again, bench.ours(take_in, " partial_fit", folder=bench.folder)[0]]
    bench.run(contenders[1])  # compile
    bench.race(contenders)
    title = f"Taking 1% new users into a model of {len(entries):,} generated entries, k = 64"
    report(title, contenders, "Their recall at 20", float)
