"""All the cores against one, as threads and as ranks."""

from collections.abc import Iterator
from typing import Any

from bench import ceilings, data
from bench.harness import Bench, Contender, machine, table
from bench.leads import Lead


def scaling(bench: Bench) -> None:
    cores = bench.cores

    def row(name: str, x: Any, prepare: Any, **own: Any) -> list[str]:
        given = {"path": data.saved(bench, x), "each": True, "tol": 0} | own
        one, threads = (Contender("", prepare, given, threads=count) for count in (1, cores))
        grids = [
            Contender("", prepare, given | {"grid": grid}, cores)
            for grid in ((cores, 1), (1, cores))
        ]
        # The target is close to the ideal, so noise matters more here than elsewhere.
        bench.race(runs := [one, threads, *grids], 2 * bench.rounds - 1)
        best, worst = sorted(grid.median for grid in grids)
        if prepare is data.ours:
            name = f"{name}, k = {own['n_components']}"
            for kind, seconds in (("threads", threads.median), ("ranks", best)):
                work = f"Scaling, {kind} over one"
                bench.leads.append(Lead(work, name, one.median / seconds, 0.9 * cores))
        if "ALS" in name:
            work = "Scaling, ALS on the worse grid over the better"
            bench.leads.append(Lead(work, name, best / worst, 1 / 1.5))
        return [
            f"{name}: {data.describe(x, '').strip()}",
            f"{one.median:.3g}",
            *(f"{one.median / other.median:.2f}" for other in runs[1:]),
            f"{max(run.spread for run in runs):.0%}",
        ]

    def rows() -> Iterator[list[str]]:
        x = data.drawn(bench, 100_000, 25_000, 15_000_000)
        als, nmf = {"estimator": "ImplicitALS"}, {"estimator": "NMF", "start": "random"}
        yield row("Implicit ALS", x, data.ours, **als, n_components=64, max_iter=5)
        if not bench.smoke:
            images = data.fashion(60_000)
            yield row(
                "Exact ALS", x, data.ours, **als, n_components=32, max_iter=3, solver="cholesky"
            )
            yield row("Sparse NMF", x, data.ours, **nmf, n_components=32, max_iter=15)
            yield row("Dense NMF", images, data.ours, **nmf, n_components=128, max_iter=10)
            yield row("Dense NMF", images, data.ours, **nmf, n_components=32, max_iter=30)
            yield row("Only reading that matrix", images, ceilings.reading)

    columns = (
        "Case",
        "One core, seconds",
        f"{cores} threads",
        f"{cores}x1 ranks",
        f"1x{cores} ranks",
        "Spread",
    )
    table(
        "The median iteration's speed over one core's. The sparse matrix is generated.",
        columns,
        rows(),
    )


def many_cores(bench: Bench) -> None:
    counts = [count for count in (4, 16, 64) if count < bench.cores] + [bench.cores]

    def row(name: str, x: Any, **own: Any) -> list[str]:
        given = {"path": data.saved(bench, x), "each": True, "tol": 0} | own
        runs = [Contender("", data.ours, given, threads=count) for count in (1, *counts)]
        runs += [Contender("", data.ours, given, count, threads=1) for count in counts]
        bench.race(runs)
        one, *others = (run.median for run in runs)
        name = f"{name}, {data.describe(x, '').strip()}, k = {own['n_components']}"
        return [name, f"{one:.3g}", *(f"{one / other:.1f}" for other in others)]

    x = data.load(data.twenty_million_ratings(bench))
    nmf = {"estimator": "NMF", "start": "random", "n_components": 32, "max_iter": 10}
    table(
        f"The median iteration's speed over one core's, on {machine(bench.cores)}.",
        [
            "",
            "One core, seconds",
            *(f"{n} {kind}" for kind in ("threads", "ranks") for n in counts),
        ],
        [
            row("Implicit ALS", x, estimator="ImplicitALS", n_components=64, max_iter=7),
            row("Sparse NMF", x, **nmf),
            row("Dense NMF", data.parts(bench, (70_000, 784)), **nmf),
        ],
    )
