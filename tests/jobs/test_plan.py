"""`plan` against what fits really do, and `doctor`."""

import json
import math
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import gridfactor, launch, power_law, summary

from gridfactor.errors import InputError
from gridfactor.families import configure
from gridfactor.grid.machine import Core
from gridfactor.jobs.plan import Cluster, plan

CASES = [
    ("nmf", {}),
    ("nmf", {"loss": "kl"}),
    ("svd", {}),
    ("symnmf", {}),
    ("symnmf", {"solver": "gauss-newton", "max_iter": 9}),  # its first steps are tried twice
    ("als", {"max_iter": 5, "tol": 0}),  # its first two iterations take more steps
    ("als", {"feedback": "explicit", "solver": "cholesky"}),
]
FITS = """
import json, sys
from mpi4py import MPI
from gridfactor.jobs.fit import fit
from gridfactor.families import configure
usual = {"k": 8, "max_iter": 1}
cases = [configure(model, usual | given) for model, given in json.loads(sys.argv[1])]
done = [fit(family, "x.npz", MPI.COMM_WORLD).summary for family in cases]
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(done))
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def projected(model, matrix, ranks=None, memory=256e9, **given):
    return plan(configure(model, given), matrix, Cluster(64, memory, ranks=ranks))


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [4, 9, 16])
def test_counted_bytes_follow_the_plan_and_blocks_are_even(ranks):
    rng, n = np.random.default_rng(0), 20_000
    rows, columns = ((n ** rng.random(400_000)).astype(int) for _ in range(2))
    x = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n, n))
    scipy.sparse.save_npz("x.npz", x + x.T)
    done = launch(sys.executable, "-c", FITS, json.dumps(CASES), ranks=ranks)
    fits = json.loads(done.stdout)
    for (model, given), fit in zip(CASES, fits, strict=True):
        made = projected(model, "x.npz", ranks, k=8, **given)
        assert (made["grid"], made["entries"]) == (fit["grid"], fit["entries"])
        counted = np.mean(fit["bytes_per_iteration"])
        assert counted == pytest.approx(made["bytes_per_iteration"], 0.1)
        assert max(fit["block_entries"]) <= 1.1 * np.mean(fit["block_entries"])
    bound = 4 * n * 64 * (math.sqrt(ranks) - 1) / ranks
    assert max(fits[0]["bytes_per_iteration"]) < bound  # which whole panels would take


def test_a_file_is_planned_as_its_shape_and_entries():
    x = power_law(60, 40)
    x = x[x.sum(axis=1) > 0][:, x.sum(axis=0) > 0].tocoo()
    scipy.sparse.save_npz("x.npz", x)
    scipy.io.mmwrite("x.mtx", x)
    np.savetxt("x.csv", np.c_[x.row, x.col, x.data], "%d", ",")
    gridfactor("convert", "x.csv", "-o", "x.h5")
    expected, stated = (projected("als", matrix, 6) for matrix in ("x.npz", (x.shape, x.nnz)))
    assert all(expected[key] == stated[key] for key in ("shape", "entries", "grid", "block_bytes"))
    for name in ("x.mtx", "x.csv", "x.h5"):
        assert projected("als", name, 6) == expected
    np.save("x.npy", x.toarray())
    assert projected("nmf", "x.npy", 6) == projected("nmf", (x.shape, None), 6)


def test_a_graph_is_planned_alike_whatever_its_ids():
    rng = np.random.default_rng(0)
    edges = np.c_[(300 ** rng.random(900)).astype(int), rng.integers(300, 900, 900)]
    np.savetxt("numbers.csv", edges, "%d", ",")
    np.savetxt("text.csv", edges, "v%d", ",", header="source,target", comments="")
    assert projected("symnmf", "text.csv", 4) == projected("symnmf", "numbers.csv", 4)


@pytest.mark.parametrize(
    ("model", "shape", "entries"),
    [("als", (100_000_000, 5_000_000), 5 * 10**9), ("symnmf", (37_000_000,) * 2, 10**9)],
)
def test_the_fewest_nodes_fit_and_one_less_does_not(model, shape, entries):
    made = projected(model, (shape, entries), memory=64e9, k=64)
    assert made["fits"]
    assert not projected(model, (shape, entries), made["ranks"] - 4, 64e9, k=64)["fits"]
    assert max(made["panel_bytes"]) < max(made["factor_bytes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give either INPUT"),
        ("--shape 9x9", "give --entries"),
        ("--shape 9x9 --entries 100", "cannot have 100 entries"),
        ("--shape 9x8 --model symnmf", "must be square"),
        ("--shape 9x9 --entries 9 --ranks 3 --grid 2x2", "needs 4 ranks"),
        ("--shape 9x9 --entries 9 --memory lots", "--memory must be a size"),
        ("--shape 9x9 --entries 9 --memory 1M", "no number of nodes"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(arguments, message):
    assert message in gridfactor("plan", *arguments.split(), status=2).stderr


def test_plan_takes_the_nodes_and_their_speed_from_doctor():
    gridfactor("doctor", "-o", "machine.json", ranks=2)
    report = json.loads(Path("machine.json").read_text())
    matrix = "--shape", "9000x9000", "--entries", 10**6, "--nodes", 1
    usual = summary("plan", *matrix, "--machine", "machine.json")
    assert (usual["ranks"], usual["node"]["memory"]) == (2, report["hosts"][0]["memory"])
    report["core"] = {name: rate / 3 for name, rate in report["core"].items()}
    report["bandwidth_within_hosts"] /= 3
    Path("slow.json").write_text(json.dumps(report))
    slow = summary("plan", *matrix, "--machine", "slow.json", "--memory", 7, "--latency", 30)
    assert slow["seconds_per_iteration"] == pytest.approx(3 * usual["seconds_per_iteration"])
    assert usual["network"] == {"bandwidth": 3e9, "latency": 1e-5, "measured": False}
    assert slow["node"]["memory"] == 7e9


HOST = {"cores": 8, "memory": 64e9, "ranks": 2}
REPORT = {"hosts": [HOST, HOST], "bandwidth": 1e8, "latency": 3e-5, "core": asdict(Core())}


@pytest.mark.parametrize(("each", "bandwidth"), [(1, 1e8), (2, 1e8), (8, 2.5e7)])
def test_more_ranks_on_a_node_share_the_link_that_was_measured(each, bandwidth):
    Path("machine.json").write_text(json.dumps(REPORT))
    cluster = replace(Cluster.examined("machine.json"), nodes=2, ranks_per_node=each)
    made = plan(configure("als", {}), ((400_000, 40_000), 20_000_000), cluster)
    assert made["network"] == {"bandwidth": bandwidth, "latency": 3e-5, "measured": True}
    assert made["exchange_seconds"] >= made["bytes_between_hosts"] / 2 / 2e8


DAMAGE = [
    {"hosts": []},
    {"core": {}},
    {"latency": None},
    *({"hosts": [HOST | {name: value}]} for name in HOST for value in (-1, math.nan, math.inf)),
]


@pytest.mark.parametrize("text", ["", "[]", *(json.dumps(REPORT | damage) for damage in DAMAGE)])
def test_a_file_that_doctor_did_not_write_is_refused(text):
    Path("machine.json").write_text(text)
    with pytest.raises(InputError, match="not a file that `doctor -o` has written"):
        Cluster.examined("machine.json")


@pytest.mark.parametrize("model", ["symnmf", "nmf"])
def test_plan_foresees_locality_between_hosts(model):
    """A shuffled ring of cliques, which four cut edges would part."""
    x = scipy.sparse.kron(scipy.sparse.eye_array(400), np.ones((6, 6))).tolil()
    x[np.arange(2400), (np.arange(2400) + 1) % 2400] = 1
    order = np.random.default_rng(0).permutation(2400)
    scipy.sparse.save_npz("x.npz", (x + x.T).tocsr()[order][:, order])
    options = configure(model, {"k": 16, "grid": "4x1"})
    local, dealt = (
        plan(options, "x.npz", Cluster(4, 64e9, ranks_per_node=each)) for each in (1, 4)
    )
    assert (local["partitioned"], dealt["partitioned"]) == (True, False)
    assert local["bytes_per_iteration"] < 0.2 * dealt["bytes_per_iteration"]
    assert local["bytes_between_hosts"] == pytest.approx(4 * local["bytes_per_iteration"], abs=4)


def test_doctor_sees_the_ranks_and_warns_only_of_too_many_threads(either_mpi):
    cores = len(os.sched_getaffinity(0))
    found = summary("doctor", "--threads", cores + 1, ranks=2, env=either_mpi)
    assert ("Open MPI" if either_mpi else "MPICH") in found["mpi"]
    assert [host["threads"] for host in found["hosts"]] == [[cores + 1] * 2]
    assert min(found["latency"], found["bandwidth"]) > 0
    assert "oversubscribed" in found["warnings"][0]
    assert summary("doctor", env=either_mpi)["warnings"] == []
