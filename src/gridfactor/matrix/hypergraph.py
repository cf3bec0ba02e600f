"""The clique expansion of a hypergraph (Zhou, Huang and Schölkopf, 2006).

It is applied through the incidence matrix, and never formed.
"""

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.grid import Grid
from gridfactor.kernels import sparse
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.distribute import Merge, distribute
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator, row_sums
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.matrix.sparse import SparseMatrix


class Hypergraph(Operator):
    """CCᵀ, where C is the incidence matrix with each hyperedge scaled by √(weight / size)."""

    def __init__(self, c: SparseMatrix) -> None:
        super().__init__(c.rows, c.rows, c.dtype)
        self.c = c
        self.ct = c.transposed()

    @classmethod
    def from_incidence(cls, b: SparseMatrix) -> Hypergraph:
        """From vertices × hyperedges, each entry being its hyperedge's weight. Collective."""
        bt = b.transposed()
        sizes = bt.row_counts()
        totals = row_sums(bt)
        squares = bt.row_squares()
        if b.grid.world.any((squares * sizes > totals**2 * (1 + 1e-4)).any()):
            raise InputError(
                "a weight belongs to a hyperedge, but some hyperedge's pairs differ in it"
            )
        scale = np.divide(1, np.sqrt(totals), out=np.zeros(len(totals)), where=totals > 0).astype(
            b.dtype
        )
        return cls(b.scaled(np.ones(len(b.rows.panel), b.dtype), b.columns.allgather(scale)))

    def transposed(self) -> Hypergraph:
        return self

    def work(self) -> float:
        return 2 * self.c.work()

    def multiply(self, f: Factor, out: Factor) -> Factor:
        return self.c.multiply(self.ct.product(f), out)

    def scaled(self, by_row: Array, by_column: Array) -> Hypergraph:
        """Scaled alike on both sides. This one may not be used again."""
        return Hypergraph(self.c.scaled(by_row, np.ones(len(self.c.columns.panel), self.dtype)))

    def largest(self) -> float:
        """The largest value, which is on the diagonal. Collective."""
        return self.grid.world.max(self.c.row_squares().max(initial=0))

    def squared_norm(self) -> float:
        """‖CCᵀ‖² = ‖CᵀC‖², by whichever has fewer terms, a row at a time. Collective.

        Each rank takes some whole rows of C or Cᵀ, and all the others' pass by once.
        """
        world = self.grid.world
        pool = self.grid.pool
        terms = [world.sum(np.sum(m.row_counts().astype(float) ** 2)) for m in (self.ct, self.c)]
        c = self.c if terms[0] <= terms[1] else self.ct
        entries = Entries(name="", shape=c.shape, rule=ValueRule(c.dtype), batches=[c.batch()])
        with Grid.open(world, pool, (world.size, 1)) as grid:
            whole, _ = distribute(grid, entries, Merge())
        mine = tuple(whole.transposed().block)
        count = len(whole.rows.panel)
        total = 0.0

        def overlaps(theirs: Block, lo: int, hi: int) -> float:
            room = np.zeros(count), np.empty(count + 1, np.int32)
            return float(sparse.squared_overlaps(tuple(theirs), mine, *room, lo, hi))

        for rank in range(world.size):
            theirs = Block(
                *(world.allgather(part if rank == world.rank else part[:0]) for part in whole.block)
            )
            total += sum(
                pool.map(
                    overlaps,
                    [(theirs, *span) for span in pool.spans_by_entries(theirs.indptr, 16, each=4)],
                )
            )
        return world.sum(total)
