"""JointNMF, NTF and the tree, against planted solutions and dense formulas."""

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support import gridfactor, summary

from gridfactor import NTF, HierNMF, InputError, JointNMF, load
from gridfactor.matrix.tensor import Unfolded, Unfolding


def planted_things(seed=0):
    rng, groups = np.random.default_rng(seed), np.arange(160) % 4
    x = rng.random((160, 40)) < np.where((groups // 2)[:, None] == np.arange(40) % 2, 0.5, 0.02)
    s = np.triu(rng.random((160, 160)) < np.where(groups[:, None] % 2 == groups % 2, 0.2, 0.01), 1)
    return x * 1.0, (s | s.T) * 1.0


def test_joint_nmf_recovers_a_planted_factor():
    rng, groups = np.random.default_rng(0), np.arange(90) % 3
    h = np.eye(3)[groups] * rng.uniform(1, 2, (90, 1))
    w = rng.random((20, 3))
    model = JointNMF(3, normalize="none", dtype="float64", tol=1e-12).fit(h @ w.T, h @ h.T)
    order = model.labels_[:3]
    assert_allclose(model.row_factors_[:, order], h, atol=1e-4)
    assert_allclose(model.components_[order], w.T, atol=1e-4)


@pytest.mark.parametrize("solver", ["hals", "bpp"])
@pytest.mark.parametrize("alpha", [None, 0.3])
def test_joint_nmf_ends_where_its_objective_is_stationary(solver, alpha):
    x, s = planted_things()
    model = JointNMF(
        3, alpha=alpha, solver=solver, normalize="none", dtype="float64", tol=1e-14, max_iter=3000
    ).fit(x, s)
    h, w, used = model.row_factors_, model.col_factors_, model.summary_["options"]["alpha"]
    assert used == pytest.approx(alpha or np.sum(x**2) / np.sum(s**2), 1e-4)
    content, links = h @ w.T - x, h @ h.T - s
    assert model.history_["objective"][-1] == pytest.approx(
        np.sum(content**2) + used * np.sum(links**2)
    )
    assert (np.diff(model.history_["objective"]) <= 1e-9).all()
    for factor, gradient in ((h, content @ w + 2 * used * links @ h), (w, content.T @ h)):
        assert np.abs(np.minimum(factor, gradient)).max() < 1e-3


def test_joint_nmf_matches_by_id_and_either_input_may_lack_some(tmp_path):
    x, s = planted_things()
    x[:3], s[3:5], s[:, 3:5] = 0, 0, 0
    names = np.array([f"p{i:03}" for i in range(160)])
    (i, j), (u, v) = np.nonzero(x), np.nonzero(np.triu(s))
    pl.DataFrame({"paper": names[i], "word": j}).reverse().write_csv(tmp_path / "x.csv")
    pl.DataFrame({"source": names[v], "target": names[u]}).write_csv(tmp_path / "s.csv")
    (tmp_path / "job.toml").write_text(
        'model = "jointnmf"\ninput = "x.csv"\ngraph = "s.csv"\noutput = "b.h5"'
    )
    flags = "-k", 3, "--dtype", "float64"
    done = summary("jointnmf", "x.csv", "s.csv", "-o", "a.h5", *flags, cwd=tmp_path)
    assert done["changes"] == {"without_features": 3, "without_links": 2}
    gridfactor("run", "job.toml", *flags, cwd=tmp_path)
    truth = JointNMF(3, dtype="float64").fit(x, s)
    for name in ("a.h5", "b.h5"):
        assert_allclose(load(tmp_path / name).row_factors_, truth.row_factors_, atol=1e-6)
    model = load(tmp_path / "a.h5")
    assert model.clusters()["id"].to_list() == names.tolist()
    assert model.topics(2).height == 6
    model.report(tmp_path / "r.html", graph=tmp_path / "s.csv")
    assert "Top terms" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("features", "graph", "message"),
    [
        (np.ones((2, 2)), pl.DataFrame({"a": ["x"], "b": ["y"]}), "no id in common"),
        (np.ones((2, 2)), -np.ones((2, 2)), "negative"),
        (-np.ones((2, 2)), np.ones((2, 2)), "negative"),
        (np.ones((2, 2)), np.ones((2, 3)), "must be square"),
        (np.ones((3, 2)), np.ones((2, 2)), "transpose it"),
        (np.ones((2, 2)), np.zeros((2, 2)), "the graph is all zeros"),
    ],
)
def test_joint_nmf_refuses_inputs_that_cannot_be_joined(features, graph, message):
    with pytest.raises(InputError, match=message):
        JointNMF(2).fit(features, graph)


def composed(factors):
    letters = "abcde"[: len(factors)]
    return np.einsum(",".join(f"{letter}z" for letter in letters) + f"->{letters}", *factors)


@pytest.mark.parametrize("solver", ["hals", "bpp", "admm", "mu"])
@pytest.mark.parametrize("shape", [(12, 9, 14), (7, 8, 5, 9), (30, 4, 3, 3, 5)])
def test_ntf_recovers_planted_factors(shape, solver):
    rng = np.random.default_rng(1)
    planted = [rng.random((size, 3)) ** 2 + np.eye(size, 3) for size in shape]
    model = NTF(3, solver=solver, dtype="float64", max_iter=600, tol=1e-9).fit(composed(planted))
    assert model.relative_error_ < 1e-3
    for ours, theirs in zip(model.factors_, planted, strict=True):
        cosines = (ours / np.linalg.norm(ours, axis=0)).T @ (
            theirs / np.linalg.norm(theirs, axis=0)
        )
        assert cosines.max(axis=0).min() > 0.9999


def test_ntf_reports_the_objective_of_its_factors_and_passes_twice(monkeypatch):
    from gridfactor.matrix.dense import DenseMatrix

    passes, multiply = [], DenseMatrix._multiply_block
    monkeypatch.setattr(DenseMatrix, "_multiply_block", lambda *a: passes.append(multiply(*a)))
    t = np.random.default_rng(0).random((4, 5, 3, 6, 2))
    model = NTF(4, reg=0.2, l1=0.1, dtype="float64", max_iter=9, tol=0).fit(t)
    misfit = np.sum((t - composed(model.factors_)) ** 2)
    penalty = sum(0.2 * np.sum(f**2) + 0.1 * f.sum() for f in model.factors_)
    assert model.history_["objective"][-1] == pytest.approx(misfit + penalty)
    assert model.error_**2 == pytest.approx(misfit)
    assert len(passes) == 2 * 9 + 1


@pytest.mark.parametrize("seed", range(5))
def test_any_window_of_an_unfolded_tensor_is_that_of_the_matrix(seed):
    rng = np.random.default_rng(seed)
    t = rng.random(rng.integers(1, 5, 3 + seed % 3))
    unfolding = Unfolding.of(t.shape)
    for _ in range(20):
        window = tuple(
            slice(*np.sort(rng.choice(n + 1, 2, replace=False))) for n in unfolding.matrix
        )
        assert_array_equal(Unfolded(t, unfolding)[window], t.reshape(unfolding.matrix)[window])


def test_every_file_of_a_tensor_gives_one_model(tmp_path):
    t = np.random.default_rng(0).integers(0, 9, (5, 3, 4, 6))
    np.save(tmp_path / "c.npy", t.astype(np.uint16))
    np.save(tmp_path / "f.npy", np.asfortranarray(t))
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("group/cube", data=t, compression="gzip")
        file["labels"] = np.ones((5, 3))
    t.astype("<f8").T.tofile(tmp_path / "t.tensor")
    (tmp_path / "t.info").write_text("4\n5 3 4 6\n")
    truth = NTF(2, dtype="float64", max_iter=9).fit(np.repeat(t, 2, axis=1)[:, ::2])
    for name in ("c.npy", "f.npy", "t.h5", "t.tensor --layout planc"):
        flags = "-k", 2, "--dtype", "float64", "--max-iter", 9, "-o", "m.h5"
        assert summary("ntf", *name.split(), *flags, cwd=tmp_path, ranks=2)["shape"] == [5, 3, 4, 6]
        for ours, theirs in zip(load(tmp_path / "m.h5").factors_, truth.factors_, strict=True):
            assert_allclose(ours, theirs, atol=1e-7)
    assert gridfactor("export", "m.h5", "--side", 3, cwd=tmp_path).stdout.count("\n") == 7
    assert load(tmp_path / "m.h5").similar(n=1, side=2).height == 4
    assert "no mode 4" in gridfactor("export", "m.h5", "--side", 4, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("info", "message"),
    [("", "must hold the number of modes"), ("3 2 x 2", "must hold"), ("3\n2 2 3", "holds 8 v")],
)
def test_a_planc_tensor_that_its_info_does_not_describe_is_refused(tmp_path, info, message):
    np.ones(8).tofile(tmp_path / "t.tensor")
    (tmp_path / "t.info").write_text(info)
    with pytest.raises(InputError, match=message):
        NTF(2, layout="planc").fit(tmp_path / "t.tensor")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((3, 3)), "3 or more modes"),
        (scipy.sparse.eye_array(3), "needs a dense tensor"),
        (np.ones((3, 0, 2)), "is empty"),
        (
            np.asfortranarray(1 - 2 * (np.arange(24).reshape(2, 3, 4) == 14)),
            r"cell \(1, 0, 2\).*negative",
        ),
    ],
)
def test_ntf_refuses_what_is_no_nonnegative_tensor(data, message):
    with pytest.raises(InputError, match=message):
        NTF(2).fit(data)


def planted_tree():
    """Groups 0 to 3 are alike in pairs, and 4 stands apart."""
    rng, groups, word = np.random.default_rng(0), np.arange(200) % 5, np.arange(80) % 8
    rates = 0.02 + 2.0 * (word == groups[:, None]) + 2.5 * (word == 5 + groups[:, None] // 2)
    return rng.poisson(rates).astype(float), groups


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_tree_recovers_planted_groups_and_their_kinship(form):
    a, groups = planted_tree()
    model = HierNMF(5, dtype="float64").fit(form(a))
    assert adjusted_rand_score(groups, model.labels_) == 1
    above = [model.parents_[model.leaves_[cluster]] for cluster in model.labels_[:4]]
    assert above[0] == above[1] != above[2] == above[3]
    assert model.error_ == pytest.approx(np.linalg.norm(a - model.row_factors_ @ model.components_))
    best = sum(np.linalg.norm(a[groups == group], 2) ** 2 for group in range(5))
    assert model.error_**2 == pytest.approx(np.sum(a**2) - best, 1e-6)


def test_the_best_split_comes_first():
    a, groups = planted_tree()
    a[groups // 2 == 1] *= 1.3
    labels = HierNMF(4).fit(a).labels_
    assert labels[0] == labels[1]
    assert labels[2] != labels[3]


def test_a_tree_stops_where_nothing_is_left_to_split():
    model = HierNMF(6).fit(np.repeat([[1, 0, 0], [0, 2, 1], [0, 0, 0]], 3, axis=0))
    assert model.labels_.tolist() == [1, 1, 1, 0, 0, 0, -1, -1, -1]
    assert model.tree(2).splitlines() == [
        "6 rows: 1, 2",
        "├─ cluster 0, 3 rows: 1, 2",
        "└─ cluster 1, 3 rows: 0",
    ]


def test_the_commands_show_the_tree(tmp_path):
    np.save(tmp_path / "a.npy", planted_tree()[0])
    (tmp_path / "terms.txt").write_text("".join(f"<w{j}>\n" for j in range(80)))
    shown = gridfactor("hiernmf", "a.npy", "-k", 5, "-o", "m.h5", cwd=tmp_path).stdout
    assert shown.count("40 rows:") == 5
    assert "└─" in gridfactor("topics", "m.h5", "--names", "terms.txt", cwd=tmp_path).stdout
    assert len(summary("topics", "m.h5", cwd=tmp_path)["tree"]) == 9
    load(tmp_path / "m.h5").report(tmp_path / "r.html", names=tmp_path / "terms.txt")
    assert "&lt;w" in (tmp_path / "r.html").read_text()
