"""Requests about one user or one item, as a service makes them."""

import concurrent.futures
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.base import clone
from support import launch, power_law

from gridfactor import NMF, ExplicitALS, ImplicitALS, InputError, load
from gridfactor.jobs.refresh import swept

X = power_law(60, 700).tocoo()
ENTRIES = pd.DataFrame({"user": X.row, "item": X.col, "value": X.data})
ITEMS = np.unique(X.col).tolist()
PLAIN = [
    ImplicitALS(5, alpha=2, reg=1, dtype="float64"),
    ExplicitALS(5, dtype="float64"),
    NMF(5, masked=True, columns=list(ENTRIES), dtype="float64"),
]
EACH = pytest.mark.parametrize("model", PLAIN, ids=["implicit", "explicit", "masked"])


def events(user, items):
    return pd.DataFrame({"user": user, "item": items.keys(), "value": items.values()})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(3))
def test_one_at_a_time_gives_the_lists_of_a_batch(dtype, seed):
    """Many items are nearer to one another than their bytes can tell, and some are equal."""
    rng = np.random.default_rng(seed)
    model = ImplicitALS(5, dtype=dtype, max_iter=1).fit(ENTRIES)
    count = len(ITEMS)
    items = rng.normal(size=(9, 5))[rng.integers(9, size=count)] * 10.0 ** rng.integers(-3, 3, 5)
    model.col_factors_ = items * (1 + 1e-3 * rng.integers(4, size=(count, 5)))
    users = model.row_ids_.tolist()
    batch, near = model.recommend(users, 25), model.similar(ITEMS[:30], 25)
    for user in users:
        assert_frame_equal(model.recommend(user, 25), batch.filter(user=user), check_exact=True)
    for item in ITEMS[:30]:
        assert_frame_equal(model.similar(item, 25), near.filter(item=item), check_exact=True)


@EACH
def test_a_visit_counts_as_an_update_would_and_changes_nothing(model):
    model = clone(model).fit(ENTRIES)
    visit = {ENTRIES.item[ENTRIES.user == 3].iloc[0]: 2.0, ITEMS[-1]: 5.0}
    before = model.recommend(3)
    during = model.recommend(3, items=visit)
    assert model.recommend(3).equals(before) and not during.equals(before)
    assert_frame_equal(during, model.partial_fit(events(3, visit), sweeps=0).recommend(3))


@EACH
@pytest.mark.parametrize("user", [3, 777])
def test_what_is_observed_counts_at_once_and_is_saved(model, user, tmp_path):
    first, second = {ITEMS[0]: 4.0, ITEMS[1]: 1.0}, {ITEMS[1]: 3.0}
    truth = clone(model).fit(ENTRIES)
    truth.partial_fit(pd.concat([events(user, first), events(user, second)]), sweeps=0)
    model = clone(model).fit(ENTRIES).observe(user, first).observe(str(user), second)
    assert_frame_equal(model.recommend(user), truth.recommend(user))
    copy = pickle.loads(pickle.dumps(model))
    model.save(tmp_path / "m.h5")
    for other in (model, copy, load(tmp_path / "m.h5")):
        assert_allclose(other.row_factors_, truth.row_factors_, atol=1e-9)
        assert_frame_equal(other.recommend([user, 4]), truth.recommend([user, 4]))
    assert model.observe(user, [9999]).predict(user, 9999).columns == ["user", "item", "score"]


@EACH
def test_transform_gives_what_an_update_would_and_changes_nothing(model):
    new = ENTRIES[ENTRIES.user < 9].assign(user=lambda frame: 1000 - frame.user)
    model = clone(model).fit(ENTRIES)
    before = model.row_factors_.copy()
    with pytest.warns(UserWarning, match="1 columns of the data frame are not in the model"):
        vectors = model.transform(pd.concat([new, events(1000, {-5: 1.0})]))
    assert_array_equal(model.row_factors_, before)
    assert_allclose(vectors, model.partial_fit(new, sweeps=0).row_factors_[-9:], atol=1e-7)


def test_with_the_default_weights_a_users_own_entries_give_their_factors():
    model = ImplicitALS(5, dtype="float64", solver="cholesky", tol=0, max_iter=300).fit(ENTRIES)
    frame = model.transform(ENTRIES, as_frame=True)
    assert_array_equal(frame["id"], model.row_ids_)
    assert_allclose(frame.drop("id"), model.row_factors_, atol=2e-3)
    own = ENTRIES[ENTRIES.user == 3].set_index("item").value
    table = model.recommend(items=own)
    items = model.col_factors_[np.searchsorted(model.col_ids_, table["item"])]
    assert_allclose(table["score"], items @ frame.filter(id=3).drop("id").row(0))


def test_threads_share_a_model_while_others_observe_and_save(tmp_path):
    model = clone(PLAIN[0]).fit(ENTRIES)
    truth = clone(model).fit(ENTRIES)
    users = model.row_ids_.tolist()

    def work(number):
        user = users[number % len(users)]
        model.observe(1000 + number, ITEMS[number % 9 : 12])
        if number % 40 == 7:
            model.save(tmp_path / f"{number}.h5")
        assert model.recommend(user).equals(truth.recommend(user))
        assert model.similar(ITEMS[number]).equals(truth.similar(ITEMS[number]))
        assert "popular" not in model.recommend(1000 + number).columns

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(120)))
    assert model.recommend(n=1, include_seen=True).height == len(users) + 120


@pytest.mark.parametrize("change", ["forget", "partial_fit"])
def test_a_change_is_not_undone_by_requests_that_come_meanwhile(change, monkeypatch):
    model = clone(PLAIN[0]).fit(ENTRIES)
    requests = []

    def swept_during_a_request(*arguments):
        requests.append(pool.submit(lambda: model.observe(777, ITEMS[:2]).recommend([3, 777])))
        concurrent.futures.wait(requests, 0.3)
        return swept(*arguments)

    for module in ("forget", "refresh"):
        monkeypatch.setattr(f"gridfactor.jobs.{module}.swept", swept_during_a_request)
    with ThreadPoolExecutor(1) as pool:
        model.forget(5) if change == "forget" else model.partial_fit(events(888, {ITEMS[0]: 1}))
    assert "popular" not in requests[0].result().columns
    assert 777 in model.row_ids_
    assert 5 not in model.row_ids_ if change == "forget" else 888 in model.row_ids_


def test_observing_refuses_what_cannot_be_an_id_and_passes_over_new_items():
    model = clone(PLAIN[0]).fit(ENTRIES)
    before = model.recommend(3, items=[])
    for user, items in [(3, None), (3, [np.nan]), (3, [""]), (3, ["x"]), ("", [1]), ([3, 4], [1])]:
        with pytest.raises(InputError, match=r"cannot be the id|are integers"):
            model.observe(user, items)
    with pytest.warns(UserWarning, match="passed over 30"):
        assert model.observe(3, range(9000, 9030)).recommend(3).equals(before)


def test_prepared_factors_cannot_go_stale():
    model = clone(PLAIN[0]).fit(ENTRIES)
    best = model.recommend(3, 1)["item"][0]
    with pytest.raises(ValueError, match="read-only"):
        model.col_factors_[model.col_ids_ == best] = 0
    model.col_factors_ = np.where((model.col_ids_ == best)[:, None], 0, model.col_factors_)
    assert model.recommend(3, 1)["item"][0] != best


def test_a_model_without_entries_cannot_add_to_a_known_user():
    model = ImplicitALS(3, keep_entries=False).fit(ENTRIES)
    assert model.observe(777, ITEMS[:2]).recommend(777).height == 10
    with pytest.raises(InputError, match="cannot add to that"):
        model.observe(3, ITEMS[:2])


def test_serving_imports_little_and_goes_on_in_a_fork(tmp_path):
    clone(PLAIN[0]).fit(ENTRIES).save(tmp_path / "m.h5")
    program = f"""
import os, sys, gridfactor
model = gridfactor.load("m.h5")
def answers():
    model.observe(777, [])
    return [model.recommend(3), model.similar({ITEMS[0]}), model.recommend(items={ITEMS[:3]}),
            model.recommend(3, allow={{3: {ITEMS[:9]}}}), model.recommend(range(9), explain=True)]
before = answers()
heavy = "mpi4py", "sklearn.metrics", "sklearn.decomposition", "sklearn.linear_model", "matplotlib"
assert not set(heavy) & set(sys.modules)
if os.fork() == 0:
    os._exit(not all(a.rows() == b.rows() for a, b in zip(answers(), before)))
assert os.wait()[1] == 0
"""
    launch(sys.executable, "-c", program, cwd=tmp_path, timeout=120)
