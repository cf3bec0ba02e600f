"""Joining the ranks that a launcher started. MPI is started only if there are several."""

import atexit
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from gridfactor.errors import InputError

# Where each launcher states the size of the job and this process's place in it. Slurm sets its
# pair in a job step only, so a lone process in a batch script is not taken for one of many.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)

# Without these, a waiting MPICH rank keeps its core from one that has work, for milliseconds.
GIVING_WAY = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "20",
}


def launched() -> tuple[int, int]:
    """This process's rank and the number of ranks, according to the launcher."""
    for size, rank in _LAUNCHERS:
        # What is typed into the shell of `srun --pty` runs once, however many tasks the step has.
        if size in os.environ and not (size.startswith("SLURM") and "SLURM_PTY_PORT" in os.environ):
            return int(os.environ.get(rank, 0)), int(os.environ[size])
    return 0, 1


def _mpi() -> Any:
    """mpi4py's module, with the library loaded. That does not start it."""
    import mpi4py

    mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
    try:
        with warnings.catch_warnings(action="ignore"):  # of a mismatch, which `connect` explains
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"no MPI library could be loaded ({str(error).splitlines()[0]}). Load your cluster's "
            "MPI module, or install the extra [mpich]"
        ) from None
    return MPI


def library() -> str:
    """The MPI library's name and version. This does not start it."""
    text = _mpi().Get_library_version()
    return " ".join(text.splitlines()[0].split()).split(",")[0]


def is_wheel() -> bool:
    """Whether the Python environment has an MPI of its own, which mpi4py prefers."""
    return any(Path(sys.prefix, "lib").glob("libmpi.*")) and not (
        {"MPI4PY_LIBMPI", "MPI4PY_MPIABI"} & set(os.environ)
    )


def _is_open_mpi() -> bool:
    return bool(_mpi().get_vendor()[0] == "Open MPI")


def srun_plugin() -> str:
    """The value of srun's --mpi that suits the library."""
    return "pmix" if _is_open_mpi() else "cray_shasta" if "CRAY" in library() else "pmi2"


def _would_abort() -> bool:
    """Whether the launcher is one under which the library ends the process as it starts."""
    if _is_open_mpi():
        return not any(name.startswith(("PMI", "OMPI_COMM_WORLD")) for name in os.environ)
    return "OMPI_COMM_WORLD_SIZE" in os.environ or ("PMIX_RANK" in os.environ and is_wheel())


def _guard_step() -> None:
    """Have a Slurm step ended if this task dies, since srun would leave the others waiting for it.

    A shell holds the other end of a pipe, which closes unwritten only on such a death.
    """
    step = [os.environ.get(name, "") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID")]
    under_mpiexec = {"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"} & set(os.environ)
    if all(step) and not under_mpiexec:
        command = "sh", "-c", 'read -r _ || exec scancel --signal=KILL "$0.$1"', *step
        quiet = subprocess.DEVNULL
        guard = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        atexit.register(guard.communicate, b"\n")


def connect() -> Any:
    """The communicator of all launched ranks, or None for a lone process."""
    size = launched()[1]
    stated = any(name in os.environ for name, _ in _LAUNCHERS)
    if size == 1 and (stated or "PMIX_RANK" not in os.environ):  # PMIx alone states no size
        return None
    mpi = _mpi()
    if not mpi.Is_initialized() and not _would_abort():
        _guard_step()
        if int(os.environ.get("MPI_LOCALNRANKS", 0)) > (os.cpu_count() or 1):
            for name, value in GIVING_WAY.items():
                os.environ.setdefault(name, value)
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    if not mpi.Is_initialized() or (size > 1 and mpi.COMM_WORLD.Get_size() == 1):
        wheel = ". To use the system's MPI instead: pip uninstall mpich" * is_wheel()
        raise InputError(
            f"the launcher does not match the MPI library ({library()}), so each rank would be "
            f"alone. Use that library's own mpiexec, or srun --mpi={srun_plugin()}{wheel}"
        )
    return mpi.COMM_WORLD


def abort(status: int) -> None:
    """End every rank, if there are others."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and mpi.COMM_WORLD.Get_size() > 1:
        sys.stderr.flush()
        time.sleep(0.2)  # let the launcher pass on what was written
        mpi.COMM_WORLD.Abort(status)
