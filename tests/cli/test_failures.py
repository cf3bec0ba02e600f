"""Jobs that are killed, signalled, starved or wrongly launched."""

import os
import signal
import subprocess
import time
import tomllib

import numpy as np
import pytest
import scipy.sparse
from every_model import MODELS, graph_for, input_for
from sklearn.base import clone
from support import (
    ENV,
    LINGER,
    OPEN_MPI,
    ROOT,
    after,
    assert_same_fit,
    gridfactor,
    launch,
    mpiexec,
    power_law,
    summary,
    wait_for,
)

from gridfactor import ImplicitALS, load
from gridfactor.families import configure

NOTE_PID = "import os; open(f'pids/{os.getpid()}', 'w').close()"
FIT = "als", "x.npz", "-k", 3, "-o", "m.h5", "--tol", 0
GRIDS = (1, 2), (2, 1), (3, 1), (1, 3), (2, 2), (1, 1)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("pids")
    scipy.sparse.save_npz("x.npz", power_law(47, 31))


@pytest.fixture
def start(tmp_path):
    """Start the command line on some ranks, and wait until it has done some iterations."""
    jobs = []

    def begin(*arguments, ranks, iterations, env=None, first=""):
        command = map(str, [mpiexec(env), "-n", ranks, *after(NOTE_PID + first), *arguments])
        with open("log", "w") as log:
            how = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            jobs.append(job := subprocess.Popen(command, env=ENV | (env or {}), **how))
        line, log = f"iteration {iterations}/", tmp_path / "log"
        wait_for(lambda: line in log.read_text() or job.poll() is not None, pause=0.002)
        assert job.poll() is None, log.read_text()
        return job, sorted(map(int, os.listdir("pids")))

    yield begin
    for job in jobs:
        if job.poll() is None:
            job.send_signal(signal.SIGINT)
            job.wait(30)


def flags_of(model):
    family = configure(model._command(), model._given())
    known = family.declared()
    for name, value in family.values().items():
        if isinstance(value, bool):
            yield known[name].flag if value else f"--no-{known[name].flag[2:]}"
        elif value is not None:
            yield from (known[name].flag, value)


@pytest.mark.slow
def test_a_fit_killed_at_any_moment_resumes_on_another_grid(
    trial, start, tmp_path, record_property
):
    rng = np.random.default_rng(trial)
    model = clone(MODELS[5 * trial % len(MODELS)])
    model.set_params(
        n_components=30 if model._command() == "hiernmf" else 4, dtype="float64", max_iter=40, tol=0
    )
    x, inputs = input_for(model, (400, 300)), []
    for name, part in (("x", x), ("graph", graph_for(model, x))):
        if part is not None:
            with open(name, "wb") as file:
                (scipy.sparse.save_npz if scipy.sparse.issparse(part) else np.save)(file, part)
            inputs.append(name)
    truth = clone(model).fit(*inputs)
    (tmp_path / "m.h5").write_text("an earlier model")
    command = model._command(), *inputs, "-o", "m.h5", *flags_of(model)
    command += "--checkpoint", "c", "--checkpoint-every", 0, "--grid"
    first = rng.integers(len(GRIDS) - 1)
    (r, c), (rows, columns) = GRIDS[first], rng.choice(np.delete(GRIDS, first, axis=0))
    job, pids = start(
        *command, f"{r}x{c}", ranks=r * c, iterations=rng.integers(1, 15), first=LINGER
    )
    if trial % 2:
        wait_for(lambda: list(tmp_path.glob(".c.*.part")), pause=0)
    else:
        time.sleep(0.02 * rng.random())
    os.kill(rng.choice(pids), signal.SIGKILL)
    assert job.wait(30) != 0
    assert (tmp_path / "m.h5").read_text() == "an earlier model"
    record_property("during_a_write", any(tmp_path.glob(".c.*.part")))
    had_one = os.path.exists("c")
    done = summary(*command, f"{rows}x{columns}", ranks=rows * columns)
    assert ("resumed_after" in done) == had_one
    assert_same_fit(load("m.h5"), truth)
    assert sorted(os.listdir()) == sorted(["log", "m.h5", "pids", "x.npz", *inputs])


def test_a_killed_rank_ends_the_job(start, either_mpi):
    job, pids = start(*FIT, "--max-iter", 10**7, ranks=3, iterations=2, env=either_mpi)
    os.kill(pids[1], signal.SIGKILL)
    assert job.wait(30) != 0
    assert not os.path.exists("m.h5")


def test_a_signal_to_the_launcher_gets_a_checkpoint(start, either_mpi):
    command = *FIT, "--checkpoint", "c", "--max-iter"
    job, _ = start(*command, 10**7, ranks=2, iterations=2, env=either_mpi)
    job.send_signal(signal.SIGUSR1)
    assert job.wait(30) == 75
    assert summary(*command, 1)["resumed_after"] >= 2


def test_ctrl_c_at_mpiexec_gets_a_checkpoint(start):
    command = *FIT, "--checkpoint", "c", "--max-iter"
    job, _ = start(*command, 10**7, ranks=2, iterations=2)
    job.send_signal(signal.SIGINT)
    assert job.wait(30) == 75
    assert summary(*command, 1)["resumed_after"] >= 2


@pytest.mark.parametrize(
    ("fault", "message"), [("None", "TypeError"), ("lambda *_: bytes(2**60)", "out of memory")]
)
def test_a_rank_that_raises_or_runs_out_of_memory_ends_the_job(either_mpi, fault, message):
    text = "import gridfactor.grid.launch as l, gridfactor.models.als as m\n"
    text += f"if l.rank() == 1: m.Als.half_step = {fault}"
    done = launch(*after(text), *FIT, ranks=3, env=either_mpi, status=None, timeout=90)
    assert done.returncode == 1
    assert message in done.stderr
    # An abort may kill the holder of the claim, which the next run then takes over.
    assert set(os.listdir()) - {".m.h5.lock"} == {"pids", "x.npz"}


def test_a_full_disk_leaves_the_last_checkpoint_and_model_whole(tmp_path):
    command = *FIT, "--dtype", "float64", "--checkpoint", "c", "--checkpoint-every", 0
    gridfactor(*command, "--time-limit", 0.001, ranks=2, status=75)
    (tmp_path / "m.h5").write_text("an earlier model")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    full = "import resource, gridfactor.grid.launch as l; l.connect()\n"
    full += "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    errors = launch(*after(full), *command, ranks=2, status=1).stderr
    assert "cannot write c: file too large; going on" in errors
    assert "error: cannot write m.h5" in errors
    errors = launch(*after(full), *command, "--time-limit", 0.001, ranks=2, status=1).stderr
    assert "error: cannot write c" in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before
    gridfactor(*command)
    assert_same_fit(load("m.h5"), ImplicitALS(3, dtype="float64", tol=0).fit("x.npz"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "wheel", "remedy"),
    [("mpiexec.openmpi", True, "pip uninstall mpich"), ("mpiexec", False, "--mpi=pmix")],
)
def test_the_other_librarys_launcher_is_refused(programs, launcher, wheel, remedy):
    programs("mpiexec.openmpi")
    env = {name: v for name, v in OPEN_MPI.items() if not (wheel and name.startswith("MPI4PY"))}
    done = launch(launcher, "-n", 3, "gridfactor", *FIT, env=env, status=2)
    assert done.stderr.count(remedy) == 1
    assert not os.path.exists("m.h5")


def test_a_rank_that_is_ended_while_it_leaves_an_error_to_rank_0_says_nothing():
    second = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
    ended = after("import os, time; time.sleep = lambda _: os.kill(os.getpid(), 15)")
    assert launch(*ended, *FIT, env=second, status=2).stderr == ""


def test_a_lone_process_in_a_larger_allocation_runs_without_starting_mpi():
    step = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    assert "srun --mpi=pmi2" in gridfactor(*FIT, env=step, status=2).stderr
    without = after("import sys; sys.modules.update(mpi4py=None)")
    assert "1 rank on" in launch(*without, *FIT, env={"SLURM_NTASKS": "4"}).stdout
    launch(*without, "als", "--help", env=step)


def test_mpi_is_started_with_one_calling_thread():
    text = "from gridfactor.grid import launch; launch.connect(); from mpi4py import MPI\n"
    launch("python", "-c", text + "assert MPI.Query_thread() == MPI.THREAD_FUNNELED", ranks=2)


def test_the_mpi_wheel_is_only_an_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert not [name for name in project["dependencies"] if "mpich" in name or "openmpi" in name]


@pytest.mark.slow
def test_a_fit_spans_two_hosts_over_tcp(programs):
    programs("ip", "unshare", root=True)
    scipy.sparse.save_npz("x.npz", power_law(900, 700))
    command = ROOT / "scripts/hosts.sh", "gridfactor"
    assert "4 on 2 hosts" in launch(*command, "doctor").stdout
    done = launch(*command, *FIT, "--dtype", "float64", "--grid", "2x2")
    assert int(done.stderr.split()[-3]) > 15 * 350 * 64  # at least the other host's rows of Y
    assert_same_fit(load("m.h5"), ImplicitALS(3, dtype="float64", tol=0).fit("x.npz"))
