"""Inputs and commands that many tests use."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose

from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.grid.launch import GIVING_WAY
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.matrix.source import ValueRule
from gridfactor.matrix.table import Table

ROOT = Path(__file__).parent.parent
ENV = (
    os.environ
    | GIVING_WAY
    | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
)


def _has_gpu():
    try:
        import cupy
    except ImportError:
        return False
    return cupy.cuda.is_available()


HAS_GPU = _has_gpu()

# With these, mpi4py takes Debian's Open MPI and not the wheel.
OPEN_MPI = {
    "MPI4PY_LIBMPI": "libmpi.so.40",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def mpiexec(env):
    return "mpiexec.openmpi" if "MPI4PY_LIBMPI" in (env or {}) else "mpiexec"


def launch(*command, ranks=1, status=0, cwd=None, env=None, timeout=480):
    launcher = [mpiexec(env), "-n", ranks] if ranks > 1 else []
    done = subprocess.run(
        [str(word) for word in (*launcher, *command)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=ENV | (env or {}),
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def gridfactor(*arguments, **how):
    return launch("gridfactor", *arguments, **how)


def after(text):
    """The command line, run after some Python."""
    return sys.executable, "-c", f"{text}\nfrom gridfactor.cli.main import main; main()"


# For `after`: from iteration 20, attend to signals and checkpoints without going on, so that a fit
# cannot end before a test has struck. A job that Slurm has requeued twice runs to its end.
LINGER = """
import os
from gridfactor.jobs.checkpoints import Checkpoints
def linger(self, family, state, where, is_last, attend=Checkpoints.attend):
    attend(self, family, state, where, is_last)
    while int(where.split()[1]) >= 20 and os.environ.get("SLURM_RESTART_COUNT") != "2":
        attend(self, family, state, where, is_last)
Checkpoints.attend = linger
"""


def wait_for(condition, seconds=90, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


def assert_same_fit(model, truth):
    for name, value in vars(truth).items():
        if name.endswith(("factors_", "biases_", "labels_")):
            assert_allclose(getattr(model, name), value, atol=1e-6, err_msg=name)
    for ours, theirs in zip(*(getattr(m, "factors_", ()) for m in (model, truth)), strict=True):
        assert_allclose(ours, theirs, atol=1e-6)
    assert_allclose(model.history_["objective"], truth.history_["objective"], rtol=1e-8, atol=1e-8)
    assert model.summary_["changes"] == truth.summary_["changes"]


def summary(*arguments, **how):
    return json.loads(gridfactor(*arguments, "--json", **how).stdout)


def power_law(m, n, seed=0, values=(1, 6)):
    """Whole-number entries with very uneven rows and columns, some of them empty."""
    rng = np.random.default_rng(seed)
    chance = np.outer(rng.pareto(1.5, m) + 0.3, rng.pareto(1.5, n) + 0.3) * 0.25
    dense = (rng.random((m, n)) < chance) * rng.integers(*values, (m, n))
    if min(m, n) > 4:
        dense[m // 2], dense[:, n // 3] = 0, 0
    dense[0, 0] = values[1]
    return scipy.sparse.csr_array(dense.astype(float))


def share_of(matrix, comm):
    """An uneven share of a matrix. Rank 1 gets nothing."""
    rng = np.random.default_rng(0)
    takers = [rank for rank in range(comm.size) if rank != 1]
    if not scipy.sparse.issparse(matrix):
        return matrix[np.sort(rng.choice(takers, len(matrix))) == comm.rank]
    whole = matrix.tocoo()
    mine = rng.choice(takers, whole.nnz) == comm.rank
    return scipy.sparse.coo_array(
        (whole.data[mine], (whole.row[mine], whole.col[mine])), whole.shape
    )


def on_root(comm, action, *arguments):
    """Do something once, between the other ranks' steps."""
    comm.Barrier()
    if comm.rank == 0:
        action(*arguments)
    comm.Barrier()


def triples(data, comm=None, nonnegative=False, **choices):
    """The (row id, column id, value) that are read from `data`, in the input's order."""
    world = Group(comm)
    source = read(
        data,
        Request(
            world, ThreadPool(), ValueRule(np.dtype(float), nonnegative), triples=True, **choices
        ),
    )
    if isinstance(source, Table):
        source = source.entries(world, keep_zeros=False, skip_nan=source.has_gaps(world))
    rows, columns = source.labels(0), source.labels(1)
    mine = [
        (
            number,
            world.rank,
            list(zip(rows[i].tolist(), columns[j].tolist(), v.tolist(), strict=True)),
        )
        for number, (i, j, v) in enumerate(source.batches)
    ]
    batches = [batch for part in comm.allgather(mine) for batch in part] if comm else mine
    return [entry for _, _, entries in sorted(batches) for entry in entries]
