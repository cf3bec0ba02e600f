"""Truncated SVD, by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.families.base import Data, Family, max_iter_option
from gridfactor.options.declaring import option
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.factor import Factor
    from gridfactor.models.loop import Model


@dataclass(frozen=True, kw_only=True)
class Svd(Family):
    """The best fit of width k, of any sign."""

    name = "SVD"
    command = "svd"
    help = """Find the leading singular values and vectors: the best fit of width k, of any sign.

    INPUT is as for nmf. The row factors are U·diag(s), and the column factors V.

    \b
    Example:
      mpiexec -n 4 gridfactor svd counts.mtx -k 50 -o model.h5
    """
    inputs = Inputs(is_signed=True, can_be_scaled=True)
    is_nonnegative = False
    has_warm_start = True
    runs_on_gpu = True

    solver: Literal["randomized"] = option("randomized", "The method.")
    max_iter: int = max_iter_option(100)

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand
        from gridfactor.models.svd import basis_width

        width = basis_width(self.k)
        return Demand(width, copies=4, for_row=1.5 * width**2, is_product=True)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models import svd
        from gridfactor.models.start import checked_norm

        return self, svd.Svd(data.matrix, self.k, checked_norm(data.matrix), self.seed)

    def fold_in(self, rows: Data, h: Factor) -> Factor:
        return rows.matrix.product(h)
