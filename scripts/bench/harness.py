"""Running contenders in processes of their own, in turn, and tabulating them."""

import importlib
import json
import os
import pickle
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

# A virtual machine hands idle memory back to its host, and then takes milliseconds over a fresh
# page. So that this does not swamp short runs, each first touches and frees this many bytes.
_TOUCHED = 1 << 27


@dataclass
class Contender:
    """`prepare(comm, threads, **settings)` loads the input and returns the call to be timed.

    That call returns a function that gives the result, so that collecting it is not timed; or that
    and its own count of seconds, such as those of an iteration. `threads` is by default its share.
    """

    name: str
    prepare: Callable[..., Any]
    settings: dict[str, Any]
    ranks: int = 1
    peer: bool = True
    threads: int | None = None
    seconds: list[float] = field(default_factory=list)
    result: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        """The range of its runs, as a share of their median."""
        return (max(self.seconds) - min(self.seconds)) / self.median


@dataclass
class Bench:
    folder: Path
    cores: int
    rounds: int
    smoke: bool
    seed: int
    planc: tuple[str, str] | None  # its folder and its launcher
    leads: list[Any]
    earlier: str | None  # the command of another release

    def ours(
        self, prepare: Callable[..., Any], label: str = "", **settings: Any
    ) -> list[Contender]:
        """gridfactor as threads and as ranks."""
        return [
            Contender(f"gridfactor{label}, {self.cores} {kind}", prepare, settings, ranks, False)
            for kind, ranks in (("threads", 1), ("ranks", self.cores))[: 2 - self.smoke]
        ]

    def run(self, contender: Contender) -> float:
        """One run. The first one's result is kept in the contender."""
        out, prepare = self.folder / "result", contender.prepare
        job = [prepare.__module__, prepare.__name__, contender.settings, contender.ranks]
        job += [
            contender.threads or self.cores // contender.ranks,
            str(out),
            contender.result is None,
        ]
        launcher = ["mpiexec", "-n", str(contender.ranks)] * (contender.ranks > 1)
        command = [*launcher, sys.executable, "-m", "bench.harness", json.dumps(job, default=str)]
        if self.smoke and contender.ranks == 1:
            _work(*json.loads(command[-1]))
        else:
            subprocess.run(command, check=True, cwd=Path(__file__).parent.parent, stdout=sys.stderr)
        seconds, result = pickle.loads(out.read_bytes())
        contender.result = result if contender.result is None else contender.result
        return seconds

    def race(self, contenders: list[Contender], rounds: int | None = None) -> None:
        """Run each in turn, until all have had their rounds."""
        for done in range(rounds or self.rounds):
            for contender in contenders:
                if len(contender.seconds) == done:
                    contender.seconds.append(self.run(contender))


def table(title: str, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table."""
    print(f"\n{title}\n\n| " + " | ".join(columns) + " |\n|" + " --- |" * len(columns))
    for row in rows:
        print(line := "| " + " | ".join(map(str, row)) + " |")
        print(line, file=sys.stderr, flush=True)


def report(
    title: str, contenders: list[Contender], quality: str, measure: Callable[[Any], float]
) -> None:
    """Print median seconds, their range, quality, and our leads."""
    peers, rows = [contender for contender in contenders if contender.peer], []
    for one in contenders:
        spread = f"{min(one.seconds):.3g} to {max(one.seconds):.3g}"
        leads = ["" if one.peer else f"{peer.median / one.median:.1f}" for peer in peers]
        rows.append([one.name, f"{one.median:.3g}", spread, f"{measure(one.result):.5g}", *leads])
    table(
        f"{title}.",
        ["", "Seconds", "Range", quality, *(f"Lead over {peer.name}" for peer in peers)],
        rows,
    )


def blas_kind() -> str:
    """The processor that NumPy's BLAS has chosen its kernels for."""
    return next(
        pool.get("architecture", "") for pool in threadpool_info() if pool["user_api"] == "blas"
    )


def machine(cores: int) -> str:
    """The hardware and the versions."""
    cpu = re.search(r"model name\s*: (.*)", info := Path("/proc/cpuinfo").read_text())
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in info), "")
    names = ("numba", "implicit", "irspack", "cmfrec", "scikit-learn", "tensorly", "polars")
    versions = ", ".join(
        f"{name} {version(name)}"
        for name in names
        if find_spec(name.replace("scikit-learn", "sklearn"))
    )
    processor = cpu[1] if cpu else os.uname().machine
    return f"{cores} cores of {processor} ({vectors}; BLAS for {blas_kind()}); {versions}"


def _work(
    module: str, name: str, settings: Any, ranks: int, threads: int, out: str, wanted: bool
) -> None:
    comm = importlib.import_module("mpi4py.MPI").COMM_WORLD if ranks > 1 else None
    timed = getattr(importlib.import_module(module), name)(comm, threads, **settings)
    np.ones(_TOUCHED, np.uint8)
    if comm:
        comm.Barrier()
    began = time.perf_counter()
    collect = timed()
    if comm:
        comm.Barrier()
    collect, seconds = (
        collect if isinstance(collect, tuple) else (collect, time.perf_counter() - began)
    )
    result = collect() if wanted else None
    if not comm or comm.rank == 0:
        Path(out).write_bytes(pickle.dumps((seconds, result)))


if __name__ == "__main__":
    _work(*json.loads(sys.argv[1]))
