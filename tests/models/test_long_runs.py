"""Iterating far past convergence in float32 does no harm."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from every_model import MODELS, fit, input_for
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

from gridfactor import NMF, NTF, SVD, ExplicitALS, HierNMF, ImplicitALS, JointNMF, SymNMF
from gridfactor.models.symnmf import Symmetric

pytestmark = pytest.mark.usefixtures("each_device")

# Without a penalty, nothing in the objective sets the factors' scales.
UNPENALISED = [
    *(ImplicitALS(reg=0, solver=solver) for solver in ("cg", "cholesky")),
    *(ExplicitALS(reg=0, solver=solver) for solver in ("cg", "cholesky")),
    ImplicitALS(reg=1e-20, reg_exponent=1),
    *(NMF(solver=solver) for solver in ("bpp", "mu", "admm")),
    NMF(loss="kl"),
    NMF(masked=True, reg=0),
    *(NTF(solver=solver) for solver in ("hals", "bpp", "mu", "admm")),
    JointNMF(solver="bpp"),
]


def factors_of(model):
    names = [name for name in ("row_factors_", "col_factors_") if hasattr(model, name)]
    return getattr(model, "factors_", [getattr(model, name) for name in names])


def assert_unharmed(model, x, iterations):
    converged = fit(clone(model), x)
    long = fit(clone(model).set_params(tol=0, max_iter=iterations), x)
    norms = np.array([np.linalg.norm(f.astype(float), axis=0) for f in factors_of(long)])
    assert np.isfinite(norms).all()
    if not isinstance(model, SVD | HierNMF | JointNMF):  # these fix the scale of one factor
        assert norms.max() <= 3 * (norms.prod(axis=0) ** (1 / len(norms))).max()
    # An objective is a difference of sums, each about as large as that of zero factors.
    rounding = 1e-6 if isinstance(model, SymNMF) else 1e-5 * (x * x).sum()
    assert long.history_["objective"][-1] <= converged.history_["objective"][-1] + rounding


def uniform_for(model, rng):
    """Entries in every cell, so that implicit feedback has rank one."""
    if isinstance(model, NTF):
        return rng.random((6, 5, 4))
    x = rng.random((20, 20))
    return np.sign(x - 0.6).clip(0) if isinstance(model, SymNMF) else x[:, :12]


@pytest.mark.parametrize("model", MODELS + UNPENALISED, ids=repr)
@pytest.mark.parametrize(
    ("kind", "iterations"),
    [("uniform", 500), pytest.param("power law", 2000, marks=pytest.mark.slow)],
)
def test_factors_stay_finite_and_balanced_and_the_objective_low(model, kind, iterations):
    rng = np.random.default_rng(0)
    x = uniform_for(model, rng) if kind == "uniform" else input_for(model, (24, 18))
    assert_unharmed(clone(model).set_params(n_components=8, n_threads=1), x, iterations)


def test_multiplicative_updates_on_a_uniform_matrix():
    x = np.random.default_rng(0).random((200, 100))
    assert_unharmed(NMF(16, solver="mu"), x, 1000)


def test_symnmf_on_a_graph_of_nearest_neighbours():
    points, _ = make_blobs(10_000, 10, centers=4, random_state=0)
    graph = scipy.sparse.csr_array(kneighbors_graph(points, 10))
    assert_unharmed(SymNMF(8, random_state=1, n_threads=1), graph, 1000)


@pytest.mark.parametrize(("tol", "converges"), [(0, False), (None, True)])
def test_symnmf_whose_objective_once_rounds_too_low_to_reach_again(tol, converges, monkeypatch):
    """Whether that happens on the graph above depends on the processor."""
    calls = itertools.count()

    def measure(self, h, exact=Symmetric.measure):
        return exact(self, h) * (0.5 if next(calls) == 5 else 1)

    monkeypatch.setattr(Symmetric, "measure", measure)
    model = SymNMF(3, tol=tol, max_iter=300)
    model.fit(input_for(model))
    assert np.isfinite(model.row_factors_).all()
    assert model.summary_["converged"] == converges
