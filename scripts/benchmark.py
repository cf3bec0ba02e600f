#!/usr/bin/env python3
"""Time gridfactor and its peers in turn on the same cores, and print Markdown tables."""

import argparse
import contextlib
import io
import os
import tempfile
from pathlib import Path

from bench import (
    als,
    ceilings,
    commands,
    gpu,
    graphs,
    hosts,
    leads,
    nmf,
    planning,
    quality,
    reading,
    scaling,
    serving,
    stored,
)
from bench.harness import Bench, machine

TARGETS = {
    "implicit": als.implicit_als,
    "explicit": als.explicit_als,
    "exact": als.exact_als,
    "nmf": nmf.against_peers,
    "symnmf": nmf.symmetric,
    "ntf": nmf.tensor,
    "scaling": scaling.scaling,
    "commands": commands.whole_processes,
    "ceilings": ceilings.ceilings,
}
WORKLOADS = TARGETS | {
    "hosts": hosts.speed,
    "hosts-planc": hosts.against_planc,
    "traffic": hosts.traffic,
    "solvers": nmf.solvers,
    "kl": nmf.counts,
    "compress": graphs.compression,
    "sample": graphs.sampling,
    "recommend": serving.recommend,
    "requests": serving.requests,
    "update": serving.update,
    "read": reading.speed,
    "growth": reading.growth,
    "checksums": stored.checksums,
    "memory": reading.memory,
    "spread": reading.spread,
    "largest": reading.largest,
    "plan": planning.accuracy,
    "quality": quality.real_data,
    "gowalla": quality.gowalla,
    "cold-start": quality.cold_start,
}
ON_REQUEST = {"gpu": gpu.speed, "cores": scaling.many_cores}  # these need a larger machine


def publish(page: Path | None, name: str, text: str) -> None:
    """Print a workload's tables, and put them between its marks in the page."""
    print(text := f"\n{text.strip()}\n", flush=True)
    if page:
        before, rest = page.read_text().split(mark := f"<!-- {name} -->")
        page.write_text(f"{before}{mark}\n{text}\n<!-- end -->{rest.split('<!-- end -->', 1)[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=f"targets (the first {len(TARGETS)}), " + ", ".join(WORKLOADS | ON_REQUEST),
    )
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender")
    parser.add_argument("--seed", type=int, default=0, help="draws the generated inputs' shapes")
    parser.add_argument("--planc", type=Path, help="the folder of dense_distnmf and sparse_distnmf")
    parser.add_argument("--planc-mpiexec", default="mpiexec", help="the launcher of PLANC's MPI")
    parser.add_argument("--earlier", metavar="COMMAND", help="a release to compare traffic with")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="the docs page to rewrite")
    parser.add_argument("--smoke", action="store_true", help="tiny inputs, to check this script")
    args = parser.parse_args()
    names = [
        name
        for given in args.workloads or WORKLOADS
        for name in (TARGETS if given == "targets" else [given])
    ]
    if unknown := set(names) - set(WORKLOADS | ON_REQUEST):
        parser.error(f"no such workload: {', '.join(unknown)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    found: list[leads.Lead] = []
    planc = args.planc and (str(args.planc.resolve()), args.planc_mpiexec)
    for name in names:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.redirect_stdout(io.StringIO()) as out,
        ):
            (WORKLOADS | ON_REQUEST)[name](
                Bench(
                    Path(folder),
                    args.cores,
                    1 if args.smoke else args.rounds,
                    args.smoke,
                    args.seed,
                    planc,
                    found,
                    args.earlier,
                )
            )
        publish(args.write, name, out.getvalue())
    whole = args.write if set(TARGETS) <= set(names) else None
    publish(whole, "targets", f"{machine(args.cores)}.\n\n{leads.summary(found) if found else ''}")
    if whole:
        leads.plot(found, whole.with_name("speed.png"))


if __name__ == "__main__":
    main()
