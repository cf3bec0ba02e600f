from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from numpy.testing import assert_allclose
from sklearn.metrics import ndcg_score
from sklearn.metrics.pairwise import cosine_similarity
from support import power_law

from gridfactor import NMF, ExplicitALS, ImplicitALS, InputError
from gridfactor.analysis import recommend
from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.recommend import Wanted
from gridfactor.jobs.open_model import OpenModel

pytestmark = pytest.mark.usefixtures("each_device")

X = power_law(60, 300)
R = X.toarray()
WARM = np.flatnonzero(R.any(axis=1))
EACH = pytest.mark.parametrize("estimator", [ImplicitALS, ExplicitALS])


def fitted(estimator, **more):
    return estimator(5, reg=1, dtype="float64", **more).fit(X)


def all_scores(model):
    scores = model.row_factors_ @ model.col_factors_.T
    if isinstance(model, ExplicitALS):
        scores += model.mean_ + model.row_biases_[:, None] + model.col_biases_
    return scores


def top(scores, barred, n):
    return [j for j in np.argsort(-scores, kind="stable") if not barred[j]][:n]


def lists(table, by="user", of="item"):
    return dict(table.group_by(by, maintain_order=True).agg(of).rows())


@EACH
@pytest.mark.parametrize(("n", "include_seen"), [(1, False), (7, True), (10**12, False)])
def test_lists_equal_a_brute_force_ranking(estimator, n, include_seen):
    model = fitted(estimator)
    table, scores = model.recommend(WARM, n, include_seen=include_seen), all_scores(model)
    assert table.columns == ["user", "item", "score", "rank"]
    assert lists(table) == {i: top(scores[i], (R[i] != 0) & (not include_seen), n) for i in WARM}
    assert lists(table, of="rank") == {
        i: list(range(1, len(row) + 1)) for i, row in lists(table).items()
    }
    assert_allclose(table["score"], scores[table["user"], table["item"]], atol=1e-12)


def test_a_user_without_history_gets_popular_items_marked_as_such():
    table = fitted(ImplicitALS).recommend(["who?", 3, 30], 4)
    popular = top((R != 0).sum(axis=0), np.zeros(300), 4)
    assert lists(table)["who?"] == lists(table)["30"] == popular
    assert table["popular"].to_list() == [True] * 4 + [False] * 4 + [True] * 4
    assert table["score"][0] == (R != 0).sum(axis=0).max()


@EACH
def test_a_new_user_gets_what_an_update_would_give_them(estimator):
    model, items = fitted(estimator), {4: 5.0, 17: 1.0, 200: 3.0}
    table = model.recommend(items=items)
    model.partial_fit(
        pd.DataFrame({"user": 999, "item": items.keys(), "rating": items.values()}), sweeps=0
    )
    assert table["item"].to_list() == model.recommend(999)["item"].to_list()
    assert_allclose(table["score"], model.recommend(999)["score"], atol=1e-7)


def test_a_user_whose_items_say_nothing_gets_the_popular_ones_that_they_lack():
    model = fitted(ImplicitALS)
    table = model.recommend(items=[100], n=300, explain=True)
    assert table["popular"].all() and table["because_1"].is_null().all()
    assert table["item"].to_list() == top((R != 0).sum(axis=0), np.arange(300) == 100, 300)


def test_a_list_file_has_whole_ids_and_our_own_csv_reads_back(tmp_path):
    model = ImplicitALS(2).fit(
        pd.DataFrame({"user": ["Ann", "Ann Smith", "@me"], "item": [1, 2, 3]})
    )
    (tmp_path / "users").write_text("Ann Smith\n'@me\n")
    table = model.recommend(tmp_path / "users", 1)
    assert table.columns == ["user", "item", "score", "rank"]
    assert table["score"].equals(model.recommend(["Ann Smith", "@me"], 1)["score"])
    (tmp_path / "users").write_text("Ann,@me\n")
    with pytest.raises(InputError, match="one id on each line"):
        model.recommend(tmp_path / "users")


def test_explanations_are_the_largest_terms_of_the_score():
    model, user = fitted(ImplicitALS, alpha=2), WARM[0]
    y, c = model.col_factors_, reference.confidence(R[user], 2)
    weights = y @ np.linalg.inv(y.T @ (c[:, None] * y) + np.eye(5)) @ y.T * c * (R[user] > 0)
    names = {j: f"film {j}" for j in range(300)}
    for row in model.recommend([user], 5, explain=True, names=names).iter_rows(named=True):
        assert row["title"] == names[row["item"]]
        assert [row[f"because_{n}"] for n in (1, 2, 3)] == [
            names[j] for j in np.argsort(-weights[row["item"]])[:3]
        ]
        assert_allclose(
            [row[f"weight_{n}"] for n in (1, 2, 3)], -np.sort(-weights[row["item"]])[:3]
        )


def test_neighbours_are_by_cosine():
    model = fitted(ImplicitALS)
    for table, factors, what in (
        (model.similar([7, 8], 5), model.col_factors_, "item"),
        (model.similar(users=3, n=5), model.row_factors_, "user"),
    ):
        cosines = cosine_similarity(factors)
        assert_allclose(table["score"], cosines[table[what], table["similar"]])
        for i, scores in lists(table, what, "score").items():
            assert_allclose(scores, np.sort(np.delete(cosines[i], i))[::-1][:5])


def test_predictions_keep_their_order_and_fall_back_on_biases():
    model = fitted(ExplicitALS)
    table = model.predict([3, 777, 3, 777], [9, 9, "x", "x"])
    fallbacks = model.col_biases_[9], model.row_biases_[3], 0
    assert_allclose(table["score"], [all_scores(model)[3, 9], *(model.mean_ + np.array(fallbacks))])
    assert table["known"].to_list() == [True, False, False, False]


def held_out_entries():
    rng = np.random.default_rng(1)
    test = pd.DataFrame(
        {
            "user": rng.integers(0, 63, 900),
            "item": rng.integers(0, 310, 900),
            "rating": rng.integers(1, 6, 900),
        }
    )
    return test.drop_duplicates(["user", "item"])


def textbook_metrics(lists_, test, n):
    rows = []
    for user, wanted in test.groupby("user")["item"].agg(set).items():
        hits = [item in wanted for item in lists_[user]] + [False] * (n - len(lists_[user]))
        gains = hits + [True] * (len(wanted) - sum(hits))
        average = sum(sum(hits[: i + 1]) / (i + 1) for i, hit in enumerate(hits) if hit) / min(
            n, len(wanted)
        )
        rows.append(
            (
                sum(hits) / len(wanted),
                sum(hits) / n,
                ndcg_score([gains], [-np.arange(len(gains))], k=n),
                average,
            )
        )
    coverage = len({item for user in set(test.user) for item in lists_[user]}) / 300
    return dict(zip(("recall", "precision", "ndcg", "map"), np.mean(rows, axis=0), strict=True)) | {
        "coverage": coverage
    }


def test_metrics_equal_their_textbook_forms_and_unseen_ids_are_counted():
    model, test = fitted(ExplicitALS), held_out_entries()
    result, counts = model.evaluate(test, 8), (R != 0).sum(axis=0)
    seen = np.r_[R != 0, np.zeros((3, 300), bool)]
    ours = {i: top(all_scores(model)[i] if i in WARM else counts, seen[i], 8) for i in range(63)}
    for name, value in textbook_metrics(ours, test, 8).items():
        assert result[name] == pytest.approx(value)
    assert result["popularity"] == pytest.approx(
        textbook_metrics({i: top(counts, seen[i], 8) for i in range(63)}, test, 8)
    )
    misses = model.predict(test)["score"].to_numpy() - test.rating
    assert (result["rmse"], result["mae"]) == pytest.approx(
        (np.sqrt(np.mean(misses**2)), np.mean(abs(misses)))
    )
    assert (result["unseen_users"], result["unseen_items"]) == (3, 10)
    assert result["unseen_entries"] == ((test.user >= 60) | (test.item >= 300)).sum()


def test_several_cutoffs_and_warm_and_cold_users_are_as_in_runs_of_their_own():
    model, test = fitted(ExplicitALS), held_out_entries()
    result, is_warm = model.evaluate(test, [20, 3]), test.user.isin(WARM)
    assert result["n"] == [3, 20]
    for n in (3, 20):
        for found, entries in ((result, test), (result["warm"], test[is_warm])):
            alone = model.evaluate(entries, n)
            for name in ("recall", "precision", "ndcg", "map"):
                assert found[f"{name}@{n}"] == pytest.approx(alone[name])
        assert result[f"coverage@{n}"] == model.evaluate(test, n)["coverage"]
    misses = (model.predict(test)["score"].to_numpy() - test.rating)[~is_warm]
    assert result["cold"]["rmse"] == pytest.approx(np.sqrt(np.mean(misses**2)))
    assert result["cold"]["users"] == test.user[~is_warm].nunique()
    assert "cold" not in model.evaluate(test[is_warm], 3)


def test_test_entries_that_are_in_training_are_counted():
    test = held_out_entries()
    known = test[(test.user < 60) & (test.item < 300)]
    count = np.count_nonzero(R[known.user, known.item])
    assert fitted(ImplicitALS).evaluate(test)["seen_entries"] == count > 0


@pytest.mark.mpi
@EACH
def test_ranks_give_the_tables_and_metrics_of_one_process(comm, estimator, monkeypatch):
    monkeypatch.setattr("gridfactor.analysis.ranking._RESULTS", 200)
    model, test = fitted(estimator), held_out_entries()
    share = test[comm.rank * 400 : (comm.rank + 1) * 400]
    with OpenModel.open(model._fitted, comm, 1) as use:
        on = use.world, use.device, Catalogue(use.fitted)
        each = {user: range(user, 200, 3) for user in range(50)}
        tables = [
            (
                recommend.recommend(*on, None, None, Wanted(explain=True)),
                model.recommend(explain=True),
            ),
            (recommend.recommend(*on, None, [4, 5], Wanted()), model.recommend(items=[4, 5])),
            (recommend.recommend(*on, None, None, Wanted(allow=each)), model.recommend(allow=each)),
            (recommend.similar(*on, 1, None, Wanted()), model.similar()),
            (use.predict(share, {}), model.predict(test)),
        ]
        for spread, alone in tables:
            assert pl.concat(spread).equals(alone) or comm.rank > 0
        result, truth = use.evaluate(share, {}, [5], False, None), model.evaluate(test, 5)
    for name in ("popularity", "warm", "cold"):
        assert result.pop(name) == pytest.approx(truth.pop(name))
    assert result == pytest.approx(truth)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: m.similar(["x", "y"]), r"no item 'x' \(nor 1 more\)"),
        (lambda m: m.recommend(items={1: "much"}), "item 1: 'much' is not a value"),
        (lambda m: m.recommend([1, 2], items=[1]), "one user only"),
        (lambda m: m.recommend(1, n=0), "n must be"),
        (lambda m: m.recommend(Path("gone.txt")), "cannot read gone.txt"),
        (
            lambda m: m.set_params(keep_entries=False).fit(X).recommend(1),
            "without its training entries",
        ),
        (lambda m: NMF(2).fit(X).evaluate([0] * 60, n=5), "needs a recommender"),
    ],
)
def test_what_cannot_be_answered_is_refused(action, message):
    with pytest.raises(InputError, match=message):
        action(fitted(ImplicitALS))
