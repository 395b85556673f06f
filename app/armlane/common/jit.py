"""Numba kernels, compiled for the types in their annotations.

Each kernel has exactly one signature, so no request can trigger a compilation. Numba is imported on
first use, which keeps it out of commands that score nothing, and caches the machine code on disk.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ArrayLayout(NamedTuple):
    """The element type and rank of a C-contiguous array."""

    dtype: str
    ndim: int


type BoolVector = Annotated[NDArray[np.bool_], ArrayLayout("bool", 1)]
type ByteVector = Annotated[NDArray[np.uint8], ArrayLayout("uint8", 1)]
type IntVector = Annotated[NDArray[np.signedinteger], ArrayLayout("int32", 1)]
type FloatVector = Annotated[NDArray[np.floating], ArrayLayout("float32", 1)]
type DoubleVector = Annotated[NDArray[np.floating], ArrayLayout("float64", 1)]
type BoolMatrix = Annotated[NDArray[np.bool_], ArrayLayout("bool", 2)]
type Int16Matrix = Annotated[NDArray[np.int16], ArrayLayout("int16", 2)]
type IntMatrix = Annotated[NDArray[np.signedinteger], ArrayLayout("int32", 2)]
type Uint64Matrix = Annotated[NDArray[np.uint64], ArrayLayout("uint64", 2)]
type FloatMatrix = Annotated[NDArray[np.floating], ArrayLayout("float32", 2)]

type Out[T] = T
"""Marks an array, or a named tuple of arrays, that the kernel writes. All others are read-only."""

_kernel_compilers: list[Callable[[], object]] = []
_unregistered_helpers: list[Callable[..., Any]] = []


def jit[**P](kernel: Callable[P, None]) -> Callable[P, None]:
    """Compile `kernel` on its first call.

    A parameter is an int, a float, a bool, one of the array types above, or a named tuple of
    those. Indices are not bounds-checked, so the caller must keep them in range.
    """

    @cache
    def compile_once() -> Callable[P, None]:
        from armlane.common import numba_compiler

        while _unregistered_helpers:
            numba_compiler.register_helper(_unregistered_helpers.pop())
        return numba_compiler.compile_kernel(kernel)

    @wraps(kernel)
    def call_kernel(*args: P.args, **kwargs: P.kwargs) -> None:
        compile_once()(*args, **kwargs)

    _kernel_compilers.append(compile_once)
    return call_kernel


def jit_inline[F: Callable[..., Any]](helper: F) -> F:
    """Let kernels call `helper`.

    Numba invalidates a kernel's cache by the kernel's own file alone. After editing a helper that
    another file imports, touch that file.
    """
    _unregistered_helpers.append(helper)
    return helper


def compile_kernels() -> None:
    """Compile every kernel that has been imported, or load it from the cache."""
    for compile_once in _kernel_compilers:
        compile_once()
