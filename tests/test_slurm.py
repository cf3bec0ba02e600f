"""The templates, submitted to a real Slurm of one node."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import (
    ENV,
    LINGER,
    OPEN_MPI,
    ROOT,
    after,
    assert_same_fit,
    gridfactor,
    launch,
    wait_for,
)

from gridfactor import ImplicitALS, load

pytestmark = pytest.mark.slow

JOB = 'model = "als"\ninput = "r.csv"\noutput = "m.h5"\nk = 4\ndtype = "float64"\ntol = 0\n'
SMALL = "--nodes=1", "--cpus-per-task=1", "--mem=0"


class Slurm:
    def __init__(self, folder):
        self.env = {"SLURM_CONF": f"{folder}/slurm.conf"}

    def run(self, *command, env=None, **how):
        return launch(*command, env=self.env | (env or {}), **how)

    def submit(self, template, *arguments, size=(), env=None):
        script = ROOT / f"slurm/{template}.sbatch"
        return self.run(
            "sbatch", "--parsable", *SMALL, *size, script, *arguments, env=env
        ).stdout.strip()

    def type_into(self, shell, lines):
        """Type lines into the shell that a command opens on a terminal, and leave it."""
        ours, theirs = os.openpty()
        env = ENV | self.env | {"SHELL": "/bin/bash", "HOME": os.getcwd()}
        command = ["setsid", "--ctty", "--wait", *shell.split()]
        Path("typed").write_text(lines)
        with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as job:
            try:
                os.write(ours, f"PATH={ENV['PATH']}; source typed >log 2>&1; exit\n".encode())
                job.wait(90)
            finally:
                job.kill()
                os.close(ours)
                os.close(theirs)

    def outcome(self, job):
        """What scontrol says of a job once it has left the queue."""
        wait_for(lambda: not self.run("squeue", "-h", "-j", job).stdout, pause=0.2)
        return self.run("scontrol", "show", "job", job).stdout


@pytest.fixture(scope="module")
def slurm(programs):
    programs("slurmctld", "slurmd", "sbatch", "munged", root=True)
    folder = tempfile.mkdtemp()  # a socket's path must be short
    launch(ROOT / "scripts/local-slurm.sh", "start", folder)
    yield Slurm(folder)
    launch(ROOT / "scripts/local-slurm.sh", "stop", folder)
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text(JOB)
    gridfactor(
        "generate", "ratings", "-o", "r.csv", "--users", 900, "--items", 300, "--entries", 20_000
    )


def log(job):
    path = Path(f"slurm-{job}.out")
    return path.read_text() if path.exists() else ""


def truth(**more):
    return ImplicitALS(4, dtype="float64", tol=0, **more).fit("r.csv")


def test_one_node(slurm):
    job = slurm.submit("node", "job.toml", size=["--cpus-per-task=3"])
    assert "JobState=COMPLETED" in slurm.outcome(job), log(job)
    assert "1 rank on a 1x1 grid, 3 threads" in log(job)


def test_many_ranks(slurm, either_mpi):
    job = slurm.submit(
        "fit", "job.toml", "--grid", "2x2", size=["--ntasks-per-node=4"], env=either_mpi
    )
    assert "JobState=COMPLETED" in slurm.outcome(job), log(job)
    assert "4 ranks on a 2x2 grid" in log(job)
    assert_same_fit(load("m.h5"), truth())


def test_a_gpu_node(slurm):
    program = """
import stand_in
from gridfactor.grid import placement
placement._open_gpu = stand_in.open_stand_in
"""
    Path("gridfactor").write_text(f'#!/bin/sh\nexec {shlex.join(after(program))} "$@"')
    Path("gridfactor").chmod(0o755)
    env = {"PATH": f"{os.getcwd()}:{ENV['PATH']}", "PYTHONPATH": str(ROOT / "tests")}
    job = slurm.submit("gpu", "job.toml", env=env)
    assert "JobState=COMPLETED" in slurm.outcome(job), log(job)
    assert re.search(r"gpu[:=]1", slurm.outcome(job))
    assert "each, on stand-in" in log(job)
    assert_same_fit(load("m.h5"), truth())


def test_a_plain_srun_is_refused_with_the_remedy(slurm, either_mpi):
    done = slurm.run("srun", "-n", 2, "gridfactor", "run", "job.toml", env=either_mpi, status=2)
    assert done.stderr.count("--mpi=pmix" if either_mpi is OPEN_MPI else "--mpi=pmi2") == 1


TYPED = """
gridfactor doctor --json >typed.json
srun --overlap -n2 --mpi=pmi2 bash -c 'gridfactor doctor --json; true' >step.json
(sh -c 'sleep 0.2; gridfactor doctor --json >orphan.json; touch done' &)
until [ -e done ]; do sleep 0.1; done
mpiexec -launcher fork -n 2 gridfactor doctor --json >hydra.json
srun --overlap -n2 --mpi=none gridfactor doctor 2>refused
sbatch --parsable -n2 --wrap 'gridfactor doctor --json >batch.json' >lone
sbatch --parsable --nodes=1 --cpus-per-task=1 {root}/slurm/fit.sbatch job.toml >template
"""


@pytest.mark.parametrize("shell", ["salloc -n2", "srun --pty -n2 --mpi=pmi2 bash"])
def test_an_interactive_shell_runs_one_process_and_starts_whole_jobs(slurm, shell):
    slurm.type_into(shell, TYPED.format(root=ROOT))
    for name in ("lone", "template"):
        job = Path(name).read_text().strip()
        assert "JobState=COMPLETED" in slurm.outcome(job), log(job)
    assert log(job).count("iteration 1/") == 1
    assert load("m.h5").summary_["ranks"] == 2
    for name, ranks in {"typed": 1, "orphan": 1, "hydra": 2, "step": 2, "batch": 1}.items():
        assert json.loads(Path(f"{name}.json").read_text())["ranks"] == ranks
    assert Path("refused").read_text().count("each rank would be alone") == 1


def test_an_unbound_task_keeps_to_its_cores(slurm):
    found = json.loads(slurm.run("srun", "-n1", "-c1", "gridfactor", "doctor", "--json").stdout)
    assert found["hosts"][0]["threads"] == [1]


def test_a_signalled_job_checkpoints_requeues_and_ends_with_the_same_model(slurm):
    python, _, text = after(LINGER)
    (command := Path("gridfactor").resolve()).write_text(f"#!{python}\n{text}")
    command.chmod(0o755)
    env = {"PATH": f"{command.parent}:{ENV['PATH']}"}
    job = slurm.submit("preemptible", "job.toml", "--max-iter", 40, env=env)
    for run, name in enumerate(("USR1", "TERM"), 1):
        wait_for(lambda run=run: log(job).count("2 ranks on") == run)
        slurm.run("scancel", f"--signal={name}", job)
        wait_for(lambda name=name: f"stopped on SIG{name}" in log(job))
    assert re.search("JobState=COMPLETED.*Restarts=2", slurm.outcome(job), re.DOTALL), log(job)
    assert load("m.h5").summary_["resumed_after"] > 1
    assert_same_fit(load("m.h5"), truth(max_iter=40))
    assert not list(Path().glob("*.checkpoint"))


@pytest.mark.parametrize("template", ["fit", "preemptible", None])
def test_a_killed_rank_fails_the_job(slurm, template):
    if template:
        job = slurm.submit(template, "job.toml", "--max-iter", 10**8)
    else:
        plain = "srun --mpi=pmi2 gridfactor run job.toml --max-iter 100000000"
        job = slurm.run("sbatch", "--parsable", "-n", 2, "--wrap", plain).stdout.strip()
    wait_for(lambda: "iteration 2/" in log(job))
    tasks = re.findall(r"^(\d+) +\d+ +0 +1 ", slurm.run("scontrol", "listpids", job).stdout, re.M)
    os.kill(int(tasks[0]), signal.SIGKILL)
    wait_for(lambda: "JobState=FAILED" in slurm.run("scontrol", "show", "job", job).stdout, 30, 0.2)


def test_a_sweep_fits_each_line(slurm):
    Path("flags.txt").write_bytes(b"-k 2 --reg 1\r\n-k 3")
    job = slurm.submit("sweep", "job.toml", "flags.txt", size=["--array=1-2"])
    assert slurm.outcome(job).count("JobState=COMPLETED") == 2
    assert [json.loads(Path(f"sweep-{job}/{n}.json").read_text())["k"] for n in (1, 2)] == [2, 3]
    assert load(f"sweep-{job}/1.h5").reg == 1


def test_a_scaling_study_ends_with_its_plot(slurm):
    Path("slurm").symlink_to(ROOT / "slurm")
    job = slurm.submit("scaling", 10_000, "-k", 4)
    assert "JobState=COMPLETED" in slurm.outcome(job), log(job)
    rows = re.findall(r"^(strong|weak),(\d)", log(job), re.MULTILINE)
    assert rows == [("strong", "1"), ("strong", "2"), ("weak", "1"), ("weak", "2")]
    assert load(f"scaling-{job}/weak-2.h5").summary_["entries"] == 20_000
    assert Path(f"scaling-{job}/scaling.png").read_bytes().startswith(b"\x89PNG")
