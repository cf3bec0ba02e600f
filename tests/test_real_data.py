"""Published figures, and the main jobs from an installed copy."""

import contextlib
import gzip
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse.linalg
from sklearn.metrics import normalized_mutual_info_score
from support import ROOT, launch, summary

from gridfactor import NMF, SVD, ExplicitALS, HierNMF, ImplicitALS, JointNMF, SymNMF, split

KERNELS = "gridfactor/kernels/__pycache__"
FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def test_implicit_als_reproduces_the_published_citeulike_recall(real_data):
    train, test = (
        pd.read_csv(real_data / f"citeulike/{name}.tsv", sep="\t") for name in ("train", "test")
    )
    model = ImplicitALS(
        50, confidence="log", alpha=50, epsilon=1e-3, reg=1e-5, max_iter=60, tol=0
    ).fit(train)
    users, items = pd.Index(model.row_ids_), pd.Index(model.col_ids_)
    scores = model.row_factors_ @ model.col_factors_.T
    scores[users.get_indexer(train.user), items.get_indexer(train.item)] = -np.inf
    i, j = users.get_indexer(test.user), items.get_indexer(test.item)
    for n, published in ((50, 0.0779), (300, 0.2706)):
        hits = (j >= 0) & (scores[i, j] >= np.partition(scores, -n)[:, -n][i])
        assert pd.Series(hits).groupby(i).mean().mean() == pytest.approx(published, rel=0.03)


def test_explicit_defaults_predict_movielens(real_data):
    model = ExplicitALS(32).fit(real_data / "movielens-small/train.csv")
    test = pd.read_csv(real_data / "movielens-small/test.csv")
    x, y = (
        pd.DataFrame(np.c_[factors, biases], ids).reindex(wanted, fill_value=0).to_numpy()
        for factors, biases, ids, wanted in (
            (model.row_factors_, model.row_biases_, model.row_ids_, test.userId),
            (model.col_factors_, model.col_biases_, model.col_ids_, test.movieId),
        )
    )
    predicted = model.mean_ + x[:, -1] + y[:, -1] + (x * y)[:, :-1].sum(axis=1)
    assert np.sqrt(np.mean((predicted - test.rating) ** 2)) <= 0.850


@pytest.mark.parametrize(
    ("edges", "labels", "least"),
    [
        ("cora/cora.cites", "cora/labels.tsv", 0.32),
        (
            "email-eu-core/email-Eu-core.txt",
            "email-eu-core/email-Eu-core-department-labels.txt",
            0.68,
        ),
    ],
)
def test_symnmf_defaults_find_the_classes(real_data, edges, labels, least):
    truth = pd.read_csv(real_data / labels, sep=r"\s+", index_col=0)["label"]
    models = [
        SymNMF(truth.nunique(), random_state=seed).fit(real_data / edges) for seed in range(5)
    ]
    assert (
        np.mean([normalized_mutual_info_score(truth[m.row_ids_], m.labels_) for m in models])
        >= least
    )


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_jobs_run_on_a_2x2_grid_when_installed_elsewhere(real_data, tmp_path, source):
    pip = sys.executable, "-m", "pip", "--quiet"
    if source == "wheel":
        launch(*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+file://{ROOT}")
    launch(*pip, "install", "--no-deps", "--target", tmp_path / "site", package)
    how = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "site")}}
    with contextlib.suppress(FileNotFoundError):  # spare four ranks compiling it all again
        shutil.copytree(ROOT / "src" / KERNELS, tmp_path / "site" / KERNELS, dirs_exist_ok=True)
    where = launch(sys.executable, "-c", "import gridfactor; print(gridfactor.__file__)", **how)
    assert where.stdout.startswith(str(tmp_path))
    images = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    np.save(tmp_path / "images.npy", images.reshape(-1, 784))
    for model, path, k, shape in (
        ("als", real_data / "movielens-small/ratings.csv", 16, [610, 9724]),
        ("nmf", tmp_path / "images.npy", 8, [60_000, 784]),
        ("nmf", real_data / "bbc/bbc.mtx", 5, [9635, 2225]),
        ("symnmf", real_data / "cora/cora.cites", 7, [2708, 2708]),
    ):
        done = summary(
            model, path, "-k", k, "-o", "m.h5", "--grid", "2x2", "--max-iter", 15, ranks=4, **how
        )
        assert (done["shape"], done["grid"]) == (shape, "2x2")
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_defaults_come_near_the_tuned_ranking_of_lastfm(real_data):
    plays = pd.read_csv(real_data / "lastfm/user_artists.dat", sep="\t")
    tested = np.random.default_rng(0).random(len(plays)) < 0.2
    default, tuned = ImplicitALS(64), ImplicitALS(64)
    tuned.tune(plays[~tested])
    ndcg = [
        model.fit(plays[~tested]).evaluate(plays[tested], 20)["ndcg"] for model in (default, tuned)
    ]
    assert ndcg[0] >= 0.9 * ndcg[1] > 0.2


def test_one_huge_count_does_not_spoil_the_defaults_which_lose_nothing_by_the_counts(real_data):
    train, test = split(real_data / "lastfm/user_artists.dat")
    outlier = pl.DataFrame({"user": [2], "item": [99_999], "value": [2**31 - 1]})
    clean, spoiled, likes = (
        ImplicitALS(16).fit(entries).evaluate(test)["ndcg"]
        for entries in (train, pl.concat([train, outlier]), train.drop("value"))
    )
    assert spoiled == pytest.approx(clean, rel=0.01)
    assert clean > 0.99 * likes


@pytest.mark.parametrize(
    ("name", "ending", "least"), [("gowalla", "tsv.gz", 0.133), ("citeulike", "tsv", 0.052)]
)
def test_implicit_defaults_rank_well(real_data, name, ending, least):
    model = ImplicitALS(64).fit(real_data / name / f"train.{ending}")
    assert model.evaluate(real_data / name / f"test.{ending}", 20)["ndcg"] >= least


def test_masked_defaults_predict_movielens(real_data):
    model = NMF(16, masked=True).fit(real_data / "movielens-small/train.csv")
    assert model.evaluate(real_data / "movielens-small/test.csv")["rmse"] <= 0.90


def test_the_dblp_hypergraph_clusters_by_field(real_data):
    folder = real_data / "hypergraph-dblp"
    models = [
        SymNMF(6, hypergraph=True, random_state=seed).fit(folder / "members.tsv")
        for seed in range(5)
    ]
    assert np.mean([model.evaluate(folder / "labels.tsv")["nmi"] for model in models]) >= 0.19


def test_svd_of_bbc_has_scipys_singular_values(real_data):
    truth = scipy.sparse.linalg.svds(scipy.io.mmread(real_data / "bbc/bbc.mtx"), 20, rng=0)[1]
    assert SVD(20).fit(real_data / "bbc/bbc.mtx").singular_values_ == pytest.approx(
        sorted(truth)[::-1], rel=1e-4
    )


def test_words_and_links_together_cluster_cora_better_than_either(real_data):
    words, links, labels = (
        real_data / "cora" / name for name in ("words.tsv", "cora.cites", "labels.tsv")
    )
    models = [JointNMF(7, scale="tfidf", random_state=seed).fit(words, links) for seed in range(5)]
    assert np.mean([model.evaluate(labels)["nmi"] for model in models]) >= 0.39


def test_five_leaves_are_the_bbcs_sections(real_data):
    model = HierNMF(5, scale="tfidf", transpose=True).fit(real_data / "bbc/bbc.mtx")
    classes = np.loadtxt(real_data / "bbc/bbc.classes", int, comments="%")[:, 1]
    assert normalized_mutual_info_score(classes, model.labels_) >= 0.70


def test_the_swimmer_has_sixteen_parts(real_data):
    assert summary("tune", "nmf", real_data / "swimmer/swim.npy", "-k", "14-19")["k"] == 16
