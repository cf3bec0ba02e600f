"""A tree of clusters by rank-2 NMF (Kuang and Park, 2013)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.families.base import Data, Family
from gridfactor.options.declaring import option
from gridfactor.options.kinds import integer
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.factor import Factor
    from gridfactor.matrix.operator import StoredMatrix
    from gridfactor.models.loop import Model


@dataclass(frozen=True, kw_only=True)
class HierarchicalNmf(Family):
    """An iteration splits one leaf."""

    name = "hierarchical NMF"
    command = "hiernmf"
    help = """Sort the rows into a tree of k clusters by rank-2 NMF, the best split first.

    INPUT is as for nmf. `gridfactor topics` shows the tree again, with --names for the terms.

    \b
    Example:
      gridfactor hiernmf words.tsv -k 5 -o model.h5 --scale tfidf
    """
    inputs = Inputs(can_be_scaled=True)
    has_parts = True
    can_be_planned = False

    k: int = option(8, "Leaves of the tree.", integer(2, 1024))
    solver: Literal["hals", "bpp"] = option("hals", "The update rule.")
    max_iter: int = option(200, "Most iterations for each split.", integer(1))

    @property
    def most_iterations(self) -> int:
        return self.k - 1

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand

        return Demand(2, copies=12, for_row=200)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models.alternating import Penalty
        from gridfactor.models.loop import iterate
        from gridfactor.models.nmf import Nmf
        from gridfactor.models.start import checked_norm, nndsvd_start
        from gridfactor.models.tree import Tree

        def halves(rows: StoredMatrix, squared_norm: float) -> list[Factor]:
            model = Nmf(rows, 2, squared_norm, Penalty(), self.solver, self.seed)
            model.start_from(list(nndsvd_start(rows, 2, self.seed)))
            iterate(model, self.max_iter, self.tol)
            return model.factors

        return self, Tree(data.matrix, self.k, checked_norm(data.matrix), halves)
