"""Fits across hosts that a slow link joins: their speed, and the bytes that cross."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import data
from bench.harness import Bench, table
from gridfactor import load

_HOSTS = Path(__file__).parents[1] / "hosts.sh"
_MBIT = 1500


@dataclass(frozen=True)
class _Case:
    name: str
    model: str
    path: Path
    iterations: int


def _output(*command: Any, **variables: str) -> subprocess.CompletedProcess[str]:
    env = os.environ | variables
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, env=env
    )


def _cases(bench: Bench) -> Iterator[_Case]:
    def converted(path: Path) -> Path:
        _output("gridfactor", "convert", path, "-o", out := bench.folder / f"{path.name}.h5")
        return out

    if os.geteuid() != 0:
        print("Making hosts needs root, so they are left out.", file=sys.stderr)
        return
    x = data.drawn(bench, 400_000, 40_000, 20_000_000)
    tall = converted(data.saved(bench, x))
    yield _Case(f"Implicit ALS, {data.describe(x)}", "als", tall, 15)
    if bench.smoke:
        return
    yield _Case("NMF, the same", "nmf", tall, 30)
    if folder := data.real(""):
        yield _Case("Implicit ALS, Gowalla", "als", converted(folder / "gowalla/train.tsv.gz"), 15)
        graph = converted(folder / "com-dblp/com-dblp.ungraph.txt.gz")
        yield _Case("SymNMF, com-DBLP", "symnmf", graph, 30)


def _fit(bench: Bench, case: _Case, iterations: int) -> list[Any]:
    flags = "-k", 64, "--max-iter", iterations, "--tol", 0, "--threads", 1
    return ["gridfactor", case.model, case.path, *flags, "-o", bench.folder / "model.h5"]


def speed(bench: Bench) -> None:
    launchers = (
        ["taskset", "-c", min(os.sched_getaffinity(0))],
        [_HOSTS, "-n", 2, "-r", 1, "-m", _MBIT],
    )

    def measured(case: _Case, launcher: list[Any]) -> tuple[float, float, float]:
        _output(*launcher, *_fit(bench, case, case.iterations))
        model = load(bench.folder / "model.h5")
        iteration = np.median(model.history_["seconds"])
        return iteration, sum(model.summary_["seconds"].values()), model.summary_["objective"]

    def row(case: _Case) -> list[str]:
        runs = [[measured(case, launcher) for launcher in launchers] for _ in range(bench.rounds)]
        one, two = np.median(runs, axis=0)
        return [
            f"{case.name}, {case.iterations} iterations",
            f"{one[0]:.3g}",
            f"{one[0] / two[0]:.2f}",
            f"{one[1]:.3g}",
            f"{one[1] / two[1]:.2f}",
            f"{two[2] / one[2]:.5f}",
        ]

    table(
        "Two hosts of one core each against one core, at k = 64.",
        ("Case", "Iteration, seconds", "Speed-up", "Whole fit, seconds", "Speed-up", "Objective"),
        map(row, _cases(bench)),
    )


def traffic(bench: Bench) -> None:
    hosts, each = (2, 1) if bench.smoke else (4, 4)
    shorter, longer = 3, 7

    def crossed(case: _Case, iterations: int) -> int:
        command = _HOSTS, "-n", hosts, "-r", each, *_fit(bench, case, iterations)
        # Waiting ranks must not spin, since they outnumber the cores.
        done = _output(*command, MPIR_CVAR_CH4_PROGRESS_THROTTLE="1")
        return int(done.stderr.split()[-3])

    def row(case: _Case) -> list[str]:
        counted = (crossed(case, longer) - crossed(case, shorter)) / (longer - shorter)
        sizes = "--nodes", hosts, "--ranks", hosts * each, "--cores", each
        command = "gridfactor", "plan", "--model", case.model, case.path, "-k", 64, *sizes
        made = json.loads(_output(*command, "--json").stdout)
        planned = made["bytes_between_hosts"] / counted
        return [case.name, made["grid"], f"{counted / 1e6:.1f}", f"{planned:.2f}"]

    table(
        f"What crosses between {hosts} hosts of {each} ranks each in an iteration, at k = 64.",
        ("Case", "Grid", "MB", "`plan` over that"),
        map(row, _cases(bench)),
    )
