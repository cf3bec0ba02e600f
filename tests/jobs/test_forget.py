import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import gridfactor, power_law

from gridfactor import ExplicitALS, ImplicitALS, InputError, load

X = power_law(30, 20).tocoo()
ENTRIES = pd.DataFrame(
    {
        "user": [f"user{i:02}" for i in X.row],
        "item": [f"item{j:02}" for j in X.col],
        "value": X.data,
    }
)
GONE = ["user00", "user07"], ["item02"]
LEFT = ENTRIES[~ENTRIES.user.isin(GONE[0]) & ~ENTRIES.item.isin(GONE[1])]
MODELS = [ImplicitALS(3, alpha=2, reg=0.5, dtype="float64"), ExplicitALS(3, reg=1, dtype="float64")]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_rest_are_solved_again_from_the_entries_that_remain(model):
    before = clone(model).fit(ENTRIES)
    truth = clone(model).set_params(init=before, max_iter=1).fit(LEFT)
    model = clone(model).fit(ENTRIES).forget(*GONE)
    assert_array_equal(model.col_ids_, truth.col_ids_)
    assert_allclose(model.col_factors_, truth.col_factors_, atol=1e-9)
    assert_array_equal(model.col_counts_, truth.col_counts_)
    assert model.summary_["entries"] == len(LEFT)
    assert model.recommend("user00")["popular"].all()


@pytest.mark.parametrize("keep_entries", [True, False])
def test_nothing_of_them_stays_in_the_file(keep_entries, tmp_path):
    model = ImplicitALS(3, keep_entries=keep_entries).fit(ENTRIES)
    model.save(path := tmp_path / "m.h5")
    traces = [*map(str.encode, GONE[0] + GONE[1]), model.row_factors_[0].tobytes()]
    assert all(trace in path.read_bytes() for trace in traces)
    (tmp_path / "users").write_text("user00\nuser07\nnobody\n")
    flags = "--users", "users", "--item", "item02"
    done = gridfactor("forget", "m.h5", *flags, "-o", "m.h5", cwd=tmp_path, ranks=1 + keep_entries)
    assert done.stderr.count("passed over 1 of the ids") == 1
    assert "2 users, 1 items" in done.stdout
    assert not any(trace in path.read_bytes() for trace in traces)
    assert len(load(path).row_ids_) == len(model.row_ids_) - 2
    with h5py.File(path) as file:
        assert not keep_entries or np.sum(file["entries/data"]) == LEFT.value.sum()


@pytest.mark.mpi
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_ranks_forget_as_one_process_does(comm, model):
    truth = clone(model).fit(ENTRIES).forget(*GONE)
    spread = clone(model).set_params(comm=comm).fit(ENTRIES[comm.rank :: comm.size]).forget(*GONE)
    assert_array_equal(spread.row_ids_, truth.row_ids_)
    assert_allclose(spread.row_factors_, truth.row_factors_, atol=1e-6)


def test_forgetting_nothing_or_everything_is_refused():
    model = ImplicitALS(3).fit(ENTRIES)
    with pytest.raises(InputError, match="name the users or the items"):
        model.forget()
    with pytest.raises(InputError, match="every item"):
        model.forget(items=ENTRIES.item)
