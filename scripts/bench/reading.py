"""Reading, and the time and memory of whole runs from file to file."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench import data
from bench.harness import Bench, Contender, report
from gridfactor.jobs import generate
from gridfactor.jobs.options import resolve
from gridfactor.jobs.problem import laid_out, read_source
from gridfactor.jobs.recipes import recipe_for
from gridfactor.jobs.session import session

# Runs the command line, and then prints the rank's peak memory in bytes.
_MEASURED = """
import atexit, re, sys
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
atexit.register(lambda: sys.stderr.write(f"peak {peak()}\\n"))
from gridfactor.cli.main import main
main()
"""


def bare_polars(_comm: Any, _threads: int, path: str) -> Any:
    def timed() -> Any:
        count = pl.read_csv(path).height
        return lambda: count

    return timed


def to_matrix(comm: Any, threads: int, path: str, small: str) -> Any:
    options = resolve("als", {})

    def read(name: str) -> int:
        with session(comm, threads) as (world, team):
            recipe = recipe_for("als", options)
            source = read_source(world, team, name, recipe, options)
            with laid_out(world, team, source, recipe, options) as problem:
                return problem.matrix.count()

    def timed() -> Any:
        count = read(path)
        return lambda: count

    read(small)  # finish importing
    return timed


def run(*arguments: Any, ranks: int = 1) -> tuple[float, list[int]]:
    """The seconds that a command takes, and each rank's peak memory."""
    launcher = ["mpiexec", "-n", ranks] * (ranks > 1)
    command = [*launcher, sys.executable, "-c", _MEASURED, *arguments]
    began = time.perf_counter()
    errors = subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stderr
    peaks = [int(line[5:]) for line in errors.splitlines() if line.startswith("peak ")]
    return time.perf_counter() - began, peaks


def speed(bench: Bench) -> None:
    csv, converted, small = (bench.folder / name for name in ("timed.csv", "timed.h5", "small.csv"))
    generate.ratings(None, str(csv), *data.twenty_million(bench.smoke), 20, 0.3)
    frame = pl.read_csv(csv)
    frame = frame.with_columns(
        pl.col("rating").cast(pl.Float32),
        timestamp=np.random.default_rng(0).integers(9e8, 15e8, len(frame)),
    )
    frame.write_csv(csv)
    frame.head(999).write_csv(small)
    run("convert", csv, "-o", converted)
    contenders = [
        Contender("polars' read_csv", bare_polars, {"path": csv}),
        *bench.ours(to_matrix, " from CSV", path=csv, small=small),
        *bench.ours(to_matrix, " from the converted file", path=converted, small=small),
    ]
    bench.run(contenders[1])  # compile
    bench.race(contenders)
    title = f"From a generated CSV of {os.path.getsize(csv) / 1e6:.0f} MB to a matrix ready to fit"
    report(title, contenders, "Million entries", lambda count: count / 1e6)


def memory(bench: Bench, cases: Any = ((10, 1), (100, 1), (100, 4)), convert: bool = False) -> None:
    """Implicit ALS with k = 64 and 10 iterations, on entries in Netflix's proportions."""
    print("\n| Entries | From | Ranks | Seconds | Peak GB | Bytes an entry | Fullest rank |")
    print("| --- " * 7 + "|")
    for millions, ranks in cases:
        entries, path = (
            millions * (1000 if bench.smoke else 10**6),
            Path(bench.folder, f"{millions}.csv"),
        )
        if not path.exists():
            generate.ratings(None, str(path), entries * 480_189 // 10**8, 17_770, entries, 20, 0.3)
        if convert:
            run("convert", path, "-o", converted := path.with_suffix(".h5"))
            path.unlink()
            path = converted
        fit = "als", path, "-k", 64, "--max-iter", 10, "--tol", 0, "-o", bench.folder / "model.h5"
        seconds, peaks = run(*fit, ranks=ranks)
        peak = sum(peaks)
        figures = (
            f"{seconds:.1f} | {peak / 1e9:.2f} | {peak / entries:.1f} | {max(peaks) / peak:.0%}"
        )
        print(
            f"| {entries:,} | {'converted' if convert else 'CSV'} | {ranks} | {figures} |",
            flush=True,
        )


def largest(bench: Bench) -> None:
    memory(bench, [(500, 1)], convert=True)
