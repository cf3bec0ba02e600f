"""The quality of recommenders on the real data in GRIDFACTOR_DATA."""

import contextlib
import io
import itertools
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse
from threadpoolctl import threadpool_limits

from bench import data
from bench.harness import Bench, table
from gridfactor import ExplicitALS, ImplicitALS, split

type Factors = tuple[Any, Any]


def _matrix(model: Any, train: pl.DataFrame) -> Any:
    """The entries in the model's order."""
    i = np.searchsorted(model.row_ids_, train[:, 0])
    j = np.searchsorted(model.col_ids_, train[:, 1])
    values = train[:, 2] if train.width > 2 else np.ones(len(i))
    return data.as_matrix(pl.DataFrame({"i": i, "j": j, "v": values}), model.summary_["shape"])


def _with(model: Any, factors: Factors) -> Any:
    """Our model with a peer's factors, so that one program scores both."""
    model.row_factors_, model.col_factors_ = factors
    return model


def _implicit_defaults(x: Any) -> Factors:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(64, random_state=0)
        theirs.fit(x, show_progress=False)
    return theirs.user_factors, theirs.item_factors


def _irspack(bench: Bench, x: Any, **settings: Any) -> Any:
    from irspack import IALSRecommender

    with threadpool_limits(1, "blas"), contextlib.redirect_stdout(io.StringIO()):  # its bar
        return IALSRecommender(x.sign(), 64, n_threads=bench.cores, **settings).learn()


def _best(bench: Bench, score: Callable[[dict[str, float]], float], start: dict[str, float]) -> Any:
    """The settings that a search along each in turn ends at, from steps of 3 down to 1.3."""
    best, most = start, score(start)
    for stride, name, sign in itertools.product(
        () if bench.smoke else (3, 1.7, 1.3), start, (1, -1)
    ):
        while (value := score(trial := best | {name: best[name] * stride**sign})) > most:
            best, most = trial, value
    return best


def _tuned_irspack(bench: Bench, train: pl.DataFrame) -> Any:
    """It takes the entries as likes, which suits it better than their values."""

    def fitted(entries: pl.DataFrame, settings: dict[str, float]) -> Any:
        model = ImplicitALS(64, max_iter=1).fit(entries)
        theirs = _irspack(bench, _matrix(model, entries), **settings)
        return _with(model, (theirs.get_user_embedding(), theirs.get_item_embedding()))

    fitting, checking = split(train, seed=1)
    start = {"alpha0": 0.03, "reg": 0.03, "nu": 0.9}
    best = _best(bench, lambda trial: fitted(fitting, trial).evaluate(checking, 20)["ndcg"], start)
    return fitted(train, best)


def _ranking(bench: Bench, folder: Path) -> Iterator[list[str]]:
    def read(name: str, separator: str = "\t") -> pl.DataFrame:
        return pl.read_csv(folder / name, separator=separator)[: 2000 if bench.smoke else None, :3]

    splits = {
        "Last.fm, a random 80/20 split": split(read("lastfm/user_artists.dat")),
        "MovieLens small": [read(f"movielens-small/{name}.csv", ",") for name in ("train", "test")],
        "Gowalla": (read("gowalla/train.tsv.gz"), read("gowalla/test.tsv.gz")),
        "CiteULike": (read("citeulike/train.tsv"), read("citeulike/test.tsv")),
    }
    for number, (name, (train, test)) in enumerate(
        list(splits.items())[: 1 if bench.smoke else None]
    ):
        usual, tuned = ImplicitALS(64).fit(train), ImplicitALS(64)
        tuned.tune(train)
        other = ImplicitALS(64, max_iter=1).fit(train)
        models = [usual, tuned.fit(train), _with(other, _implicit_defaults(_matrix(usual, train)))]
        models += [_tuned_irspack(bench, train)] if number < 2 else []
        scores = [f"{model.evaluate(test, 20)['ndcg']:.4f}" for model in models]
        yield [name, *scores, *[""] * (4 - len(scores))]


def _ratings(bench: Bench, folder: Path) -> Iterator[list[str]]:
    films = [pl.read_csv(folder / f"movielens-small/{name}.csv") for name in ("train", "test")]
    splits = {"MovieLens small": films}
    if not bench.smoke:
        jokes = np.loadtxt(next((folder / "jester").iterdir()), delimiter=",")
        users, items = np.nonzero(jokes != 99)
        entries = pl.DataFrame({"user": users, "item": items, "rating": jokes[users, items]})
        splits["Jester, a random 90/10 split"] = split(entries, share=0.1)
    for name, (train, test) in splits.items():
        yield [name, f"{ExplicitALS(32).fit(train).evaluate(test)['rmse']:.3f}"]


def real_data(bench: Bench) -> None:
    if (folder := data.real("")) is None:
        return
    columns = "", "Defaults", "After `tune`", "implicit's defaults", "irspack, tuned"
    table("Implicit ALS: NDCG at 20, k = 64.", columns, _ranking(bench, folder))
    table("Explicit ALS with its defaults, k = 32.", ["", "RMSE"], _ratings(bench, folder))


def gowalla(bench: Bench) -> None:
    if (folder := data.real("gowalla")) is None or bench.smoke:
        return
    config = tomllib.loads((Path(__file__).parents[2] / "configs/gowalla.toml").read_text())
    options = {
        name: v for name, v in config.items() if name not in ("model", "input", "output", "k")
    }
    model = ImplicitALS(config["k"], **options).fit(folder / config["input"])
    recall = model.evaluate(folder / "test.tsv.gz", 20)["recall"]
    print(
        f"`configs/gowalla.toml` reaches a Recall@20 of {recall:.4f}, in a fit of "
        f"{sum(model.summary_['seconds'].values()):.0f} s. LightGCN's is 0.183, and BSPM's 0.192."
    )


def film_features(folder: Path) -> pl.DataFrame:
    """(film, feature) for its genres, its year and its decade."""
    films = pl.read_csv(folder / "movies.csv").rename({"movieId": "item"})
    year = pl.col("title").str.extract(r"\((\d{4})\)\s*$")
    kinds = pl.col("genres").str.split("|"), pl.concat_list(year, year.str.head(3) + "0s")
    parts = [films.select("item", feature=kind).explode("feature") for kind in kinds]
    return pl.concat(parts).drop_nulls()


def cold_start(bench: Bench) -> None:
    """Both rank only the films that were held out. irspack is tuned on another tenth."""
    if (folder := data.real("movielens-small")) is None:
        return
    ratings = pl.read_csv(folder / "ratings.csv")[: 3000 if bench.smoke else None]
    likes = ratings.select(user="userId", item="movieId")
    features = film_features(folder).filter(pl.col("item").is_in(likes["item"].implode()))
    films = np.random.default_rng(bench.seed).permutation(likes["item"].unique().sort())
    tested, checked, *_ = (likes["item"].is_in(part.tolist()) for part in np.array_split(films, 10))

    def ndcg(model: Any, held_out: pl.DataFrame) -> float:
        lists = model.recommend(held_out["user"].unique(), 20, allow=held_out["item"].unique())
        gains = lists.join(held_out, ["user", "item"]).group_by("user")
        found = gains.agg(gain=(1 / (pl.col("rank") + 1).log(2)).sum())
        users = held_out.group_by("user").len().join(found, "user", how="left").fill_null(0)
        ideal = np.cumsum(1 / np.log2(np.arange(2, 22)))[np.minimum(users["len"], 20) - 1]
        return float(np.mean(users["gain"].to_numpy() / ideal))

    def ours(train: pl.DataFrame, **more: int) -> tuple[Any, float]:
        began = time.perf_counter()
        return ImplicitALS(64, item_features=features, **more).fit(
            train
        ), time.perf_counter() - began

    def theirs(train: pl.DataFrame, settings: dict[str, float]) -> tuple[Any, float]:
        model = ImplicitALS(64, item_features=features, max_iter=1).fit(train)
        codes = np.unique(features["feature"], return_inverse=True)[1]
        rows = np.searchsorted(model.col_ids_, features["item"])
        f = scipy.sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, codes)))
        is_warm = model.col_counts_ > 0
        x = _matrix(model, train)[:, is_warm]
        began = time.perf_counter()
        peer = _irspack(bench, x, item_features=f[is_warm], **settings)
        items = peer.compute_item_embedding_from_features(f)
        return _with(model, (peer.get_user_embedding(), items)), time.perf_counter() - began

    fitting, checking = likes.filter(~tested & ~checked), likes.filter(checked)
    start = {"alpha0": 0.1, "reg": 0.03, "lambda_item_feature": 10}
    best = _best(bench, lambda trial: ndcg(theirs(fitting, trial)[0], checking), start)
    train = likes.filter(~tested)
    runs = [
        (ours(train), ours(train, max_iter=3), theirs(train, best))
        for _ in range(2 * bench.rounds - 1)
    ]
    table(
        "A tenth of MovieLens small's films held out, with genres and years as features, k = 64.",
        ["", "Their NDCG at 20", "Seconds of the fit"],
        (
            [
                name,
                f"{ndcg(each[0][0], likes.filter(tested)):.4f}",
                f"{np.median([s for _, s in each]):.2f}",
            ]
            for name, each in zip(
                ("gridfactor, defaults", "gridfactor, 3 iterations", "irspack, tuned"),
                zip(*runs, strict=True),
                strict=True,
            )
        ),
    )
