import io
import tomllib

import numpy as np
import polars as pl
import pytest
from support import gridfactor, summary

from gridfactor import NMF, ImplicitALS, SymNMF, load
from gridfactor.jobs import generate

TRICKY = ["=1+1", "@x", "<script>alert(1)</script>", "-2", 'a,"b"']


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate.ratings(None, "r.csv", 60, 40, 600, 3, 0.2)
    ImplicitALS(4).fit("r.csv").save("m.h5")
    return tmp_path


def test_stdout_json_csv_and_parquet_hold_the_librarys_table(here):
    truth = load("m.h5").recommend(n=3)
    gridfactor("recommend", "m.h5", "-n", 3, "-o", "t.parquet", ranks=4)
    assert pl.read_parquet("t.parquet").equals(truth)
    printed = gridfactor("recommend", "m.h5", "-n", 3, ranks=2).stdout
    assert pl.read_csv(io.StringIO(printed), schema=truth.schema).equals(truth)
    rows = summary("recommend", "m.h5", "-n", 3, "--user", 1, 0)["rows"]
    assert [row["item"] for row in rows] == [*truth["item"][3:6], *truth["item"][:3]]
    assert sorted(path.name for path in here.iterdir()) == ["m.h5", "r.csv", "t.parquet"]


def test_ids_and_titles_stay_text_in_a_spreadsheet_and_in_the_page(here):
    edges = pl.DataFrame({"source": TRICKY, "target": np.roll(TRICKY, 1)})
    edges.write_csv("<b>.csv")
    SymNMF(2).fit("<b>.csv").save("g.h5")
    gridfactor("clusters", "g.h5", "-o", "c.csv")
    assert set(pl.read_csv("c.csv")["id"]) == {"'=1+1", "'@x", *TRICKY[2:]}
    gridfactor("report", "g.h5", "-o", "g.html", "--graph", "<b>.csv")
    load("m.h5").report("m.html", names=dict.fromkeys(range(40), TRICKY[2]))
    for page, pictures in ((here / "g.html", 4), (here / "m.html", 3)):
        text = page.read_text()
        assert "&lt;script&gt;" in text
        assert "<script" not in text and "<b>" not in text and "http" not in text.split("base64")[0]
        assert text.count("src=") == text.count('src="data:image/png;base64,') == pictures


def test_an_update_may_replace_its_own_model(here):
    (here / "new.csv").write_text("user,item,rating\n100,1,5\n100,77,4\n")
    truth = load("m.h5").partial_fit("new.csv")
    done = summary("update", "m.h5", "new.csv", "-o", "m.h5", ranks=2)
    assert (done["shape"], done["entries"]) == ([61, 41], 602)
    np.testing.assert_allclose(load("m.h5").row_factors_, truth.row_factors_, atol=1e-5)


def test_the_tuned_config_runs(here):
    found = summary(
        "tune",
        "als",
        "r.csv",
        "-k",
        "2,4",
        "--reg",
        "1,9",
        "--alpha",
        2,
        "--max-iter",
        4,
        "-o",
        "best.toml",
        ranks=2,
    )
    assert len(found["trials"]) == 4
    assert found["score"] == max(trial["score"] for trial in found["trials"])
    used = summary("run", "best.toml")["options"]
    for name in ("k", "reg", "alpha", "max_iter"):
        assert used[name] == found[name] == tomllib.loads((here / "best.toml").read_text())[name]


@pytest.mark.parametrize(
    ("arguments", "ranks", "message"),
    [
        ("similar m.h5 --item 999", 2, "the model has no item '999'"),
        ("recommend n.h5", 1, "recommend needs a recommender, and this model is nmf"),
        ("topics m.h5", 1, "needs nonnegative factors"),
        ("recommend m.h5 -o m.h5", 1, "it is also the input"),
        ("recommend m.h5 -o t.xlsx", 1, "name it .csv"),
        ("report n.h5 -o p.html --image-shape 3x3", 2, "9 pixels, and a part has 40"),
    ],
)
def test_what_cannot_be_done_gets_one_message(here, arguments, ranks, message):
    NMF(2).fit("r.csv").save("n.h5")
    errors = gridfactor(*arguments.split(), ranks=ranks, status=2).stderr
    assert errors.count("error") == 1
    assert message in errors
