"""The device changes a result only by rounding."""

import numpy as np
import pytest
from every_model import fit, input_for
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.base import clone
from support import assert_same_fit, power_law

import gridfactor
from gridfactor import NMF, SVD, ExplicitALS, ImplicitALS, SymNMF
from gridfactor.jobs.checkpoints import Checkpoints

pytestmark = pytest.mark.usefixtures("gpu")

EXCHANGING = [ImplicitALS(), ExplicitALS(), NMF(), SymNMF(), SymNMF(sketch="compress")]
MODELS = [
    *EXCHANGING,
    ImplicitALS(confidence="log", reg_exponent=0.5, cg_steps=2),
    ExplicitALS(reg=0, biases=False),
    NMF(start="random", reg=0.1, l1=0.1),
    *(NMF(solver=solver, reg=0.1) for solver in ("mu", "admm")),
    *(NMF(scale=scale) for scale in ("log", "tfidf")),
    NMF(sketch="compress"),
    SVD(),
    SymNMF(solver="gauss-newton"),
    SymNMF(hypergraph=True, restarts=2),
]


def small(model, **changes):
    usual = {"n_components": 5, "dtype": "float64", "max_iter": 9, "tol": 0}
    return clone(model).set_params(**usual | changes)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("dense", [False, True], ids=["sparse", "dense"])
def test_a_gpu_gives_the_factors_of_the_cpu(model, dense):
    x, iterations = input_for(model, dense=dense), 1 if model.get_params().get("reg") == 0 else 9
    found = fit(small(model, device="cuda", max_iter=iterations), x)
    assert found.summary_["device"] != "cpu"
    assert_same_fit(found, fit(small(model, max_iter=iterations), x))


@pytest.mark.parametrize("model", EXCHANGING, ids=repr)
def test_in_float32_they_agree_to_its_rounding(model):
    x = power_law(900, 900)
    ours, theirs = (
        small(model, n_components=16, dtype="float32", max_iter=4, device=device).fit(x)
        for device in ("cuda", "cpu")
    )
    assert_allclose(ours.history_["objective"], theirs.history_["objective"], rtol=2e-5)
    products = [
        m.row_factors_ @ getattr(m, "col_factors_", m.row_factors_).T for m in (ours, theirs)
    ]
    assert np.linalg.norm(products[0] - products[1]) < 2e-4 * np.linalg.norm(products[1])


@pytest.mark.mpi
@pytest.mark.parametrize("gpu", ["stand-in"], indirect=True)
@pytest.mark.parametrize("model", EXCHANGING, ids=repr)
@pytest.mark.parametrize(
    ("shape", "k", "dense"),
    [((47, 31), 5, False), ((47, 31), 5, True), ((9, 2), 1, False), ((9, 2), 1, True)],
    ids=["sparse", "dense", "sparse with empty blocks", "dense with empty blocks"],
)
def test_gpus_on_every_grid_give_the_factors_of_one_cpu(
    comm, grids, hosts, model, shape, k, dense, monkeypatch
):
    monkeypatch.setattr("gridfactor.grid.group.GATHERED", 1500)
    x, model = input_for(model, shape, dense), small(model, n_components=k, max_iter=4)
    truth = fit(clone(model), x)
    for grid in grids:
        spread = fit(clone(model).set_params(comm=comm, grid=grid, device="cuda"), x, comm)
        assert_same_fit(spread.gather(), truth)


@pytest.mark.parametrize("model", EXCHANGING, ids=repr)
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")], ids=" then ".join)
def test_a_checkpoint_resumes_on_the_other_device(model, devices, tmp_path, monkeypatch):
    def stop_after_four(self, family, state, where, is_last, attend=Checkpoints.attend):
        attend(self, family, state, where, is_last)
        if where == "iteration 4":
            raise KeyboardInterrupt

    x, kept = input_for(model), {"checkpoint": tmp_path / "state", "checkpoint_every": 0}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "attend", stop_after_four)
        small(model, device=devices[0], **kept).fit(x)
    resumed = small(model, device=devices[1], **kept).fit(x)
    assert resumed.summary_["resumed_after"] == 4
    assert_same_fit(resumed, small(model).fit(x))


@pytest.mark.parametrize("model", [ImplicitALS(), ExplicitALS(), NMF(), SymNMF(), SVD()], ids=repr)
def test_a_fit_starts_from_an_earlier_model(model):
    x = input_for(model)
    earlier = small(model, max_iter=2).fit(x)
    assert_same_fit(*(small(model, init=earlier, device=d).fit(x) for d in ("cuda", "cpu")))


def test_a_model_from_a_gpu_is_used_without_one(tmp_path, monkeypatch):
    x = power_law(60, 40)
    model = small(ImplicitALS(), device="cuda", holdout=0.2).fit(x)
    assert_same_fit(model, small(ImplicitALS(), holdout=0.2).fit(x))
    found = model.recommend(n=7), model.similar(n=3), model.evaluate(x, include_seen=True)
    model.save(tmp_path / "model.h5")
    monkeypatch.setattr("gridfactor.grid.placement._open_gpu", None)
    loaded = gridfactor.load(tmp_path / "model.h5")
    assert_frame_equal(loaded.recommend(n=7), found[0])
    assert_frame_equal(loaded.similar(n=3), found[1])
    assert loaded.evaluate(x, include_seen=True) == found[2]
    assert loaded.partial_fit(x, sweeps=1).summary_["updates"]


@pytest.mark.parametrize("model", [ImplicitALS(max_iter=3), NMF(max_iter=9)], ids=repr)
@pytest.mark.filterwarnings("ignore:k = 3 is suggested")
def test_tuning_finds_the_same(model):
    x = power_law(80, 50)
    ours, theirs = (
        clone(model).set_params(dtype="float64", device=device).tune(x, n_components=[2, 3])
        for device in ("cuda", "cpu")
    )
    assert_frame_equal(ours, theirs)


def test_a_fit_is_repeated_to_the_last_bit():
    x = power_law(3000, 60)
    one, other = (ImplicitALS(16, max_iter=4, device="cuda").fit(x) for _ in range(2))
    assert_array_equal(one.row_factors_, other.row_factors_)
