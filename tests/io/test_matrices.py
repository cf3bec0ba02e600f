import gzip

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import on_root, power_law, triples

from gridfactor import NMF, ImplicitALS, InputError

A = power_law(13, 9)
SQUARE = power_law(8, 8).toarray()


def as_dense(entries, shape):
    out = np.zeros(shape)
    for i, j, value in entries:
        out[i, j] += value
    return out


def hdf5(path, a):
    with h5py.File(path, "w") as file:
        if scipy.sparse.issparse(a):
            group = file.create_group("X")
            group.update(data=a.data, indices=a.indices, indptr=a.indptr)
            group.attrs["shape"] = a.shape
        else:
            file.create_dataset("deep/X", data=a, compression="gzip")


WRITERS = {
    "c.npy": (np.save, A.toarray().astype(np.uint8)),
    "f.npy": (np.save, np.asfortranarray(A.toarray(), ">f4")),
    **{
        f"{form}.npz": (scipy.sparse.save_npz, A.asformat(form))
        for form in ("csr", "csc", "coo", "bsr")
    },
    "dense.h5": (hdf5, A.toarray()),
    "csr.h5": (hdf5, A),
    "csc.h5": (hdf5, A.tocsc()),
    "general.mtx": (scipy.io.mmwrite, A),
    "array.mtx": (scipy.io.mmwrite, A.toarray()),
    "symmetric.mtx": (scipy.io.mmwrite, scipy.sparse.coo_array(SQUARE + SQUARE.T)),
    "symmetric-array.mtx": (scipy.io.mmwrite, SQUARE + SQUARE.T),
    "skew.mtx": (scipy.io.mmwrite, scipy.sparse.coo_array(SQUARE - SQUARE.T)),
    "skew-array.mtx": (scipy.io.mmwrite, SQUARE - SQUARE.T),
}


@pytest.mark.mpi
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_back_on_ranks_and_alone(comm, shared_path, name):
    write, a = WRITERS[name]
    on_root(comm, write, shared_path / name, a)
    truth = a.toarray() if scipy.sparse.issparse(a) else a
    for ranks in (None, comm):
        assert_array_equal(as_dense(triples(shared_path / name, ranks), a.shape), truth)
    comm.Barrier()


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["f.npy", "dense.h5"])
def test_each_rank_reads_its_block_of_a_dense_file(comm, grids, shared_path, name):
    on_root(comm, WRITERS[name][0], shared_path / name, WRITERS[name][1])
    truth = NMF(3, dtype="float64", max_iter=3).fit(A)
    for grid in grids:
        model = NMF(3, dtype="float64", max_iter=3, comm=comm, grid=grid).fit(shared_path / name)
        assert_allclose(model.gather().components_, truth.components_, atol=1e-8)


def test_real_matrix_market_files_read_as_in_scipy(real_data):
    refused = {"young1c.mtx": "complex", "skew_fp64.mtx": "line 4: the value is infinite"}
    for path in [
        *(real_data / "matrix-market").glob("*.mtx"),
        real_data / "single-cell/matrix.mtx.gz",
    ]:
        if path.name in refused:
            with pytest.raises(InputError, match=refused[path.name]):
                triples(path)
            continue
        truth = scipy.sparse.coo_array(scipy.io.mmread(path))
        rows, columns, values = zip(*triples(path), strict=True)
        assert (
            abs(scipy.sparse.coo_array((values, (rows, columns)), truth.shape) - truth).max() == 0
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("general\n2 2 2\n1 1 1\n", "has 1 entries, where its header promises 2"),
        ("general\n2 2 1\n1 1 1\n2 2 1\n", "has 2 entries"),
        ("general\n% note\n2 2 1\n0 1 1\n", "line 4: row 0 is outside 1 to 2"),
        ("general\n2 2\n1 1 1\n", "line 2: expected the matrix's size"),
        ("general\n2 2 1\n1.5 1 1\n", "line 3: '1.5' is not a row"),
        ("general\n1000000000000 2 1\n1 1 1\n", "the limit is"),
        ("symmetric\n2 2 2\n1 2 1\n2 1 1\n", "both sides"),
    ],
)
def test_a_faulty_matrix_market_file_is_refused(tmp_path, body, message):
    (tmp_path / "a").write_text("%%MatrixMarket matrix coordinate real " + body)
    with pytest.raises(InputError, match=message):
        triples(tmp_path / "a")


@pytest.mark.parametrize("name", ["c.npy", "csr.npz", "dense.h5"])
def test_a_binary_file_that_is_cut_off_or_gzipped_is_refused(tmp_path, name):
    WRITERS[name][0](tmp_path / name, WRITERS[name][1])
    whole = (tmp_path / name).read_bytes()
    for content, message in ((whole[:-40], "cannot read"), (gzip.compress(whole), "decompress")):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=message):
            triples(tmp_path / name)


def test_several_matrices_in_one_file_need_a_choice(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(one=np.ones((1, 1)), two=np.full((1, 1), 2))
    with pytest.raises(InputError, match="--dataset, one of one, two"):
        triples(tmp_path / "a.h5")
    assert triples(tmp_path / "a.h5", dataset="two") == [(0, 0, 2)]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "wide", "unsorted"])
def test_any_scipy_matrix_gives_one_model_and_is_not_changed(form):
    x = A.astype(np.float32).asformat(form if len(form) == 3 else "csr")
    if form == "wide":
        x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    if form == "unsorted":
        x = x[:, ::-1][:, np.arange(9)[::-1]]
    before = x.copy()
    assert_array_equal(ImplicitALS(3).fit(x).row_factors_, ImplicitALS(3).fit(A).row_factors_)
    assert_array_equal(x.tocoo().data, before.tocoo().data)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_triples_with_its_own_ids(frame):
    data = frame({"who": ["b", "12", "b"], "what": [5.0, 3.0, 3.0], "plays": [1, 2, 3]})
    assert triples(data) == [("b", 5, 1), ("12", 3, 2), ("b", 3, 3)]
    assert triples(data, columns=["what", "who"])[0] == (5, "b", 1)
    with pytest.raises(InputError, match="row 1: an id is missing"):
        triples(frame({"who": ["a", None], "what": [1, 2]}))


@pytest.mark.mpi
def test_ranks_give_shares_of_a_frame(comm):
    whole = pd.DataFrame({"user": list("abcabc"), "item": [3, 1, 2, 2, 2, 9], "rating": range(6)})
    mine = (
        whole[:4]
        if comm.rank == 0
        else whole[4:]
        if comm.rank == 2
        else pd.DataFrame(columns=whole.columns)
    )
    assert triples(mine, comm) == triples(whole)
    for unlike in (None if comm.rank else whole, f"part{comm.rank}.csv"):
        with pytest.raises(InputError, match="all ranks must give the same"):
            triples(unlike, comm)
