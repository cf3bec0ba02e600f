"""Choosing the grid by what an iteration costs on it."""

from dataclasses import dataclass

from gridfactor.grid.grid import Shape

# What it costs to read one number of a factor row again from memory, where it would have been in
# the cache, as a share of the cost of sending it to another rank.
_REREAD = 0.02


@dataclass(frozen=True)
class Traffic:
    """The numbers that a half-step moves.

    `fixed` for each row of the fixed factor's panel; `updated` for each row of the other panel;
    `reread` for each entry, if rows are split over ranks and so cannot stay in the cache.
    """

    fixed: float
    updated: float
    reread: float = 0


def numbers_exchanged(grid: Shape, matrix: Shape, traffic: Traffic) -> float:
    """How many numbers a rank exchanges in one iteration, in which each side is fixed once."""
    (r, c), (m, n) = grid, matrix
    return (traffic.fixed + traffic.updated) * (m * (c - 1) + n * (r - 1)) / (r * c)


def cheapest_grid(ranks: int, matrix: Shape, entries: int, traffic: Traffic) -> Shape:
    """The grid of `ranks` ranks with the least cost; of equals, the tallest."""

    def cost(grid: Shape) -> float:
        split_sides = (grid[0] > 1) + (grid[1] > 1)
        reread = _REREAD * traffic.reread * split_sides * entries / ranks
        return numbers_exchanged(grid, matrix, traffic) + reread

    return min(((ranks // c, c) for c in range(1, ranks + 1) if ranks % c == 0), key=cost)
