"""Aliases for the array types that the numerical code exchanges."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

type IntArray = NDArray[np.signedinteger]
type FloatArray = NDArray[np.floating]
type BoolArray = NDArray[np.bool_]
type ByteArray = NDArray[np.uint8]
type HashArray = NDArray[np.uint64]
type SparseMatrix = csr_array[np.floating, tuple[int, int]]
