"""Files that releases have written still open. Never rewrite those in stored/."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_model import fit, input_for
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import triples

from gridfactor import NMF, NTF, SVD, ExplicitALS, HierNMF, ImplicitALS, JointNMF, SymNMF, load

STORED = Path(__file__).parent / "stored"
ENTRIES = [("ann", 7, 5.0), ("ann", 9, 2.0), ("bo", 7, 4.0), ("cy", 8, 1.5)]
TABLE = pd.DataFrame([[1, 2, 3], [4, 1, 1]], ["z", "y"], ["c", "a", "b"])
RESUMED = {
    "implicit": ImplicitALS(),
    "explicit": ExplicitALS(solver="cholesky"),
    "nmf": NMF(),
    "kl": NMF(loss="kl", reg=0.1),
    "masked": NMF(masked=True, l1=0.1),
    "compressed": NMF(sketch="compress"),
    "svd": SVD(),
    "symnmf": SymNMF(),
    "gauss-newton": SymNMF(solver="gauss-newton"),
    "sampled": SymNMF(sketch="sample"),
    "joint": JointNMF(restarts=2),
    "tree": HierNMF(),
    "ntf": NTF(reg=0.01),
}


def test_a_converted_matrix_of_version_1():
    assert triples(STORED / "matrix-1.h5") == ENTRIES


def test_a_model_of_version_1():
    """Explicit ALS of ENTRIES, with so small a penalty that it gives them back."""
    model, (users, items, ratings) = load(STORED / "model-1.h5"), zip(*ENTRIES, strict=True)
    assert_allclose(model.predict(list(users), list(items))["score"], ratings, atol=0.01)
    assert model.recommend("ann")["item"].to_list() == [8]


def test_a_frames_names_in_a_model_of_version_1_become_its_ids():
    model = load(STORED / "model-1-frame.h5")
    assert model.col_ids_.tolist() == model.feature_names_in_.tolist() == list(TABLE)
    assert_allclose(model.transform(TABLE[["a", "b", "c"]]), model.row_factors_, atol=1e-5)


def test_files_of_version_2_keep_their_order():
    model = load(STORED / "model-2.h5")
    assert model.row_ids_.tolist() == list(TABLE.index)
    assert model.col_ids_.tolist() == list(TABLE)
    assert_allclose(model.row_factors_ @ model.components_, TABLE, atol=1e-3)
    cells = [(row, column, value) for (row, column), value in TABLE.stack().items()]
    assert triples(STORED / "matrix-2.h5") == cells


def to_resume(name, path):
    small = {"n_components": 3, "dtype": "float64", "max_iter": 5, "tol": 0, "checkpoint": path}
    return clone(RESUMED[name]).set_params(**small)


@pytest.mark.parametrize("name", RESUMED)
def test_a_checkpoint_of_version_1(name, tmp_path):
    model = to_resume(name, shutil.copy(STORED / f"checkpoint-1-{name}.h5", tmp_path))
    resumed = fit(model, x := input_for(model, (24, 18)))
    # The fit goes on with the defaults of its own release.
    used = {name: v for name, v in resumed.summary_["options"].items() if name in ("alpha", "reg")}
    unbroken = fit(to_resume(name, None).set_params(**used), x)
    assert resumed.summary_["resumed_after"] == 1
    assert np.isclose(*(one.history_["objective"][-1] for one in (resumed, unbroken)), rtol=0.02)
