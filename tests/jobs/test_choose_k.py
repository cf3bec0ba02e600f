import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import silhouette_samples
from support import gridfactor, power_law, share_of, summary

from gridfactor import NMF, InputError, SymNMF, load
from gridfactor.analysis.stability import silhouettes
from gridfactor.jobs.choose_k import choose_k
from gridfactor.jobs.searches import configure_choice


def test_silhouettes_are_scikit_learns_once_the_components_are_matched():
    rng = np.random.default_rng(0)
    groups = np.concatenate([np.arange(4), *(rng.permutation(4) for _ in range(4))])
    components = rng.random((4, 30))[groups] ** 3 + 0.3 * rng.random((20, 30))
    each = silhouette_samples(components, groups, metric="cosine")
    expected = [np.median(each[groups == group]) for group in range(4)]
    assert_allclose(silhouettes(components @ components.T, 4, 0), expected)


@pytest.mark.parametrize("k", [3, 6])
def test_the_planted_k_is_suggested(tmp_path, k):
    gridfactor(
        "generate", "lowrank", "-o", "a.npy", "--rows", 300, "--cols", 90, "-k", k, cwd=tmp_path
    )
    gridfactor("generate", "graph", "-o", "g.csv", "--vertices", 900, "--groups", k, cwd=tmp_path)
    files = "-o", "best.toml", "--plot", "k.png"
    assert summary("tune", "nmf", "a.npy", "-k", "2,3,4-8", *files, cwd=tmp_path)["k"] == k
    assert (tmp_path / "k.png").read_bytes().startswith(b"\x89PNG")
    gridfactor("run", "best.toml", cwd=tmp_path)
    assert load(tmp_path / "best.h5").n_components == k
    (model := SymNMF()).tune(tmp_path / "g.csv", n_components=range(2, 9))
    assert model.n_components == k


def test_a_cliff_in_the_error_decides_where_the_factors_are_not_unique():
    rng, model = np.random.default_rng(0), NMF()
    with pytest.warns(UserWarning, match="only the error says so"):
        model.tune(rng.random((300, 9)) @ rng.random((9, 100)), n_components=range(6, 13))
    assert model.n_components == 9


@pytest.mark.parametrize("seed", range(3))
def test_rounding_is_not_taken_for_a_cliff(seed):
    rng, model = np.random.default_rng(seed), NMF()
    model.tune(rng.random((60, 3)) ** 2 @ rng.random((3, 20)) ** 2, n_components="3-8", fits=4)
    assert model.n_components == 3


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("model", "given", "dense"),
    [("nmf", {"scale": "tfidf"}, False), ("nmf", {"transpose": True}, True), ("symnmf", {}, False)],
)
def test_shared_out_fits_and_fits_on_the_grid_agree_with_one_process(
    comm, grids, model, given, dense
):
    x = power_law(40, 40).toarray() if dense else power_law(40, 40)
    options = configure_choice(model, given | {"dtype": "float64", "max_iter": 5}, str)
    truth = choose_k(options, x, [2, 3], 3)
    for grid, together in [(None, 1), *((f"{r}x{c}", comm.size) for r, c in grids)]:
        found = choose_k(options.with_values({"grid": grid}), share_of(x, comm), [2, 3], 3, comm)
        assert found["ranks_in_a_fit"] == together
        assert found["trials"] == [pytest.approx(trial, abs=1e-6) for trial in truth["trials"]]


@pytest.mark.parametrize(
    ("model", "ks", "message"),
    [
        (NMF(), [3], "two or more"),
        (NMF(), [1, 2], "from 2"),
        (NMF(), "4-2", "such as"),
        (NMF(), [2, 50], "more than a side"),
        (NMF(masked=True), [2, 3], "masked does not apply"),
    ],
)
def test_a_search_that_cannot_work_is_refused(model, ks, message):
    with pytest.raises(InputError, match=message):
        model.tune(np.ones((9, 9)), n_components=ks)
