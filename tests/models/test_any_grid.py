"""The grid and the threads change a result only by rounding."""

import numpy as np
import pytest
from every_model import MODELS, fit, input_for
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import assert_same_fit, power_law

from gridfactor import NMF, NTF, ExplicitALS, HierNMF, ImplicitALS


@pytest.mark.mpi
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("shape", "k", "dense"),
    [
        pytest.param((47, 31), 5, False, id="sparse", marks=pytest.mark.six_ranks),
        pytest.param((47, 31), 5, True, id="dense"),
        pytest.param((9, 2), 1, False, id="sparse with empty blocks"),
        pytest.param((9, 2), 1, True, id="dense with empty blocks"),
    ],
)
def test_every_grid_gives_the_factors_of_one_process(
    comm, grids, model, shape, k, dense, monkeypatch
):
    monkeypatch.setattr("gridfactor.solvers.direct._BATCH_BYTES", 8000)
    monkeypatch.setattr("gridfactor.matrix.sampled._LEAST", 3)
    x = input_for(model, shape, dense)
    model = clone(model).set_params(
        n_components=k + isinstance(model, HierNMF), dtype="float64", max_iter=5, tol=0
    )
    truth = fit(clone(model), x)
    for grid in grids:
        spread = fit(clone(model).set_params(comm=comm, grid=grid), x, comm)
        assert comm.allreduce(len(spread.row_factors_)) == x.shape[0]
        assert_allclose(spread.row_factors_, truth.row_factors_[spread.row_ids_], atol=1e-6)
        assert_same_fit(spread.gather(), truth)


@pytest.mark.mpi
@pytest.mark.parametrize("model", [m for m in MODELS if not isinstance(m, NTF)], ids=repr)
def test_several_hosts_give_the_factors_of_one_process(comm, grids, hosts, model, monkeypatch):
    def uneven_parts(world, pool, edges, weights, parts):
        """Rank 0 owns nothing."""
        return np.random.default_rng(0).integers(1, parts, len(weights), np.int32)

    monkeypatch.setattr("gridfactor.matrix.locality.partition", uneven_parts)
    monkeypatch.setattr("gridfactor.matrix.sampled._LEAST", 3)
    x = input_for(model)
    model = clone(model).set_params(n_components=5, dtype="float64", max_iter=4, tol=0)
    truth = fit(clone(model), x)
    for grid in grids:
        spread = fit(clone(model).set_params(comm=comm, grid=grid), x, comm)
        assert_same_fit(spread.gather(), truth)


@pytest.mark.mpi
@pytest.mark.parametrize(
    "model",
    [
        ImplicitALS(solver="cholesky", confidence="log", reg_exponent=0.5),
        ExplicitALS(solver="cholesky"),
        NMF(masked=True),
    ],
    ids=repr,
)
def test_one_row_or_column_of_ranks_without_room_for_whole_rows(comm, model, monkeypatch):
    x, model = (
        input_for(model),
        clone(model).set_params(n_components=5, dtype="float64", max_iter=4),
    )
    truth = clone(model).fit(x)
    for grid in ((comm.size, 1), (1, comm.size)):
        whole = fit(clone(model).set_params(comm=comm, grid=grid), x, comm)
        with monkeypatch.context() as patch:
            patch.setattr("gridfactor.grid.cost.Cost.regroups", lambda *_: False)
            split = fit(clone(whole), x, comm)
        assert max(split.summary_["bytes_per_iteration"]) > max(
            whole.summary_["bytes_per_iteration"]
        )
        assert_same_fit(split.gather(), truth)


@pytest.mark.parametrize("seed", range(4))
def test_rounding_does_not_choose_the_start_of_mirrored_data(seed):
    """Half of this matrix's singular vectors have positive and negative parts of one size."""
    x = np.exp(-(np.subtract.outer(np.arange(60), np.arange(60)) ** 2) / 50)
    one, other = (NMF(6, max_iter=1, random_state=seed).fit(x * size) for size in (1, 9))
    assert_allclose(3 * one.col_factors_, other.col_factors_, atol=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("dense", [False, True])
def test_threads_give_the_factors_of_one_thread(model, dense, monkeypatch):
    monkeypatch.setattr("gridfactor.devices.threads._LEAST_WORK", 4000)
    x = power_law(500, 500)
    x = x.sign() if getattr(model, "hypergraph", False) else x
    x = x.toarray().reshape(500, 20, 25) if isinstance(model, NTF) else x.toarray() if dense else x
    x = np.asfortranarray(x) if dense else x
    model = clone(model).set_params(n_components=5, dtype="float64", max_iter=3, tol=0)
    assert_same_fit(
        fit(clone(model).set_params(n_threads=3), x), fit(model.set_params(n_threads=1), x)
    )
