import os
from unittest.mock import Mock

import numba
import pytest

from streamproc.chemometrics.compiling import compile_kernel


def doubled(number):
    return 2 * number


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 40])
def test_a_cache_torn_by_a_power_cut_is_rebuilt(tmp_path, monkeypatch, pattern, kept_bytes):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_kernel(doubled, (numba.int64,))
    [torn] = tmp_path.rglob(pattern)
    torn.write_bytes(torn.read_bytes()[:kept_bytes])
    assert compile_kernel(doubled, (numba.int64,))(4) == 8
    assert compile_kernel(doubled, (numba.int64,)).stats.cache_hits


def test_cached_machine_code_that_has_changed_is_never_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_kernel(doubled, (numba.int64,))
    [cached] = tmp_path.rglob("*.nbc")
    content = cached.read_bytes()
    cached.write_bytes(content.replace(b"missing Environment", bytes(19)))  # it would still load and run
    assert cached.read_bytes() != content
    assert not compile_kernel(doubled, (numba.int64,)).stats.cache_hits
    assert compile_kernel(doubled, (numba.int64,)).stats.cache_hits


def test_a_full_disk_does_not_stop_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "replace", Mock(side_effect=OSError("No space left on device")))
    assert compile_kernel(doubled, (numba.int64,))(4) == 8
    assert not list(tmp_path.rglob("*.nbc"))
