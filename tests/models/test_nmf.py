from unittest.mock import Mock

import numpy as np
import pytest
import reference
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support import assert_same_fit, power_law, share_of

from gridfactor import NMF, InputError, SymNMF
from gridfactor.devices.cpu import Cpu
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.kernels import sparse
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.source import ValueRule
from gridfactor.matrix.table import Table
from gridfactor.models import nmf
from gridfactor.models.alternating import Penalty, improve
from gridfactor.models.symnmf import SymNmf, with_degrees
from gridfactor.solvers.bpp import block_pivoting
from gridfactor.solvers.hals import Hals

pytestmark = pytest.mark.usefixtures("each_device")

A = power_law(90, 35).toarray()
FORMS = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


def operator(a):
    grid = Grid((1, 1), Group(), Group(), Group(), ThreadPool(), Cpu(ThreadPool()))
    return DenseMatrix.from_table(
        grid, Table(name="", shape=a.shape, rule=ValueRule(a.dtype), array=a)
    )


def random_factor(axis, k, seed):
    return Factor(axis, k, float).randomise((seed,), 0, 1)


def test_a_half_step_is_hals_on_the_penalised_equations():
    a = operator(A)
    w, h = random_factor(a.rows, 5, 0), random_factor(a.columns, 5, 1)
    truth = reference.hals(h.values.T @ h.values + 0.7 * np.eye(5), A @ h.values - 0.2, w.values, 3)
    improve(a.normal_equations(h), Penalty(0.7, 0.4), Hals(3), w, w)
    assert_allclose(w.values, truth, atol=1e-12)


def test_a_symmetric_step_is_hals_on_the_coupled_equations():
    s = A @ A.T
    a = operator(s)
    model = SymNmf(a, 4, (s**2).sum(), with_degrees(a, is_normalised=False)[1], 9.0, "hals")
    model.start(0, None)
    h = model.h.values.copy()
    w = reference.hals(h.T @ h + 9 * np.eye(4), s @ h + 9 * h, h, model.rule.sweeps)
    h = (w + reference.hals(w.T @ w + 9 * np.eye(4), s @ w + 9 * w, h, model.rule.sweeps)) / 2
    assert model.step() == pytest.approx(((s - h @ h.T) ** 2).sum())
    assert_allclose(model.h.values, h, atol=1e-10)


@FORMS
@pytest.mark.parametrize(
    ("start", "solver"),
    [("random", "hals"), *(("nndsvd", s) for s in ("hals", "bpp", "mu", "admm"))],
)
@pytest.mark.parametrize(("reg", "l1"), [(0, 0), (2, 3)])
def test_the_fit_descends_to_a_stationary_point_of_the_stated_objective(
    form, start, solver, reg, l1
):
    model = NMF(
        4, reg=reg, l1=l1, start=start, solver=solver, dtype="float64", tol=1e-14, max_iter=9000
    ).fit(form(A))
    w, h, history = model.row_factors_, model.col_factors_, model.history_["objective"]
    assert history[-1] == pytest.approx(reference.nmf_objective(A, w, h, reg, l1))
    assert model.reconstruction_err_ == pytest.approx(np.linalg.norm(A - w @ h.T))
    assert (np.diff(history) <= 1e-9).all() or solver == "admm"  # its steps may rise
    for f, gradient in ((w, (w @ h.T - A) @ h), (h, (h @ w.T - A.T) @ w)):
        assert_allclose(np.minimum(f, 2 * gradient + 2 * reg * f + l1), 0, atol=2e-3)


@FORMS
def test_transform_is_nonnegative_least_squares_and_agrees_with_the_fit(form):
    model = NMF(5, max_iter=3, dtype="float64")
    w = model.fit_transform(form(A))
    truth = [scipy.optimize.nnls(model.col_factors_, row)[0] for row in A]
    assert_allclose(w, truth, atol=1e-10)
    assert_allclose(model.transform(form(A)), truth, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_block_pivoting_equals_scipys_nnls_on_degenerate_systems_too(seed):
    rng = np.random.default_rng(seed)
    k, n = [5, 8, 30][seed % 3], [40, 4][seed % 4 == 3]
    h = rng.normal(size=(n, k)) * 10 ** rng.uniform(-2, 2, k)
    if seed % 2:  # a repeated column and an empty one
        h[:, 1], h[:, 2] = h[:, 0], 0
    # Exact fits with zeros leave both an unknown and its gradient at zero.
    a = np.r_[rng.normal(size=(60, n)), rng.normal(size=(30, k)).clip(0) @ h.T, np.zeros((1, n))]
    rhs = Factor(operator(abs(a)).rows, k, float)
    rhs.values[:], x = a @ h, rhs.blank()
    x.update(block_pivoting(h.T @ h, rhs, rhs.blank(), x))
    truth = np.array([scipy.optimize.nnls(h, row, maxiter=9999)[0] for row in a])
    assert x.values.min() >= 0
    assert_allclose(x.values @ h.T, truth @ h.T, atol=1e-7 * abs(a).max())
    if seed % 2 == 0:
        assert_allclose(x.values, truth, atol=1e-7)


def test_a_planted_factorisation_is_recovered():
    rng = np.random.default_rng(0)
    w, h = rng.normal(size=(200, 6)).clip(0), rng.normal(size=(80, 6)).clip(0)
    model = NMF(6).fit(w @ h.T)
    assert np.linalg.norm(model.row_factors_ @ model.components_ - w @ h.T) < 2e-3 * np.linalg.norm(
        w @ h.T
    )
    assert np.corrcoef(h.T, model.components_)[:6, 6:].max(axis=1).min() > 0.999


def test_a_dead_component_comes_back():
    a = operator(A)
    w, h = random_factor(a.rows, 4, 0), random_factor(a.columns, 4, 1)
    w.values[:, 2] = h.values[:, 2] = 0
    model = nmf.Nmf(a, 4, a.squared_norm(), Penalty(), "hals", seed=0)
    model.start_from([w, h])
    for _ in range(10):
        model.step()
    assert all(f.values.any(axis=0).all() for f in model.factors)


@FORMS
@pytest.mark.parametrize(
    "a", [np.ones((1, 1)), np.ones((5, 4)), np.eye(3), A[:6] * 1e9, A[:6] * 1e-9]
)
def test_k_past_the_rank_fits_exactly_and_empty_rows_stay_zero(form, a):
    model = NMF(12, max_iter=500).fit(form(a))
    assert_allclose(model.row_factors_ @ model.components_, a, atol=0.01 * a.max())
    assert not model.col_factors_[~a.any(axis=0)].any()


def communities(n=120, k=4):
    rng, labels = np.random.default_rng(0), np.arange(n) % k
    upper = np.triu(rng.random((n, n)) < np.where(labels[:, None] == labels, 0.5, 0.02), 1)
    return (upper | upper.T).astype(float), labels


@FORMS
@pytest.mark.parametrize("normalize", ["degree", "none"])
def test_symnmf_finds_communities_and_reports_the_symmetric_error(form, normalize):
    a, labels = communities()
    a[7], a[:, 7] = 0, 0
    model = SymNMF(4, normalize=normalize, dtype="float64")
    found = model.fit_predict(form(a))
    assert found[7] == -1
    assert adjusted_rand_score(np.delete(labels, 7), np.delete(found, 7)) == 1
    a, h = reference.normalised(a) if normalize == "degree" else a, model.row_factors_
    assert model.history_["objective"][-1] == pytest.approx(((a - h @ h.T) ** 2).sum())
    assert model.summary_["options"]["reg"] == pytest.approx(a.max())


@FORMS
def test_a_directed_matrix_loses_its_loops_and_takes_the_larger_weight(form):
    directed = power_law(30, 30).toarray()
    clean = np.maximum(directed, directed.T) * (1 - np.eye(30))
    model, truth = (SymNMF(3, dtype="float64").fit(form(a)) for a in (directed, clean))
    assert model.summary_["changes"] == {
        "symmetrised": True,
        "loops": np.count_nonzero(directed.diagonal()),
    }
    assert truth.summary_["changes"] == {}
    assert_allclose(model.row_factors_, truth.row_factors_, atol=1e-9)


def test_an_edge_list_is_an_undirected_graph_on_one_set_of_ids(tmp_path):
    (tmp_path / "e.txt").write_text("from to weight\n5 x 1\nx 5 3\n5 x 2\n9 9 4\nx 7 1\n")
    model = SymNMF(2, dtype="float64").fit(tmp_path / "e.txt")
    assert_array_equal(model.row_ids_, ["5", "7", "9", "x"])
    assert model.summary_["changes"] == {"merged": 2, "loops": 1}
    truth = np.array([[0, 0, 0, 3], [0, 0, 0, 1], [0, 0, 0, 0], [3, 1, 0, 0]])
    assert_allclose(
        model.row_factors_, SymNMF(2, dtype="float64").fit(truth).row_factors_, atol=1e-9
    )


@pytest.mark.parametrize(
    ("model", "a", "message"),
    [
        (SymNMF(2), np.ones((3, 4)), "must be square"),
        (SymNMF(2), -np.eye(3), "row 0, column 0: the value -1 is negative"),
        (NMF(2), np.zeros((3, 3)), "all zeros"),
        (NMF(2), np.full((3, 3), 1e30), "too large for float32"),
        (NMF(2), np.full((3, 3), 1e-30), "too small for float32"),
    ],
)
def test_a_matrix_that_cannot_be_fitted_is_refused(model, a, message):
    with pytest.raises(InputError, match=message):
        model.fit(a)


@pytest.mark.mpi
@pytest.mark.parametrize("threads", [1, 3])
def test_a_sparse_product_that_scatters_gives_the_dense_fit(comm, grids, threads, monkeypatch):
    monkeypatch.setattr("gridfactor.devices.cpu.sparse._CACHED", 0)
    scatter = Mock(wraps=sparse.add_transposed_product)
    monkeypatch.setattr("gridfactor.kernels.sparse.add_transposed_product", scatter)
    monkeypatch.setattr("gridfactor.devices.threads._LEAST_WORK", 64)
    settings = {"start": "random", "solver": "bpp", "dtype": "float64", "max_iter": 3, "tol": 0}
    for x in (power_law(203, 11), power_law(3, 150)):
        truth = NMF(2, **settings).fit(x.toarray())
        for grid in grids:
            model = NMF(2, comm=comm, grid=grid, n_threads=threads, **settings)
            assert_same_fit(model.fit(share_of(x, comm)).gather(), truth)
    assert scatter.called
