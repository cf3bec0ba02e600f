"""AnnData files and objects keep their names and their order."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from support import on_root, triples

from gridfactor import InputError
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.matrix.source import ValueRule
from gridfactor.matrix.table import Table

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*names are not unique", r"ignore:\s*AnnData expects"
)

CELLS = ["c9", "c1", "7", "é5"]
GENES = ["GZ", "GA", "GM"]
RAW_GENES = ["GZ", "GQ", "GA", "GM", "GB"]


def numbers(m, n, first):
    return np.arange(first, first + m * n, dtype=float).reshape(m, n) % 7


EXPECTED = {
    None: (numbers(4, 3, 0), CELLS, GENES),
    "layers/counts": (numbers(4, 3, 1), CELLS, GENES),
    "raw/X": (numbers(4, 5, 2), CELLS, RAW_GENES),
    "obsp/near": (numbers(4, 4, 3), CELLS, CELLS),
    "varp/alike": (numbers(3, 3, 4), GENES, GENES),
    "obsm/X_pca": (numbers(4, 2, 5), CELLS, [0, 1]),
    "obsm/protein": (numbers(4, 2, 6), CELLS, ["CD8", "CD4"]),
    "varm/loadings": (numbers(3, 2, 7), GENES, [0, 1]),
}


def cells_of(matrix, rows, columns):
    pairs = zip(*np.nonzero(matrix), strict=True)
    return {(rows[i], columns[j], matrix[i, j]) for i, j in pairs}


def sample(form=scipy.sparse.csr_matrix):
    matrices = {key: matrix for key, (matrix, _, _) in EXPECTED.items()}
    obs = pd.DataFrame(index=CELLS)
    data = anndata.AnnData(form(matrices[None]), obs, pd.DataFrame(index=GENES))
    data.raw = anndata.AnnData(form(matrices["raw/X"]), obs, pd.DataFrame(index=RAW_GENES))
    data.layers["counts"] = scipy.sparse.csc_matrix(matrices["layers/counts"])
    data.obsp["near"] = form(matrices["obsp/near"])
    data.varp["alike"] = matrices["varp/alike"]
    data.obsm["X_pca"] = matrices["obsm/X_pca"]
    data.obsm["protein"] = pd.DataFrame(matrices["obsm/protein"], CELLS, ["CD8", "CD4"])
    data.varm["loadings"] = matrices["varm/loadings"]
    return data


def source_of(data, **choices):
    return read(data, Request(Group(), ThreadPool(), ValueRule(np.dtype(float)), **choices))


def check(data, key=None):
    matrix, rows, columns = EXPECTED[key]
    source = source_of(data, dataset=key)
    assert [source.labels(side).tolist() for side in (0, 1)] == [rows, columns]
    assert set(triples(data, dataset=key)) == cells_of(matrix, rows, columns)


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, np.asarray], ids=["sparse", "dense"])
@pytest.mark.parametrize("way", ["0.13", "0.14", "object", "backed"])
def test_every_matrix_has_its_own_names(tmp_path, form, way):
    data = sample(form)
    if way != "object":
        data.write_h5ad(tmp_path / "a.h5ad", compat="0.13" if way == "backed" else way)
        data = tmp_path / "a.h5ad"
    if way == "backed":
        data = anndata.read_h5ad(data, backed="r")
    for key in EXPECTED:
        check(data, key)
    assert isinstance(source_of(data), Table) == (form is np.asarray)


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, np.asarray], ids=["sparse", "dense"])
def test_a_view_is_its_own_cells(tmp_path, form):
    sample(form).write_h5ad(tmp_path / "a.h5ad")
    for data in (sample(form), anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")):
        view = data[[0, 2], 1:]
        assert set(triples(view)) == cells_of(numbers(4, 3, 0)[::2, 1:], CELLS[::2], GENES[1:])
        raw = cells_of(numbers(4, 5, 2)[::2], CELLS[::2], RAW_GENES)
        assert set(triples(view, dataset="raw/X")) == raw


INDEXES = {
    "plain": pd.Index(CELLS, object),
    "nullable": pd.Index(CELLS, "string"),
    "categorical": pd.CategoricalIndex(CELLS),
    "named": pd.Index(CELLS, name="barcode"),
}


@pytest.mark.parametrize("compat", ["0.13", "0.14"])
@pytest.mark.parametrize("kind", INDEXES)
def test_every_kind_of_index_is_read(tmp_path, kind, compat):
    data = anndata.AnnData(numbers(4, 3, 0), var=pd.DataFrame(index=GENES))
    data.obs = pd.DataFrame({"batch": list("abab")}, INDEXES[kind])
    data.write_h5ad(tmp_path / "a.h5ad", compat=compat)
    check(tmp_path / "a.h5ad")
    check(data)


def test_the_oldest_layout_is_read(tmp_path):
    def frame(names):
        return np.array([(name.encode(), 1) for name in names], [("index", "S8"), ("n", "i4")])

    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        x = scipy.sparse.csr_matrix(numbers(4, 3, 0))
        file.create_group("X").update(data=x.data, indices=x.indices, indptr=x.indptr)
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=x.shape)
        file.update(obs=frame(CELLS), var=frame(GENES))
        file.update({"raw.X": numbers(4, 5, 2), "raw.var": frame(RAW_GENES)})
        file["obsm"] = np.array([(row,) for row in numbers(4, 2, 5)], [("X_pca", "f8", 2)])
    for key in (None, "raw/X", "obsm/X_pca"):
        check(tmp_path / "a.h5ad", key)


@pytest.mark.parametrize("kind", ["string", "category"])
def test_repeated_and_missing_gene_names_get_suffixes(tmp_path, kind):
    data = anndata.AnnData(np.ones((2, 5)))
    data.var.index = pd.Index(["A", "B", "A", None, None], kind)
    data.write_h5ad(tmp_path / "a.h5ad")
    for given in (data, tmp_path / "a.h5ad"):
        assert_array_equal(source_of(given).ids[1], ["A", "B", "A-1", "nan", "nan-1"])


def test_without_x_a_layer_must_be_chosen(tmp_path):
    data = sample()
    del data.X
    data.write_h5ad(tmp_path / "a.h5ad")
    for given in (data, tmp_path / "a.h5ad"):
        with pytest.raises(InputError, match=r"no matrix 'X': give --dataset.*layers/counts"):
            triples(given)
        check(given, "layers/counts")


def test_a_file_that_is_cut_off_is_refused(tmp_path):
    path = tmp_path / "a.h5ad"
    sample().write_h5ad(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        triples(path)


@pytest.mark.mpi
@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, np.asarray], ids=["sparse", "dense"])
def test_ranks_read_one_file_or_each_give_the_next_cells(comm, shared_path, form):
    data = sample(form)
    on_root(comm, data.write_h5ad, shared_path / "a.h5ad")
    owners = np.array([0, 0, comm.size - 1, comm.size - 1])
    share = data[owners == comm.rank]
    for key, expected in EXPECTED.items():
        assert set(triples(shared_path / "a.h5ad", comm, dataset=key)) == cells_of(*expected)
        if key in ("obsp/near", "varp/alike", "varm/loadings"):
            with pytest.raises(InputError, match="give its path"):
                triples(share, comm, dataset=key)
        else:
            assert set(triples(share, comm, dataset=key)) == cells_of(*expected)
    with pytest.raises(InputError, match="same columns"):
        triples(data[:, ::-1] if comm.rank else data, comm)
