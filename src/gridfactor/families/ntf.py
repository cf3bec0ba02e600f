"""Nonnegative CP decomposition of a dense tensor (Ballard, Hayashi and Kannan, 2018)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.families.base import Data, Family, l1_option, reg_option
from gridfactor.families.nmf import solver_option
from gridfactor.options.declaring import option
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.models.loop import Model


@dataclass(frozen=True, kw_only=True)
class Ntf(Family):
    """A factor for each mode."""

    name = "NTF"
    command = "ntf"
    help = """Find the nonnegative CP decomposition of a dense tensor of 3 or more modes.

    INPUT is a .npy or HDF5 file, or with --layout planc a tensor of PLANC's.

    \b
    Example:
      mpiexec -n 4 gridfactor ntf cube.npy -k 16 -o model.h5
    """
    inputs = Inputs(is_tensor=True)
    can_be_planned = False

    reg: float = reg_option(0.0)
    l1: float = l1_option()
    solver: Literal["hals", "bpp", "mu", "admm"] = solver_option()
    layout: Literal["planc"] | None = option(
        None, "The file is PLANC's.", automatic="by its contents"
    )

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand

        return Demand(self.k, copies=2, for_row=20 * self.k)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models import ntf
        from gridfactor.models.alternating import Penalty
        from gridfactor.models.start import checked_norm

        assert data.unfolding is not None
        a = data.matrix
        penalty = Penalty(self.reg, self.l1)
        model = ntf.Ntf(a, data.unfolding, self.k, checked_norm(a), penalty, self.solver, self.seed)
        return self, model
