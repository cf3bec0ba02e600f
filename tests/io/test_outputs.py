"""No output replaces an input, or another writer's work."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from support import gridfactor, launch, power_law

from gridfactor import NMF, ExplicitALS, ImplicitALS, InputError, OutputError, Stopped, load
from gridfactor.families import configure
from gridfactor.io import outputs
from gridfactor.jobs.fit import Watchers, fit

X = power_law(30, 20)
ENTRIES = "user,item,rating\n1,1,5\n1,2,3\n2,1,4\n3,3,1\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outputs, "LEASE", 0.3)
    os.mkdir("parts")
    Path("parts/a.csv").write_text(ENTRIES)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def new_user(user):
    return pl.DataFrame({"user": [user], "item": [1], "rating": [5]})


def test_updates_at_once_are_all_kept():
    ImplicitALS(2).fit("parts/a.csv").save("m.h5")

    def update(user):
        new_user(user).write_csv(f"{user}.csv")
        gridfactor("update", "m.h5", f"{user}.csv", "-o", "m.h5")

    update(7)  # compiles, which takes longer than a writer waits
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(update, (8, 9, 10)))
    assert load("m.h5").row_ids_.tolist() == [1, 2, 3, 7, 8, 9, 10]
    assert not list(Path().glob(".*"))


def test_the_later_of_two_updates_in_python_is_refused():
    ImplicitALS(2).fit("parts/a.csv").save("m.h5")
    one, other = load("m.h5"), load("m.h5")
    one.partial_fit(new_user(7)).save("m.h5")
    one.partial_fit(new_user(8)).save("m.h5")
    with pytest.raises(InputError, match="replaced since it was loaded"):
        other.partial_fit(new_user(9)).save("m.h5")
    assert load("m.h5").row_ids_.tolist() == [1, 2, 3, 7, 8]
    other.save("other.h5")
    other.save("third.h5")
    one.save("third.h5")
    other.row_factors_ *= 2
    with pytest.raises(InputError, match="replaced since"):
        other.save("third.h5")


def test_a_checkpoint_that_a_running_fit_has_is_refused_to_another():
    def second_fit(_summary):
        with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="is at work on it"):
            pool.submit(ImplicitALS(2, random_state=1, checkpoint="c").fit, X).result()

    options = configure("als", {"k": 2, "checkpoint": "c", "time_limit": 0.001})
    with pytest.raises(Stopped):
        fit(options, X, watchers=Watchers(on_ready=second_fit))
    assert ImplicitALS(2, checkpoint="c").fit(X).summary_["resumed_after"] == 1


def test_saving_leaves_a_checkpoint_that_is_another_fits_by_now():
    done = ImplicitALS(2, checkpoint="c").fit(X)
    with pytest.raises(Stopped):
        ImplicitALS(3, checkpoint="c", time_limit=0.001).fit(X)
    done.save("m.h5")
    assert os.path.exists("c")


def test_the_claim_of_a_dead_writer_on_another_host_lapses():
    die = f"""
import os, socket
socket.gethostname = lambda: "elsewhere"
from gridfactor.io import outputs
outputs.LEASE = {outputs.LEASE}
with outputs.claiming("m.h5"):
    os._exit(0)
"""
    launch("python", "-c", die)
    assert "elsewhere" in Path(".m.h5.lock").read_text()
    with outputs.replacing("m.h5") as temporary:
        temporary.write_text("new")
    assert Path("m.h5").read_text() == "new"


def test_a_claim_that_was_never_signed_lapses():
    Path(".out.lock").touch()
    with outputs.replacing("out") as temporary:
        temporary.write_text("new")
    assert sorted(os.listdir()) == ["out", "parts"]


def test_long_names_that_begin_alike_are_claimed_apart():
    with outputs.replacing("é" * 120 + ".h5"), outputs.replacing("é" * 120 + ".ck"):
        assert len(list(Path().glob(".*.lock"))) == 2


@pytest.mark.parametrize("log", ["2>/dev/full", "2>&-", "2>&1 >/dev/null | true"])
def test_a_log_that_cannot_be_written_loses_no_fit(log):
    launch("bash", "-o", "pipefail", "-c", f"gridfactor als parts/a.csv -k 2 -o m.h5 {log}")
    assert load("m.h5").n_components == 2


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_writer_whose_claim_has_lapsed_goes_on_unless_it_was_overtaken(overtaken):
    def write(text):
        with outputs.replacing("out") as temporary:
            temporary.write_text(text)

    with outputs.claiming("out"):
        os.unlink(".out.lock")
        if overtaken:
            (other := threading.Thread(target=write, args=["theirs"])).start()
            other.join()
            with pytest.raises(OutputError, match="taken it over"):
                write("ours")
        else:
            write("ours")
    assert Path("out").read_text() == ("theirs" if overtaken else "ours")


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("parts/*.csv", "parts/a.csv"),
        ("parts/*.csv", "parts/new.csv"),
        ("parts", "parts/new.h5"),
        ("linked", "parts/a.csv"),
        ("block", "block0_1"),
        ("tensor.bin", "tensor.info"),
    ],
)
def test_an_output_that_belongs_to_an_input_is_refused(source, output):
    os.mkdir("linked")
    os.symlink("../parts/a.csv", "linked/b.csv")
    for name in ("block0_0", "block0_1", "tensor.bin", "tensor.info"):
        Path(name).write_text("1")
    with pytest.raises(InputError, match="the input"):
        outputs.check_writable(output, [source])
    outputs.check_writable("m.h5", [source])


@pytest.mark.parametrize(
    "command",
    [
        "als parts/*.csv -o parts/a.csv",
        "als parts/*.csv -o m.h5 --checkpoint parts/a.csv",
        "predict x_W parts/*.csv -o parts/a.csv",
        "update x_W parts/*.csv -o parts/a.csv",
        "convert parts/*.csv -o parts/a.csv",
        "export x_W --planc -o x",
        "export f.biases.npy -o f.npy",
    ],
)
def test_no_command_writes_over_what_it_reads(command):
    ImplicitALS(2).fit("parts/a.csv").save("x_W")
    shutil.copy("x_W", "f.biases.npy")
    before = contents()
    assert "also the input" in gridfactor(*command.split(), status=2).stderr
    assert contents() == before


def test_no_method_writes_over_what_was_read():
    model = ImplicitALS(2).fit("parts/a.csv")
    model.save("m.csv")
    Path("names.txt").write_text("a\nb\nc\n")
    before = contents()
    for write in (
        lambda: model.save("parts/a.csv"),
        lambda: model.export("parts/a.csv"),
        lambda: load("m.csv").export("m.csv"),
        lambda: model.report("names.txt", names="names.txt"),
    ):
        with pytest.raises(InputError, match="also the input"):
            write()
    assert contents() == before


def test_an_export_leaves_no_file_of_an_earlier_one():
    users = [f"u{i}" for i in range(2000)] + ["x" * 2000]
    ratings = pl.DataFrame({"user": users, "item": np.arange(2001) % 5, "rating": 1})
    ExplicitALS(2, max_iter=1).fit(ratings).export("f.npy")
    assert sorted(map(str, Path().glob("f.*"))) == ["f.biases.npy", "f.ids.json", "f.npy"]
    assert json.loads(Path("f.ids.json").read_text()) == sorted(users)
    ImplicitALS(2, max_iter=1).fit(ratings[:3]).export("f.npy")
    assert sorted(map(str, Path().glob("f.*"))) == ["f.ids.npy", "f.npy"]
    assert np.load("f.ids.npy").tolist() == ["u0", "u1", "u2"]


def test_a_side_is_refused_where_both_are_written():
    done = gridfactor("export", "m.h5", "--planc", "--side", "rows", "-o", "x", status=2)
    assert "--side does not apply" in done.stderr


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("locking", [None, True, False, "best-effort"])
def test_a_file_that_the_user_has_open_is_read_and_stays_open(mode, locking):
    with h5py.File("x.h5", "w") as file:
        file["x"] = X.toarray()
    with h5py.File("x.h5", mode, locking=locking) as file:
        assert np.array_equal(
            NMF(2).fit("x.h5").row_factors_, NMF(2).fit(file["x"][()]).row_factors_
        )
        assert file["x"][0, 0] == X[0, 0]
