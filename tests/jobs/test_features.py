"""Features of users and items, and those who have nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import assert_same_fit, gridfactor, power_law, share_of

from gridfactor import ExplicitALS, ImplicitALS, InputError, Stopped, load

RNG = np.random.default_rng(0)
X = power_law(30, 20)
R = X.toarray()
OF_USERS = RNG.normal(size=(30, 2)) * [1, 1000]
OF_ITEMS = (RNG.random((20, 40)) < 0.06) * 1.0
BOTH = {"user_features": OF_USERS, "item_features": scipy.sparse.csr_array(OF_ITEMS)}
MODELS = [
    ImplicitALS(3, alpha=2, reg=0.5, reg_exponent=0.5, cg_steps=40),
    ImplicitALS(3, alpha=2, reg=0.5, solver="cholesky"),
    ExplicitALS(3, reg=0.5, rating_unit=2, cg_steps=40),
]
EACH = pytest.mark.parametrize("model", MODELS, ids=repr)


def precise(model, **more):
    return clone(model).set_params(**{"dtype": "float64", "tol": 0, "max_iter": 4} | more)


def regression(features, rows, ridge):
    """The prior means, and the whole penalty at the best B."""
    f = np.c_[features, np.ones(len(rows))]
    sizes = np.where(f.any(axis=0), abs(f).max(axis=0), 1)
    damping = 3 * ridge[ridge > 0].mean() * sizes**2
    b = np.linalg.solve(
        f.T @ (ridge[:, None] * f) + np.diag(damping), f.T @ (ridge[:, None] * rows)
    )
    return f @ b, ridge @ ((rows - f @ b) ** 2).sum(axis=1) + damping @ (b**2).sum(axis=1)


@EACH
def test_the_stated_objective_falls_to_a_point_where_the_rows_solve_their_equations(model):
    model = precise(model, max_iter=300, feature_reg=3, **BOTH).fit(X)
    exponent = model.summary_["options"]["reg_exponent"]
    known, is_explicit = R != 0, isinstance(model, ExplicitALS)
    sides = [model.row_factors_, model.col_factors_]
    if is_explicit:
        sides = [
            np.c_[2**0.5 * f, b]
            for f, b in zip(sides, (model.row_biases_, model.col_biases_), strict=True)
        ]
    ridges = [reference.ridge(k, 0.5, exponent) * k.any(axis=1) for k in (known, known.T)]
    (means, one), (item_means, other) = map(
        regression, (OF_USERS, OF_ITEMS), sides, ridges, strict=True
    )
    for side, mean, ridge in zip(sides, (means, item_means), ridges, strict=True):
        assert (ridge == 0).any()
        assert_allclose(side[ridge == 0], mean[ridge == 0], atol=1e-9)
    x, y = (
        model.row_factors_ * (ridges[0] > 0)[:, None],
        model.col_factors_ * (ridges[1] > 0)[:, None],
    )
    if is_explicit:
        c = known
        miss = R - model.mean_ - model.row_biases_[:, None] - model.col_biases_ - x @ y.T
    else:
        c, miss = reference.confidence(R, 2), known - x @ y.T
    objectives = model.history_["objective"]
    assert objectives[-1] == pytest.approx((c * miss**2).sum() + one + other, rel=1e-9)
    assert (np.diff(objectives) < 1e-9).all()
    pull = ridges[1][:, None] * (sides[1] - item_means)[:, :3] * (2**0.5 if is_explicit else 1)
    assert_allclose(((c * miss).T @ x)[ridges[1] > 0], pull[ridges[1] > 0], atol=0.02)


@pytest.mark.mpi
@EACH
def test_every_grid_gives_the_factors_of_one_process(comm, grids, model):
    truth = precise(model, **BOTH).fit(X)
    shares = {name: share_of(features, comm) for name, features in BOTH.items()}
    for grid in grids:
        spread = precise(model, comm=comm, grid=grid, **shares).fit(share_of(X, comm))
        assert_same_fit(spread.gather(), truth)
    new = pd.DataFrame({"user": [0, 99, 99], "item": [6, 6, 77], "value": 2})
    for sweeps in (0, 1):
        spread.partial_fit(new[comm.rank :: comm.size], sweeps=sweeps)
        assert_same_fit(spread, truth.partial_fit(new, sweeps=sweeps))


GENRES = np.array(["a", "b", "c", "d"])
USERS, ITEMS = np.nonzero(
    (np.arange(200)[:, None] % 4 == np.arange(60) % 4) & (RNG.random((200, 60)) < 0.5)
)
LIKES = pd.DataFrame({"user": USERS, "item": ITEMS + 100})
TAGS = pd.DataFrame({"item": np.arange(100, 164), "genre": GENRES[np.arange(64) % 4]})
TABLE = pd.crosstab(TAGS.item, TAGS.genre)


def first_among(model, users, items):
    return model.recommend(users, 1, allow=items)["item"].to_list()


@pytest.mark.parametrize("form", ["list", "table", "list file", "table file", "shuffled parquet"])
def test_an_item_without_events_is_recommended_by_its_features(form, tmp_path):
    features = {"list": TAGS, "table": TABLE}.get(form, tmp_path / "features")
    if form == "list file":
        TAGS.to_csv(features, index=False)
    elif form == "table file":
        TABLE.to_csv(features)
    elif form == "shuffled parquet":
        TABLE.reset_index().sample(frac=1, random_state=0).to_parquet(features, index=False)
    model = precise(ImplicitALS(4), item_features=features).fit(LIKES)
    assert first_among(model, range(8), range(160, 164)) == [160, 161, 162, 163] * 2
    assert_same_fit(model, precise(ImplicitALS(4), item_features=TAGS).fit(LIKES))


@pytest.mark.parametrize("estimator", [ImplicitALS, ExplicitALS])
def test_a_user_without_events_is_advised_by_their_features(estimator):
    everything = pd.merge(pd.DataFrame({"user": range(200)}), TAGS[:60], "cross")
    ratings = everything.assign(rating=lambda f: 1 + 4 * (f.user % 4 == f.item % 4))
    data = LIKES if estimator is ImplicitALS else ratings.drop(columns="genre")
    homes = pd.DataFrame({"user": range(204), "town": GENRES[np.arange(204) % 4]})
    model = estimator(4, user_features=homes).fit(data)
    for users in ([201], [200, 201, 202, 203]):
        table = model.recommend(users, 5)
        assert "popular" not in table.columns
        assert_array_equal(table["item"] % 4, table["user"] % 4)


@pytest.mark.parametrize(
    "today", ["user,item\n", "user,item\n0,101\n"], ids=["no events", "events"]
)
def test_an_update_takes_in_new_items_by_their_features(today, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ImplicitALS(4, item_features=TAGS, holdout=0.1).fit(LIKES).save("m.h5")
    Path("today.csv").write_text(today)
    Path("new.csv").write_text("item,genre\n7,b\n8,c\n8,unheard of\n")
    done = gridfactor("update", "m.h5", "today.csv", "--item-features", "new.csv", "-o", "m.h5")
    assert "passed over 1 item features" in done.stderr
    model = load("m.h5")
    assert first_among(model, [1, 2], [7, 8]) == [7, 8]
    assert_allclose(model.col_factors_[:2], model.col_factors_[-3:-1], atol=1e-6)
    with pytest.raises(InputError, match="give them again"):
        model.fit(LIKES)


def test_codes_are_a_list_by_their_columns_name_and_an_update_may_bring_nothing_known(tmp_path):
    codes = pl.DataFrame({"item": TAGS.item, "feature": TAGS.item % 4})
    model = precise(ImplicitALS(4), item_features=codes).fit(LIKES)
    assert_same_fit(model, precise(ImplicitALS(4), item_features=TAGS).fit(LIKES))
    assert model.summary_["features"] == {"items": "4 from the data frame, such as 0, 1, 2, 3"}
    (tmp_path / "none.csv").write_text("item,feature\n")
    model.partial_fit(LIKES[:1], item_features=tmp_path / "none.csv")
    with pytest.warns(UserWarning, match="passed over 1 item features"):
        model.partial_fit(LIKES[:1], item_features=pl.DataFrame({"item": [7], "feature": [9]}))
    assert model.col_ids_[0] == 7


def test_a_fit_resumes_only_with_the_same_features(tmp_path):
    model = precise(ImplicitALS(4), item_features=TAGS, checkpoint=tmp_path / "state")
    with pytest.raises(Stopped):
        clone(model).set_params(time_limit=1e-3).fit(LIKES)
    with pytest.raises(InputError, match="other data"):
        clone(model).set_params(item_features=TAGS.assign(genre=TAGS.genre[::-1].to_numpy())).fit(
            LIKES
        )
    assert_same_fit(model.fit(LIKES), clone(model).set_params(checkpoint=None).fit(LIKES))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"item_features": TAGS.assign(item=TAGS.item + 900)}, "knows none of the 64 ids"),
        ({"item_features": np.ones((60, 2))}, "no first column or index of distinct ids"),
        ({"item_features": TABLE.assign(a=np.nan)}, "empty cells"),
        ({"item_features": scipy.sparse.eye_array(60, 10_001)}, "the limit is 10,000"),
        ({"item_features": TABLE.iloc[[0, *range(64)], :2]}, "has an id twice"),
        ({"item_features": TAGS.assign(year=1999)}, "so 'year' cannot be one"),
        ({"item_features": TAGS.assign(genre=["?!", *"1" * 63])}, "must be a table of numbers"),
        ({"item_features": TAGS, "reg": 0}, "reg must be above 0"),
        ({"item_features": TAGS, "device": "cuda"}, "only with device cpu"),
        ({"feature_reg": 2}, "applies only with features"),
    ],
)
def test_features_that_cannot_be_used_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        ImplicitALS(4, **given).fit(LIKES)
