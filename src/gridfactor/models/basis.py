"""The coordinates in which ALS holds its factors while it works."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor

_CONDITION = 1e4  # a direction weaker by more than this is near rounding, and counts as this weak


class Basis:
    """The row factor is held as X·`change`, and the column factor so that XYᵀ stays the same.

    Each half-step turns both on from where the last left them, and never back.
    """

    checkpoint_keys = {"change": "change", "spectrum": "spectrum"}

    def __init__(self, k: int) -> None:
        self.change = np.eye(k)
        self.spectrum = np.zeros(k)  # the diagonal Gram matrix of the factor that was last fixed

    def diagonalise(self, x: Factor, y: Factor, free: Array, balancing: bool) -> Array:
        """Change both so that YᵀY is diagonal in the `free` coordinates, which come first.

        Returns that diagonal. Collective. With `balancing`, X is the row factor, and they are also
        rescaled so that XᵀX = YᵀY, which makes ‖X‖² + ‖Y‖² as small as it can be. Alternation
        alone gets there only slowly.
        """
        gram = np.nan_to_num(y.gram())  # an overflow is reported from the objective
        with x.world.clock("rotate"):
            found = self._balanced(gram) if balancing else None
            self.spectrum, for_x, for_y = found or self._turned(gram, free)
            self.change = self.change @ for_x
            x.times(for_x, out=x)
            y.times(for_y, out=y)
        return self.spectrum

    def _turned(self, gram: Array, free: Array) -> tuple[Array, Array, Array]:
        if len(free) == len(gram):
            values, turn = np.linalg.eigh(gram)
            return values, turn, turn
        back = np.linalg.inv(self.change)  # which are free is known in the original coordinates
        values, vectors = np.linalg.eigh(back[:, free].T @ gram @ back[:, free])
        turn = np.c_[back[:, free] @ vectors, np.delete(back, free, axis=1)]
        return values, turn, turn

    def _balanced(self, gram: Array) -> tuple[Array, Array, Array] | None:
        sizes = np.sqrt(np.maximum(self.spectrum, self.spectrum.max() / _CONDITION))[:, None]
        squares, vectors = np.linalg.eigh(sizes * gram * sizes.T)
        floor = squares[-1] / _CONDITION**2
        if not floor > np.finfo(float).tiny:  # at the start, or once a penalty has left nothing
            return None
        scales = np.maximum(squares, floor) ** 0.25
        return squares / scales**2, vectors * scales / sizes, vectors / scales * sizes

    def balance_components(self, x: Factor, y: Factor, k: int) -> None:
        """Rescale the first k original coordinates to equal norms in X and Y. Collective.

        `change` must be orthogonal, as it is without `balancing`.
        """
        squares = [np.diag(self.change @ f.gram() @ self.change.T)[:k] for f in (x, y)]
        is_live = np.minimum(*squares) > 0
        scales = np.ones(x.k)
        scales[:k][is_live] = (squares[1][is_live] / squares[0][is_live]) ** 0.25
        x.times(self.change.T * scales @ self.change, out=x)
        y.times(self.change.T / scales @ self.change, out=y)

    def turn_back(self) -> Array:
        """What takes either factor to the coordinates that it started in, keeping any rescaling."""
        left, _, right = np.linalg.svd(np.nan_to_num(self.change))
        turn: Array = (left @ right).T
        return turn
