import ast
import inspect
import pickle
import typing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import power_law, share_of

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
from gridfactor.estimators import parameters

X = power_law(20, 20)
MATRIX_MODELS = [ImplicitALS, ExplicitALS, NMF, SymNMF, SVD, HierNMF]


@parametrize_with_checks([NMF(), NMF(2, dtype="float64", start="random"), SVD(2)])
def test_nmf_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [*MATRIX_MODELS, JointNMF, NTF])
def test_the_signature_that_editors_see_has_every_parameter(estimator):
    tree = ast.parse(inspect.getsource(estimator))
    (stub,) = (node.args for node in ast.walk(tree) if getattr(node, "name", "") == "__init__")
    shared = getattr(parameters, stub.kwarg.annotation.slice.id).__optional_keys__
    named = [argument.arg for argument in (*stub.args[1:], *stub.kwonlyargs)]
    assert sorted([*named, *shared]) == sorted(inspect.signature(estimator).parameters)


@pytest.mark.parametrize("estimator", [*MATRIX_MODELS, JointNMF, NTF])
def test_a_notebook_can_show_the_signature_of_every_method(estimator):
    for name, method in inspect.getmembers(estimator, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("gridfactor"):
            assert "self" in inspect.signature(method).parameters
            assert "return" in typing.get_type_hints(method)


def test_defaults_are_the_options_and_none_where_those_differ():
    assert (ImplicitALS().n_components, ExplicitALS().n_components) == (64, 32)
    assert (NMF().loss, NMF().solver, NMF().reg, NMF().l1) == ("frobenius", None, None, 0)
    with pytest.raises(TypeError, match="unexpected keyword argument 'feedback'"):
        ImplicitALS(feedback="explicit")
    with pytest.raises(TypeError, match="too many positional"):
        NMF(3, "kl")


@pytest.mark.parametrize("estimator", MATRIX_MODELS)
def test_estimators_clone_and_pickle(estimator):
    model = estimator(3, random_state=5).fit(X)
    assert not hasattr(clone(model), "row_factors_")
    assert_array_equal(clone(model).fit(X).row_factors_, model.row_factors_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).row_factors_, model.row_factors_)


@pytest.mark.parametrize(
    "model", [ImplicitALS(3), ExplicitALS(3), NMF(3, start="random"), SymNMF(3)]
)
def test_the_seed_decides_a_random_start(model):
    one, other = (clone(model).set_params(random_state=seed, max_iter=1).fit(X) for seed in (5, 6))
    assert not np.allclose(one.row_factors_, other.row_factors_, atol=1e-3)


@pytest.mark.mpi
def test_a_spread_model_clones_and_pickles_once_gathered(comm):
    model = clone(ImplicitALS(2, comm=comm.Dup(), random_state=None)).fit(share_of(X, comm))
    with pytest.raises(InputError, match="gather"):
        pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model.gather())).row_factors_.shape == (20, 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ImplicitALS(0), "n_components must be an integer from 1"),
        (ImplicitALS(2.5), "n_components must be"),
        (ImplicitALS(reg=float("nan")), "reg of implicit ALS must be a number ≥ 0"),
        (ImplicitALS(epsilon=2), "epsilon applies only with confidence log"),
        (ExplicitALS(solver="cholesky", cg_steps=5), "cg_steps applies only with solver cg"),
        (NMF(solver="cg"), "solver of NMF must be hals or"),
        (NMF(grid=(2, 2)), "a 2x2 grid needs 4 ranks, but there is 1"),
        (NMF(loss="kl", solver="bpp"), "solver of KL NMF must be mu"),
        (NMF(loss="kl", masked=True), "loss of masked NMF must be frobenius"),
        (NMF(loss="kl", sketch="compress"), "sketch does not apply to KL NMF"),
        (NMF(sketch="sample"), "sketch of NMF must be none or compress"),
        (NMF(holdout=0.1), "holdout does not apply to NMF"),
        (SymNMF(solver="gauss-newton", reg=1), "reg applies only with solver hals or bpp"),
        (SymNMF(solver="gauss-newton", sketch="sample"), "does not work with the solver"),
        (NMF(header=True), "header does not apply"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X)


def test_transform_matches_columns_by_id(tmp_path):
    frame = pd.DataFrame({"doc": [1, 1, 2, 3], "word": list("abbc"), "n": [2, 1, 3, 4]})
    NMF(3, columns=["doc", "word", "n"]).fit(frame).save(tmp_path / "m.h5")
    model = load(tmp_path / "m.h5")
    assert model.transform(np.eye(3)).shape == (3, 3)
    new = pd.DataFrame({"doc": [7, 7], "word": ["c", "unseen"], "n": [4, 9]})
    assert_allclose(model.transform(new), model.row_factors_[2:], atol=1e-4)


def test_a_loaded_model_still_knows_its_tables_columns(tmp_path):
    table = pd.DataFrame(X.toarray()[:, :3], columns=list("abc"))
    NMF(2).fit(table).save(tmp_path / "m.h5")
    model = load(tmp_path / "m.h5")
    assert model.feature_names_in_.tolist() == list("abc")
    assert_allclose(model.transform(table[list("cba")]), model.row_factors_, atol=1e-5)


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    table, model = pd.DataFrame(X.toarray()[:, :3], columns=list("abc")), NMF(2)
    negative = pd.DataFrame({"d": [1, 2], "e": [3, -4]})
    with pytest.raises(InputError, match="negative"):
        model.fit(negative)
    with pytest.raises(NotFittedError):
        model.transform(table)
    before = model.fit(table).transform(table)
    with pytest.raises(InputError, match="negative"):
        model.fit(negative)
    assert_array_equal(model.transform(table), before)
