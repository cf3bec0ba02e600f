"""What a fit costs on a grid: the one model behind the default grid, `plan` and refusals."""

import math
from dataclasses import dataclass

from gridfactor.grid.grid import Shape
from gridfactor.kernels.arrays import LINE

# What one core does in a second, fitted to the benchmark's workload `plan`.
_MULTIPLY_ADDS = 6e10  # in float32
_STREAMED = 1.5e10  # bytes read in order
_NEAR, _FAR = 1.7e9, 1.3e9  # cache lines of factor rows gathered from the cache, and from memory
_CACHE = 3e7  # bytes
_SPARE = 2.5e8  # bytes that any rank has to spare for a whole factor
_PROGRAM = 2.2e8  # bytes that Python, its libraries and the readers' buffers take


@dataclass(frozen=True)
class Network:
    """The bytes that a rank exchanges in a second, and the seconds of the least allreduce."""

    bandwidth: float = 3e9
    latency: float = 1e-5


@dataclass(frozen=True)
class Demand:
    """What a solver asks in each of an iteration's two half-steps.

    `width` is the numbers in a factor row, and `copies` how many of each factor are kept, with
    `split_copies` more of one whose rows are split over ranks. `fixed` rows are exchanged for each
    row of the fixed factor's panel, and `updated` for each row of the other. There are `passes`
    over the entries, and multiply-adds besides, `for_entry` and `for_row`.
    """

    width: int
    copies: float
    for_row: float
    fixed: float = 1
    updated: float = 1
    grams: float = 1.5
    passes: float = 1
    for_entry: float = 0
    split_copies: float = 0
    value_copies: int = 0  # of the values, beside those of the block and its transpose


@dataclass(frozen=True)
class Cost:
    """The cost to one rank of fitting a matrix, which is dense if `entries` is None."""

    shape: Shape
    entries: int | None
    itemsize: int
    demand: Demand
    graph: bool = False  # whether there is only one factor

    @property
    def row(self) -> int:
        """The bytes of a padded factor row."""
        return -(-self.demand.width * self.itemsize // LINE) * LINE

    def block(self, ranks: int) -> float:
        """The bytes of a block."""
        if self.entries is None:
            return math.prod(self.shape) * self.itemsize / ranks
        return self.entries * (8 + (2 + self.demand.value_copies) * self.itemsize) / ranks

    def regroups(self, grid: Shape) -> bool:
        """Whether the split side of a grid of one row or column is laid out by whole rows too.

        That suits a solver with a system for each row, if a rank has room for both whole factors.
        """
        if not self.demand.split_copies or (grid[0] == 1) == (grid[1] == 1):
            return False
        whole, split = self.shape[:: 1 if grid[1] == 1 else -1]
        roomy = whole * self.row <= max(_SPARE, self.block(math.prod(grid)))
        return roomy and whole < 2 * self.demand.updated * split

    def _bands(self, grid: Shape) -> list[Shape]:
        """For each side's half-step, the bands of its own factor and of the fixed one."""
        return [(math.prod(grid), 1)] * 2 if self.regroups(grid) else [grid, grid[::-1]]

    def panels(self, grid: Shape) -> list[float]:
        """The bytes of each factor's panel."""
        bands = self._bands(grid)
        return [self.shape[side] * self.row / bands[1 - side][1] for side in (0, 1)]

    def exchanged(self, grid: Shape) -> float:
        """The bytes that an iteration exchanges."""
        demand, ranks, rows = self.demand, math.prod(grid), 0.0
        for side, (own, other) in enumerate(self._bands(grid)):
            rows += demand.updated * self.shape[side] * (other - 1) / ranks
            rows += demand.fixed * self.shape[1 - side] * (own - 1) / ranks
        return rows * self.row + 2 * demand.grams * 16 * demand.width**2 * (1 - 1 / ranks)

    def memory(self, grid: Shape) -> float:
        """The most bytes in use at once."""
        ranks, demand, factors = math.prod(grid), self.demand, 0.0
        for side, (own, other) in enumerate(self._bands(grid)):
            copies = (demand.copies + demand.split_copies * (other > 1)) / (1 + self.graph)
            factors += self.shape[side] * self.row * copies / ranks
            factors += self.panels(grid)[1 - side] * (own > 1)
        loading = (self.entries or 0) * (12 + (2 + self.regroups(grid)) * self.itemsize) / ranks
        lists = (20 if self.entries is None else 28) * sum(self.shape)  # ids, and their owners
        layouts = 1.5 if self.regroups(grid) and grid[0] == 1 else 1  # the split block stays too
        fitting = layouts * self.block(ranks) + factors + 64 * demand.width**2
        return _PROGRAM + lists + max(loading, fitting)

    def least_memory(self, grid: Shape) -> float:
        """The bytes without which the fit surely fails."""
        return 0.7 * (self.memory(grid) - _PROGRAM)

    def computing(self, grid: Shape, threads: int) -> float:
        """The seconds of an iteration outside its exchanges."""
        demand, lines, total = self.demand, self.row / LINE, 0.0
        rate = _MULTIPLY_ADDS * 4 / self.itemsize
        for side, (_, parts) in enumerate(self._bands(grid)):
            # Each pass over split rows reads and writes a whole panel on every rank.
            sweeps = 4 + 2 * demand.passes * (parts > 1) * parts
            total += self.shape[side] * (demand.for_row / rate + sweeps * self.row / _STREAMED)
            if self.entries is None:
                cell = max(self.itemsize / _STREAMED, self.row / self.itemsize / rate)
                total += math.prod(self.shape) * demand.passes * cell
                continue
            missed = max(0, 1 - _CACHE / (self.shape[1 - side] * self.row))
            near = (1 + lines) / _NEAR
            first = near + missed * (4 + lines) / _FAR
            again = 1.2 * first if parts > 1 else near  # a whole row stays in the cache
            passes = min(demand.passes, 1) * first + max(demand.passes - 1, 0) * again
            total += self.entries * (passes + demand.for_entry / rate)
        return total / (math.prod(grid) * threads)

    def exchanging(self, grid: Shape, network: Network) -> float:
        """The seconds of an iteration's exchanges."""
        calls = (grid != (1, 1)) * 2 * (self.demand.grams + 2 * self.demand.passes + 1)
        return self.exchanged(grid) / network.bandwidth + calls * network.latency

    def cheapest_grid(self, ranks: int, threads: int) -> Shape:
        """The quickest grid of `ranks` ranks; of equals, the tallest."""
        few = [c for c in range(1, math.isqrt(ranks) + 1) if ranks % c == 0]
        grids = [(ranks // c, c) for c in few] + [(r, ranks // r) for r in reversed(few)]
        return min(grids, key=lambda g: self.computing(g, threads) + self.exchanging(g, Network()))
