"""Where a file could be two things it is refused, and ids mean the same in every file."""

import bz2
import io
import lzma
import uuid
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from support import gridfactor, triples

from gridfactor import NMF, NTF, ImplicitALS, InputError
from gridfactor.io.text import columns

GENES = "".join(f'"g{i}",{40 + i % 7},{50 + i % 5},{i + 1}\n' for i in range(20))


@pytest.fixture
def read(tmp_path):
    def read(content, **choices):
        (tmp_path / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
        return triples(tmp_path / "in", **choices)

    return read


AMBIGUOUS = {
    "table from R": ('"","s1","s2","s3"\n' + GENES, {}, {"layout": "table"}, ("g0", "s1", 40)),
    "table of two samples": (
        "gene,ctrl,treated\n" + "".join(f"g{i},{i % 3 + 1},{i % 4}\n" for i in range(20)),
        {},
        {"layout": "table"},
        ("g0", "ctrl", 1),
    ),
    "three indices and a value": (
        "".join(f"{i % 9 + 1} {i % 11 + 1} {1000 + 37 * i} {i % 5 + 1}.0\n" for i in range(60)),
        {},
        {"columns": (0, 1, 3)},
        (1, 1, 1),
    ),
    "dates as ids": (
        "item,rating,date\n5,3,2020-01-01\n6,4,2020-01-02\n",
        {},
        {"columns": ("date", "item", "rating")},
        ("2020-01-01", 5, 3),
    ),
    "emptied values": ("1,2,\n1,3,\n2,2,\n", {}, {"columns": (0, 1)}, (1, 2, 1)),
    "sizes first": ("2 3 3\n1 1 5\n1 3 4\n2 2 1\n", {}, {"header": True}, (1, 1, 5)),
    "vertices and edges first": ("4 3\n1 2\n2 3\n3 4\n", {}, {"header": True}, (1, 2, 1)),
    "dense for PLANC": (
        "1 0 2\n0 1 1\n",
        {"layout": "planc", "shape": (2, 3)},
        {"layout": "table"},
        (0, 0, 1),
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_what_could_be_two_things_is_refused_with_the_option_that_settles_it(read, name):
    content, given, option, first = AMBIGUOUS[name]
    with pytest.raises(InputError, match=f"--{next(iter(option))}"):
        read(content, **given)
    assert read(content, **option)[0] == first


@pytest.mark.parametrize(
    "content",
    [
        "user,item\nann,p\nbo,q\n# 1 fan,p\ncy,p\n",
        "user,item\n% off,q\nann,p\n",
        "# 1 fan,p\nu1,p\nu2,p\n",
    ],
)
def test_a_comment_that_could_be_an_entry_is_refused(read, content):
    with pytest.raises(InputError, match="could be a comment or an entry"):
        read(content)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("data/ratings.csv", content)
        file.writestr("__MACOSX/data/._ratings.csv", "x")
    return buffer.getvalue()


PLAIN = b"1,10,4.5\n2,10,3\n2,11,1\n"
ORDINARY = {
    "bz2": (bz2.compress(PLAIN), {}),
    "xz": (lzma.compress(PLAIN), {}),
    "zip": (zipped(PLAIN), {}),
    "mixed line ends": ("1,10,4.5\r2,10,3\r\n2,11,1\n", {}),
    "odd quote in a comment": ('1,10,4.5\n# a, "b\n2,10,"3"\n2,11,1\n', {}),
    "pattern with values": (
        "%%MatrixMarket matrix coordinate pattern general\n3 12 3\n2 11 4.5\n3 11 3\n3 12 1\n",
        {},
    ),
    "mtx for PLANC": (
        "%%MatrixMarket matrix coordinate real general\n3 12 3\n2 11 4.5\n3 11 3\n3 12 1\n",
        {"layout": "planc", "shape": (3, 12)},
    ),
    "float indices": ("1.0e+00 1.0e+01 4.5\n2.0 10.0 3\n2.0 11.0 1\n", {"layout": "planc"}),
    "totals": (",10,11,Total\n1,4.5,0,4.5\n2,3,1,4\nTotal,7.5,1,8.5\n", {"layout": "table"}),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_is_read(read, name):
    content, choices = ORDINARY[name]
    assert read(content, **choices) == [(1, 10, 4.5), (2, 10, 3), (2, 11, 1)]


def test_a_last_row_that_is_no_total_is_data(read):
    assert read(",a,b\nsome,1,2\nnone,2,2\ntotal,9,1\n", layout="table")[-1] == ("total", "b", 1)


def test_the_margins_of_a_crosstab_are_left_out():
    table = pd.crosstab(
        pd.Series([1, 1, 2], name="u"), pd.Series([7, 8, 7], name="i"), margins=True
    )
    assert triples(table) == [(1, 7, 1), (1, 8, 1), (2, 7, 1)]


@pytest.mark.parametrize("before", [0, 3000])
def test_backslashes_escape_quotes_wherever_they_first_come(read, before):
    lines = '"1";"a1";"5"\n' * before + '"2";"\\"b;2\\"";"3"\n"2";"c\\\\";"4"\n"3";"a1";"4"\n'
    assert read(lines)[before:] == [(2, '"b;2"', 3), (2, "c\\", 4), (3, "a1", 4)]


def test_a_backslash_before_a_closing_quote_is_text(read):
    assert read('1,"C:\\dir\\",3\n2,"a",4\n')[0] == (1, "C:\\dir\\", 3)


@pytest.mark.parametrize("seed", range(3))
def test_numbers_are_rounded_as_python_rounds_them(read, seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=400) * 10.0 ** rng.integers(-20, 20, 400)).tolist()
    forms = rng.choice(["{!r}", "{:.18e}", "{:.3f}", "{:+.15g}", "{:.0f}", "{:.25f}"], 400)
    texts = [form.format(value) for form, value in zip(forms, values, strict=True)]
    found = read("".join(f"1,2,{text}\n" for text in texts), columns=(0, 1, 2))
    assert [value for *_, value in found] == list(map(float, texts))


@pytest.mark.parametrize("seed", range(3))
def test_ids_are_sorted_as_python_sorts_them(seed):
    rng = np.random.default_rng(seed)
    words = [
        "x" * rng.integers(20) + "".join(rng.choice(list("abé😀"), rng.integers(1, 9)))
        for _ in range(3000)
    ]
    numbers = rng.integers(-(2**62), 2**62, 3000) >> rng.integers(0, 62, 3000)
    frame = pl.DataFrame({"user": words, "item": numbers})
    assert triples(frame) == [(*row, 1) for row in frame.rows()]
    model = ImplicitALS(1, max_iter=1).fit(frame)
    assert model.row_ids_.tolist() == sorted(set(words))
    assert model.col_ids_.tolist() == sorted(set(numbers.tolist()))


def test_integers_as_r_writes_them_are_integers(read):
    assert read("user,item\n99999,1\n1e+05,2\n") == [(99999, 1, 1), (100000, 2, 1)]


def test_a_later_file_is_read_in_the_models_id_type(tmp_path):
    (tmp_path / "a.csv").write_text("user,item\n1,1.0\n1,2.0\n2,v4\n2,1\n")
    (tmp_path / "b.csv").write_text("user,item\n1.0,1.0\n2.0,2.0\n")
    scores = ImplicitALS(2).fit(tmp_path / "a.csv").predict(tmp_path / "b.csv")
    assert scores.drop("score").rows() == [(1, "1.0"), (2, "2.0")]


def test_our_own_tables_read_back_as_the_same_ids(tmp_path):
    users = ["@name", "+4915", "=x", "'=x", "# 1 fan", "-3", "o'neil", "'plain"]
    model = ImplicitALS(2).fit(pl.DataFrame({"user": users, "item": range(8)}))
    model.save(tmp_path / "m.h5")
    gridfactor("recommend", "m.h5", "-n", 1, "-o", "out.csv", cwd=tmp_path)
    assert [user for user, *_ in triples(tmp_path / "out.csv")] == sorted(users)
    assert model.predict(tmp_path / "out.csv")["user"].to_list() == sorted(users)
    assert model.recommend(tmp_path / "out.csv", 1)["user"].to_list() == sorted(users)


def test_ids_with_apostrophes_that_we_did_not_write_stay(read):
    assert read("user,item\n=x,1\n'=x,2\n") == [("=x", 1, 1), ("'=x", 2, 1)]


def test_bytes_and_uuids_are_text(tmp_path):
    key = uuid.UUID(int=2**127 + 1)
    frame = pd.DataFrame({"user": [key], "item": [b"u1"], "rating": [5]})
    frame.to_parquet(tmp_path / "a.parquet")
    for given in (frame, tmp_path / "a.parquet", pa.table(frame)):
        assert triples(given) == [(str(key), "u1", 5)]


def test_a_null_in_the_name_of_a_folder_is_a_missing_id(tmp_path):
    for user in ("7", "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"user={user}").mkdir()
        pl.DataFrame({"item": [1]}).write_parquet(tmp_path / f"user={user}" / "part-0")
    with pytest.raises(InputError, match="an id is missing"):
        triples(tmp_path)


def test_a_frame_that_could_be_either_is_refused():
    table = pd.DataFrame(np.arange(9).reshape(3, 3), list("xyz"), list("abc"))
    with pytest.raises(InputError, match="layout='table'"):
        ImplicitALS(2).fit(table)
    assert ImplicitALS(2, layout="table").fit(table).row_ids_.tolist() == list("xyz")
    with pytest.raises(InputError, match="seems to list entries"):
        NMF(1).fit(pl.DataFrame({"user": [1, 2], "item": [3, 4], "rating": [5, 5]}))


@pytest.mark.parametrize("width", [900, 100_000])
def test_a_wide_table_is_refused_after_a_look_at_each_cell_or_fewer(read, width, monkeypatch):
    looks = []
    monkeypatch.setattr(columns, "as_number", lambda text: looks.append(text) or 1.0)
    with pytest.raises(InputError, match="--layout table"):
        read("".join(f"p{i}\t" + "\t".join("1" * width) + "\n" for i in range(20)))
    assert len(looks) < 2 * 20 * 900


def test_names_are_read_in_any_encoding_and_packing(tmp_path):
    model = ImplicitALS(2).fit(pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2]}))
    model.save(tmp_path / "m.h5")
    (tmp_path / "names").write_bytes(zstd.compress("1|Café|0\n2|Two|1\n".encode("latin-1")))
    ask = "similar", "m.h5", "--item", 2, "--names", "names"
    assert "give its --encoding" in gridfactor(*ask, cwd=tmp_path, status=2).stderr
    assert "Café" in gridfactor(*ask, "--encoding", "latin-1", cwd=tmp_path).stdout
    assert model.recommend(2, names=tmp_path / "names", encoding="latin-1")["title"][0] == "Café"


def test_advice_leads_somewhere():
    cube = np.ones((2, 3, 4))
    with pytest.raises(InputError, match="chosen with start"):
        NMF(1, init="nndsvd").fit(cube[0])
    with pytest.raises(InputError, match=r"toarray\(\)"):
        NTF(1).fit(sparse := scipy.sparse.coo_array(cube))
    assert NTF(1).fit(sparse.toarray()).relative_error_ < 1e-3
    cube[0, 0, 0] = -0.01
    with pytest.raises(InputError, match="clip them to 0"):
        NTF(1).fit(cube)
