"""Whole processes: from file to file against a pandas and implicit script, and start-up."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench import data, peers
from bench.harness import Bench, Contender, table
from bench.leads import Lead

_SCRIPT = f"""
import sys, pandas, scipy.sparse, threadpoolctl
from implicit.cpu.als import AlternatingLeastSquares
threadpoolctl.threadpool_limits(1, "blas")
frame = pandas.read_csv(sys.argv[1], usecols=[0, 1, 2])
(i, users), (j, items) = (pandas.factorize(frame.iloc[:, side]) for side in (0, 1))
x = scipy.sparse.csr_matrix((1 + {peers.ALPHA} * frame.iloc[:, 2].to_numpy("float32"), (i, j)))
model = AlternatingLeastSquares(64, {peers.REG}, iterations=15)
model.fit(x, show_progress=False)
model.save(sys.argv[2])
"""


def process(_comm: Any, _threads: int, command: list[str], cold: str | None = None) -> Any:
    """With `cold`, in an empty kernel cache under that folder."""
    env = {"NUMBA_CACHE_DIR": f"{cold}/{time.time_ns()}"} if cold else {}

    def timed() -> Any:
        subprocess.run(command, check=True, capture_output=True, env=os.environ | env)
        return lambda: True

    return timed


def whole_processes(bench: Bench) -> None:
    def contender(*command: Any, **more: Any) -> Contender:
        return Contender("", process, {"command": list(map(str, command)), **more})

    def fit(path: Path) -> tuple[Any, ...]:
        same = "--alpha", peers.ALPHA, "--reg", peers.REG, "--tol", 0
        return "gridfactor", "als", path, "-k", 64, *same, "-o", bench.folder / "model.h5"

    rows = []
    data.ratings(bench.folder, *((500, 200, 6000) if bench.smoke else (50_000, 12_000, 5_000_000)))
    generated = bench.folder / "ratings.csv"
    small, real = data.real("movielens-small/ratings.csv"), "MovieLens small"
    files = {real: small} if small and not bench.smoke else {}
    files["5M generated entries"] = generated
    for name, path in files.items():
        peer, ours = (
            contender(sys.executable, "-c", _SCRIPT, path, bench.folder / "model.npz"),
            contender(*fit(path)),
        )
        bench.run(ours)  # compile
        bench.race([peer, ours])
        bench.leads.append(Lead("From CSV to model file", name, peer.median / ours.median, 1))
        rows.append(
            [
                f"`als` of {name}",
                f"{ours.median:.2f}",
                f"pandas and implicit: {peer.median:.2f}",
                f"{max(peer.spread, ours.spread):.0%}",
            ]
        )
    starts = [("`--help`", contender("gridfactor", "--help"), 0.3)]
    for model in ("als", "nmf") if real in files else ():
        first = contender(
            "gridfactor", model, small, "-o", bench.folder / "model.h5", cold=bench.folder
        )
        starts.append((f"A first `{model}` of MovieLens small, which compiles", first, 15))
    for name, ours, most in starts:
        bench.race([ours])
        bench.leads.append(Lead("Start-up, its limit over its time", name, most / ours.median, 1))
        rows.append([name, f"{ours.median:.2f}", f"target: {most}", f"{ours.spread:.0%}"])
    table(
        "Whole processes. The fits against implicit have k = 64 and 15 iterations.",
        ("Command", "Seconds", "Against", "Spread"),
        rows,
    )
