import errno
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import power_law, share_of

from gridfactor import NMF, SVD, ExplicitALS, ImplicitALS, InputError, OutputError, SymNMF, load

X = power_law(30, 30)


def contents(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        names.remove("checksums")
        return {n: file[n][()] for n in names if isinstance(file[n], h5py.Dataset)}, dict(
            file.attrs
        )


@pytest.mark.parametrize("estimator", [ImplicitALS, ExplicitALS, NMF, SymNMF, SVD])
def test_a_saved_model_loads_as_it_was(tmp_path, estimator):
    model = estimator(3, max_iter=4).fit(X)
    model.save(tmp_path / "m.h5")
    loaded = load(tmp_path / "m.h5")
    assert type(loaded) is estimator
    assert (loaded.n_components, loaded.max_iter) == (3, 4)
    for name, value in vars(model).items():
        if name.endswith("_"):
            np.testing.assert_equal(getattr(loaded, name), value)
    loaded.save(tmp_path / "again.h5")
    np.testing.assert_equal(contents(tmp_path / "again.h5"), contents(tmp_path / "m.h5"))
    assert ("entries/data" in contents(tmp_path / "m.h5")[0]) == ("ALS" in estimator.__name__)


def test_plain_h5py_reads_the_documented_layout(tmp_path):
    frame = pd.DataFrame({"user": ["é", "b", "b"], "item": [10, 9, 10], "rating": [1, 2, 0]})
    ExplicitALS(2, reg=0.5, max_iter=3, tol=0).fit(frame).save(tmp_path / "m.h5")
    data, attributes = contents(tmp_path / "m.h5")
    assert [name.decode() for name in data["row_ids"]] == ["b", "é"]
    assert data["col_ids"].tolist() == [9, 10]
    assert data["row_factors"].shape == data["col_factors"].shape == (2, 2)
    assert data["row_biases"].shape == data["col_biases"].shape == (2,)
    assert len(data["history/objective"]) == len(data["history/seconds"]) == 3
    assert [data[f"entries/{name}"].tolist() for name in ("indptr", "indices", "data")] == [
        [0, 2, 3],
        [0, 1, 1],
        [2, 0, 1],
    ]
    assert [
        attributes[name] for name in ("format_version", "model", "feedback", "reg", "mean")
    ] == [2, "als", "explicit", 0.5, 1]
    ExplicitALS(2, keep_entries=False).fit(frame).save(tmp_path / "m.h5")
    assert "entries/data" not in contents(tmp_path / "m.h5")[0]


@pytest.mark.mpi
def test_ranks_write_in_small_runs_the_file_of_one_process(comm, grids, shared_path, monkeypatch):
    monkeypatch.setattr("gridfactor.io.store.fitted.BATCH", 5)
    truth = ExplicitALS(3, dtype="float64").fit(X)
    for grid in grids:
        model = ExplicitALS(3, dtype="float64", comm=comm, grid=grid).fit(share_of(X, comm))
        for _ in ("spread", "gathered"):
            model.save(shared_path / "m.h5")
            data = contents(shared_path / "m.h5")[0]
            assert_allclose(data["row_factors"], truth.row_factors_, atol=1e-8)
            assert_allclose(data["col_biases"], truth.col_biases_, atol=1e-8)
            entries = scipy.sparse.csr_array(
                tuple(data[f"entries/{n}"] for n in ("data", "indices", "indptr")), X.shape
            )
            assert entries.has_sorted_indices
            assert_array_equal(entries.toarray(), X.toarray())
            comm.Barrier()
            model.gather()


@pytest.mark.mpi
def test_a_full_disk_is_heard_on_all_ranks_and_leaves_the_old_model(comm, shared_path, monkeypatch):
    model = NMF(2, comm=comm).fit(share_of(X, comm))
    model.save(shared_path / "m.h5")
    before = (shared_path / "m.h5").read_bytes()

    def full(*_):
        raise OSError(errno.ENOSPC, "")

    for target in ("gridfactor.io.store.model_file.put", "os.fsync"):
        with monkeypatch.context() as patch, pytest.raises(OutputError, match="no space left"):
            patch.setattr(target, full)
            model.save(shared_path / "m.h5")
        comm.Barrier()
        assert (shared_path / "m.h5").read_bytes() == before
        assert os.listdir(shared_path) == ["m.h5"]
        comm.Barrier()


def test_replacing_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "real.h5").touch(0o600)
    (tmp_path / "link.h5").symlink_to("real.h5")
    NMF(2).fit(X).save(tmp_path / "link.h5")
    assert (tmp_path / "link.h5").is_symlink()
    assert (tmp_path / "real.h5").stat().st_mode & 0o777 == 0o600
    assert load(tmp_path / "real.h5").n_components == 2


def test_what_is_not_a_whole_model_of_a_known_version_is_refused(tmp_path):
    path = tmp_path / "m.h5"
    ImplicitALS(2).fit(X).save(path)
    with h5py.File(path, "r+") as file:
        file["entries/indptr"][3] = 9999
        del file["checksums"]
    with pytest.raises(InputError, match="damaged"):
        load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="newer gridfactor"):
        load(path)
    for content, message in (
        (path.read_bytes()[:3000], "damaged"),
        (b"1,2", "not a gridfactor model"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(path)
