"""Other programs' formats, written by their own libraries where there is one."""

import bz2
import gzip
from pathlib import Path

import h5py
import hdf5storage
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from support import on_root, power_law, triples

from gridfactor import NMF, InputError
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.io.formats import FORMATS, delimited
from gridfactor.io.formats.found import Found
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.matrix.ids import Index
from gridfactor.matrix.source import ValueRule

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:hdf5storage")

A = power_law(17, 11).toarray()
A[-1, -1] = 2
M, N = A.shape
CELLS = [f"cell{M - i}" for i in range(M)]
GENES = [f"gene{N - j}" for j in range(N)]
FRAME = pd.DataFrame(dict(zip(("user", "item", "rating"), scipy.sparse.find(A), strict=True)))
GRAPH = nx.karate_club_graph()
GRAPH.add_node(34)
GRAPH.add_edge(35, 0, weight=2)
ADJACENCY = nx.to_numpy_array(GRAPH)


def cells_of(matrix, rows=range(99), columns=range(99)):
    pairs = zip(*np.nonzero(matrix), strict=True)
    return sorted((rows[i], columns[j], matrix[i, j]) for i, j in pairs)


def source_of(path, **choices):
    return read(path, Request(Group(), ThreadPool(), ValueRule(np.dtype(float)), **choices))


def written(path, text):
    path.write_text(text)
    return path


def tenx_group(file, name):
    stored = scipy.sparse.csc_array(A.T.astype(np.int32))
    group = file.create_group(name)
    group.update(data=stored.data, indices=stored.indices, indptr=stored.indptr)
    group.update(shape=stored.shape, barcodes=np.array(CELLS, "S"))
    return group


def tenx_2(path, genomes=("hg19",)):
    with h5py.File(path, "w") as file:
        for genome in genomes:
            group = tenx_group(file, genome)
            group.update(gene_names=np.array(GENES, "S"), genes=np.array(["ENSG"] * N, "S"))


def tenx_3(path, kinds=("Gene Expression",) * N):
    with h5py.File(path, "w") as file:
        features = tenx_group(file, "matrix").create_group("features")
        features.update(name=np.array(GENES, "S"), feature_type=np.array(kinds, "S"))


def tenx_folder(path, kinds=("Gene Expression",) * N, prefix="", is_old=False):
    path.mkdir(parents=True, exist_ok=True)
    opener, ending = (open, "") if is_old else (gzip.open, ".gz")
    with opener(path / f"{prefix}matrix.mtx{ending}", "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.coo_array(A.T))
    with opener(path / f"{prefix}barcodes.tsv{ending}", "wt") as file:
        file.writelines(f"{cell}\n" for cell in CELLS)
    with opener(path / f"{prefix}{'genes' if is_old else 'features'}.tsv{ending}", "wt") as file:
        for gene, kind in zip(GENES, kinds, strict=True):
            file.write(f"ENSG\t{gene}\n" if is_old else f"ENSG\t{gene}\t{kind}\n")


def matlab_5(path, **variables):
    scipy.io.savemat(path, variables | {"k": 3, "title": "words"}, False, do_compression=True)


def matlab_7(path, **variables):
    """hdf5storage writes all but sparse matrices."""
    sparse = {key: value for key, value in variables.items() if scipy.sparse.issparse(value)}
    others = {key: value for key, value in variables.items() if key not in sparse}
    hdf5storage.savemat(str(path), others | {"k": 3.0, "title": "words"}, appendmat=False)
    with h5py.File(path, "a") as file:
        for key, matrix in sparse.items():
            group = file.create_group(key)
            group.update(jc=matrix.indptr.astype("u8"), ir=matrix.indices.astype("u8"))
            group["data"] = matrix.data
            group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=matrix.shape[0])


def arrow_stream(path):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 7)


def json_parts(path):
    path.mkdir()
    (path / "part-0.json.gz").write_bytes(gzip.compress(b""))
    FRAME[:9].to_json(path / "part-1.json.xz", orient="records", lines=True)
    FRAME[9:].to_json(path / "part-[2].json", orient="records", lines=True)


def movie(j, rest="{:.0f},2005-01-02"):
    lines = [f"{i},{rest.format(A[i, j])}".rstrip(",") for i in np.flatnonzero(A[:, j])]
    return "".join(f"{line}\n" for line in [f"{j}:", *lines])


def netflix(path, rest="{:.0f},2005-01-02"):
    path.write_text("".join(movie(j, rest) for j in range(N)))


def netflix_folder(path):
    path.mkdir()
    for j in range(N):
        (path / f"mv_{j:07}.txt").write_text(movie(j), newline="\r\n")


def bag_of_words(path):
    lines = [M, N, len(FRAME), *(f"{i + 1} {j + 1} {v:.0f}" for i, j, v in cells_of(A))]
    path.write_text("".join(f"{line}\n" for line in lines))


def metis(path, form="011"):
    lines = ["% a comment", f"{len(GRAPH)} {GRAPH.size()} {form}"]
    for vertex in GRAPH:
        edges = GRAPH[vertex].items()
        words = [f"{j + 1} {edge['weight']}" if form else f"{j + 1}" for j, edge in edges]
        lines.append(" ".join(["9", *words] if form else words))
    path.write_text("".join(f"{line}\n" for line in lines))


def edge_list(path):
    nx.write_edgelist(nx.DiGraph([(i, j, {"weight": v}) for i, j, v in cells_of(A)]), path)


PLAIN = cells_of(A)
ONES = cells_of(np.sign(A))
NAMED = cells_of(A, CELLS, GENES)
SPARSE = scipy.sparse.csc_array(A)
CASES = {
    "10x h5 2": (tenx_2, NAMED),
    "10x h5 3": (tenx_3, NAMED),
    "10x folder 2": (lambda path: tenx_folder(path / "hg19", is_old=True), NAMED),
    "10x folder 3": (tenx_folder, NAMED),
    "10x folder of GEO": (lambda path: tenx_folder(path, prefix="GSM1_a_"), NAMED),
    "matlab 5": (lambda path: matlab_5(path, a=A), PLAIN),
    "matlab 5 sparse": (lambda path: matlab_5(path, a=SPARSE), PLAIN),
    "matlab 5 logical": (lambda path: matlab_5(path, a=SPARSE > 0), ONES),
    "matlab 5 struct": (lambda path: matlab_5(path, Problem={"A": SPARSE, "id": 7}), PLAIN),
    "matlab 7.3": (lambda path: matlab_7(path, a=A, none=np.empty((0, 3))), PLAIN),
    "matlab 7.3 sparse": (lambda path: matlab_7(path, a=SPARSE), PLAIN),
    "matlab 7.3 logical": (lambda path: matlab_7(path, a=A > 0), ONES),
    "matlab 7.3 struct": (lambda path: matlab_7(path, Problem={"A": A, "name": "ab"}), PLAIN),
    "feather": (lambda path: FRAME.to_feather(path, chunksize=7), PLAIN),
    "feather of polars": (lambda path: pl.from_pandas(FRAME).write_ipc(path), PLAIN),
    "feather pivot": (
        lambda path: FRAME.pivot_table("rating", "user", "item").to_feather(path),
        PLAIN,
    ),
    "arrow stream": (arrow_stream, PLAIN),
    "json lines": (lambda path: FRAME.to_json(path, orient="records", lines=True), PLAIN),
    "json parts": (json_parts, PLAIN),
    "libsvm from 0": (
        lambda path: dump_svmlight_file(A, np.ones(M), str(path), comment="a"),
        PLAIN,
    ),
    "libsvm from 1": (
        lambda path: dump_svmlight_file(
            A, -np.ones(M), str(path), zero_based=False, query_id=range(M)
        ),
        cells_of(A, columns=range(1, 99)),
    ),
    "libsvm multilabel": (
        lambda path: dump_svmlight_file(A, np.ones((M, 2)), str(path), multilabel=True),
        PLAIN,
    ),
    "netflix": (netflix, PLAIN),
    "netflix folder": (netflix_folder, PLAIN),
    "netflix qualifying": (lambda path: netflix(path, "2005-01-02"), ONES),
    "netflix probe": (lambda path: netflix(path, ""), ONES),
    "networkx": (edge_list, PLAIN),
    "bag of words": (bag_of_words, PLAIN),
    "metis": (lambda path: metis(path, ""), cells_of(np.sign(ADJACENCY))),
    "metis with weights": (metis, cells_of(ADJACENCY)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_matrix_reads_back(tmp_path, name):
    write, expected = CASES[name]
    write(tmp_path / "a")
    assert sorted(triples(tmp_path / "a")) == sorted(expected)


@pytest.mark.mpi
@pytest.mark.parametrize("name", CASES)
def test_a_matrix_reads_back_on_several_ranks(comm, shared_path, name, monkeypatch):
    monkeypatch.setattr("gridfactor.io.formats.blocks.BLOCK", 70)
    write, expected = CASES[name]
    on_root(comm, write, shared_path / "a")
    found = triples(shared_path / "a", comm)
    assert sorted(found) == sorted(expected)
    if name.startswith(("libsvm", "netflix", "networkx")):
        assert found == triples(shared_path / "a")
    comm.Barrier()


CUT_AT = {
    "10x h5 3": (None, "damaged"),
    "matlab 5 sparse": (None, "cut short"),
    "matlab 7.3": (None, "cannot read"),
    "feather": (None, "cut short"),
    "arrow stream": (None, "cut short"),
    "json lines": (b":", "cannot read"),
    "libsvm from 1": (b":", f"line {M}: expected libsvm"),
    "netflix": (b"-0", f"line {N + len(FRAME)}: expected Netflix"),
    "networkx": (b"(", f"line {len(FRAME)}: expected NetworkX"),
    "bag of words": (b"\n1", "line .*field"),
    "metis": (b"\n\n", "METIS header promises"),
}


def cut_off(path, name):
    CASES[name][0](path)
    whole = path.read_bytes()
    mark = CUT_AT[name][0]
    path.write_bytes(whole[: whole.rindex(mark) + len(mark) if mark else len(whole) // 2])


@pytest.mark.parametrize("name", CUT_AT)
def test_a_file_that_is_cut_off_is_refused(tmp_path, name):
    cut_off(tmp_path / "a", name)
    with pytest.raises(InputError, match=CUT_AT[name][1]):
        triples(tmp_path / "a")


@pytest.mark.mpi
@pytest.mark.parametrize("name", CUT_AT)
def test_a_file_that_is_cut_off_is_refused_on_every_rank(comm, shared_path, name):
    on_root(comm, cut_off, shared_path / "a", name)
    with pytest.raises(InputError, match=CUT_AT[name][1]):
        triples(shared_path / "a", comm)
    comm.Barrier()


ORDINARY = {
    "csv": "user,item,rating\n1,2,3\n",
    "edges": "1 2\n2 3\n3 1\n",
    "edges from the largest": "4 3\n3 2\n2 1\n4 1\n1 3\n",
    "ones": "5 4 1\n2 3 1\n1 3 1\n",
    "movielens": "1::2::3::978300760\n",
    "times": "1 2 3 12:30\n2 3 4 13:45\n",
    "ids with colons": "1,2:3\n4,5:6\n",
    "braces": "1,2,{}\n2,3,{}\n",
    "braces after a value": "1\t2\t5\t{}\n",
    "guids": "{1a},{2b}\n{3c},{4d}\n",
    "brackets": "[a],[b]\n",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_text_is_left_to_its_reader(tmp_path, name):
    found = Found(str(written(tmp_path / "a", ORDINARY[name])))
    assert [reader for reader in FORMATS if reader.recognises(found)] == [delimited]


@pytest.mark.parametrize("write", [tenx_3, tenx_folder])
def test_10x_gives_genes_unless_other_features_are_chosen(tmp_path, write):
    write(tmp_path / "a", ["Gene Expression"] * (N - 2) + ["Antibody Capture"] * 2)
    assert sorted(triples(tmp_path / "a")) == cells_of(A[:, :-2], CELLS, GENES)
    others = triples(tmp_path / "a", dataset="Antibody Capture")
    assert sorted(others) == cells_of(A[:, -2:], CELLS, GENES[-2:])
    assert source_of(tmp_path / "a", count_only=True).batches.entries == len(FRAME)


def test_one_of_several_10x_matrices_must_be_chosen(tmp_path):
    tenx_2(tmp_path / "a.h5", ["hg19", "mm10"])
    for prefix in ("hg19_", "mm10_"):
        tenx_folder(tmp_path / "b", prefix=prefix)
    for path in (tmp_path / "a.h5", tmp_path / "b"):
        with pytest.raises(InputError, match="--dataset, one of hg19, mm10"):
            triples(path)
        assert sorted(triples(path, dataset="mm10")) == NAMED
    assert sorted(triples(tmp_path / "b" / "hg19_*")) == NAMED


def test_a_10x_folder_needs_all_its_names(tmp_path):
    tenx_folder(tmp_path, is_old=True)
    written(tmp_path / "barcodes.tsv", "one\n")
    with pytest.raises(InputError, match="names do not fit"):
        triples(tmp_path)
    (tmp_path / "genes.tsv").unlink()
    with pytest.raises(InputError, match="no features"):
        triples(tmp_path)


def test_cell_rangers_own_folder_is_read(real_data):
    source = source_of(real_data / "single-cell")
    assert source.shape == (1107, 507)
    assert [ids[0] for ids in source.ids] == ["AAACCCAAGGAGAGTA-1", "CH507-9B2.2"]


@pytest.mark.parametrize("write", [matlab_5, matlab_7])
def test_matlab_arrays_are_chosen_by_name_or_by_their_axes(tmp_path, write):
    tensor = np.arange(24.0).reshape(2, 3, 4)
    write(tmp_path / "a", a=A, b=A.T, t=tensor)
    with pytest.raises(InputError, match=r"--dataset, one of a, b$"):
        triples(tmp_path / "a")
    assert sorted(triples(tmp_path / "a", dataset="b")) == cells_of(A.T)
    source = source_of(tmp_path / "a", tensor=True)
    m, n = source.shape
    cells = [[tensor[source.unfolding.cell(i, j)] for j in range(n)] for i in range(m)]
    assert_array_equal(source.array[0:m, 0:n], cells)


def test_matlabs_own_files_are_read():
    folder = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    assert source_of(folder / "testhdf5_7.4_GLNX86.mat").shape == (1, 9)
    assert source_of(folder / "testsparse_6.1_SOL2.mat").shape == (3, 5)
    with pytest.raises(InputError, match="only real numbers"):
        triples(folder / "testsparsecomplex_7.4_GLNX86.mat")
    with pytest.raises(InputError, match="no MATLAB array"):
        triples(folder / "testcell_7.4_GLNX86.mat")


@pytest.mark.parametrize("late", ['"x"', "1.5"])
@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_json_ids_may_change_their_type_late(tmp_path, pack, late):
    users = [*map(str, range(2**60, 2**60 + 2000)), late]
    text = "\ufeff" if pack is bz2.compress else ""
    text += "".join(f'{{"user": {user}, "item": 1, "rating": 0.1}}\n\n' for user in users)
    (tmp_path / "a").write_bytes(pack(text.encode()))
    assert triples(tmp_path / "a") == [(user.strip('"'), 1, 0.1) for user in users]


def test_json_lines_may_be_a_table(tmp_path):
    path = written(tmp_path / "a", '{"name": "x", "b": 1.5}\n{"name": "y", "a": 2}\n')
    assert triples(path, layout="table") == [("x", "b", 1.5), ("y", "a", 2)]


@pytest.mark.filterwarnings("error::UserWarning:gridfactor")
@pytest.mark.parametrize("zero_based", [True, False])
def test_a_later_libsvm_file_lines_up_without_its_outer_columns(tmp_path, zero_based):
    later = A[:5].copy()
    later[:, [0, -1]] = 0
    for name, matrix in (("a", A), ("b", later)):
        path = str(tmp_path / name)
        dump_svmlight_file(matrix, np.ones(len(matrix)), path, zero_based=zero_based)
    model = NMF(2, max_iter=5).fit(tmp_path / "a")
    assert_allclose(model.transform(tmp_path / "b"), model.transform(later), atol=1e-4)


def test_libsvm_from_1_is_refused_for_a_model_from_0(tmp_path):
    path = written(tmp_path / "a", "1 1:2 3:4\n")
    known = None, Index(np.arange(3))
    with pytest.raises(InputError, match="--layout libsvm"):
        triples(path, known=known)
    assert triples(path, known=known, layout="libsvm") == [(0, 1, 2), (0, 3, 4)]


def test_what_could_be_libsvm_or_pairs_needs_an_option(tmp_path):
    path = written(tmp_path / "a", "1 12:30\n2 13:45\n")
    with pytest.raises(InputError, match="--layout libsvm, or --columns"):
        triples(path)
    assert triples(path, layout="libsvm") == [(0, 12, 30), (1, 13, 45)]
    assert triples(path, columns=(0, 1)) == [(1, "12:30", 1), (2, "13:45", 1)]


def test_what_could_be_metis_or_edges_needs_an_option(tmp_path):
    path = written(tmp_path / "a", "4 4\n2 4\n1 3\n2 4\n1 3\n")
    with pytest.raises(InputError, match="--layout metis, or --columns"):
        triples(path)
    assert sorted(triples(path, layout="metis")) == cells_of(nx.to_numpy_array(nx.cycle_graph(4)))
    assert len(triples(path, columns=(0, 1), header=False)) == 5


def test_netflix_dates_are_times(tmp_path):
    path = written(tmp_path / "a", "1:\n7,3,1970-01-03\n2:\n7,4,1970-01-02\n")
    assert_array_equal(np.concatenate(source_of(path, time_column="").times), [172_800, 86_400])
    with pytest.raises(InputError, match="no times"):
        source_of(written(path, "1:\n7\n"), time_column="")


def test_networkx_weights_are_found_among_other_attributes(tmp_path):
    edges = [("a", "007", {}), ("a", 2, {"colour": "red", "weight": 2.5}), (2, "a", {"n": 4})]
    nx.write_edgelist(nx.DiGraph(edges), tmp_path / "a")
    assert triples(tmp_path / "a") == [("a", "007", 1), ("a", "2", 2.5), ("2", "a", 1)]
    with pytest.raises(InputError, match="line 2: no number"):
        triples(written(tmp_path / "a", "1 2 {}\n1 3 {'weight': None}\n"))


def test_networkx_nodes_with_blanks_need_tabs(tmp_path):
    graph = nx.grid_2d_graph(1, 2)
    nx.write_edgelist(graph, tmp_path / "a")
    with pytest.raises(InputError, match="delimiter"):
        triples(tmp_path / "a")
    nx.write_edgelist(graph, tmp_path / "a", delimiter="\t", data=["weight"])
    assert triples(tmp_path / "a") == [("(0, 0)", "(0, 1)", 1)]


def test_a_bag_of_words_must_have_all_its_entries(tmp_path):
    with pytest.raises(InputError, match="UCI header promises 2"):
        triples(written(tmp_path / "a", "2\n3\n2\n1 1 2\n"))
