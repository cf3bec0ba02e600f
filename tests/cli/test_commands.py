import json
import os
import pty
import subprocess

import numpy as np
import pytest
from support import ENV, after, gridfactor, launch, summary

from gridfactor import ExplicitALS, load

RATINGS = "user,item,rating\n" + "".join(
    f"u{i},{i * j % 11},{1 + (i + j) % 5}\n" for i in range(20) for j in range(6)
)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.csv").write_text(RATINGS)
    return tmp_path


def script(text, *arguments, **how):
    return launch(*after(text), *arguments, **how)


def test_flags_toml_and_library_give_one_model(here):
    (here / "job.toml").write_text(
        'model = "als"\ninput = "r.csv"\noutput = "b.h5"\n'
        'feedback = "explicit"\nk = 9\nmax-iter = 4\nbiases = false'
    )
    flags = "--feedback", "explicit", "-k", 3, "--max-iter", 4, "--no-biases"
    done = gridfactor("als", "r.csv", "-o", "a.h5", *flags, "--json", "--grid", "2x2", ranks=4)
    assert done.stderr.count("iteration 2/4") == 1
    assert json.loads(done.stdout)["grid"] == summary("info", "a.h5")["grid"] == "2x2"
    assert "holds the training entries" in gridfactor("run", "job.toml", "-k", 3).stdout
    truth = ExplicitALS(3, max_iter=4, biases=False).fit("r.csv")
    for name in ("a.h5", "b.h5"):
        np.testing.assert_allclose(load(name).row_factors_, truth.row_factors_, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "ranks", "message"),
    [
        ("als gone.csv -o m.h5", 3, "cannot read gone.csv: no such file"),
        ("als bad.csv -o m.h5", 4, "bad.csv, line 122: the value is NaN"),
        ("nmf bad.npy -o m.h5", 4, "bad.npy, row 8, column 2: the value -1 is negative"),
        ("symnmf bad.npy -o m.h5", 2, "must be square"),
        ("als r.csv -o m.h5 --grid 2x2", 3, "a 2x2 grid needs 4 ranks, but there are 3"),
        ("als gone.csv -o no/m.h5", 2, "cannot write no/m.h5"),
        ("als r.csv -o m.h5 --nonsense", 3, "--nonsense"),
        ("als r.csv -o r.csv", 1, "it is also the input"),
        ("als r.csv -o .", 1, "it is a folder"),
        ("als r.csv -o m.h5 -k 0", 1, "-k must be an integer from 1"),
        ("als r.csv -o m.h5 --min-value 99", 1, "no entries to factorise"),
        ("nmf r.csv -o m.h5 --alpha 1", 1, "--alpha does not apply to NMF"),
        ("als r.csv -o m.h5 --feedback explicit --alpha 1", 1, "does not apply to explicit ALS"),
        ("run bad.toml", 2, "unknown option 'max_itr'; did you mean 'max_iter'?"),
        ("run r.csv", 1, "not valid TOML"),
        ("info r.csv", 1, "not a gridfactor model"),
    ],
)
def test_bad_input_gets_one_message_and_touches_nothing(here, arguments, ranks, message):
    (here / "bad.csv").write_text(RATINGS + "u1,1,nan\n")
    np.save("bad.npy", 1 - 2.0 * (np.arange(27).reshape(9, 3) == 26))
    (here / "bad.toml").write_text('model = "nmf"\ninput = "r.csv"\noutput = "m.h5"\nmax_itr = 3')
    (here / "m.h5").write_text("old")
    before = {path: path.read_bytes() for path in here.iterdir()}
    done = gridfactor(*arguments.split(), ranks=ranks, status=2)
    errors = [line for line in done.stderr.splitlines() if "compiling" not in line]
    assert len(errors) == 1
    assert message in errors[0]
    assert done.stdout == ""
    assert {path: path.read_bytes() for path in here.iterdir()} == before


def test_one_process_needs_neither_mpi_nor_scikit_learn(here):
    script(
        "import sys; sys.modules.update(mpi4py=None, sklearn=None)",
        "nmf",
        "r.csv",
        "-k",
        3,
        "-o",
        "m.h5",
    )
    assert load("m.h5").components_.shape == (3, 11)


def test_help_has_examples_and_loads_nothing_heavy():
    for command in ("", "als", "nmf", "symnmf", "run", "info", "generate", "generate graph"):
        done = script("import sys; sys.modules.update(numpy=None)", *command.split(), "--help")
        assert f"gridfactor {command}" in done.stdout.split("Example")[1] or command == "run"


def test_a_terminal_gets_a_bar(here):
    ours, theirs = pty.openpty()
    command = ["gridfactor", "als", "r.csv", "-k", "3", "-o", "m.h5", "--tol", "0"]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env=ENV, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "####]  15/15" in shown
    assert "iteration" not in shown
