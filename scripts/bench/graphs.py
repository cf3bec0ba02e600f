"""SymNMF's sketches against its exact solver: whole fits on one process, as medians over seeds."""

import time
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import normalized_mutual_info_score

from bench import data
from bench.harness import Bench
from gridfactor import SymNMF
from gridfactor.jobs import generate


def compare(bench: Bench, title: str, a: Any, labels: np.ndarray, k: int, sketch: str) -> None:
    SymNMF(k, sketch=sketch, max_iter=3).fit(a)  # compile
    runs: dict[str, list[Any]] = {"none": [], sketch: []}
    for seed in range(bench.rounds):
        for name, figures in runs.items():
            began = time.perf_counter()
            model = SymNMF(k, sketch=name, random_state=seed).fit(a)
            seconds, sketched = time.perf_counter() - began, model.summary_["sketched_iterations"]
            each = np.median(model.history_["seconds"][: sketched or None])
            nmi = normalized_mutual_info_score(labels, model.labels_)
            figures.append(
                (seconds, each, sketched, model.n_iter_ - sketched, model.relative_error_, nmi)
            )
    print(f"\n{title}\n\n| Sketch | Seconds | An iteration | Sketched + exact | Error | NMI |")
    print("| --- " * 6 + "|")
    for name, figures in runs.items():
        row = "| {} | {:.3g} | {:.3g} | {:.0f} + {:.0f} | {:.5f} | {:.3f} |"
        print(row.format(name, *np.median(figures, axis=0)), flush=True)


def compression(bench: Bench) -> None:
    n = 400 if bench.smoke else 20_000
    images = data.fashion(n)
    images -= images.mean(axis=0)
    images /= np.linalg.norm(images, axis=1)[:, None]
    a = images @ images.T.copy()
    np.exp(np.multiply(np.subtract(a, 1, out=a), 4, out=a), out=a)
    title = f"exp(4·(cosine − 1)) between {n:,} centred Fashion-MNIST images, k = 10"
    compare(bench, title, a, data.fashion_labels(n), 10, "compress")


def sampling(bench: Bench) -> None:
    edges, labels = str(bench.folder / "edges.csv"), str(bench.folder / "labels.csv")
    for n, mixing in ((2_000_000, 0.55), (100_000, 0.87)):
        n, count = (900, 9_000) if bench.smoke else (n, 25_000_000)
        generate.graph(None, edges, n, count, 16, mixing, labels)
        a = data.as_matrix(pl.read_csv(edges).with_columns(weight=1), (n, n))
        a = a.maximum(a.T)
        title = f"A graph: {data.describe(a)}, mixing {mixing}, k = 16"
        compare(bench, title, a, pl.read_csv(labels)["label"].to_numpy(), 16, "sample")
