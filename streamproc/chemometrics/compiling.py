"""Compiling numba kernels, with a cache on disk that may be absent or damaged."""

import contextlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Not `fastmath=True`, which would compile the checks for NaN away.
_KEEP_NAN = {"reassoc", "contract", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _KEEP_NAN, "error_model": "numpy"}


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a function that kernels call. It must be in their file, the only one that numba's cache watches."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def reads(dtype: Any, dimensions: int) -> Any:
    """The type of an array that a kernel only reads. It accepts read-only arrays too."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


def compile_kernel(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a serial kernel for one signature, or load it from numba's cache."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    try:
        return _compile_with_cache(function, signature)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return numba.njit(signature, **_OPTIONS)(function)


def _compile_with_cache(function: Callable[..., Any], signature: Any) -> Any:
    """Use the cache only if it reached the disk whole.

    numba neither syncs nor checks its files, and would run whatever machine code a power cut left in them.
    So a marker is written after they are synced. It names the versions whose change makes numba write again.
    """
    eager = numba.njit(signature, cache=True, **_OPTIONS)
    lazy: Any = numba.njit(cache=True, **_OPTIONS)(function)
    marker = Path(lazy.stats.cache_path, f"{function.__module__}.{function.__name__}.synced")
    versions = f"{sys.version} {numba.__version__} {Path(inspect.getfile(function)).stat().st_mtime}"
    with contextlib.suppress(Exception):  # unpickling a damaged file can raise anything
        if marker.read_text() == versions:
            return eager(function)
    marker.unlink(missing_ok=True)
    lazy.recompile()  # which empties the function's cache
    kernel = eager(function)
    os.sync()
    marker.write_text(versions)
    return kernel
