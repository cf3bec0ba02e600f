"""All the cores against one, as threads and as ranks."""

from collections.abc import Iterator
from typing import Any

from bench import data
from bench.harness import Bench, Contender, table
from bench.leads import Lead


def scaling(bench: Bench) -> None:
    cores = bench.cores

    def row(name: str, x: Any, estimator: str, **own: Any) -> list[str]:
        given = {"path": data.saved(bench, x), "estimator": estimator, "each": True, "tol": 0} | own
        one, threads = (Contender("", data.ours, given, threads=count) for count in (1, cores))
        grids = [
            Contender("", data.ours, given | {"grid": grid}, cores)
            for grid in ((cores, 1), (1, cores))
        ]
        bench.race(runs := [one, threads, *grids])
        best, worst = sorted(grid.median for grid in grids)
        bench.leads.append(
            Lead("Scaling, threads over one", name, one.median / threads.median, 0.9 * cores)
        )
        bench.leads.append(Lead("Scaling, ranks over one", name, one.median / best, 0.9 * cores))
        if "ALS" in name:
            bench.leads.append(
                Lead("Scaling, ALS on the worse grid over the better", name, best / worst, 1 / 1.5)
            )
        speedups = [f"{one.median / other.median:.2f}" for other in runs[1:]]
        return [
            f"{name}: {data.describe(x, '').strip()}, k = {own['n_components']}",
            f"{one.median:.3g}",
            *speedups,
            f"{max(run.spread for run in runs):.0%}",
        ]

    def rows() -> Iterator[list[str]]:
        x = data.drawn(bench, 100_000, 25_000, 15_000_000)
        yield row("Implicit ALS", x, "ImplicitALS", n_components=64, max_iter=5)
        if not bench.smoke:
            yield row("Exact ALS", x, "ImplicitALS", n_components=32, max_iter=3, solver="cholesky")
            yield row("Sparse NMF", x, "NMF", n_components=32, max_iter=15, start="random")
            yield row(
                "Dense NMF",
                data.fashion(60_000),
                "NMF",
                n_components=32,
                max_iter=30,
                start="random",
            )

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
