#!/usr/bin/env python3
"""Time gridfactor and its peers in turn on the same cores, and print Markdown tables."""

import argparse
import os
import tempfile
from pathlib import Path

from bench import als, graphs, nmf, planning, quality, reading, serving
from bench.harness import Bench, machine

WORKLOADS = {
    "implicit": als.implicit_als,
    "nmf": nmf.images,
    "solvers": nmf.solvers,
    "kl": nmf.counts,
    "compress": graphs.compression,
    "sample": graphs.sampling,
    "recommend": serving.recommend,
    "update": serving.update,
    "read": reading.speed,
    "memory": reading.memory,
    "largest": reading.largest,
    "plan": planning.accuracy,
    "quality": quality.real_data,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender")
    parser.add_argument("--smoke", action="store_true", help="tiny inputs, to check this script")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    print(machine(args.cores), flush=True)
    for name in args.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), args.cores, 1 if args.smoke else args.rounds, args.smoke)
            WORKLOADS[name](bench)


if __name__ == "__main__":
    main()
