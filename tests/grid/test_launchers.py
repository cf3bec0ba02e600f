"""Which launcher a process takes itself to have, and that a job speaks once."""

import json
import os

import pytest
from support import OPEN_MPI, after, gridfactor, launch

from gridfactor.grid import launchers

STEP = "SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4"
PMI2 = "PMI_JOBID=7.1 PMI_FD=9 PMI_RANK=2 PMI_SIZE=4"
PMIX = "PMIX_NAMESPACE=slurm.pmix.7.1 PMIX_RANK=2"
HYDRA = "PMI_FD=5 PMI_RANK=1 PMI_SIZE=3 MPI_LOCALNRANKS=3"
ALONE = None, None, 0, 1

# The variables of an enclosing shell, those that were set since, and what they amount to.
CASES = {
    "nothing": ("", "", ALONE),
    "an allocation": ("", "SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0", ALONE),
    "hydra": ("", HYDRA, ("Hydra", "PMI", 1, 3)),
    "hydra by port": ("", "PMI_PORT=host:1 PMI_ID=1", ("Hydra", "PMI", 1, None)),
    "hydra in a step": ("", f"{STEP} {PMI2} {HYDRA}", ("Hydra", "PMI", 1, 3)),
    "open mpi": ("", "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2", ("Open MPI", "PMIx", 1, 2)),
    "pmix alone": ("", "PMIX_NAMESPACE=a PMIX_RANK=3", ("other", "PMIx", 3, None)),
    "pmix in a step": ("", f"{STEP} PMIX_NAMESPACE=a PMIX_RANK=3", ("other", "PMIx", 3, None)),
    "srun pmi2": ("", f"{STEP} {PMI2}", ("Slurm", "PMI", 2, 4)),
    "srun pmix": ("", f"{STEP} {PMIX}", ("Slurm", "PMIx", 2, 4)),
    "srun cray": ("", f"{STEP} PALS_APID=7.1", ("Slurm", "PMI", 2, 4)),
    "srun from a terminal's step": ("", f"{STEP} SLURM_PTY_PORT=1", ("Slurm", None, 2, 4)),
    "srun from an mpi step": ("", f"{STEP} {PMI2} {PMIX} SLURM_STEP_ID=2", ("Slurm", None, 2, 4)),
    "typed": (f"{STEP} {PMI2}", "", ALONE),
    "typed under pmix": (f"{STEP} {PMIX}", "", ALONE),
    "typed mpiexec": (f"{STEP} {PMI2}", HYDRA, ("Hydra", "PMI", 1, 3)),
}


def variables(text):
    return dict(word.split("=") for word in text.split())


@pytest.mark.parametrize(("shell", "since", "expected"), CASES.values(), ids=CASES)
def test_the_innermost_launcher_is_taken(monkeypatch, shell, since, expected):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", variables(f"{shell} {since}"))
        patch.setattr(launchers, "_of_enclosing_shell", lambda: variables(shell))
        found = launchers.detect()
    kind = (found.launcher.name, found.launcher.protocol) if found.launcher else (None, None)
    assert (*kind, found.rank, found.size) == expected


def test_hydra_by_port_gives_one_job():
    done = launch("mpiexec", "-pmi-port", "-n", 2, "gridfactor", "doctor", "--json")
    assert json.loads(done.stdout)["ranks"] == 2


def test_mpi_has_the_last_word_on_the_rank():
    all_zero = after(
        "from gridfactor.grid import launch as l, launchers as s\n"
        "stated = s.Launch(l.launched().launcher, 0, 2); l.launched = lambda: stated"
    )
    assert json.loads(launch(*all_zero, "doctor", "--json", ranks=2).stdout)["ranks"] == 2


@pytest.mark.slow
def test_a_launcher_with_only_pmix_gets_one_result_and_one_error(programs):
    programs("mpiexec.openmpi")
    command = "env", "-u", "OMPI_COMM_WORLD_RANK", "-u", "OMPI_COMM_WORLD_SIZE", "gridfactor"
    assert (
        json.loads(launch(*command, "doctor", "--json", ranks=2, env=OPEN_MPI).stdout)["ranks"] == 2
    )
    errors = launch(*command, "info", "gone", ranks=2, env=OPEN_MPI, status=2).stderr
    assert errors.count("gridfactor: error") == 1


def test_a_later_rank_is_silent_without_starting_mpi():
    assert gridfactor("--version", env={"PMIX_RANK": "1"}).stdout == ""
