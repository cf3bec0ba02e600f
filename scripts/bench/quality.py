"""The quality of recommenders on the real data in GRIDFACTOR_DATA. Nothing here is timed."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from bench import data
from bench.harness import Bench
from gridfactor import ImplicitALS


def implicit_defaults(model: Any, train: pl.DataFrame) -> Any:
    """`model`, with the factors that implicit's defaults give for the same k."""
    from implicit.cpu.als import AlternatingLeastSquares

    i, j = (
        np.searchsorted(model.row_ids_, train[:, 0]),
        np.searchsorted(model.col_ids_, train[:, 1]),
    )
    values = train[:, 2] if train.width > 2 else np.ones(len(i))
    x = data.as_matrix(pl.DataFrame({"i": i, "j": j, "v": values}), model.summary_["shape"])
    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(model.n_components, random_state=0)
        theirs.fit(x, show_progress=False)
    model.row_factors_[:], model.col_factors_[:] = theirs.user_factors, theirs.item_factors
    return model


def real_data(bench: Bench) -> None:
    if (folder := data.real("")) is None:
        return None
    rows = 2000 if bench.smoke else None

    def read(name: str) -> pl.DataFrame:
        return pl.read_csv(folder / name, separator="\t")[:rows]

    plays = read("lastfm/user_artists.dat")
    tested = np.random.default_rng(0).random(len(plays)) < 0.2
    splits = {
        "Gowalla": (read("gowalla/train.tsv.gz"), read("gowalla/test.tsv.gz")),
        "Last.fm, a random 80/20 split": (plays.filter(~tested), plays.filter(tested)),
    }
    print(
        "\n| NDCG at 20, k = 64 | Defaults | After `tune` | implicit's defaults |\n"
        + "| --- " * 4
        + "|"
    )
    for name, (train, test) in splits.items():
        tuned = ImplicitALS(64)
        tuned.tune(train)
        models = (
            ImplicitALS(64).fit(train),
            tuned.fit(train),
            implicit_defaults(ImplicitALS(64).fit(train), train),
        )
        print(f"| {name} |", *(f"{model.evaluate(test, 20)['ndcg']:.4f} |" for model in models))
    config = tomllib.loads((Path(__file__).parents[2] / "configs/gowalla.toml").read_text())
    options = {
        name: value
        for name, value in config.items()
        if name not in ("model", "input", "output", "k")
    }
    model = ImplicitALS(64 if bench.smoke else config["k"], **options).fit(splits["Gowalla"][0])
    recall = model.evaluate(splits["Gowalla"][1], 20)["recall"]
    return print(
        f"\n`configs/gowalla.toml` reaches a Recall@20 of {recall:.4f}; LightGCN's is 0.183."
    )
