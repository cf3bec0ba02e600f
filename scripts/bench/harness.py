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
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info


@dataclass
class Contender:
    """`prepare(comm, threads, **settings)` loads the input and returns the call to be timed.

    That call returns a function that gives the result, so that collecting it is not timed.
    """

    name: str
    prepare: Callable[..., Any]
    settings: dict[str, Any]
    ranks: int = 1
    peer: bool = True
    seconds: list[float] = field(default_factory=list)
    result: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Bench:
    folder: Path
    cores: int
    rounds: int
    smoke: bool

    def ours(
        self, prepare: Callable[..., Any], label: str = "", **settings: Any
    ) -> list[Contender]:
        """gridfactor as threads and as ranks."""
        return [
            Contender(f"gridfactor{label}, {self.cores} {kind}", prepare, settings, ranks, False)
            for kind, ranks in (("threads", 1), ("ranks", self.cores))
        ]

    def run(self, contender: Contender) -> float:
        """One run. The result is kept in the contender."""
        out, prepare = self.folder / "result", contender.prepare
        job = [prepare.__module__, prepare.__name__, contender.settings, contender.ranks]
        job += [self.cores // contender.ranks, str(out)]
        launcher = ["mpiexec", "-n", str(contender.ranks)] * (contender.ranks > 1)
        command = [*launcher, sys.executable, "-m", "bench.harness", json.dumps(job, default=str)]
        subprocess.run(command, check=True, cwd=Path(__file__).parent.parent, stdout=sys.stderr)
        seconds, contender.result = pickle.loads(out.read_bytes())
        return seconds

    def race(self, contenders: list[Contender]) -> None:
        """Run each in turn, round after round. Ours first run once untimed, to compile."""
        for contender in contenders:
            if not contender.peer and not self.smoke:
                self.run(contender)
        for _ in range(self.rounds):
            for contender in contenders:
                contender.seconds.append(self.run(contender))


def report(
    title: str,
    contenders: list[Contender],
    quality: str,
    measure: Callable[[Any], float],
    per: int = 1,
) -> None:
    """Print median seconds (divided by `per`), their range, quality, and our leads."""
    peers = [contender for contender in contenders if contender.peer]
    columns = ["", "Seconds", "Range", quality, *(f"Lead over {peer.name}" for peer in peers)]
    print(f"\n{title}\n\n| " + " | ".join(columns) + " |\n|" + " --- |" * len(columns))
    for one in contenders:
        spread = f"{min(one.seconds) / per:.3g} to {max(one.seconds) / per:.3g}"
        leads = ["" if one.peer else f"{peer.median / one.median:.1f}" for peer in peers]
        cells = [one.name, f"{one.median / per:.3g}", spread, f"{measure(one.result):.5g}", *leads]
        print("| " + " | ".join(cells) + " |", flush=True)


def machine(cores: int) -> str:
    """The hardware and the versions."""
    importlib.import_module("numpy")
    cpu = re.search(r"model name\s*: (.*)", info := Path("/proc/cpuinfo").read_text())
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in info), "")
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = ", ".join({f"{pool['internal_api']} {pool.get('architecture')}" for pool in pools})
    names = "gridfactor", "numba", "implicit", "irspack", "scikit-learn"
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    return (
        f"{cores} cores of {cpu[1] if cpu else os.uname().machine} ({vectors}; {blas}); {versions}"
    )


def _work(module: str, name: str, settings: Any, ranks: int, threads: int, out: str) -> None:
    comm = importlib.import_module("mpi4py.MPI").COMM_WORLD if ranks > 1 else None
    timed = getattr(importlib.import_module(module), name)(comm, threads, **settings)
    if comm:
        comm.Barrier()
    began = time.perf_counter()
    collect = timed()
    if comm:
        comm.Barrier()
    seconds = time.perf_counter() - began
    result = collect()
    if not comm or comm.rank == 0:
        Path(out).write_bytes(pickle.dumps((seconds, result)))


if __name__ == "__main__":
    _work(*json.loads(sys.argv[1]))
