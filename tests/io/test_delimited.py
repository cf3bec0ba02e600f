import csv
import gzip
import io

import numpy as np
import pytest
from support import on_root, triples

from gridfactor import InputError

CLEAN = [(1, 10, 4.5), (2, 10, 3.0), (2, 11, 1.0)]


def packed(content):
    # These bytes end up in the names of tests, on which pytest's workers must agree: so no date.
    return gzip.compress(content, mtime=0)


def read(tmp_path, content, **choices):
    (tmp_path / "in.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return triples(tmp_path / "in.txt", **choices)


@pytest.mark.parametrize(
    "content",
    [
        "1,10,4.5\n2,10,3\n2,11,1\n",
        "1\t10\t4.5\r\n2\t10\t3\r\n2\t11\t1",
        "1 10 4.5\r2 10 3\r2 11 1\r",
        "  1   10\t4.5 \n2 10 3\n\n2 11 1\n\n",
        "1::10::4.5::978300760\n2::10::3::978300760\n2::11::1::978300760\n",
        "\ufeff1,10,4.5\n2,10,3\n2,11,1\n",
        "\ufeffa,b,c\n1,10,4.5\n2,10,3\n2,11,1\n",
        "user;item;rating\n1;10;4,5\n2;10;3\n;;\n2;11;1\n",
        "user, item, rating\n1, 10, 4.5 \n 2 , 10, 3\n2, 11, 1\n",
        '"user","item","rating"\n"1","10","4.5"\n"2","10","3"\n"2","11","1"\n',
        "# a, b\n%more\n1,10,4.5\n# in, the, middle\n2,10,3\n2,11,1\n",
        "Ratings for May\n\nuser,item,rating\n1,10,4.5\n2,10,3\n2,11,1\n",
        "Details,,Values\nuser,item,rating\n1.0,10.0,4.5\n2.0,10.0,3\n2.0,11.0,1\n",
        "A report\t\t\t\n\n1\t10\t4.5\t\n2\t10\t3\t\n2\t11\t1\t\n",
        ",user,item,rating\n0,1,10,4.5\n1,2,10,3\n2,2,11,1\n",
        '"user" "item" "rating"\n"1" 1 10 4.5\n"2" 2 10 3\n"3" 2 11 1\n',
        "timestamp,movieId,rating,userId\n964982703,10,4.5,1\n964982703,10,3,2\n964982703,11,1,2\n",
        'user,item,rating,note\n1,10,4.5,"a,\nb"\n2,10,3,5" disk\n2,11,1,\n',
        b"user,item,rating,title\n1,10,4.5,Am\xe9lie\n2,10,3,x\n2,11,1,y\n",
        packed(b"1,10,4.5\n2,10,3\n") + packed(b"2,11,1\n"),
    ],
)
def test_ordinary_files_read_as_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == CLEAN


@pytest.mark.parametrize(
    ("content", "entries"),
    [
        ("007,NA\n7,null\n", [("007", "NA", 1), ("7", "null", 1)]),
        ("1,12345678901234567890\n-2,5\n", [(1, "12345678901234567890", 1), (-2, "5", 1)]),
        ("source target\nann bob\nbob cy\n", [("ann", "bob", 1), ("bob", "cy", 1)]),
        ("ann,bob\nann,cy\n", [("ann", "bob", 1), ("ann", "cy", 1)]),
        ("u1,i1\nu2,i2\n", [("u1", "i1", 1), ("u2", "i2", 1)]),
        ("#tag,1,2\nuser,2,3\n", [("#tag", 1, 2), ("user", 2, 3)]),
        ("user,item,timestamp\n1,2,964982703\n", [(1, 2, 1)]),
        ('1\t"Weird Al" Y\t2\n2\t"Heroes\t3\n', [(1, '"Weird Al" Y', 2), (2, '"Heroes', 3)]),
        ("ann,game\nbo,dog\nann,cat\n", [("ann", "game", 1), ("bo", "dog", 1), ("ann", "cat", 1)]),
        ("user,item\n1,2\nuser,item\n3,4\n", [(1, 2, 1), (3, 4, 1)]),
        ("std::vec,1,3\nstd::map,2,4\n", [("std::vec", 1, 3), ("std::map", 2, 4)]),
        ("u1,Time Bandits\nu1,Alien\n", [("u1", "Time Bandits", 1), ("u1", "Alien", 1)]),
        ("candidate,job,rating\nann,7,3\n", [("ann", 7, 3)]),
        ("id,source,target\n1,5,6\n", [(5, 6, 1)]),
        ("order_id,user_id,sku,quantity\n1,5,6,2\n", [(5, 6, 2)]),
        ("ann,034545104X\nbo,0155061224\n", [("ann", "034545104X", 1), ("bo", "0155061224", 1)]),
        ("Zoë,a b,2\n", [("Zoë", "a b", 2)]),
    ],
)
def test_ids_stay_as_typed_and_no_first_row_is_lost(tmp_path, content, entries):
    assert read(tmp_path, content) == entries


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "ann,bob\ncy,dee\n", header=True) == [("cy", "dee", 1)]
    assert len(read(tmp_path, "ann,bob\ncy,dee\n", header=False)) == 2
    assert read(tmp_path, "a,b,c,d\n1,2,3,4\n", columns=["d", "0", "b"]) == [(4, 1, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,rating\n", "is empty"),
        ("1\n2\n", "no line has two fields"),
        ("1,2,3\n1,3,x\n2,2,2\n", "line 2: 'x' is not a number"),
        ("1,2,x\n1,3,3\n2,2,2\n", "line 1: 'x' is not a number"),
        ("1,2\n1,3,3\n2,2,2\n", "line 1: 2 field"),
        ("1,2,3,x\n1,3,3,y\n\n2,2,99\n", "line 4: 3 field"),
        ("1,2,3\n1,3,3\n2,2,2,2\n", "line 3: 4 field"),
        ("1,2,3\n1,3,3\n2,2,\n", "line 3: the value is missing"),
        ("1,2,3\n1,3,3\n2, ,1\n", "line 3: an id is missing"),
        ("u,i,r\n1,2,3\n1,3,nan\n", "line 3: the value is NaN"),
        ("1,2,3\n1,3,-inf\n", "line 2: the value is infinite"),
        ("1,2,3\n1,3,-1\n", "line 2: the value -1 is negative"),
        ('1,2,3\n1,3,3\n2,"b,1\n3,3,3\n', "line 3: a quote"),
        ("1;2;3,5\n1;3;1.234\n", "line 2: the point in '1.234'"),
        ("1;2;3\n1;3;1,234\n", "line 2: the comma in '1,234'"),
        (b"1,2,3\n1,\xe9,3\n", "line 2: the text is not UTF-8"),
        ("1,2,3\n".encode("utf-16"), "not UTF-8"),
        ("ann,bob\ncy,dee\n", "--header or --no-header"),
        ("1,2,964982703\n1,3,964982704\n", "looks like a timestamp"),
        ("1,2,3,4,5,6,7,8,9,10\n" * 3, "if it is a dense table"),
        ("5,3,0,1\n4,0,5,4\n", "if it is a dense table"),
        ("2024-01-01,apple,3\n2024-01-02,pear,1\n", "which two columns"),
        ("id,user_id,post_id,rating\n1,2,3,4\n", "which two columns"),
        ("ann,tea,\nbo,rum,2\ncy,milk,3\n", "line 1: the value is missing"),
        ("u1,i1\n\nu2,i2,2\nu3,i3,3\n", "line 1: 2 field"),
        ("1,2,1234567890.5\n4,5,1234567891.25\n", "looks like a timestamp"),
        ("1,2,20200101\n4,5,20200102\n", "looks like a timestamp"),
        ("0,50,7,1\n1,60,8,2\n2,70,9,3\n", "data frame's index"),
        ("item,rating\n1,2\n", "one column of ids"),
        ("1\ta\t1\n" * 4 + '6\t"Heroes\t2\n7\tb\t3\n8\t12"\t4\n', "line 5: a stray quote"),
        ("0.5,1.5,2\n0.1,0.7,3\n", "fractions"),
        ("a,b,c,d\n1,2,3,4\n", "could each be the value"),
        (packed(b"1,2,3\n" * 9000)[:-9], "cannot read"),
        ("1,2,3\n" * 2000 + "x" * 2_000_000, "line 2001"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path, content, nonnegative=True)
    assert "in.txt" in str(raised.value)


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(6))
def test_random_files_read_back_in_order_wherever_chunks_are_cut(
    comm, shared_path, seed, monkeypatch
):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("gridfactor.io.text.records.CHUNK", [11, 97, 1 << 20][seed % 3])
    words = ["a", "b,c", 'say "hi"', "two\nlines", "é", "x\n" * 20 + "y", "007"]
    entries = [
        (int(rng.integers(9)), str(rng.choice(words)), rng.integers(1, 9) / 2) for _ in range(40)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=",\t"[seed % 2]).writerows([("user", "item", "rating"), *entries])
    content = text.getvalue().encode()
    on_root(comm, (shared_path / "f").write_bytes, packed(content) if seed > 3 else content)
    assert triples(shared_path / "f", comm) == entries


@pytest.mark.mpi
def test_all_ranks_agree_on_text_ids_and_on_the_first_fault(comm, shared_path):
    lines = [f"{i},{i},1\n" for i in range(3000)]
    on_root(comm, (shared_path / "f").write_text, "".join(lines) + "x,1,1\n")
    assert triples(shared_path / "f", comm)[5] == ("5", 5, 1)
    lines[1700] = lines[2900] = "1,1,nan\n"
    on_root(comm, (shared_path / "f").write_text, "".join(lines))
    with pytest.raises(InputError, match="line 1701: the value is NaN"):
        triples(shared_path / "f", comm)
