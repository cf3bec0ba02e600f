"""Joining the ranks that a launcher started. MPI is started only if there are several."""

import atexit
import functools
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from gridfactor.errors import InputError
from gridfactor.grid import launchers

if TYPE_CHECKING:  # that module loads NumPy
    from gridfactor.grid.group import Comm

# Without these, a waiting MPICH rank keeps its core from one that has work, for milliseconds.
GIVING_WAY = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "20",
}


# Once for a process, since starting MPI changes the environment.
launched = functools.cache(launchers.detect)


def _started() -> Comm:
    """The communicator of all ranks while MPI runs, else None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi.COMM_WORLD if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def rank() -> int:
    """This process's rank: MPI's once that has joined the ranks, and until then the launcher's."""
    comm = _started()
    return comm.Get_rank() if comm is not None and comm.Get_size() > 1 else launched().rank


def _mpi() -> ModuleType:
    """mpi4py's module, with the library loaded. That does not start it."""
    import mpi4py

    mpi4py.rc.initialize = False
    mpi4py.rc.finalize = True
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


def _may_suit(launcher: launchers.Launcher) -> bool:
    """Whether to try the library under this launcher. Under the others it may end the process."""
    if _is_open_mpi():
        return launcher.protocol is not None and launcher.name != "Hydra"
    return launcher.name != "Open MPI" and not (launcher.protocol == "PMIx" and is_wheel())


def _guard_step() -> None:
    """Have a Slurm step ended if this task dies, since srun would leave the others waiting for it.

    A shell holds the other end of a pipe, which closes unwritten only on such a death.
    """
    step = [os.environ.get(name, "") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID")]
    if all(step):
        command = "sh", "-c", 'read -r _ || exec scancel --signal=KILL "$0.$1"', *step
        quiet = subprocess.DEVNULL
        guard = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        atexit.register(guard.communicate, b"\n")


def _start(launcher: launchers.Launcher) -> None:
    launchers.forget_others(launcher)
    if launcher.name == "Slurm":
        _guard_step()
    if int(os.environ.get("MPI_LOCALNRANKS", 0)) > (os.cpu_count() or 1):
        for name, value in GIVING_WAY.items():
            os.environ.setdefault(name, value)
    _mpi().Init_thread(_mpi().THREAD_FUNNELED)


def connect() -> Comm:
    """The communicator of all launched ranks, or None for a lone process."""
    stated = launched()
    if stated.launcher is None or stated.size == 1:
        return None
    if not _mpi().Is_initialized() and _may_suit(stated.launcher):
        _start(stated.launcher)
    comm = _started()
    has_company = stated.size is not None or stated.rank > 0
    if comm is None or (has_company and comm.Get_size() == 1):
        wheel = ". To use the system's MPI instead: pip uninstall mpich" if is_wheel() else ""
        raise InputError(
            f"the launcher does not match the MPI library ({library()}), so each rank would be "
            f"alone. Use that library's own mpiexec, or srun --mpi={srun_plugin()}{wheel}"
        )
    return comm


def abort(status: int) -> None:
    """End every rank, if there are others."""
    comm = _started()
    if comm is not None and comm.Get_size() > 1:
        sys.stderr.flush()
        time.sleep(0.2)  # let the launcher pass on what was written
        comm.Abort(status)
