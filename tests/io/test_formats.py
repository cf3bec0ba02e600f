"""Parquet, parts, tables, IDX, AnnData, PLANC, converted files, scaling and limits."""

import gzip
from compression import zstd

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfTransformer
from support import gridfactor, launch, on_root, power_law, triples

from gridfactor import NMF, SVD, ExplicitALS, ImplicitALS, InputError, SymNMF, load
from gridfactor.jobs.convert import convert
from gridfactor.options.shared import READING

AS_IT_IS = dict.fromkeys((*READING, "time_column"))


def frame_of(a):
    i, j = np.nonzero(a)
    return pl.DataFrame({"user": i, "item": j, "rating": a[i, j]})


def parquet(path, a):
    frame_of(a).write_parquet(path, row_group_size=7)


def spark_folder(write):
    def folder(path, a):
        path.mkdir()
        (path / "_SUCCESS").write_text("done")
        (path / ".part-0.crc").write_bytes(b"\0\1")
        frame = frame_of(a)
        for number, part in ((1, frame[:0]), (2, frame[:9]), (10, frame[9:])):
            write(part, path / f"part-{number}")

    return folder


def packed(pack, encoding="utf-8"):
    return lambda path, a: path.write_bytes(pack(frame_of(a).write_csv().encode(encoding)))


def idx(path, a):
    path.write_bytes(
        gzip.compress(
            b"\0\0\x0e\3" + np.array([*a.shape, 1], ">u4").tobytes() + a.astype(">f8").tobytes()
        )
    )


def anndata(dense):
    def write(path, a):
        rows, columns = np.arange(len(a))[::-1], np.roll(np.arange(a.shape[1]), 1)
        x = scipy.sparse.csc_array(a[np.ix_(rows, columns)])
        with h5py.File(path, "w") as file:
            if dense:
                file["X"] = x.toarray()
            else:
                file.create_group("X").update(data=x.data, indices=x.indices, indptr=x.indptr)
                file["X"].attrs.update({"shape": a.shape, "encoding-type": "csc_matrix"})
            file["obsm/X_pca"] = np.ones((len(a), 2))
            for side, names in (("obs", rows), ("var", columns)):
                file[f"{side}/_index"] = list(map(str, names))

    return write


def named_table(path, a):
    rows = [
        [f"{i}", *(str(v).replace(".", ",") if v else "" for v in a[i, ::-1])]
        for i in reversed(range(len(a)))
    ]
    path.write_text("\n".join(map(";".join, [["", *map(str, reversed(range(a.shape[1])))], *rows])))


def planc_blocks(path, a):
    for i, band in enumerate(np.array_split(a, 2)):
        for j, block in enumerate(np.array_split(band, 3, axis=1)):
            frame_of(block).write_csv(f"{path}{i}_{j}", separator=" ", include_header=False)


FORMATS = {
    "parquet": (parquet, {}),
    "parquet parts": (spark_folder(pl.DataFrame.write_parquet), {}),
    "text parts": (spark_folder(pl.DataFrame.write_csv), {}),
    "zstd": (packed(zstd.compress), {}),
    "utf-16": (packed(bytes, "utf-16"), {"encoding": "utf-16"}),
    "idx": (idx, {}),
    "sparse anndata": (anndata(False), {}),
    "dense anndata": (anndata(True), {}),
    "table": (
        lambda path, a: np.savetxt(path, np.where(a, a, 99), delimiter="\t"),
        {"layout": "table", "missing": 99},
    ),
    "named table": (named_table, {"layout": "table"}),
    "planc dense": (
        lambda path, a: path.write_bytes(a.tobytes("F")),
        {"layout": "planc", "shape": True},
    ),
    "planc sparse": (
        lambda path, a: frame_of(a).write_csv(path, separator=" ", include_header=False),
        {"layout": "planc"},
    ),
    "planc blocks": (planc_blocks, {"layout": "planc", "shape": True}),
}


@pytest.mark.mpi
@pytest.mark.parametrize("name", FORMATS)
def test_random_matrices_read_back_on_any_number_of_ranks(comm, shared_path, name, monkeypatch):
    monkeypatch.setattr("gridfactor.io.text.records.CHUNK", 150)
    rng = np.random.default_rng([comm.size, len(name)])
    a, (write, how) = (
        power_law(*rng.integers(5, 20, 2), seed=comm.size).toarray() / 4,
        FORMATS[name],
    )
    how = how | ({"shape": a.shape} if "shape" in how else {})
    on_root(comm, write, shared_path / "a", a)
    convert(str(shared_path / "a"), str(shared_path / "c.h5"), AS_IT_IS | how, comm, 1)
    some = comm.Split(comm.rank == 0)
    for path, ranks, choices in (("a", comm, how), ("a", some, how), ("c.h5", some, {})):
        found = triples(shared_path / path, ranks, **choices)
        assert sorted((int(i), int(j), v) for i, j, v in found if v) == frame_of(a).rows()
    comm.Barrier()


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["named table", "idx", "parquet"])
def test_a_transposed_input_is_the_transpose_on_any_grid(comm, grids, shared_path, name):
    a, (write, how) = power_law(9, 7).toarray() + 1, FORMATS[name]
    on_root(comm, write, shared_path / "a", a)
    truth = NMF(2, dtype="float64", solver="bpp", max_iter=3)
    if name == "named table":  # it is written backwards, and keeps that order
        a = a[::-1, ::-1]
    truth.fit(a.T)
    for grid in grids:
        model = NMF(
            2,
            dtype="float64",
            solver="bpp",
            max_iter=3,
            transpose=True,
            comm=comm,
            grid=grid,
            **how,
        )
        assert_allclose(
            model.fit(shared_path / "a").gather().row_factors_, truth.row_factors_, atol=1e-8
        )


def test_ids_that_stop_being_plain_integers_deep_in_a_file_stay_as_typed(tmp_path, monkeypatch):
    monkeypatch.setattr("gridfactor.io.text.records.CHUNK", 4000)
    lines = [f"{i % 50 + 1},{i + 1}\n" for i in range(3000)]
    for odd in ("007", "+7", "-0", "x", "99999999999", "12345678901234567890"):
        (tmp_path / "a").write_text("".join([*lines, f"7,{odd}\n", *lines[:1500]]))
        found = triples(tmp_path / "a")
        assert [(i, str(j)) for i, j, _ in found[2999:3002]] == [(50, "3000"), (7, odd), (1, "1")]


def test_a_windows_file_reads_with_its_encoding_and_a_pattern_picks_parts(tmp_path):
    for number, name in enumerate(("Zoë", "José")):
        (tmp_path / f"p{number}.csv").write_bytes(
            f"user,item\r\n{name},{number}\r\n".encode("cp1252")
        )
    (tmp_path / "other.csv").write_text("item,user\n1,2\n")
    assert triples(tmp_path / "p*.csv", encoding="cp1252") == [("Zoë", 0, 1), ("José", 1, 1)]
    with pytest.raises(InputError, match=r"p0\.csv, line 2: .* --encoding"):
        triples(tmp_path / "p*.csv")
    with pytest.raises(InputError, match="unlike the first part"):
        triples(tmp_path, encoding="cp1252")


@pytest.mark.parametrize("name", ["parquet", "zstd", "idx", "planc dense"])
def test_a_cut_off_file_is_an_error(tmp_path, name):
    a, (write, how) = power_law(30, 20).toarray(), FORMATS[name]
    write(tmp_path / "a", a)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-16])
    with pytest.raises(InputError, match=r"cannot read|give its --shape"):
        triples(tmp_path / "a", **how | ({"shape": a.shape} if "shape" in how else {}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n", "line 3: 1 field"),
        ("1,2\n3,4\n5,6\n7,x\n", "line 4: 'x' is not a number"),
        ("1,2\n3,\n5,6\n", "empty cells"),
        ("0,1,2\n5,1,5\n", "--header or --no-header"),
        ("s,400.5,402\ns1,1,5\n", "--header or --no-header"),
        ("n,a,b\nx,1,2\n# of kids,3,4\n", "line 3: this could be a comment"),
        ("land,2020,2021\nfr,1,5\nde,3,2\n", "--header or --no-header"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, content, message):
    (tmp_path / "a").write_text(content)
    with pytest.raises(InputError, match=message):
        NMF(1, layout="table").fit(tmp_path / "a")


def test_a_column_in_the_names_of_folders_is_read_or_refused(tmp_path):
    for kind in ("parquet", "csv"):
        for rating in (2, 5):
            (folder := tmp_path / kind / f"rating={rating}").mkdir(parents=True)
            getattr(pl.DataFrame({"user": [rating], "item": [1]}), f"write_{kind}")(
                folder / "part-0"
            )
    assert triples(tmp_path / "parquet") == [(2, 1, 2), (5, 1, 5)]
    with pytest.raises(InputError, match="keeps the column 'rating'"):
        triples(tmp_path / "csv")


def test_unknown_cells_stay_unknown_in_further_data_and_in_a_converted_file(tmp_path):
    (table := tmp_path / "t.csv").write_text("user,10,20\n101,1,99\n102,3,0\n")
    model = ExplicitALS(1, layout="table", missing=99).fit(table)
    assert model.row_ids_.tolist() == [101, 102]
    assert model.evaluate(table, layout="table")["entries"] == 3
    convert(
        str(table), str(tmp_path / "t.h5"), AS_IT_IS | {"layout": "table", "missing": 99}, None, 1
    )
    with pytest.raises(InputError, match="empty cells"):
        NMF(1).fit(tmp_path / "t.h5")
    anndata(dense=True)(tmp_path / "a.h5ad", np.array([[1, 99], [0, 2.0]]))
    assert ExplicitALS(1, missing=99).fit(tmp_path / "a.h5ad").mean_ == 1


def test_a_converted_file_serves_every_model_as_its_input_does(tmp_path):
    (tmp_path / "a.csv").write_text(
        "from,to,weight,time\nx,1,0.1,3\n1,2,2,1\nx,1,3,2\n2,3,0,5\n3,1,1,4\n"
    )
    gridfactor(
        "convert",
        "a.csv",
        "-o",
        "a.h5",
        "--time-column",
        "time",
        "--columns",
        "0,1,2",
        cwd=tmp_path,
        ranks=2,
    )
    for model in (
        ImplicitALS(2),
        ExplicitALS(2, holdout=0.2, holdout_by="time", dtype="float64"),
        SymNMF(2),
    ):
        converted = model.fit(tmp_path / "a.h5").row_factors_
        model.set_params(columns=(0, 1, 2))
        assert_array_equal(converted, model.fit(tmp_path / "a.csv").row_factors_)


@pytest.mark.parametrize("scale", ["tfidf", "log"])
def test_scaling_is_kept_in_the_model_and_applied_to_new_rows(tmp_path, scale):
    x = power_law(40, 25)
    apply = (
        TfidfTransformer().fit(x[:30]).transform
        if scale == "tfidf"
        else scipy.sparse.csr_array.log1p
    )
    truth = NMF(3, dtype="float64").fit(apply(x[:30]))
    NMF(3, dtype="float64", scale=scale, transpose=True).fit(x[:30].T).save(tmp_path / "m.h5")
    model = load(tmp_path / "m.h5")
    assert_allclose(model.components_, truth.components_, atol=1e-6)
    assert_allclose(model.transform(x[30:].T), truth.transform(apply(x[30:])), atol=1e-6)
    assert_allclose(
        model.partial_fit(x[30:].T).row_factors_[30:], truth.transform(apply(x[30:])), atol=1e-6
    )


def test_factors_export_as_planc_writes_them(tmp_path):
    model = SVD(2).fit(power_law(5, 4))
    model.save(tmp_path / "m.h5")
    gridfactor("export", "m.h5", "--planc", "-o", "out", cwd=tmp_path)
    for name, truth in (("out_W", model.row_factors_), ("out_H", model.col_factors_)):
        assert_array_equal(np.fromfile(tmp_path / name).reshape(truth.shape, order="F"), truth)


@pytest.mark.parametrize(("size", "k"), [("2000000000 5", 2), ("3000000 5", 4096)])
def test_a_job_that_cannot_fit_is_refused_under_a_memory_cap(tmp_path, size, k):
    (tmp_path / "a.mtx").write_text(
        f"%%MatrixMarket matrix coordinate real general\n{size} 1\n1 1 1\n"
    )
    done = launch(
        "bash",
        "-c",
        f"ulimit -v 6000000; gridfactor nmf a.mtx -k {k} -o m.h5",
        cwd=tmp_path,
        status=2,
        timeout=60,
    )
    assert "needs at least" in done.stderr
    assert "which has 6.1 GB" in done.stderr


@pytest.mark.parametrize(
    ("path", "options", "shape", "entries"),
    [
        ("movielens-small/ratings.csv", {}, [610, 9724], 100_836),
        ("gowalla/train.tsv.gz", {}, [29_858, 40_981], 810_128),
        ("citeulike/test.tsv", {}, None, 149_476),
        ("filmtrust/ratings.txt", {}, [1508, 2071], 35_497 - 3),
        ("lastfm/user_artists.dat", {}, [1892, 17_632], 92_834),
        ("cora/words.tsv", {}, [2708, 1432], 49_216),
        ("bbc/bbc.mtx", {"transpose": True}, [2225, 9635], 286_774),
        ("swimmer/swim.npy", {}, [1024, 256], None),
        ("all-aml/ALL_AML_data.txt", {"layout": "table"}, [5000, 38], 190_000),
        ("single-cell/matrix.mtx.gz", {}, [507, 1107], 23_866),
        ("jester/table.csv.gz", {"layout": "table", "missing": 99}, [24_983, 100], 1_810_455),
        ("com-dblp/com-dblp.ungraph.txt.gz", None, [317_080] * 2, 2 * 1_049_866),
        ("email-eu-core/email-Eu-core.txt", None, [1005] * 2, 2 * 16_064),
    ],
)
def test_the_real_data_reads_as_it_is_described(real_data, path, options, shape, entries):
    model = (
        SymNMF(2)
        if options is None
        else (ExplicitALS if "missing" in options else ImplicitALS)(2, **options)
    )
    summary = model.set_params(max_iter=1).fit(real_data / path).summary_
    assert (summary["shape"], summary["entries"]) == (
        shape or summary["shape"],
        entries or summary["entries"],
    )
