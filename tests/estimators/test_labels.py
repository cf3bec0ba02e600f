"""The rule for labels, for every estimator and every kind of input."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import on_root

from gridfactor import (
    NMF,
    NTF,
    SVD,
    ExplicitALS,
    HierNMF,
    ImplicitALS,
    InputError,
    JointNMF,
    SymNMF,
    load,
)

N = 24
RNG = np.random.default_rng(0)
X = RNG.integers(1, 6, (N, N)).astype(float)
X += X.T  # so that it is a graph too
ROWS = [f"r{number}" for number in RNG.permutation(N)]
COLUMNS = [f"c{number}" for number in RNG.permutation(N)]
SHUFFLED = RNG.permutation(N)
LINKS = np.kron(np.eye(2), np.ones((N // 2, N // 2)))

ESTIMATORS = {
    "implicit": ImplicitALS(),
    "explicit": ExplicitALS(),
    "nmf": NMF(solver="bpp"),  # the sweeps of hals depend on whether the matrix is sparse
    "kl": NMF(loss="kl"),
    "masked": NMF(masked=True),
    "svd": SVD(),
    "symnmf": SymNMF(solver="bpp"),
    "joint": JointNMF(),
    "tree": HierNMF(solver="bpp"),
}
RECOMMENDERS = "implicit", "explicit", "masked"


def as_pandas(x, rows, columns):
    return pd.DataFrame(x, pd.Index(rows, name="row"), pd.Index(columns, name="column"))


def as_polars(x, rows, columns):
    return pl.DataFrame(x, columns, orient="row").insert_column(0, pl.Series("", rows, pl.String))


def as_anndata(x, rows, columns):
    return anndata.AnnData(x, pd.DataFrame(index=rows), pd.DataFrame(index=columns))


def as_entries(x, rows, columns):
    return as_pandas(x, rows, columns).stack().rename("value").reset_index()


def sparse_anndata(x, rows, columns):
    return as_anndata(scipy.sparse.csr_array(x), rows, columns)


# Each kind's maker, what writes it if it is a file, and the options that it needs.
TABLE, LIST = {"layout": "table"}, {"columns": ("row", "column", "value")}
KINDS = {
    "array": (lambda x, *_: x, None, {}),
    "masked array": (lambda x, *_: np.ma.masked_less(x, 0), None, {}),
    "sparse": (lambda x, *_: scipy.sparse.csr_array(x), None, {}),
    "npy file": (lambda x, *_: x, lambda x, path: np.save(path.open("wb"), x), {}),
    "pandas": (as_pandas, None, {}),
    "polars": (as_polars, None, TABLE),
    "arrow": (lambda *given: pa.table(as_polars(*given)), None, TABLE),
    "anndata": (as_anndata, None, {}),
    "sparse anndata": (sparse_anndata, None, {}),
    "table file": (as_pandas, pd.DataFrame.to_csv, TABLE),
    "parquet file": (as_pandas, pd.DataFrame.to_parquet, {}),
    "h5ad file": (sparse_anndata, anndata.AnnData.write_h5ad, {}),
    "entries": (as_entries, None, LIST),
    "entries file": (as_entries, lambda frame, path: frame.to_csv(path, index=False), LIST),
}
UNLABELLED = "array", "masked array", "sparse", "npy file"


def given(kind, folder, x, rows, columns, comm=None):
    """The input, or with `comm` an uneven share of it. Rank 1 gets no rows."""
    make, write, _ = KINDS[kind]
    if write:
        path = folder / ("input.h5ad" if "h5ad" in kind else "input")
        on_root(comm, write, make(x, rows, columns), path) if comm else write(
            make(x, rows, columns), path
        )
        return path
    if comm:
        takers = [rank for rank in range(comm.size) if rank != 1]
        mine = np.sort(np.random.default_rng(1).choice(takers, N)) == comm.rank
        if kind == "sparse":
            return make(x * mine[:, None])
        x, rows = x[mine], [row for row, is_mine in zip(rows, mine, strict=True) if is_mine]
    return make(x, rows, columns)


def small(name, **more):
    settings = {"n_components": 3, "dtype": "float64", "max_iter": 3, "tol": 0}
    return clone(ESTIMATORS[name]).set_params(**settings, **more)


def fitted(model, x, links=LINKS):
    return model.fit(x, links) if isinstance(model, JointNMF) else model.fit(x)


def check_fit(name, kind, folder, comm=None, grid=None):
    columns = ROWS if name == "symnmf" else COLUMNS
    model = small(name, comm=comm, grid=grid, **KINDS[kind][2])
    links = LINKS[: N if comm is None or comm.rank == 0 else 0]
    model = fitted(model, given(kind, folder, X, ROWS, columns, comm), links).gather()
    ids, x = (ROWS, columns), X
    if kind in UNLABELLED:
        ids = list(range(N)), list(range(N))
    elif "entries" in kind:
        x = X[np.ix_(np.argsort(ROWS), np.argsort(columns))]
        x = x * (1 - np.eye(N)) if name == "symnmf" else x  # a list of edges has no loops
        ids = sorted(ROWS), sorted(columns)
    truth = fitted(small(name), x)
    assert model.row_ids_.tolist() == ids[0]
    assert_allclose(model.row_factors_, truth.row_factors_, atol=1e-6)
    if name != "symnmf":
        assert model.col_ids_.tolist() == ids[1]
        assert_allclose(model.col_factors_, truth.col_factors_, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fit_keeps_the_labels_and_the_order_of_its_input(name, kind, tmp_path):
    check_fit(name, kind, tmp_path)


@pytest.mark.mpi
@pytest.mark.parametrize("kind", KINDS)
def test_on_ranks_too(comm, grids, kind, shared_path):
    for number, name in enumerate(ESTIMATORS):
        check_fit(name, kind, shared_path, comm, grids[(number + len(kind)) % len(grids)])


@pytest.mark.parametrize("kind", ["array", "masked array", "npy file"])
def test_a_tensor_keeps_its_order(kind, tmp_path):
    sizes = RNG.permutation(5) + 1.0
    model = NTF(1).fit(given(kind, tmp_path, np.einsum("i,j,k", sizes, sizes, sizes), None, None))
    assert_allclose(model.row_factors_[:, 0] / model.row_factors_.max(), sizes / 5, atol=1e-4)


def later(kind, folder, name):
    """A saved and loaded model, and its input again: shuffled if it has labels."""
    small(name).fit(as_pandas(X, ROWS, COLUMNS)).save(folder / "m.h5")
    order = np.arange(N) if kind in UNLABELLED else SHUFFLED
    rows, columns = ([ids[i] for i in order] for ids in (ROWS, COLUMNS))
    return load(folder / "m.h5"), given(kind, folder, X[np.ix_(order, order)], rows, columns), rows


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["nmf", "kl", "masked", "svd"])
def test_transform_matches_by_label_or_else_by_position(name, kind, tmp_path):
    model, x, rows = later(kind, tmp_path, name)
    rows = sorted(rows) if "entries" in kind else rows
    expected = model.transform(X)[[ROWS.index(row) for row in rows]]
    assert_allclose(model.transform(x, **KINDS[kind][2]), expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_recommender_matches_by_label_or_else_by_position(name, kind, tmp_path):
    model, x, _ = later(kind, tmp_path, name)
    how, truth = KINDS[kind][2], small(name).fit(X)
    scores = {(user, item): score for user, item, score in model.predict(x, **how).rows()}
    for i, j, score in truth.predict(X).rows():
        assert scores[ROWS[i], COLUMNS[j]] == pytest.approx(score)
    assert model.partial_fit(x, **how).row_ids_.tolist() == ROWS
    assert_allclose(model.row_factors_, truth.partial_fit(X).row_factors_, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_start_is_matched_by_label_or_else_by_position(kind, tmp_path):
    model, x, _ = later(kind, tmp_path, "explicit")
    warm = small("explicit", init=model, **KINDS[kind][2]).fit(x)
    truth = small("explicit", init=small("explicit").fit(X)).fit(X)
    assert_allclose(warm.history_["objective"], truth.history_["objective"])


def test_a_graph_is_matched_by_label(tmp_path):
    order = [ROWS[i] for i in SHUFFLED]
    links = as_pandas(LINKS, ROWS, ROWS)
    joint = small("joint").fit(as_pandas(X, ROWS, COLUMNS), links.loc[order, order[::-1]])
    assert joint.row_ids_.tolist() == ROWS
    assert_allclose(joint.row_factors_, small("joint").fit(X, LINKS).row_factors_, atol=1e-6)


def test_what_does_not_match_is_counted_and_next_to_no_match_is_an_error():
    frame = as_pandas(X, ROWS, COLUMNS)
    few, most = (
        frame.rename(columns={c: f"x{c}" for c in COLUMNS[:count]}) for count in (2, N - 1)
    )
    topics, ratings = small("nmf").fit(frame), small("explicit").fit(frame)
    with pytest.warns(UserWarning, match="2 columns of the data frame are not in the model"):
        assert_allclose(topics.transform(few), topics.transform(X * (np.arange(N) > 1)))
    assert ratings.evaluate(few)["unseen_items"] == 2
    assert small("nmf", init=topics).fit(few).summary_["not_in_init"] == [0, 2]
    for use in (topics.transform, topics.partial_fit, ratings.evaluate, ratings.predict):
        with pytest.raises(InputError, match=f"the model knows 1 of the {N} columns"):
            use(most)


def test_new_labels_follow_a_matrix_and_join_a_sorted_list():
    new = pd.DataFrame({"row": ["a"], "column": ["c0"], "value": [3]})
    assert small("explicit").fit(as_pandas(X, ROWS, COLUMNS)).partial_fit(new).row_ids_[-1] == "a"
    assert small("explicit").fit(as_entries(X, ROWS, COLUMNS)).partial_fit(new).row_ids_[0] == "a"


def test_a_pivot_gives_each_user_their_own_list():
    nan = np.nan
    cells = [[5, 4, nan, nan], [nan, nan, 4, 5], [5, nan, nan, 1]]
    table = pd.DataFrame(cells, index=[3, 1, 2], columns=[4, 3, 2, 1])
    for model in (NMF(2, masked=True), ExplicitALS(2), ImplicitALS(2)):
        assert set(model.fit(table).recommend(3)["item"]) == {1, 2}


def test_the_cells_under_a_mask_are_unknown():
    x = np.ma.masked_equal([[5, 99, 1], [4, 4, 99], [99, 2, 5]], 99)
    for model in (NMF(2, masked=True), ExplicitALS(2)):
        truth = clone(model).fit(x.astype(float).filled(np.nan))
        assert_allclose(model.fit(x).row_factors_, truth.row_factors_)
        assert model.summary_["entries"] == 6
    with pytest.raises(InputError, match="empty cells"):
        NMF(2).fit(x)


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.CategoricalIndex(["b", "a", "c"]), ["b", "a", "c"]),
        (pd.Index([3.0, 1.0, 2.0]), [3, 1, 2]),
        (pd.Index(["g", "g", "g-1"]), ["g", "g-2", "g-1"]),
        (pd.Index([b"u2", b"u1", b"u3"]), ["u2", "u1", "u3"]),
        (pd.MultiIndex.from_tuples([("a", 2), ("a", 1), ("b", 1)]), ["a 2", "a 1", "b 1"]),
        (pd.RangeIndex(5, 8), [5, 6, 7]),
    ],
    ids=["categorical", "floats", "repeats", "bytes", "levels", "range"],
)
def test_any_index_becomes_ids(index, ids):
    model = NMF(1).fit(pd.DataFrame(X[:3, :3], index, index))
    assert model.row_ids_.tolist() == model.col_ids_.tolist() == ids


def test_numbers_as_labels_are_matched_by_label_where_pandas_takes_them_for_a_range():
    frame = pd.DataFrame(X[:, :3], columns=[2, 0, 1])
    model = small("svd").fit(frame)
    assert_allclose(model.transform(pd.DataFrame(X[:, [1, 2, 0]])), model.transform(frame))


def test_output_as_pandas_has_the_ids_as_its_index():
    frame = as_pandas(X, ROWS, COLUMNS)
    for how, x, ids in (
        ({}, frame, ROWS),
        ({}, as_anndata(X, ROWS, COLUMNS), ROWS),
        ({"transpose": True}, frame[:5], COLUMNS),
        (LIST, as_entries(X, ROWS, COLUMNS), sorted(ROWS)),
    ):
        model = small("nmf", **how).set_output(transform="pandas")
        assert model.fit_transform(x).index.tolist() == model.transform(x).index.tolist() == ids
