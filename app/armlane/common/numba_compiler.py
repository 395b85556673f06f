"""Translates the annotations of `armlane.common.jit` into Numba signatures."""

from collections.abc import Callable
from contextlib import suppress
from inspect import get_annotations
from typing import Any, TypeAliasType, get_args, get_origin

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.typeconv import Conversion
from numba.extending import models, register_jitable, register_model

from armlane.common.jit import Out

COMPILER_OPTIONS = {
    # Reordering lets sums use vector instructions. Full fast math would break infinite scores.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
}


class NamedTupleParameter(numba.types.NamedTuple):  # type: ignore[misc]
    """A named tuple whose read-only fields also accept writable arrays, as plain parameters do."""

    def can_convert_from(self, context: Any, other: Any) -> Any:
        if getattr(other, "instance_class", None) is not self.instance_class:
            return None
        conversions = {context.can_convert(*pair) for pair in zip(other, self, strict=True)}
        is_safe = conversions <= {Conversion.exact, Conversion.promote, Conversion.safe}
        return Conversion.safe if is_safe else None


register_model(NamedTupleParameter)(models.TupleModel)


def compile_kernel[**P](kernel: Callable[P, None]) -> Callable[P, None]:
    annotations = get_annotations(kernel)
    parameter_types = [
        _get_numba_type(annotations[name]) for name in annotations if name != "return"
    ]
    signature = numba.void(*parameter_types)

    def compile_function(*, cache: bool) -> Callable[P, None]:
        decorator = numba.njit(signature, cache=cache, nogil=True, **COMPILER_OPTIONS)
        compiled_kernel: Callable[P, None] = decorator(kernel)
        return compiled_kernel

    # Unpickling a damaged cache file can raise anything. The last attempt raises a real error.
    with suppress(Exception):
        return compile_function(cache=True)
    with suppress(OSError, RuntimeError):  # No cache directory is writable, or the disk is full.
        FunctionCache(kernel).flush()
        return compile_function(cache=True)
    return compile_function(cache=False)


def register_helper(helper: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, **COMPILER_OPTIONS)(helper)


def _get_numba_type(annotation: Any, *, is_writable: bool = False) -> Any:
    if annotation in (int, float, bool):
        return numba.typeof(annotation())
    if get_origin(annotation) is Out:
        return _get_numba_type(get_args(annotation)[0], is_writable=True)
    if isinstance(annotation, TypeAliasType):
        _, layout = get_args(annotation.__value__)
        element_type = numba.from_dtype(np.dtype(layout.dtype))
        return numba.types.Array(element_type, layout.ndim, "C", readonly=not is_writable)
    field_types = [
        _get_numba_type(field, is_writable=is_writable)
        for field in get_annotations(annotation).values()
    ]
    return NamedTupleParameter(field_types, annotation)
