"""Features of a matrix's rows or columns."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from gridfactor.kernels.arrays import Array

_DENSE = 0.1  # of the cells, from which dense products are the quicker


@dataclass(frozen=True)
class Features:
    """A row for each of some things. The last column is all ones, and has no name."""

    values: scipy.sparse.csr_array | Array

    @classmethod
    def of(cls, table: scipy.sparse.csr_array, rows: Array) -> Features:
        """These rows of a table. Row −1 has no features."""
        known = np.flatnonzero(rows >= 0)
        picking = scipy.sparse.csr_array(
            (np.ones(len(known)), (known, rows[known])), (len(rows), table.shape[0])
        )
        values = scipy.sparse.hstack([picking @ table, np.ones((len(rows), 1))], "csr")
        is_dense = values.nnz >= _DENSE * values.shape[0] * values.shape[1]
        return cls(values.toarray() if is_dense else scipy.sparse.csr_array(values))

    def largest(self) -> Array:
        """The largest magnitude in each column."""
        if isinstance(self.values, np.ndarray):
            return np.asarray(np.abs(self.values).max(axis=0, initial=0))
        return np.asarray(abs(self.values).max(axis=0).toarray())
