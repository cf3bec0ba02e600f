"""Reading, and the time and memory of whole runs from file to file."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from bench import data
from bench.harness import Bench, Contender, report, table
from gridfactor.devices.cpu import Cpu
from gridfactor.families import configure
from gridfactor.jobs import generate
from gridfactor.jobs.problem import laid_out, read_source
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
    family = configure("als", {})

    def read(name: str) -> int:
        with session(comm, threads) as (world, pool):
            source = read_source(world, pool, name, family, leaves_ids_spread=True)
            with laid_out(world, Cpu(pool), source, family) as problem:
                return problem.data.matrix.count()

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


def _ratings(bench: Bench) -> pl.DataFrame:
    path = bench.folder / "ratings.csv"
    generate.ratings(None, str(path), *data.twenty_million(bench.smoke), 20, 0.3)
    frame = pl.read_csv(path)
    return frame.with_columns(
        pl.col("rating").cast(pl.Float32),
        timestamp=np.random.default_rng(0).integers(9e8, 15e8, len(frame)),
    )


def _as_text(name: str) -> pl.Expr:
    """Ids such as `user-` and some 19 digits, in no order."""
    return (f"{name}-" + pl.col(name).hash(1).cast(pl.String)).alias(name)


def speed(bench: Bench) -> None:
    csv, converted, small = (bench.folder / name for name in ("timed.csv", "timed.h5", "small.csv"))
    ratings = _ratings(bench)
    with_text = ratings.with_columns(_as_text("user"), _as_text("item"))
    for ids, frame in (("integer", ratings), ("text", with_text)):
        frame.write_csv(csv)
        frame.head(999).write_csv(small)
        contenders = [
            Contender("polars' read_csv", bare_polars, {"path": csv}),
            *bench.ours(to_matrix, " from CSV", path=csv, small=small),
        ]
        if ids == "integer":
            run("convert", csv, "-o", converted)
            contenders += bench.ours(
                to_matrix, " from the converted file", path=converted, small=small
            )
        bench.run(contenders[1])  # compile
        bench.race(contenders)
        size = f"{os.path.getsize(csv) / 1e6:.0f} MB"
        title = f"From a generated CSV of {size}, with {ids} ids, to a matrix ready to fit"
        report(title, contenders, "Million entries", lambda count: count / 1e6)


def _measured(*arguments: Any, rounds: int) -> tuple[float, float]:
    """The median seconds and bytes of a command."""
    runs = [run(*arguments) for _ in range(rounds)]
    return median(seconds for seconds, _ in runs), median(peaks[0] for _, peaks in runs)


def growth(bench: Bench) -> None:
    """Whole runs of `convert`, on entries with half as many distinct users; and a wide table."""
    path, rows = bench.folder / "input.csv", []
    command = "convert", path, "-o", bench.folder / "output.h5"
    for ids in ("integer", "text"):
        figures = []
        for count in (200, 2000) if bench.smoke else (2 * 10**6, 20 * 10**6):
            users = np.random.default_rng(bench.seed).permutation(count) // 2
            frame = pl.DataFrame({"user": users, "item": np.arange(count) % 5000, "rating": 1})
            (frame.with_columns(_as_text("user")) if ids == "text" else frame).write_csv(path)
            figures.append(_measured(*command, rounds=bench.rounds))
        (t0, m0), (t1, m1) = figures
        times, sizes = f"{t0:.2f}, {t1:.2f}", f"{m0 / 1e9:.2f}, {m1 / 1e9:.2f}"
        rows.append([ids, times, f"{t1 / t0:.1f}", sizes, f"{m1 / m0:.1f}"])
    title = "`convert` of 2 M and of 20 M entries, with half as many users in random order."
    table(title, ["Ids", "Seconds", "Ratio", "Peak GB", "Ratio"], rows)
    shape = 100, 100 if bench.smoke else 100_000
    np.savetxt(path, np.random.default_rng(0).random(shape), "%.4f", ",")
    seconds, _ = _measured(*command, "--layout", "table", rounds=bench.rounds)
    print(f"\n`convert` of a table of {shape[0]} × {shape[1]:,} takes {seconds:.2f} s.")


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
        fit = "als", path, "-k", 64, "--alpha", 1, "--max-iter", 10, "--tol", 0
        fit += "-o", bench.folder / "model.h5"
        seconds, peaks = run(*fit, ranks=ranks)
        peak = sum(peaks)
        figures = (
            f"{seconds:.1f} | {peak / 1e9:.2f} | {peak / entries:.1f} | {max(peaks) / peak:.0%}"
        )
        print(
            f"| {entries:,} | {'converted' if convert else 'CSV'} | {ranks} | {figures} |",
            flush=True,
        )


def spread(bench: Bench) -> None:
    """Many short rows with text ids, where the ids and the factors outweigh the entries."""
    many = 2 if bench.smoke else 8
    rows, few = 2000 if bench.smoke else 20_000_000, 50
    rng, columns = np.random.default_rng(bench.seed), []
    path, model, out = (bench.folder / name for name in ("short.csv", "model.h5", "top.parquet"))
    commands = {
        "als": ("als", path, "-k", 16, "--max-iter", 2, "-o", model),
        "recommend": ("recommend", model, "-n", 3, "-o", out),
        "update": ("update", model, bench.folder / "new.csv", "-o", model),
    }

    def write(path: Path, users: Any) -> None:
        frame = pl.DataFrame({"user": users, "item": rng.integers(5000, size=len(users))})
        frame.with_columns(_as_text("user")).write_csv(path)

    def peaks(ranks: int) -> Any:
        flags = "--threads", 1
        return np.array([max(run(*words, *flags, ranks=ranks)[1]) for words in commands.values()])

    for count in (few, few, rows):  # the first compiles
        write(path, np.arange(3 * count) // 3)
        write(bench.folder / "new.csv", rng.integers(2 * count, size=few + count // 100))
        columns.append([peaks(1), peaks(many)])
    _, idle, full = np.array(columns)
    one, fullest = full - idle
    table(
        f"Peak GB, less the idle program's, for {rows:,} rows of 3 entries, text ids and k = 16.",
        ["", "One rank", f"The fullest of {many}", "Share"],
        (
            [f"`{name}`", f"{a / 1e9:.2f}", f"{b / 1e9:.2f}", f"{b / a:.2f}" if a else ""]
            for name, a, b in zip(commands, one, fullest, strict=True)
        ),
    )


def largest(bench: Bench) -> None:
    memory(bench, [(500, 1)], convert=True)
