"""Fits across hosts that a slow link joins: their speed, and the bytes that cross."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench import data, measures, nmf
from bench.harness import Bench, table
from gridfactor import load
from gridfactor.grid.launch import GIVING_WAY

_HOSTS = Path(__file__).parents[1] / "hosts.sh"
_TWO_HOSTS = _HOSTS, "-n", 2, "-m", 1500, "-r"  # and then the ranks on each
_GIVING_WAY = "env", *map("=".join, GIVING_WAY.items())  # for ranks that outnumber the cores


@dataclass(frozen=True)
class _Case:
    name: str
    model: str
    path: Path
    iterations: int


def _output(*command: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)


def _converted(bench: Bench, case: _Case, program: str = "gridfactor") -> _Case:
    _output(program, "convert", case.path, "-o", out := bench.folder / "converted.h5")
    return replace(case, path=out)


def _can_make_hosts() -> bool:
    if os.geteuid() != 0:
        print("Making hosts needs root, so they are left out.", file=sys.stderr)
    return os.geteuid() == 0


def _cases(bench: Bench) -> Iterator[_Case]:
    if not _can_make_hosts():
        return
    x = data.drawn(bench, 400_000, 40_000, 20_000_000)
    tall = data.saved(bench, x)
    yield _Case(f"Implicit ALS, {data.describe(x)}", "als", tall, 15)
    if bench.smoke:
        return
    yield _Case("NMF, the same", "nmf", tall, 30)
    if folder := data.real(""):
        yield _Case("Implicit ALS, Gowalla", "als", folder / "gowalla/train.tsv.gz", 15)
        graph = folder / "com-dblp/com-dblp.ungraph.txt.gz"
        yield _Case("SymNMF, com-DBLP", "symnmf", graph, 30)


def _fit(bench: Bench, case: _Case, iterations: int, k: int = 64) -> list[Any]:
    flags = "-k", k, "--max-iter", iterations, "--tol", 0, "--threads", 1
    return [case.model, case.path, *flags, "-o", bench.folder / "model.h5"]


def _planned(case: _Case, *flags: Any) -> Any:
    command = "gridfactor", "plan", "--model", case.model, case.path, "-k", 64, *flags, "--json"
    return json.loads(_output(*command).stdout)


def speed(bench: Bench) -> None:
    launchers = ["taskset", "-c", min(os.sched_getaffinity(0))], [*_TWO_HOSTS, 1]
    machine = bench.folder / "machine.json"

    def measured(case: _Case, launcher: list[Any]) -> tuple[float, float, float]:
        _output(*launcher, "gridfactor", *_fit(bench, case, case.iterations))
        model = load(bench.folder / "model.h5")
        iteration = np.median(model.history_["seconds"])
        return iteration, sum(model.summary_["seconds"].values()), model.summary_["objective"]

    def row(case: _Case) -> list[str]:
        case = _converted(bench, case)
        runs = [[measured(case, launcher) for launcher in launchers] for _ in range(bench.rounds)]
        one, two = np.median(runs, axis=0)
        _output(*launchers[1], "gridfactor", "doctor", "-o", machine)
        planned = _planned(case, "--machine", machine, "--nodes", 2)["seconds_per_iteration"]
        return [
            f"{case.name}, {case.iterations} iterations",
            f"{one[0]:.3g}",
            f"{one[0] / two[0]:.2f}",
            f"{one[1]:.3g}",
            f"{one[1] / two[1]:.2f}",
            f"{two[2] / one[2]:.5f}",
            f"{planned / two[0]:.2f}",
        ]

    table(
        "Two hosts of one core each against one core, at k = 64.",
        (
            "Case",
            "Iteration, seconds",
            "Speed-up",
            "Whole fit, seconds",
            "Speed-up",
            "Objective",
            "`plan` over the two hosts' iteration",
        ),
        map(row, _cases(bench)),
    )


def against_planc(bench: Bench) -> None:
    """PLANC must be built with MPICH. Its SymNMF needs a square grid, so two ranks on a host."""
    if not bench.planc or not _can_make_hosts():
        print("PLANC was not given.")
        return

    def row(source: str, a: Any, k: int, is_graph: bool) -> list[str]:
        if is_graph:
            error = functools.partial(nmf.symmetric_error, a)
            how = (2, 2), nmf.SYMNMF_SOLVERS, error, (*_GIVING_WAY, *_TWO_HOSTS, 2)
            estimator, own = "SymNMF", {"normalize": "none"}
        else:
            error = functools.partial(measures.squared_error, a)
            how = (2, 1), nmf.NMF_SOLVERS, error, (*_TWO_HOSTS, 1)
            estimator, own = "NMF", {}
        (peer,) = nmf.best_planc(bench, a, k, *how)
        target = error(peer.result)
        needed = data.iterations_to_reach(target, a, estimator, 160, n_components=k, tol=0, **own)
        case = _converted(bench, _Case("", estimator.lower(), data.saved(bench, a), needed))
        flags = [f"--{name}={value}" for name, value in own.items()]
        seconds = []
        for done in range(1, bench.rounds + 1):
            bench.race([peer], done)
            _output(*_TWO_HOSTS, 1, "gridfactor", *_fit(bench, case, needed, k), *flags)
            model = load(bench.folder / "model.h5")
            seconds.append(sum(model.summary_["seconds"].values()))
        factors = model.row_factors_, getattr(model, "col_factors_", model.row_factors_)
        return [
            f"{estimator}, {data.describe(a, source)}, k = {k}: our {needed}",
            f"{peer.name} {peer.median:.3g}",
            f"{np.median(seconds):.3g}",
            f"{peer.median / np.median(seconds):.1f}",
            f"{error(factors) / target:.4f}",
        ]

    def rows() -> Iterator[list[str]]:
        yield row("generated", data.drawn(bench, 400_000, 40_000, 20_000_000), 64, False)
        for graph in nmf.graphs(bench):
            yield row(*graph, True)

    table(
        f"Whole fits on the same two hosts, to the error of {nmf.PLANCS}.",
        ("Case", "Peer, seconds", "Ours", "Lead", "Squared error, ours / peer's"),
        rows(),
    )


def traffic(bench: Bench) -> None:
    hosts, each = (2, 1) if bench.smoke else (4, 4)
    shorter, longer = 3, 7

    def crossed(case: _Case, program: str) -> float:
        case = _converted(bench, case, program)
        launcher = *_GIVING_WAY, _HOSTS, "-n", hosts, "-r", each, program
        first, second = (
            int(_output(*launcher, *_fit(bench, case, iterations)).stderr.split()[-3])
            for iterations in (shorter, longer)
        )
        return (second - first) / (longer - shorter)

    def row(case: _Case) -> list[str]:
        counted = crossed(case, "gridfactor")
        made = _planned(case, "--nodes", hosts, "--ranks", hosts * each, "--cores", each)
        return [
            case.name,
            made["grid"],
            f"{counted / 1e6:.1f}",
            f"{made['bytes_between_hosts'] / counted:.2f}",
            f"{counted / crossed(case, bench.earlier):.2f}" if bench.earlier else "",
        ]

    earlier = _output(bench.earlier, "--version").stdout.split()[-1] if bench.earlier else "earlier"
    table(
        f"What crosses between {hosts} hosts of {each} ranks each in an iteration, at k = 64.",
        ("Case", "Grid", "MB", "`plan` over that", f"That over {earlier}'s"),
        map(row, _cases(bench)),
    )
