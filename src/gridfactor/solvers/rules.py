"""The update rules for nonnegative least squares with one Gram matrix, by name."""

from collections.abc import Callable

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor, Update
from gridfactor.matrix.operator import Operator
from gridfactor.solvers.bpp import block_pivoting
from gridfactor.solvers.first_order import Admm, Multiplicative
from gridfactor.solvers.hals import Hals

Rule = Callable[[Array, Factor, Factor, Factor], Update]
"""rule(gram, rhs, start, out) is an update that lowers each row's xᵀ·gram·x − 2·rhsᵀx, x ≥ 0."""


def rule_for(solver: str, a: Operator, f: Factor) -> Rule:
    """The rule for a factor of `a`, with the sweeps that are cheap beside a product. Collective."""
    sweeps = int(np.clip(1 + 0.15 * a.work() / (f.axis.size * f.k), 1 if a.is_noisy else 2, 10))
    rules: dict[str, Rule] = {
        "hals": Hals(sweeps),
        "bpp": block_pivoting,
        "mu": Multiplicative(sweeps),
        "admm": Admm(max(sweeps, 5)),
    }
    return rules[solver]
