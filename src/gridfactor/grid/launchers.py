"""Which launcher started this process, and as which rank. Nothing here loads MPI.

Launchers say so in environment variables, but every descendant inherits those: a command typed
into the shell of `srun --pty`, and any step or batch job that is started from there.
"""

import contextlib
import os
import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_PROC = Path("/proc")


@dataclass(frozen=True)
class Launcher:
    """The names of the variables that a launcher sets in each rank."""

    name: Literal["Open MPI", "Hydra", "Slurm", "other"]
    protocol: Literal["PMI", "PMIx"] | None  # how the MPI library reaches it
    rank: str
    size: str | None = None
    others: tuple[str, ...] = ()
    job: str | None = None  # where srun's --mpi plugin names the step

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.rank, self.size, *self.others)))


_STEP = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"

# The first whose variables are all set is taken. An mpiexec comes before the step that it runs in.
LAUNCHERS = (
    Launcher("Open MPI", "PMIx", rank="OMPI_COMM_WORLD_RANK", size="OMPI_COMM_WORLD_SIZE"),
    Launcher("Hydra", "PMI", rank="PMI_ID", others=("PMI_PORT",)),  # with -pmi-port
    Launcher(
        "Hydra", "PMI", rank="PMI_RANK", size="PMI_SIZE", others=("PMI_FD", "MPI_LOCALNRANKS")
    ),
    Launcher("Slurm", "PMI", *_STEP, others=("PMI_JOBID", "PMI_FD"), job="PMI_JOBID"),
    Launcher("Slurm", "PMIx", *_STEP, others=("PMIX_NAMESPACE",), job="PMIX_NAMESPACE"),
    Launcher("Slurm", "PMI", *_STEP, others=("PALS_APID",)),  # --mpi=cray_shasta
    Launcher("other", "PMI", rank="PMI_RANK", size="PMI_SIZE", job="PMI_JOBID"),
    Launcher("other", "PMIx", rank="PMIX_RANK", job="PMIX_NAMESPACE"),
    Launcher("Slurm", None, *_STEP),
)


@dataclass(frozen=True)
class Launch:
    """A process's place, as its launcher states it. Some leave the size to MPI."""

    launcher: Launcher | None = None
    rank: int = 0
    size: int | None = 1


@dataclass(frozen=True)
class _Process:
    """What Linux shows of a process."""

    pid: int
    parent: int
    is_interactive_shell: bool
    is_batch_script: bool

    @classmethod
    def of(cls, pid: int) -> _Process:
        stat = (_PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()
        parent, group, _session, terminal = map(int, stat[1:5])
        # A shell with job control leads its process group on a terminal, and ignores Ctrl-Z.
        ignores_stop = bool(int(stat[30]) >> (signal.SIGTSTP - 1) & 1)
        # slurmd runs its own copy of a batch script, and titles the parent "[JOB.batch]".
        is_batch = b"/slurm_script\0" in _title(pid) or b".batch]" in _title(parent)
        return cls(
            pid=pid,
            parent=parent,
            is_interactive_shell=terminal != 0 and group == pid and ignores_stop,
            is_batch_script=is_batch,
        )


def _title(pid: int) -> bytes:
    try:
        return (_PROC / f"{pid}/cmdline").read_bytes()
    except OSError:  # a site may hide other users' processes
        return b""


def _lineage(task: int) -> Iterator[_Process]:
    """This process and its ancestors up to Slurm's task, as far as they can be seen."""
    try:
        yield (process := _Process.of(os.getpid()))
        while process.pid != task:
            yield (process := _Process.of(process.parent))
    except OSError:  # a command in the background has lost its parent once that has ended
        with contextlib.suppress(OSError):
            yield _Process.of(task)


def _of_enclosing_shell() -> dict[str, str]:
    """The environment that Slurm gave the interactive shell or batch script that runs this.

    It is empty for a task of an ordinary step, with or without a wrapper script.
    """
    task = os.environ.get("SLURM_TASK_PID", "")
    lineage = list(_lineage(int(task))) if task.isdigit() else []
    for process in reversed(lineage):
        if process.is_interactive_shell or process.is_batch_script:
            with contextlib.suppress(OSError):
                entries = os.fsdecode((_PROC / f"{process.pid}/environ").read_bytes()).split("\0")
                return dict(entry.split("=", 1) for entry in entries if "=" in entry)
    return {}


def _started_this(launcher: Launcher, shell: dict[str, str]) -> bool:
    """Whether the launcher's variables are set, and were not merely inherited."""
    if not all(name in os.environ for name in launcher.variables):
        return False
    job = os.environ.get(launcher.job, "") if launcher.job else ""
    named_step = re.fullmatch(r"(?:slurm\.pmix\.)?(\d+\.\d+)", job)
    if launcher.name == "Slurm":
        step = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
        is_current = named_step is not None and named_step[1] == step
        return not shell and (launcher.job is None or is_current)
    if named_step and "SLURM_PROCID" in os.environ:
        return False  # left by an outer srun
    return any(shell.get(name) != os.environ[name] for name in launcher.variables)


def detect() -> Launch:
    """How this process was started."""
    shell = _of_enclosing_shell()
    for launcher in LAUNCHERS:
        if _started_this(launcher, shell):
            size = int(os.environ[launcher.size]) if launcher.size else None
            return Launch(launcher, int(os.environ[launcher.rank]), size)
    return Launch()


def forget_others(launcher: Launcher) -> None:
    """Unset what would lead the MPI library to an outer launcher instead of this one."""
    if launcher.protocol != "PMIx":
        for name in [name for name in os.environ if name.startswith("PMIX_")]:
            del os.environ[name]
    if launcher.name != "other" and "PMI_FD" not in launcher.variables:
        os.environ.pop("PMI_FD", None)
