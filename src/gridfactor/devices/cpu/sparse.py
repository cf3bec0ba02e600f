"""Sparse products and conjugate gradients on the host's threads."""

from collections.abc import Callable

from gridfactor.devices.sparse import Compressed, Part, RowKernels, SparseRows, State, Systems
from gridfactor.devices.threads import Span, ThreadPool
from gridfactor.kernels import arrays, cg, sparse
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes

_CACHED = 1 << 22  # bytes of a panel whose rows are quick to reach in any order


def _entries(block: SparseRows, columns: Part) -> tuple[Array, Array | None, Array, Array]:
    return *block.bounds(columns), block.indices, block.values


class CpuRows(SparseRows):
    """The block is used where it lies."""

    def __init__(
        self, block: Compressed, owned: tuple[int, int], columns: int, pool: ThreadPool
    ) -> None:
        super().__init__(block, owned, columns)
        self.pool = pool

    def values_changed(self) -> None:
        """There is no copy of them."""

    def multiply(
        self,
        rows: Part,
        columns: Part,
        panel: Array,
        out: Array,
        add: bool,
        transposed: SparseRows | None,
    ) -> None:
        """Of the two panels, the one that is visited at random had better be the smaller."""
        pool = self.pool
        width = panel.shape[1]
        written, read = (count * width * panel.itemsize for count in self.shape)
        if transposed and read > max(_CACHED, max(2, pool.size) * written):
            if not add:
                out[self.rows_in(rows)] = 0
            self._scatter(transposed, rows, columns, panel, out)
            return
        arguments = _entries(self, columns), panel, out, add
        spans = pool.spans_within(self.indptr, self.rows_in(rows), width)
        pool.map(sparse.product, [(*arguments, *span, lanes(width)) for span in spans])

    def _scatter(
        self, transposed: SparseRows, rows: Part, columns: Part, panel: Array, out: Array
    ) -> None:
        """Add the product through the block's columns, with a sum of its own for each thread."""
        pool = self.pool
        width = panel.shape[1]
        written = self.rows_in(rows)
        entries = _entries(transposed, rows)
        shares = pool.shares(
            pool.spans_within(transposed.indptr, transposed.rows_in(columns), width)
        )
        sums = [out, *(arrays.zeros(len(out), width, out.dtype) for _ in shares[1:])]

        def spread(total: Array, spans: tuple[Span, ...]) -> None:
            for span in spans:
                sparse.add_transposed_product(entries, panel, total, *span, lanes(width))
                pool.attend()

        def add_up(lo: int, hi: int) -> None:
            for total in sums[1:]:
                out[written][lo:hi] += total[written][lo:hi]

        pool.map(spread, list(zip(sums, shares, strict=True)))
        pool.map(add_up, pool.spans(len(out[written]), width * len(sums)))

    def row_kernels(self, systems: Systems) -> CpuRowKernels:
        return CpuRowKernels(self, systems)


class CpuRowKernels(RowKernels):
    """`entries` is as the kernels take it."""

    def __init__(self, block: CpuRows, systems: Systems) -> None:
        self._block = block
        self._systems = systems
        self._pool = block.pool
        alpha_or_mean = systems.panel.dtype.type(systems.alpha_or_mean)
        self.entries = block.indptr, block.indices, block.values, systems.is_implicit, alpha_or_mean
        self._width = lanes(systems.panel.shape[1])

    def spans(self, passes: int, by_row: int = 8, rows: Part = Part.ALL) -> list[Span]:
        """Runs of rows, for about that many passes over the entries and `by_row` more for a row."""
        cost = passes * (16 + self._systems.panel.shape[1])
        return self._pool.spans_within(self._block.indptr, self._block.rows_in(rows), cost, by_row)

    def _run(self, kernel: Callable[..., float], spans: list[Span], *arguments: object) -> float:
        runs = [(*arguments, *span, self._width) for span in spans]
        return float(sum(self._pool.map(kernel, runs)))

    def _over_entries(
        self, kernel: Callable[..., float], given: Array, out: Array, rows: Part
    ) -> float:
        spans = self.spans(1, rows=rows)
        return self._run(kernel, spans, self.entries, self._systems.panel, given, out)

    def _over_rows(self, kernel: Callable[..., float], state: State, *more: object) -> float:
        spans = self._pool.spans(len(state[0]), state[0].shape[1], multiple=64)
        return self._run(kernel, spans, self._systems.diagonal, state, *more, self._systems.eps)

    def solve(self, xs: Array, pulls: Array | None, steps: int, relaxation: float) -> float:
        """A row takes all its steps while its entries are in the cache."""
        systems = self._systems
        problem = self.entries, systems.panel, systems.diagonal, xs, pulls
        return self._run(cg.solve, self.spans(steps + 1), *problem, steps, relaxation, systems.eps)

    def residuals(self, xs: Array, out: Array, rows: Part) -> float:
        return self._over_entries(cg.residuals, xs, out, rows)

    def products(self, ps: Array, out: Array, rows: Part) -> None:
        self._over_entries(cg.products, ps, out, rows)

    def curvatures(self, ps: Array, out: Array, rows: Part) -> None:
        self._over_entries(cg.curvatures, ps, out, rows)

    def begin(self, state: State) -> float:
        return self._over_rows(cg.begin, state)

    def advance(self, state: State, products: Array, moves: Array, relaxation: float) -> float:
        return self._over_rows(cg.advance, state, products, moves, relaxation)

    def conclude(self, state: State, curvatures: Array, moves: Array, relaxation: float) -> float:
        return self._over_rows(cg.conclude, state, curvatures, moves, relaxation)

    def follow(self, xs: Array, ps: Array, moves: Array) -> None:
        spans = self._pool.spans(*xs.shape)
        self._pool.map(cg.follow, [(xs, ps, moves, *span, self._width) for span in spans])
