"""Turning an edge list or a square matrix into a symmetric, normalised one."""

import dataclasses
from typing import NamedTuple

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import Pieces, deal
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.sparse import LARGEST
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.distribute import Merge, degrees, distribute
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.hypergraph import Hypergraph
from gridfactor.matrix.ids import Index, are_positions, is_no_match
from gridfactor.matrix.locality import local_owners
from gridfactor.matrix.operator import Operator, StoredMatrix
from gridfactor.matrix.source import Entries
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.matrix.table import Table

Graph = StoredMatrix | Hypergraph


def _vertex_ids(source: Entries | Table) -> Array | None:
    """The labels of a square matrix's rows, or if it has none, of its columns."""
    return source.ids[1] if source.ids[0] is None else source.ids[0]


def as_graph(world: Group, source: Entries | Table) -> Entries | Table:
    """A square matrix, with the ids of its rows on its columns too, in their order. Collective."""
    if source.shape[0] != source.shape[1]:
        m, n = source.shape
        raise InputError(f"{source.name} is {m} × {n}, but a graph's matrix must be square")
    ids = _vertex_ids(source)
    columns = source.ids[1]
    if ids is not None and columns is not None and ids is not columns:
        places = Index(ids).find(columns)
        if (places < 0).any():
            raise InputError(
                f"{source.name} names its rows and its columns differently, so it is no graph"
            )
        if not are_positions(places):
            source = source.entries(world, False) if isinstance(source, Table) else source
            source.keep_columns(ids, places)
    source.ids = ids, ids
    return source


@dataclasses.dataclass(kw_only=True)
class Linked(Entries):
    """Features, and a graph whose vertices are their rows. `unmatched` is what either lacked."""

    graph: Entries
    unmatched: dict[str, int]

    @classmethod
    def of(cls, features: Entries, graph: Entries) -> Linked:
        """Match the two by id, or failing ids by position. What either lacks is empty there."""
        m, n = features.shape
        has_labels = features.ids[0] is not None, graph.ids[0] is not None
        if not any(has_labels) and m != graph.shape[0] == n:
            raise InputError(
                f"{features.name} has a column, not a row, for each vertex: transpose it"
            )
        ours = features.labels(0)
        theirs = graph.labels(0)
        if m == graph.shape[0] and not has_labels[1]:
            theirs = ours
        elif m == graph.shape[0] and not has_labels[0] and not graph.listed:
            ours = theirs
        ids, rows, vertices = Index(ours).with_others(theirs, sort=features.listed)
        shared = len(rows) + len(vertices) - len(ids)
        if shared == 0 or is_no_match(shared, len(rows), len(vertices)):
            raise InputError(
                f"the rows of {features.name} (such as {ours[0]}) and the vertices of {graph.name} "
                f"(such as {theirs[0]}) have {'next to ' if shared else ''}no id in common"
            )
        features.rename((ids, features.labels(1)), rows, np.arange(n, dtype=np.int32))
        graph.rename((ids, ids), vertices, vertices)
        unmatched = {
            "without_features": len(ids) - len(rows),
            "without_links": len(ids) - len(vertices),
        }
        return cls(**vars(features), graph=graph, unmatched=unmatched)

    def distribute(
        self, grid: Grid, merge: Merge
    ) -> tuple[SparseMatrix, StoredMatrix, dict[str, int]]:
        """Both matrices, with one owner for a row of either, and what was changed. Collective."""
        rows = deal(degrees(grid, self)[0] + sum(degrees(grid, self.graph)), grid)
        x, changes = distribute(grid, self, merge, owners=(rows, None), halos=True)
        s, more = undirected(grid, self.graph, floor=None, k=0, owners=(rows, rows))
        return x, s, changes | {f"graph_{name}": n for name, n in more.items()} | self.unmatched


def undirected(
    grid: Grid,
    source: Entries | Table,
    floor: float | None,
    k: int,
    owners: tuple[Pieces, Pieces] | None = None,
) -> tuple[StoredMatrix, dict[str, int]]:
    """The symmetric matrix of `source`, and what was changed to get it. Collective.

    A symmetric matrix is taken as it is. Anything else loses its loops, and a pair of vertices
    gets the largest weight that it was given in either direction.
    """
    if isinstance(source, Table):
        dense = DenseMatrix.from_table(grid, source)
        return (dense, {}) if _is_symmetric(dense) else _symmetrised(dense, source)
    owners = owners or local_owners(grid, source, is_graph=True, k=k)
    if source.listed:
        return _from_edges(grid, source, floor, owners)
    a, dropped = distribute(grid, source, Merge(floor=floor), graph=True, owners=owners, halos=True)
    if _is_symmetric(a):
        return a, dropped
    a, changes = _from_edges(grid, dataclasses.replace(source, batches=[a.batch()]), None, owners)
    return a, dropped | {"symmetrised": True, "loops": changes["loops"]}


def _from_edges(
    grid: Grid, edges: Entries, floor: float | None, owners: tuple[Pieces, Pieces] | None
) -> tuple[SparseMatrix, dict[str, int]]:
    batches = []
    loops = 0
    while edges.batches:
        batch = edges.batches.pop()
        proper = batch.rows != batch.columns
        loops += len(proper) - int(np.count_nonzero(proper))
        batch = batch if proper.all() else batch.where(proper)
        batches += [batch, batch.mirrored()]
    both_ways = dataclasses.replace(edges, batches=batches)
    a, dropped = distribute(
        grid, both_ways, Merge(LARGEST, floor), graph=True, owners=owners, halos=True
    )
    changes = {name: count // 2 for name, count in dropped.items()}
    return a, changes | {"loops": grid.world.count(loops)}


def _symmetrised(a: DenseMatrix, table: Table) -> tuple[DenseMatrix, dict[str, int]]:
    array = np.maximum(a.array, table.block(a.rows, a.columns, transposed=True))
    _, i, j = np.intersect1d(a.rows.panel, a.columns.panel, return_indices=True)
    loops = a.grid.world.count(np.count_nonzero(array[i, j]))
    array[i, j] = 0
    return DenseMatrix(a.rows, a.columns, array), {"symmetrised": True, "loops": loops}


def _is_symmetric(a: Operator) -> bool:
    """Whether A·Ω = Aᵀ·Ω in every row, to float32's rounding, for a random Ω. Collective.

    This test (Freivalds, 1977) moves no entry, where comparing each with its mirror image would
    move them all.
    """
    probe = Factor(a.columns, 8, a.dtype).randomise((0,), -1, 1)
    probe.values[:, 0] = 1
    forward = a.product(probe).to_host()
    backward = a.transposed().product(probe).to_host()[:, 1:]
    a.known_row_sums = forward[:, 0].astype(np.float64)  # spares a pass over the matrix
    forward = forward[:, 1:]
    apart = np.abs(forward - backward).max(axis=1) > 5e-5 * np.abs(forward).max(axis=1)
    return not a.grid.world.any(apart.any())


class Degrees(NamedTuple):
    """For each owned vertex, its degree, and what it has been scaled by since."""

    total: Array
    scale: Array


def normalised(a: Graph, degree: Array) -> tuple[Graph, Degrees]:
    """A scaled on both sides by (degree + mean degree)^−½. Collective; uses up `a`.

    This is the normalisation of regularised spectral clustering (Qin and Rohe, 2013).
    """
    scale = ((degree + a.grid.world.sum(degree.sum()) / a.shape[0]) ** -0.5).astype(a.dtype)
    return a.scaled(a.rows.allgather(scale), a.columns.allgather(scale)), Degrees(degree, scale)


def cluster_links(a: Operator, degrees: Degrees, labels: Array, k: int) -> Array:
    """The weight between each two clusters before A was scaled. Collective.

    The last row and column are for the vertices that are in no cluster.
    """
    members = Factor(a.rows, k, a.dtype)
    links = np.zeros((k + 1, k + 1))
    with members.device.on_host(members.values) as values:
        values[np.arange(len(labels)), labels] = np.where(labels >= 0, 1 / degrees.scale, 0)
    # Not in the operator's own room, where a model keeps A·H between iterations.
    links[:k, :k] = members.gram(other=a.multiply(members, members.blank()))
    volumes = a.grid.world.allreduce(
        np.bincount(labels % (k + 1), degrees.total, k + 1), np.float64
    )
    if volumes[k] > 0:
        links[k, :k] = links[:k, k] = np.maximum(volumes[:k] - links[:k].sum(axis=1), 0)
        links[k, k] = max(volumes[k] - links[k].sum(), 0)
    return links
