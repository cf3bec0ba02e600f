"""Choosing owners so that most entries join rows of one rank, by multilevel partitioning.

Size-constrained label propagation both coarsens and refines (Meyerhenke, Sanders and Schulz, 2017).
It merges the vertices into ever fewer clusters. The coarsest graph is cut into a part for each
rank, and on the way back it moves the vertices at the parts' borders.
"""

import math
from dataclasses import dataclass

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.cost import Ghosts
from gridfactor.grid.grid import Grid, Shape
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import Pieces
from gridfactor.grid.ranges import Ranges
from gridfactor.kernels import labels as kernels
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block, look_up
from gridfactor.matrix.distribute import Merge, degrees, distribute
from gridfactor.matrix.source import MOST_ROWS, Batch, Entries, ValueRule

_LONG = 64  # the mean length of the exchanged rows, past which every rank needs nearly all of them
_SLACK = 1.02  # the most that a part may weigh, over the mean
_COARSEST = 48  # clusters for each part
_GROWTH = 24  # how many times heavier than the mean vertex a cluster may become in one level
_SMALL = 1 << 17  # entries of a graph that each rank takes whole, to try its own luck
_LARGEST = 1 << 21  # entries of a coarsest graph; with more, the matrix has no structure to find
_MOST_PARTS = 64  # more ranks than this share parts, since the coarsest graph grows with them
_BYTES = 100  # for each entry, while partitioning
_CONTENDERS = 3  # ranks that are likely to add to one small cluster at once
_TRIES = 4
_ROUNDS = 3
_WORTHWHILE = 0.7  # the most that a cut may be of a random one's


@dataclass
class _Graph:
    """The edges of a range of vertices from `first`, and the weights of all the vertices."""

    world: Group
    pool: ThreadPool
    block: Block
    first: int
    weights: Array

    @classmethod
    def of(cls, world: Group, pool: ThreadPool, edges: list[Batch], weights: Array) -> _Graph:
        """From edges that are listed both ways. Those that repeat add up."""
        cuts = np.searchsorted(
            weights.cumsum(), np.linspace(0, weights.sum(), world.size + 1)[1:-1]
        )
        ranges = Ranges(world, np.array([0, *cuts, len(weights)]))
        pieces = Pieces(ranges.numbers(), np.diff(ranges.bounds))
        shape = len(weights), len(weights)
        entries = Entries(name="", shape=shape, rule=ValueRule(np.dtype(np.float32)), batches=edges)
        with Grid.open(world, pool, (world.size, 1)) as grid:
            block = distribute(grid, entries, Merge(), owners=(pieces, pieces))[0].block
        return cls(world=world, pool=pool, block=block, first=ranges.mine.start, weights=weights)

    @property
    def own(self) -> slice:
        return slice(self.first, self.first + len(self.block.indptr) - 1)

    def edges(self, labels: Array) -> Batch:
        """This rank's edges that join different labels, by those labels."""
        rows, columns, values = self.block.batch(labels[self.own])
        columns = look_up(labels, columns)
        return Batch(rows, columns, values).where(rows != columns)

    def cut(self, labels: Array) -> float:
        """The weight of the edges between labels."""
        return self.world.sum(self.edges(labels).values.sum(dtype=np.float64))

    def propagate(self, labels: Array, count: int, limit: float, contenders: int) -> Array:
        """Improve `count` labels, up to the weight `limit` if `contenders` ranks add to one."""
        world = self.world
        lengths = np.diff(self.block.indptr)
        order = np.argsort(lengths.clip(max=255).astype(np.uint8), kind="stable")
        room = np.zeros(count, np.float32), np.empty(count + 1, np.int32)
        # Neighbours on two ranks that moved at once would swap labels, so they take turns.
        turns = [order] if world.size == 1 else [order[::2].copy(), order[1::2].copy()]
        for rows in turns * _ROUNDS:
            loads = np.bincount(labels, self.weights, count)
            vertices = labels, self.weights
            kernels.propagate(
                tuple(self.block), self.first, rows, vertices, loads, limit, contenders, room
            )
            labels = world.allgather(labels[self.own])
        return labels

    def clusters(self, limit: float) -> Array:
        """A cluster for each vertex, numbered without gaps."""
        count = len(self.weights)
        contenders = min(self.world.size, _CONTENDERS)
        labels = self.propagate(np.arange(count, dtype=np.int32), count, limit, contenders)
        sizes = np.bincount(labels, minlength=count)
        if np.count_nonzero(sizes) > count / 2:
            labels = self._with_singletons_joined(labels, np.flatnonzero(sizes[labels] == 1), limit)
        numbers = np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - np.int32(1)
        return look_up(numbers, labels)

    def _with_singletons_joined(self, labels: Array, alone: Array, limit: float) -> Array:
        """Vertices without edges, or whose neighbours' clusters are full, join those like them."""
        indptr, indices, _ = self.block
        firsts = np.append(labels[indices], -1)[np.where(np.diff(indptr), indptr[:-1], -1)]
        neighbour = self.world.allgather(firsts)[alone]
        order = np.argsort(neighbour, kind="stable")
        alone = alone[order]
        neighbour = neighbour[order]
        lots = self.weights[alone].cumsum() // (limit / 2)
        is_new = (np.diff(neighbour, prepend=-2) != 0) | (np.diff(lots, prepend=-1) != 0)
        labels[alone] = labels[alone[is_new]][is_new.cumsum() - 1]
        return labels


def _grown(graph: _Graph, parts: int, rng: np.random.Generator) -> Array:
    """Parts of a small, whole graph, by greedy graph growing (Karypis and Kumar, 1998).

    Each grows from a random vertex by what is most tied to it.
    """
    weights = graph.weights
    labels = np.full(len(weights), -1, np.int32)
    rows, _, values = graph.block.batch(np.arange(len(weights)))
    ties = np.bincount(rows, values, len(weights)) + 1e-9  # to the vertices that are still free
    for part in range(parts - 1):
        wanted = weights[labels < 0].sum() / (parts - part)
        inside = 1e-12 * rng.random(len(weights))
        while (is_free := (labels < 0) & (weights < 2 * wanted)).any():
            vertex = int(np.argmax(np.where(is_free, inside / (inside + ties), -1)))
            labels[vertex] = part
            wanted -= weights[vertex]
            neighbours, strengths = graph.block.row(vertex)
            inside[neighbours] += strengths
            ties[neighbours] -= strengths
    labels[labels < 0] = parts - 1
    return labels


def _best(world: Group, labels: Array, cut: float) -> Array:
    """The labels of the rank that has the least cut."""
    winner = int(np.argmin(world.share(cut)))
    return world.allgather(labels if world.rank == winner else labels[:0])


def _parts(graph: _Graph, parts: int, rng: np.random.Generator) -> Array | None:
    """A part for each vertex, or None if the graph cannot be made small."""
    world = graph.world
    weights = graph.weights
    limit = _SLACK * weights.sum() / parts
    is_coarsest = len(weights) <= 2 * _COARSEST * parts
    entries = world.count(len(graph.block.indices))
    if is_coarsest and entries > _LARGEST:
        return None
    if world.size > 1 and (is_coarsest or entries <= _SMALL):
        edges = Batch(*map(world.allgather, graph.edges(np.arange(len(weights), dtype=np.int32))))
        whole = _Graph.of(Group(), graph.pool, [edges], weights)
        labels = _parts(whole, parts, rng)
        if world.any(labels is None) or labels is None:
            return None
        return _best(world, labels, whole.cut(labels))
    if not is_coarsest:
        clusters = graph.clusters(min(_GROWTH * weights.mean(), limit / _COARSEST))
        is_coarsest = world.size == 1 and clusters.max() > 0.9 * len(weights)
    if is_coarsest:
        if len(weights) > 4 * _COARSEST * parts:
            return None
        tries = (graph.propagate(_grown(graph, parts, rng), parts, limit, 1) for _ in range(_TRIES))
        return min(tries, key=graph.cut)
    if clusters.max() > 0.9 * len(weights):
        return None
    coarse = _Graph.of(world, graph.pool, [graph.edges(clusters)], np.bincount(clusters, weights))
    labels = _parts(coarse, parts, rng)
    if labels is None:
        return None
    return graph.propagate(look_up(labels, clusters), parts, limit, world.size)


def partition(
    world: Group, pool: ThreadPool, edges: list[Batch], weights: Array, parts: int
) -> Array | None:
    """A part for each vertex, so that the parts weigh alike and few edges join two of them.

    The edges are listed both ways, on any ranks. Returns None if that does little better than
    chance. Collective.
    """
    graph = _Graph.of(world, pool, edges, weights)
    labels = _parts(graph, parts, np.random.default_rng(world.rank))
    if labels is None:
        return None
    by_chance = world.sum(graph.block.values.sum(dtype=np.float64)) * (1 - 1 / parts)
    is_even = np.bincount(labels, weights).max() <= _SLACK**3 * weights.sum() / parts
    return labels if is_even and graph.cut(labels) <= _WORTHWHILE * by_chance else None


def _pieces(world: Group, labels: Array, lengths: Array, parts: int) -> Pieces:
    """Each rank's rows, longest first. A part's are dealt to neighbouring ranks."""
    sharing = world.size // parts
    part, turn = divmod(world.rank, sharing)
    rows = np.flatnonzero(labels == part).astype(np.int32)
    return Pieces.of(world, rows[np.argsort(-lengths[rows], kind="stable")][turn::sharing].copy())


def parts_for(shape: Shape, stored: int, grid: Shape, memory: float) -> int:
    """Into how many parts to cut a matrix for a grid on several hosts; 1 is not to try.

    Its rows that travel must be short, and a rank with this much memory must have some to spare.
    """
    ranks = math.prod(grid)
    exchanged = max(shape[0] if grid[1] > 1 else 0, shape[1] if grid[0] > 1 else 0)
    if (
        sum(shape) > MOST_ROWS
        or stored > _LONG * exchanged
        or not has_room(shape, stored / ranks, memory)
    ):
        return 1
    return max(count for count in range(1, _MOST_PARTS + 1) if ranks % count == 0)


def has_room(shape: Shape, stored: float, memory: float) -> bool:
    """Whether a rank that stores so many of a matrix's entries can take part in partitioning it."""
    return _BYTES * (stored + sum(shape)) <= memory / 2


def _owners(
    grid: Grid, entries: Entries, shape: Shape, parts: int, is_graph: bool, k: int
) -> list[tuple[Array, Array]] | None:
    """For each side, or a graph's one, every row's part and length. Collective.

    The parts are for a grid of this `shape`, which need not be the one that does the work.
    """
    world = grid.world
    m = entries.shape[0]
    by_row, by_column = map(world.allgather, degrees(grid, entries))
    per_row = k / 2  # entries that take as long as the work on a factor's row
    edges = [Batch(i, j, np.ones(len(i), np.float32)) for i, j, _ in entries.batches]
    if is_graph:
        by_row = by_row + by_column
        weights = (by_row if entries.listed else by_row / 2) + per_row
    else:
        edges = [batch._replace(columns=batch.columns + np.int32(m)) for batch in edges]
        # An entry is worked on twice, by its row's owner or its column's, as the grid has it.
        share = (shape[0] - 1) / (sum(shape) - 2)
        weights = np.concatenate([2 * share * by_row, 2 * (1 - share) * by_column]) + per_row
    edges += [batch.mirrored() for batch in edges]
    with world.clock("partition"):
        labels = partition(world, grid.pool, edges, weights, parts)
    if labels is None:
        return None
    return [(labels, by_row)] if is_graph else [(labels[:m], by_row), (labels[m:], by_column)]


def local_owners(
    grid: Grid, entries: Entries, is_graph: bool, k: int
) -> tuple[Pieces, Pieces] | None:
    """Owners that follow the matrix's structure, where that is likely to pay. Collective."""
    world = grid.world
    if not world.hosts().any():
        return None
    stored = entries.count(world) * (2 if is_graph and entries.listed else 1)
    parts = parts_for(entries.shape, stored, grid.shape, world.min(grid.pool.memory))
    sides = _owners(grid, entries, grid.shape, parts, is_graph, k) if parts > 1 else None
    if sides is None:
        return None
    pieces = [_pieces(world, labels, lengths, parts) for labels, lengths in sides]
    return pieces[0], pieces[-1]


def foreseen_ghosts(
    pool: ThreadPool,
    entries: Entries,
    shape: Shape,
    parts: int,
    on_host: int,
    is_graph: bool,
    k: int,
) -> Ghosts | None:
    """What `local_owners` would leave to exchange on a grid, found by this process alone."""
    with Grid.open(Group(), pool, (1, 1)) as alone:
        sides = _owners(alone, entries, shape, parts, is_graph, k)
    if sides is None:
        return None
    ranks = math.prod(shape)
    sharing = ranks // parts
    owners = [labels * sharing + np.arange(len(labels)) % sharing for labels, _ in sides]
    owners = [owners[0], owners[-1]]
    mirrored = [batch.mirrored() for batch in entries.batches if is_graph and entries.listed]
    ends = [np.concatenate([b[side] for b in (*entries.batches, *mirrored)]) for side in (0, 1)]
    holders = owners[0][ends[0]] // shape[1] * shape[1] + owners[1][ends[1]] % shape[1]

    def count(side: int, together: int) -> float:
        """The pairs of a row and a run of ranks that needs it and does not own it."""
        runs = holders // together
        is_ghost = runs != owners[side][ends[side]] // together
        return len(np.unique(ends[side][is_ghost] * np.int64(ranks) + runs[is_ghost])) / ranks

    return Ghosts(
        of_rank=(count(0, 1), count(1, 1)), of_host=(count(0, on_host), count(1, on_host))
    )
