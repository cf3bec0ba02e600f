"""Frames as pandas, polars and Arrow hand them over, and their files, give the same ids."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from support import triples

from gridfactor import NMF, ExplicitALS, InputError

RNG = np.random.default_rng(0)
X = RNG.random((30, 6))
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES)
RATINGS = pd.DataFrame(
    [(u, i, 1 + (u * i) % 5) for u in range(1, 13) for i in range(1, 11) if (u + i) % 3],
    columns=["user", "item", "rating"],
)
PIVOT = RATINGS.pivot(index="user", columns="item", values="rating")
EXPECTED = sorted(RATINGS.itertuples(index=False, name=None))


def topics(**more):
    return NMF(2, max_iter=5, **more)


def saved(frame, path):
    kind = path.suffix[1:]
    getattr(frame, f"to_{kind}" if isinstance(frame, pd.DataFrame) else f"write_{kind}")(path)
    return path


POLARS = pl.from_pandas(RATINGS).pivot(on="item", index="user", values="rating")
RANGED = PIVOT.set_axis(pd.RangeIndex(1, 13, name="user"))
PIVOTS = {
    "polars": lambda _: POLARS,
    "polars parquet": lambda folder: saved(POLARS, folder / "a.parquet"),
    "index as a column": lambda _: PIVOT.reset_index(),
    "arrow": lambda _: pa.Table.from_pandas(PIVOT, preserve_index=True),
    "arrow with a range": lambda _: pa.Table.from_pandas(RANGED),
    "parquet with a range": lambda folder: saved(RANGED, folder / "a.parquet"),
    "feather": lambda folder: saved(PIVOT, folder / "a.feather"),
}


@pytest.mark.parametrize("form", PIVOTS)
def test_a_pivot_has_its_ids_in_any_form(form, tmp_path):
    assert sorted(triples(PIVOTS[form](tmp_path), layout="table")) == EXPECTED


@pytest.mark.parametrize("name", ["acid", "count", "score", "time", "target"])
def test_a_first_column_of_data_is_data(name, tmp_path):
    frame = pd.DataFrame(RNG.integers(0, 4, (30, 3)), columns=[name, "b", "c"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    for data in (frame, tmp_path / "a.csv"):
        model = topics(layout="table").fit(data)
        assert model.col_ids_.tolist() == [name, "b", "c"]
    assert_allclose(model.transform(frame[:1]), model.transform(frame.to_numpy()[:1]))


def test_entries_have_their_ids_without_a_header_or_in_the_index():
    headerless = RATINGS.set_axis([0, 1, 4], axis=1)
    indexed = RATINGS.assign(hours=RATINGS.index % 4).set_index("user")[["item", "hours", "rating"]]
    for frame in (headerless, indexed, RATINGS.set_index(["user", "item"])):
        model = ExplicitALS(1, max_iter=1).fit(frame)
        assert model.summary_["shape"] == [12, 10]
        assert model.mean_ == pytest.approx(RATINGS.rating.mean())


def test_names_go_by_the_index_of_a_series_or_a_frame():
    model = ExplicitALS(1, max_iter=1).fit(PIVOT.iloc[:, ::-1])
    films = {"title": [f"film {i}" for i in range(1, 11)], "genre": range(10, 0, -1)}
    frame = pd.DataFrame(films, pd.RangeIndex(1, 11, name="item"))
    for names in (frame, frame.title, frame.title.rename_axis(None)):
        for row in model.recommend(1, names=names).iter_rows(named=True):
            assert row["title"] == f"film {row['item']}"


def test_names_under_other_ids_are_refused(tmp_path):
    (tmp_path / "names.csv").write_text("".join(f"{i}.5,film\n" for i in range(10)))
    with pytest.raises(InputError, match="not the model's ids"):
        ExplicitALS(1, max_iter=1).fit(RATINGS).recommend(1, names=tmp_path / "names.csv")


def test_a_new_user_is_given_by_a_column_of_items_or_by_a_row_of_ratings():
    model = ExplicitALS(2, max_iter=2).fit(RATINGS)
    column, row = RATINGS.item[RATINGS.index % 20 == 3], PIVOT.loc[2].dropna()
    assert model.recommend(items=column).equals(model.recommend(items=column.tolist()))
    assert model.recommend(items=row).equals(model.recommend(items=row.to_dict()))


def test_a_table_without_the_models_columns_is_refused():
    with pytest.raises(InputError, match="knows none of the 6 columns"):
        topics().fit(FRAME).partial_fit(FRAME.rename(columns=str.upper))
    wide = pd.DataFrame(RNG.random((4, 200))).add_prefix("g")
    with pytest.raises(InputError, match="knows 5 of the 5 columns"):
        topics().fit(wide).transform(wide.iloc[:, :5])


@pytest.mark.parametrize(
    "columns", [400 + np.arange(6) / 2, pd.date_range("2024-01-01", periods=6)], ids=["nm", "days"]
)
def test_a_frame_and_its_file_match(columns, tmp_path):
    frame, path = pd.DataFrame(X, columns=columns), tmp_path / "a.csv"
    frame.iloc[:, ::-1].to_csv(path)
    model = topics().fit(frame)
    assert_allclose(model.transform(path, layout="table"), model.transform(X), atol=1e-6)
    model = topics(layout="table").fit(path)
    assert_allclose(model.transform(frame), model.transform(X[:, ::-1]), atol=1e-6)


def test_columns_go_by_position_if_either_side_only_numbers_them(tmp_path):
    model = topics().fit(X)
    assert_allclose(model.transform(pd.DataFrame(X, columns=range(1, 7))), model.transform(X))
    model, path = topics().fit(FRAME), saved(pd.DataFrame(X), tmp_path / "a.csv")
    assert_allclose(model.transform(path, layout="table"), model.transform(X), atol=1e-6)


@pytest.mark.parametrize("top", ["n,a,b,c\n% fat,1,1,1\n", "% fat,1,1,1\n"])
def test_a_first_row_that_could_be_a_comment_is_refused(top, tmp_path):
    (tmp_path / "a.csv").write_text(top + "x,1,2,3\ny,3,3,3\n")
    with pytest.raises(InputError, match="could be a comment"):
        triples(tmp_path / "a.csv", layout="table")


def test_output_as_pandas_joins_its_input():
    frame = FRAME.set_axis(pd.date_range("2024-01-01", periods=30))
    both = make_column_transformer((topics(), NAMES[:4]), remainder="passthrough")
    assert both.set_output(transform="pandas").fit_transform(frame).index.equals(frame.index)


def test_batches_are_appended_or_added_only_where_that_is_clear():
    first, second = FRAME[:15].drop(index=[3, 7]), FRAME[15:].reset_index(drop=True).drop(index=3)
    with pytest.raises(InputError, match="reset_index"):
        topics().fit(first).partial_fit(second)
    for later, rows in ((second.reset_index(drop=True), 27), (second.rename_axis("id"), 14)):
        assert len(topics().fit(first).partial_fit(later).row_ids_) == rows
    named = topics().fit(FRAME.add_prefix("r", axis=0)).partial_fit(X[:2]).partial_fit(X[:1])
    assert named.row_ids_[-4:].tolist() == ["r29", "30", "31", "32"]


def test_a_lone_total_is_a_feature():
    assert topics().fit(FRAME.assign(total=X.sum(1))).components_.shape == (2, 7)


@pytest.mark.mpi
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
@pytest.mark.parametrize("ids", [[f"n{i}" for i in range(30)], list(range(60, 30, -1))])
def test_a_first_column_names_the_rows_on_any_ranks(comm, library, ids):
    frame = library({"user": ids} | dict(zip(NAMES, X.T, strict=True)))
    cuts = [0, *np.linspace(0, 30, comm.size).astype(int)] if comm.size > 1 else [0, 30]
    model = topics(comm=comm).fit(frame[int(cuts[comm.rank]) : int(cuts[comm.rank + 1])]).gather()
    assert model.row_ids_.tolist() == ids
    assert_allclose(model.row_factors_, topics().fit(X).row_factors_, atol=1e-4)
