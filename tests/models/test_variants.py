"""KL and masked NMF, SVD, the other SymNMF solvers, hypergraphs and sketches."""

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.optimize
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from support import power_law

from gridfactor import NMF, SVD, InputError, SymNMF, load
from gridfactor.devices.cpu import Cpu
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.distribute import Merge, distribute
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.sampled import Sampled
from gridfactor.matrix.source import Batch, Entries, ValueRule
from gridfactor.matrix.table import Table

pytestmark = pytest.mark.usefixtures("each_device")

X = power_law(60, 35)
A = X.toarray()
FORMS = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


@FORMS
@pytest.mark.parametrize(("reg", "l1"), [(0, 0), (0.5, 1)])
def test_kl_descends_to_a_stationary_point_of_the_divergence(form, reg, l1):
    model = NMF(3, loss="kl", reg=reg, l1=l1, dtype="float64", tol=1e-13, max_iter=3000).fit(
        form(A)
    )
    w, h, history = model.row_factors_, model.col_factors_, model.history_["objective"]
    penalty = sum(reg * (f**2).sum() + l1 * f.sum() for f in (w, h))
    assert history[-1] == pytest.approx(scipy.special.kl_div(A, w @ h.T).sum() + penalty)
    assert (np.diff(history) <= 1e-5).all()
    slope = 1 - np.divide(A, w @ h.T, out=np.zeros_like(A), where=A > 0)
    for f, gradient in ((w, slope @ h), (h, slope.T @ w)):
        assert_allclose(np.minimum(f, gradient + 2 * reg * f + l1), 0, atol=5e-3)
    assert_allclose(model.transform(form(A)), w, atol=0.02 * w.max())


def test_kl_takes_in_new_rows_only():
    model = NMF(3, loss="kl").fit(A[:40])
    assert_allclose(model.partial_fit(A[40:]).row_factors_[40:], model.transform(A[40:]), atol=0.05)
    with pytest.raises(InputError, match="only new rows"):
        model.partial_fit(A[40:], sweeps=1)


def test_masked_nmf_is_stationary_and_nan_is_an_absent_entry():
    known, settings = (
        A > 0,
        {"masked": True, "reg": 0.1, "l1": 0.2, "dtype": "float64", "tol": 0, "max_iter": 400},
    )
    ratings = X.copy()
    ratings.data -= 1  # a stored zero is a rating
    model, r = NMF(3, **settings).fit(ratings), ratings.toarray()
    w, h = model.row_factors_, model.col_factors_
    misfit = known * (w @ h.T - r)
    truth = (
        (misfit**2).sum() + reference.als_penalty(known, w, h, 0.1, 1) + 0.2 * (w.sum() + h.sum())
    )
    assert model.history_["objective"][-1] == pytest.approx(truth)
    for f, gradient, cells in ((w, misfit @ h, known), (h, misfit.T @ w, known.T)):
        assert_allclose(
            np.minimum(f, 2 * gradient + 0.2 * cells.sum(1)[:, None] * f + 0.2), 0, atol=1e-2
        )
    table = np.where(known, r, np.nan)
    assert_allclose(NMF(3, **settings).fit(table).row_factors_, w, atol=1e-9)
    assert_allclose(model.transform(table), w, atol=1e-2)


def test_masked_nmf_is_a_recommender(tmp_path):
    NMF(3, masked=True, reg=0.1, dtype="float64").fit(X).save(tmp_path / "m.h5")
    model, items = load(tmp_path / "m.h5"), {1: 5.0, 4: 1.0, 9: 2.0}
    fit = model.row_factors_[3] @ model.col_factors_[4]
    assert_allclose(model.predict([3, 999], 4)["score"], [fit, X.data.mean()])
    advice = model.recommend(items=items, n=4)
    model.partial_fit(
        pd.DataFrame({"user": 99, "item": items.keys(), "rating": items.values()}), sweeps=0
    )
    system = np.r_[model.col_factors_[list(items)], np.sqrt(0.3) * np.eye(3)]
    assert_allclose(
        model.row_factors_[-1],
        scipy.optimize.nnls(system, [*items.values(), 0, 0, 0])[0],
        atol=1e-6,
    )
    assert_allclose(model.recommend(99, 4)["score"], advice["score"], atol=1e-6)
    assert not hasattr(NMF(), "predict")


def test_masked_nmf_tells_a_fit_of_zeros_from_no_fit():
    table = np.where(np.arange(60)[:, None] == 2, 0, A + 1)
    model = NMF(3, masked=np.True_).fit(table)
    assert model.predict(2, 0)["score"][0] == 0
    assert not model.transform(np.full((2, 35), np.nan)).any()
    with pytest.raises(InputError, match="seems to list entries"):
        model.fit(pd.DataFrame({"user": [1], "item": [1], "rating": [1]}))


def test_svd_settles_small_values_beside_a_dominant_one():
    a = (np.random.default_rng(0).normal(size=(300, 200)) + 100).astype(np.float32)
    assert_allclose(
        SVD(8).fit(a).singular_values_, np.linalg.svd(a.astype(float))[1][:8], rtol=1e-4
    )


def test_svd_in_float32_keeps_small_values_whose_squares_would_vanish():
    rng, truth = np.random.default_rng(0), np.logspace(-14.5, -20, 6)
    u, v = (np.linalg.qr(rng.normal(size=(size, 6)))[0] for size in (50_000, 30))
    assert_allclose(SVD(6).fit(u * truth @ v.T).singular_values_, truth, rtol=1e-3)


def test_a_poor_compression_hands_over_to_a_full_exact_fit():
    rng, labels = np.random.default_rng(0), np.arange(1500) % 5
    a = np.triu(rng.random((1500, 1500)) < np.where(labels[:, None] == labels, 0.06, 0.02), 1)
    errors = [
        SymNMF(5, sketch=sketch).fit(a | a.T).relative_error_ for sketch in ("compress", "none")
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)


@FORMS
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("k", [4, 50])
def test_svd_equals_the_dense_one(form, dtype, k):
    a = power_law(150, 45 if k == 50 else 120, values=(-5, 6)).toarray()
    model, (u, values, vt) = SVD(k, dtype=dtype).fit(form(a)), np.linalg.svd(a)
    assert_allclose(model.singular_values_, np.r_[values, np.zeros(9)][:k], rtol=1e-4, atol=1e-4)
    assert_allclose(
        model.row_factors_ @ model.components_, u[:, : min(k, 45)] * values[:k] @ vt[:k], atol=0.02
    )
    assert_allclose(model.transform(form(a)), model.row_factors_, atol=0.02)


def similarities(n=240, k=4):
    labels = np.arange(n) % k
    points = 2.5 * np.eye(k)[labels] + 0.4 * np.random.default_rng(0).normal(size=(n, k))
    return np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 4), labels


@FORMS
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "bpp"},
        {"solver": "gauss-newton"},
        {"sketch": "compress"},
        {"sketch": "sample"},
        {"sketch": "compress", "solver": "gauss-newton"},
    ],
    ids=str,
)
def test_every_way_reaches_the_error_of_hals_and_reports_the_true_one(form, options):
    a, labels = similarities()
    model, exact = (
        SymNMF(4, dtype="float64", reg=None, **how).fit(form(a)) for how in (options, {})
    )
    h, marks = model.row_factors_, model.history_.get("sketched", [False])
    assert model.history_["objective"][-1] == pytest.approx(
        ((reference.normalised(a) - h @ h.T) ** 2).sum()
    )
    assert model.relative_error_ < 1.01 * exact.relative_error_
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert (marks[0], marks[-1]) == ("sketch" in options, False)


@pytest.mark.parametrize("max_iter", [1, 2, 200])
def test_compressed_nmf_ends_on_the_true_matrix(max_iter):
    a = similarities()[0][:, :100]
    model, exact = (
        NMF(4, sketch=s, max_iter=max_iter, dtype="float64").fit(a) for s in ("auto", "none")
    )
    assert model.summary_["options"]["sketch"] == "compress"
    assert not model.history_.get("sketched", [False])[-1]
    assert model.history_["objective"][-1] == pytest.approx(
        reference.nmf_objective(a, model.row_factors_, model.col_factors_)
    )
    assert model.relative_error_ < 1.05 * exact.relative_error_
    assert NMF(4, sketch="auto").fit(X).summary_["options"]["sketch"] == "none"


@pytest.mark.parametrize("dense", [False, True])
def test_sampled_equations_are_unbiased_and_always_hold_the_heavy_rows(dense, monkeypatch):
    monkeypatch.setattr("gridfactor.matrix.sampled._LEAST", 4)
    grid, rule, entries = (
        Grid((1, 1), Group(), Group(), Group(), ThreadPool(), Cpu(ThreadPool())),
        ValueRule(A.dtype),
        X.tocoo(),
    )
    batches = [Batch.of(entries.row, entries.col, entries.data, A.dtype)]
    a = distribute(grid, Entries(name="", shape=A.shape, rule=rule, batches=batches), Merge())[0]
    a = (
        DenseMatrix.from_table(grid, Table(name="", shape=A.shape, rule=rule, array=A))
        if dense
        else a
    )
    f, sampled = Factor(a.columns, 2, float).randomise((0,), 0, 1), Sampled(a, seed=0)
    f.values[5] = 30, 0
    draws = [
        (gram, rhs.values.copy())
        for gram, rhs in (sampled.normal_equations(f) for _ in range(1500))
    ]
    grams, products = map(np.array, zip(*draws, strict=True))
    assert grams[:, 0, 0].min() >= 900
    for estimates, truth in (
        (grams, f.gram()),
        (products, A[np.ix_(a.rows.owned, a.columns.owned)] @ f.values),
    ):
        assert estimates.std(axis=0).max() > 0
        assert (
            abs(estimates.mean(axis=0) - truth) <= 5 * estimates.std(axis=0) / 1500**0.5 + 1e-9
        ).all()


def test_a_graph_with_long_rows_and_so_a_tiny_gamma_still_descends_and_settles():
    rng, labels = np.random.default_rng(0), np.arange(2000) % 8
    weights = np.minimum(0.4 + rng.pareto(2.2, 2000), 4)
    chance = np.outer(weights, weights) * np.where(labels[:, None] == labels, 0.25, 0.1)
    a = np.triu(rng.random((2000, 2000)) < chance, 1)
    model = SymNMF(8).fit(scipy.sparse.csr_array(a | a.T))
    assert model.summary_["converged"]
    assert np.diff(model.history_["objective"]).max() < 1e-6
    assert adjusted_rand_score(labels, model.labels_) > 0.85


def test_restarts_keep_the_best_of_the_seeds():
    objectives = [
        SymNMF(6, random_state=s, dtype="float64").fit(X[:35]).history_["objective"][-1]
        for s in range(2, 7)
    ]
    assert len(set(np.round(objectives, 6))) > 1
    assert SymNMF(6, random_state=2, restarts=5, dtype="float64").fit(X[:35]).history_["objective"][
        -1
    ] == pytest.approx(min(objectives))


@pytest.mark.parametrize("tall", [False, True])
def test_a_hypergraph_is_its_graph(tall):
    b = (A > 0) if tall else (A.T > 0)
    weights = 1.0 + np.arange(b.shape[1]) % 3
    graph = b * (weights / np.maximum(b.sum(axis=0), 1)) @ b.T
    settings = {"dtype": "float64", "tol": 1e-13, "max_iter": 900}
    model = SymNMF(3, hypergraph=True, **settings).fit(scipy.sparse.csr_array(b * weights))
    h, a = model.row_factors_, reference.normalised(graph)
    assert model.history_["objective"][-1] == pytest.approx(((a - h @ h.T) ** 2).sum())
    assert model.summary_["options"]["reg"] == pytest.approx(a.max())
    assert model.relative_error_ == pytest.approx(
        SymNMF(3, **settings).fit(graph).relative_error_, rel=0.02
    )
    with pytest.raises(InputError, match="a weight belongs to a hyperedge"):
        SymNMF(3, hypergraph=True).fit(X)
