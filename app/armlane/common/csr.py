"""A lightweight compressed sparse row (CSR) matrix."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from armlane.common.array_types import SparseMatrix
from armlane.common.jit import FloatVector, IntVector


class CsrMatrix(NamedTuple):
    """SciPy's CSR arrays without its validation, which costs more than a whole request.

    Row `r` holds `data[indptr[r]:indptr[r + 1]]` in the columns `indices[indptr[r]:indptr[r + 1]]`.
    It is a named tuple so that a compiled kernel can take it as one argument.
    """

    indptr: IntVector
    indices: IntVector
    data: FloatVector
    column_count: int

    @classmethod
    def from_scipy(cls, matrix: SparseMatrix) -> Self:
        return cls(
            indptr=np.asarray(matrix.indptr, np.int32),
            indices=np.asarray(matrix.indices, np.int32),
            data=np.asarray(matrix.data, np.float32),
            column_count=matrix.shape[1],
        )

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    def to_scipy(self) -> SparseMatrix:
        shape = (self.row_count, self.column_count)
        return csr_array((self.data, self.indices, self.indptr), shape)

    def transpose(self) -> Self:
        return self.from_scipy(self.to_scipy().T.tocsr())
