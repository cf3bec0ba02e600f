"""What a fit costs on a grid: the one model behind the default grid, `plan` and refusals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gridfactor.grid.grid import Shape
from gridfactor.grid.machine import GATHERED_LINES, Core, Network
from gridfactor.kernels.arrays import LINE, Array

_CACHE = 3e7  # bytes
_ROW_START = 6  # entries that take as long as it does to begin and end a sparse row
_SPARE = 2.5e8  # bytes that any rank has to spare for a whole factor
_PROGRAM = 2.2e8  # bytes that Python, its libraries and the readers' buffers take


@dataclass(frozen=True)
class Ghosts:
    """For each side, the factor rows that are needed from elsewhere, as the mean for a rank.

    `of_rank` come from other ranks. `of_host` come from other hosts, once for each host.
    """

    of_rank: tuple[float, float]
    of_host: tuple[float, float]


@dataclass(frozen=True)
class Demand:
    """What a solver asks in each of an iteration's two half-steps.

    `width` is the numbers in a factor row, and `copies` how many of each factor are kept, with
    `split_copies` more of one whose rows are split over ranks. `fixed` rows are exchanged for each
    row of the fixed factor's panel, and `updated` for each row of the other. There are `passes`
    over the entries, and multiply-adds besides, `for_entry` and `for_row`.
    The side with the longer rows asks `of_long_rows` in its place, if that is given.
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
    is_product: bool = False  # whether a pass is a product, which gathers from the smaller factor
    is_direct: bool = False  # whether it forms each row's matrix, for which panels are whole bands
    value_copies: int = 0  # of the values, beside those of the block and its transpose
    of_long_rows: Demand | None = None


@dataclass(frozen=True)
class Cost:
    """The cost to one rank of fitting a matrix, which is dense if `entries` is None.

    Owners are taken to be chosen at random, unless the ghosts of the grid in question have been
    `counted`. `lengths[side][d]` is how many rows or columns have d entries; without it the lengths
    are taken to be geometric.
    """

    shape: Shape
    entries: int | None
    itemsize: int
    demand: Demand
    graph: bool = False  # whether there is only one factor
    lengths: tuple[Array, Array] | None = None
    counted: Ghosts | None = None

    @property
    def has_halos(self) -> bool:
        """Whether a panel has only the rows that its block touches."""
        return self.entries is not None and not self.demand.is_direct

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
        if not self.demand.is_direct or (grid[0] == 1) == (grid[1] == 1):
            return False
        whole, split = self.shape if grid[1] == 1 else self.shape[::-1]
        roomy = whole * self.row <= max(_SPARE, self.block(math.prod(grid)))
        return roomy and whole < 2 * self.demand.updated * split

    def _bands(self, grid: Shape) -> list[Shape]:
        """For each side's half-step, the bands of its own factor and of the fixed one."""
        return [(math.prod(grid), 1)] * 2 if self.regroups(grid) else [grid, grid[::-1]]

    def _demand_of(self, side: int) -> Demand:
        long_side = 1 if self.shape[0] >= self.shape[1] else 0
        return (self.demand.of_long_rows or self.demand) if side == long_side else self.demand

    def _touched(self, side: int, parts: float) -> float:
        """The share of a side's rows that is needed by one of `parts` that have their entries."""
        if self.entries is None or self.demand.is_direct:
            return 1
        missed = 1 - 1 / parts
        if self.lengths is not None:
            counts = self.lengths[side]
            return float(counts @ (1 - missed ** np.arange(len(counts)))) / self.shape[side]
        mean = self.entries / self.shape[side]
        return mean / parts if mean <= 1 else 1 - missed / (mean - (mean - 1) * missed)

    def _ghosts(self, side: int, bands: int, parts: float) -> float:
        """How many rows of one of a side's bands one of its `parts` needs from the others."""
        if self.counted:
            return self.counted.of_rank[side]
        return self.shape[side] / bands * (1 - 1 / parts) * self._touched(side, parts)

    def _panel_rows(self, side: int, bands: int, parts: int) -> float:
        return self.shape[side] / (bands * parts) + self._ghosts(side, bands, parts)

    def panels(self, grid: Shape) -> list[float]:
        """The bytes of each factor's panel."""
        bands = self._bands(grid)
        return [self.row * self._panel_rows(side, *bands[1 - side][::-1]) for side in (0, 1)]

    def _trips(self, grid: Shape) -> Iterator[tuple[int, int, int, float]]:
        """Each panel's side, its bands, the ranks that share one, and how often it travels."""
        for side, (own, other) in enumerate(self._bands(grid)):
            demand = self._demand_of(side)
            yield side, own, other, demand.updated
            yield 1 - side, other, own, demand.fixed

    def _grams(self, ranks: float) -> float:
        return 2 * self.demand.grams * 16 * self.demand.width**2 * (1 - 1 / ranks)

    def exchanged(self, grid: Shape) -> float:
        """The bytes that an iteration exchanges."""
        rows = sum(times * self._ghosts(*panel) for *panel, times in self._trips(grid))
        return rows * self.row + self._grams(math.prod(grid))

    def from_other_hosts(self, grid: Shape, ranks_on_host: int) -> float:
        """A rank's part of the bytes that come to its host. A halo's row comes there once."""
        ranks = math.prod(grid)
        rows = 0.0
        if ranks <= ranks_on_host:
            return 0
        for side, bands, parts, times in self._trips(grid):
            if self.counted:
                rows += times * self.counted.of_host[side]
                continue
            # Neighbouring ranks share a band of rows, and every grid[1]-th a band of columns.
            stride = grid[1] if side and parts < ranks else 1
            here = min(parts, max(1, ranks_on_host / stride))
            sharing = here if self.has_halos else 1
            rows += times * self._ghosts(side, bands, parts / here) / sharing
        return rows * self.row + self._grams(ranks) / ranks_on_host

    def memory(self, grid: Shape) -> float:
        """The most bytes in use at once."""
        ranks = math.prod(grid)
        demand = self.demand
        factors = 0.0
        panels = self.panels(grid)
        packed = 0.0
        for side, (own, other) in enumerate(self._bands(grid)):
            owned = self.shape[side] * self.row / ranks
            factors += owned * demand.copies / (2 if self.graph else 1)
            if own > 1:
                factors += panels[1 - side]
            if other > 1 and demand.is_direct:
                factors += owned * demand.split_copies
            elif other > 1:  # the further copies have ghosts
                factors += panels[side] * demand.split_copies
                packed = max(packed, panels[side] - owned)
        if self.entries is not None:  # a halo packs the rows that it sends
            factors += packed
        value_copies = 3 if self.regroups(grid) else 2
        loading = (self.entries or 0) * (12 + value_copies * self.itemsize) / ranks
        # Ids and counts for the owned rows, places for those of the panels, and a bitmap of all.
        lists = sum(self.shape) * (12 / ranks + 0.2) + 16 * sum(panels) / self.row
        layouts = 1.5 if self.regroups(grid) and grid[0] == 1 else 1  # the split block stays too
        fitting = layouts * self.block(ranks) + factors + 64 * demand.width**2
        return _PROGRAM + lists + max(loading, fitting)

    def least_memory(self, grid: Shape) -> float:
        """The bytes without which the fit surely fails."""
        return 0.7 * (self.memory(grid) - _PROGRAM)

    def least_device_memory(self, grid: Shape) -> float:
        """The bytes of a GPU without which the fit surely fails."""
        layouts = 1 if self.graph else 2
        stored = math.prod(self.shape) * self.itemsize
        if self.entries is not None:
            stored = self.entries * layouts * (4 + self.itemsize)
        factors = sum(self.shape) * self.row * self.demand.copies / (2 if self.graph else 1)
        return (stored + factors) / math.prod(grid)

    def computing(self, grid: Shape, core: Core) -> float:
        """The seconds that one core takes over a rank's iteration, outside its exchanges."""
        lines = self.row / LINE
        rate = core.multiply_adds * 4 / self.itemsize
        near = (1 + lines) / (1 + GATHERED_LINES) / core.entries_in_cache
        far = (4 + lines) / (4 + GATHERED_LINES) / core.entries_in_memory
        total = 0.0
        for side, (bands, parts) in enumerate(self._bands(grid)):
            demand = self._demand_of(side)
            # Each pass over split rows reads and writes a whole panel on every rank.
            copies = self._panel_rows(side, bands, parts) * bands * parts / self.shape[side]
            sweeps = 4 + 2 * demand.passes * copies if parts > 1 else 4
            for_row = demand.for_row
            if demand.is_direct and self.entries:  # a short row has a smaller system
                for_row *= min(1, 0.2 + self.entries / self.shape[side] / demand.width)
            total += self.shape[side] * (for_row / rate + sweeps * self.row / core.streamed)
            if self.entries is None:
                cell = self.itemsize / core.streamed + self.row / self.itemsize / rate
                total += math.prod(self.shape) * demand.passes * cell
                continue
            gathered = min(self.shape) if demand.is_product else self.shape[1 - side]
            missed = max(0, 1 - _CACHE / (gathered * self.row))
            first = near + missed * (far - near)
            again = 1.2 * first if parts > 1 else near  # a whole row stays in the cache
            passes = min(demand.passes, 1) * first + max(demand.passes - 1, 0) * again
            total += self.entries * (passes + demand.for_entry / rate)
            total += self.shape[side] * copies * demand.passes * _ROW_START * near
        return total / math.prod(grid)

    def exchanging(self, grid: Shape, network: Network, ranks_on_host: int) -> float:
        """The seconds of an iteration's exchanges."""
        calls = 0 if grid == (1, 1) else 2 * (self.demand.grams + 2 * self.demand.passes + 1)
        crossing = self.from_other_hosts(grid, ranks_on_host)
        within = max(0, self.exchanged(grid) - crossing)
        sending = crossing / network.between_hosts + within / network.within_host
        return sending + calls * network.latency

    def cheapest_grid(self, ranks: int, threads: int) -> Shape:
        """The quickest grid of `ranks` ranks, by the sizes alone; of equals, the tallest."""
        cost = replace(self, lengths=None, counted=None)

        def seconds(grid: Shape) -> float:
            return cost.computing(grid, Core()) / threads + cost.exchanging(grid, Network(), 1)

        few = [c for c in range(1, math.isqrt(ranks) + 1) if ranks % c == 0]
        grids = [(ranks // c, c) for c in few] + [(r, ranks // r) for r in reversed(few)]
        return min(grids, key=seconds)
