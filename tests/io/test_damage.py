"""A damaged file gives the unchanged result or one clear refusal."""

import hashlib
import json

import h5py
import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from support import on_root, power_law, triples

from gridfactor import ImplicitALS, InputError, Stopped, load
from gridfactor.grid.group import Group
from gridfactor.io.store import checksums, model_file
from gridfactor.jobs.convert import convert
from gridfactor.options.shared import READING

X = power_law(200, 80).tocoo()
FRAME = pl.DataFrame({"user": [f"u{i}" for i in X.row], "item": X.col, "plays": X.data})
MODEL = ImplicitALS(4, max_iter=2, tol=0)


def stored_model(path):
    clone(MODEL).fit(FRAME).save(path)

    def result():
        model = load(path)
        return model.recommend().rows(), model.get_params(), model.summary_

    return result


def stored_checkpoint(path):
    with pytest.raises(Stopped):
        clone(MODEL).set_params(checkpoint=path, time_limit=0.001).fit(FRAME)
    return lambda: clone(MODEL).set_params(checkpoint=path).fit(FRAME).row_factors_.tolist()


def stored_matrix(path):
    FRAME.write_csv(path.with_suffix(".csv"))
    convert(path.with_suffix(".csv"), path, dict.fromkeys((*READING, "time_column")), None, 1)
    return lambda: triples(path)


@pytest.mark.parametrize("store", [stored_model, stored_checkpoint, stored_matrix])
def test_flipped_bits_and_zeroed_blocks(store, tmp_path):
    result = store(path := tmp_path / "stored.h5")
    whole, expected = path.read_bytes(), result()
    rng, refused = np.random.default_rng(0), 0
    for trial in range(300):
        damaged = bytearray(whole)
        at = rng.integers(2048 if trial % 3 == 0 else len(whole))  # HDF5's records come first
        if trial % 2:
            damaged[at] ^= 1 << int(rng.integers(8))
        else:
            count = min(int(rng.choice([8, 512, 4096])), len(whole) - at)
            damaged[at : at + count] = bytes(count)
        path.write_bytes(damaged)
        try:
            assert result() == expected
        except InputError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert damaged == whole
    assert refused > 250


@pytest.mark.mpi
def test_damage_in_any_ranks_share_is_refused_on_all(comm, shared_path):
    path = shared_path / "m.h5"
    model = ImplicitALS(16, max_iter=1).fit(power_law(9000, 20).sign())
    on_root(comm, model.save, path)
    with model_file.mapped(path, Group(comm)) as opened:
        assert opened.shape == (9000, 20)
    whole = path.read_bytes()
    assert len(whole) > checksums.BLOCK
    for at in (len(whole) // 4, checksums.BLOCK + 9):
        on_root(comm, path.write_bytes, whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(InputError, match="is damaged"), model_file.mapped(path, Group(comm)):
            pass


def test_a_file_that_h5py_has_opened_to_write_is_refused_only_if_it_was_changed(tmp_path):
    result = stored_model(path := tmp_path / "m.h5")
    expected = result()
    with h5py.File(path, "r+"):
        assert result() == expected
    assert result() == expected
    with h5py.File(path, "r+") as file:
        file["col_factors"][0] = 7
    with pytest.raises(InputError, match="another program has changed it"):
        load(path)
    with h5py.File(path, "r+") as file:
        del file["checksums"]
    assert load(path).col_factors_[0].tolist() == [7] * 4


@pytest.mark.parametrize(
    "keys", [["given"], ["data"], ["state", "history"], ["state", "model", "basis", "change"]]
)
def test_a_checkpoint_that_lacks_a_key_is_refused(keys, tmp_path):
    result = stored_checkpoint(path := tmp_path / "c")
    with h5py.File(path, "r+") as file:
        node = tree = json.loads(file["state"][32:].tobytes())
        for key in keys[:-1]:
            node = node[key]
        del node[keys[-1]], file["state"], file["checksums"]
        text = json.dumps(tree).encode()
        file["state"] = np.frombuffer(hashlib.sha256(text).digest() + text, np.uint8)
    with pytest.raises(InputError, match="is damaged"):
        result()
