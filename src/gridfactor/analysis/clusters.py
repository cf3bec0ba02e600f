"""Clusters, topics and plain factors, and how clusters compare with known classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.store.fitted import Fitted, Side
from gridfactor.io.tables import series, stacked
from gridfactor.io.text.lists import read_texts
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import BATCH
from gridfactor.models.symnmf import cluster_labels


def require_nonnegative(fitted: Fitted, task: str) -> None:
    """Refuse a model whose components are not parts."""
    fitted.require(fitted.model not in ("als", "svd"), task, "nonnegative factors, such as nmf's")


def _runs(side: Side) -> list[slice]:
    step = max(1, BATCH // side.factors.shape[1])
    return [slice(lo, lo + step) for lo in range(0, len(side.ids), step)]


def _labels(side: Side) -> Array:
    return np.concatenate([cluster_labels(side.factors[run]) for run in _runs(side)])


def clusters(fitted: Fitted, side: int, names: Any = None) -> Iterator[pl.DataFrame]:
    """Each row's or column's largest component, and that component's value."""
    require_nonnegative(fitted, "clusters")
    known = fitted.side(side)
    titles = None if names is None else read_texts(names, fitted, side)[0]

    def make(run: slice) -> pl.DataFrame:
        factors = known.factors[run]
        columns = {
            "id": series(known.ids[run]),
            "cluster": cluster_labels(factors),
            "strength": factors.max(axis=1),
        }
        return pl.DataFrame(columns | ({} if titles is None else {"name": series(titles[run])}))

    return map(make, _runs(known))


def cluster_summary(fitted: Fitted, side: int) -> dict[str, Any]:
    """The clusters' sizes, and for a graph its modularity and each cluster's conductance."""
    require_nonnegative(fitted, "clusters")
    counts = np.bincount(_labels(fitted.side(side)) + 1, minlength=fitted.options["k"] + 1).tolist()
    summary: dict[str, Any] = {"sizes": counts[1:], "unassigned": counts[0]}
    if fitted.links is not None and fitted.side(side) is fitted.rows:
        volumes, inside, total = (
            fitted.links.sum(axis=1),
            fitted.links.diagonal(),
            fitted.links.sum(),
        )
        summary["modularity"] = float(np.sum(inside / total - (volumes / total) ** 2))
        smaller = np.minimum(volumes, total - volumes)
        summary["conductance"] = [
            float(cut / size) if size > 0 else None
            for cut, size in zip((volumes - inside)[:-1], smaller, strict=False)
        ]
    return summary


def topics(fitted: Fitted, side: int, n: int, names: Any = None) -> pl.DataFrame:
    """The n rows or columns with the most weight in each component."""
    require_nonnegative(fitted, "topics")
    return heaviest(fitted, side, fitted.side(side).factors, n, names)


def heaviest(fitted: Fitted, side: int, factors: Array, n: int, names: Any) -> pl.DataFrame:
    """The n rows of a side with the most weight in each column of `factors`."""
    known, frames = fitted.side(side), []
    titles = None if names is None else read_texts(names, fitted, side)[0]
    for topic, weights in enumerate(factors.T):
        weights = np.ascontiguousarray(weights)
        top = np.flatnonzero(
            (weights > 0)
            & (weights >= np.partition(weights, -min(n, len(weights)))[-min(n, len(weights))])
        )
        top = top[np.argsort(-weights[top], kind="stable")[:n]]
        columns = {
            "topic": np.full(len(top), topic),
            "term": series(known.ids[top]),
            "weight": weights[top],
        }
        frames.append(
            pl.DataFrame(columns | ({} if titles is None else {"name": series(titles[top])}))
        )
    return stacked(frames)


def factor_table(fitted: Fitted, side: int) -> Iterator[pl.DataFrame]:
    """The ids, the factors as f0, f1, …, and any biases."""
    known = fitted.side(side)
    for run in _runs(known):
        factors = {f"f{c}": column for c, column in enumerate(known.factors[run].T)}
        biases = {"bias": known.arrays["biases"][run]} if "biases" in known.arrays else {}
        yield pl.DataFrame({"id": series(known.ids[run]), **factors, **biases})


def compare(fitted: Fitted, side: int, labels: Any) -> dict[str, Any]:
    """NMI, ARI and accuracy of the clusters, over the ids that have a class."""
    from scipy.optimize import linear_sum_assignment

    known = fitted.side(side)
    classes, strangers = read_texts(labels, fitted, side, "labels")
    labelled = np.not_equal(classes, np.array(None))
    if not labelled.any():
        raise InputError("no id of the model has a label")
    truth = np.unique(classes[labelled].astype(str), return_inverse=True)[1]
    table = np.zeros((fitted.options["k"] + 1, truth.max() + 1))  # the last row is cluster −1
    np.add.at(table, (_labels(known)[labelled], truth), 1)
    total, margins = table.sum(), (table.sum(axis=1), table.sum(axis=0))

    def entropy(counts: Array) -> float:
        shares = counts[counts > 0] / total
        return float(-shares @ np.log(shares))

    def pairs(counts: Array | np.float64) -> float:
        return float(np.sum(counts * (counts - 1)) / 2)

    both, (one, other) = sum(map(entropy, margins)), map(pairs, margins)
    chance = one * other / max(pairs(total), 1)
    room = (one + other) / 2 - chance
    return {
        "nmi": max(0.0, 2 - 2 * entropy(table) / both) if both else 1.0,
        "ari": (pairs(table) - chance) / room if room else 1.0,
        "accuracy": float(table[linear_sum_assignment(table[:-1], maximize=True)].sum() / total),
        "labelled": int(total),
        "unlabelled": int((~labelled).sum()),
        "unseen_ids": strangers,
    }
