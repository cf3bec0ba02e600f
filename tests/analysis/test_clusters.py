import numpy as np
import polars as pl
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from support import power_law

from gridfactor import NMF, ExplicitALS, InputError, SymNMF

X = power_law(40, 40)


def test_clusters_and_topics_follow_the_largest_entries():
    model = NMF(4).fit(X)
    for side, factors in (("rows", model.row_factors_), ("columns", model.col_factors_)):
        table = model.clusters(side)
        assert_array_equal(
            table["cluster"], np.where(factors.any(axis=1), factors.argmax(axis=1), -1)
        )
        assert_array_equal(table["strength"], factors.max(axis=1))
        assert model.cluster_summary(side)["sizes"] == [
            (table["cluster"] == c).sum() for c in range(4)
        ]
        terms = model.topics(3, side=side)["term"].to_numpy().reshape(4, 3)
        assert_array_equal(terms, np.argsort(-factors, axis=0)[:3].T)


def test_modularity_and_conductance_are_those_of_the_graph_before_normalising():
    a = (X + X.T).toarray()
    model = SymNMF(3, dtype="float64").fit(a)
    about, degrees, same = (
        model.cluster_summary(),
        a.sum(axis=1),
        model.labels_[:, None] == model.labels_,
    )
    assert about["modularity"] == pytest.approx(
        ((a - np.outer(degrees, degrees) / a.sum()) * same).sum() / a.sum()
    )
    members = [model.labels_ == c for c in range(3)]
    assert_allclose(
        about["conductance"],
        [a[s][:, ~s].sum() / min(degrees[s].sum(), degrees[~s].sum()) for s in members],
    )


@pytest.mark.parametrize("classes", [1, 2, 6])
def test_cluster_metrics_equal_scikit_learns(classes):
    model, truth = NMF(4).fit(X), np.random.default_rng(0).integers(0, classes, 35)
    found = model.clusters()["cluster"].to_numpy()[:35]
    result = model.evaluate(dict(enumerate(truth)) | {"stranger": 0})
    assert result["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(truth, found))
    assert result["ari"] == pytest.approx(metrics.adjusted_rand_score(truth, found))
    table = metrics.cluster.contingency_matrix(truth[found >= 0], found[found >= 0])
    assert result["accuracy"] == table[scipy.optimize.linear_sum_assignment(-table)].sum() / 35
    assert (result["labelled"], result["unlabelled"], result["unseen_ids"]) == (35, 5, 1)


@pytest.mark.parametrize(
    "content",
    [
        'id,year,title\n9,1,"C, c"\n1,2,A\n5,3,B b\n77,4,other\n',
        "\ufeff1\tA\r\n5\tB b\r\n9\tC, c\r\n",
        "1::A::x\n5::B b::y\n9::C, c::z\n",
        "% names\n1 A\n5 B b\n9 C, c\n",
        "A\nB b\nC, c\n",
        'title,id\nA,1\nB b,5\n"C, c",9\n',
        ',id,title\n1,9,"C, c"\n5,1,A\n9,5,B b\n',
        "name\nA\nB b\nC, c\n\n",
    ],
)
def test_names_come_by_id_or_by_line(tmp_path, content):
    (tmp_path / "n").write_text(content)
    model = NMF(1, columns=(0, 1)).fit(pl.DataFrame({"i": [1, 5, 9], "j": [0, 0, 0]}))
    assert model.clusters(names=tmp_path / "n")["name"].to_list() == ["A", "B b", "C, c"]


def test_labels_are_found_by_their_columns_name_and_may_be_missing(tmp_path):
    model, truth = NMF(4).fit(X), [None if i < 5 else f"c{i % 3}" for i in range(40)]
    frame = pl.DataFrame({"year": np.arange(40) + 1990, "category": truth, "paper": np.arange(40)})[
        ::-1
    ]
    frame.write_csv(tmp_path / "l.csv")
    expected = model.evaluate(truth)
    assert expected["unlabelled"] == 5
    assert model.evaluate(frame) == model.evaluate(tmp_path / "l.csv") == expected
    for labels, message in (
        (frame.rename({"category": "x"}), "which column holds the labels"),
        ([f"d{i},0" for i in range(40)], "cannot be classes"),
        (dict(enumerate(truth, 1)), "counts from 1"),
    ):
        with pytest.raises(InputError, match=message):
            model.evaluate(labels)


def test_names_for_the_other_side_are_refused_with_a_hint():
    with pytest.raises(InputError, match="fits the model's rows"):
        NMF(2).fit(X[:7]).topics(names=list("abcdefg"))


def test_exported_factors_read_back_exactly(tmp_path):
    model = ExplicitALS(3).fit(
        pl.DataFrame({"user": ["b", "a", "a"], "item": [1, 2, 1], "rating": [1, 2, 5]})
    )
    for name, read in (("f.parquet", pl.read_parquet), ("f.csv", pl.read_csv)):
        model.export(tmp_path / name)
        table = read(tmp_path / name)
        assert table["id"].to_list() == ["a", "b"]
        assert_array_equal(
            table.drop("id").to_numpy().astype(np.float32),
            np.c_[model.row_factors_, model.row_biases_],
        )
    model.export(tmp_path / "f.npy", "columns")
    for suffix, truth in (
        ("npy", model.col_factors_),
        ("ids.npy", [1, 2]),
        ("biases.npy", model.col_biases_),
    ):
        assert_array_equal(np.load(tmp_path / f"f.{suffix}"), truth)
    assert len(list(tmp_path.iterdir())) == 5
