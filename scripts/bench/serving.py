"""Using a fitted recommender: its lists against implicit's, and updates against refits."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import gridfactor
from bench import data
from bench.harness import Bench, Contender, report, table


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


_Request = Callable[[int], Any]


def _microseconds(bench: Bench, *requests: _Request) -> Any:
    """The median of each, over runs of 50 different requests that take turns."""
    spent: list[list[float]] = [[] for _ in requests]
    for first in range(0, 50 * (1 + 2 * bench.rounds), 50):
        for request, times in zip(requests, spent, strict=True):
            for number in range(first, first + 50):
                began = time.perf_counter()
                request(number)
                times.append(time.perf_counter() - began)
    return 1e6 * np.median(np.array(spent)[:, 50:], axis=1)


def _requests(bench: Bench, items: int) -> Iterator[list[str]]:
    from implicit.cpu.als import AlternatingLeastSquares

    rng = np.random.default_rng(bench.seed)
    seen = data.load(data.ratings(bench.folder, max(items // 2, 600), items, 25 * items))
    gridfactor.ImplicitALS(64, max_iter=8).fit(seen).save(bench.folder / "model.h5")
    ours = gridfactor.load(bench.folder / "model.h5")
    x, y = ours.row_factors_, ours.col_factors_
    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(64, num_threads=1)
    theirs.user_factors, theirs.item_factors = x.copy(), y.copy()
    users = rng.choice(np.flatnonzero(x.any(axis=1)), 1000).tolist()
    starts = rng.choice(np.flatnonzero(y.any(axis=1)), 1000).tolist()
    offers = [rng.choice(len(y), 100, replace=False) for _ in users]
    rows = [seen[user] for user in users]  # implicit takes these ready, so slicing is not counted
    spare = [row.copy() for row in rows]  # it overwrites those that come with candidates
    unit = y / np.maximum(np.linalg.norm(y, axis=1, keepdims=True), 1e-30)

    def unseen(t: int, scores: Any) -> Any:
        scores[rows[t].indices] = -np.inf
        return scores

    def among_offers(t: int) -> Any:
        return unseen(t, np.where(np.isin(np.arange(len(y)), offers[t]), y @ x[users[t]], -np.inf))

    def of_newcomer(t: int) -> Any:
        return unseen(t, y @ ours.transform(rows[t].sign() * ours.liked_value_)[0])

    cases: dict[str, tuple[_Request, _Request, _Request]] = {
        "`recommend`": (
            lambda t: ours.recommend(users[t]),
            lambda t: theirs.recommend(users[t], rows[t]),
            lambda t: unseen(t, y @ x[users[t]]),
        ),
        "`similar`": (
            lambda t: ours.similar(starts[t]),
            lambda t: theirs.similar_items(starts[t], 11),
            lambda t: np.where(np.arange(len(y)) == starts[t], -np.inf, unit @ unit[starts[t]]),
        ),
        "Ranking 100 candidates": (
            lambda t: ours.recommend(users[t], allow=offers[t]),
            lambda t: theirs.recommend(users[t], spare[t], items=offers[t]),
            among_offers,
        ),
        "A new user's list": (
            lambda t: ours.recommend(items=rows[t].indices),
            lambda t: theirs.recommend(0, rows[t], recalculate_user=True),
            of_newcomer,
        ),
    }
    with threadpool_limits(1, "blas"):
        for name, (our, their, all_scores) in cases.items():
            mine, peer = _microseconds(bench, our, their)
            same = [
                np.array_equal(our(t)[:, 1], np.argsort(-all_scores(t), kind="stable")[:10])
                for t in range(2 if bench.smoke else 40)
            ]
            figures = f"{mine:.0f}", f"{peer:.0f}", f"{peer / mine:.1f}", f"{np.mean(same):.0%}"
            yield [f"{name}, {len(y):,} items", *figures]


def requests(bench: Bench) -> None:
    table(
        "Microseconds for one top 10 on one thread, k = 64, from the same factors.",
        ["", "gridfactor", "implicit", "Lead", "Lists equal to brute force"],
        (
            row
            for n in ((300,) if bench.smoke else (40_000, 400_000))
            for row in _requests(bench, n)
        ),
    )


def update(bench: Bench) -> None:
    """Half of the entries come in ten days. A tenth of the items first appear on one of those."""
    if (folder := data.real("gowalla")) is None:
        return
    train, test = (pl.read_csv(folder / f"{n}.tsv.gz", separator="\t") for n in ("train", "test"))
    train = train[: 5000 if bench.smoke else None]
    test = test.filter(pl.nth(0).is_in(train[:, 0].implode()))
    rng, days = np.random.default_rng(bench.seed), 2 if bench.smoke else 10
    items = train[:, 1].to_numpy()
    debut = rng.integers(1, days + 1, items.max() + 1) * (rng.random(items.max() + 1) < 0.1)
    day = np.where(rng.random(len(items)) < 0.5, 0, rng.integers(1, days + 1, len(items)))
    day = np.where(debut[items] > 0, rng.integers(debut[items], days + 1), day)
    of_new_items = test.filter(pl.nth(1).is_in(np.flatnonzero(debut).tolist()))
    first = gridfactor.ImplicitALS(64).fit(train.filter(day == 0))
    first.save(bench.folder / "model.h5")
    first.partial_fit(train[:9], sweeps=0).partial_fit(train[:9])  # load the kernels
    ways = {
        "Fitting again": lambda model, d: gridfactor.ImplicitALS(64).fit(train.filter(day <= d)),
        "`partial_fit`": lambda model, d: model.partial_fit(train.filter(day == d)),
        "`partial_fit`, `sweeps=0`": lambda model, d: model.partial_fit(
            train.filter(day == d), sweeps=0
        ),
    }
    models = {name: gridfactor.load(bench.folder / "model.h5") for name in ways}
    seconds = dict.fromkeys(ways, 0.0)
    for today in range(1, days + 1):
        for name, way in ways.items():
            began = time.perf_counter()
            models[name] = way(models[name], today)
            seconds[name] += time.perf_counter() - began
    table(
        f"Gowalla, k = 64: half of the entries and a tenth of the items come in {days} updates.",
        ["", "Seconds in all", "NDCG at 20", "New items' recall at 20"],
        (
            [
                name,
                f"{seconds[name]:.2f}",
                f"{model.evaluate(test, 20)['ndcg']:.4f}",
                f"{model.evaluate(of_new_items, 20)['recall']:.4f}",
            ]
            for name, model in models.items()
        ),
    )
    model = models["`partial_fit`"]
    users, events = model.row_ids_.tolist() * 9, rng.choice(model.col_ids_, (1000, 5)).tolist()
    (both,) = _microseconds(bench, lambda t: model.observe(users[t], events[t]).recommend(users[t]))
    print(
        f"\n`observe` of five events, and then that user's list, take {both / 1e3:.2f} ms together."
    )
