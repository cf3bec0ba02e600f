"""Updates, warm starts, held-out entries and the search."""

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.base import clone
from support import assert_same_fit, power_law

from gridfactor import NMF, ExplicitALS, ImplicitALS, InputError, SymNMF, load
from gridfactor.jobs import generate

X = power_law(30, 20).tocoo()
OLD = pd.DataFrame({"user": 2 * X.row, "item": 2 * X.col, "value": X.data})
NEW = pd.DataFrame(
    {"user": [0, 0, 5, 5, 5, 8], "item": [0, 7, 2, 4, 7, 7], "value": [1.0, 2, 3, 4, 5, 1]}
)
NAMES = list(OLD)
IMPLICIT = ImplicitALS(3, alpha=2, reg=0.5)
EXPLICIT = ExplicitALS(3, reg=0.5)
MODELS = [IMPLICIT, EXPLICIT, NMF(3, columns=NAMES, reg=0.1)]


def precise(model, **more):
    return clone(model).set_params(dtype="float64", **more)


def table(model, frame, how):
    wide = frame.pivot_table("value", "user", "item", how)
    return wide.reindex(index=model.row_ids_, columns=model.col_ids_).to_numpy()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_update_without_sweeps_changes_only_touched_users_and_new_items(model, tmp_path):
    model = precise(model).fit(OLD)
    rows, columns = (
        pd.DataFrame(model.row_factors_, model.row_ids_),
        pd.DataFrame(model.col_factors_, model.col_ids_),
    )
    model.partial_fit(NEW, sweeps=0).save(tmp_path / "m.h5")
    model = load(tmp_path / "m.h5")
    assert model.row_ids_.tolist() == sorted({*rows.index, 5})
    after = pd.DataFrame(model.row_factors_, model.row_ids_)
    assert_array_equal(after.drop([0, 5, 8]), rows.drop([0, 8]))
    assert_array_equal(pd.DataFrame(model.col_factors_, model.col_ids_).drop(7), columns)
    assert model.col_factors_[model.col_ids_ == 7].any()
    assert model.summary_["updates"][0]["solved_rows"] == 3


def test_touched_users_solve_their_whole_history_and_have_seen_it():
    model = precise(IMPLICIT).fit(OLD).partial_fit(NEW, sweeps=0)
    r = np.nan_to_num(table(model, pd.concat([OLD, NEW]), "sum"))
    truth = reference.weighted_least_squares(
        reference.confidence(r, 2), r > 0, model.col_factors_, [0.5] * len(r)
    )
    touched = np.isin(model.row_ids_, [0, 5, 8])
    assert_allclose(model.row_factors_[touched], truth[touched], atol=1e-9)
    assert_array_equal(model.col_counts_, (r > 0).sum(axis=0))
    offered = model.recommend(n=99).to_dict(as_series=False)
    assert {*zip(offered["user"], offered["item"], strict=True)} == {
        (model.row_ids_[i], model.col_ids_[j]) for i, j in zip(*np.nonzero(r == 0), strict=True)
    }


def test_a_new_rating_replaces_the_old_and_sweeps_lower_the_objective():
    objectives = []
    for sweeps in (0, 5):
        model = precise(EXPLICIT).fit(OLD).partial_fit(NEW, sweeps=sweeps)
        r = table(model, pd.concat([OLD, NEW]), "last")
        objectives.append(reference.explicit_objective(np.nan_to_num(r), r == r, model, 0.5, 0.5))
        assert model._fitted.entries.block.values.sum() == np.nansum(r)
    assert objectives[1] < objectives[0]


def test_an_item_that_had_no_entries_is_solved_once_it_has():
    model = ImplicitALS(3).fit(X)
    assert not model.col_factors_[6].any()
    assert model.partial_fit(pd.DataFrame({"user": [0, 1], "item": 6})).col_factors_[6].any()
    with pytest.raises(InputError, match="at least the model's 30 rows"):
        model.partial_fit(np.ones((2, 20)))


def test_new_text_ids_join_integer_ones():
    model = precise(IMPLICIT).fit(OLD)
    before = model.recommend(4)
    with pytest.warns(UserWarning, match="text ids for the rows, so all of theirs are now text"):
        model.partial_fit(pd.DataFrame({"user": ["zed"], "item": ["2"]}), sweeps=0)
    assert model.row_ids_.tolist() == sorted(model.row_ids_)
    assert model.recommend(4)["item"].equals(before["item"])
    assert 2 not in model.recommend("zed")["item"]


def test_nmf_appends_the_rows_of_a_matrix_and_sweeps_learn_from_them():
    a = X.toarray()
    model = NMF(4, dtype="float64").fit(a[:15]).partial_fit(a[15:])
    truth = [scipy.optimize.nnls(model.col_factors_, row)[0] for row in a[15:]]
    assert_allclose(model.row_factors_[15:], truth, atol=1e-9)
    swept = NMF(4, dtype="float64").fit(a[:15]).partial_fit(a[15:], sweeps=20)
    errors = [reference.nmf_objective(a, m.row_factors_, m.col_factors_) for m in (swept, model)]
    assert errors[0] < 0.95 * errors[1]


def test_a_tiny_entry_hardly_moves_a_penalised_nmf_row():
    model = NMF(3, reg=2, l1=1, columns=NAMES, dtype="float64").fit(OLD)
    before = model.row_factors_
    assert_allclose(model.partial_fit(OLD[:1].assign(value=1e-9)).row_factors_, before, atol=1e-7)


def test_without_entries_only_new_users_can_be_taken_in():
    model = ImplicitALS(3, keep_entries=False).fit(OLD).partial_fit(NEW[2:5])
    with pytest.raises(InputError, match="only new users"):
        model.partial_fit(NEW)
    with pytest.raises(InputError, match="30 rows without labels"):
        model.partial_fit(X)


@pytest.mark.mpi
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("sweeps", [0, 2])
def test_ranks_update_as_one_process_does(comm, model, sweeps):
    truth = precise(model, max_iter=5).fit(OLD).partial_fit(NEW, sweeps=sweeps)
    spread = precise(model, max_iter=5, comm=comm).fit(OLD[comm.rank :: comm.size])
    spread.partial_fit(NEW[comm.rank :: comm.size], sweeps=sweeps)
    assert_allclose(spread.row_factors_, truth.row_factors_, atol=1e-6)
    assert_allclose(spread.col_factors_, truth.col_factors_, atol=1e-6)


@pytest.mark.parametrize("model", [*MODELS, SymNMF(3, columns=NAMES)], ids=repr)
def test_a_warm_start_matches_rows_by_id(model, tmp_path):
    done = precise(model, max_iter=60, tol=0).fit(OLD)
    done.save(tmp_path / "m.h5")
    shifted = pd.concat(
        [OLD, pd.DataFrame({"user": [-1], "item": [-2], "value": [OLD.value.mean()]})]
    )
    cold = precise(model, max_iter=1).fit(shifted).history_["objective"][0]
    best = precise(model, max_iter=60, tol=0).fit(shifted).history_["objective"][-1]
    for init in (done, tmp_path / "m.h5"):
        warm = precise(model, max_iter=1, init=init).fit(shifted).history_["objective"][0]
        assert warm - best < 0.3 * (cold - best)
    with pytest.raises(InputError, match="k = 3, and this fit"):
        precise(model, n_components=4, init=done).fit(OLD)


def test_a_warm_start_carries_on_as_if_unbroken():
    first = precise(EXPLICIT, max_iter=2, tol=0, cg_steps=3).fit(OLD)
    resumed, unbroken = (
        clone(first).set_params(init=first).fit(OLD),
        clone(first).set_params(max_iter=4).fit(OLD),
    )
    assert_allclose(resumed.row_factors_, unbroken.row_factors_, atol=1e-10)


def timed_ratings(path):
    generate.ratings(None, str(path), 150, 60, 2500, 3, 0.2)
    ratings = pd.read_csv(path).sample(frac=1, random_state=0)
    return ratings.assign(timestamp=1_700_000_000 + 60 * np.arange(len(ratings)))


@pytest.mark.parametrize(("estimator", "metric"), [(ExplicitALS, "rmse"), (ImplicitALS, "ndcg")])
@pytest.mark.parametrize("dates", [False, True])
def test_a_fit_is_scored_on_the_latest_entries_and_from_its_best_learns_them_too(
    estimator, metric, dates, tmp_path
):
    ratings = timed_ratings(tmp_path / "r.csv")
    when = pd.to_datetime(ratings.timestamp, unit="s") if dates else ratings.timestamp
    ratings.assign(timestamp=when)[::-1].to_csv(tmp_path / "r.csv", index=False)
    settings = {"reg": 0.2, "dtype": "float64", "tol": 0}
    model = estimator(8, holdout=0.2, holdout_by="time", max_iter=99, **settings).fit(
        tmp_path / "r.csv"
    )
    held = model.summary_["holdout"]
    assert held["entries"] == 500
    best = model.n_iter_ - 2
    assert len(held["scores"]) == best + 3
    assert held["score"] == model.history_["holdout"][best - 1]
    assert held["score"] == (min if metric == "rmse" else max)(held["scores"])
    partial = estimator(8, max_iter=best, **settings).fit(ratings[:2000])
    assert held["score"] == pytest.approx(partial.evaluate(ratings[2000:], 20)[metric])
    alpha = {name: v for name, v in partial.summary_["options"].items() if name == "alpha"}
    truth = estimator(8, max_iter=2, init=partial, **settings, **alpha).fit(ratings)
    assert_allclose(model.row_factors_, truth.row_factors_, atol=1e-8)
    assert model.summary_["entries"] == model.col_counts_.sum() == 2500
    assert model.recommend(n=99).height == 150 * 60 - 2500


@pytest.mark.mpi
@pytest.mark.parametrize("by", ["random", "time"])
def test_the_held_out_entries_do_not_depend_on_the_grid(comm, grids, by, tmp_path):
    ratings = timed_ratings(tmp_path / "r.csv")
    model = ImplicitALS(4, holdout=0.3, holdout_by=by, dtype="float64", max_iter=3)
    truth = clone(model).fit(ratings).summary_["holdout"]
    assert truth["entries"] == pytest.approx(750, rel=0.1)
    for grid in grids:
        held = (
            model.set_params(comm=comm, grid=grid)
            .fit(ratings[comm.rank :: comm.size])
            .summary_["holdout"]
        )
        assert (held["entries"], held["scores"]) == (
            truth["entries"],
            pytest.approx(truth["scores"]),
        )


def test_the_search_tries_what_is_listed_and_keeps_the_best(tmp_path):
    ratings, model = timed_ratings(tmp_path / "r.csv"), ExplicitALS()
    trials = model.tune(ratings, n_components=[1, 4], reg=[0.01, 1])
    assert trials.select("k", "reg").rows() == [(1, 0.01), (1, 1), (4, 0.01), (4, 1)]
    assert (model.n_components, model.reg) == trials.sort("score").row(0)[:2] == (4, 1)
    searched = ImplicitALS(4).tune(ratings)
    assert min(searched["reg"].n_unique(), searched["alpha"].n_unique()) >= 5


def test_the_search_begins_at_the_defaults_and_sets_all_that_its_best_trial_used(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("gridfactor.analysis.holdout._PATIENCE", 99)
    ratings, model = timed_ratings(tmp_path / "r.csv"), ImplicitALS(4, dtype="float64")
    trials = model.tune(ratings)
    assert min(trials["count_exponent"].n_unique(), trials["reg_exponent"].n_unique()) >= 3

    assert trials["score"].max() > trials["score"][0]
    # A fit is scored on the same entries after each iteration, the one at which it converges too.
    for one, score in ((ImplicitALS(4), trials["score"][0]), (model, trials["score"].max())):
        one.set_params(dtype="float64", holdout=0.2)
        assert pytest.approx(score) in one.fit(ratings).summary_["holdout"]["scores"]


def test_an_item_that_began_with_one_event_follows_its_later_ones():
    groups = np.arange(200) % 4
    rng = np.random.default_rng(0)
    users, items = np.nonzero((groups[:, None] == groups[:80]) & (rng.random((200, 80)) < 0.4))
    model = ImplicitALS(4).fit(pd.DataFrame({"user": users, "item": items}))
    model.partial_fit(pd.DataFrame({"user": [0], "item": 999}))
    model.partial_fit(pd.DataFrame({"user": np.flatnonzero(groups == 1)[:40], "item": 999}))
    offered = model.recommend(n=3).filter(item=999)["user"]
    assert offered.to_list() == np.flatnonzero(groups == 1)[40:].tolist()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("text", ["", "user,item,value\n", None], ids=repr)
def test_an_empty_update_changes_nothing(model, text, tmp_path):
    (path := tmp_path / "today.csv").write_text(text or "")
    before = precise(model).fit(OLD)
    after = precise(model).fit(OLD).partial_fit(NEW[:0] if text is None else path)
    assert_same_fit(after, before)
    assert after.summary_["updates"][0]["entries"] == 0
    assert after.summary_["shape"] == before.summary_["shape"]


@pytest.mark.parametrize("sweeps", [0, 1])
def test_what_min_value_drops_is_still_seen_and_still_adds_up(sweeps, tmp_path):
    precise(IMPLICIT, min_value=3).fit(OLD).save(tmp_path / "m.h5")
    model, low = load(tmp_path / "m.h5"), OLD[OLD.value == 2]
    unseen = np.isnan(table(model, OLD, "sum"))
    assert model.recommend(n=99).height == unseen.sum()
    assert not set(model.recommend(0, 99)["item"]) & set(OLD.item[OLD.user == 0])
    liked = {0: 5}
    assert_frame_equal(
        model.recommend(items=liked | {2: 1}, n=5), model.recommend(items=liked, deny=[2], n=5)
    )
    model.partial_fit(pd.concat([low[:1], NEW[:1].assign(user=777)]), sweeps=sweeps)
    r = np.nan_to_num(table(model, pd.concat([OLD, low[:1]]), "sum"))
    assert_array_equal(model.row_counts_, (r >= 3).sum(axis=1))
    assert_array_equal(model.col_counts_, (r >= 3).sum(axis=0))
    assert model.summary_["entries"] == (OLD.value >= 3).sum() + 1
    assert 0 not in model.recommend(777, 99)["item"]
