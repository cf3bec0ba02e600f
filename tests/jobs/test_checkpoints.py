"""A fit that is stopped and resumed is the fit that was not."""

import os
import shutil
import signal

import h5py
import numpy as np
import pytest
from every_model import MODELS, input_for
from every_model import fit as fit_any
from sklearn.base import clone
from support import assert_same_fit, gridfactor, power_law, share_of, summary

from gridfactor import NMF, ExplicitALS, ImplicitALS, InputError, Stopped, SymNMF, load
from gridfactor.families import configure
from gridfactor.jobs.fit import Watchers, fit

RESUMABLE = [*MODELS, ImplicitALS(holdout=0.2), SymNMF(sketch="sample", restarts=3)]
X = power_law(47, 31)


def small(model, **more):
    return clone(model).set_params(n_components=4, dtype="float64", **{"max_iter": 6} | more)


def in_steps(make):
    """Fit with a time limit that stops every run after one iteration. Also counts the runs."""
    for run in range(1000):
        try:
            return make(run), run + 1
        except Stopped:
            pass
    raise AssertionError("the fit does not end")


def stopped(model, x, path):
    with pytest.raises(Stopped, match="before the time limit, after iteration 1"):
        fit_any(clone(model).set_params(checkpoint=path, time_limit=0.001), x)
    return clone(model).set_params(checkpoint=path)


@pytest.mark.parametrize("model", RESUMABLE, ids=repr)
def test_a_fit_stopped_after_every_iteration_ends_as_an_unbroken_one(model, tmp_path, monkeypatch):
    monkeypatch.setattr("gridfactor.matrix.sampled._LEAST", 3)
    model, x = small(model, max_iter=25, tol=2e-3), input_for(model)
    truth = fit_any(clone(model), x)
    model.set_params(checkpoint=tmp_path / "c", time_limit=0.001)
    broken, runs = in_steps(lambda _: fit_any(model, x))
    assert runs >= truth.n_iter_ - 2 * ("holdout" in truth.summary_) > 1
    assert_same_fit(broken, truth)
    for name in ("converged", "sketched_iterations", "best_seed", "holdout", "options"):
        assert broken.summary_.get(name) == truth.summary_.get(name)
    assert_same_fit(
        again := fit_any(clone(model), x), truth
    )  # from the last iteration's checkpoint
    again.save(tmp_path / "m.h5")
    assert os.listdir(tmp_path) == ["m.h5"]


@pytest.mark.mpi
@pytest.mark.parametrize("model", RESUMABLE, ids=repr)
def test_each_run_may_have_other_ranks_and_another_grid(
    comm, grids, shared_path, model, monkeypatch
):
    monkeypatch.setattr("gridfactor.matrix.sampled._LEAST", 3)
    model = small(model, max_iter=4, tol=0)
    x = input_for(model, dense=model.get_params().get("sketch") == "compress")
    truth = fit_any(clone(model), x)
    model.set_params(checkpoint=shared_path / "c", time_limit=0.001)
    if comm.rank == 0:
        stopped(model, x, shared_path / "c")
    comm.Barrier()
    broken, runs = in_steps(
        lambda run: fit_any(model.set_params(comm=comm, grid=grids[run % len(grids)]), x, comm)
    )
    assert runs > 1
    assert_same_fit(broken.gather(), truth)


@pytest.mark.parametrize("model", [ImplicitALS(), NMF(), SymNMF(sketch="compress")], ids=repr)
def test_limits_may_change_between_runs(model, tmp_path):
    model, x = small(model, tol=0), input_for(model)
    resumed = stopped(model, x, tmp_path / "c").set_params(checkpoint_every=0, max_iter=9)
    assert_same_fit(resumed.fit(x), model.set_params(max_iter=9).fit(x))
    assert resumed.summary_["resumed_after"] == 1
    assert resumed.set_params(max_iter=2, tol=0.5).fit(x).n_iter_ == 9


@pytest.mark.parametrize("model", [ImplicitALS(), NMF()], ids=repr)
def test_a_resumed_fit_spends_nothing_on_an_svd_to_start_from(model, tmp_path, monkeypatch):
    model = stopped(small(model), X, tmp_path / "c")
    monkeypatch.delattr("gridfactor.models.start.nndsvd_start")
    monkeypatch.delattr("gridfactor.models.als.spectral_start")
    assert model.fit(X).summary_["resumed_after"] == 1


def test_a_fit_that_is_cut_short_on_its_sketch_still_ends_on_the_matrix(tmp_path):
    model = stopped(small(NMF(sketch="compress")), X, tmp_path / "c").set_params(max_iter=1).fit(X)
    assert model.history_["sketched"].tolist() == [True, False]


@pytest.mark.parametrize("dense", [False, True])
def test_other_data_is_refused(tmp_path, dense):
    model = stopped(small(NMF()), X.toarray() if dense else X, tmp_path / "c")
    before, changed = (tmp_path / "c").read_bytes(), X.copy()
    changed.data[-1] += 1
    for other in (changed, X[::-1], X[:, :-1]):
        with pytest.raises(InputError, match="is of other data"):
            model.fit(other.toarray() if dense else other)
    assert (tmp_path / "c").read_bytes() == before


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (small(ImplicitALS(alpha=3)), "alpha"),
        (small(ImplicitALS(random_state=1)), "seed"),
        (small(ImplicitALS(solver="cholesky")), "solver"),
        (ImplicitALS(5), "k"),
        (small(ExplicitALS()), "model"),
    ],
)
def test_another_objective_is_refused_by_name(tmp_path, model, name):
    stopped(small(ImplicitALS()), X, tmp_path / "c")
    with pytest.raises(InputError, match=f"another fit: its {name} is"):
        clone(model).set_params(checkpoint=tmp_path / "c").fit(X)


def test_damage_anywhere_is_refused_or_changes_nothing(tmp_path):
    model, path = stopped(small(ImplicitALS(), max_iter=2), X, tmp_path / "c"), tmp_path / "c"
    whole, truth, refused = path.read_bytes(), clone(model).fit(X), 0
    versions = [whole[:length] for length in (0, 3, 700, len(whole) - 1)]
    for place in np.random.default_rng(0).integers(len(whole), size=80):
        versions.append(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
    for version in versions:
        path.write_bytes(version)
        try:
            assert_same_fit(clone(model).fit(X), truth)
        except InputError as error:
            assert "damaged" in str(error)
            assert path.read_bytes() == version
            refused += 1
    assert refused > 30


def test_a_fit_outlives_the_folder_of_its_checkpoint(tmp_path):
    (tmp_path / "gone").mkdir()
    options = configure("als", {"k": 2, "checkpoint": tmp_path / "gone/c", "checkpoint_every": 0})
    with pytest.warns(UserWarning, match="going on without this checkpoint"):
        fitted = fit(
            options, X, watchers=Watchers(on_ready=lambda _: shutil.rmtree(tmp_path / "gone"))
        )
    assert fitted.summary["iterations"] > 1


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    ImplicitALS(2).fit(X).save(tmp_path / "m.h5")
    with pytest.raises(InputError, match="is not a checkpoint"):
        ImplicitALS(2, checkpoint=tmp_path / "m.h5").fit(X)
    assert load(tmp_path / "m.h5").n_components == 2


def test_a_checkpoint_holds_no_entries(tmp_path):
    stopped(small(ImplicitALS()), X, tmp_path / "c")
    with h5py.File(tmp_path / "c") as file:
        assert set(file) == {"arrays", "checksums", "state"}
        assert [array.shape for array in file["arrays"].values()] == [(47, 4), (31, 4)]


@pytest.mark.mpi
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_to_one_rank_stops_all_at_the_same_iteration(comm, shared_path, number):
    def interrupt(_model, history):
        if comm.rank == 1 and len(history.objective) == 2:
            signal.raise_signal(number)

    before = signal.getsignal(number)
    options = configure("als", {"k": 2, "tol": 0, "checkpoint": shared_path / "c"})
    with pytest.raises(Stopped, match=f"on {number.name}, after iteration 2"):
        fit(options, share_of(X, comm), comm, watchers=Watchers([interrupt]))
    assert signal.getsignal(number) == before


def test_the_same_command_goes_on_and_then_removes_the_checkpoint(tmp_path):
    np.save(tmp_path / "x.npy", X.toarray())
    command = "nmf", "x.npy", "-k", 3, "--checkpoint", "c", "--max-iter", 5, "--tol", 0
    done = gridfactor(
        *command, "-o", "a.h5", "--time-limit", "0:00:01", cwd=tmp_path, ranks=2, status=75
    )
    assert done.stderr.count("gridfactor: stopped before the time limit") == 1
    (tmp_path / ".c.0123abcd.part").write_text("what a killed run left")
    assert summary(*command, "-o", "b.h5", cwd=tmp_path)["resumed_after"] == 1
    assert sorted(os.listdir(tmp_path)) == ["b.h5", "x.npy"]
    for clash in ("x.npy", "b.h5"):
        gridfactor(*command, "-o", "b.h5", "--checkpoint", clash, cwd=tmp_path, status=2)
