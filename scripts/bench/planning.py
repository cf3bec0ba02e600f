"""What `plan` projects, over what fits then measure."""

import json
import subprocess

import numpy as np

from bench import data
from bench.harness import Bench
from bench.reading import run
from gridfactor import load
from gridfactor.jobs import generate


def accuracy(bench: Bench) -> None:
    ratings, edges, images = (bench.folder / name for name in ("r.csv", "e.csv", "i.npy"))
    scale = 1000 if bench.smoke else 1
    generate.ratings(
        None,
        str(ratings),
        400_000 // scale,
        max(500, 90_000 // scale),
        16_000_000 // scale,
        20,
        0.3,
    )
    generate.graph(None, str(edges), 600_000 // scale, 6_000_000 // scale, 16, 0.3, None)
    np.save(images, data.fashion(60_000 // scale))
    cases = [
        ("als", ratings, "-k 64", (1, 2, 4, 9, 16)),
        ("als", ratings, "-k 32 --feedback explicit --solver cholesky", (2,)),
        ("nmf", ratings, "-k 32", (1, 4, 9, 16)),
        ("nmf", ratings, "-k 32 --loss kl", (2,)),
        ("nmf", images, "-k 32", (1, 4)),
        ("symnmf", edges, "-k 32", (1, 2, 4, 9, 16)),
        ("svd", ratings, "-k 32", (2,)),
    ]
    run("doctor", "-o", machine := bench.folder / "machine.json", ranks=bench.cores)
    print("| Fit | Grid | Bytes | Peak MB | Memory | Time | Fullest block |\n" + "| --- " * 7 + "|")
    for model, path, flags, counts in cases[:: 1 + 3 * bench.smoke]:
        for ranks in counts[: 1 if bench.smoke else None]:
            given, out = [path, *flags.split()], bench.folder / "model.h5"
            sizes = "--machine", machine, "--nodes", 1, "--ranks", ranks
            command = "gridfactor", "plan", "--model", model, *given, *sizes, "--json"
            made = json.loads(subprocess.check_output(list(map(str, command))))
            fit = model, *given, "--max-iter", 7, "--tol", 0
            fit += "-o", out
            for _ in range(1 + (ranks == counts[0])):  # compiling takes memory of its own
                peak = max(run(*fit, ranks=ranks)[1])
            done = load(out)
            blocks, counted = (
                done.summary_["block_entries"],
                max(done.summary_["bytes_per_iteration"]),
            )
            time = made["seconds_per_iteration"] / np.median(done.history_["seconds"])
            cells = (
                f"`{model} {flags}`" + ", dense" * (path is images),
                made["grid"],
                f"{made['bytes_per_iteration'] / counted:.2f}" if counted else "",
                f"{peak / 1e6:.0f}",
                f"{made['memory_per_rank'] / peak:.2f}",
                f"{time:.2f}" if ranks <= bench.cores else "",
                f"{max(blocks) / np.mean(blocks):.3f}" if ranks > 1 else "",
            )
            print("| " + " | ".join(cells) + " |", flush=True)
