"""Clusters, topics and plain factors, and how clusters compare with known classes."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

import numpy as np
import polars as pl

from gridfactor.analysis.evaluate import Metrics
from gridfactor.errors import InputError
from gridfactor.io.store.fitted import Fitted, Side
from gridfactor.io.tables import series, stacked
from gridfactor.io.text.lists import read_texts
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import BATCH
from gridfactor.models.symnmf import cluster_labels


class ClusterSummary(TypedDict):
    """The last two are of a graph's clusters."""

    sizes: list[int]
    unassigned: int
    modularity: NotRequired[float]
    conductance: NotRequired[list[float | None]]


def require_nonnegative(fitted: Fitted, task: str) -> None:
    """Refuse a model whose components are not parts."""
    fitted.require(fitted.family.is_nonnegative, task, "nonnegative factors, such as nmf's")


def _runs(side: Side) -> list[slice]:
    step = max(1, BATCH // side.factors.shape[1])
    return [slice(lo, lo + step) for lo in range(0, len(side.ids), step)]


def _labels(side: Side) -> Array:
    return np.concatenate([cluster_labels(side.factors[run]) for run in _runs(side)])


def clusters(fitted: Fitted, side: int, names: object = None) -> Iterator[pl.DataFrame]:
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


def cluster_summary(fitted: Fitted, side: int) -> ClusterSummary:
    """The clusters' sizes, and for a graph its modularity and each cluster's conductance."""
    require_nonnegative(fitted, "clusters")
    counts = np.bincount(_labels(fitted.side(side)) + 1, minlength=fitted.family.k + 1).tolist()
    summary: ClusterSummary = {"sizes": counts[1:], "unassigned": counts[0]}
    if fitted.links is not None and fitted.side(side) is fitted.rows:
        volumes = fitted.links.sum(axis=1)
        inside = fitted.links.diagonal()
        total = fitted.links.sum()
        summary["modularity"] = float(np.sum(inside / total - (volumes / total) ** 2))
        smaller = np.minimum(volumes, total - volumes)
        summary["conductance"] = [
            float(cut / size) if size > 0 else None
            for cut, size in zip((volumes - inside)[:-1], smaller, strict=False)
        ]
    return summary


def topics(fitted: Fitted, side: int, n: int, names: object = None) -> pl.DataFrame:
    """The n rows or columns with the most weight in each component."""
    require_nonnegative(fitted, "topics")
    return heaviest(fitted, side, fitted.side(side).factors, n, names)


def heaviest(fitted: Fitted, side: int, factors: Array, n: int, names: object) -> pl.DataFrame:
    """The n rows of a side with the most weight in each column of `factors`."""
    known = fitted.side(side)
    frames = []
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


def factor_table(known: Side) -> Iterator[pl.DataFrame]:
    """The ids, the factors as f0, f1, …, and any biases."""
    for run in _runs(known):
        factors = {f"f{c}": column for c, column in enumerate(known.factors[run].T)}
        biases = {"bias": known.arrays["biases"][run]} if "biases" in known.arrays else {}
        yield pl.DataFrame({"id": series(known.ids[run]), **factors, **biases})


def compare(fitted: Fitted, side: int, labels: object) -> Metrics:
    """NMI, ARI and accuracy of the clusters, over the ids that have a class."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
    from sklearn.metrics.cluster import contingency_matrix

    known = fitted.side(side)
    classes, strangers = read_texts(labels, fitted, side, "labels")
    labelled = np.not_equal(classes, np.array(None))
    if not labelled.any():
        raise InputError("no id of the model has a label")
    truth = np.unique(classes[labelled].astype(str), return_inverse=True)[1]
    found = _labels(known)[labelled]
    table = contingency_matrix(found[found >= 0], truth[found >= 0])  # cluster −1 matches no class
    return {
        "nmi": float(normalized_mutual_info_score(truth, found)),
        "ari": float(adjusted_rand_score(truth, found)),
        "accuracy": float(table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)),
        "labelled": len(truth),
        "unlabelled": int((~labelled).sum()),
        "unseen_ids": strangers,
    }
