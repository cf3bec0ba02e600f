"""Tiny and degenerate inputs, which leave ranks without rows, columns or entries."""

import zlib
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from every_model import MODELS
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import assert_same_fit, share_of

from gridfactor import NMF, NTF, ExplicitALS, HierNMF, ImplicitALS, InputError, JointNMF, SymNMF
from gridfactor.analysis import recommend
from gridfactor.analysis.catalogue import Catalogue
from gridfactor.errors import Stopped
from gridfactor.jobs.open_model import OpenModel

pytestmark = pytest.mark.usefixtures("each_device")

pytestmark = pytest.mark.mpi

# Which cells have entries, and k.
CASES = {
    "1x1": ([[1]], 2),
    "one row": ([[1, 1, 1, 1, 1]], 1),
    "one column": ([[1], [1], [1], [1], [1]], 2),
    "2x3": ([[1, 1, 1], [1, 1, 1]], 2),
    "one entry": ([[0, 0, 0], [0, 0, 1], [0, 0, 0]], 2),
    "empty rows and columns": ([[1, 0, 1, 0], [0, 0, 0, 0], [1, 0, 1, 1]], 2),
    "k above both sides": ([[1, 1], [0, 1], [1, 1]], 7),
    "no entries": ([[0, 0], [0, 0]], 2),
}
RATINGS = pd.DataFrame({"user": [1, 1, 1, 2, 2], "item": [7, 8, 9, 7, 9], "value": [5, 1, 2, 4, 3]})
NAMES = tuple(RATINGS.columns)
RECOMMENDERS = [ImplicitALS(), ExplicitALS(reg=0.1), NMF(masked=True, columns=NAMES)]


class Recorded:
    """A communicator that notes each collective and its buffers' types, as do its parts."""

    def __init__(self, comm, whole=None):
        self.comm = comm
        self.whole = whole or self
        self.members = tuple(comm.group.Translate_ranks(None, self.whole.comm.group))
        self.calls = {}  # of the whole and its parts, by their members
        self.sent, self.received = Counter(), Counter()  # by sender, receiver, type and size

    def Split(self, *arguments):
        return Recorded(self.comm.Split(*arguments), self.whole)

    def Split_type(self, *arguments):
        return Recorded(self.comm.Split_type(*arguments), self.whole)

    def Isend(self, rows, rank):
        self.whole.sent[self.whole.comm.rank, self.members[rank], rows.dtype.name, rows.size] += 1
        return self.comm.Isend(rows, rank)

    def Irecv(self, rows, rank):
        message = self.members[rank], self.whole.comm.rank, rows.dtype.name, rows.size
        self.whole.received[message] += 1
        return self.comm.Irecv(rows, rank)

    def __getattr__(self, name):
        method = getattr(self.comm, name)

        def recorded(*arguments):
            buffers = [given[0] if isinstance(given, list) else given for given in arguments]
            types = [buffer.dtype.name for buffer in buffers if isinstance(buffer, np.ndarray)]
            if types:
                self.whole.calls.setdefault(self.members, []).append((name, *types))
            return method(*arguments)

        return recorded

    def assert_ranks_agree(self):
        assert self.comm.allreduce(self.sent) == self.comm.allreduce(self.received)
        everyone = self.comm.allgather(self.calls)
        for members, calls in self.calls.items():
            for rank in members:
                assert everyone[rank][members] == calls


@pytest.fixture
def recorded(comm):
    return Recorded(comm)


def small(model, k=2, **parameters):
    chosen = {"n_components": k, "dtype": "float64", "max_iter": 2, "tol": 0} | parameters
    return clone(model).set_params(**chosen)


def inputs_for(model, pattern, dense):
    """The arguments of `fit`. The values are random, so that they do not tie."""
    x = np.array(pattern) * np.random.default_rng(0).uniform(1, 5, np.shape(pattern))
    if isinstance(model, NTF):  # always dense, so the other layout is another unfolding
        return [x[:, None, :] if dense else x[:, :, None]]
    square = np.pad(x, [(0, max(x.shape) - length) for length in x.shape])
    graph = square + square.T
    if isinstance(model, JointNMF):
        inputs = [x, graph[: len(x), : len(x)]]
    elif isinstance(model, SymNMF):
        inputs = [np.sign(x) * x.max(axis=0) if model.hypergraph else graph]
    else:
        inputs = [x]
    return inputs if dense else [scipy.sparse.csr_array(part) for part in inputs]


def outcome(action, *arguments, **keywords):
    """What the action returns, or the message that refuses it."""
    try:
        return action(*arguments, **keywords)
    except InputError as error:
        return str(error)


def check_fit(comm, grid, model, case, dense):
    pattern, k = CASES[case]
    if isinstance(model, HierNMF):
        k = max(k, 2)
    inputs = inputs_for(model, pattern, dense)
    truth = outcome(small(model, k).fit, *inputs)
    recorded = Recorded(comm)
    shares = [share_of(part, comm) for part in inputs]
    found = outcome(small(model, k, comm=recorded, grid=grid).fit, *shares)
    recorded.assert_ranks_agree()
    rank = np.linalg.matrix_rank(inputs_for(NMF(), pattern, dense=True)[0])
    if isinstance(truth, str) or isinstance(found, str):
        assert found == truth
    elif isinstance(model, NMF) and not (model.reg or model.masked) and k > rank:
        # Many factors then fit exactly, and rounding chooses among them.
        assert_allclose(found.error_, truth.error_, atol=1e-5)
    else:
        assert_same_fit(found.gather(), truth)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("case", CASES)
def test_a_drawn_grid_gives_the_result_or_the_refusal_of_one_process(comm, grids, model, case):
    rng = np.random.default_rng(zlib.crc32(f"{model} {case} {comm.size}".encode()))
    check_fit(comm, grids[rng.integers(len(grids))], model, case, dense=rng.random() < 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dense", [False, True])
def test_every_grid_gives_the_result_or_the_refusal_of_one_process(comm, grids, model, case, dense):
    for grid in grids:
        check_fit(comm, grid, model, case, dense)


def share(frame, comm):
    """All of a frame on the last rank."""
    return frame if comm.rank == comm.size - 1 else frame[:0]


@pytest.mark.parametrize("model", [*RECOMMENDERS, NMF(reg=0.1, columns=NAMES)], ids=repr)
def test_an_update_of_one_entry(comm, recorded, model):
    new = pd.DataFrame({"user": [2], "item": [6], "value": [4]})
    truth = small(model).fit(RATINGS).partial_fit(new, sweeps=1)
    spread = small(model, comm=recorded).fit(share(RATINGS, comm))
    spread.partial_fit(share(new, comm), sweeps=1)
    recorded.assert_ranks_agree()
    assert_same_fit(spread, truth)


@pytest.mark.parametrize("model", RECOMMENDERS, ids=repr)
def test_recommending_and_evaluating_for_fewer_users_than_ranks(comm, recorded, model):
    model = small(model).fit(RATINGS)
    test = pd.DataFrame({"user": [2], "item": [8], "value": [4]})
    with OpenModel.open(model._fitted, recorded, 1) as use:
        table = pl.concat(
            recommend.recommend(
                use.world, use.device, Catalogue(use.fitted), None, None, recommend.Wanted()
            )
        )
        metrics = use.evaluate(share(test, comm), {}, [2], False, None)
    recorded.assert_ranks_agree()
    assert comm.rank > 0 or table.equals(model.recommend())
    truth = model.evaluate(test, 2)
    assert metrics.pop("popularity") == pytest.approx(truth.pop("popularity"))
    assert metrics == pytest.approx(truth)


@pytest.mark.parametrize("model", RECOMMENDERS, ids=repr)
def test_holding_out_of_two_rows(comm, recorded, model):
    truth = small(model, holdout=0.4).fit(RATINGS)
    spread = small(model, holdout=0.4, comm=recorded).fit(share(RATINGS, comm))
    recorded.assert_ranks_agree()
    assert_same_fit(spread.gather(), truth)
    assert_allclose(spread.history_["holdout"], truth.history_["holdout"])


@pytest.mark.parametrize(
    ("model", "choices"),
    [
        (ImplicitALS(holdout=0.4), {"reg": [0.1, 1], "alpha": [1]}),
        (NMF(reg=0.1, columns=NAMES), {"n_components": [2, 3], "fits": 2}),
    ],
    ids=["als", "nmf"],
)
@pytest.mark.filterwarnings("ignore:k = . is suggested")
def test_tuning_on_few_rows(comm, recorded, model, choices):
    ratings = pd.concat([RATINGS, pd.DataFrame({"user": [3], "item": [8], "value": [2]})])
    truth = small(model).tune(ratings, **choices)
    found = small(model, comm=recorded).tune(share(ratings, comm), **choices)
    recorded.assert_ranks_agree()
    found, truth = (trials.drop("seconds", "confidence", strict=False) for trials in (found, truth))
    assert_allclose(found.to_numpy(), truth.to_numpy(), atol=1e-6)


@pytest.mark.parametrize("model", [ExplicitALS(), NMF(reg=0.1), SymNMF(), NTF(reg=0.1)], ids=repr)
def test_a_checkpoint_of_two_rows_resumes_on_another_grid(
    comm, recorded, grids, shared_path, model
):
    (x,) = inputs_for(model, CASES["2x3"][0], dense=False)
    spread = small(model, comm=recorded, checkpoint=shared_path / "c")
    with pytest.raises(Stopped):
        clone(spread).set_params(grid=grids[0], time_limit=0.001).fit(share_of(x, comm))
    spread.set_params(grid=grids[-1]).fit(share_of(x, comm))
    recorded.assert_ranks_agree()
    assert spread.summary_["resumed_after"] == 1
    assert_same_fit(spread.gather(), small(model).fit(x))
