"""What an estimator is given is applied or refused, and nothing of an earlier fit stays."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import launch, power_law

from gridfactor import NMF, ExplicitALS, ImplicitALS, InputError, SymNMF, load

X = power_law(30, 20)


def test_the_first_partial_fit_takes_the_options_for_reading():
    frame = pl.DataFrame({"a": [1, 1, 2], "b": [7, 8, 7]})
    model = ImplicitALS(2).partial_fit(frame, columns=("b", "a"))
    assert model.row_ids_.tolist() == [7, 8]
    assert model.columns is None
    assert model.partial_fit(pl.DataFrame({"a": [1], "b": [9]})).row_ids_.tolist() == [7, 8, 9]
    for bad in ({"colums": (1, 0)}, {"reg": 1}, {"sweeps": -1}):
        with pytest.raises(InputError):
            ImplicitALS(2).partial_fit(frame, **bad)


@pytest.mark.parametrize("first", [{"scale": "tfidf"}, {"masked": True}])
def test_a_refit_keeps_no_attribute_of_the_fit_before(first):
    model = NMF(2, **first).fit(X).set_params(scale=None, masked=False).fit(X)
    assert vars(model).keys() == vars(NMF(2).fit(X)).keys()


def test_assigned_factors_are_used_and_saved(tmp_path):
    model = ExplicitALS(2).fit(X)
    before = model.col_factors_
    model.col_factors_ = np.zeros((20, 2))
    model.col_biases_ = np.arange(20)
    model.save(tmp_path / "m.h5")
    for copy in (model, load(tmp_path / "m.h5"), pickle.loads(pickle.dumps(model))):
        assert copy.recommend(0, n=2, include_seen=True)["item"].to_list() == [19, 18]
    assert before.any()


def test_assigned_components_are_used():
    model = NMF(2).fit(X)
    model.components_ = np.eye(2, 20)
    assert_allclose(model.transform(X), X.toarray()[:, :2], atol=1e-5)


def test_what_cannot_be_assigned_is_refused():
    model = ExplicitALS(2).fit(X)
    with pytest.raises(InputError, match=r"shape \(20, 2\)"):
        model.col_factors_ = np.zeros((19, 2))
    for fitted, name in (
        (model, "mean_"),
        (model, "row_ids_"),
        (SymNMF(2).fit(X[:20]), "row_factors_"),
    ):
        with pytest.raises(AttributeError, match="cannot be assigned"):
            setattr(fitted, name, getattr(fitted, name) + 1)
    with pytest.raises(ValueError, match="read-only"):
        model.row_ids_[:] += 1


FORKED = """
import os, signal
import polars as pl
from gridfactor import NMF, ImplicitALS, InputError

frame = pl.DataFrame({"user": ["ann", "ann", "bo"], "item": [7, 9, 7], "rating": [5, 2, 4]})
frame.write_csv("pairs.csv")
frame.write_parquet("pairs.parquet")
model = ImplicitALS(2).fit("pairs.parquet")
topics = NMF(2, columns=frame.columns).fit(frame)
table = pl.DataFrame({"name": ["a", "b", "c"], "x": [1, 2, 3], "y": [3.0, 1.0, 2.0]})

def answers():
    return [
        result.rows()
        for result in (
            model.predict(["ann", "cy"], [7, 9]),
            model.predict(frame),
            model.predict("pairs.csv"),
            model.recommend(explain=True),
            model.recommend(items=[7], names={9: "nine"}),
            model.similar(7),
            topics.topics(),
            topics.clusters(),
            NMF(2).fit(table).clusters(),
            ImplicitALS(2).fit("pairs.csv").partial_fit(frame).recommend(),
        )
    ] + [model.evaluate(frame)]

expected = answers()
if os.fork() == 0:
    signal.alarm(60)
    assert answers() == expected
    try:
        model.predict("pairs.parquet")
    except InputError as error:
        print(error)
else:
    assert os.wait()[1] == 0
"""


def test_a_forked_process_gives_its_parents_answers(tmp_path):
    assert "forked" in launch("python", "-c", FORKED, cwd=tmp_path).stdout
