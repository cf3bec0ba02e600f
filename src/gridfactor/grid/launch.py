"""Joining the ranks that a launcher started. MPI is started only if there are several."""

import os
import sys
import time
from typing import Any

from gridfactor.errors import InputError

# Where each launcher states the size of the job and this process's place in it. Slurm sets its
# pair in a job step only, so a lone process in a batch script is not taken for one of many.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


def launched() -> tuple[int, int]:
    """This process's rank and the number of ranks, according to the launcher."""
    for size, rank in _LAUNCHERS:
        if size in os.environ:
            return int(os.environ.get(rank, 0)), int(os.environ[size])
    return 0, 1


def connect() -> Any:
    """The communicator of all launched ranks, or None for a lone process."""
    size = launched()[1]
    if size == 1 and "PMIX_RANK" not in os.environ:  # PMIx alone does not state the size
        return None
    import mpi4py

    mpi4py.rc.thread_level = "funneled"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{size} ranks were launched, but no MPI library could be loaded "
            f"({str(error).splitlines()[0]}). Load your cluster's MPI module, or install the "
            "extra [mpich]"
        ) from None
    if size > 1 and MPI.COMM_WORLD.Get_size() == 1:
        library = " ".join(MPI.Get_library_version().splitlines()[0].split()).split(",")[0]
        raise InputError(
            f"{size} ranks were launched, but each believes that it is alone: the launcher does "
            f"not match the MPI library ({library}). Use that library's own mpiexec, or under "
            "Slurm srun --mpi=pmi2 for MPICH and srun --mpi=pmix for Open MPI"
        )
    return MPI.COMM_WORLD


def abort(status: int) -> None:
    """End every rank, if there are others."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and mpi.COMM_WORLD.Get_size() > 1:
        sys.stderr.flush()
        time.sleep(0.2)  # let the launcher pass on what was written
        mpi.COMM_WORLD.Abort(status)
