"""A family in one file, ridge.py, is a whole model. Only the processes started here import it."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import after, launch

WITH_RIDGE = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import ridge"
A = np.random.default_rng(0).normal(size=(23, 3)) @ np.random.default_rng(1).normal(size=(3, 17))
FIT = "ridge", "a.npy", "--dtype", "float64", "--max-iter", 40, "--tol", 0, "-o", "m.h5"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)


def gridfactor(*arguments, **how):
    return launch(*after(WITH_RIDGE), *arguments, **how)


def assert_is_the_shrunk_svd(path, shrink):
    u, s, vt = np.linalg.svd(A, full_matrices=False)
    with h5py.File(path) as file:
        assert file.attrs["shrink"] == shrink
        product = file["row_factors"][()] @ file["col_factors"][()].T
    assert_allclose(product, u * np.maximum(s - shrink, 0) @ vt, atol=1e-4)


def test_it_is_fitted_by_command_and_reported_on():
    gridfactor(*FIT)
    assert_is_the_shrunk_svd("m.h5", float(f"{0.1 * np.linalg.norm(A):.3g}"))
    gridfactor("report", "m.h5", "-o", "report.html")
    assert "ridge, k = 3" in Path("report.html").read_text()


def test_it_is_fitted_from_a_toml_file_and_its_options_are_checked():
    keys = {"model": "ridge", "input": "a.npy", "output": "m.h5", "shrink": 2, "tol": 0}
    Path("job.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()))
    gridfactor("run", "job.toml")
    assert_is_the_shrunk_svd("m.h5", 2)
    assert "--shrink must be a number > 0" in gridfactor(*FIT, "--shrink", 0, status=2).stderr
    assert "--alpha does not apply to ridge" in gridfactor(*FIT, "--alpha", 1, status=2).stderr


def test_it_is_an_estimator():
    text = """
from gridfactor.estimators import estimator_for, load
model = estimator_for(ridge.Ridge)(3, shrink=2, dtype="float64", tol=0).fit("a.npy")
model.save("m.h5")
assert type(load("m.h5")) is type(model) and load("m.h5").shrink == 2
import pickle
assert (pickle.loads(pickle.dumps(model)).row_factors_ == model.row_factors_).all()
"""
    launch(sys.executable, "-c", WITH_RIDGE + text)
    assert_is_the_shrunk_svd("m.h5", 2)


def test_it_is_resumed_on_other_ranks():
    fit = *FIT, "--shrink", 2, "--checkpoint", "state"
    gridfactor(*fit, "--time-limit", 0.001, ranks=2, status=75)
    done = gridfactor(*fit, "--json", "--grid", "1x3", ranks=3)
    assert json.loads(done.stdout)["resumed_after"] == 1
    assert_is_the_shrunk_svd("m.h5", 2)


def test_it_is_planned():
    sizes = "--shape", "9000x100", "--ranks", 4, "--cores", 4
    made = json.loads(gridfactor("plan", "--model", "ridge", *sizes, "--json").stdout)
    assert (made["model"], made["grid"], made["block_bytes"]) == ("ridge", "4x1", 900_000)
