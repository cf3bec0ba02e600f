"""A filter is applied or refused, whatever its form."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from gridfactor import ImplicitALS, InputError

X = scipy.sparse.random_array((60, 300), density=0.1, rng=0)
ENTRIES = pd.DataFrame({"user": X.row + 1000, "item": X.col + 1, "value": X.data})
USERS = [1003, 1004, 1007, 1008, 1009]
ITEMS = sorted(set(ENTRIES.item))[5:45]


@pytest.fixture(scope="module")
def model():
    return ImplicitALS(5, dtype="float64").fit(ENTRIES)


def lists(table, by="user", of="item"):
    return dict(table.group_by(by, maintain_order=True).agg(of).rows())


def saved(path, frame):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False)
    return path


def with_ids_second(noun, ids):
    return pd.DataFrame({"stock": ids[::-1][:1] * len(ids), noun: ids})


FORMS = {
    "list": lambda noun, ids, known, folder: ids,
    "array": lambda noun, ids, known, folder: np.array(ids),
    "set of text": lambda noun, ids, known, folder: set(map(str, ids)),
    "Series": lambda noun, ids, known, folder: pd.Series(ids, name=noun),
    "pandas, second column": lambda noun, ids, known, folder: with_ids_second(noun, ids),
    "polars, second column": lambda noun, ids, known, folder: pl.from_pandas(
        with_ids_second(noun, ids)
    ),
    "mask": lambda noun, ids, known, folder: np.isin(known, ids),
    "mask as a list": lambda noun, ids, known, folder: np.isin(known, ids).tolist(),
    "polars mask": lambda noun, ids, known, folder: pl.Series(np.isin(known, ids)),
    "labelled mask": lambda noun, ids, known, folder: pd.Series(np.isin(known, ids), known)[::-1],
    "csv": lambda noun, ids, known, folder: saved(folder / "a.csv", with_ids_second(noun, ids)),
    "parquet": lambda noun, ids, known, folder: saved(
        folder / "a.parquet", with_ids_second(noun, ids)
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("users", [USERS[:1], USERS[:2], USERS], ids=len)
def test_lists_for_everyone(model, form, users, tmp_path):
    whole = lists(model.recommend(users, 999))
    given = FORMS[form]("item", ITEMS, model.col_ids_, tmp_path)
    for name, is_kept in (("allow", True), ("deny", False)):
        found = lists(model.recommend(users, 7, **{name: given}))
        assert found == {u: [j for j in whole[u] if (j in ITEMS) == is_kept][:7] for u in users}
    chosen = FORMS[form]("user", users, model.row_ids_, tmp_path)
    assert sorted(lists(model.recommend(chosen))) == users


PAIRS = {
    "mapping": lambda pairs, folder: pairs.groupby("user")["item"].agg(list).to_dict(),
    "pandas": lambda pairs, folder: pairs,
    "polars, with scores": lambda pairs, folder: pl.from_pandas(pairs.assign(score=0.5, rank=1)),
    "csv, items first": lambda pairs, folder: saved(folder / "a.csv", pairs[["item", "user"]]),
    "users as the index": lambda pairs, folder: pairs.set_index("user"),
    "lazy": lambda pairs, folder: pl.from_pandas(pairs).lazy(),
    "parquet": lambda pairs, folder: saved(folder / "a.parquet", pairs),
}


@pytest.mark.parametrize("form", PAIRS)
@pytest.mark.parametrize("users", [USERS[0], [*USERS, 5], None], ids=["one", "several", "all"])
def test_candidates_and_exclusions_for_each_user(model, form, users, tmp_path):
    whole = lists(model.recommend([*model.row_ids_, 5], 999))
    own = {user: whole[user][user % 3 : 20 : 2] for user in [5, *USERS[:-1]]}  # 5 is unknown
    pairs = pd.DataFrame([(u, j) for u in own for j in own[u] * 2], columns=["user", "item"])
    given = PAIRS[form](pairs, tmp_path)
    asked = np.atleast_1d(model.row_ids_ if users is None else users).tolist()
    assert lists(model.recommend(users, 7, deny=given)) == {
        u: [j for j in whole[u] if j not in own.get(u, ())][:7] for u in asked
    }
    assert lists(model.recommend(users, 7, allow=given, deny=[own[USERS[0]][0]])) == {
        u: [j for j in own[u] if j != own[USERS[0]][0]][:7]
        for u in own
        if users is None or u in asked
    }


@pytest.mark.parametrize("items", [ITEMS[0], ITEMS[:9]], ids=["one", "several"])
def test_neighbours_are_filtered(model, items):
    whole = lists(model.similar(items, 999), "item", "similar")
    for name, is_kept in (("allow", True), ("deny", False)):
        assert lists(model.similar(items, 5, **{name: ITEMS}), "item", "similar") == {
            i: [j for j in near if (j in ITEMS) == is_kept][:5] for i, near in whole.items()
        }


def test_unknown_items_are_passed_over_and_counted(model, tmp_path):
    with pytest.warns(UserWarning, match="passed over 1 of the ids in items"):
        assert model.recommend(items=[ITEMS[0], 999_999]).equals(model.recommend(items=ITEMS[:1]))
    with pytest.warns(UserWarning, match="passed over 2 of the ids in items"):
        assert model.recommend(items=["x", "y"])["popular"].all()
    with pytest.warns(UserWarning, match="passed over 1 of the ids in allow"):
        assert model.recommend(USERS[0], allow=[99_999]).height == 0
    with pytest.warns(UserWarning, match="passed over 50 of the ids in deny"):
        assert model.recommend(USERS, deny=range(-50, 0)).equals(model.recommend(USERS))
    (tmp_path / "empty").touch()
    assert model.recommend(USERS, deny=tmp_path / "empty").equals(model.recommend(USERS))
    assert model.recommend(USERS, allow=[]).height == 0


def test_a_series_of_values_by_item_is_a_mapping(model):
    valued = {ITEMS[0]: 3, ITEMS[1]: 1}
    listed = pd.Series([ITEMS[0]] * 3 + [ITEMS[1]], [5, 6, 7, 9], name="item")
    for series in (pd.Series(valued), pd.Series(valued, name="rating"), listed.value_counts()):
        assert model.recommend(items=series).equals(model.recommend(items=valued))
    assert model.recommend(items=listed).equals(model.recommend(items=listed.tolist()))


def test_pairs_may_be_named_as_the_training_entries_were():
    names = ["account", "offer", "value"]
    model = ImplicitALS(5, dtype="float64", columns=names).fit(ENTRIES.set_axis(names, axis=1))
    table = model.recommend(
        allow=pd.DataFrame({"offer": ITEMS[:2], "account": USERS[:2]}), include_seen=True
    )
    assert table.select("user", "item").rows() == list(zip(USERS[:2], ITEMS, strict=False))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"deny": {ITEMS[0]: True}}, "a list of items for each user"),
        ({"users": {1003: [1]}}, "not as a mapping"),
        ({"deny": np.ones(3, bool)}, "a mask needs a value for each"),
        ({"deny": pd.DataFrame({"a": [1], "b": [2]})}, "name it 'item'"),
        ({"deny": np.ones((2, 2), int)}, "a flat list"),
        ({"deny": [(1003, 5)]}, "a flat list"),
        ({"deny": pl.Series([True, None])}, "true or false"),
        ({"deny": {"user": [1003], "item": [5]}}, "not the names of columns"),
        ({"deny": {"u1003": [5]}}, "the model's are integers"),
        ({"allow": pd.DataFrame({"account": [1003], "item": [5]})}, "'account' may be of users"),
        ({"allow": pd.DataFrame({"user": [1003], "offer": [5]})}, "name it 'item'"),
        ({"users": pd.DataFrame({"item": [1003]})}, "name it 'user'"),
        ({"items": pd.Series({5: 6, 7: 8}, name="offer")}, "may list items or their values"),
        ({"allow": range(-50, 0)}, "knows none of the 50 ids of allow"),
        ({"items": pd.DataFrame({"item": [1], "rating": [2]})}, "as a mapping to their values"),
    ],
)
def test_what_could_mean_two_things_is_refused(model, given, message):
    with pytest.raises(InputError, match=message):
        model.recommend(**{"users": 1003} | given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f"1003{mark}{ITEMS[0]}", "a table with a header") for mark in ",| "),
        (f"account,item\n1003,{ITEMS[0]}", "'account' may be of users"),
        (f"user,offer\n1003,{ITEMS[0]}", "name it 'item'"),
    ],
)
def test_a_file_that_may_have_pairs_is_refused(model, text, message, tmp_path):
    (tmp_path / "deny.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        model.recommend(1003, deny=tmp_path / "deny.csv")
