import numba
import numpy as np
import pytest

from armlane.common.jit import IntVector, Out
from armlane.common.numba_compiler import compile_kernel


def write_one(values: Out[IntVector]) -> None:
    values[0] = 1


def assert_kernel_works(kernel):
    values = np.zeros(1, np.int32)
    kernel(values)
    assert values[0] == 1


@pytest.mark.parametrize(("pattern", "content"), [("*.nbi", b""), ("*.nbc", b"not a pickle")])
def test_damaged_cache_is_rewritten(pattern, content, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_kernel(write_one)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(content)
    assert_kernel_works(compile_kernel(write_one))
    assert compile_kernel(write_one).stats.cache_hits


def test_kernel_compiles_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert_kernel_works(compile_kernel(write_one))
